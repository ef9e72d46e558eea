//! Writers that repeat themselves, and an API server that does.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::*;

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn an_operator_that_each_repair_wakes_is_paced_and_a_real_change_is_not() {
    let cluster = Cluster::with_crds(&[BINDING_CRD]);
    let _server = Server::beside(&cluster, "");
    let stored = cluster.create(&binding("v1", "b")).accepted();
    let patch = |spec: Value| cluster.patch(&binding("v1alpha1", "b"), "", &json!({"spec": spec}));
    let generation = || cluster.fetch(&stored)["metadata"]["generation"].as_u64().unwrap();

    // A slower machine only makes fewer generations in the same time.
    let (end, mut reconciled) = (Instant::now() + Duration::from_secs(15), 0);
    while Instant::now() < end && generation() > reconciled {
        reconciled = generation();
        with_retries(|| patch(json!({"serviceInstanceName": "vault"}))).warned(&["The field was restored."]);
    }
    assert!(generation() <= 12, "generation {}", generation());
    assert_eq!(cluster.fetch(&stored)["spec"], stored["spec"]);

    let mut repeats = std::iter::repeat_with(|| patch(json!({"serviceInstanceName": "vault"}))).take(10);
    repeats.find(|answer| answer.status != 200).unwrap().postponed(&["content then stays the same", FIELD]);
    for name in ["one", "two", "three"] {
        patch(json!({"secretName": name})).warned(&["The field was restored."]);
    }

    // Events are sent in order, so this one shows that there will be no others.
    cluster.create(&applied(binding("v1alpha1", "last"))).denied(&[FIELD]);
    eventually("the last Event is there", || cluster.events().iter().any(|event| event["reason"] == "Denied"));
    let paced: Vec<_> = cluster.events().into_iter().filter(|event| event["reason"] == "Postponed").collect();
    let [event] = &paced[..] else { panic!("{paced:?}") };
    assert_contains(event["message"].as_str().unwrap(), &["in a loop", "Write through services.cloud.sap.com/v1"]);
    assert_eq!(event["involvedObject"]["uid"], stored["metadata"]["uid"]);
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn a_write_that_changes_only_a_field_which_its_version_hides_is_not_paced() {
    let cluster = Cluster::with_crds(&[WIDGET_CRD]);
    let _server = Server::beside(&cluster, "rules: {unknown-field: {mode: patch}}");
    let use_up_turns = |write: &dyn Fn() -> Answer| {
        let mut answers = std::iter::repeat_with(write).take(10);
        answers.find(|answer| answer.status != 200).unwrap().postponed(&["content then stays the same"]);
    };

    // The apply gives up `tier`, while `region`, which has another owner, is restored.
    let given_up = cluster.apply("git", &widget("v1", "given-up", json!({"size": "l", "tier": "gold"}))).accepted();
    cluster.patch(&given_up, "", &json!({"spec": {"region": "eu"}})).accepted();
    let through_old = widget("v1alpha1", "given-up", json!({"size": "l"}));
    use_up_turns(&|| cluster.patch(&through_old, "", &json!({})));
    cluster.apply("git", &through_old).accepted();
    assert_eq!(cluster.fetch(&given_up)["spec"], json!({"size": "l", "region": "eu", "tier": "basic"}));

    // The same manifest again, after somebody has changed the field that it writes through.
    let manifest = applied(widget("v1alpha1", "drifted", json!({"region": "eu"})));
    let apply = || cluster.patch(&manifest, "?fieldManager=argocd-controller", &manifest);
    cluster.create(&manifest).warned(&["saved in the storage version"]);
    use_up_turns(&apply);
    let current = widget("v1", "drifted", json!({}));
    cluster.patch(&current, "", &json!({"spec": {"region": "us"}})).accepted();
    apply().warned(&["saved in the storage version"]);
    assert_eq!(cluster.fetch(&current)["spec"]["region"], "eu");
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn the_audit_summary_counts_a_write_once_however_often_it_was_tried() {
    let cluster = Cluster::with_crds(&[BINDING_CRD]);
    let mut server = Server::beside(&cluster, "");
    cluster.create(&binding("v1", "b")).accepted();
    at_once(8, |writer| {
        for round in 0..5 {
            let label = json!({"metadata": {"labels": {format!("writer{writer}"): round.to_string()}}});
            cluster.patch(&binding("v1alpha1", "b"), "", &label).accepted();
        }
    });
    let records = server.final_audit().len();

    let audit = |format| run(prunesafe().args(["audit", "-o", format]).arg(server.audit_file()));
    let summary = audit("json").json()["summary"].take();
    assert!(records > 40, "no write lost a race");
    assert_eq!((&summary["decisions"], &summary["retries"]), (&json!({"patch": 40}), &json!(records - 40)));
    assert_contains(&audit("text").stdout, &["40 patch", "repeated after a conflict"]);
}
