//! One Application for each way in which a sync fails: `why` names the cause, and its remedy lets the sync pass.

use serde_json::{Value, json};

use super::why::{assert_healthy, explained, explained_from_git, fix, synced};
use crate::support::*;

/// Commits the manifests, sees the sync fail, and asks why.
#[track_caller]
pub(super) fn refused(cluster: &Cluster, app: &App<'_>, manifests: &[&Value]) -> Explained {
    app.commit(manifests);
    app.sync().failed_with(&[]);
    app.wait_until("OutOfSync");
    explained(cluster, app)
}

#[track_caller]
pub(super) fn settles(cluster: &Cluster, app: &App<'_>) {
    app.compare();
    app.sync().succeeded();
    assert_healthy(cluster, app);
}

#[test]
#[ignore = "needs a control plane and Argo CD: run scripts/test"]
fn a_field_that_cannot_change() {
    let cluster = Cluster::with_crds(&[WIDGET_CRD]);
    let (argo, _collector) = (ArgoCd::start(&cluster), cluster.start_garbage_collector());

    let app = synced(&argo, "job", &[&job("migrate", "hunter1")]);
    let answer =
        refused(&cluster, &app, &[&job("migrate", "hunter2")]).is("immutable-field spec.template", &["runs again"]);
    fix(&cluster, &app, &answer.added_to(&cluster, &job("migrate", "hunter2")));

    let web = deployment("web", &json!({}));
    let app = synced(&argo, "selector", &[&web]);
    let labels = json!({"tier": "hunter2"});
    let relabelled =
        json!({"spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}}});
    refused(&cluster, &app, &[&merged(web, &relabelled)])
        .is("immutable-field spec.selector", &["pods are down"])
        .follow(&cluster);
    settles(&cluster, &app);

    let app = synced(&argo, "claims", &[&stateful_set("ledger", "1Gi")]);
    let answer = refused(&cluster, &app, &[&stateful_set("ledger", "2Gi")]);
    let path = "immutable-field spec.volumeClaimTemplates[0].spec.resources.requests.storage";
    let from_git = explained_from_git(&cluster, &app).is(path, &[]);
    assert_eq!(from_git.0["findings"][0]["values"], json!({"manifest": "\"2Gi\"", "stored": "\"1Gi\""}));
    answer
        .is("immutable-field spec", &["spec.volumeClaimTemplates", "--cascade=orphan", "loses the pods' data"])
        .follow(&cluster);
    settles(&cluster, &app);

    let claim = merged(labelled("PersistentVolumeClaim", "data"), &json!({"metadata": {"labels": null}}));
    let app = synced(&argo, "claim", &[&claim]);
    let shared = merged(claim.clone(), &json!({"spec": {"accessModes": ["ReadWriteMany"]}}));
    let answer =
        refused(&cluster, &app, &[&shared]).is("immutable-field spec", &["Undo that change", "loses the data"]);
    assert!(answer.0["answers"][0]["paste"].is_null());
    fix(&cluster, &app, &claim);
}

#[test]
#[ignore = "needs a control plane and Argo CD: run scripts/test"]
fn a_manifest_that_is_too_large_is_invalid_or_meets_a_leftover() {
    let cluster = Cluster::with_crds(&[WIDGET_CRD]);
    let argo = ArgoCd::start(&cluster);

    let app = argo.application("large", &[]);
    let large = core("ConfigMap", "dashboards", &json!({"data": {"a": "hunter2 ".repeat(40_000)}}));
    let answer = refused(&cluster, &app, &[&large]).is("too-large metadata.annotations", &["ServerSideApply=true"]);
    explained_from_git(&cluster, &app).is("too-large metadata.annotations", &[]);
    answer.follow(&cluster);
    settles(&cluster, &app);

    let wiki = deployment("wiki", &json!({}));
    app.commit(&[&wiki]);
    app.sync().succeeded();
    let recreated = merged(wiki, &json!({"spec": {"strategy": {"type": "Recreate"}}}));
    let answer =
        refused(&cluster, &app, &[&recreated]).is("leftover-field spec.strategy.rollingUpdate", &["stored object"]);
    assert_eq!(explained_from_git(&cluster, &app).paste(), answer.paste());
    answer.follow(&cluster);
    settles(&cluster, &app);

    let misspelt = merged(recreated.clone(), &json!({"spec": {"replica": 1}}));
    write(&app.repository, "manifests.yaml", misspelt.to_string());
    app.push_and_wait_for("ComparisonError");
    explained(&cluster, &app).is("unknown-field spec.replica", &[]);
    let invalid = deployment("wiki", &json!({"imagePullPolicy": "hunter2"}));
    let path = "invalid-value spec.template.spec.containers[0].imagePullPolicy";
    refused(&cluster, &app, &[&invalid]).is(path, &["Unsupported value", "IfNotPresent"]);
    fix(&cluster, &app, &recreated);
}

#[test]
#[ignore = "needs a control plane and Argo CD: run scripts/test"]
fn something_around_the_object_refuses_it() {
    let cluster = Cluster::with_crds(&[BINDING_CRD]);
    let argo = ArgoCd::start(&cluster);
    let settings = |name| core("ConfigMap", name, &json!({"data": {"a": "hunter2"}}));

    // The ConfigMap is not applied either, which is no problem of its own.
    let app = argo.application("crd", &[]);
    refused(&cluster, &app, &[&widget("v1", "w", json!({})), &settings("a")])
        .is("missing-crd apiVersion", &["Widget", "Install the kind's CRD"]);
    cluster.kubectl(&["create", "-f", WIDGET_CRD]).succeeded();
    cluster.wait_for_crds();
    settles(&cluster, &app);
    refused(&cluster, &app, &[&widget("v2", "new", json!({})), &settings("a"), &widget("v1", "w", json!({}))])
        .is("old-version apiVersion", &["Set apiVersion to example.com/v1"]);

    let app = argo.application("namespace", &[]);
    app.change(&json!({"spec": {"destination": {"namespace": "new"}}}));
    let homeless = merged(settings("b"), &json!({"metadata": {"namespace": null}}));
    refused(&cluster, &app, &[&homeless])
        .is("missing-namespace ", &["\"new\"", "CreateNamespace=true"])
        .follow(&cluster);
    settles(&cluster, &app);

    let app = argo.application("denied", &[]);
    register_denying_webhook(
        &cluster,
        &settings("c"),
        "the key \"a1\" has password=hunter2, which is too easily guessed",
    );
    refused(&cluster, &app, &[&settings("c")])
        .is("denied ", &["other.example.com", "the key \"a1\" has password=..., which is too easily guessed"]);
    explained_from_git(&cluster, &app).is("denied ", &["other.example.com"]);
    fix(&cluster, &app, &settings("exempt"));

    let quota = core("ResourceQuota", "few", &json!({"spec": {"hard": {"configmaps": "2"}}}));
    cluster.create(&quota).accepted();
    let allow = |count| {
        cluster.patch(&quota, "", &json!({"spec": {"hard": {"configmaps": count}}})).accepted();
        cluster
            .patch(&quota, "/status", &json!({"status": {"hard": {"configmaps": count}, "used": {"configmaps": "2"}}}))
            .accepted();
        eventually("the quota counts", || (cluster.dry_run(&settings("d")).status == 403) == (count == "2"));
    };
    allow("2");
    let app = argo.application("quota", &[]);
    refused(&cluster, &app, &[&settings("d")]).is("quota ", &["\"few\"", "configmaps=2", "raise the quota"]);
    allow("3");
    settles(&cluster, &app);
}
