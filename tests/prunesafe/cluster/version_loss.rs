use serde_json::{Value, json};

use crate::support::*;

fn old(name: &str) -> Value {
    widget("v1alpha1", name, Value::Null)
}

fn label() -> Value {
    json!({"metadata": {"labels": {"touched": "yes"}}})
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn restores_what_it_can_and_names_what_it_cannot() {
    let cluster = Cluster::with_crds(&[WIDGET_CRD]);
    let mut server = Server::beside(&cluster, "");
    let spec = json!({"region": "eu", "tier": "gold", "parts": [{"name": "a", "weight": 1}, {"name": "b", "weight": 2}], "steps": [{"run": "x", "retries": 3}]});
    let stored = cluster.create(&widget("v1", "w", spec.clone())).untouched();

    cluster.patch(&old("w"), "", &label()).warned(&["spec.region", "The field was restored."]);
    assert_eq!(cluster.fetch(&stored)["spec"], spec);
    // Restoring the stored value must not pass for having stored the new one.
    cluster
        .kubectl_with(&["apply", "--validate=false"], &widget("v1alpha1", "w", json!({"region": "us"})))
        .failed_with(&["spec.region is not in example.com/v1alpha1"]);
    let edit = json!({"spec": {"parts": [{"name": "new"}, {"name": "b"}], "steps": [{"run": "y"}]}});
    cluster.patch(&old("w"), "", &edit).denied(&["spec.steps[0].retries", "no keys"]);
    cluster.patch(&stored, "", &accepting("version-loss=spec.steps")).accepted();
    cluster.patch(&old("w"), "", &edit).warned(&["The field was restored."]);
    assert_eq!(
        cluster.fetch(&stored)["spec"],
        json!({"region": "eu", "tier": "gold", "parts": [{"name": "new"}, {"name": "b", "weight": 2}], "steps": [{"run": "y"}]})
    );
    cluster.patch(&old("w"), "", &json!({"spec": {"parts": null}})).accepted();
    assert_eq!(cluster.fetch(&stored)["spec"]["parts"], Value::Null);

    cluster.patch(&stored, "/status", &json!({"status": {"load": "high"}})).untouched();
    let report = || cluster.patch(&old("w"), "/status", &json!({"status": {"phase": "up"}}));
    report().denied(&["spec.region", "a status write", "Write through example.com/v1"]);
    cluster.patch(&stored, "", &json!({"spec": {"region": null, "tier": null}})).untouched();
    report().warned(&["status.load", "The field was restored."]);
    assert_eq!(cluster.fetch(&stored)["status"], json!({"load": "high", "phase": "up"}));

    cluster
        .create(&widget("v1alpha1", "zoned", json!({"zone": "a"})))
        .denied(&["spec.zone is not in the storage version v1"]);
    cluster.create(&widget("v1", "plain", json!({"size": "s"}))).untouched();
    cluster.patch(&old("plain"), "", &label()).untouched();
    assert!(
        server
            .final_audit()
            .iter()
            .any(|record| record["decision"] == "deny" && record["object"]["subresource"] == "status")
    );
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn deny_mode_refuses_the_erasure_but_never_a_deletion() {
    let cluster = Cluster::with_crds(&[WIDGET_CRD]);
    let _server = Server::beside(&cluster, "rules: {version-loss: {mode: deny}}");
    let mut manifest = widget("v1", "w", json!({"region": "eu"}));
    manifest["metadata"]["finalizers"] = json!(["example.com/cleanup"]);
    cluster.create(&manifest).untouched();

    cluster.patch(&old("w"), "/status", &json!({"status": {"phase": "up"}})).denied(&["spec.region", "would erase it"]);
    cluster.patch(&old("w"), "", &label()).denied(&["spec.region", "would erase it"]);
    cluster.kubectl_with(&["delete", "--wait=false"], &manifest).succeeded();
    cluster.patch(&old("w"), "", &json!({"metadata": {"finalizers": null}})).accepted();
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn a_crd_update_names_the_objects_that_use_a_removed_field() {
    let cluster = Cluster::with_crds(&[WIDGET_CRD]);
    let _server = Server::beside(&cluster, "rules: {crd-drops-field: {mode: deny}}");
    for index in 0..130 {
        cluster
            .create(&widget(
                "v1",
                &format!("w{index:03}"),
                if index < 20 { json!({}) } else { json!({"region": "eu"}) },
            ))
            .accepted();
    }
    let mut crd = cluster.crd("widgets.example.com");
    let properties = crd.pointer_mut("/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties").unwrap();
    properties.as_object_mut().unwrap().retain(|name, _| !["region", "size", "tier"].contains(&name.as_str()));

    let answer = cluster.patch(&crd, "?dryRun=All", &crd);
    assert_eq!(answer.body["details"]["causes"].as_array().unwrap().len(), 1, "{answer:?}");
    answer.denied(&["removes spec.region, which is set in 110 stored objects (shop/w020, shop/w021, shop/w022, ...)"]);
}
