//! `invalid-value`, and kinds that cannot exist.

use serde_json::{Value, json};

use super::check;
use crate::support::*;

fn words(input: &str) -> Vec<String> {
    findings_as(&check(input, &["-o=json"]).report(), &["action", "message", "hint"])
}

#[test]
fn a_message_gives_what_is_allowed_and_never_the_value() {
    let schema = json!({"tier": {"type": "string", "enum": ["gold", "silver"]}, "port": {"type": "integer", "maximum": 99},
        "code": {"type": "string", "x-kubernetes-validations":
            [{"rule": "self.startsWith('x')", "message": "must start with x", "messageExpression": "self"}, {"rule": "unheardOf()"}]}});
    let with_crd = |spec| {
        format!("{}\n---\n{}", crd("example.org", "Gadget", &schema), object("example.org/v1", "Gadget", "g", spec))
    };
    let refused = "Change the value: the API server would refuse the object.";
    assert_eq!(
        words(&with_crd(json!({"port": 4242, "tier": "hunter2"}))),
        [
            format!("deny spec.port must be at most 99. {refused}"),
            format!("deny spec.tier must be one of \"gold\", \"silver\". {refused}")
        ]
    );
    let report = check(with_crd(json!({"code": "hunter2"})), &[]).stdout;
    assert_contains(
        &report,
        &["spec.code breaks a rule of the CRD: must start with x.", "Could not evaluate 1 of", "1 denial"],
    );
    assert!(!report.contains("hunter2"));
}

#[test]
fn what_yaml_reads_as_another_type_is_told_to_take_quotes() {
    let found =
        words("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: c}\ndata: {a: 8080, b: NO, c: true, d: '${PORT}'}");
    assert!(found.len() == 3 && found.iter().all(|it| it.ends_with("put it in quotes.")), "{found:?}");
}

#[test]
fn a_built_in_kind_is_checked_as_go_decodes_it() {
    let paths = |container: Value| {
        findings_as(&check(deployment("d", &container).to_string(), &["-o=json"]).report(), &["path"])
    };
    let limits = |memory: Value| json!({"resources": {"limits": {"memory": memory, "cpu": 0.5}}});
    for (container, expected) in [
        (limits("512MB".into()), "resources.limits.memory"),
        (json!({"args": [null, 8080]}), "args[1]"),
        (json!({"command": "echo $(POD)"}), "command"),
    ] {
        assert_eq!(paths(container), [format!("spec.template.spec.containers[0].{expected}")]);
    }
    let without_value = json!({"readinessProbe": {"httpGet": {"port": 80, "httpHeaders": [{"name": "Accept"}]}}});
    for container in
        [limits("1.5Gi".into()), limits("${MEMORY}Mi".into()), json!({"command": "${COMMAND}"}), without_value]
    {
        assert_eq!(paths(container), [""; 0]);
    }
    assert_eq!(words("{apiVersion: storage.k8s.io/v1, kind: CSIDriver, metadata: {name: c}}"), [""; 0]);
    assert_eq!(words("{apiVersion: '${API}', kind: ConfigMap, metadata: {name: c}}"), [""; 0]);
    assert_eq!(words("{kind: Component, metadata: {name: of-kustomize}}"), [""; 0]);
}

#[test]
fn one_mistake_is_one_finding() {
    assert_eq!(
        words(&read("tests/repos/list-as-map.yaml")),
        [
            "deny spec.template.spec.containers[0].env must be a list. Write the value as a list, with a dash before each item."
        ]
    );
    let misspelt = words(&deployment("d", &json!({})).to_string().replace("selector", "selecter"));
    assert!(misspelt.len() == 1 && misspelt[0].ends_with("Did you mean spec.selector?"), "{misspelt:?}");
}

#[test]
fn a_kind_that_cannot_exist_is_told_from_one_whose_crd_we_lack() {
    for (api_version, kind, expected) in [
        ("v1", "Deployment", "Set apiVersion to apps/v1."),
        ("app/v1", "Deployment", "Set apiVersion to apps/v1."),
        ("apps/v2", "Deployment", "Set apiVersion to apps/v1."),
        ("networking.k8s.io/v1", "Service", "Set apiVersion to v1."),
        ("rbac.authorisation.k8s.io/v1", "Role", "Set apiVersion to rbac.authorization.k8s.io/v1."),
        ("v1", "Configmap", "Did you mean ConfigMap?"),
        ("services.cloud.sap.com/v1", "ServiceBindng", "Did you mean ServiceBinding?"),
        ("service.cloud.sap.com/v1", "ServiceBinding", "Set apiVersion to services.cloud.sap.com/v1."),
        ("batch/v1beta1", "CronJob", "Kubernetes 1.25 has removed CronJob from batch/v1beta1. Use batch/v1."),
        ("apiextensions.k8s.io/v1beta1", "CustomResourceDefinition", "Kubernetes 1.22 has removed"),
        ("serving.knative.dev/v1", "Service", ""),
        ("services.cloud.sap.com/v1", "ServiceInstance", ""),
        ("resource.k8s.io/v1beta1", "DeviceClass", ""),
    ] {
        let ran = check(object(api_version, kind, "o", json!({"names": {}})).to_string(), &["-o=json"]);
        let (report, is_impossible) = (ran.json(), !expected.is_empty());
        assert_eq!(ran.code, Some(is_impossible.into()), "{report}");
        assert_contains(&findings_as(&report, &["message", "hint"]).concat(), &[expected]);
        assert_eq!(report["summary"]["withoutSchema"] == json!({}), is_impossible, "{report}");
    }
}

#[test]
fn a_deprecated_version_warns_and_two_crds_of_one_name_get_a_notice() {
    let deprecating = read(BINDING_CRD).replace("- name: v1alpha1", "- deprecated: true\n      name: v1alpha1");
    let old = merged(binding("v1alpha1", "b"), &json!({"spec": {FIELD: Value::Null}}));
    let report = check(format!("{deprecating}\n---\n{old}"), &[]).succeeded();
    assert_contains(
        &report,
        &["marks services.cloud.sap.com/v1alpha1 as deprecated", "Move to services.cloud.sap.com/v1 "],
    );
    assert_contains(&report, &["different CRDs named servicebindings.services.cloud.sap.com"]);
    assert!(!check(read(BINDING_CRD), &[]).succeeded().contains("different CRDs"));
}

#[test]
fn a_secrets_invalid_key_is_not_shown() {
    let ran = check(core("Secret", "s", &json!({"stringData": {"hunter+2": ""}})).to_string(), &[]);
    assert!(ran.stdout.contains("each key of stringData must be") && !ran.stdout.contains("hunter"), "{ran:?}");
}
