use serde_json::{Value, json};

use crate::support::*;

const FIX: &str = "set apiVersion to services.cloud.sap.com/v1.";

#[test]
#[ignore = "needs a control plane and Argo CD: run scripts/test"]
fn the_old_version_fails_its_sync_with_the_fix_unless_argo_cd_leaves_no_annotation() {
    let cluster = Cluster::with_crds(&[BINDING_CRD]);
    let (argo, server) = (ArgoCd::start(&cluster), Server::beside(&cluster, ""));

    let app = argo.application("shop", &[&binding("v1alpha1", "vault")]);
    app.sync().failed_with(&["spec.serviceInstanceNamespace is not in services.cloud.sap.com/v1alpha1", FIX]);
    app.sync_with(&["ServerSideApply=true"]).failed_with(&[FIELD, "field not declared in schema"]);
    app.commit(&[&binding("v1", "vault")]);
    app.sync().succeeded();
    app.wait_until("Synced");
    assert_eq!(cluster.fetch(&binding("v1", "vault"))["spec"][FIELD], "platform");

    let replaced = argo.application("replaced", &[&binding("v1alpha1", "replaced")]);
    replaced.sync_with(&["Replace=true"]).succeeded();
    assert_eq!(cluster.fetch(&binding("v1", "replaced"))["spec"][FIELD], Value::Null);
    assert_eq!(replaced.compare(), "OutOfSync");

    server.reconfigure("intercept: {groups: [services.cloud.sap.com]}");
    eventually("it intercepts", || cluster.dry_run(&binding("v1alpha1", "probe")).status == 400);
    let intercepted = argo.application("intercepted", &[&binding("v1alpha1", "intercepted")]);
    intercepted.sync_with(&["Replace=true"]).failed_with(&[FIX]);
}

/// Waits until Argo CD has healed the application again and again.
fn assert_loops(app: &App<'_>) {
    app.change(&json!({"spec": {"syncPolicy": {"automated": {"selfHeal": true}}}}));
    let mut syncs = std::collections::HashSet::new();
    eventually("it has synced three times by itself", || {
        let mut state = app.get()["status"]["operationState"].take();
        if state["phase"] == "Succeeded" && state["operation"]["initiatedBy"]["automated"] == true {
            syncs.insert(state["startedAt"].take());
        }
        syncs.len() >= 3
    });
    app.change(&json!({"spec": {"syncPolicy": null}}));
}

#[test]
#[ignore = "needs a control plane and Argo CD: run scripts/test"]
fn a_warning_shows_only_as_an_event_and_patch_mode_keeps_the_value_but_not_argo_cd_from_looping() {
    let cluster = Cluster::with_crds(&[BINDING_CRD]);
    let (argo, server) = (ArgoCd::start(&cluster), Server::beside(&cluster, "mode: warn"));

    let warned = argo.application("warned", &[&binding("v1alpha1", "warned")]);
    warned.sync().succeeded();
    assert!(!warned.get().to_string().contains(FIX));
    let mut stored = cluster.fetch(&binding("v1", "warned"));
    assert_eq!(stored["spec"][FIELD], Value::Null);
    let uid = stored["metadata"]["uid"].take();
    eventually("an Event on the object has the fix", || {
        let has_fix =
            |event: &Value| event["involvedObject"]["uid"] == uid && event["message"].to_string().contains(FIX);
        cluster.events().iter().any(has_fix)
    });

    server.reconfigure("rules: {unknown-field: {mode: patch}}");
    eventually("it patches", || {
        cluster.dry_run(&applied(binding("v1alpha1", "p"))).warnings.contains("saved in the storage version")
    });
    let patched = argo.application("patched", &[&binding("v1alpha1", "patched")]);
    assert_loops(&patched);
    assert_eq!(cluster.fetch(&binding("v1", "patched"))["spec"][FIELD], "platform");
}

#[test]
#[ignore = "needs a control plane and Argo CD: run scripts/test"]
fn a_new_role_ref_never_costs_a_binding_that_has_an_old_bad_subject() {
    let cluster = Cluster::with_crds(&[BINDING_CRD]);
    let argo = ArgoCd::start(&cluster);
    let mut mixed = role_binding("RoleBinding", "mixed", "importer", "$(NS)");
    mixed["subjects"]
        .as_array_mut()
        .unwrap()
        .push(json!({"kind": "ServiceAccount", "name": "web", "namespace": "shop"}));
    let app = argo.application("shop", &[&mixed]);
    app.sync().succeeded();
    let _server = Server::beside(&cluster, "");

    let uid = cluster.fetch(&mixed)["metadata"]["uid"].take();
    mixed["roleRef"]["name"] = "edit".into();
    app.commit(&[&mixed]);
    app.sync().succeeded();
    let recreated = cluster.fetch(&mixed);
    assert_ne!(recreated["metadata"]["uid"], uid);
    assert_eq!((&recreated["roleRef"], &recreated["subjects"]), (&mixed["roleRef"], &mixed["subjects"]));

    let useless = argo.application("useless", &[&role_binding("RoleBinding", "useless", "importer", "$(NS)")]);
    useless.sync().failed_with(&["can never be a namespace"]);
}

#[test]
#[ignore = "needs a control plane and Argo CD: run scripts/test"]
fn a_mistake_in_a_built_in_kind_fails_its_sync_with_the_hint_and_zero_values_do_not() {
    let cluster = Cluster::with_crds(&[BINDING_CRD]);
    let (argo, mut server) = (ArgoCd::start(&cluster), Server::beside(&cluster, ""));
    let sync = |case: &str| {
        let app = argo.empty_application(case);
        write(&app.repository, "manifest.yaml", read(format!("tests/every-kind/{case}.yaml")));
        app.create(&json!({}));
        app.commit_files();
        app.sync()
    };
    sync("networkpolicy-typo").failed_with(&["Did you mean spec.ingress[0].from?"]);
    sync("pod-securitycontext-level").failed_with(&["containers[0].securityContext.allowPrivilegeEscalation"]);
    sync("limits-beside-resources").failed_with(&["containers[0].resources.limits"]);
    sync("builtin-zero-values").succeeded();

    let records = Value::from(server.final_audit()).to_string();
    assert!(records.contains("only-web") && !records.contains("zeros"), "{records}");
}
