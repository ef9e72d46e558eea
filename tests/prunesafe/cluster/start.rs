//! A server that is ready before it has listed all CRDs, and the calls that it is spared.

use serde_json::json;

use crate::support::*;

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn among_many_crds_it_checks_before_their_list_has_come_and_narrows_no_registration() {
    let cluster = Cluster::with_crds(&[BINDING_CRD]);
    for number in 0..101 {
        cluster.create(&crd(&format!("group{number}.example.org"), "Gadget", &json!({}))).accepted();
    }
    cluster.create(&binding("v1", "b")).accepted();
    let kubeconfig = withholding(&cluster, "customresourcedefinitions?&limit=3");
    let touch =
        || cluster.patch(&binding("v1alpha1", "b"), "", &json!({"spec": {"secretName": free_port().to_string()}}));
    let mut early = Server::attached(prunesafe(), &cluster, &kubeconfig, "");
    assert_eq!(early.metric(&["schemas_loaded"]), 0);
    // The API server is still busy with the new CRDs, so the first look-up may miss its deadline.
    let dropping = applied(binding("v1alpha1", "dropped"));
    eventually("a look-up has come in time", || cluster.dry_run(&dropping).status != 201);
    cluster.create(&dropping).denied(&["The field exists in v1"]);
    with_retries(touch).warned(&["The field was restored."]);
    assert_eq!(cluster.fetch(&binding("v1", "b"))["spec"][FIELD], "platform");
    early.process.kill();

    let mut complete = Server::beside(&cluster, "");
    let has_gate = || cluster.registration("validating").body.to_string().contains("erasure-gate");
    eventually("the registration is complete", has_gate);
    complete.process.kill();
    let mut command = prunesafe();
    command.args([
        "serve",
        "--register-url=https://127.0.0.1:1",
        "--listen=127.0.0.1:0",
        "--admin-listen=127.0.0.1:0",
        "--log-level=debug",
    ]);
    let mut successor =
        Process::start(command.arg("--kubeconfig").arg(&kubeconfig), &cluster.dir.path().join("successor.log"));
    let log = cluster.dir.path().join("successor.log");
    successor.wait_until("it has been at the registration", || read(&log).contains("wrote the registration"));
    assert!(has_gate());
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn writes_that_no_rule_could_act_on_cause_no_call() {
    let cluster = Cluster::with_crds(&[BINDING_CRD]);
    let owned = with_owner(labelled_secret("owned"), "example.com/v1");
    cluster.create_as(OPERATOR, &owned).accepted();
    let server = Server::beside(&cluster, "");
    let (before, note) = (server.metric(&["requests_total"]), json!({"metadata": {"annotations": {"a": "b"}}}));
    cluster.apply(ARGO_CD, &labelled_secret("from-git")).untouched();
    cluster.operator_patches(&owned, &note).untouched();
    cluster.patch(&cluster.crd("servicebindings.services.cloud.sap.com"), "", &note).untouched();
    assert_eq!(server.metric(&["requests_total"]), before);
    cluster.operator_patches(&owned, &json!({"metadata": {"ownerReferences": null}})).quietly_patched();
}
