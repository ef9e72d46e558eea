//! `check --cluster`: what only the cluster can tell.

use serde_json::{Value, json};

use crate::support::*;

fn checked(cluster: &Cluster, manifests: &[&Value], flags: &[&str]) -> Value {
    let stream: Vec<_> = manifests.iter().map(ToString::to_string).collect();
    let ran = run_with_input(
        cluster.prunesafe().args(["check", "-", "--cluster", "-o=json"]).args(flags),
        stream.join("\n---\n"),
    );
    assert!(!ran.stdout.contains("hunter"), "{ran:?}");
    ran.report()
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn what_the_cluster_would_refuse_or_clear_is_a_finding_and_nothing_is_changed() {
    let cluster = Cluster::with_crds(&[WIDGET_CRD]);
    cluster.kubectl_with(&["apply"], &job("once", "hunter1")).succeeded();
    let nightly =
        json!({"schedule": "@daily", "timeZone": "Europe/Hunter2", "jobTemplate": {"spec": job("a", "a")["spec"]}});
    let homeless = merged(core("ConfigMap", "c", &json!({})), &json!({"metadata": {"namespace": "absent"}}));
    let gated = deployment("gated", &json!({"lifecycle": {"stopSignal": "SIGTERM"}}));
    let fine = deployment("fine", &json!({}));
    let report = checked(
        &cluster,
        &[&job("once", "hunter2"), &object("batch/v1", "CronJob", "nightly", nightly), &homeless, &gated, &fine],
        &[],
    );
    assert_eq!(
        findings_as(&report, &["name", "rule", "action", "path"]),
        [
            "once invalid-value deny spec.template",
            "nightly invalid-value deny spec.timeZone",
            "c invalid-value deny ",
            "gated cleared-field warn spec.template.spec.containers[0].lifecycle",
        ]
    );
    assert_contains(&findings_as(&report, &["message"]).concat(), &["which is immutable", "no namespace \"absent\""]);
    assert_eq!((&report["findings"][1]["line"], &report["summary"]["objects"]), (&json!(3), &json!(5)));
    assert_eq!(cluster.get(&Cluster::path_of(&fine)).status, 404);
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn what_the_other_manifests_provide_or_the_user_may_not_try_is_counted_and_passes() {
    let cluster = Cluster::with_crds(&[WIDGET_CRD]);
    cluster.kubectl_with(&["apply"], &job("once", "hunter1")).succeeded();
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "new"}});
    let settings = merged(core("ConfigMap", "c", &json!({})), &json!({"metadata": {"namespace": "new"}}));
    let (definition, gadget) =
        (crd("example.org", "Gadget", &json!({})), object("example.org/v1", "Gadget", "g", json!({})));
    let forced = merged(
        job("once", "hunter2"),
        &json!({"metadata": {"annotations": {"kustomize.toolkit.fluxcd.io/force": "enabled"}}}),
    );
    let skipped = |report: &Value| {
        assert_eq!(report["findings"], json!([]));
        report["summary"]["skippedChecks"].to_string()
    };
    let report = checked(&cluster, &[&namespace, &settings, &definition, &gadget, &forced], &[]);
    assert_contains(&skipped(&report), &["the manifest's dry run was ignored\":2"]);

    cluster.kubectl(&["create", "clusterrole", "look", "--verb=get,list", "--resource=crds,jobs"]).succeeded();
    cluster.kubectl(&["create", "clusterrolebinding", "look", "--clusterrole=look", "--user=looker"]).succeeded();
    assert_contains(
        &skipped(&checked(&cluster, &[&job("once", "hunter2")], &["--as=looker"])),
        &["No dry run was possible"],
    );
}
