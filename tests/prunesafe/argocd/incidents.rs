//! What somebody on call needs of `why`: the whole error, one cause, and a remedy that is complete and destroys nothing.

use serde_json::{Value, json};

use super::failed_syncs::{refused, settles};
use super::why::{assert_healthy, explained, synced};
use crate::chart::node::Node;
use crate::support::*;

fn namespace() -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "services"}})
}

fn in_services(kind: &str, name: &str) -> Value {
    merged(labelled(kind, name), &json!({"metadata": {"namespace": "services", "labels": null}}))
}

fn is_intact(cluster: &Cluster) -> bool {
    cluster.fetch(&namespace())["metadata"]["deletionTimestamp"].is_null()
}

#[test]
#[ignore = "needs a control plane and Argo CD: run scripts/test"]
fn the_steps_for_a_shared_namespace_keep_it_whichever_application_gives_it_up() {
    let cluster = Cluster::with_crds(&[""; 0]);
    let argo = ArgoCd::tracking_by(&cluster, "annotation");
    let (claim, settings) = (in_services("PersistentVolumeClaim", "books"), in_services("ConfigMap", "b"));
    let first = synced(&argo, "first", &[&namespace(), &claim]);
    let second = synced(&argo, "second", &[&namespace(), &settings]);
    first.wait_until("OutOfSync");
    explained(&cluster, &first)
        .is(
            "shared-object metadata.annotations.argocd.argoproj.io/tracking-id",
            &["\"second\" holds the object now", "volume claims"],
        )
        .follow(&cluster);
    second.sync().succeeded();
    second.commit(&[&settings]);
    second.sync().succeeded();
    assert!(is_intact(&cluster));
    let moved = explained(&cluster, &second).is("not-in-git ", &["moved to the Application \"first\"", "Do not prune"]);
    assert_eq!(moved.paste(), "argocd app sync argocd/first");
    settles(&cluster, &first);
    assert_healthy(&cluster, &second);

    first.commit(&[&namespace()]);
    first.wait_until("OutOfSync");
    explained(&cluster, &first).is("not-in-git ", &["deletes the volume's data", "only if"]).follow(&cluster);
    settles(&cluster, &first);
    assert!(cluster.fetch(&claim)["metadata"]["deletionTimestamp"].is_null());
}

#[test]
#[ignore = "needs a control plane and Argo CD: run scripts/test"]
fn the_webhook_refuses_to_prune_a_namespace_that_another_application_uses() {
    let cluster = Cluster::with_crds(&[BINDING_CRD]);
    let argo = ArgoCd::tracking_by(&cluster, "annotation");
    let (node, _pods) = Node::with_defaults::<1>(&cluster);
    assert!(!node.may("list secrets"));
    let settings = in_services("ConfigMap", "a");
    let holder = synced(&argo, "holder", &[&namespace(), &settings]);
    let tenant = synced(&argo, "tenant", &[&in_services("PersistentVolumeClaim", "books")]);
    let deletion = |user| cluster.send(user, "DELETE", &format!("{}?dryRun=All", Cluster::path_of(&namespace())), "");
    deletion(ADMIN).accepted();

    let words = ["objects of the Application argocd/tenant.", "Prune=false", "To go ahead anyway"];
    refused(&cluster, &holder, &[&settings]).is("denied ", &words);
    assert!(is_intact(&cluster));
    assert_contains(
        &read("docs/rules.md"),
        &[deletion(ARGO_CD).message().lines().next().unwrap().split_once("request: ").unwrap().1],
    );

    // No controller removes the claim's finalizer here, so this deletion does not end.
    tenant.delete();
    deletion(ARGO_CD).accepted();
    eventually("the claim is being deleted", || {
        explained(&cluster, &tenant).0["findings"][0]["kind"] == "PersistentVolumeClaim"
    });
    let answer = explained(&cluster, &tenant).is("stuck-deleting metadata.finalizers", &["pvc-protection"]);
    assert_contains(&answer.0["summary"]["notices"].to_string(), &["tenant was deleted at"]);
    cluster
        .patch(&in_services("PersistentVolumeClaim", "books"), "", &json!({"metadata": {"finalizers": null}}))
        .accepted();
    tenant.wait_until_gone();
}

#[test]
#[ignore = "needs a control plane and Argo CD: run scripts/test"]
fn an_error_is_whole_and_a_remedy_is_complete() {
    let cluster = Cluster::with_crds(&[WIDGET_CRD]);
    let argo = ArgoCd::start(&cluster);
    let api = argo.start_api();

    let app = argo.application("misspelt", &[&core("ConfigMap", "a", &json!({}))]);
    write(&app.repository, "kustomization.yaml", "resources: [manifest.yaml]");
    app.push_and_wait_for("ComparisonError");
    explained(&cluster, &app)
        .is("cannot-render ", &["manifest.yaml: no such file", "Correct the reference to that file"]);
    write(&app.repository, "kustomization.yaml", "resources: [manifests.yaml]");
    app.change(&json!({"spec": {"source": {"targetRevision": "master"}}}));
    app.push_and_wait_for("ComparisonError");
    explained(&cluster, &app).is("source-not-ready ", &["unable to resolve 'master'"]);
    app.change(&json!({"spec": {"source": {"targetRevision": "main"}}}));
    settles(&cluster, &app);

    let web = deployment("web", &json!({}));
    let app = synced(&argo, "selector", &[&web]);
    let labels = json!({"tier": "a"});
    let relabelled =
        json!({"spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}}});
    let answer = refused(&cluster, &app, &[&merged(web, &relabelled)]).is("immutable-field spec.selector", &[]);
    answer.follow(&cluster);
    let halfway = explained(&cluster, &app).is("deleted ", &["has not been applied again"]);
    assert_eq!(answer.paste().lines().last(), Some(halfway.paste()));
    api.follow(answer.paste());
    assert_healthy(&cluster, &app);

    let _collector = cluster.start_garbage_collector();
    let app = synced(&argo, "diffed", &[&stateful_set("ledger", "1Gi")]);
    app.change(&json!({"metadata": {"annotations": {"argocd.argoproj.io/compare-options": "ServerSideDiff=true"}}}));
    write(&app.repository, "manifests.yaml", stateful_set("ledger", "2Gi").to_string());
    app.push_and_wait_for("ComparisonError");
    explained(&cluster, &app)
        .is("immutable-field spec", &["statefulset.apps/ledger -n shop --cascade=orphan"])
        .follow(&cluster);
    settles(&cluster, &app);

    app.change(&json!({"metadata": {"finalizers": null}}));
    app.delete();
    Explained::by(&cluster, &["statefulset/ledger"]).is("not-in-git ", &["no such Application", "resources-finalizer"]);
    cluster.create(&widget("v1", "silent", json!({}))).accepted();
    assert_contains(&run(cluster.prunesafe().args(["why", "widget/silent"])).stdout, &["\"silent\" has no status"]);
}

#[test]
#[ignore = "needs a control plane and Argo CD: run scripts/test"]
fn the_conversion_webhook_of_an_unrelated_kind_is_one_answer() {
    let cluster = Cluster::with_crds(&[WIDGET_CRD]);
    cluster.create(&widget("v1", "w", json!({}))).accepted();
    let change = |patch: Value| {
        cluster.kubectl(&["patch", "crd/widgets.example.com", "--type=json", "-p", &patch.to_string()]).succeeded();
    };
    // Argo CD lists the preferred version, and the object is stored in another.
    let webhook = json!({"conversionReviewVersions": ["v1"], "clientConfig": {"url": "https://127.0.0.1:1"}});
    change(
        json!([{"op": "add", "path": "/spec/versions/-", "value": {"name": "v2", "served": true, "storage": false, "schema": {"openAPIV3Schema": {"type": "object"}}}},
                  {"op": "add", "path": "/spec/conversion", "value": {"strategy": "Webhook", "webhook": webhook}}]),
    );
    eventually("the webhook is called", || cluster.get("/apis/example.com/v2/widgets").status >= 429);
    let argo = ArgoCd::start(&cluster);
    let app = argo.empty_application("bystander");
    app.create(&json!({}));
    write(&app.repository, "a.yaml", core("ConfigMap", "a", &json!({})).to_string());
    app.push_and_wait_for("ComparisonError");
    let answer = explained(&cluster, &app).is("webhook-down ", &["the conversion webhook of Widget"]);
    assert_eq!(answer.causes().len(), 1);
    change(json!([{"op": "add", "path": "/spec/conversion", "value": {"strategy": "None"}}]));
    settles(&cluster, &app);
}

#[test]
#[ignore = "needs a control plane and Argo CD: run scripts/test"]
fn with_the_repository_an_answer_has_its_file_and_line() {
    let cluster = Cluster::with_crds(&[WIDGET_CRD]);
    let argo = ArgoCd::start(&cluster);
    let manifest = "apiVersion: example.com/v1\nkind: Widget\nmetadata: {name: NAME}\nspec:\n  region: eu\n";
    let chart = [
        ("Chart.yaml", "{apiVersion: v2, name: a, version: 1.0.0}"),
        ("templates/w.yaml", &manifest.replace("\n  region: eu", " {{ toJson .Values.widget }}")),
        ("values.yaml", "# settings\nwidget:\n  region: eu\n"),
    ];
    for (name, files, place) in [
        ("plain", &[("w.yaml", manifest), ("unused/other.yaml", &manifest.replace("NAME", "other"))][..], "w.yaml:5"),
        ("built", &[("w.yaml", manifest), ("kustomization.yaml", "resources: [w.yaml]")], "w.yaml:5"),
        ("chart", &chart, "values.yaml:3"),
    ] {
        let app = argo.empty_application(name);
        app.create(&json!({"spec": {"syncPolicy": {"syncOptions": ["ServerSideApply=true"]}}}));
        for (file, text) in files {
            write(&app.repository, file, text.replace("NAME", name));
        }
        app.commit_files();
        app.sync().succeeded();
        app.wait_until("Synced");
        let why =
            || Explained::by(&cluster, &["application", name, "-n=argocd", "--repo", app.repository.to_str().unwrap()]);
        assert_eq!((why().causes(), &why().0["summary"]["objects"]), (vec![], &json!(1)));

        cluster.operator_patches(&widget("v1", name, json!({})), &json!({"spec": {"region": "us"}})).accepted();
        app.wait_until("OutOfSync");
        let answer = why().is("other-manager spec.region", &[OPERATOR]);
        let finding = &answer.0["findings"][0];
        assert!(format!("{}:{}", finding["file"].as_str().unwrap(), finding["line"]).ends_with(place), "{finding}");
        answer.follow(&cluster);
        app.wait_until("Synced");
        assert_eq!(why().causes(), [""; 0]);
    }
}

#[test]
#[ignore = "needs a control plane and Argo CD: run scripts/test"]
fn another_writer_is_named_when_it_applies_the_same_manifest_or_changes_a_selector() {
    let cluster = Cluster::with_crds(&[""; 0]);
    let argo = ArgoCd::tracking_by(&cluster, "annotation");
    let settings = core("ConfigMap", "settings", &json!({}));
    let app = synced(&argo, "twice", &[&settings]);
    cluster.kubectl_with(&["apply"], &settings).succeeded();
    app.wait_until("OutOfSync");
    explained(&cluster, &app).is("other-manager ", &["kubectl-client-side-apply", "tracking label or annotation"]);
    settles(&cluster, &app);

    let definition = crd("example.com", "Alert", &json!({"level": {"type": "string"}}));
    let app =
        synced(&argo, "replaced", &[&merged(definition.clone(), &json!({"metadata": {"annotations": {"a": "b"}}}))]);
    // An operator that replaces a CRD with an equal copy changes nothing but the annotations.
    cluster.kubectl(&["annotate", "crd/alerts.example.com", "a-", &format!("{LAST_APPLIED}-")]).succeeded();
    app.wait_until("OutOfSync");
    explained(&cluster, &app).is("other-manager ", &["has replaced the whole object"]);
    settles(&cluster, &app);

    let budget = |keys: &[&str]| {
        let expressions: Vec<_> = keys.iter().map(|key| json!({"key": key, "operator": "Exists"})).collect();
        object("policy/v1", "PodDisruptionBudget", "web", json!({"selector": {"matchExpressions": expressions}}))
    };
    let app = synced(&argo, "selector", &[&budget(&["a"])]);
    cluster.operator_patches(&budget(&[]), &budget(&["a", "b"])).accepted();
    app.wait_until("OutOfSync");
    explained(&cluster, &app).is("other-manager spec.selector.matchExpressions", &[OPERATOR]).follow(&cluster);
    assert_healthy(&cluster, &app);
}

#[test]
#[ignore = "needs a control plane and Argo CD: run scripts/test"]
fn what_leaves_no_record_is_still_explained() {
    let cluster = Cluster::with_crds(&[""; 0]);
    let argo = ArgoCd::tracking_by(&cluster, "annotation");
    let app = synced(&argo, "idle", &[&merged(deployment("idle", &json!({})), &json!({"spec": {"replicas": 1}}))]);
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "idle"});
    cluster
        .create(&object(
            "autoscaling/v2",
            "HorizontalPodAutoscaler",
            "by-load",
            json!({"scaleTargetRef": target, "maxReplicas": 5}),
        ))
        .accepted();
    cluster
        .kubectl(&[
            "patch",
            "deployment/idle",
            "--subresource=scale",
            "--type=merge",
            r#"-p={"spec": {"replicas": 0}}"#,
        ])
        .succeeded();
    app.wait_until("OutOfSync");
    explained(&cluster, &app).is("other-manager spec.replicas", &["scaled to zero", "\"by-load\""]).follow(&cluster);
    assert_healthy(&cluster, &app);

    let replaced = json!({"metadata": {"annotations": {"argocd.argoproj.io/sync-options": "Replace=true"}}});
    let app = synced(&argo, "replace", &[&merged(job("migrate", "a"), &replaced)]);
    app.wait_until("Synced");
    assert_eq!(app.sync().phase, "Failed");
    let answer = explained(&cluster, &app)
        .is("immutable-field ", &["Replace=true replaces the object in every sync", "make it a hook"]);
    app.commit(&[&job("migrate", "a")]);
    answer.follow(&cluster);
    // Until Argo CD has seen that the annotation is gone, it still replaces the Job.
    app.wait_until("Synced");
    settles(&cluster, &app);

    let data = |value| core("ConfigMap", "rewritten", &json!({"data": {"a": value}}));
    let app = synced(&argo, "rewritten", &[&data("git")]);
    let record = json!({"metadata": {"annotations": {LAST_APPLIED: data("own").to_string()}}});
    cluster.operator_patches(&data("own"), &merged(data("own"), &record)).accepted();
    app.wait_until("OutOfSync");
    explained(&cluster, &app).is("other-manager ", &[OPERATOR, "rewritten the object and its last-applied annotation"]);
    super::why::fix(&cluster, &app, &data("own"));

    let secret = core("Secret", "login", &json!({"stringData": {"password": "hunter2"}}));
    let app = synced(&argo, "policy", &[&secret]);
    app.wait_until("Synced");
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["secrets"]});
    let policy = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": "false", "message": "hunter2 is weak"}]});
    let binding = json!({"policyName": "strong", "validationActions": ["Deny"]});
    for (kind, spec) in [("ValidatingAdmissionPolicy", policy), ("ValidatingAdmissionPolicyBinding", binding)] {
        let manifest = json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": "strong"}, "spec": spec});
        cluster.create(&manifest).accepted();
    }
    eventually("the policy denies the sync", || app.sync().phase == "Failed");
    app.wait_until("Synced");
    let said = explained(&cluster, &app).0.to_string();
    assert!(said.contains("though nothing differs now") && !said.contains("hunter2"), "{said}");

    let app = argo.empty_application("creating");
    app.create(&json!({"spec": {"destination": {"namespace": "made"}, "syncPolicy": {"syncOptions": ["CreateNamespace=true"]}}}));
    app.commit(&[&core("ConfigMap", "a", &json!({"metadata": {"namespace": "made"}}))]);
    app.sync().succeeded();
    let said = run(cluster.prunesafe().args(["why", "namespace/made"])).succeeded();
    assert_contains(&said, &["CreateNamespace=true", "never deletes it"]);
}
