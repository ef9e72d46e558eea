//! What prunesafe adds to a real write, against a webhook that does nothing.
//!
//! One API server takes all writes, and their namespace decides what it calls. So whatever else slows it falls on all alike.

use std::process::Command;
use std::time::Instant;

use serde_json::{Value, json};

use crate::floor::{Floor, constant_condition};
use crate::load::median;
use crate::support::*;
use crate::workloads;

const WRITES_EACH: usize = 3000;
/// With no webhook, with the floor behind a plain rule, with the floor behind a condition too, and with prunesafe.
const NAMESPACES: [&str; 4] = ["none", "bare", "cond", "shop"];
/// A write finds the caches as the previous write has left them, so each namespace follows every other equally often.
const ORDER: [usize; 12] = [0, 1, 2, 3, 0, 2, 1, 3, 2, 0, 3, 1];

pub fn measure() {
    let cluster = Cluster::with_crds(&corpus("crds"));
    let _server = start_behind_service(&cluster);
    let _floor = start_floor(&cluster);
    println!(
        "| write | time without a webhook | an empty webhook adds | prunesafe adds | prunesafe's ratio | a condition's ratio |\n{}|",
        "| --- ".repeat(6)
    );
    for (name, object, status) in writes(&cluster) {
        let objects = NAMESPACES.map(|namespace| moved(&object, namespace));
        let mut times = [const { Vec::new() }; NAMESPACES.len()];
        for index in ORDER.into_iter().cycle().take(WRITES_EACH * NAMESPACES.len()) {
            let expected = if NAMESPACES[index] == "shop" { status } else { 201 };
            times[index].push(milliseconds(&cluster, &objects[index], expected));
        }
        let [without, with @ ..] = times.map(median);
        let [bare, conditional, own] = with.map(|time| time - without);
        println!(
            "| {name} | {without:.2} ms | {bare:.2} ms | {own:.2} ms | {:.1} | {:.1} |",
            own / bare,
            conditional / bare
        );
    }
}

/// The API server speaks HTTP/1.1 to a Service, as to the chart's, and HTTP/2 to a URL on loopback.
fn start_behind_service(cluster: &Cluster) -> Server {
    for namespace in ["prunesafe", "none", "bare", "cond"] {
        cluster.create_namespace(namespace);
    }
    cluster
        .kubectl(&["create", "service", "externalname", "prunesafe", "-n=prunesafe", "--external-name=localhost"])
        .succeeded();
    // The owner of what the server creates.
    cluster.kubectl(&["create", "clusterrole", "prunesafe", "--verb=get", "--resource=namespaces"]).succeeded();
    let server = Server::start(prunesafe(), "exemptNamespaces: [none, bare, cond]", |port| {
        let kubeconfig = format!("--kubeconfig={}", cluster.kubeconfig().display());
        vec![kubeconfig, "--namespace=prunesafe".into(), format!("--service-port={port}")]
    });
    cluster.wait_until_it_calls(&[&server.admin]);
    server
}

fn start_floor(cluster: &Cluster) -> Floor {
    let floor = Floor::start(Command::new(std::env::current_exe().unwrap()));
    let rule = json!({"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["CREATE"],
                      "resources": ["deployments", "servicebindings", "secrets"]});
    for (namespace, conditions) in [("bare", json!([])), ("cond", constant_condition(true))] {
        let selector = json!({"matchLabels": {"kubernetes.io/metadata.name": namespace}});
        let selection = json!({"rules": [rule], "namespaceSelector": selector, "matchConditions": conditions});
        floor.register(cluster, namespace, &selection);
        eventually("the floor is called", || {
            cluster.dry_run(&moved(&labelled_secret("probe"), namespace)).accepted();
            cluster.metrics().contains(&format!("webhook_request_total{{code=\"200\",name=\"{namespace}."))
        });
    }
    floor
}

/// Each with the status that it gets under prunesafe.
fn writes(cluster: &Cluster) -> [(&'static str, Value, u16); 4] {
    let first_manifest = workloads::application(0).split("---").next().unwrap().to_owned();
    let deployment = workloads::as_json(&write(&cluster.dir, "deployment.yaml", first_manifest));
    [
        ("an applied Deployment", applied(deployment), 201),
        ("an applied custom resource", applied(binding("v1", "b")), 201),
        ("an operator's Secret, which prunesafe repairs", labelled_secret("s"), 201),
        ("a denial", applied(binding("v1alpha1", "b")), 400),
    ]
}

/// The object, and the manifest in its annotation, in another namespace. Their names are equally long.
fn moved(object: &Value, namespace: &str) -> Value {
    object.to_string().replace("shop", namespace).parse().unwrap()
}

fn milliseconds(cluster: &Cluster, object: &Value, expected_status: u16) -> f64 {
    let (path, body) = (format!("{}?dryRun=All", Cluster::collection_of(object)), object.to_string());
    let started = Instant::now();
    assert_eq!(cluster.send(OPERATOR, "POST", &path, body).status, expected_status);
    started.elapsed().as_secs_f64() * 1000.0
}
