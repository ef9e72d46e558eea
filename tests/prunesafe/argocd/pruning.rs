use serde_json::{Value, json};

use crate::support::*;

const KINDS: [&str; 3] = ["Secret", "ConfigMap", "PersistentVolumeClaim"];

fn is_alive(cluster: &Cluster, object: &Value) -> bool {
    let answer = cluster.get(&Cluster::path_of(object));
    answer.status == 200 && answer.body["metadata"]["deletionTimestamp"].is_null()
}

fn from_git() -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "from-git", "namespace": "shop"}})
}

#[test]
#[ignore = "needs a control plane and Argo CD: run scripts/test"]
fn an_operators_children_outlive_a_sync_that_prunes_and_the_application_itself() {
    let cluster = Cluster::with_crds(&[BINDING_CRD]);
    let owned_from_before = with_owner(labelled("Secret", "owned"), "example.com/v1");
    cluster.create_as(OPERATOR, &owned_from_before).accepted();
    let (argo, _server) = (ArgoCd::start(&cluster), Server::beside(&cluster, ""));
    let app = argo.application("shop", &[&from_git()]);
    app.sync().succeeded();
    assert_eq!(cluster.fetch(&from_git())["metadata"]["labels"]["app.kubernetes.io/instance"], "shop");

    let mut selected = labelled("Secret", "selected");
    selected["metadata"]["labels"]["app.kubernetes.io/managed-by"] = "kubeblocks".into();
    let mut children = [&KINDS.map(|kind| labelled(kind, "operators"))[..], &[selected]].concat();
    for child in &children {
        cluster.create_as(OPERATOR, child).quietly_patched();
    }
    children.push(owned_from_before);
    // A person's label stays as it is. Made last, these also show that Argo CD has seen the others.
    let controls = KINDS.map(|kind| labelled(kind, "control"));
    for control in &controls {
        cluster.create(control).untouched();
        app.wait_until_it_claims(control);
    }

    app.sync().succeeded();
    assert!(!controls.iter().any(|control| is_alive(&cluster, control)));
    assert!(children.iter().all(|child| is_alive(&cluster, child)));

    // The controller that would let the claim go does not run here.
    cluster.patch(&controls[2], "", &json!({"metadata": {"finalizers": null}})).accepted();
    app.wait_until("Synced");
    app.delete();
    app.wait_until_gone();
    assert!(!is_alive(&cluster, &from_git()) && children.iter().all(|child| is_alive(&cluster, child)));
}

#[test]
#[ignore = "needs a control plane and Argo CD: run scripts/test"]
fn tracking_by_annotation_needs_no_help() {
    let cluster = Cluster::with_crds(&[BINDING_CRD]);
    let argo = ArgoCd::tracking_by(&cluster, "annotation");
    let child = labelled("Secret", "operators");
    cluster.create_as(OPERATOR, &child).accepted();
    let app = argo.application("shop", &[&from_git()]);
    app.sync().succeeded();
    app.wait_until("Synced");

    app.commit(&[]);
    app.sync().succeeded();
    assert!(!is_alive(&cluster, &from_git()) && is_alive(&cluster, &child));
}
