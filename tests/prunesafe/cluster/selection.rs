//! What the API server does to decide whether to call prunesafe.

use serde_json::{Value, json};

use crate::support::*;

/// How many entries of the validating and of the mutating configuration have reached their CEL and not been called.
fn exclusions(cluster: &Cluster) -> [u64; 2] {
    let metrics = cluster.metrics();
    ["validate", "mutate"].map(|phase| {
        let start = "apiserver_admission_match_condition_exclusions_total{";
        let series = metrics.lines().filter(|it| it.starts_with(start) && it.contains(&format!("name=\"{phase}")));
        series.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum()
    })
}

fn with_label(object: Value, label: &str, value: &str) -> Value {
    merged(object, &json!({"metadata": {"labels": {label: value}}}))
}

fn in_node_leases(object: Value) -> Value {
    merged(object, &json!({"metadata": {"namespace": "kube-node-lease"}}))
}

fn pod(name: &str) -> Value {
    with_label(
        object("v1", "Pod", name, json!({"containers": [{"name": "a", "image": "a"}]})),
        "pod-template-hash",
        "1",
    )
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn a_controllers_update_reaches_the_condition_of_at_most_one_entry_in_each_configuration() {
    let cluster = Cluster::with_crds(&[BINDING_CRD]);
    let _server = Server::beside(&cluster, "");
    let child = |object| with_owner(with_label(object, "app.kubernetes.io/instance", "shop"), "apps/v1");
    let slice = core("EndpointSlice", "a", &json!({"apiVersion": "discovery.k8s.io/v1", "addressType": "IPv4"}));
    let slice = with_label(slice, "endpointslice.kubernetes.io/managed-by", "endpointslice-controller.k8s.io");
    let lease = object("coordination.k8s.io/v1", "Lease", "a", json!({}));
    for (object, expected) in [
        (child(pod("a")), [0, 0]),
        (child(slice), [0, 0]),
        (in_node_leases(lease.clone()), [0, 0]),
        (lease, [1, 0]),
        (core("ConfigMap", "plain", &json!({})), [1, 0]),
        (core("Secret", "plain", &json!({})), [1, 0]),
        (child(core("ConfigMap", "labelled", &json!({}))), [1, 1]),
    ] {
        cluster.create_as(OPERATOR, &object).accepted();
        let before = exclusions(&cluster);
        cluster.operator_patches(&object, &json!({"metadata": {"annotations": {"a": "b"}}})).accepted();
        let after = exclusions(&cluster);
        assert_eq!([after[0] - before[0], after[1] - before[1]], expected, "{object}");
    }
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn a_write_is_sent_once_whatever_labels_its_object_has_or_gets() {
    let cluster = Cluster::with_crds(&[BINDING_CRD]);
    let server = Server::beside(&cluster, "");
    cluster.create(&applied(merged(pod("a"), &json!({"spec": {"restartPolcy": "Never"}})))).denied(&["restartPolcy"]);

    // An operator may copy the labels of a Pod to anything.
    for label in ["pod-template-hash", "controller-revision-hash", "argocd.argoproj.io/instance", "other"] {
        let name = label.replace('/', "-");
        let map = core("ConfigMap", &name, &json!({}));
        cluster.create(&applied(map.clone())).untouched();
        let mistaken = applied(merged(with_label(map.clone(), label, "1"), &json!({"dat": {"a": "b"}})));
        let calls = server.metric(&["requests_total", "validate"]);
        cluster.patch(&map, "", &mistaken).denied(&["dat is not in"]);
        assert_eq!(server.metric(&["requests_total", "validate"]), calls + 1, "{label}");

        let claim = with_label(labelled("PersistentVolumeClaim", &name), label, "1");
        assert_contains(&cluster.create_as(OPERATOR, &claim).quietly_patched().to_string(), &["Prune=false"]);
        let secret = core("Secret", &name, &json!({}));
        cluster.create_as(OPERATOR, &secret).untouched();
        let labels = json!({"metadata": with_label(labelled_secret(&name), label, "1")["metadata"]});
        let stored = cluster.operator_patches(&secret, &labels).quietly_patched();
        assert!(stored["metadata"]["labels"].get("app.kubernetes.io/instance").is_none(), "{stored}");
    }
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn the_namespace_of_the_nodes_leases_is_checked_once_like_any_other() {
    let cluster = Cluster::with_crds(&[BINDING_CRD]);
    let server = Server::beside(&cluster, "");
    let map = in_node_leases(core("ConfigMap", "a", &json!({})));
    cluster.create(&map).untouched();
    let whole =
        |kind, api_version| json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "kube-node-lease"}});
    let role = whole("ClusterRole", "rbac.authorization.k8s.io/v1");
    cluster.create(&role).untouched();
    for object in [map, whole("Namespace", "v1"), role] {
        let calls = server.metric(&["requests_total", "validate"]);
        let mistaken = applied(merged(object.clone(), &json!({"mistake": 1})));
        cluster.patch(&object, "", &mistaken).denied(&["mistake is not in"]);
        assert_eq!(server.metric(&["requests_total", "validate"]), calls + 1, "{object}");
    }
    cluster.create(&applied(in_node_leases(binding("v1alpha1", "a")))).denied(&["serviceInstanceNamespace"]);
}
