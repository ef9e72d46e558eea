use serde_json::{Value, json};

use crate::support::*;

const LABEL: &str = "app.kubernetes.io/instance";

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn strips_an_operators_label_without_a_loop_and_leaves_a_deployers() {
    let cluster = Cluster::with_crds(&[WIDGET_CRD]);
    let from_before = cluster.create_as(OPERATOR, &labelled_secret("from-before")).accepted();
    let mut server = Server::beside(&cluster, "");
    let secret = labelled_secret("shop-user");
    let path = Cluster::path_of(&secret);

    let stored = cluster.create_as(OPERATOR, &secret).quietly_patched();
    assert_eq!(stored["metadata"]["labels"], json!({"app.kubernetes.io/managed-by": "strimzi-user-operator"}));
    assert_eq!(
        stored["metadata"]["annotations"],
        json!({"prunesafe.dev/removed-labels": r#"{"app.kubernetes.io/instance":"shop"}"#})
    );
    assert_eq!(stored["data"], secret["data"]);
    for method in ["PUT", "PATCH"] {
        let again = cluster.send(OPERATOR, method, &path, secret.to_string()).accepted();
        assert_eq!(again["metadata"]["resourceVersion"], stored["metadata"]["resourceVersion"], "{method}");
    }
    let apply = || {
        let flags = ["apply", "--server-side", "--field-manager=some-operator", "--token", OPERATOR, "-o=json"];
        cluster.kubectl_with(&flags, &labelled_secret("applied")).json()["metadata"].take()
    };
    let (first, second) = (apply(), apply());
    assert_eq!((&first["labels"][LABEL], &first["resourceVersion"]), (&Value::Null, &second["resourceVersion"]));
    let rewritten = cluster
        .send(OPERATOR, "PUT", &Cluster::path_of(&from_before), labelled_secret("from-before").to_string())
        .accepted();
    assert_eq!(rewritten["metadata"]["labels"][LABEL], Value::Null);

    let argos = cluster.create_as(ARGO_CD, &labelled_secret("from-git")).untouched();
    let edited = cluster
        .send(OPERATOR, "PATCH", &Cluster::path_of(&argos), json!({"data": {"more": "eA=="}}).to_string())
        .untouched();
    let from_a_pipeline =
        cluster.kubectl_with(&["create", "--token", OPERATOR, "-o=json"], &labelled_secret("from-ci")).json();
    let a_persons = cluster.create(&labelled_secret("by-hand")).untouched();
    for kept in [argos, edited, from_a_pipeline, a_persons] {
        assert_eq!(kept["metadata"]["labels"][LABEL], "shop");
    }

    let mut owned = labelled_secret("owned");
    owned["metadata"]["ownerReferences"] =
        json!([{"apiVersion": "example.com/v1", "kind": "Widget", "name": "w", "uid": "1"}]);
    assert_eq!(cluster.create(&owned).accepted()["metadata"]["labels"][LABEL], Value::Null);

    let records = server.final_audit();
    assert_eq!(records.iter().map(|record| record["decision"].as_str().unwrap()).collect::<Vec<_>>(), ["patch"; 7]);
    assert_eq!(
        records[0]["findings"][0]["patch"],
        json!([{"op": "remove", "path": "/metadata/labels/app.kubernetes.io~1instance"}])
    );
    assert_eq!((&records[0]["repeat"], &records[2]["repeat"]), (&Value::Null, &json!(2)));
    assert!(!read(server.audit_file()).contains(secret["data"]["password"].as_str().unwrap()));
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn protects_other_kinds_and_labels_when_told_to() {
    let cluster = Cluster::with_crds(&[WIDGET_CRD]);
    let _server = Server::beside(
        &cluster,
        &format!(
            "rules: {{reserved-label: {{repair: protect, labels: [{LABEL}, tracked], kinds: [Secret, ConfigMap, example.com/Widget]}}}}"
        ),
    );
    for mut child in [json!({"apiVersion": "v1", "kind": "ConfigMap"}), widget("v1", "", json!({}))] {
        let annotations = json!({"argocd.argoproj.io/sync-options": "Replace=true"});
        child["metadata"] =
            json!({"name": "child", "namespace": "shop", "labels": {"tracked": "shop"}, "annotations": annotations});
        let metadata = &cluster.create_as(OPERATOR, &child).quietly_patched()["metadata"];
        assert_eq!(metadata["labels"]["tracked"], "shop");
        assert_eq!(
            metadata["annotations"],
            json!({"argocd.argoproj.io/sync-options": "Replace=true,Prune=false", "argocd.argoproj.io/compare-options": "IgnoreExtraneous"})
        );
    }
}
