use std::path::PathBuf;

use serde_json::{Value, json};

use crate::support::*;

/// A chart with these files, in place of any earlier one.
pub fn chart(cluster: &Cluster, files: &[(&str, &Value)]) -> PathBuf {
    let folder = cluster.dir.path().join("shop");
    _ = std::fs::remove_dir_all(&folder);
    write(&folder, "Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0}");
    for (name, manifest) in files {
        // Without the comment Helm would take the whole rendered stream for JSON.
        write(&folder, name, format!("# {name}\n{manifest:#}"));
    }
    folder
}

pub fn deploy(cluster: &Cluster, release: &str, files: &[(&str, &Value)]) -> Ran {
    run(cluster.client("helm3").args(["upgrade", "--install", release]).arg(chart(cluster, files)))
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn rejects_a_bad_release_before_anything_is_applied_and_lets_the_way_back_pass() {
    let cluster = Cluster::with_crds(&[BINDING_CRD]);
    let helm = |arguments: &[&str]| run(cluster.client("helm3").args(arguments));
    let (bad, good) = (binding("v1alpha1", "vault"), binding("v1", "vault"));
    deploy(&cluster, "legacy", &[("templates/b.yaml", &binding("v1alpha1", "legacy"))]).succeeded();
    let _server = Server::beside(&cluster, "");
    let settings =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings", "namespace": "shop"}});

    deploy(&cluster, "shop", &[("templates/settings.yaml", &settings), ("templates/binding.yaml", &bad)]).failed_with(
        &[
            "shop/templates/binding.yaml: ServiceBinding \"vault\": spec.serviceInstanceNamespace is not in",
            "set apiVersion to services.cloud.sap.com/v1.",
        ],
    );
    assert_eq!(cluster.get(&Cluster::path_of(&settings)).status, 404);
    helm(&["history", "shop"]).failed_with(&["not found"]);

    deploy(&cluster, "shop", &[("templates/binding.yaml", &good)]).succeeded();
    let mut hook = binding("v1alpha1", "hook");
    hook["metadata"]["annotations"] = json!({"helm.sh/hook": "pre-upgrade"});
    deploy(&cluster, "shop", &[("templates/hook.yaml", &hook)])
        .failed_with(&["shop/templates/hook.yaml: ServiceBinding \"hook\""]);
    assert_eq!(helm(&["history", "shop", "-o=json"]).json().as_array().unwrap().len(), 1);

    deploy(&cluster, "legacy", &[("templates/b.yaml", &binding("v1", "legacy"))]).succeeded();
    helm(&["rollback", "legacy", "1"]).succeeded();
    helm(&["uninstall", "legacy"]).succeeded();

    let unreadable = json!({"apiVersion": "v1", "kind": "Secret", "type": "helm.sh/release.v1", "stringData": {"release": "junk"},
                            "metadata": {"name": "junk", "namespace": "shop", "labels": {"status": "pending-install"}}});
    cluster.create(&unreadable).warned(&["the Helm release was not checked"]);
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn counts_the_crds_that_a_release_brings() {
    let cluster = Cluster::with_crds(&[WIDGET_CRD]);
    let _server = Server::beside(&cluster, "");
    let string = json!({"type": "string"});
    let thing = |kind, spec| object("example.org/v1", kind, "one", spec);

    let gadgets = crd("example.org", "Gadget", &json!({"colour": string}));
    deploy(
        &cluster,
        "gadgets",
        &[("crds/g.yaml", &gadgets), ("templates/g.yaml", &thing("Gadget", json!({"color": "red"})))],
    )
    .failed_with(&["Did you mean spec.colour?"]);

    deploy(&cluster, "gizmos", &[("templates/crd.yaml", &crd("example.org", "Gizmo", &json!({"size": string})))])
        .succeeded();
    cluster.wait_for_crds();
    let (wider, coloured) =
        (crd("example.org", "Gizmo", &json!({"colour": string})), thing("Gizmo", json!({"colour": "red"})));
    deploy(&cluster, "gizmos", &[("templates/g.yaml", &coloured)])
        .failed_with(&["spec.colour is not in", "Helm never upgrades a chart's crds/"]);
    deploy(&cluster, "gizmos", &[("templates/crd.yaml", &wider), ("templates/g.yaml", &coloured)]).succeeded();
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn runs_the_other_rules_inside_a_release() {
    let cluster = Cluster::with_crds(&[BINDING_CRD]);
    cluster.create(&crd("bus.example.org", "Namespace", &json!({}))).accepted();
    cluster.wait_for_crds();
    let _server = Server::beside(&cluster, "rules: {kind-collision: {mode: deny}, inline-secret: {mode: deny}}");
    let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "importer"}});
    let with_password =
        object("services.cloud.sap.com/v1", "ServiceBinding", "b", json!({"parameters": {"password": "hunter2"}}));
    let renamed = json!({"apiVersion": "bus.example.org/v1", "kind": "Namespace", "metadata": {"name": "shop"}});

    let refused = deploy(
        &cluster,
        "shop",
        &[
            ("templates/account.yaml", &account),
            ("templates/placeholder.yaml", &role_binding("RoleBinding", "a", "importer", "$(NS)")),
            ("templates/left-behind.yaml", &role_binding("RoleBinding", "b", "importer", "system")),
            ("templates/password.yaml", &with_password),
            ("templates/bus.yaml", &renamed),
        ],
    );
    refused.failed_with(&[
        "placeholder.yaml: RoleBinding",
        "left-behind.yaml: RoleBinding",
        "set the namespace to shop",
        "password.yaml",
        "bus.yaml",
    ]);
    assert!(!refused.stderr.contains("hunter2"));

    let fine = deploy(
        &cluster,
        "shop",
        &[
            ("templates/account.yaml", &account),
            ("templates/b.yaml", &role_binding("RoleBinding", "b", "importer", "shop")),
        ],
    );
    assert!(!fine.stderr.contains("prunesafe"), "{fine:?}");
    fine.succeeded();
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn checks_a_release_in_the_namespace_that_it_deploys_to() {
    let cluster = Cluster::with_crds(&[BINDING_CRD]);
    let _server = Server::beside(&cluster, "exemptNamespaces: [legacy]");
    // As Flux stores it: in `shop`, beside its HelmRelease, whatever the target is.
    let store = |namespace: &str, manifests: &[&Value]| {
        let manifest: Vec<_> = manifests.iter().map(ToString::to_string).collect();
        cluster.dry_run(&pending_release("web", &json!({"namespace": namespace, "manifest": manifest.join("\n---\n")})))
    };
    let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "web"}});
    store("target", &[&account, &role_binding("ClusterRoleBinding", "b", "web", "target")]).untouched();
    store("target", &[&account, &role_binding("ClusterRoleBinding", "b", "web", "shop")]).warned(&["is in \"target\""]);

    let mut bad = binding("v1alpha1", "b");
    bad["metadata"]["namespace"].take();
    store("legacy", &[&bad]).untouched();
    store("target", &[&bad]).denied(&[FIELD]);
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn helm_4_still_loses_a_field_in_helm_3s_release_and_a_dry_run_does_not_tell() {
    let cluster = Cluster::with_crds(&[BINDING_CRD]);
    let upgrade = |release: &str, flags: &[&str]| {
        let chart = chart(&cluster, &[("templates/b.yaml", &binding("v1alpha1", release))]);
        run(cluster.client("helm4").args(["upgrade", release]).arg(chart).args(flags))
    };
    for release in ["bare", "guarded"] {
        let without_field = object("services.cloud.sap.com/v1alpha1", "ServiceBinding", release, json!({}));
        deploy(&cluster, release, &[("templates/b.yaml", &without_field)]).succeeded();
    }
    upgrade("bare", &[]).succeeded();
    assert_eq!(cluster.fetch(&binding("v1", "bare"))["spec"][FIELD], Value::Null);

    let _server = Server::beside(&cluster, "");
    upgrade("guarded", &["--dry-run=server"]).succeeded();
    upgrade("guarded", &[]).failed_with(&["The field exists in v1"]);
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn warns_of_a_value_that_the_chart_never_reads_unless_a_subchart_may() {
    let cluster = Cluster::with_crds(&[WIDGET_CRD]);
    let _server = Server::beside(&cluster, "");
    let settings = core("ConfigMap", "settings", &json!({"data": {"send": "{{ .Values.telemetry.enabled }}"}}));
    let subchart = json!({"apiVersion": "v2", "name": "db", "version": "1.0.0"});
    let folder = chart(
        &cluster,
        &[
            ("templates/settings.yaml", &settings),
            ("values.yaml", &json!({"telemetry": {"enabled": true}})),
            ("charts/db/Chart.yaml", &subchart),
            ("charts/db/templates/c.yaml", &core("ConfigMap", "db", &json!({"data": {"a": "x{{ .Values.size }}"}}))),
        ],
    );
    for helm in ["helm3", "helm4"] {
        let values = "--set=telemetry.enable=hunter2,db.size=2";
        let ran = run(cluster.client(helm).args(["upgrade", "--install", "shop", values]).arg(&folder));
        assert_contains(
            &ran.stderr,
            &["the chart shop never reads the value telemetry.enable", "Did you mean telemetry.enabled?"],
        );
        assert!(ran.code == Some(0) && !ran.stderr.contains("hunter2") && !ran.stderr.contains("value db"), "{ran:?}");
    }
    cluster.wait_for_event("Warned", &["never reads the value telemetry.enable"]);
    let report = run(cluster.prunesafe().args(["scan", "--helm", "-o=json"])).report();
    assert_eq!(findings_as(&report, &["rule", "action", "name", "path"]), ["unused-value warn shop telemetry.enable"]);
}
