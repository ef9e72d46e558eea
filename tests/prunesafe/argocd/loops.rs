//! Syncs that succeed and never settle, and the settings by which users have ended them.

use serde_json::{Value, json};

use super::why::{assert_healthy, explained, explained_from_git, synced};
use crate::support::*;

fn server_side<'a>(argo: &ArgoCd<'a>, name: &str, manifests: &[&Value]) -> App<'a> {
    let app = argo.application(name, manifests);
    app.change(&json!({"spec": {"syncPolicy": {"syncOptions": ["ServerSideApply=true"]}}}));
    app.sync().succeeded();
    app
}

/// Lists of built-in kinds that are applied whole, and that the API server adds defaults to.
fn with_defaults_in_lists() -> [Value; 3] {
    let policy = json!({"podSelector": {}, "ingress": [{"ports": [{"port": 80}]}]});
    let webhook = json!({"name": "a.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None",
        "clientConfig": {"url": "https://127.0.0.1:1"},
        "rules": [{"apiGroups": ["example.org"], "apiVersions": ["*"], "operations": ["CREATE"], "resources": ["*"]}]});
    let configuration = json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": "a"}, "webhooks": [webhook]});
    let volume =
        json!({"name": "v", "downwardAPI": {"items": [{"path": "a", "fieldRef": {"fieldPath": "metadata.name"}}]}});
    let web = merged(deployment("web", &json!({})), &json!({"spec": {"template": {"spec": {"volumes": [volume]}}}}));
    [object("networking.k8s.io/v1", "NetworkPolicy", "a", policy), configuration, web]
}

#[test]
#[ignore = "needs a control plane and Argo CD: run scripts/test"]
fn defaults_in_the_lists_of_built_in_kinds_are_told_exactly_where_argo_cd_minds_them() {
    let cluster = Cluster::with_crds(&[WIDGET_CRD]);
    let argo = ArgoCd::start(&cluster);
    let ([policy, configuration, web], ledger) = (with_defaults_in_lists(), stateful_set("ledger", "1Gi"));
    let app = server_side(&argo, "lists", &[&policy, &configuration, &web, &ledger]);
    app.wait_until("OutOfSync");
    let looping = || {
        app.compare();
        let resources = app.get()["status"]["resources"].take();
        let looping = resources.as_array().unwrap().iter().filter(|it| it["status"] == "OutOfSync");
        looping.map(|it| it["kind"].as_str().unwrap().to_owned()).collect::<std::collections::BTreeSet<_>>()
    };
    // Until its watch has brought an object that it has just made, Argo CD shows that as OutOfSync too.
    eventually("only the StatefulSet is OutOfSync", || looping().len() == 1);
    for answer in [explained(&cluster, &app), explained_from_git(&cluster, &app)] {
        let answer = answer.is("default-in-list spec.volumeClaimTemplates[0].kind", &["ServerSideDiff=true"]);
        assert_eq!(findings_as(&answer.0, &["kind"]).into_iter().collect::<std::collections::BTreeSet<_>>(), looping());
    }
    explained(&cluster, &app).follow(&cluster);
    assert_healthy(&cluster, &app);
}

#[test]
#[ignore = "needs a control plane and Argo CD: run scripts/test"]
fn server_side_diff_for_the_whole_controller_and_an_autoscaler() {
    let cluster = Cluster::with_crds(&[WIDGET_CRD]);
    let argo = ArgoCd::with_flags(&cluster, "annotation", "--server-side-diff-enabled");
    // A pod would get the flag from this ConfigMap.
    let parameters = json!({"metadata": {"namespace": "argocd"}, "data": {"controller.diff.server.side": "true"}});
    cluster.create(&core("ConfigMap", "argocd-cmd-params-cm", &parameters)).accepted();
    let ledger = merged(stateful_set("ledger", "1Gi"), &json!({"spec": {"replicas": 1}}));
    let app = server_side(&argo, "ledger", &[&ledger]);
    assert_healthy(&cluster, &app);

    let target = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "ledger"});
    let spec = json!({"scaleTargetRef": target, "minReplicas": 3, "maxReplicas": 5});
    cluster.create(&object("autoscaling/v2", "HorizontalPodAutoscaler", "by-load", spec)).accepted();
    let _autoscaling = cluster.start_controllers("horizontalpodautoscaling");
    app.wait_until("OutOfSync");
    let words = ["by HorizontalPodAutoscaler \"by-load\", with the field manager \"kube-controller-manager\""];
    explained(&cluster, &app).is("other-manager spec.replicas", &words);
    let text = run(cluster.prunesafe().args(["why", "-f"]).arg(&app.repository)).succeeded();
    assert_contains(
        &text,
        &[
            "warning[other-manager]: Another writer",
            "manifest: 1   stored: 3",
            "\n# Add to the Application argocd/ledger\nspec:\n",
        ],
    );
    explained_from_git(&cluster, &app).is("other-manager spec.replicas", &words).follow(&cluster);
    // The block's list has replaced the Application's, where a user would add to that.
    assert_eq!(app.get()["spec"]["syncPolicy"]["syncOptions"], json!(["RespectIgnoreDifferences=true"]));
    app.change(
        &json!({"spec": {"syncPolicy": {"syncOptions": ["ServerSideApply=true", "RespectIgnoreDifferences=true"]}}}),
    );
    app.sync().succeeded();
    assert_healthy(&cluster, &app);
    assert_eq!(cluster.fetch(&ledger)["spec"]["replicas"], 3);

    app.change(&json!({"metadata": {"annotations": {"argocd.argoproj.io/compare-options": "ServerSideDiff=false"}}}));
    app.wait_until("OutOfSync");
    explained(&cluster, &app).is("default-in-list spec.volumeClaimTemplates[0].kind", &[]);
}

#[test]
#[ignore = "needs a control plane and Argo CD: run scripts/test"]
fn a_chart_that_renders_differently_each_time() {
    let cluster = Cluster::with_crds(&[WIDGET_CRD]);
    let argo = ArgoCd::start(&cluster);
    let app = argo.empty_application("random");
    write(&app.repository, "Chart.yaml", "{apiVersion: v2, name: random, version: 1.0.0}");
    let secret =
        "{apiVersion: v1, kind: Secret, metadata: {name: key}, stringData: {key: hunter{{ randAlphaNum 9 }} }}";
    write(&app.repository, "templates/secret.yaml", secret);
    app.create(&json!({}));
    app.commit_files();
    app.sync().succeeded();
    app.wait_until("OutOfSync");

    let rendered = run(cluster.client("helm3").arg("template").arg(&app.repository)).succeeded();
    let rendered = write(&cluster.dir, "rendered.yaml", rendered);
    let by_file =
        Explained::by(&cluster, &["-f", rendered.to_str().unwrap()]).is("unstable-render data.key", &["randAlphaNum"]);
    let by_name = explained(&cluster, &app).is("unstable-render data", &["randAlphaNum"]);
    assert!(![&by_file, &by_name].iter().any(|it| it.0.to_string().contains("Apply the manifest")));
    by_name.follow(&cluster);
    let stored = || cluster.fetch(&core("Secret", "key", &json!({})))["data"].take();
    let before = stored();
    assert_healthy(&cluster, &app);
    app.sync().succeeded();
    assert_healthy(&cluster, &app);
    assert_eq!(stored(), before);

    let restarting = json!({"spec": {"template": {"metadata": {"annotations": {"rollme": "a{{ randAlphaNum 5 }}"}}}}});
    let app = argo.empty_application("restarting");
    write(&app.repository, "Chart.yaml", "{apiVersion: v2, name: random, version: 1.0.0}");
    write(&app.repository, "templates/web.yaml", merged(deployment("web", &json!({})), &restarting).to_string());
    app.create(&json!({}));
    app.commit_files();
    app.sync().succeeded();
    app.wait_until("OutOfSync");
    explained(&cluster, &app)
        .is("unstable-render spec.template.metadata.annotations.rollme", &["randAlphaNum"])
        .follow(&cluster);
    assert_healthy(&cluster, &app);
}

#[test]
#[ignore = "needs a control plane and Argo CD: run scripts/test"]
fn what_argo_cd_ignores_is_reported_by_neither_why_nor_scan() {
    let cluster = Cluster::with_crds(&[WIDGET_CRD]);
    let argo = ArgoCd::start(&cluster);
    let web = merged(deployment("web", &json!({})), &json!({"spec": {"replicas": 1, "minReadySeconds": 1}}));
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    cluster
        .create(&object(
            "autoscaling/v2",
            "HorizontalPodAutoscaler",
            "web",
            json!({"scaleTargetRef": target, "maxReplicas": 5}),
        ))
        .accepted();
    let app = synced(&argo, "shop", &[&web]);
    let image = json!({"spec": {"containers": [{"name": "app", "image": "hunter2"}]}});
    cluster
        .operator_patches(&web, &json!({"spec": {"replicas": 3, "minReadySeconds": 2, "template": image}}))
        .accepted();
    app.wait_until("OutOfSync");
    let fields = || {
        explained(&cluster, &app)
            .causes()
            .iter()
            .map(|it| it.rsplit('.').next().unwrap().to_owned())
            .collect::<Vec<_>>()
    };
    let scanned = || findings_as(&run(cluster.prunesafe().args(["scan", "-o=json"])).report(), &["rule", "path"]);
    assert_eq!(fields(), ["minReadySeconds", "replicas", "image"]);
    assert_eq!(scanned(), ["field-fight spec.replicas"]);

    let ignore_globally = |yaml: Value| {
        let data = json!({"data": {"resource.customizations.ignoreDifferences.apps_Deployment": yaml}});
        cluster
            .patch(&core("ConfigMap", "argocd-cm", &json!({"metadata": {"namespace": "argocd"}})), "", &data)
            .accepted();
    };
    ignore_globally("jsonPointers:\n- /spec/replicas\n".into());
    assert_eq!((fields(), scanned()), (vec!["minReadySeconds".into(), "image".into()], vec![]));

    ignore_globally(Value::Null);
    let expressions = [".spec.replicas", r#".spec.template.spec.containers[] | select(.name == "app") | .image"#];
    app.change(
        &json!({"spec": {"ignoreDifferences": [{"group": "apps", "kind": "*", "jqPathExpressions": expressions}]}}),
    );
    assert_eq!((fields(), scanned()), (vec!["minReadySeconds".into()], vec![]));
    cluster.operator_patches(&web, &json!({"spec": {"minReadySeconds": 1}})).accepted();
    assert_healthy(&cluster, &app);
}
