//! `prunesafe check` on ordinary manifests, with all cores.

use std::process::Stdio;
use std::time::{Duration, Instant};

use crate::load::median;
use crate::support::*;
use crate::workloads::application;

pub fn measure() {
    let dir = tempfile::tempdir().unwrap();
    println!("| manifests | input | time | a second | peak memory |\n{}|", "| --- ".repeat(5));
    for manifests in [20_000_u32, 200_000] {
        let text = (0..manifests as usize / 5).map(application).collect::<Vec<_>>().join("---\n");
        let mut check = prunesafe();
        check.args(["check", "--require-schemas", "--crds", BINDING_CRD]).arg(write(&dir, "manifests.yaml", &text));
        assert_contains(
            &run(&mut check).succeeded(),
            &[&format!("Checked {manifests} objects in 1 file: no findings")],
        );
        let runs: Vec<_> = (0..5).map(|_| time_and_peak(&mut check)).collect();
        let (seconds, peak) = (median(runs.iter().map(|run| run.0)), median(runs.iter().map(|run| run.1)));
        println!(
            "| {manifests} | {} MiB | {seconds:.2} s | {:.0} | {peak:.0} MiB |",
            text.len() >> 20,
            f64::from(manifests) / seconds
        );
    }
}

/// The peak can be read only while the process lives.
fn time_and_peak(command: &mut std::process::Command) -> (f64, f64) {
    let (started, mut peak) = (Instant::now(), 0.0);
    let mut child = command.stdin(Stdio::null()).stdout(Stdio::null()).spawn().unwrap();
    while let Some(now) = process::memory_mib(child.id(), "VmHWM") {
        peak = now;
        std::thread::sleep(Duration::from_millis(2));
    }
    assert!(child.wait().unwrap().success());
    (started.elapsed().as_secs_f64(), peak)
}
