use serde_json::{Value, json};

use crate::rules::testing::World;

const OPERATOR: &str = "system:serviceaccount:ops:never-heard-of";
const PATCHED: [&str; 1] = ["patch metadata.labels.app.kubernetes.io/instance"];
const KEPT: [&str; 0] = [];

fn secret(label_owner: &str) -> Value {
    let fields = json!({"f:metadata": {"f:labels": {"f:app.kubernetes.io/instance": {}}}});
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {
        "name": "s", "labels": {"app.kubernetes.io/instance": "shop"},
        "managedFields": [{"manager": label_owner, "fieldsV1": fields}],
    }})
}

#[test]
fn the_writer_decides_whose_label_it_is() {
    for (user, manager, expected) in [
        (OPERATOR, "fabric8-kubernetes-client", &PATCHED[..]),
        ("system:serviceaccount:argocd:argocd-application-controller", "x", &KEPT),
        ("system:serviceaccount:ci:runner", "helm", &KEPT),
        ("system:serviceaccount:ci:runner", "kubectl-client-side-apply", &KEPT),
        ("system:serviceaccount:ci:runner", "terraform-provider-kubernetes_v2.38.0_x5", &KEPT),
        ("system:serviceaccount:flux-system:tenant", "kustomize-controller", &KEPT),
        ("someone@example.com", "curl", &KEPT),
    ] {
        assert_eq!(World::new("").by(user, "").create(&secret(manager)), expected, "{manager}");
        assert_eq!(World::new("").by(user, manager).create(&secret(manager)), expected, "{manager}");
    }
}

#[test]
fn an_owner_is_enough_unless_a_deployer_writes() {
    let owned = |manager| {
        let mut secret = secret(manager);
        secret["metadata"]["ownerReferences"] = json!([{"kind": "Widget"}]);
        World::new("").by("admin", manager).create(&secret)
    };
    assert_eq!(owned("my-operator"), PATCHED);
    assert_eq!(owned("helm"), KEPT);
}

#[test]
fn an_operators_edit_leaves_the_labels_of_others() {
    for manager in ["", "my-operator"] {
        let world = World::new("").by(OPERATOR, manager);
        let edit = |owner| {
            let mut edited = secret(owner);
            edited["metadata"]["managedFields"].as_array_mut().unwrap().push(json!({"manager": "my-operator"}));
            world.update(&secret(owner), &edited)
        };
        assert_eq!(edit("argocd-controller"), KEPT);
        assert_eq!(edit("somebodys-script"), KEPT);
        assert_eq!(edit("my-operator"), PATCHED);
    }
}

#[test]
fn configured_writers_override_what_we_know() {
    let world = |options| World::new(&format!("rules: {{reserved-label: {options}}}")).by(OPERATOR, "");
    assert_eq!(world("{operators: {managers: [helm]}}").create(&secret("helm")), PATCHED);
    assert_eq!(world("{deployers: {users: ['*:ops:*']}}").create(&secret("x")), KEPT);
    assert_eq!(world("{labels: [other]}").create(&secret("x")), KEPT);
}

fn child(kind: &str, metadata: &Value) -> Value {
    let mut child = secret("my-operator");
    child["kind"] = kind.into();
    json_patch::merge(&mut child["metadata"], metadata);
    child
}

fn owned_by(group: &str) -> Value {
    json!({"ownerReferences": [{"apiVersion": format!("{group}/v1"), "kind": "Parent"}]})
}

/// What becomes of an operator's new object under these options.
fn fate(options: &str, object: &Value) -> &'static str {
    let world = World::new(&format!("rules: {{reserved-label: {options}}}")).by(OPERATOR, "");
    let mut object = object.clone();
    object["metadata"]["annotations"] = json!({});
    let repaired = world.repaired(&Value::Null, &object);
    match repaired["metadata"]["annotations"]["argocd.argoproj.io/sync-options"].as_str() {
        Some("Prune=false,Delete=false") if repaired["metadata"]["labels"] == object["metadata"]["labels"] => {
            "protected"
        }
        None if repaired == object => "left",
        None => "stripped",
        Some(_) => panic!("{repaired}"),
    }
}

#[test]
fn no_option_takes_the_protection_from_another_kind() {
    let objects = [
        ("Secret", json!({})),
        ("Secret", owned_by("kafka.strimzi.io")),
        ("ConfigMap", json!({})),
        ("ConfigMap", owned_by("example.com")),
        ("PersistentVolumeClaim", json!({})),
        ("ServiceAccount", json!({})),
        ("Endpoints", json!({})),
    ];
    for (options, expected) in [
        ("{}", ["stripped", "stripped", "protected", "left", "protected", "protected", "left"]),
        ("{repair: remove}", ["stripped", "stripped", "protected", "left", "protected", "protected", "left"]),
        ("{repair: protect}", ["protected", "protected", "protected", "left", "protected", "protected", "left"]),
        ("{kinds: [ConfigMap]}", ["protected", "left", "stripped", "stripped", "protected", "protected", "left"]),
    ] {
        let fates = objects.each_ref().map(|(kind, metadata)| fate(options, &child(kind, metadata)));
        assert_eq!(fates, expected, "{options}");
    }
    let in_apply_set = json!({"labels": {"app.kubernetes.io/instance": null, "applyset.kubernetes.io/part-of": "a"}});
    assert_eq!(fate("{}", &child("PersistentVolumeClaim", &in_apply_set)), "left");
    let mut claim = child("PersistentVolumeClaim", &in_apply_set);
    claim["metadata"]["managedFields"][0]["fieldsV1"] = json!({});
    assert_eq!(World::new("").by(OPERATOR, "").create(&claim), ["warn metadata.labels.applyset.kubernetes.io/part-of"]);
}

#[test]
fn an_operator_that_selects_by_the_label_keeps_it() {
    let managed = json!({"labels": {"app.kubernetes.io/managed-by": "kubeblocks"}});
    assert_eq!(fate("{}", &child("Secret", &owned_by("jaegertracing.io"))), "left");
    assert_eq!(fate("{}", &child("Secret", &managed)), "protected");
    assert_eq!(fate("{operators: {managers: [my-operator]}}", &child("Secret", &managed)), "stripped");
}

#[test]
fn only_an_operator_that_we_have_checked_loses_a_label_of_its_own() {
    for (managed_by, owned, ownerless) in [
        ("ngf-nginx", "left", "protected"),
        ("strimzi-user-operator", "stripped", "stripped"),
        ("Helm", "stripped", "stripped"),
    ] {
        let secret = child("Secret", &json!({"labels": {"app.kubernetes.io/managed-by": managed_by}}));
        let mut with_owner = secret.clone();
        json_patch::merge(&mut with_owner["metadata"], &owned_by("example.com"));
        assert_eq!([fate("{}", &with_owner), fate("{}", &secret)], [owned, ownerless], "{managed_by}");
    }
}

#[test]
fn an_owned_object_keeps_a_label_that_it_has_until_it_loses_its_owner() {
    let (world, owned) = (World::new("").by(OPERATOR, "my-operator"), child("Secret", &owned_by("example.com")));
    assert_eq!(world.update(&owned, &owned), KEPT);
    assert_eq!(world.update(&owned, &secret("my-operator")), PATCHED);
}

#[test]
fn a_bound_claim_is_protected_by_the_update_that_would_expose_it() {
    let bound = |metadata: Value| {
        let mut claim = child("PersistentVolumeClaim", &metadata);
        claim["metadata"]["managedFields"].as_array_mut().unwrap().push(json!({"manager": "kube-controller-manager"}));
        claim
    };
    let protected = bound(json!({"annotations": {
        "argocd.argoproj.io/sync-options": "Prune=false,Delete=false",
        "argocd.argoproj.io/compare-options": "IgnoreExtraneous",
    }}));
    let (owned, exposed) = (bound(owned_by("example.com")), bound(json!({})));
    let (operator, person) = (World::new("").by(OPERATOR, ""), World::new("").by("admin", "kubectl-edit"));
    assert_eq!([operator.update(&owned, &exposed), person.update(&owned, &exposed)], [PATCHED; 2]);
    assert_eq!(operator.update(&protected, &exposed), PATCHED);
    assert_eq!(person.update(&protected, &exposed), KEPT);
}

#[test]
fn velero_is_a_deployer_only_of_what_it_restores() {
    let world = World::new("").by("system:serviceaccount:velero:velero", "velero-server");
    assert_eq!(world.create(&secret("velero-server")), PATCHED);
    let restored = child("Secret", &json!({"labels": {"velero.io/restore-name": "monday"}}));
    assert_eq!(world.create(&restored), KEPT);
    // Velero then restores the original `managedFields`.
    assert_eq!(World::new("").by("system:serviceaccount:velero:velero", "").update(&restored, &restored), KEPT);
}
