//! Every way to lose `spec.serviceInstanceNamespace`, against the table in the docs.

use serde_json::{Value, json};

use super::helm::chart;
use crate::chart::installed::wait_until_it_calls;
use crate::chart::node::Node;
use crate::support::*;

/// Whether the write succeeded, and what its author was told.
type Reply = (bool, String);
type Way = fn(&Cluster, &str) -> Reply;

const WAYS: [(&str, Way); 12] = [
    ("`kubectl apply`", |cluster, name| ran(&cluster.kubectl_with(&["apply"], &old(name)))),
    ("Server-side apply", |cluster, name| ran(&cluster.kubectl_with(&["apply", "--server-side"], &old(name)))),
    ("Helm 4", |cluster, name| helm(cluster, "helm4", "install", name, &old(name))),
    ("Client-side apply without validation, as Argo CD does", |cluster, name| {
        ran(&cluster
            .kubectl_with(&["apply", "--validate=false", "--field-manager", ARGO_CD, "--token", ARGO_CD], &old(name)))
    }),
    ("Helm 3 install", |cluster, name| helm(cluster, "helm3", "install", name, &old(name))),
    ("Helm 3 upgrade", |cluster, name| {
        assert!(helm(cluster, "helm3", "install", name, &without_field(old(name))).0);
        helm(cluster, "helm3", "upgrade", name, &old(name))
    }),
    ("A raw POST, as from a client library", |cluster, name| answered(&cluster.create(&old(name)))),
    ("A merge patch", |cluster, name| {
        cluster.create(&without_field(old(name))).accepted();
        answered(&cluster.patch(&old(name), "", &json!({"spec": {FIELD: "platform"}})))
    }),
    ("A label change through the old version", |cluster, name| {
        cluster.create(&binding("v1", name)).accepted();
        ran(&cluster.kubectl(&["label", "servicebindings.v1alpha1.services.cloud.sap.com", name, "a=b"]))
    }),
    ("A typed PUT through the old version", |cluster, name| {
        cluster.create(&binding("v1", name)).accepted();
        let mut typed = without_field(cluster.fetch(&old(name)));
        typed["spec"]["secretName"] = "changed".into();
        answered(&cluster.put(&typed))
    }),
    ("A status write through the old version", |cluster, name| {
        cluster.create(&binding("v1", name)).accepted();
        let mut typed = without_field(cluster.fetch(&old(name)));
        typed["status"] = json!({"ready": true});
        answered(&cluster.send(OPERATOR, "PUT", &format!("{}/status", Cluster::path_of(&typed)), typed.to_string()))
    }),
    ("A CRD update that drops the field", |cluster, name| {
        cluster.create(&binding("v1", name)).accepted();
        let narrower = read(BINDING_CRD).replace(&format!("{FIELD}: {{type: string}}"), "");
        let reply = ran(&run_with_input(cluster.client("kubectl").args(["replace", "-f", "-"]), narrower));
        let is_kept = cluster.crd("servicebindings.services.cloud.sap.com").to_string().contains(FIELD);
        eventually("the update has taken effect", || is_kept || !is_stored(cluster, name));
        reply
    }),
];

fn old(name: &str) -> Value {
    binding("v1alpha1", name)
}

fn without_field(mut binding: Value) -> Value {
    binding["spec"].as_object_mut().unwrap().remove(FIELD);
    binding
}

fn is_stored(cluster: &Cluster, name: &str) -> bool {
    cluster.fetch(&binding("v1", name))["spec"][FIELD] == "platform"
}

fn helm(cluster: &Cluster, helm: &'static str, verb: &str, name: &str, manifest: &Value) -> Reply {
    ran(&run(cluster.client(helm).args([verb, name]).arg(chart(cluster, &[("templates/binding.yaml", manifest)]))))
}

fn ran(command: &Ran) -> Reply {
    (command.code == Some(0), command.stderr.clone())
}

fn answered(answer: &Answer) -> Reply {
    (answer.status < 300, format!("{}{}", answer.warnings, answer.message()))
}

/// With the chart installed with these values, or without it.
fn outcomes(values: Option<&Value>) -> Vec<&'static str> {
    let cluster = Cluster::with_crds(&[BINDING_CRD]);
    let node = values.map(|values| Node::install(&cluster, "helm4", values));
    let _pods = node.as_ref().map(|node| {
        let pods = node.start_replicas::<1>();
        wait_until_it_calls(&cluster, &pods);
        eventually("it may read the objects", || node.may("list servicebindings"));
        pods
    });
    if values.is_some_and(|values| values["config"]["intercept"].is_object()) {
        eventually("the CRD is intercepted", || cluster.dry_run(&old("probe")).status == 400);
    }
    let outcome = |(index, (way, write)): (usize, &(&str, Way))| {
        let name = format!("way{index}");
        let (succeeded, told) = write(&cluster, &name);
        assert!(succeeded || told.contains(FIELD), "{way} failed for another reason: {told}");
        match succeeded {
            false => "refused",
            true if is_stored(&cluster, &name) => "kept",
            true if told.lines().any(|line| line.contains("prunesafe") && line.contains(FIELD)) => {
                "lost, with a warning"
            }
            true => "lost",
        }
    };
    WAYS.iter().enumerate().map(outcome).collect()
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn each_way_to_lose_a_field_ends_as_the_docs_say() {
    let intercepting = json!({"config": {"intercept": {"groups": ["services.cloud.sap.com"]}}});
    let [bare, defaults, intercepted] = [None, Some(&json!({})), Some(&intercepting)].map(outcomes);
    let rows = (0..WAYS.len())
        .map(|row| format!("| {} | {} | {} | {} |\n", WAYS[row].0, bare[row], defaults[row], intercepted[row]));
    let table = rows.collect::<Vec<_>>().concat();

    let safe = |outcomes: &[&str]| outcomes.iter().filter(|outcome| !outcome.starts_with("lost")).count();
    assert_eq!([safe(&bare), safe(&defaults), safe(&intercepted)], [3, 10, 12], "\n{table}");
    assert!(read("docs/coverage.md").contains(&table), "docs/coverage.md should have:\n{table}");
}
