//! `prunesafe check` on ordinary manifests, with all cores, beside the kubeconform on PATH.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use crate::load::median;
use crate::support::*;
use crate::workloads::application;

const TICKS_A_SECOND: f64 = 100.0;
/// Those of `benches/application.yaml`.
const KINDS: [(&str, &str); 5] = [
    ("apps/v1", "Deployment"),
    ("v1", "Service"),
    ("v1", "ConfigMap"),
    ("rbac.authorization.k8s.io/v1", "RoleBinding"),
    ("services.cloud.sap.com/v1", "ServiceBinding"),
];

pub fn measure() {
    let dir = tempfile::tempdir().unwrap();
    println!("| program | manifests | input | time | CPU time | a second | peak memory |\n{}|", "| --- ".repeat(7));
    for manifests in [20_000_u32, 200_000] {
        let text = (0..manifests as usize / 5).map(application).collect::<Vec<_>>().join("---\n");
        let (file, mut check) = (write(&dir, "manifests.yaml", &text), prunesafe());
        check.args(["check", "--require-schemas", "--crds", BINDING_CRD]).arg(&file);
        let mut programs = vec![("prunesafe", check, format!("Checked {manifests} objects in 1 file: no findings"))];
        if manifests == 20_000 {
            let other = kubeconform(&Cluster::with_crds(&[BINDING_CRD]), dir.path(), KINDS);
            if let Some(mut other) = other {
                other.arg(&file);
                programs.push(("kubeconform", other, format!("Valid: {manifests},")));
            } else {
                eprintln!("There is no kubeconform on PATH to compare with.");
            }
        }
        for (name, mut command, verdict) in programs {
            assert_contains(&run(&mut command).succeeded(), &[&verdict]);
            let runs: Vec<_> = (0..5).map(|_| times_and_peak(&mut command)).collect();
            let [seconds, cpu, peak] = [0, 1, 2].map(|figure| median(runs.iter().map(|run| run[figure])));
            let (size, rate) = (text.len() >> 20, f64::from(manifests) / seconds);
            println!("| {name} | {manifests} | {size} MiB | {seconds:.2} s | {cpu:.2} s | {rate:.0} | {peak:.0} MiB |");
        }
    }
}

/// The peak can be read only while the process lives.
fn times_and_peak(command: &mut Command) -> [f64; 3] {
    let (started, cpu_before, mut peak) = (Instant::now(), cpu_time_of_children(), 0.0);
    let mut child = command.stdin(Stdio::null()).stdout(Stdio::null()).spawn().unwrap();
    while let Some(now) = process::memory_mib(child.id(), "VmHWM") {
        peak = now;
        std::thread::sleep(Duration::from_millis(2));
    }
    assert!(child.wait().unwrap().success());
    [started.elapsed().as_secs_f64(), cpu_time_of_children() - cpu_before, peak]
}

/// `cutime` and `cstime`, of those that have ended.
fn cpu_time_of_children() -> f64 {
    let stat = read("/proc/self/stat");
    let fields = stat.rsplit_once(") ").unwrap().1.split(' ');
    fields.skip(13).take(2).map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>() / TICKS_A_SECOND
}
