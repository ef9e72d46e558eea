//! Real projects' CRDs and examples, read in place from `PRUNESAFE_CORPUS`.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use serde_json::{Value, json};

use crate::chart::rendered::{everything, render};
use crate::differential::{self, as_kubectl_reads};
use crate::support::*;

fn check() -> std::process::Command {
    let mut command = prunesafe();
    command.args(["check", "-o=json"]).args(corpus("crds").iter().flat_map(|file| [Path::new("--crds"), file]));
    command
}

#[test]
#[ignore = "needs PRUNESAFE_CORPUS: see scripts/test"]
fn each_case_has_its_expected_finding_and_no_other() {
    crate::check::assert_cases(check);
}

#[test]
#[ignore = "needs PRUNESAFE_CORPUS: see scripts/test"]
fn the_heuristic_rules_raise_nothing_on_real_examples() {
    let report = run(check().args(corpus("examples"))).json();
    let heuristic = |finding: &&Value| {
        ["rbac-subject", "kind-collision", "inline-secret"].contains(&finding["rule"].as_str().unwrap())
    };
    assert!(report["summary"]["objects"].as_u64().unwrap() > 100);
    assert_eq!(report["findings"].as_array().unwrap().iter().filter(heuristic).collect::<Vec<_>>(), [&Value::Null; 0]);
}

#[test]
#[ignore = "needs PRUNESAFE_CORPUS: see scripts/test"]
fn the_charts_custom_resources_fit_their_real_crds() {
    let rendered = render("helm4", &everything()).succeeded();
    let report = run_with_input(check().args(["-", "certs/cert-manager.yaml", "--require-schemas"]), rendered);
    assert_eq!((report.code, &report.json()["findings"]), (Some(0), &json!([])));
}

/// A cluster with every corpus CRD, and the examples of their kinds with the path to post each to.
struct Examples {
    cluster: Cluster,
    objects: Vec<(String, Value)>,
}

impl Examples {
    fn load() -> Self {
        let cluster = Cluster::with_crds(&[WIDGET_CRD]);
        let mut collections = HashMap::new();
        for mut crd in corpus("crds").iter().flat_map(|file| as_kubectl_reads(&cluster, file)) {
            // No conversion webhook runs here.
            crd["spec"]["conversion"].take();
            let spec = cluster.create(&crd).accepted()["spec"].take();
            let scope = if spec["scope"] == "Namespaced" { "namespaces/shop/" } else { "" };
            for version in spec["versions"].as_array().unwrap().iter().filter(|version| version["served"] == true) {
                let api_version = format!("{}/{}", spec["group"].as_str().unwrap(), version["name"].as_str().unwrap());
                let path = format!("/apis/{api_version}/{scope}{}", spec["names"]["plural"].as_str().unwrap());
                collections.insert(json!([api_version, spec["names"]["kind"]]), path);
            }
        }
        cluster.wait_for_crds();
        let placed = |mut object: Value| {
            let path = collections.get(&json!([object["apiVersion"], object["kind"]]))?.clone();
            object["metadata"].as_object_mut()?.remove("namespace");
            Some((path, object))
        };
        let objects: Vec<_> =
            corpus("examples").iter().flat_map(|file| as_kubectl_reads(&cluster, file)).filter_map(placed).collect();
        assert!(objects.len() > 100);
        Self { cluster, objects }
    }

    fn post(&self, path: &str, validation: &str, object: &Value) -> Answer {
        self.cluster.send(ADMIN, "POST", &format!("{path}?dryRun=All&fieldValidation={validation}"), object.to_string())
    }
}

#[test]
#[ignore = "needs PRUNESAFE_CORPUS: see scripts/test"]
fn no_example_that_passes_strict_validation_is_denied_even_under_interception() {
    let examples = Examples::load();
    let valid: Vec<_> =
        examples.objects.iter().filter(|(path, object)| examples.post(path, "Strict", object).status == 201).collect();
    assert!(valid.len() > 100);
    println!("{} of {} examples pass strict validation", valid.len(), examples.objects.len());
    let all_pass = || {
        for (path, object) in &valid {
            examples.post(path, "Ignore", &applied(object.clone())).untouched();
        }
    };
    let registration = "registration: {failurePolicy: Fail, timeoutSeconds: 30}";
    let server = Server::beside(&examples.cluster, registration);
    all_pass();
    assert!(server.metric(&["requests_total", "validate"]) >= valid.len() as u64);
    let overflowing = examples.cluster.kubectl(&["create", "-f", "tests/cases/alertmanagerconfig-storage-drops.yaml"]);
    overflowing.failed_with(&["spec.timeIntervals is not in the storage version v1alpha1"]);

    let schemas =
        || examples.cluster.kubectl(&["get", "crds", "-o=jsonpath={range .items[*]}{.spec}{\"\\n\"}{end}"]).succeeded();
    let original = schemas();
    let groups: BTreeSet<_> =
        original.lines().map(|spec| serde_json::from_str::<Value>(spec).unwrap()["group"].to_string()).collect();
    server.reconfigure(&format!("{registration}\nintercept: {{groups: [{}]}}", Vec::from_iter(groups).join(", ")));
    eventually("every CRD is open", || {
        server.process.log().matches("opened a CRD").count() == original.lines().count()
    });
    all_pass();
    server.reconfigure(registration);
    eventually("every CRD is restored", || {
        server.process.log().matches("restored a CRD").count() == original.lines().count()
    });
    assert!(schemas() == original, "a CRD did not come back exactly");
}

#[test]
#[ignore = "needs PRUNESAFE_CORPUS: see scripts/test"]
fn our_paths_are_those_of_the_api_servers_strict_decoder() {
    let Examples { cluster, objects } = Examples::load();
    differential::compare(&cluster, &objects, 12, check());
}

#[test]
#[ignore = "needs PRUNESAFE_CORPUS: see scripts/test"]
fn we_refuse_the_values_that_the_api_server_does() {
    let Examples { cluster, objects } = Examples::load();
    crate::differential_values::compare(&cluster, &objects, 25, check());
}
