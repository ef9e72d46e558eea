//! Stuck syncs of the kinds that users have reported to Argo CD's tracker, each with its remedy.

use serde_json::{Value, json};

use super::failed_syncs::{refused, settles};
use super::why::{assert_healthy, explained, fix, synced};
use crate::differential::as_kubectl_reads;
use crate::support::*;

fn settings(name: &str) -> Value {
    core("ConfigMap", name, &json!({"data": {"a": "hunter2"}}))
}

fn in_first_wave(manifest: &Value) -> Value {
    merged(manifest.clone(), &json!({"metadata": {"annotations": {"argocd.argoproj.io/sync-wave": "-1"}}}))
}

fn widget_crd(cluster: &Cluster) -> Value {
    as_kubectl_reads(cluster, WIDGET_CRD.as_ref()).remove(0)
}

/// Starts a sync, and asks why once it waits.
#[track_caller]
fn held_up(cluster: &Cluster, app: &App<'_>) -> Explained {
    app.start_sync(&[]);
    eventually("the sync waits", || {
        app.get()["status"]["operationState"]["message"].as_str().is_some_and(|it| it.starts_with("waiting for"))
    });
    app.compare();
    explained(cluster, app)
}

#[track_caller]
fn wait_until_the_sync_ends(app: &App<'_>) {
    eventually("the sync has ended", || app.get()["operation"].is_null());
}

#[test]
#[ignore = "needs a control plane and Argo CD: run scripts/test"]
fn a_sync_that_waits_for_ever() {
    let cluster = Cluster::with_crds(&[WIDGET_CRD]);
    let argo = ArgoCd::start(&cluster);

    let backend = json!({"defaultBackend": {"service": {"name": "web", "port": {"number": 80}}}});
    let ingress = object("networking.k8s.io/v1", "Ingress", "web", backend);
    let app = argo.application("ingress", &[&in_first_wave(&ingress), &settings("a")]);
    held_up(&cluster, &app).is("waiting ", &["has no address", "gives it an address"]);
    cluster
        .patch(&ingress, "/status", &json!({"status": {"loadBalancer": {"ingress": [{"ip": "127.0.0.1"}]}}}))
        .accepted();
    wait_until_the_sync_ends(&app);
    assert_healthy(&cluster, &app);

    let (claim, web) = (labelled("PersistentVolumeClaim", "data"), deployment("web", &json!({})));
    let app = argo.application("claim", &[&in_first_wave(&claim), &web]);
    held_up(&cluster, &app).is("waiting ", &["in the same step as its pod", "terminate-op"]);
    app.change(&json!({"status": {"operationState": {"phase": "Terminating"}}}));
    wait_until_the_sync_ends(&app);
    app.commit(&[&claim, &web]);
    settles(&cluster, &app);

    let guarded = merged(settings("guarded"), &json!({"metadata": {"finalizers": ["example.com/clean-up"]}}));
    let app = synced(&argo, "finalizer", &[&guarded, &settings("b")]);
    app.commit(&[&settings("b")]);
    app.sync().succeeded();
    app.wait_until("OutOfSync");
    explained(&cluster, &app).is("stuck-deleting metadata.finalizers", &["example.com/clean-up"]);
    cluster.patch(&guarded, "", &json!({"metadata": {"finalizers": null}})).accepted();
    assert_healthy(&cluster, &app);
}

#[test]
#[ignore = "needs a control plane and Argo CD: run scripts/test"]
fn a_sync_that_fails_over_what_the_object_has_been_through() {
    let cluster = Cluster::with_crds(&[WIDGET_CRD]);
    let argo = ArgoCd::start(&cluster);

    let sized = |size| widget("v1", "exported", json!({"size": size}));
    let exported = cluster.create(&sized("s")).accepted();
    cluster.kubectl_with(&["apply"], &merged(exported, &json!({"metadata": {"managedFields": null}}))).succeeded();
    let app = argo.application("exported", &[]);
    refused(&cluster, &app, &[&sized("l")]).is("conflict metadata.resourceVersion", &["last-applied annotation"]);
    cluster.patch(&sized("l"), "", &json!({"metadata": {"annotations": {LAST_APPLIED: null}}})).accepted();
    settles(&cluster, &app);

    let ports = |port| json!({"spec": {"ports": [{"name": "http", "port": port}]}});
    let service = core("Service", "web", &ports(80));
    let app = synced(&argo, "port", &[&service]);
    cluster.patch(&service, "", &ports(81)).accepted();
    refused(&cluster, &app, &[&service]).is("leftover-field spec.ports", &["kubectl edit service/web"]);
    cluster.patch(&service, "", &ports(80)).accepted();
    settles(&cluster, &app);

    let with_env = |names: &[&str], value| {
        let env: Vec<_> = names.iter().map(|name| json!({"name": name, "value": value})).collect();
        deployment("twice", &json!({"env": env}))
    };
    let app = synced(&argo, "twice", &[&with_env(&["A", "B", "A"], "hunter1")]);
    write(&app.repository, "manifests.yaml", with_env(&["A", "B", "A"], "hunter2").to_string());
    // Argo CD's cache of comparisons hides that error again, until the next revision.
    eventually("the error shows", || {
        app.push_and_wait_for("ComparisonError");
        let answer = explained(&cluster, &app);
        let is_shown = !answer.causes().is_empty();
        if is_shown {
            answer.is("invalid-value ", &["The name is A.", "Keep one", "Replace=true"]);
        }
        is_shown
    });
    app.commit(&[&with_env(&["A", "B"], "hunter2")]);
    app.sync_with(&["Replace=true"]).succeeded();
    assert_healthy(&cluster, &app);
}

#[test]
#[ignore = "needs a control plane and Argo CD: run scripts/test"]
fn a_sync_that_argo_cd_does_not_come_to() {
    let cluster = Cluster::with_crds(&[WIDGET_CRD]);
    let argo = ArgoCd::start(&cluster);

    let permit = |kinds: Value| {
        let patch = json!({"spec": {"clusterResourceWhitelist": kinds}}).to_string();
        cluster.kubectl(&["patch", "appproject/default", "-n=argocd", "--type=merge", "-p", &patch]).succeeded();
    };
    permit(Value::Null);
    let app = argo.application("project", &[]);
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "new"}});
    app.commit(&[&namespace]);
    app.sync().failed_with(&[]);
    explained(&cluster, &app).is("misconfigured ", &["\"default\" does not permit", "clusterResourceWhitelist"]);
    permit(json!([{"group": "", "kind": "Namespace"}]));
    settles(&cluster, &app);

    let app = synced(&argo, "moved", &[&settings("a")]);
    app.change(&json!({"spec": {"syncPolicy": {"automated": {"prune": true}}}}));
    write(&app.repository, "manifests.yaml", "");
    write(&app.repository, "below/manifests.yaml", settings("a").to_string());
    app.push_and_wait_for("SyncError");
    explained(&cluster, &app).is("misconfigured ", &["directory.recurse"]);
    app.change(&json!({"spec": {"source": {"directory": {"recurse": true}}}}));
    assert_healthy(&cluster, &app);

    let app = synced(&argo, "converted", &[&widget("v1", "w", json!({}))]);
    let convert = |conversion: Value| {
        let patch = json!({"spec": {"conversion": conversion}}).to_string();
        cluster.kubectl(&["patch", "crd/widgets.example.com", "--type=merge", "-p", &patch]).succeeded();
    };
    let webhook = json!({"conversionReviewVersions": ["v1"], "clientConfig": {"url": "https://127.0.0.1:1"}});
    convert(json!({"strategy": "Webhook", "webhook": webhook}));
    write(&app.repository, "manifests.yaml", widget("v1alpha1", "w", json!({})).to_string());
    app.push_and_wait_for("ComparisonError");
    let ran = run(cluster.prunesafe().args(["why", "application/converted", "-n=argocd"]));
    assert_eq!(ran.code, Some(2), "{ran:?}");
    assert_contains(&ran.stdout, &["[webhook-down]", "the conversion webhook of Widget", "the webhook's pods run"]);
    let unread = "cannot read Widget \"w\": the API server cannot call the conversion webhook";
    assert_contains(&[ran.stdout, ran.stderr].concat(), &[unread]);
    convert(json!({"strategy": "None", "webhook": null}));
    settles(&cluster, &app);
}

#[test]
#[ignore = "needs a control plane and Argo CD: run scripts/test"]
fn a_sync_that_does_not_last() {
    let cluster = Cluster::with_crds(&[BINDING_CRD]);
    let argo = ArgoCd::start(&cluster);

    let source = json!({"repoURL": "file:///absent", "path": "."});
    let destination = json!({"server": "https://kubernetes.default.svc", "namespace": "shop"});
    let spec = json!({"project": "default", "source": source, "destination": destination});
    let child = merged(
        object("argoproj.io/v1alpha1", "Application", "child", spec),
        &json!({"metadata": {"namespace": "argocd"}}),
    );
    let flat = merged(child.clone(), &json!({"spec": {"source": {"directory": {"recurse": false}}}}));
    let app = synced(&argo, "parent", &[&flat]);
    app.wait_until("OutOfSync");
    explained(&cluster, &app).is("empty-value spec.source.directory", &["the field from Git"]);
    fix(&cluster, &app, &child);

    let _aggregation = cluster.start_controllers("clusterrole-aggregation");
    let selector = json!({"matchLabels": {"rbac.authorization.k8s.io/aggregate-to-view": "true"}});
    let role = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "all"},
        "aggregationRule": {"clusterRoleSelectors": [selector]}});
    let app = synced(&argo, "aggregated", &[&merged(role.clone(), &json!({"rules": []}))]);
    app.wait_until("OutOfSync");
    explained(&cluster, &app).is("other-manager rules", &["the field from Git"]);
    fix(&cluster, &app, &role);

    // No pod runs here, so the Job is deleted as the controller for its time to live would.
    let fleeting = merged(job("once", "hunter2"), &json!({"spec": {"ttlSecondsAfterFinished": 0}}));
    let app = synced(&argo, "fleeting", &[&fleeting]);
    cluster.kubectl(&["delete", "job/once"]).succeeded();
    app.wait_until("OutOfSync");
    explained(&cluster, &app).is("deleted ", &["Remove ttlSecondsAfterFinished from Git"]);
    fix(&cluster, &app, &job("once", "hunter2"));

    let crd = widget_crd(&cluster);
    let app = synced(&argo, "preserving", &[&merged(crd.clone(), &json!({"spec": {"preserveUnknownFields": false}}))]);
    app.wait_until("OutOfSync");
    explained(&cluster, &app).is("empty-value spec.preserveUnknownFields", &["the field from Git"]);
    let of_release = |name| merged(crd.clone(), &json!({"metadata": {"labels": {"release": name}}}));
    fix(&cluster, &app, &of_release("first"));

    let second = synced(&argo, "second", &[&of_release("second")]);
    app.wait_until("OutOfSync");
    explained(&cluster, &app)
        .is("shared-object metadata.annotations.argocd.argoproj.io/tracking-id", &["only one deployer"]);
    second.commit(&[]);
    settles(&cluster, &app);
}

#[test]
#[ignore = "needs a control plane and Argo CD: run scripts/test"]
fn a_sync_that_fails_in_obscure_words() {
    let cluster = Cluster::with_crds(&[WIDGET_CRD]);
    let argo = ArgoCd::start(&cluster);

    let web = |value: Value| deployment("web", &json!({"env": [{"name": "ON", "value": value}]}));
    let app = synced(&argo, "boolean", &[&deployment("web", &json!({}))]);
    refused(&cluster, &app, &[&web(json!(true))])
        .is("invalid-value ", &["where a string is needed", "Quote the value"]);
    fix(&cluster, &app, &web(json!("true")));

    let as_hook =
        json!({"argocd.argoproj.io/hook": "PreSync", "argocd.argoproj.io/hook-delete-policy": "HookSucceeded"});
    let hook =
        merged(settings("hook"), &json!({"metadata": {"finalizers": ["example.com/hold"], "annotations": as_hook}}));
    let app = synced(&argo, "hook", &[&hook, &settings("a")]);
    refused(&cluster, &app, &[&hook, &settings("b")]).is("stuck-deleting metadata.finalizers", &["configmap/hook"]);
    cluster.patch(&hook, "", &json!({"metadata": {"finalizers": null}})).accepted();
    settles(&cluster, &app);
}
