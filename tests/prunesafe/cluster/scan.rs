//! `scan`, and `check --cluster`.

use serde_json::{Value, json};

use crate::support::*;

fn findings(report: &Value) -> Vec<String> {
    findings_as(report, &["rule", "action", "name", "path"])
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
        findings(&all.report()),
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
    assert_eq!(findings(&checked.report()), ["unknown-field deny vault-binding spec.serviceInstanceNamespace"]);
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
        run(scan.env("KUBECONFIG", cluster.kubeconfig())).report()
    };
    assert_eq!(findings(&scan("intercept: {groups: [example.org]}")), [""; 0]);
    let report = scan("intercept: {groups: [example.com]}");
    assert_eq!(findings(&report), ["unknown-field warn planned metadata.managedFields"]);
    assert_contains(&report.to_string(), &["before 2.33 destroys and recreates it"]);
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn says_what_new_crds_would_break() {
    let file = |name: &str| format!("tests/fights/crd-upgrade/{name}.yaml");
    let cluster = Cluster::with_crds(&[file("old")]);
    cluster.kubectl(&["apply", "-n=default", "-f", &file("widget")]).succeeded();
    cluster.create(&widget("v1", "plain", json!({"region": "us", "tier": "gold"}))).accepted();
    let messages = |file: &str| {
        findings_as(
            &run(cluster.prunesafe().args(["scan", "-o=json", "--crds", file])).report(),
            &["action", "message"],
        )
    };

    assert_eq!(messages(&file("old")), [""; 0]);
    assert_eq!(messages(BINDING_CRD), [""; 0]);
    assert_eq!(
        messages(&file("new-drops-field")),
        ["deny this update removes spec.region, which is set in 2 stored objects (default/w, shop/plain)."]
    );
    assert_eq!(
        messages(&file("new-tightens")),
        [
            "deny after this update, spec.owner is required. That rule is broken by 2 stored objects (default/w, shop/plain).",
            "deny after this update, spec.size must be an integer. That rule is broken by 1 stored object (default/w).",
            "deny after this update, spec.tier must be one of \"gold\". That rule is broken by 1 stored object (default/w).",
        ]
    );
    let unserved =
        "warn this update stops serving v1beta1, which was used to apply or write 1 stored object (default/w).";
    assert_eq!(messages(&file("new-unserves-version")), [unserved]);

    let global = |fields| merged(crd("example.org", "Gadget", &fields), &json!({"spec": {"scope": "Cluster"}}));
    cluster.create(&global(json!({"size": {"type": "string"}}))).accepted();
    cluster.wait_for_crds();
    let in_namespace =
        run_with_input(cluster.prunesafe().args(["scan", "-n=shop", "--crds=-"]), global(json!({})).to_string());
    assert_contains(
        &in_namespace.stdout,
        &["removes spec.size, which stored objects may use. None of the objects was checked."],
    );

    let crd = cluster.crd("widgets.example.com");
    cluster.patch(&crd, "/status", &json!({"status": {"storedVersions": ["v1beta1", "v1"]}})).accepted();
    assert_contains(
        &messages(&file("new-unserves-version"))[1],
        &["stops serving v1beta1, which is in status.storedVersions"],
    );
    let only_v1 = merged(crd.clone(), &json!({"spec": {"versions": [crd["spec"]["versions"][1]]}}));
    let path = write(&cluster.dir, "only-v1.json", only_v1.to_string());
    assert_contains(
        &messages(path.to_str().unwrap())[1],
        &["removes v1beta1", "the API server will refuse the update"],
    );
    assert_contains(&cluster.kubectl_with(&["apply", "--dry-run=server"], &only_v1).stderr, &["storedVersions"]);
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn foresees_the_refusal_of_an_unchanged_helm_upgrade() {
    let cluster = Cluster::with_crds(&[BINDING_CRD]);
    let upgrade = || super::helm::deploy(&cluster, "shop", &[("templates/b.yaml", &binding("v1alpha1", "b"))]);
    upgrade().succeeded();
    let scan = |flags: &[&str]| run(cluster.prunesafe().arg("scan").args(flags));
    assert_contains(&scan(&[]).succeeded(), &["no findings"]);

    let found = scan(&["--helm"]);
    assert_eq!(found.code, Some(1));
    assert_contains(&found.stdout, &[FIELD, "shop/templates/b.yaml, deployed by Release shop/shop"]);
    let _server = Server::beside(&cluster, "");
    upgrade().failed_with(&[FIELD]);
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn selects_as_kubectl_does_finds_fights_and_fails_without_rights() {
    let cluster = Cluster::with_crds(&[WIDGET_CRD]);
    let scan = |flags: &[&str]| run(cluster.prunesafe().arg("scan").args(flags));
    for case in ["replicas-and-hpa", "aggregated-role-rules"] {
        cluster.kubectl(&["apply", "-n=default", "-f", &format!("tests/fights/{case}.yaml")]).succeeded();
    }
    let typo = merged(widget("v1", "typo", json!({"sizee": "l"})), &json!({"metadata": {"labels": {"team": "a"}}}));
    cluster.create(&applied(typo)).accepted();
    let [replicas, rules, typo] =
        ["field-fight warn web spec.replicas", "field-fight warn shop-all rules", "unknown-field deny typo spec.sizee"];
    for (flags, expected) in [
        (&["-A", "-n=shop"][..], &[replicas, rules, typo][..]),
        (&["-n=shop", "-n=default", "-n=shop"], &[replicas, typo]),
        (&["-l", "team in (a, b)"], &[typo]),
    ] {
        let mut found = findings(&scan(&[flags, &["-o=json"]].concat()).report());
        found.sort_by_key(|finding| expected.iter().position(|it| it == finding));
        assert_eq!(found, expected, "{flags:?}");
    }
    scan(&["-l", "team in"]).failed_with(&["bad --selector"]);

    let sarif = scan(&["-n=shop", "-o=sarif"]).json();
    assert_eq!(
        sarif["runs"][0]["results"][0]["locations"][0]["physicalLocation"],
        json!({"artifactLocation": {"uri": "cluster/shop/Widget/typo"}, "region": {"startLine": 1, "startColumn": 1}})
    );

    let assert_falls_short = |flags: &[&str], reason: &str| {
        let ran = scan(&[&["--as", NOBODY], flags].concat());
        assert!(ran.code == Some(2) && ran.stdout.contains(reason), "{ran:?}");
    };
    assert_falls_short(&[], "the CRDs could not be listed");
    cluster.grant(NOBODY, &["crds"]);
    assert_falls_short(&[], "no kind of object could be listed");
    assert_falls_short(&["--helm"], "Helm's releases could not be listed");
    assert_falls_short(&["--crds", WIDGET_CRD], "widgets.example.com could not be listed");
}

/// Neither the field nor the kind is in Kubernetes 1.34, and the schemas that prunesafe carries have both.
#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn check_checks_built_in_kinds_by_the_clusters_schemas_and_the_docs_command_saves_its_crds() {
    let cluster = Cluster::with_crds(&[BINDING_CRD]);
    let volume = json!({"name": "v", "projected": {"sources": [{"podCertificate":
        {"signerName": "example.com/a", "keyType": "ED25519", "userAnnotations": {"example.com/a": "b"}}}]}});
    let pod = object("v1", "Pod", "p", json!({"containers": [{"name": "a", "image": "a"}], "volumes": [volume]}));
    let policy = object("admissionregistration.k8s.io/v1", "MutatingAdmissionPolicy", "m", json!({}));
    let check = |flags: &[&str], input: String| {
        findings_as(
            &run_with_input(cluster.prunesafe().args(["check", "-", "-o=json"]).args(flags), input).report(),
            &["name"],
        )
    };
    assert_eq!(check(&[], format!("{pod}\n{policy}")), [""; 0]);
    assert_eq!(check(&["--cluster"], format!("{pod}\n{policy}")), ["p", "m"]);

    let manual = read("docs/schemas.md");
    let (command, _) =
        manual.split('`').find(|code| code.starts_with("kubectl get crds")).unwrap().split_once('>').unwrap();
    let saved = write(&cluster.dir, "crds.yaml", cluster.shell(command).succeeded());
    assert_eq!(check(&["--crds", saved.to_str().unwrap()], binding("v1alpha1", "b").to_string()), ["b"]);
}
