//! Load from wrk on the second core, for a server on the first, and what a command costs.

use std::ffi::OsStr;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use jiff::SignedDuration;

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

/// Keeps the control plane off the first core, as it is off a webhook's node.
pub fn move_to_second_core(cluster: &Cluster) {
    for process in [cluster.api_server.as_ref().unwrap(), &cluster.etcd] {
        run(Command::new("taskset").args(["--all-tasks", "--cpu-list", "--pid", "1", &process.id().to_string()]))
            .succeeded();
    }
}

/// A server on the first core, attached to the cluster.
pub fn attached(cluster: &Cluster) -> Server {
    Server::attached(pinned("0", prunesafe().get_program()), cluster, &cluster.kubeconfig(), "")
}

/// Some seconds of HTTP/1.1, which is what the API server speaks to a Service.
pub fn measure(url: &str, body: &str, connections: usize, seconds: u32) -> Measured {
    let dir = tempfile::tempdir().unwrap();
    let request =
        format!("wrk.method = 'POST'\nwrk.headers['Content-Type'] = 'application/json'\nwrk.body = [=[{body}]=]");
    let mut wrk = pinned("1", "wrk");
    wrk.args(["--threads=1", "--timeout=30", "--latency", "--script"]).arg(write(&dir, "request.lua", request));
    wrk.args([&format!("--duration={seconds}"), &format!("--connections={connections}"), url]);
    let report = run(&mut wrk).succeeded();
    assert!(!report.contains("Socket errors") && !report.contains("Non-2xx"), "{report}");
    let figure = |label| report.lines().find_map(|line| line.trim().strip_prefix(label)).unwrap().trim();
    let p99: SignedDuration = figure("99%").parse().unwrap();
    Measured { per_second: figure("Requests/sec:").parse().unwrap(), p99_ms: p99.as_millis_f64() }
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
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
