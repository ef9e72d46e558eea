//! The cases of `tests/every-kind`, offline. `cluster::built_in` has those that need a cluster.

use serde_json::{Value, json};

use crate::support::*;

fn check(input: &str) -> Vec<Value> {
    let report = run_with_input(prunesafe().args(["check", "-", "-o=json", "--crds", EVERY_KIND_CRDS]), input).report();
    assert_eq!(report["summary"]["errors"], json!([]));
    report["findings"].as_array().unwrap().clone()
}

/// The manifest once the suggested patches are applied, and the findings that are then left.
fn fixed(mut manifest: Value) -> (Value, Vec<Value>) {
    for finding in check(&manifest.to_string()) {
        let patch: json_patch::Patch = serde_json::from_value(finding["patch"].clone()).unwrap_or_default();
        json_patch::patch(&mut manifest, &patch).unwrap();
    }
    let left = check(&manifest.to_string());
    (manifest, left)
}

fn pod(mut spec: Value) -> Value {
    for container in spec.get_mut("containers").and_then(Value::as_array_mut).into_iter().flatten() {
        container["image"] = "a".into();
    }
    object("v1", "Pod", "p", spec)
}

#[test]
fn the_patches_of_one_object_work_together() {
    let amounts = json!({"limits": {"memory": "1Gi"}, "requests": {"cpu": "1"}});
    let mut beside = amounts.clone();
    beside["name"] = "app".into();
    let mut above = amounts.clone();
    above["containers"] = json!([{"name": "app", "resources": null}]);
    let right = pod(json!({"containers": [{"name": "app", "resources": amounts}]}));
    assert_eq!(fixed(pod(json!({"containers": [beside]}))), (right.clone(), vec![]));
    assert_eq!(fixed(pod(above)), (right, vec![]));

    let (manifest, left) =
        fixed(pod(json!({"hostnam": "first", "hostnamee": "second", "containers": [{"name": "a"}]})));
    assert_eq!(manifest, pod(json!({"hostname": "first", "hostnamee": "second", "containers": [{"name": "a"}]})));
    assert_eq!(left.len(), 1);
}

#[test]
fn limits_that_may_be_the_pods_or_the_containers_get_both_places_and_no_patch() {
    let manifest = pod(json!({"limits": {"cpu": "1"}, "containers": [{"name": "app"}]}));
    let [finding] = check(&manifest.to_string()).try_into().unwrap();
    assert_eq!(
        finding["hint"],
        "The field belongs at spec.containers[0].resources.limits or at spec.resources.limits."
    );
    assert_eq!(finding["patch"], Value::Null);
}

#[test]
fn no_patch_turns_a_network_policys_rule_into_one_that_allows_all() {
    let selector = json!({"podSelector": {"matchLabels": {"role": "db"}}});
    for rule in [selector.clone(), merged(selector, &json!({"ports": [{"port": 80}]}))] {
        let policy = object("networking.k8s.io/v1", "NetworkPolicy", "n", json!({"ingress": [rule]}));
        let [finding] = check(&policy.to_string()).try_into().unwrap();
        assert_eq!(finding["hint"], "The field belongs at spec.ingress[0].from[].podSelector or at spec.podSelector.");
        assert_eq!(finding["patch"], Value::Null);
    }
}

#[test]
fn a_security_setting_is_sent_up_or_down_to_where_it_belongs() {
    let spec = json!({"securityContext": {"privileged": false},
                      "containers": [{"name": "app", "securityContext": {"fsGroup": 1}}]});
    let right = json!({"securityContext": {"fsGroup": 1},
                       "containers": [{"name": "app", "securityContext": {"privileged": false}}]});
    assert_eq!(fixed(pod(spec)), (pod(right), vec![]));
}

#[test]
fn a_missing_separator_is_one_finding_that_names_the_lost_object() {
    let [finding] = check(&read("tests/every-kind/missing-separator.yaml")).try_into().unwrap();
    assert_contains(finding["message"].as_str().unwrap(), &["ConfigMap", "north"]);
}

#[test]
fn an_embedded_object_is_checked_at_any_depth_even_in_a_kind_without_a_schema() {
    let inner = pod(json!({"hostnam": "a"}));
    let policy = object("example.org/v1", "Stranger", "s", json!({"templates": [{"definition": {"wrapped": inner}}]}));
    let [finding] = check(&policy.to_string()).try_into().unwrap();
    assert_eq!([&finding["action"], &finding["path"]], ["warn", "spec.templates[0].definition.wrapped.spec.hostnam"]);
    assert_contains(finding["hint"].as_str().unwrap(), &["Did you mean spec.hostname?"]);
}
