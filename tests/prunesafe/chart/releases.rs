//! Helm releases that are large, costly or slow to check, under the chart's defaults.

use std::time::Duration;

use serde_json::{Value, json};

use super::node::Node;
use crate::cluster::helm::{chart, deploy};
use crate::support::*;

fn network_policy(key: &str) -> Value {
    let ingress = json!([{key: [{"podSelector": {"matchLabels": {"app": "web"}}}]}]);
    object("networking.k8s.io/v1", "NetworkPolicy", "db", json!({"podSelector": {}, "ingress": ingress}))
}

fn release_of(name: &str, manifest: &str) -> Value {
    pending_release(name, &json!({"manifest": manifest}))
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn an_upgrade_is_checked_as_an_install_is_and_a_label_accepts_its_loss() {
    let cluster = Cluster::with_crds(&[BINDING_CRD]);
    let (_node, [pod]) = Node::with_defaults(&cluster);
    let (good, bad) = (network_policy("from"), network_policy("form"));
    let test = merged(binding("v1alpha1", "smoke"), &json!({"metadata": {"annotations": {"helm.sh/hook": "test"}}}));
    let installed = deploy(&cluster, "shop", &[("templates/policy.yaml", &good), ("templates/test.yaml", &test)]);
    assert_contains(&installed.stderr, &["templates/test.yaml", FIELD]);
    installed.succeeded();

    let way_out = "--labels prunesafe.dev/accept=unknown-field_spec.ingress.form";
    deploy(&cluster, "shop", &[("templates/policy.yaml", &bad)])
        .failed_with(&["Did you mean spec.ingress[0].from?", way_out]);
    assert_eq!(cluster.fetch(&good)["spec"]["ingress"], good["spec"]["ingress"]);

    let chart = chart(&cluster, &[("templates/policy.yaml", &bad)]);
    run(cluster.client("helm3").args(["upgrade", "shop"]).arg(chart).args(way_out.split(' '))).succeeded();
    let other = merged(bad.clone(), &json!({"spec": {"policyType": ["Ingress"]}}));
    deploy(&cluster, "shop", &[("templates/policy.yaml", &other)]).failed_with(&["spec.policyType is not in"]);
    eventually("the acceptance is on the record", || {
        pod.audit_records().iter().any(|it| it["findings"][0]["accepted"] == true)
    });
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn advice_costs_a_release_five_reads_at_most_and_never_its_denial() {
    let cluster = Cluster::with_crds(&[BINDING_CRD]);
    at_once(8, |thread| {
        for index in 0..125 {
            let metadata = json!({"name": format!("a{thread}-{index}"), "namespace": "shop"});
            cluster.create(&json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata})).accepted();
        }
    });
    let (node, _pods) = Node::with_defaults::<1>(&cluster);
    let bindings: Vec<_> = (0..200)
        .map(|index| {
            let binding = role_binding(
                "RoleBinding",
                &format!("shop-reader-{index}"),
                &format!("later{index}"),
                &format!("n{index}"),
            );
            (format!("templates/b{index}.yaml"), binding)
        })
        .collect();
    let mut files: Vec<_> = bindings.iter().map(|(name, binding)| (name.as_str(), binding)).collect();
    let reads =
        || ["serviceaccounts", "namespaces"].map(|resource| cluster.reads_by_webhook(resource)).iter().sum::<usize>();

    deploy(&cluster, "shop", &files).succeeded();
    eventually("it has looked", || reads() > 0);
    assert!(reads() <= 5, "{} reads", reads());
    let left_behind = release_of("web", &role_binding("RoleBinding", "b", "a7-124", "system").to_string());
    eventually("there is time for advice", || cluster.dry_run(&left_behind).warnings.contains("is in \"shop\""));

    // This outlasts the time for advice, and not that for the look at the CRD.
    node.link.delay(Duration::from_millis(1200));
    let bad = binding("v1alpha1", "b");
    files.push(("templates/z.yaml", &bad));
    deploy(&cluster, "shop", &files).failed_with(&["The field exists in v1", "--labels"]);

    node.link.cut();
    let unconfirmed = release_of("web", &bad.to_string());
    cluster.create(&unconfirmed).postponed(&[FIELD, "the webhook's time ran out"]);
    node.link.delay(Duration::ZERO);
    node.link.restore();
    node.link.reset();
    with_retries(|| cluster.create(&unconfirmed)).denied(&["The field exists in v1"]);
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn a_small_secret_that_is_huge_to_parse_is_refused_within_the_charts_memory_limit() {
    let cluster = Cluster::with_crds(&[BINDING_CRD]);
    let (_node, [pod]) = Node::with_defaults(&cluster);
    let list = format!("kind: ConfigMap\napiVersion: v1\nx: [{}]", "1,".repeat(2_000_000));
    let levels = (1..9).map(|level| format!("a{level}: &a{level} [{}]\n", format!("*a{},", level - 1).repeat(9)));
    let bombs = format!("---\na0: &a0 [x]\n{}", levels.collect::<Vec<_>>().concat()).repeat(3000);
    for manifest in [list, bombs] {
        let secret = release_of("huge", &manifest);
        assert!(secret.to_string().len() < 30_000);
        for answer in at_once(8, |_| cluster.dry_run(&secret)) {
            assert_contains(answer.message(), &["the Helm release was not checked"]);
        }
        with_retries(|| cluster.dry_run(&secret)).denied(&["too much memory to parse", "--labels"]);
    }
    let peak = pod.process.memory_mib("VmHWM");
    println!("peak: {peak:.0} MiB");
    assert!(peak < memory_limit_mib(), "{peak} MiB");
}
