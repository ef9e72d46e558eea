//! `scan`, and `check --cluster`.

use serde_json::{Value, json};

use crate::support::*;

fn findings(report: &Value) -> Vec<String> {
    let brief =
        |finding: &Value| ["rule", "action", "name", "path"].map(|key| finding[key].as_str().unwrap()).join(" ");
    report["findings"].as_array().unwrap().iter().map(brief).collect()
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn finds_planted_problems_changes_nothing_and_goes_on_where_it_may_not_read() {
    let cluster = Cluster::with_crds(&[BINDING_CRD]);
    cluster.create(&crd("bus.example.org", "Namespace", &json!({}))).accepted();
    cluster.wait_for_crds();
    cluster.kubectl(&["create", "serviceaccount", "importer"]).succeeded();
    for index in 0..120 {
        cluster.create_as(ARGO_CD, &labelled_secret(&format!("from-git-{index}"))).accepted();
    }
    for planted in [
        labelled_secret("on-the-second-page"),
        applied(binding("v1alpha1", "dropped")),
        binding("v1", "at-risk"),
        object("services.cloud.sap.com/v1", "ServiceBinding", "typed", json!({"parameters": {"password": "hunter2"}})),
        object("bus.example.org/v1", "Namespace", "shop", json!({})),
        role_binding("RoleBinding", "left-behind", "importer", "system"),
    ] {
        cluster.create_as(OPERATOR, &planted).accepted();
    }
    let scan = |user, flags: &[&str]| {
        run(prunesafe().args(["scan", "--kubeconfig"]).arg(cluster.kubeconfig_for(user, user)).args(flags))
    };

    // Enough to scan, and no right to write.
    let grant = |name, resources| {
        cluster.kubectl(&["create", "clusterrole", name, "--verb=list", "--resource", resources]).succeeded();
        cluster.kubectl(&["create", "clusterrolebinding", name, "--clusterrole", name, "--user", NOBODY]).succeeded();
    };
    grant("some", "crds,servicebindings");
    eventually("the grant has taken effect", || findings(&scan(NOBODY, &["-o=json"]).json()).len() == 3);
    assert_contains(
        &scan(NOBODY, &[]).stdout,
        &["Could not read secrets: listing it is forbidden.", "--> namespace shop"],
    );

    grant("rest", "*.*");
    eventually("the grant has taken effect", || {
        scan(NOBODY, &["-o=json"]).json()["summary"]["unreadable"] == json!({})
    });
    let all = scan(NOBODY, &["-o=json"]);
    assert_eq!(
        findings(&all.json()),
        [
            "reserved-label patch on-the-second-page metadata.labels.app.kubernetes.io/instance",
            "rbac-subject warn left-behind subjects[0].namespace",
            "kind-collision warn shop metadata.name",
            "version-loss warn at-risk spec.serviceInstanceNamespace",
            "unknown-field deny dropped spec.serviceInstanceNamespace",
            "inline-secret warn typed spec.parameters.password",
        ]
    );
    assert!(all.code == Some(1) && !all.stdout.contains("hunter2"));
    assert_contains(&scan(ADMIN, &["--namespace=default"]).succeeded(), &["no findings"]);
    scan(ADMIN, &["--namespace=shpo"]).failed_with(&["there is no namespace shpo"]);
    assert_eq!(scan("stranger", &[]).code, Some(2));

    let checked = run(prunesafe()
        .args(["check", "--cluster", "-o=json", "examples/manifests"])
        .env("KUBECONFIG", cluster.kubeconfig()));
    assert_eq!(findings(&checked.json()), ["unknown-field deny vault-binding spec.serviceInstanceNamespace"]);
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn warns_of_terraforms_objects_in_a_group_that_is_to_be_intercepted() {
    let cluster = Cluster::with_crds(&[WIDGET_CRD]);
    for (manager, name) in [("Terraform", "planned"), ("kubectl", "applied")] {
        cluster.apply(manager, &widget("v1", name, json!({"size": "l"}))).accepted();
    }
    let scan = |config: &str| {
        let mut scan = prunesafe();
        scan.args(["scan", "-o=json", "--config"]).arg(write(&cluster.dir, "config.yaml", config));
        run(scan.env("KUBECONFIG", cluster.kubeconfig())).json()
    };
    assert_eq!(findings(&scan("intercept: {groups: [example.org]}")), [""; 0]);
    let report = scan("intercept: {groups: [example.com]}");
    assert_eq!(findings(&report), ["unknown-field warn planned metadata.managedFields"]);
    assert_contains(&report.to_string(), &["before 2.33 destroys and recreates it"]);
}
