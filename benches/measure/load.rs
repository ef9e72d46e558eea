//! Load from h2load on the second core, for a server on the first, and what a command costs.

use std::ffi::OsStr;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use crate::support::{Cluster, Server, process, prunesafe, read, run, write};

const TICKS_A_SECOND: f64 = 100.0;

pub struct Measured {
    pub per_second: f64,
    pub p99_ms: f64,
}

pub fn pinned(core: &str, program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new("taskset");
    command.args(["-c", core]).arg(program);
    command
}

/// As the chart runs it.
pub fn with_two_threads(mut command: Command) -> Command {
    command.env("TOKIO_WORKER_THREADS", "2");
    command
}

/// A server on the first core, attached to the cluster.
pub fn attached(cluster: &Cluster) -> Server {
    Server::attached(with_two_threads(pinned("0", prunesafe().get_program())), cluster, &cluster.kubeconfig(), "")
}

/// Some seconds of HTTP/1.1, which is what the API server speaks to a Service.
pub fn measure(url: &str, body: &str, connections: usize, seconds: u32) -> Measured {
    let dir = tempfile::tempdir().unwrap();
    let log = dir.path().join("requests.tsv");
    let mut h2load = pinned("1", "h2load");
    h2load.args([
        "--h1",
        &format!("--duration={seconds}"),
        &format!("--warm-up-time={}ms", seconds * 1000 / 6),
        "-H",
        "content-type: application/json",
        &format!("-c{connections}"),
        url,
    ]);
    let summary = run(h2load.arg("-d").arg(write(&dir, "body", body)).arg("--log-file").arg(&log)).succeeded();
    assert!(summary.contains(" 0 failed, 0 errored, 0 timeout") && summary.contains("0 4xx, 0 5xx"), "{summary}");
    let per_second = summary.split(" req/s").next().unwrap().rsplit(' ').next().unwrap().parse().unwrap();
    let microseconds = read(log).lines().map(|line| line.split('\t').nth(2).unwrap().parse().unwrap()).collect();
    Measured { per_second, p99_ms: percentile(microseconds, 99) / 1000.0 }
}

pub fn percentile(mut values: Vec<f64>, percent: usize) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() * percent / 100]
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    percentile(values.into_iter().collect(), 50)
}

/// Seconds, seconds of CPU time, and MiB. The peak can be read only while the process lives.
pub fn times_and_peak(command: &mut Command) -> [f64; 3] {
    let (started, cpu_before, mut peak) = (Instant::now(), cpu_time_of_children(), 0.0);
    let mut child = command.stdin(Stdio::null()).stdout(Stdio::null()).spawn().unwrap();
    while let Some(now) = process::memory_mib(child.id(), "VmHWM") {
        peak = now;
        std::thread::sleep(Duration::from_millis(2));
    }
    assert!(matches!(child.wait().unwrap().code(), Some(0 | 1)));
    [started.elapsed().as_secs_f64(), cpu_time_of_children() - cpu_before, peak]
}

/// `cutime` and `cstime`, of those that have ended.
fn cpu_time_of_children() -> f64 {
    let stat = read("/proc/self/stat");
    let fields = stat.rsplit_once(") ").unwrap().1.split(' ');
    fields.skip(13).take(2).map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>() / TICKS_A_SECOND
}
