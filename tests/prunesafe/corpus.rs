//! Real projects' CRDs and examples, read in place from `PRUNESAFE_CORPUS`.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};
use serde_json::{Value, json};

use crate::chart::rendered::{everything, render};
use crate::support::*;

const MUTANTS_PER_EXAMPLE: usize = 12;

fn check() -> std::process::Command {
    let mut command = prunesafe();
    command.args(["check", "-o=json"]).args(corpus("crds").iter().flat_map(|file| [Path::new("--crds"), file]));
    command
}

#[test]
#[ignore = "needs PRUNESAFE_CORPUS: see scripts/test"]
fn each_case_has_its_expected_finding_and_no_other() {
    let report = run(check().arg("tests/cases")).json();
    let table = read("tests/cases/expected.tsv");
    let rows: Vec<Vec<_>> = table.lines().skip(1).map(|row| row.split('\t').collect()).collect();
    assert_eq!((&report["summary"]["files"], &report["summary"]["withoutSchema"]), (&rows.len().into(), &json!({})));
    for row in rows {
        let [file, rule, path, hint] = row[..] else { panic!("{row:?}") };
        let findings = run(check().arg(format!("tests/cases/{file}"))).json()["findings"].take();
        let found: Vec<_> = findings.as_array().unwrap().iter().map(|it| [&it["rule"], &it["path"]]).collect();
        assert_eq!(found, if rule == "-" { vec![] } else { vec![[rule, path]] }, "{file}");
        assert!(hint == "-" || findings[0]["hint"].as_str().unwrap().contains(hint), "{findings}");
    }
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

fn as_kubectl_reads(cluster: &Cluster, file: &Path) -> Vec<Value> {
    let text =
        cluster.kubectl(&["patch", "--local", "--type=merge", "-p={}", "-o=json", "-f", file.to_str().unwrap()]).stdout;
    serde_json::Deserializer::from_str(&text).into_iter().map(Result::unwrap).collect()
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

/// Renames, adds or moves one key, somewhere below the root's own fields.
fn mutate(manifest: &mut Value, random: &mut TestRng) {
    fn objects(value: &Value, pointer: &str, found: &mut Vec<String>) {
        let escaped = |key: &str| key.replace('~', "~0").replace('/', "~1");
        // Their values must be strings, or the API server fails before it looks for unknown fields.
        if let Some(members) =
            value.as_object().filter(|_| !pointer.ends_with("/labels") && !pointer.ends_with("/annotations"))
        {
            found.push(pointer.to_owned());
            members.iter().for_each(|(key, child)| objects(child, &format!("{pointer}/{}", escaped(key)), found));
        }
        value
            .as_array()
            .into_iter()
            .flatten()
            .enumerate()
            .for_each(|(index, item)| objects(item, &format!("{pointer}/{index}"), found));
    }
    let mut places = Vec::new();
    objects(manifest, "", &mut places);
    let [from, to] = [(); 2].map(|()| places[random.random_range(0..places.len())].clone());
    let source = manifest.pointer_mut(&from).unwrap().as_object_mut().unwrap();
    let key = source.keys().nth(random.random_range(0..source.len().max(1))).cloned().unwrap_or_default();
    let is_identity =
        ["apiVersion", "kind", "metadata", "name", "namespace", "labels", "annotations", ""].contains(&key.as_str());
    match random.random_range(0..4) {
        0 if !is_identity => _ = source.remove(&key).map(|value| source.insert(key.to_uppercase(), value)),
        1 if !is_identity => {
            let value = source.remove(&key).unwrap();
            _ = manifest.pointer_mut(&to).and_then(Value::as_object_mut).map(|target| target.insert(key, value));
        }
        2 => _ = source.insert("odd.key/with~signs".into(), Value::Null),
        _ => _ = source.insert(format!("{key}X"), json!({"nested": [{"deeper": 1}]})),
    }
}

#[test]
#[ignore = "needs PRUNESAFE_CORPUS: see scripts/test"]
fn our_paths_are_those_of_the_api_servers_strict_decoder() {
    let mut examples = Examples::load();
    let exotic = as_kubectl_reads(&examples.cluster, Path::new("tests/fixtures/exotic.yaml"));
    examples.cluster.create(&exotic[0]).accepted();
    examples.cluster.wait_for_crds();
    examples.objects.extend(std::iter::repeat_n((Cluster::collection_of(&exotic[1]), exotic[1].clone()), 20));

    let mut random = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
    let (mut stream, mut expected) = (Vec::new(), BTreeSet::new());
    for (path, example) in examples.objects.iter().flat_map(|example| std::iter::repeat_n(example, MUTANTS_PER_EXAMPLE))
    {
        let (mut mutant, name) = (example.clone(), format!("m{}", stream.len()));
        mutant["metadata"]["name"] = name.clone().into();
        (0..random.random_range(1..4)).for_each(|_| mutate(&mut mutant, &mut random));
        let answer = examples.post(path, "Strict", &mutant);
        if answer.status != 400 || answer.message().contains("strict decoding error") {
            expected.extend(
                answer
                    .message()
                    .split("unknown field \"")
                    .skip(1)
                    .map(|rest| format!("{name} {}", rest.split('"').next().unwrap())),
            );
            stream.push(mutant.to_string());
        }
    }

    let report = run_with_input(
        check().args(["-", "--crds=tests/fixtures/exotic.yaml", "--require-schemas"]),
        stream.join("\n---\n"),
    )
    .json();
    let ours = report["findings"].as_array().unwrap().iter().filter(|finding| finding["rule"] == "unknown-field");
    let ours: BTreeSet<_> = ours
        .map(|finding| format!("{} {}", finding["name"].as_str().unwrap(), finding["path"].as_str().unwrap()))
        .collect();
    println!("{} mutants, {} unknown fields", stream.len(), expected.len());
    assert!(expected.len() > 1000 && report["summary"]["errors"] == json!([]));
    assert_eq!(ours.symmetric_difference(&expected).map(|path| (path, ours.contains(path))).collect::<Vec<_>>(), []);
}
