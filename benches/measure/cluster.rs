//! What prunesafe adds to a real write, and what a thousand CRDs cost it.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::load::{self, median};
use crate::support::*;
use crate::workloads;

pub fn measure() {
    let crds: Vec<_> = corpus("crds").iter().map(|file| workloads::as_json(file)).collect();
    let cluster = Cluster::with_crds(&corpus("crds"));
    added_latency(&cluster);

    println!("\n| CRDs | at rest | peak of start-up | ready after | clean reviews a second |\n{}|", "| --- ".repeat(5));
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

fn added_latency(cluster: &Cluster) {
    let config_map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c", "namespace": "shop"}});
    let first_manifest = workloads::application(0).split("---").next().unwrap().to_owned();
    let deployment = workloads::as_json(&write(&cluster.dir, "deployment.yaml", first_manifest));
    let writes: [(_, Value); 5] = [
        ("a ConfigMap that is not applied, which no rule selects", config_map),
        ("an applied Deployment", applied(deployment)),
        ("a clean custom resource", applied(binding("v1", "b"))),
        ("an operator's Secret, patched", labelled_secret("s")),
        ("a denial", applied(binding("v1alpha1", "b"))),
    ];
    let time = |object: &Value| {
        let (path, body) = (format!("{}?dryRun=All", Cluster::collection_of(object)), object.to_string());
        median((0..500).map(|_| {
            let started = Instant::now();
            assert!([201, 400].contains(&cluster.send(OPERATOR, "POST", &path, &body).status));
            started.elapsed().as_secs_f64() * 1000.0
        }))
    };
    let round = || {
        let without = writes.each_ref().map(|(_, object)| time(object));
        let mut server = Server::beside(cluster, "");
        let with = writes.each_ref().map(|(_, object)| time(object));
        server.stop();
        [without, with]
    };
    let rounds: Vec<_> = std::iter::repeat_with(round).take(5).collect();
    println!("| write | without | with | added |\n{}|", "| --- ".repeat(4));
    for (index, (name, _)) in writes.iter().enumerate() {
        let [without, with] = [0, 1].map(|side| median(rounds.iter().map(|round| round[side][index])));
        println!("| {name} | {without:.2} ms | {with:.2} ms | {:.2} ms |", with - without);
    }
}

fn footprint(cluster: &Cluster) {
    cluster.wait_for_crds();
    let started = Instant::now();
    let mut server = load::attached(cluster);
    let ready = started.elapsed().as_secs_f64();
    std::thread::sleep(Duration::from_secs(20));
    let [at_rest, peak] = ["VmRSS", "VmHWM"].map(|measure| server.process.memory_mib(measure));
    // The API server spends minutes on the OpenAPI of new CRDs, on the cores that are measured.
    let api_server = cluster.api_server.as_ref().unwrap();
    api_server.signal("STOP");
    let rate =
        median((0..5).map(|_| load::measure(&server.url("validate"), &workloads::clean().to_string(), 16).per_second));
    api_server.signal("CONT");
    println!(
        "| {} | {at_rest:.0} MiB | {peak:.0} MiB | {ready:.1} s | {rate:.0} |",
        server.metric(&["schemas_loaded"])
    );
    server.stop();
}
