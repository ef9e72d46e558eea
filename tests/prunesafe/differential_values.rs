//! Seeded mutations of the values in valid objects: what `check` refuses against what the API server does.

use std::collections::BTreeSet;
use std::process::Command;

use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};
use serde_json::{Value, json};

use crate::differential::as_kubectl_reads;
use crate::support::*;

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn agrees_with_the_api_server_on_every_kind_of_rule() {
    let (cluster, file) = (Cluster::with_crds(&[WIDGET_CRD]), "tests/fixtures/constrained.yaml");
    let [crd, object] = as_kubectl_reads(&cluster, file.as_ref()).try_into().unwrap();
    cluster.create(&crd).accepted();
    cluster.wait_for_crds();
    let mut check = prunesafe();
    check.args(["check", "-o=json", "--crds", file]);
    compare(&cluster, &[(Cluster::collection_of(&object), object)], 1500, check);
}

/// The pointer to each value inside.
pub fn places_in(manifest: &Value) -> Vec<String> {
    fn collect(value: &Value, pointer: &str, found: &mut Vec<String>) {
        let members =
            value.as_object().into_iter().flatten().map(|(key, it)| (key.replace('~', "~0").replace('/', "~1"), it));
        let items = value.as_array().into_iter().flatten().enumerate().map(|(index, it)| (index.to_string(), it));
        for (step, child) in members.chain(items) {
            found.push(format!("{pointer}/{step}"));
            collect(child, &format!("{pointer}/{step}"), found);
        }
    }
    let mut places = Vec::new();
    collect(manifest, "", &mut places);
    places
}

/// Changes, removes or repeats one value below the object's identity.
fn mutate(manifest: &mut Value, random: &mut TestRng) {
    let mut places = places_in(manifest);
    places.retain(|place| {
        !["/apiVersion", "/kind", "/metadata", "/metadata/name", "/metadata/namespace"].contains(&&**place)
    });
    let Some(place) = places.get(random.random_range(0..places.len().max(1))) else { return };
    let others = json!([null, true, 0, -1, 1.5, 70_000, "", "x", "Not Valid!", "1", "10s", "a".repeat(300), [], [1], ["x"], {}, {"a": "b"}]);
    let value = manifest.pointer_mut(place).unwrap();
    match (random.random_range(0..6), value) {
        (0, Value::Array(items)) => items.extend(items.first().cloned()),
        (0, Value::String(text)) => text.push('-'),
        (1, Value::String(text)) => *text = text.to_uppercase(),
        (2, _) => {
            let removal: json_patch::Patch = serde_json::from_value(json!([{"op": "remove", "path": place}])).unwrap();
            json_patch::patch(manifest, &removal).unwrap();
        }
        (_, value) => *value = others[random.random_range(0..others.as_array().unwrap().len())].clone(),
    }
}

/// Each example comes with the path to post it to.
pub fn compare(cluster: &Cluster, examples: &[(String, Value)], mutants_each: usize, mut check: Command) {
    let mut random = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
    let (mut stream, mut refusals) = (Vec::new(), Vec::new());
    for (path, example) in examples.iter().flat_map(|example| std::iter::repeat_n(example, mutants_each)) {
        let mut mutant = example.clone();
        mutant["metadata"]["name"] = format!("m{}", stream.len()).into();
        mutate(&mut mutant, &mut random);
        let answer =
            cluster.send(ADMIN, "POST", &format!("{path}?dryRun=All&fieldValidation=Ignore"), mutant.to_string());
        refusals.push((answer.status != 201).then(|| answer.message().to_owned()));
        stream.push(mutant.to_string());
    }

    let report = run_with_input(check.args(["-", "--require-schemas"]), stream.join("\n---\n")).json();
    assert_eq!(report["summary"]["errors"], json!([]));
    let mut flagged = BTreeSet::new();
    for finding in report["findings"].as_array().unwrap().iter().filter(|finding| finding["rule"] == "invalid-value") {
        let index: usize = finding["name"].as_str().unwrap()[1..].parse().unwrap();
        assert!(refusals[index].is_some(), "the API server accepts {}\n{finding:#}", stream[index]);
        flagged.insert(index);
    }
    let missed: Vec<_> =
        (0..).zip(&refusals).filter(|(index, _)| !flagged.contains(index)).filter_map(|(_, it)| it.as_ref()).collect();
    let refused = flagged.len() + missed.len();
    println!("{} mutants, {refused} refused, {} of those missed: {missed:#?}", stream.len(), missed.len());
    assert!(refused > 500 && missed.len() * 100 <= refused);
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn reads_patterns_as_go_does() {
    let patterns = [
        r"^\<.*\>$",
        r"^\w+$",
        r"^\W$",
        r"^\d$",
        r"^\s$",
        r"^[^\S]$",
        r"a\b",
        r"^\Qa.\E$",
        r"^a{,2}$",
        r"^{a}$",
        r"^a{1,2}$",
        r"^a{01}$",
        r"^[[]$",
        r"^[]a]+$",
        r"^[a&&b]$",
        r"^[a~~b]$",
        r"^[+--]$",
        r"^[\w-.]+$",
        r"^[[:alpha:]-]+$",
        r"^\141\x2e$",
        r"^\p{^Latin}$",
        r"^\pL$",
        r"^(?P<1>a)(?P<b>a)$",
        r"(?i)^A\.$",
        r"^\_\ \/$",
        r"^a\z",
        r"^[\d\-a]$",
        r"^[^]]$",
    ];
    let texts = [
        "<b>", "a", "aa", "a.", "aé", "é", "٣", "3", "\u{b}", " ", "a{,2}", "{a}", "a{01}", "[", "]", "&", "~", ",",
        "a-b", "_ /",
    ];
    let cluster = Cluster::with_crds(&[WIDGET_CRD]);
    let fields = (0..).zip(patterns).map(|(index, it)| (format!("p{index}"), json!({"type": "string", "pattern": it})));
    let definition = crd("example.org", "Gadget", &fields.collect());
    cluster.create(&definition).accepted();
    cluster.wait_for_crds();
    for text in texts {
        let gadget =
            object("example.org/v1", "Gadget", "g", (0..patterns.len()).map(|it| (format!("p{it}"), text)).collect());
        let refusal =
            cluster.send(ADMIN, "POST", &format!("{}?dryRun=All", Cluster::collection_of(&gadget)), gadget.to_string());
        let report =
            run_with_input(prunesafe().args(["check", "-", "-o=json"]), format!("{definition}\n---\n{gadget}"))
                .report();
        assert_eq!(report["summary"]["unevaluated"], Value::Null);
        let flagged = findings_as(&report, &["path"]);
        for (index, pattern) in patterns.iter().enumerate() {
            let is_refused = refusal.message().contains(&format!("spec.p{index}: "));
            assert_eq!(flagged.contains(&format!("spec.p{index}")), is_refused, "{text:?} against {pattern}");
        }
    }
}
