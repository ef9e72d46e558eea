//! The webhook's own reads from the API server: when it needs none, and when they are slow or fail.

use std::time::Duration;

use serde_json::{Value, json};

use crate::support::*;

fn label(cluster: &Cluster, name: &str) -> Answer {
    cluster.patch(&binding("v1alpha1", name), "", &json!({"metadata": {"labels": {"a": "b"}}}))
}

fn field_of(cluster: &Cluster, name: &str) -> Value {
    cluster.fetch(&binding("v1", name))["spec"][FIELD].take()
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn a_slow_link_erases_nothing() {
    let cluster = Cluster::with_crds(&[BINDING_CRD]);
    let link = cluster.link();
    let _server = Server::linked(&cluster, &link, WEBHOOK, "");
    // The longer delay outlasts a review, so only an answer that is kept for the retry can help.
    for delay in [1600, 3500] {
        let name = |index| format!("b{delay}-{index}");
        at_once(10, |index| cluster.create(&binding("v1", &name(index))).accepted());
        link.delay(Duration::from_millis(delay));
        at_once(10, |index| with_retries(|| label(&cluster, &name(index))).warned(&["The field was restored."]));
        assert_eq!(at_once(10, |index| field_of(&cluster, &name(index))), ["platform"; 10]);
    }
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn a_cut_link_postpones_what_it_would_erase_and_is_noticed() {
    let cluster = Cluster::with_crds(&[BINDING_CRD]);
    let link = cluster.link();
    let server = Server::linked(&cluster, &link, WEBHOOK, "");
    let mut leaving = binding("v1", "leaving");
    leaving["metadata"]["finalizers"] = json!(["example.com/cleanup"]);
    cluster.create(&leaving).accepted();
    cluster.send(ADMIN, "DELETE", &Cluster::path_of(&leaving), "").accepted();
    cluster.create(&binding("v1", "b")).accepted();

    link.cut();
    label(&cluster, "b").postponed(&[FIELD, "the webhook's time ran out"]);
    assert_eq!(field_of(&cluster, "b"), "platform");
    assert_eq!(server.metric(&["lookups_total", "object", "timed-out"]), 1);
    cluster.patch(&binding("v1alpha1", "leaving"), "", &json!({"metadata": {"finalizers": null}})).accepted();
    cluster.create(&applied(binding("v1alpha1", "proven"))).denied(&["The field exists in v1"]);

    cluster.create(&crd("example.org", "Missed", &json!({}))).accepted();
    eventually("the dead watch is noticed", || server.metric(&["schemas_stale"]) == 1);
    assert!(server.metric(&["cluster_errors_total", "crd-watch"]) > 0);
    link.restore();
    link.reset();
    eventually("it has caught up", || {
        server.metric(&["schemas_loaded"]) == 2 && server.metric(&["schemas_stale"]) == 0
    });
    with_retries(|| label(&cluster, "b")).warned(&["The field was restored."]);
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn without_the_right_to_read_it_only_warns_even_in_deny_mode() {
    let cluster = Cluster::with_crds(&[BINDING_CRD]);
    cluster.grant(NOBODY, &["crds", "mutatingwebhookconfigurations", "validatingwebhookconfigurations"]);
    let link = cluster.link();
    let _server = Server::linked(&cluster, &link, NOBODY, "rules: {version-loss: {mode: deny}}");
    for name in ["unanswered", "forbidden"] {
        cluster.create(&binding("v1", name)).accepted();
    }
    link.cut();
    label(&cluster, "unanswered").warned(&[FIELD, "prunesafe may not read servicebindings"]);
    link.restore();
    link.reset();
    label(&cluster, "forbidden").warned(&[FIELD, "prunesafe may not read servicebindings"]);
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn a_repair_that_did_not_reach_the_write_is_retried_and_then_refused() {
    let cluster = Cluster::with_crds(&[BINDING_CRD]);
    let _server = Server::beside(&cluster, "");
    cluster.create(&binding("v1", "b")).accepted();
    // With our own registration switched off, this copy calls /validate as if /mutate had failed open.
    let webhooks = cluster.registration("validating").accepted()["webhooks"].take();
    cluster
        .create(&json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration",
                        "metadata": {"name": "alone"}, "webhooks": webhooks}))
        .accepted();
    let switch = r#"-p={"metadata":{"annotations":{"prunesafe.dev/disabled":"true"}},"webhooks":[]}"#;
    cluster.kubectl(&["patch", "mutatingwebhookconfiguration/prunesafe", "--type=merge", switch]).succeeded();
    eventually("only /validate is called", || {
        cluster.patch(&binding("v1alpha1", "b"), "?dryRun=All", &json!({})).status == 429
    });

    label(&cluster, "b").postponed(&[FIELD, "The repair was not applied to this write."]);
    with_retries(|| label(&cluster, "b")).denied(&[FIELD, "cannot reach /mutate", "prunesafe.dev/accept"]);
    cluster.wait_for_event("Denied", &["cannot reach /mutate"]);
    assert_eq!(field_of(&cluster, "b"), "platform");
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn ordinary_writes_cost_no_read_and_concurrent_ones_share_theirs() {
    let cluster = Cluster::with_crds(&[BINDING_CRD]);
    let link = cluster.link();
    let server = Server::linked(&cluster, &link, WEBHOOK, "");
    let reads = || ["customresourcedefinitions", "servicebindings"].map(|resource| cluster.reads_by_webhook(resource));
    let before = reads();

    let mut manifest = binding("v1", "clean");
    manifest["spec"]["credentialsRotationPolicy"] = json!({"enabled": false});
    manifest["spec"]["parametersFrom"] = json!([]);
    cluster.create(&applied(manifest.clone())).untouched();
    let as_typed_client = json!({"spec": {"credentialsRotationPolicy": null, "parametersFrom": null}});
    cluster.patch(&manifest, "", &as_typed_client).untouched();
    cluster.create_as(OPERATOR, &labelled_secret("s")).quietly_patched();
    cluster.create(&applied(binding("v1alpha1", "denied"))).denied(&["The field exists in v1"]);
    assert_eq!((reads(), server.metric(&["lookups_total"])), (before, 0));

    link.delay(Duration::from_millis(500));
    at_once(10, |_| {
        with_retries(|| cluster.patch(&binding("v1alpha1", "clean"), "?dryRun=All", &json!({}))).warned(&["restored"])
    });
    assert!(server.metric(&["lookups_total", "object"]) >= 20);
    assert_eq!(reads(), [before[0], before[1] + 1]);
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn helm_releases_do_not_wait_for_each_others_look_ups() {
    let cluster = Cluster::with_crds(&[BINDING_CRD]);
    let link = cluster.link();
    let _server = Server::linked(&cluster, &link, WEBHOOK, "");
    link.delay(Duration::from_millis(500));
    at_once(12, |index| {
        let release = json!({"manifest": read("tests/cases/binding-old-version.yaml")});
        cluster.create(&pending_release(&format!("shop{index}"), &release)).denied(&["The field exists in v1"]);
    });
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn a_write_is_never_checked_by_what_was_read_before_it_was_sent() {
    let cluster = Cluster::with_crds(&[BINDING_CRD]);
    let _server = Server::beside(&cluster, "");
    // Each has a ServiceAccount of its own, while their releases all ask for the one list.
    at_once(8, |index| {
        let (name, namespace) = (format!("importer{index}"), format!("team{index}"));
        let binding = role_binding("RoleBinding", &name, &name, &namespace);
        let release = pending_release(&name, &json!({"manifest": binding.to_string()}));
        let account = core("ServiceAccount", &name, &json!({"metadata": {"namespace": namespace}}));
        for write in [&release, &binding] {
            cluster.dry_run(write).warned(&[&format!("\"{namespace}\", which does not exist")]);
        }
        cluster.create_namespace(&namespace);
        cluster.create(&account).accepted();
        for write in [&release, &binding] {
            cluster.dry_run(write).untouched();
        }
    });
}
