//! Writes through an old version that no patch can fix, under the chart's defaults.

use serde_json::{Value, json};

use super::node::Node;
use crate::cluster::helm::deploy;
use crate::support::*;

fn old(name: &str) -> Value {
    widget("v1alpha1", name, Value::Null)
}

/// Widgets that can be scaled.
fn cluster_with_scale() -> Cluster {
    let scale =
        "subresources: {status: {}, scale: {specReplicasPath: .spec.replicas, statusReplicasPath: .status.replicas}}";
    let crd = read(WIDGET_CRD).replace("subresources: {status: {}}", scale);
    let crd =
        crd.replace("                extra:", "                replicas: {type: integer}\n                extra:");
    let folder = tempfile::tempdir().unwrap();
    Cluster::with_crds(&[write(&folder, "widgets.yaml", crd)])
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn an_erasure_that_cannot_be_repaired_is_refused_until_its_author_accepts_it() {
    let cluster = cluster_with_scale();
    let (_node, [pod]) = Node::with_defaults(&cluster);
    let spec = json!({"region": "eu", "replicas": 1, "tier": "basic"});
    for (name, subresource, write, path, reason) in [
        ("status", "/status", json!({"status": {"phase": "up"}}), "spec.region", "a status write"),
        ("scale", "/scale", json!({"spec": {"replicas": 2}}), "spec.region", "a scale write"),
        (
            "list",
            "",
            json!({"spec": {"steps": [{"run": "y"}]}}),
            "spec.steps.retries",
            "no keys to match old and new items",
        ),
    ] {
        let spec = if name == "list" { json!({"steps": [{"run": "x", "retries": 3}]}) } else { spec.clone() };
        let stored = cluster.create(&widget("v1", name, spec)).untouched();
        let acceptance = format!("version-loss={path}");
        let told = [reason, "Write through example.com/v1", &format!("with prunesafe.dev/accept={acceptance}")];
        cluster.patch(&old(name), subresource, &write).denied(&told);
        assert_eq!(cluster.fetch(&stored), stored);
        cluster.wait_for_event("Denied", &told);

        cluster.patch(&stored, "", &accepting("version-loss=spec.other")).accepted();
        cluster.patch(&old(name), subresource, &write).denied(&[reason]);
        cluster.patch(&stored, "", &accepting(&acceptance)).accepted();
        cluster.patch(&old(name), subresource, &write).accepted();
        eventually("the acceptance is on the record", || {
            pod.audit_records().iter().any(|it| it["object"]["name"] == name && it["findings"][0]["accepted"] == true)
        });
    }

    // Only the default of `tier` is at stake here.
    let plain = cluster.create(&widget("v1", "plain", json!({"size": "s", "replicas": 1}))).untouched();
    cluster.patch(&old("plain"), "/status", &json!({"status": {"phase": "up"}})).untouched();
    cluster.patch(&old("plain"), "/scale", &json!({"spec": {"replicas": 2}})).untouched();
    assert_eq!(cluster.fetch(&plain)["spec"], json!({"size": "s", "replicas": 2, "tier": "basic"}));
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn the_configuration_can_forbid_accepting() {
    let cluster = Cluster::with_crds(&[BINDING_CRD]);
    let (node, [pod]) = Node::with_defaults(&cluster);
    let accepted = applied(merged(binding("v1alpha1", "b"), &accepting(&format!("unknown-field=spec.{FIELD}"))));
    cluster.dry_run(&applied(binding("v1alpha1", "b"))).denied(&[&format!("accept=unknown-field=spec.{FIELD}")]);
    cluster.dry_run(&accepted).accepted();

    node.upgrade("helm4", &json!({"config": {"accept": {"enabled": false}}}));
    node.refresh_volumes(&pod);
    eventually("it is refused", || cluster.dry_run(&accepted).status == 400);
    let refused = cluster.dry_run(&accepted);
    refused.denied(&["configuration forbids prunesafe.dev/accept"]);
    assert!(!refused.message().contains("To go ahead"), "{refused:?}");
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn scan_finds_a_field_that_has_been_erased() {
    let cluster = Cluster::with_crds(&[WIDGET_CRD]);
    let manifest = |name| widget("v1", name, json!({"region": "eu"}));
    let forget_owners =
        |name| cluster.patch(&manifest(name), "", &json!({"metadata": {"managedFields": [{}]}})).accepted();
    for name in ["annotation", "removed", "intact"] {
        cluster.kubectl_with(&["apply"], &manifest(name)).succeeded();
    }
    forget_owners("annotation");
    cluster.kubectl_with(&["apply"], &widget("v1", "defaulted", json!({"tier": "gold"}))).succeeded();
    cluster.apply("flux", &manifest("applied")).accepted();
    cluster.create(&widget("v1", "item", json!({"parts": [{"name": "a", "weight": 1}]}))).accepted();
    deploy(&cluster, "shop", &[("templates/w.yaml", &manifest("released"))]).succeeded();
    forget_owners("released");
    cluster.patch(&manifest("removed"), "", &json!({"spec": {"region": null}})).accepted();
    for name in ["annotation", "applied", "defaulted", "item", "released", "removed"] {
        cluster.patch(&old(name), "", &json!({"metadata": {"labels": {"a": "b"}}})).accepted();
    }

    let scan = run(cluster.prunesafe().args(["scan", "--helm", "-n=shop", "-o=json"]));
    assert_eq!(
        findings_as(&scan.report(), &["name", "action", "path"]),
        [
            "annotation deny spec.region",
            "applied deny spec.region",
            "defaulted deny spec.tier",
            "intact warn spec.region",
            "item deny spec.parts[].weight",
            "released deny spec.region",
        ]
    );
    assert_eq!(scan.code, Some(1));
    assert_contains(
        &scan.stdout,
        &["as the last-applied annotation shows", "as metadata.managedFields shows", "as its Helm release shows"],
    );
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn a_repair_that_would_make_the_write_invalid_is_refused_with_the_field_to_migrate() {
    let folder = tempfile::tempdir().unwrap();
    let immutable = read(WIDGET_CRD).replace(
        "              properties:\n                size: *string",
        "              x-kubernetes-validations: [{rule: self == oldSelf}]\n              properties:\n                size: *string",
    );
    let cluster =
        Cluster::with_crds(&["tests/operations/retired-field/crd.yaml".into(), write(&folder, "w.yaml", immutable)]);
    cluster.kubectl(&["apply", "-f", "tests/operations/retired-field/badges.yaml"]).succeeded();
    let (_node, _pods) = Node::with_defaults::<1>(&cluster);
    let label = |name| cluster.kubectl(&["label", "badge", name, "a=b"]);
    label("clean").succeeded();
    let refused = label("legacy");
    refused.failed_with(&[
        "v1 requires spec.grants[0].rights",
        "First migrate spec.grants[0].right ",
        "example.com/v1beta1",
    ]);
    assert!(!refused.stderr.contains("The field was restored"), "{refused:?}");

    let legacy =
        object("example.com/v1beta1", "Badge", "legacy", json!({"grants": [{"door": "front", "right": "open"}]}));
    assert_eq!(cluster.fetch(&legacy)["spec"], legacy["spec"]);
    cluster.patch(&legacy, "", &json!({"spec": {"grants": [{"door": "front", "rights": ["open"]}]}})).accepted();
    label("legacy").succeeded();

    cluster.create(&widget("v1", "w", json!({"region": "eu"}))).accepted();
    cluster.patch(&old("w"), "", &json!({"metadata": {"labels": {"a": "b"}}})).denied(&["forbids any change to spec"]);
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn a_deletion_through_an_old_version_does_not_erase_what_a_finalizer_needs() {
    let cluster = Cluster::with_crds(&[WIDGET_CRD, "tests/operations/retired-field/crd.yaml"]);
    let (_node, [pod]) = Node::with_defaults(&cluster);
    let finalized = |object| merged(object, &json!({"metadata": {"finalizers": ["example.com/cleanup"]}}));
    let delete = |object: &Value| cluster.send(ADMIN, "DELETE", &Cluster::path_of(object), "");
    let stored = cluster.create(&finalized(widget("v1", "w", json!({"region": "eu"})))).accepted();
    let told = ["spec.region", "before the object's finalizers have run", "kubectl delete widgets.v1.example.com NAME"];
    delete(&old("w")).denied(&told);
    cluster.send(ADMIN, "DELETE", &Cluster::collection_of(&old("w")), "").denied(&told);
    cluster.kubectl(&["delete", "--wait=false", "widgets.v1.example.com", "w"]).succeeded();
    assert_eq!(cluster.fetch(&stored)["spec"], stored["spec"]);

    // Without a finalizer nobody reads the object again, and without such a field nothing is erased.
    cluster.create(&widget("v1", "bare", json!({"region": "eu"}))).accepted();
    cluster.create(&finalized(widget("v1", "plain", json!({"size": "s"})))).accepted();
    for name in ["bare", "plain"] {
        delete(&old(name)).accepted();
    }

    // The preferred version of a Badge is the one that lacks a field.
    let grants = json!({"grants": [{"door": "front", "right": "open"}]});
    cluster.create(&finalized(object("example.com/v1beta1", "Badge", "legacy", grants))).accepted();
    cluster.kubectl(&["delete", "--wait=false", "badge", "legacy"]).succeeded();
    eventually("the loss is on the record", || {
        let is_it =
            |it: &Value| it["path"] == "spec.grants[0].right" && it["losesData"] == true && it["action"] == "warn";
        pod.audit_records().iter().any(|it| it["operation"] == "DELETE" && is_it(&it["findings"][0]))
    });
    cluster
        .kubectl(&["patch", "badge", "legacy", "--type=merge", r#"-p={"metadata":{"finalizers":null}}"#])
        .succeeded();
}
