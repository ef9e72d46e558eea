use serde_json::{Value, json};

use crate::support::*;

const INTERCEPT: &str = "intercept: {groups: [example.com]}";
const WIDGETS: &str = "widgets.example.com";

pub fn is_open(cluster: &Cluster, name: &str) -> bool {
    cluster.crd(name).to_string().contains("prunesafe.dev/open")
}

fn wait_until_intercepted(cluster: &Cluster) {
    eventually("a raw POST is judged", || cluster.dry_run(&widget("v1", "probe", json!({"typo": 1}))).status == 400);
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn opens_crds_of_any_age_and_restores_them_exactly() {
    let cluster = Cluster::with_crds(&[BINDING_CRD]);
    let apply_widgets = || cluster.kubectl(&["apply", "--server-side", "-f", WIDGET_CRD]).succeeded();
    apply_widgets();
    let original = cluster.crd(WIDGETS);
    let mut server = Server::beside(&cluster, INTERCEPT);
    wait_until_intercepted(&cluster);
    assert!(!is_open(&cluster, "servicebindings.services.cloud.sap.com"));

    // The owner's next apply neither conflicts with us nor closes the CRD.
    eventually("the schema is its owner's again", || {
        cluster.kubectl(&["apply", "--server-side", "-f", WIDGET_CRD]).code == Some(0)
    });
    assert!(is_open(&cluster, WIDGETS));
    let later = crd("example.com", "Gadget", &json!({"options": {"type": "object", "title": "Options"}}));
    assert!(cluster.create(&later).untouched().to_string().contains("prunesafe.dev/open: Options"));

    let ignored = read("docs/interception.md")
        .lines()
        .find_map(|line| line.trim().strip_prefix("- .spec.versions").map(|rest| format!("del(.spec.versions{rest})")))
        .unwrap();
    let as_argo_cd_compares =
        |crd: &Value| run_with_input(tool("jq").args(["-S", &ignored]), crd.to_string()).succeeded();
    assert_eq!(as_argo_cd_compares(&cluster.crd(WIDGETS)), as_argo_cd_compares(&original));

    server.reconfigure("");
    eventually("the CRDs are restored", || !is_open(&cluster, WIDGETS) && !is_open(&cluster, "gadgets.example.com"));
    assert_eq!(cluster.crd(WIDGETS), original);
    assert_eq!(cluster.crd("gadgets.example.com")["spec"]["versions"], later["spec"]["versions"]);

    server.reconfigure(INTERCEPT);
    wait_until_intercepted(&cluster);
    server.stop();
    assert_eq!(cluster.crd(WIDGETS), original);
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn leaves_unchanged_fields_alone_and_fails_closed() {
    let cluster = Cluster::with_crds(&[WIDGET_CRD]);
    let mut server = Server::beside(&cluster, INTERCEPT);
    wait_until_intercepted(&cluster);
    let stored =
        cluster.create(&widget("v1", "w", json!({"region": "eu", "parts": [{"name": "a", "weight": 1}]}))).untouched();
    let old = widget("v1alpha1", "w", Value::Null);

    cluster.patch(&old, "", &json!({"spec": {"size": "l"}})).untouched();
    cluster.patch(&old, "/status", &json!({"status": {"phase": "up"}})).untouched();
    cluster.patch(&old, "", &json!({"spec": {"region": "us"}})).denied(&["spec.region is not in example.com/v1alpha1"]);
    cluster
        .patch(&old, "", &json!({"spec": {"parts": [{"name": "first"}, {"name": "a"}]}}))
        .warned(&["It was restored."]);
    assert_eq!(cluster.fetch(&stored)["spec"]["parts"][1], json!({"name": "a", "weight": 1}));
    cluster
        .patch(&stored, "/status", &json!({"status": {"fromANewerOperator": 1}}))
        .warned(&["status.fromANewerOperator"]);

    server.reconfigure(&format!("{INTERCEPT}\nrules: {{unknown-field: {{mode: patch}}}}"));
    let kept = cluster.create(&widget("v1", "kept", json!({"typo": 1}))).warned(&["spec.typo"]);
    assert_eq!(
        (&kept["spec"]["typo"], &kept["metadata"]["annotations"]["prunesafe.dev/dropped-fields"]),
        (&Value::Null, &json!(r#"{"spec.typo":1}"#))
    );

    server.process.kill();
    assert_contains(
        cluster.create(&widget("v1", "unjudged", json!({}))).message(),
        &["failed calling webhook", "intercepted.prunesafe.dev"],
    );
    cluster.create_as(OPERATOR, &labelled_secret("other-groups-fail-open")).accepted();
    let restored = run(prunesafe().args(["restore-crds", "--kubeconfig"]).arg(cluster.kubeconfig())).succeeded();
    assert_eq!((restored.trim(), is_open(&cluster, WIDGETS)), ("Restored widgets.example.com.", false));
}
