//! Updates and deletions of CRDs that have objects, under the chart's defaults.

use serde_json::{Value, json};

use super::installed::{fails_closed, wait_until_it_calls};
use super::node::Node;
use crate::cluster::helm::{chart, deploy};
use crate::support::*;

pub fn gadgets(fields: &[&str]) -> Value {
    crd("example.org", "Gadget", &fields.iter().map(|field| (*field, json!({"type": "string"}))).collect())
}

pub fn gadget(name: &str, spec: Value) -> Value {
    object("example.org/v1", "Gadget", name, spec)
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn a_crd_keeps_its_used_fields_and_its_objects_until_its_author_accepts_the_loss() {
    let cluster = Cluster::with_crds(&[BINDING_CRD]);
    let (_node, [pod]) = Node::with_defaults(&cluster);
    let apply = |fields: &[&str]| cluster.kubectl_with(&["apply"], &gadgets(fields));
    let delete = || cluster.kubectl(&["delete", "crd", "gadgets.example.org"]);
    apply(&["size", "colour", "unused"]).succeeded();
    cluster.wait_for_crds();
    let stored = cluster.create(&gadget("g", json!({"colour": "red"}))).accepted();

    apply(&["size", "colour"]).succeeded();
    let narrowed = apply(&["size"]);
    assert_contains(
        &narrowed.stderr,
        &["removes spec.colour, which is set in 1 stored object (shop/g). The field was kept"],
    );
    narrowed.succeeded();
    let refused = delete();
    refused.failed_with(&["deleting this CRD would delete 1 stored object (shop/g)", "annotate the CRD"]);
    cluster.send(ADMIN, "DELETE", &Cluster::collection_of(&gadgets(&[])), "").denied(&["would delete 1 stored object"]);
    assert_eq!(cluster.fetch(&stored), stored);

    cluster.patch(&gadgets(&[]), "", &accepting("crd-drops-field=spec.colour")).accepted();
    apply(&["size"]).succeeded();
    eventually("the field is gone", || cluster.fetch(&stored)["spec"] == json!({}));
    delete().failed_with(&["deleting this CRD would delete"]);
    cluster.shell(refused.stderr.split_once("annotate the CRD: ").unwrap().1).succeeded();
    delete().succeeded();
    eventually("the accepted deletion is on the record", || {
        pod.audit_records().iter().any(|it| it["operation"] == "DELETE" && it["findings"][0]["accepted"] == true)
    });

    apply(&["size"]).succeeded();
    delete().succeeded();
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn helm_changes_its_own_crds_freely_and_is_stopped_before_it_harms_the_objects_of_others() {
    let cluster = Cluster::with_crds(&[BINDING_CRD]);
    let (_node, _pods) = Node::with_defaults::<1>(&cluster);
    for helm in ["helm3", "helm4"] {
        let upgrade = |files: &[(&str, &Value)]| {
            run(cluster.client(helm).args(["upgrade", "--install", "shop"]).arg(chart(&cluster, files)))
        };
        let with = |crd: &Value, spec: Value| {
            upgrade(&[("templates/crd.yaml", crd), ("templates/own.yaml", &gadget("own", spec))])
        };
        let revisions =
            || run(cluster.client(helm).args(["history", "shop", "-o=json"])).json().as_array().unwrap().len();
        let install = || {
            upgrade(&[("templates/crd.yaml", &gadgets(&["size", "colour"]))]).succeeded();
            cluster.wait_for_crds();
            with(&gadgets(&["size", "colour"]), json!({"size": "s"})).succeeded();
        };
        let uninstall = || {
            run(cluster.client(helm).args(["uninstall", "shop"])).succeeded();
            eventually("the CRD is gone", || cluster.get(&Cluster::path_of(&gadgets(&[]))).status == 404);
        };
        install();
        uninstall();
        install();
        upgrade(&[]).succeeded();
        uninstall();

        install();
        let others = cluster.create(&gadget("others", json!({"colour": "red"}))).accepted();
        with(&gadgets(&["colour"]), json!({})).succeeded();
        let before = revisions();
        with(&gadgets(&["size"]), json!({}))
            .failed_with(&["removes spec.colour, which is set in 1 stored object (shop/others)"]);
        let refused = upgrade(&[]);
        refused.failed_with(&["the chart no longer has this CRD", "would delete 1 stored object (shop/others)"]);
        assert_eq!((revisions(), cluster.fetch(&others)), (before, others.clone()));

        cluster.shell(refused.stderr.split('`').nth(1).unwrap()).succeeded();
        eventually("the remedy has worked", || upgrade(&[]).code == Some(0));
        assert_eq!(cluster.fetch(&others), others);
        cluster.send(ADMIN, "DELETE", &Cluster::path_of(&others), "").accepted();
        cluster.kubectl(&["delete", "crd", "gadgets.example.org"]).succeeded();
        uninstall();
    }
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn only_helm_may_delete_a_crd_with_its_releases_own_objects_whichever_replica_it_has_told() {
    let cluster = Cluster::with_crds(&[BINDING_CRD]);
    let (node, mut pods) = Node::with_defaults::<1>(&cluster);
    let (crd, own) = (gadgets(&["size"]), gadget("own", json!({"size": "s"})));
    deploy(&cluster, "shop", &[("templates/crd.yaml", &crd)]).succeeded();
    cluster.wait_for_crds();
    deploy(&cluster, "shop", &[("templates/crd.yaml", &crd), ("templates/own.yaml", &own)]).succeeded();
    let delete =
        || with_retries(|| cluster.send(ADMIN, "DELETE", &format!("{}?dryRun=All", Cluster::path_of(&crd)), ""));
    delete().denied(&["would delete 1 stored object (shop/own)"]);

    // As an uninstall begins.
    cluster.kubectl(&["label", "--overwrite", "secret/sh.helm.release.v1.shop.v2", "status=uninstalling"]).succeeded();
    node.kill(&mut pods);
    let [other] = node.start_replicas();
    eventually("the other replica has checked it", || {
        delete().accepted();
        metric_at(&other.admin, &["lookups_total", "list", "answered"]) > 0
    });
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn helms_way_back_stays_open_when_everything_else_fails_closed() {
    let cluster = Cluster::with_crds(&[BINDING_CRD]);
    let node = Node::install(&cluster, "helm4", &json!({"config": fails_closed()}));
    let mut pods = node.start_replicas::<1>();
    wait_until_it_calls(&cluster, &pods);
    let upgrade = |name| deploy(&cluster, "shop", &[("templates/d.yaml", &deployment(name, &json!({})))]);
    upgrade("first").succeeded();
    upgrade("second").succeeded();
    node.kill(&mut pods);
    upgrade("third").failed_with(&["failed calling webhook"]);
    run(cluster.client("helm3").args(["rollback", "shop", "1"])).succeeded();
    run(cluster.client("helm3").args(["uninstall", "shop"])).succeeded();
}
