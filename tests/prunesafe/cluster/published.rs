//! `scan --publish`, and `--output openreports`.

use serde_json::{Value, json};

use crate::support::*;

/// `PRUNESAFE_REPORT_CRDS` may name a folder that has the real CRDs under the names of our stand-ins.
pub fn report_crds(name: &str) -> String {
    format!("{}/{name}.yaml", std::env::var("PRUNESAFE_REPORT_CRDS").unwrap_or("tests/fixtures".into()))
}

/// Each as `namespace/name`, with the report.
pub fn reports(cluster: &Cluster, resources: &str) -> Vec<(String, Value)> {
    let mut list = cluster.kubectl(&["get", "-A", resources, "-o=json"]).json();
    let name = |it: &Value| ["namespace", "name"].map(|key| it["metadata"][key].as_str().unwrap_or_default()).join("/");
    list["items"].as_array_mut().unwrap().drain(..).map(|it| (name(&it), it)).collect()
}

fn names(reports: &[(String, Value)]) -> Vec<&str> {
    reports.iter().map(|(name, _)| &**name).collect()
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn reports_follow_the_findings_and_are_written_only_when_they_change() {
    let cluster = Cluster::with_crds(&[BINDING_CRD]);
    let dropped = applied(binding("v1alpha1", "dropped"));
    cluster.create(&dropped).accepted();
    cluster.create(&role_binding("ClusterRoleBinding", "broken", "a", "${NS}")).accepted();
    let scan = |flags: &[&str]| run(cluster.prunesafe().arg("scan").args(flags));
    let without_crds = scan(&["--publish"]);
    assert!(without_crds.code == Some(2) && without_crds.stdout.contains("install the CRDs of openreports.io"));

    let install = |name| {
        cluster.kubectl(&["create", "-f", &report_crds(name)]).succeeded();
        cluster.wait_for_crds();
    };
    let publish_to =
        |group: &str| eventually(group, || scan(&["--publish"]).stdout.contains(&format!("Published to {group}")));
    install("wgpolicyk8s");
    publish_to("wgpolicyk8s.io");
    let older = reports(&cluster, "policyreports,clusterpolicyreports");
    install("openreports");
    publish_to("openreports.io");
    let current = || reports(&cluster, "reports,clusterreports");
    let first = current();
    assert_eq!(
        (names(&first), reports(&cluster, "policyreports,clusterpolicyreports")),
        (vec!["shop/prunesafe", "/prunesafe"], vec![])
    );

    // Nothing is pruned from what is printed, by either API.
    let printed = scan(&["-o=openreports"]).json();
    cluster.kubectl_with(&["replace", "--dry-run=server", "--validate=strict"], &printed).succeeded();
    for stored in [&older[0].1, &first[0].1] {
        assert_eq!(
            (&stored["results"], &stored["summary"]),
            (&printed["items"][1]["results"], &printed["items"][1]["summary"])
        );
    }
    let result = &first[0].1["results"][0];
    assert_eq!(
        [&result["policy"], &result["result"], &result["severity"], &result["resources"][0]["name"]],
        ["unknown-field", "fail", "high", "dropped"]
    );
    assert_contains(result["message"].as_str().unwrap(), &[FIELD, "The field exists in v1"]);
    assert_eq!(result["resources"][0]["uid"], cluster.fetch(&dropped)["metadata"]["uid"]);

    assert_contains(&scan(&["--publish"]).succeeded(), &["0 reports changed"]);
    assert_eq!((scan(&["--publish", "--fail-on=deny"]).code, current()), (Some(1), first.clone()));

    // What a scan could not see is not taken for fixed.
    cluster.grant(NOBODY, &["crds", "reports", "clusterreports", "clusterrolebindings"]);
    assert_contains(
        &scan(&["--publish", "--as", NOBODY]).succeeded(),
        &["Could not read servicebindings", "0 reports changed"],
    );
    cluster.send(ADMIN, "DELETE", &Cluster::path_of(&dropped), "").accepted();
    scan(&["--publish", "-n=default"]).succeeded();
    assert_eq!(current(), first);
    scan(&["--publish", "-n=shop"]).succeeded();
    assert_eq!(names(&current()), ["/prunesafe"]);
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn the_findings_of_a_namespace_are_split_to_fit_and_a_strangers_report_stays() {
    let cluster = Cluster::with_crds(&[WIDGET_CRD, &report_crds("openreports")]);
    let typos: Value = (0..1000).map(|number| (format!("mistake{number}"), 1)).collect();
    let widgets = ["a", "b", "c", "d"].map(|name| applied(widget("v1", name, typos.clone())));
    for widget in &widgets {
        cluster.create(widget).accepted();
    }
    cluster.create(&json!({"apiVersion": "openreports.io/v1alpha1", "kind": "Report", "metadata": {"name": "other", "namespace": "shop"}})).accepted();
    let publish = || run(cluster.prunesafe().args(["scan", "--publish"])).succeeded();
    publish();
    let all = reports(&cluster, "reports");
    assert_eq!(all.iter().filter_map(|(_, it)| it["summary"]["fail"].as_u64()).sum::<u64>(), 4000);
    let sizes: Vec<_> = all.iter().map(|(_, it)| it.to_string().len()).collect();
    assert!(sizes.iter().sum::<usize>() > 1536 << 10 && sizes.iter().all(|size| *size < 256 << 10), "{sizes:?}");

    for widget in &widgets {
        cluster.send(ADMIN, "DELETE", &Cluster::path_of(widget), "").accepted();
    }
    publish();
    assert_eq!(names(&reports(&cluster, "reports")), ["shop/other"]);
}

#[test]
fn manifests_of_one_name_in_two_namespaces_are_two_results() {
    let manifest = |namespace| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "web", "namespace": namespace}, "dat": {"a": "b"}});
    let input = format!("{}\n---\n{}", manifest("dev"), manifest("prod"));
    let reports = run_with_input(prunesafe().args(["check", "-", "-o=openreports"]), input).json();
    let ids = [0, 1].map(|index| reports["items"][index]["results"][0]["properties"]["resultID"].as_str().unwrap());
    assert_ne!(ids[0], ids[1]);
}

#[test]
fn totals_are_of_a_whole_scan() {
    for part in ["-n=shop", "--selector=a=b"] {
        run(prunesafe().args(["scan", "--totals=a/b", part]))
            .failed_with(&["'--totals <NS/NAME>' cannot be used with"]);
    }
}
