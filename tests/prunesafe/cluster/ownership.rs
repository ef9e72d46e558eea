//! Server-side apply, whose record of owners must stay usable after our writes.

use serde_json::{Value, json};

use crate::support::*;

fn without_field(version: &str, name: &str) -> Value {
    object(
        &format!("services.cloud.sap.com/{version}"),
        "ServiceBinding",
        name,
        json!({"serviceInstanceName": "vault"}),
    )
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn the_owner_can_remove_and_set_the_field_after_a_repair() {
    let cluster = Cluster::with_crds(&[BINDING_CRD]);
    let _server = Server::beside(&cluster, "");
    let field_of = |name| cluster.fetch(&binding("v1", name))["spec"][FIELD].take();
    for (name, removing_version) in [("through-v1", "v1"), ("through-old", "v1alpha1")] {
        cluster.apply("owner", &binding("v1", name)).accepted();
        let mut others = without_field("v1alpha1", name);
        others["spec"] = json!({"secretName": "theirs"});
        cluster.apply("other", &others).warned(&["The field was restored."]);
        for value in ["a", "b"] {
            cluster
                .patch(&others, "", &json!({"metadata": {"labels": {value: value}}}))
                .warned(&["The field was restored."]);
        }

        cluster.apply("owner", &without_field(removing_version, name)).accepted();
        assert_eq!(field_of(name), Value::Null, "{name}");
        let again = cluster.apply("owner", &binding("v1", name)).accepted();
        assert_eq!(again["spec"], json!({"serviceInstanceName": "vault", "secretName": "theirs", FIELD: "platform"}));
        let entries = again["metadata"]["managedFields"].as_array().unwrap();
        let labeller = entries.iter().find(|entry| entry["manager"] == ADMIN).unwrap();
        assert_eq!(labeller["fieldsV1"]["f:metadata"]["f:labels"], json!({".": {}, "f:a": {}, "f:b": {}}));
    }

    cluster.apply("owner", &binding("v1", "shared")).accepted();
    cluster.apply("co-owner", &binding("v1", "shared")).accepted();
    cluster.apply("owner", &without_field("v1alpha1", "shared")).warned(&["The field was restored."]);
    assert_eq!(field_of("shared"), "platform");
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn the_documented_ways_out_work_where_no_webhook_can_help() {
    let cluster = Cluster::with_crds(&[BINDING_CRD]);
    let as_documented = |part: &str| cluster.shell(&documented(part)).succeeded();
    let stored = binding("v1", "vault-binding");
    cluster.apply("operator", &without_field("v1alpha1", "vault-binding")).accepted();
    assert_contains(cluster.apply("owner", &stored).message(), &["field not declared in schema"]);
    as_documented(r#""managedFields":[{}]"#);
    assert_eq!(cluster.apply("owner", &stored).accepted()["spec"], stored["spec"]);
    as_documented(&format!("\"{FIELD}\":null"));
    assert_eq!(cluster.fetch(&stored)["spec"][FIELD], Value::Null);
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn a_crd_is_handed_back_even_if_an_earlier_process_stopped_halfway() {
    let cluster = Cluster::with_crds(&[BINDING_CRD]);
    let upgrade =
        |field: &str| cluster.apply("owner", &crd("example.com", "Gadget", &json!({field: {"type": "string"}})));
    let stop_after_first_write = || {
        let change = r#"-p=[{"op":"add","path":"/spec/versions/0/schema/openAPIV3Schema/description","value":"x"}]"#;
        cluster
            .kubectl(&["patch", "crd/gadgets.example.com", "--type=json", "--field-manager=prunesafe", change])
            .succeeded();
        assert_contains(upgrade("blocked").message(), &[r#"conflict with "prunesafe""#]);
    };
    upgrade("first").accepted();

    stop_after_first_write();
    let restored = run(prunesafe().args(["restore-crds", "--kubeconfig"]).arg(cluster.kubeconfig())).succeeded();
    assert_eq!(restored.trim(), "Restored gadgets.example.com.");
    upgrade("second").accepted();

    for config in ["", "intercept: {groups: [example.com]}"] {
        stop_after_first_write();
        let mut server = Server::beside(&cluster, config);
        eventually("the owner can upgrade the CRD", || upgrade("third").status == 200);
        server.stop();
    }
}
