//! What a thousand CRDs cost the server.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::load::{self, median};
use crate::support::*;
use crate::workloads;

const STARTS: usize = 9;

pub fn measure() {
    let crds: Vec<_> = corpus("crds").iter().map(|file| workloads::as_json(file)).collect();
    let cluster = Cluster::with_crds(&corpus("crds"));
    println!(
        "| CRDs | memory at rest | peak memory at start-up | ready after, median | ready after, slowest start | all CRDs listed after | requests/s, with no finding |\n{}|",
        "| --- ".repeat(7)
    );
    footprint(&cluster);
    // Each copy is in a group of its own. Schemas share nothing across CRDs, so copies cost in full.
    for (index, crd) in crds.iter().cycle().take(1000).enumerate().skip(crds.len()) {
        let (mut crd, group) = (crd.clone(), format!("copy{index}.example.com"));
        crd["metadata"] = json!({"name": format!("{}.{group}", crd["spec"]["names"]["plural"].as_str().unwrap())});
        crd["spec"]["group"] = group.into();
        cluster.create(&crd).accepted();
    }
    footprint(&cluster);
}

fn footprint(cluster: &Cluster) {
    cluster.wait_for_crds();
    let starts: Vec<_> = (0..STARTS).map(|_| seconds_until_ready(cluster)).collect();
    let (ready, slowest) = (median(starts.clone()), starts.into_iter().fold(0.0, f64::max));
    let started = Instant::now();
    let mut server = load::attached(cluster);
    eventually("all CRDs are listed", || server.metric(&["schemas_loaded"]) > 0);
    let listed = started.elapsed().as_secs_f64();
    std::thread::sleep(Duration::from_secs(20));
    assert_eq!(server.metric(&["cluster_errors_total", "registration"]), 0, "the registration has failed");
    let [at_rest, peak] = ["VmRSS", "VmHWM"].map(|measure| server.process.memory_mib(measure));
    // The API server spends minutes on the OpenAPI of new CRDs, on the cores that are measured.
    let api_server = cluster.api_server.as_ref().unwrap();
    api_server.signal("STOP");
    let rate = median((0..5).map(|_| load::measure(&server.url("validate"), &workloads::clean(), 16, 3).per_second));
    api_server.signal("CONT");
    println!(
        "| {} | {at_rest:.0} MiB | {peak:.0} MiB | {ready:.1} s | {slowest:.1} s | {listed:.1} s | {rate:.0} |",
        server.metric(&["schemas_loaded"])
    );
    server.stop();
}

fn seconds_until_ready(cluster: &Cluster) -> f64 {
    let started = Instant::now();
    let server = load::attached(cluster);
    let seconds = started.elapsed().as_secs_f64();
    // A clean exit this early would first read every CRD.
    drop(server);
    cluster
        .kubectl(&["delete", "validatingwebhookconfiguration,mutatingwebhookconfiguration", "prunesafe"])
        .succeeded();
    seconds
}
