//! Registration, Events, and an API server that misbehaves.

use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use crate::support::*;

fn bad_widget(name: &str) -> Value {
    applied(widget("v1", name, json!({"typo": 1})))
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn repairs_its_registration_obeys_the_emergency_switch_and_cleans_up() {
    let cluster = Cluster::with_crds(&[WIDGET_CRD]);
    let mut server = Server::beside(&cluster, "");
    let entries = |phase| cluster.registration(phase).body["webhooks"].take();
    let original = ["validating", "mutating"].map(entries);
    let is_repaired = || ["validating", "mutating"].map(entries) == original;
    assert_eq!(original[0][0]["failurePolicy"], "Ignore");

    let edit = r#"-p=[{"op":"add","path":"/webhooks/0/objectSelector/matchLabels","value":{"a":"b"}}]"#;
    cluster.kubectl(&["patch", "validatingwebhookconfiguration/prunesafe", "--type=json", edit]).succeeded();
    cluster.kubectl(&["delete", "--wait=false", "mutatingwebhookconfiguration/prunesafe"]).succeeded();
    eventually("the registration is repaired", is_repaired);

    let switch = documented("kubectl patch validating");
    assert_contains(&read("charts/prunesafe/templates/NOTES.txt"), &switch.split(" && ").collect::<Vec<_>>());
    let as_documented = |start: &str| cluster.shell(&documented(start)).succeeded();
    as_documented("kubectl patch validating");
    eventually("the switch is seen", || server.metric(&["switched_off"]) == 1);
    server.stop();
    let flags = |_| {
        vec![format!("--kubeconfig={}", cluster.kubeconfig().display()), format!("--register-url={}", server.url(""))]
    };
    let mut restarted = Server::start(prunesafe(), "", flags);
    assert_eq!(["validating", "mutating"].map(entries), [Value::Null, Value::Null]);
    cluster.create(&bad_widget("while-off")).untouched();
    as_documented("kubectl annotate validating");
    eventually("it is registered again", || entries("validating").is_array() && entries("mutating").is_array());

    restarted.stop();
    assert_eq!(["validating", "mutating"].map(|phase| cluster.registration(phase).status), [404, 404]);
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn is_not_called_for_writes_that_no_rule_can_act_on() {
    let cluster = Cluster::with_crds(&[WIDGET_CRD]);
    let mut twins = crd("example.org", "Twin", &json!({"a": {"type": "string"}}));
    let mut second = twins["spec"]["versions"][0].clone();
    (second["name"], second["storage"]) = ("v2".into(), false.into());
    twins["spec"]["versions"].as_array_mut().unwrap().push(second);
    cluster.create(&twins).accepted();
    cluster.wait_for_crds();
    // With Fail, a condition that cannot be evaluated would refuse the write.
    let server = Server::beside(&cluster, "registration: {failurePolicy: Fail}");
    let calls = server.metric(&["requests_total"]);

    let named = json!({"name": "quiet", "namespace": "shop"});
    for object in [
        applied(object("coordination.k8s.io/v1", "Lease", "quiet", json!({}))),
        applied(
            json!({"apiVersion": "v1", "kind": "Event", "metadata": named, "involvedObject": {"namespace": "shop"}}),
        ),
        applied(json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "quiet"}})),
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": named}),
        applied(json!({"apiVersion": "v1", "kind": "Secret", "metadata": named})),
        widget("v1", "quiet", json!({})),
        object("example.org/v2", "Twin", "quiet", json!({"a": "b"})),
    ] {
        cluster.create(&object).accepted();
        cluster.patch(&object, "", &json!({"metadata": {"labels": {"a": "b"}}})).accepted();
    }
    cluster
        .create(&json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenReview", "spec": {"token": "x"}}))
        .accepted();
    assert_eq!(server.metric(&["requests_total"]), calls);
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn a_looping_operator_makes_few_events_and_a_dry_run_none() {
    let cluster = Cluster::with_crds(&[WIDGET_CRD]);
    let server = Server::beside(&cluster, "");
    cluster.dry_run(&bad_widget("dry")).denied(&["spec.typo"]);
    let secret = labelled_secret("looping");
    cluster.create_as(OPERATOR, &secret).accepted();
    for _ in 1..30 {
        cluster.send(OPERATOR, "PUT", &Cluster::path_of(&secret), secret.to_string()).accepted();
    }
    cluster.create(&bad_widget("last")).denied(&["spec.typo"]);

    // Events are sent in order, so the last one shows that there will be no others.
    eventually("the last Event is there", || cluster.events().iter().any(|event| event["reason"] == "Denied"));
    let mut events: Vec<_> = cluster
        .events()
        .iter()
        .map(|event| format!("{} {} {}", event["reason"], event["involvedObject"]["name"], event["count"]))
        .collect();
    events.sort();
    assert_eq!(events, [r#""Denied" "last" 1"#, r#""Patched" "looping" 1"#, r#""Patched" "looping" 10"#]);
    assert_eq!(server.metric(&["repeated_findings_total", "reserved-label"]), 29);
    assert_contains(&server.process.log(), &["a writer keeps repeating the same write", "main-entity-operator"]);
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn keeps_checking_while_the_api_server_is_away_and_catches_up_after_an_expired_watch() {
    let mut cluster = Cluster::with_crds(&[BINDING_CRD, WIDGET_CRD]);
    // By default, the deletion of a CRD would wait for the frozen server.
    let server = Server::beside(&cluster, "registration: {failurePolicy: Ignore}");
    cluster.kill_api_server();
    assert_contains(
        &server.check("validate", &read("tests/fixtures/review.json")).to_string(),
        &[r#""allowed":false"#, "The field exists in v1"],
    );
    // Only a lagging cache explains a field in the object itself, and now nobody can be asked.
    assert_contains(
        &server.check("validate", &review(&widget("v1", "w", json!({"newer": 1})), ADMIN)).to_string(),
        &[r#""allowed":true"#, "warnings"],
    );
    assert_eq!(server.client.get(format!("http://{}/readyz", server.admin)).send().unwrap().status(), 200);

    // Frozen, it misses these changes, and the history that would tell it of them.
    server.process.signal("STOP");
    cluster.start_api_server(&[]);
    cluster.kubectl(&["delete", "crd", "servicebindings.services.cloud.sap.com"]).succeeded();
    for kind in ["Gadget", "Gizmo"] {
        cluster.create(&crd("example.org", kind, &json!({}))).accepted();
    }
    cluster.kill_api_server();
    cluster.compact_etcd();
    cluster.start_api_server(&[]);
    server.process.signal("CONT");

    eventually("it has listed the CRDs again", || server.process.log().matches("loaded the schemas").count() == 2);
    assert_eq!(server.metric(&["schemas_loaded"]), 3);
    cluster.wait_until_it_calls(&[&server.admin]);
    cluster.create(&bad_widget("afterwards")).denied(&["spec.typo"]);
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn crds_that_change_under_load_cause_no_false_verdict() {
    let cluster = Cluster::with_crds(&[WIDGET_CRD]);
    let _server = Server::beside(&cluster, "registration: {failurePolicy: Fail, timeoutSeconds: 30}");
    let done = AtomicBool::new(false);
    // The API server itself turns writes away while it swaps a CRD's storage.
    let dry_run = |object: &Value| {
        (0..100)
            .map(|_| cluster.dry_run(object))
            .find(|answer| answer.message() != "apiserver is shutting down")
            .unwrap()
    };
    let write_until_done = || {
        for _ in (0..5000).take_while(|round| *round < 10 || !done.load(Ordering::Relaxed)) {
            dry_run(&applied(widget("v1", "good", json!({"region": "eu"})))).untouched();
            dry_run(&bad_widget("bad")).denied(&["spec.typo"]);
        }
    };
    std::thread::scope(|scope| {
        scope.spawn(write_until_done);
        scope.spawn(write_until_done);
        let original = cluster.crd("widgets.example.com");
        for round in 0..30 {
            let mut changed = original.clone();
            changed["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"][format!("added{round}")] =
                json!({"type": "string"});
            cluster.patch(&changed, "", &changed).accepted();
            cluster.create(&crd("example.org", &format!("Passing{round}"), &json!({}))).accepted();
        }
        done.store(true, Ordering::Relaxed);
    });
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn registers_five_thousand_versions_that_differ_and_a_thousand_that_do_not() {
    let cluster = Cluster::with_crds(&[BINDING_CRD]);
    let group = |index| format!("service{index}.some-large-provider.example.com");
    at_once(2, |half| {
        for index in (1 + half..=100).step_by(2) {
            let mut wide = crd(&group(index), "Gadget", &json!({"colour": {"type": "string"}}));
            let narrow = crd("", "", &json!({}))["spec"]["versions"][0].take();
            let same = wide["spec"]["versions"][0].clone();
            for number in 1..=60 {
                let mut version = if number <= 50 { narrow.clone() } else { same.clone() };
                (version["name"], version["storage"]) = (format!("v{index}0alpha{number}").into(), false.into());
                wide["spec"]["versions"].as_array_mut().unwrap().push(version);
            }
            cluster.create(&wide).accepted();
        }
    });
    cluster.wait_for_crds();
    let server = Server::beside(&cluster, "");

    let gadget = |version| object(&format!("{}/{version}", group(99)), "Gadget", "g", json!({"colour": "red"}));
    cluster.create(&gadget("v1")).accepted();
    with_retries(|| cluster.patch(&gadget("v990alpha50"), "", &json!({})))
        .warned(&["spec.colour", "The field was restored."]);
    // It matches a rule of both entries, and is sent for one.
    let calls = server.metric(&["requests_total", "validate"]);
    cluster.create(&applied(object("services.cloud.sap.com/v1", "ServiceBinding", "b", json!({})))).untouched();
    assert_eq!(server.metric(&["requests_total", "validate"]), calls + 1);
    let registered = || cluster.registration("validating").accepted().to_string();
    eventually("the validating webhooks know the CRDs too", || registered().contains(&group(99)));
    // Its size follows the number of groups. One whole list of the versions would take more than this.
    assert!(registered().len() < 300_000, "{} bytes", registered().len());
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn the_harness_takes_neither_a_quiet_patch_nor_a_dead_webhook_for_untouched() {
    let cluster = Cluster::with_crds(&[WIDGET_CRD]);
    let mut server = Server::beside(&cluster, "");
    let complaint = |answer: Answer| {
        let panic = std::panic::catch_unwind(|| answer.untouched()).unwrap_err();
        panic.downcast_ref::<String>().cloned().or(panic.downcast_ref::<&str>().map(ToString::to_string)).unwrap()
    };
    assert_contains(&complaint(cluster.create_as(OPERATOR, &labelled_secret("s"))), &["a webhook changed it"]);
    server.process.kill();
    assert_contains(&complaint(cluster.create(&bad_widget("w"))), &["a webhook did not answer"]);
}
