//! One Application for each cause of a loop: it is OutOfSync, `why` names the cause, and the remedy ends it.

use serde_json::{Value, json};

use crate::differential::as_kubectl_reads;
use crate::support::*;

fn why(cluster: &Cluster, app: &App<'_>) -> Value {
    run(cluster.prunesafe().args(["why", "-n=argocd", "-o=json", "application", app.name()])).report()
}

pub(super) fn explained(cluster: &Cluster, app: &App<'_>) -> Explained {
    Explained::by(cluster, &["-n=argocd", "application", app.name()])
}

pub(super) fn explained_from_git(cluster: &Cluster, app: &App<'_>) -> Explained {
    Explained::by(cluster, &["-f", app.repository.to_str().unwrap()])
}

/// Gives the message and the hint of the only finding.
#[track_caller]
fn assert_cause(cluster: &Cluster, app: &App<'_>, cause_and_path: &str) -> String {
    app.wait_until("OutOfSync");
    let report = why(cluster, app);
    assert_eq!(findings_as(&report, &["cause", "path"]), [cause_and_path], "{report:#}");
    let application = json!({"kind": "Application", "namespace": "argocd", "name": app.name()});
    assert_eq!(report["findings"][0]["deployedBy"], application);
    findings_as(&report, &["message", "hint"]).remove(0)
}

#[track_caller]
pub(super) fn assert_healthy(cluster: &Cluster, app: &App<'_>) {
    app.wait_until("Synced");
    assert_eq!(why(cluster, app)["findings"], json!([]));
}

pub(super) fn synced<'a>(argo: &ArgoCd<'a>, name: &str, manifests: &[&Value]) -> App<'a> {
    let app = argo.application(name, manifests);
    app.sync().succeeded();
    app
}

#[track_caller]
pub(super) fn fix(cluster: &Cluster, app: &App<'_>, manifest: &Value) {
    app.commit(&[manifest]);
    app.sync().succeeded();
    assert_healthy(cluster, app);
}

pub(super) fn case(cluster: &Cluster, file: &str) -> Value {
    let manifest = as_kubectl_reads(cluster, format!("tests/{file}.yaml").as_ref()).remove(0);
    merged(manifest, &json!({"metadata": {"namespace": "shop"}}))
}

#[test]
#[ignore = "needs a control plane and Argo CD: run scripts/test"]
fn a_field_that_is_lost() {
    let cluster = Cluster::with_flags(&[BINDING_CRD, WIDGET_CRD], &["--feature-gates=MaxUnavailableStatefulSet=false"]);
    let argo = ArgoCd::start(&cluster);

    let app = synced(&argo, "unknown", &[&widget("v1", "unknown", json!({"regoin": "eu"}))]);
    assert_contains(&assert_cause(&cluster, &app, "unknown-field spec.regoin"), &["Did you mean spec.region?"]);
    fix(&cluster, &app, &widget("v1", "unknown", json!({"region": "eu"})));

    let gated = case(&cluster, "every-kind/statefulset-gated-field");
    let app = synced(&argo, "cleared", &[&gated]);
    let words = assert_cause(&cluster, &app, "cleared-field spec.updateStrategy.rollingUpdate.maxUnavailable");
    assert_contains(&words, &["feature gate", "remove it from Git"]);
    fix(&cluster, &app, &merged(gated, &json!({"spec": {"updateStrategy": null}})));

    let app = synced(&argo, "old", &[&binding("v1alpha1", "old")]);
    let words = assert_cause(&cluster, &app, "old-version spec.serviceInstanceNamespace");
    assert_contains(&words, &["set apiVersion to services.cloud.sap.com/v1."]);
    fix(&cluster, &app, &binding("v1", "old"));

    cluster.operator_patches(&binding("v1alpha1", "old"), &json!({"spec": {"secretName": "s"}})).accepted();
    let words = assert_cause(&cluster, &app, "old-version spec.serviceInstanceNamespace");
    assert_contains(&words, &["v1alpha1", "Make that writer use services.cloud.sap.com/v1"]);
}

#[test]
#[ignore = "needs a control plane and Argo CD: run scripts/test"]
fn a_field_that_is_only_dropped_hides_no_other_cause() {
    let cluster = Cluster::with_crds(&[WIDGET_CRD]);
    let argo = ArgoCd::start(&cluster);
    let [typo, leaving, coming] = [("typo", "regoin"), ("leaving", "region"), ("coming", "region")]
        .map(|(name, field)| widget("v1", name, json!({field: "eu"})));
    let app = synced(&argo, "three", &[&typo, &leaving]);
    app.commit(&[&typo, &coming]);
    eventually("all three are told", || {
        let mut causes = findings_as(&why(&cluster, &app), &["name", "cause"]);
        causes.sort();
        causes == ["coming not-applied", "leaving not-in-git", "typo unknown-field"]
    });
}

#[test]
#[ignore = "needs a control plane and Argo CD: run scripts/test"]
fn a_field_that_an_operator_changes() {
    let cluster = Cluster::with_crds(&[WIDGET_CRD]);
    let argo = ArgoCd::start(&cluster);

    let web = merged(deployment("web", &json!({})), &json!({"spec": {"replicas": 1}}));
    let app = synced(&argo, "manager", &[&web]);
    let scaled = cluster.operator_patches(&web, &json!({"spec": {"replicas": 3}})).accepted();
    let entries = scaled["metadata"]["managedFields"].as_array().unwrap();
    let time = entries.iter().find(|entry| entry["manager"] == OPERATOR).unwrap()["time"].as_str().unwrap();
    let words = assert_cause(&cluster, &app, "other-manager spec.replicas");
    assert_contains(&words, &[&format!("changed by \"{OPERATOR}\" at {time}")]);
    let entry = words[words.find("ignoreDifferences").unwrap()..].trim_end_matches('.');
    let patch = format!("spec: {{{entry}}}");
    cluster.kubectl(&["patch", "application/manager", "-n=argocd", "--type=merge", "-p", &patch]).succeeded();
    assert_healthy(&cluster, &app);

    let explicit = widget("v1", "empty", json!({"extra": {"path": "a", "recurse": false}}));
    let app = synced(&argo, "empty", &[&explicit]);
    let without = json!({"spec": {"extra": {"recurse": null}}});
    cluster.operator_patches(&explicit, &without).accepted();
    assert_contains(&assert_cause(&cluster, &app, "empty-value spec.extra.recurse"), &["remove the field from Git"]);
    fix(&cluster, &app, &merged(explicit, &without));

    let service = object("v1", "Service", "web", json!({"ports": [{"port": 80}], "clusterIP": ""}));
    let app = synced(&argo, "allotted", &[&service]);
    assert_contains(&assert_cause(&cluster, &app, "empty-value spec.clusterIP"), &["fills it in"]);
    fix(&cluster, &app, &merged(service, &json!({"spec": {"clusterIP": null}})));

    let hourly = widget("v1", "spelling", json!({"extra": {"every": "1h"}}));
    let app = synced(&argo, "spelling", &[&hourly]);
    let respelt = json!({"spec": {"extra": {"every": "1h0m0s"}}});
    cluster.operator_patches(&hourly, &respelt).accepted();
    assert_contains(
        &assert_cause(&cluster, &app, "normalised-value spec.extra.every"),
        &[OPERATOR, "Write the value in Git"],
    );
    fix(&cluster, &app, &merged(hourly.clone(), &respelt));

    cluster.operator_patches(&hourly, &json!({"spec": {"extra": {"every": null}}})).accepted();
    assert_contains(&assert_cause(&cluster, &app, "unexplained spec.extra.every"), &["names no other writer"]);
}

#[test]
#[ignore = "needs a control plane and Argo CD: run scripts/test"]
fn a_default_inside_a_list_under_server_side_apply() {
    let cluster = Cluster::with_crds(&[FIGHT_CRDS]);
    let argo = ArgoCd::start(&cluster);
    let looping = |name: &str, manifest: &Value, path: &str| {
        let app = synced(&argo, name, &[manifest]);
        assert_healthy(&cluster, &app);
        app.change(&json!({"spec": {"syncPolicy": {"syncOptions": ["ServerSideApply=true"]}}}));
        app.sync_with(&["ServerSideApply=true"]).succeeded();
        let expected = format!("default-in-list {path}");
        assert_contains(&assert_cause(&cluster, &app, &expected), &["ServerSideDiff=true"]);
        let from_git = run(cluster.prunesafe().args(["why", "-o=json", "-f"]).arg(&app.repository)).report();
        assert_eq!(findings_as(&from_git, &["cause", "path"]), [expected]);
        app
    };

    let mut monitor = case(&cluster, "fights/servicemonitor-defaulted-action");
    let app = looping("monitor", &monitor, "spec.endpoints[0].relabelings[0].action");
    monitor["spec"]["endpoints"][0]["relabelings"][0]["action"] = "replace".into();
    app.commit(&[&monitor]);
    assert_healthy(&cluster, &app);

    let app =
        looping("route", &case(&cluster, "fights/httproute-defaulted-backend"), "spec.rules[0].backendRefs[0].weight");
    app.change(&json!({"metadata": {"annotations": {"argocd.argoproj.io/compare-options": "ServerSideDiff=true"}}}));
    assert_healthy(&cluster, &app);
}

#[test]
#[ignore = "needs a control plane and Argo CD: run scripts/test"]
fn an_object_that_is_tracked_wrongly_and_an_application_that_is_healthy() {
    let cluster = Cluster::with_crds(&[WIDGET_CRD]);
    let argo = ArgoCd::start(&cluster);

    let limits = json!({"resources": {"limits": {"cpu": "1000m", "memory": "0.5Gi"}}, "args": [], "stdin": false});
    let healthy = [
        deployment("web", &limits),
        core("Secret", "password", &json!({"stringData": {"password": "hunter2"}})),
        core("Service", "web", &json!({"spec": {"ports": [{"port": 80}]}})),
        widget("v1", "w", json!({"size": null, "steps": [{"run": "a"}]})),
        case(&cluster, "every-kind/builtin-zero-values"),
    ];
    let shop = synced(&argo, "shop", &healthy.each_ref());
    cluster.operator_patches(&healthy[3], &json!({"spec": {"region": "added later"}})).accepted();
    assert_healthy(&cluster, &shop);
    let from_git = run(cluster.prunesafe().args(["why", "--fail-on=warn", "-f"]).arg(&shop.repository));
    assert_contains(&from_git.succeeded(), &["no findings"]);

    cluster.create_as(OPERATOR, &labelled_secret("generated")).accepted();
    let words = assert_cause(&cluster, &shop, "copied-label metadata.labels.app.kubernetes.io/instance");
    assert_contains(&words, &[OPERATOR, "Stop that writer"]);
    let annotations =
        words.split([' ']).map(|word| word.trim_end_matches('.')).filter(|word| word.contains("-options="));
    cluster.kubectl(&["annotate", "secret/generated"].into_iter().chain(annotations).collect::<Vec<_>>()).succeeded();
    assert_healthy(&cluster, &shop);

    let settings = core("ConfigMap", "settings", &json!({}));
    let [first, second] = ["first", "second"].map(|name| synced(&argo, name, &[&settings]));
    let words = assert_cause(&cluster, &first, "shared-object metadata.labels.app.kubernetes.io/instance");
    assert_contains(&words, &["\"first\" and \"second\"", "only one deployer"]);
    first.commit(&[]);
    assert_healthy(&cluster, &first);
    assert_healthy(&cluster, &second);

    second.commit(&[]);
    assert_contains(&assert_cause(&cluster, &second, "not-in-git "), &["no longer in Git"]);
    second.commit(&[&merged(settings, &json!({"data": {"new": "in Git"}}))]);
    assert_contains(
        &assert_cause(&cluster, &second, "not-applied "),
        &["argocd app manifests second | prunesafe why -f -"],
    );
}

#[test]
#[ignore = "needs a control plane and Argo CD: run scripts/test"]
fn the_manifests_that_argo_cd_prints() {
    let cluster = Cluster::with_crds(&[WIDGET_CRD]);
    let argo = ArgoCd::start(&cluster);
    let api = argo.start_api();
    let causes = |app: &App<'_>| {
        let report =
            run_with_input(cluster.prunesafe().args(["why", "-o=json", "-f", "-"]), api.manifests(app)).report();
        assert_eq!(report["summary"]["errors"], json!([]));
        findings_as(&report, &["kind", "cause", "path"])
    };

    // Argo CD masks the values of a Secret, which must not pass for a difference.
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"},
                        "data": {"user": "c2hvcA=="}, "stringData": {"password": "hunter2"}});
    let web = merged(deployment("web", &json!({})), &json!({"spec": {"replicas": 1}}));
    let app = argo.application("shop", &[&secret, &web]);
    app.sync_with(&["ServerSideApply=true"]).succeeded();
    app.wait_until("Synced");
    assert_eq!(causes(&app), [""; 0]);

    cluster.operator_patches(&web, &json!({"spec": {"replicas": 3}})).accepted();
    app.commit(&[&secret, &web, &widget("v1", "new", json!({"regoin": "eu"}))]);
    app.wait_until("OutOfSync");
    let mut found = causes(&app);
    found.sort();
    assert_eq!(
        found,
        ["Deployment other-manager spec.replicas", "Widget not-applied ", "Widget unknown-field spec.regoin"]
    );
}
