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

    let owned = with_owner(labelled_secret("owned"), "kafka.strimzi.io/v1");
    assert_eq!(cluster.create(&owned).accepted()["metadata"]["labels"][LABEL], Value::Null);

    let records = server.final_audit();
    assert_eq!(records.iter().map(|record| record["decision"].as_str().unwrap()).collect::<Vec<_>>(), ["patch"; 7]);
    assert_eq!(
        records[0]["findings"][0]["patch"],
        json!([{"op": "remove", "path": "/metadata/labels/app.kubernetes.io~1instance"}])
    );
    assert_contains(
        records[0]["findings"][0]["message"].as_str().unwrap(),
        &[
            r#"the operator "strimzi-user-operator". If Argo CD tracks by that label, an Application named "shop" would prune"#,
        ],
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
            json!({"argocd.argoproj.io/sync-options": "Replace=true,Prune=false,Delete=false", "argocd.argoproj.io/compare-options": "IgnoreExtraneous"})
        );
    }
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn leaves_the_label_to_those_who_select_by_it() {
    let cluster = Cluster::with_crds(&[WIDGET_CRD]);
    let running = with_owner(labelled("Secret", "running"), "example.com/v1");
    cluster.create_as(OPERATOR, &running).accepted();
    let server = Server::beside(&cluster, "");
    let finds = |object: &Value, label: &str| {
        let listed =
            cluster.get(&format!("{}?labelSelector={label}%3Dshop", Cluster::collection_of(object))).accepted();
        listed["items"].as_array().unwrap().iter().any(|item| item["metadata"]["name"] == object["metadata"]["name"])
    };

    let mut rotated = running.clone();
    rotated["stringData"] = json!({"password": "new"});
    cluster.send(OPERATOR, "PUT", &Cluster::path_of(&running), rotated.to_string()).untouched();
    assert!(finds(&running, LABEL));
    for group in ["apps.kubeblocks.io", "jaegertracing.io", "kafka.stackable.tech", "kubedb.com"] {
        let child = with_owner(labelled("Secret", group), &format!("{group}/v1"));
        cluster.create_as(OPERATOR, &child).untouched();
        assert!(finds(&child, LABEL));
    }

    let deployers = [
        "configsync.gke.io",
        "kro.run/applyset",
        "provider-helm",
        "provider-kubernetes/shop",
        "crossplane-kubernetes-provider",
        "helm-operator",
        "flux-operator",
        "kluctl",
        "work-agent",
        "karmada-controller-manager",
        "karmada-agent",
        "application/apply-patch",
    ];
    for (index, manager) in deployers.into_iter().enumerate() {
        let mut deployed = labelled("Secret", &format!("deployed{index}"));
        deployed["metadata"]["labels"]["applyset.kubernetes.io/part-of"] = "shop".into();
        let path = format!("{}?fieldManager={manager}", Cluster::collection_of(&deployed));
        cluster.send(OPERATOR, "POST", &path, deployed.to_string()).untouched();
        assert!(finds(&deployed, "applyset.kubernetes.io/part-of"), "{manager}");
    }

    let calls = server.metric(&["requests_total"]);
    for kind in ["ConfigMap", "PersistentVolumeClaim"] {
        cluster.create_as(OPERATOR, &with_owner(labelled(kind, "owned"), "example.com/v1")).untouched();
    }
    assert_eq!(server.metric(&["requests_total"]), calls);
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn an_unknown_operator_that_cannot_find_its_secret_gets_an_event_with_the_setting_that_helps() {
    let cluster = Cluster::with_crds(&[WIDGET_CRD]);
    let server = Server::beside(&cluster, "");
    let child = with_owner(labelled("Secret", "lost"), "example.com/v1");
    // As such an operator reconciles: it lists by the label, and creates what it does not find.
    let reconcile = || {
        let listed = cluster.get(&format!("/api/v1/namespaces/shop/secrets?labelSelector={LABEL}")).accepted();
        (listed["items"] == json!([])).then(|| cluster.create_as(OPERATOR, &child).status)
    };
    assert_eq!([(); 5].map(|()| reconcile()), [201, 409, 409, 409, 409].map(Some));

    // An update that leaves the uid out, and whose Event comes last.
    cluster.create(&labelled("Secret", "updated")).accepted();
    let mut relabelled = labelled("Secret", "updated");
    relabelled["metadata"]["labels"][LABEL] = "other".into();
    let updated =
        cluster.send(OPERATOR, "PUT", &Cluster::path_of(&relabelled), relabelled.to_string()).quietly_patched();
    eventually("the update's Event has the uid", || {
        cluster.events().iter().any(|event| event["involvedObject"]["uid"] == updated["metadata"]["uid"])
    });
    let advice: Vec<_> = cluster.events().into_iter().filter(|event| event["reason"] == "Recreated").collect();
    let [event] = &advice[..] else { panic!("{advice:?}") };
    assert_contains(event["message"].as_str().unwrap(), &["main-entity-operator", "rules.reserved-label.protectFor"]);

    server.reconfigure("rules: {reserved-label: {protectFor: {users: ['*:main-entity-operator']}}}");
    cluster.kubectl(&["label", "secret", "lost", &format!("{LABEL}=shop")]).succeeded();
    assert_eq!(reconcile(), None);
}
