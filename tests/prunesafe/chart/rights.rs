//! What the chart's pods may read, and what they cannot grant themselves.

use serde_json::{Value, json};

use super::installed::wait_until_it_calls;
use super::node::Node;
use crate::support::*;

const ROLE: &str = "/apis/rbac.authorization.k8s.io/v1/clusterroles/prunesafe-read";

fn touch(cluster: &Cluster, name: &str) -> Answer {
    cluster.patch(&widget("v1alpha1", name, Value::Null), "", &json!({"spec": {"size": "l"}}))
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn repairs_for_a_crd_that_comes_after_the_chart_from_its_first_moment() {
    let cluster = Cluster::with_crds(&[BINDING_CRD]);
    let (node, _pods) = Node::with_defaults::<2>(&cluster);
    node.link.delay(std::time::Duration::from_millis(400));
    cluster.kubectl(&["create", "-f", WIDGET_CRD]).succeeded();
    let stored = widget("v1", "w", json!({"region": "eu"}));
    eventually("the CRD is served", || cluster.create(&stored).status == 201);
    with_retries(|| touch(&cluster, "w")).warned(&["spec.region", "The field was restored."]);
    assert_eq!(cluster.fetch(&stored)["spec"]["region"], "eu");

    // While the grant is missing, the writer is asked to retry.
    node.link.delay(std::time::Duration::ZERO);
    let binding = cluster.kubectl(&["get", "clusterrolebinding", "prunesafe-read", "-o=json"]).json();
    cluster.kubectl(&["delete", "clusterrolebinding", "prunesafe-read"]).succeeded();
    eventually("the right is gone", || !node.may("get widgets"));
    touch(&cluster, "w").postponed(&["right to read widgets.example.com has not taken effect yet"]);
    cluster.create(&merged(binding, &json!({"metadata": {"resourceVersion": null}}))).accepted();
    cluster.send(ADMIN, "DELETE", ROLE, "").accepted();
    with_retries(|| touch(&cluster, "w")).warned(&["The field was restored."]);

    let role = cluster.get(ROLE).accepted();
    for helm in ["helm4", "helm3"] {
        node.upgrade(helm, &json!({"replicas": 3}));
    }
    assert_eq!(cluster.get(ROLE).accepted(), role, "an upgrade has touched the role");

    cluster.send(ADMIN, "DELETE", &Cluster::path_of(&stored), "").accepted();
    cluster.kubectl(&["delete", "crd", "widgets.example.com"]).succeeded();
    let bindings =
        json!([{"apiGroups": ["services.cloud.sap.com"], "resources": ["servicebindings"], "verbs": ["get", "list"]}]);
    eventually("the grant has gone with the CRD", || cluster.get(ROLE).body["rules"] == bindings);
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn reads_no_secret_of_others_and_cannot_grant_itself_that() {
    let cluster = Cluster::with_flags(&[WIDGET_CRD], &[ENFORCE_OWNER_PERMISSIONS]);
    let (node, _pods) = Node::with_defaults::<1>(&cluster);
    let change = |patch: &Value| {
        let patch = format!("-p={patch}");
        cluster.kubectl(&[
            "patch",
            "--as",
            ACCOUNT,
            "clusterrole/prunesafe-read",
            "--type=merge",
            "--dry-run=server",
            &patch,
        ])
    };
    let rule = |group: &str, resource: &str, verb: &str| json!({"rules": [{"apiGroups": [group], "resources": [resource], "verbs": [verb]}]});
    eventually("the policy is in force", || change(&rule("", "secrets", "get")).code != Some(0));
    change(&rule("example.org", "gadgets", "get")).succeeded();
    for (patch, reason) in [
        (rule("", "secrets", "get"), "only the API groups of custom resources"),
        (rule("*", "secrets", "get"), "only the API groups of custom resources"),
        (rule("apps", "deployments", "get"), "only the API groups of custom resources"),
        (rule("rbac.authorization.k8s.io", "roles", "get"), "only the API groups of custom resources"),
        (json!({"rules": [{"nonResourceURLs": ["/logs/*"], "verbs": ["get"]}]}), "only the API groups"),
        (rule("example.com", "widgets", "update"), "only get and list"),
        (rule("example.com", "widgets", "*"), "only get and list"),
        (rule("example.com", "*", "get"), "no wildcard"),
        (rule("example.com", "widgets/console", "get"), "no subresource"),
        (json!({"aggregationRule": {"clusterRoleSelectors": [{}]}}), "no part in aggregation"),
        (
            json!({"metadata": {"labels": {"rbac.authorization.k8s.io/aggregate-to-view": "true"}}}),
            "no part in aggregation",
        ),
    ] {
        change(&patch).failed_with(&["ValidatingAdmissionPolicy 'prunesafe-read'", reason]);
    }

    for request in [
        "get secrets",
        "list secrets -n=prunesafe",
        "get secrets/other -n=prunesafe",
        "list configmaps",
        "update widgets",
        "update crds",
        "create clusterroles",
        "update clusterroles/prunesafe",
        "escalate clusterroles/prunesafe",
        "bind clusterroles/cluster-admin",
        "update clusterrolebindings/prunesafe-read",
        "delete validatingadmissionpolicies/prunesafe-read",
        "patch validatingadmissionpolicybindings/prunesafe-read",
        "update validatingwebhookconfigurations/other",
        "create mutatingwebhookconfigurations",
    ] {
        assert!(!node.may(request), "{request}");
    }
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn read_groups_that_are_set_mean_only_these() {
    let cluster = Cluster::with_crds(&[BINDING_CRD, WIDGET_CRD]);
    let node = Node::install(&cluster, "helm4", &json!({"rbac": {"readGroups": ["services.cloud.sap.com"]}}));
    let pods = node.start_replicas::<1>();
    wait_until_it_calls(&cluster, &pods);
    assert!(
        node.may("get servicebindings")
            && !node.may("get widgets")
            && !node.may("escalate clusterroles/prunesafe-read")
    );
    cluster.create(&widget("v1", "w", json!({"region": "eu"}))).accepted();
    touch(&cluster, "w").warned(&["spec.region", "prunesafe may not read widgets.example.com"]);
    assert_eq!(cluster.get(ROLE).status, 404);
}
