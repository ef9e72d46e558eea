//! What another pod that reaches the webhook's port can get out of it.

use serde_json::{Value, json};

use super::installed::{fails_closed, wait_until_it_calls, without_a_failed_write};
use super::node::{Node, Pod};
use crate::support::*;

fn post(pod: &Pod, path: &str, review: &Value) -> (u16, String) {
    let response = https().build().unwrap().post(format!("https://{}{path}", pod.webhook)).json(review).send().unwrap();
    (response.status().as_u16(), response.text().unwrap())
}

fn update_of(old: &Value) -> Value {
    let mut review = review(old, "forged");
    (review["request"]["operation"], review["request"]["oldObject"]) = ("UPDATE".into(), old.clone());
    review
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn a_stranger_gets_no_stored_value_and_forges_no_record() {
    let cluster = Cluster::with_crds(&[BINDING_CRD]);
    let (_node, [pod]) = Node::with_defaults(&cluster);
    cluster.create(&binding("v1", "b")).accepted();
    let as_shown = cluster.fetch(&binding("v1alpha1", "b"));
    let (key, denial) = (cluster.key(), review(&applied(binding("v1alpha1", "forged")), "forged"));
    for path in
        ["/mutate", "/validate", &format!("/mutate/{}", "0".repeat(key.len())), &format!("/validate/{}", &key[1..])]
    {
        let (status, text) = post(&pod, path, &update_of(&as_shown));
        assert!(status == 403 && text.contains("answers only the API server"), "{path}: {status} {text}");
    }
    assert_eq!(metric_at(&pod.admin, &["refused_total", "stranger"]), 4);

    // Any writer may have been shown a gate's path in an outage.
    let registration = cluster.registration("validating").accepted();
    let gate = registration["webhooks"].as_array().unwrap().iter().find(|it| it["failurePolicy"] == "Fail").unwrap();
    let gate = gate["clientConfig"]["service"]["path"].as_str().unwrap();
    for path in [gate.to_owned(), gate.replace("validate", "mutate")] {
        for review in [&update_of(&as_shown), &denial] {
            let (status, text) = post(&pod, &path, review);
            assert!(status == 200 && !text.contains("platform") && !text.contains("patchType"), "{path}: {text}");
        }
    }

    // Even with the key, only who has the object already gets its values.
    let keyed = format!("/mutate/{key}");
    for guess in [json!({"metadata": {"uid": "guessed"}}), json!({"spec": {"serviceInstanceName": "guessed"}})] {
        let mut review = update_of(&merged(as_shown.clone(), &guess));
        review["request"]["dryRun"] = true.into();
        review["request"]["userInfo"]["username"] = "insider".into();
        let (status, text) = post(&pod, &keyed, &review);
        assert!(status == 200 && !text.contains("patchType"), "{guess}: {text}");
    }

    // A real write comes last, so its record and its Event show that no other is still on its way.
    cluster.patch(&as_shown, "", &json!({"metadata": {"labels": {"a": "b"}}})).warned(&["The field was restored."]);
    cluster.wait_for_event("Patched", &[]);
    eventually("the write is on the record", || pod.audit_records().iter().any(|it| it["decision"] == "patch"));
    assert!(cluster.events().len() == 1 && !read(pod.audit_file()).contains("forged"));
    assert!(!pod.process.log().contains(&key) && !read(pod.audit_file()).contains(&key));
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn the_key_can_be_changed_under_steady_writers() {
    let cluster = Cluster::with_crds(&[BINDING_CRD]);
    let (_node, pods) = Node::with_defaults::<2>(&cluster);
    // Another replica that had found none either would conflict with its creator, and take its key.
    let configuration = cluster.get("/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/prunesafe");
    let creator = &configuration.accepted()["metadata"]["managedFields"][0];
    assert!(creator["operation"] == "Apply" && creator["manager"] != "prunesafe", "{creator}");
    let old_path = format!("/validate/{}", cluster.key());
    let probe = review(&binding("v1", "probe"), ADMIN);
    assert_eq!(post(&pods[0], &old_path, &probe).0, 200);
    crate::writers::Writers::survive(&cluster, 4, |writers| {
        cluster.shell(&documented("prunesafe.dev/key=")).succeeded();
        for pod in &pods {
            eventually("the old key is refused", || post(pod, &old_path, &probe).0 == 403);
        }
        writers.progress(10);
    });
    // The API server was never turned away.
    assert_eq!(pods.each_ref().map(|pod| metric_at(&pod.admin, &["refused_total", "stranger"])), [1, 1]);
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn a_replica_that_is_cut_off_still_answers_after_the_key_has_changed() {
    let cluster = Cluster::with_crds(&[BINDING_CRD]);
    let node = Node::install(&cluster, "helm4", &json!({"config": fails_closed()}));
    let cut_off = node.start_replicas::<1>();
    wait_until_it_calls(&cluster, &cut_off);
    // The Service does not lead to the other replica, so every call goes to the one that is cut off.
    let other_node = node.beside();
    let _connected = other_node.start_replicas::<1>();
    node.link.cut();

    without_a_failed_write(&cluster, || {
        for _ in 0..2 {
            cluster.shell(&documented("prunesafe.dev/key=")).succeeded();
            let path = format!("/{}.", cluster.key());
            eventually("the new key is in the paths", || {
                ["validating", "mutating"].iter().all(|it| cluster.registration(it).body.to_string().contains(&path))
            });
            wait_until_it_calls(&cluster, &cut_off);
        }
    });
    assert_eq!(metric_at(&cut_off[0].admin, &["refused_total", "stranger"]), 0);
}
