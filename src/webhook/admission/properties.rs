//! Property tests: what must hold for every write, checked on seeded random writes.

use std::cell::Cell;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use proptest::prelude::*;
use proptest::test_runner::{Config as Cases, RngSeed};
use serde_json::{Value, json};

use super::testing::with_verdict;
use super::*;
use crate::engine::SchemaLookup;
use crate::engine::{Origin, Subject};
use crate::json::Json;
use crate::release::tests::{packed, secret};
use crate::rules::testing::{World, applied, widget};
use crate::webhook::audit_log::Record;

const MARKER: &str = "m4rk3r0f4v4lu3";
const FUSED_KEY: &str = "password=fu53dv4lu3";

fn for_all<S: Strategy>(strategy: S, check: impl Fn(S::Value)) {
    let config = Cases { cases: 300, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Cases::default() };
    proptest!(config, |(value in strategy)| check(value));
}

/// Specs of known, misspelt, misplaced and awkward keys, with the marker in every string.
fn specs() -> impl Strategy<Value = Value> {
    let keys = [
        "size", "region", "Region", "regoin", "zone", "parts", "steps", "name", "weight", "run", "retries", "extra",
        "a/b~c", "x.y", "", "\n", FUSED_KEY,
    ];
    let object = move |values| {
        prop::collection::btree_map(prop::sample::select(keys.to_vec()), values, 0..5).prop_map(|map| json!(map))
    };
    let leaf = prop_oneof![Just(json!(MARKER)), (1..4).prop_map(|n| json!(n)), Just(Value::Null)];
    let value = leaf.prop_recursive(3, 20, 4, move |inner| {
        prop_oneof![object(inner.clone()), prop::collection::vec(object(inner), 0..3).prop_map(Value::from)]
    });
    object(value.boxed())
}

fn versions() -> impl Strategy<Value = &'static str> {
    prop::sample::select(vec!["v1", "v1alpha1"])
}

fn labelled_secrets() -> impl Strategy<Value = Value> {
    let labels =
        prop::sample::subsequence(vec!["app.kubernetes.io/instance", "applyset.kubernetes.io/part-of", "mine"], 0..=3);
    let annotations = prop::sample::select(vec![
        Value::Null,
        json!({"note": MARKER, "argocd.argoproj.io/sync-options": "Replace=true"}),
        json!({"prunesafe.dev/removed-labels": r#"{"earlier":"x"}"#}),
    ]);
    (labels, annotations).prop_map(|(labels, annotations)| {
        let labels: serde_json::Map<_, _> = labels.into_iter().map(|label| (label.to_owned(), json!("shop"))).collect();
        json!({"apiVersion": "v1", "kind": "Secret", "stringData": {"password": MARKER},
               "metadata": {"name": "s", "labels": labels, "annotations": annotations}})
    })
}

/// The patch, and everything else that leaves the server.
fn review(phase: Phase, world: &World, old: &Value, object: &Value) -> (Vec<PatchOperation>, String) {
    with_verdict(phase, world, old, object, |request, verdict| {
        let mut response: Value = serde_json::from_slice(&verdict.response(request).unwrap()).unwrap();
        let patch = response["response"]["patch"].take();
        let patch = patch.as_str().map(|text| serde_json::from_slice(&STANDARD.decode(text).unwrap()).unwrap());
        let record = serde_json::to_string(&Record::of(request, &verdict, 0, "")).unwrap();
        (patch.unwrap_or_default(), format!("{response}{record}"))
    })
}

/// Applies the patch, after checking that a second pass has nothing left to do.
fn mutated(world: &World, old: &Value, object: &Value) -> Value {
    let mut patched = object.clone();
    json_patch::patch(&mut patched, &review(Phase::Mutate, world, old, object).0).unwrap();
    assert_eq!(review(Phase::Mutate, world, old, &patched).0, [], "{patched}");
    patched
}

/// Whether `whole` has all that `part` has, in the same places.
fn contains(whole: &Value, part: &Value) -> bool {
    match (whole, part) {
        (Value::Object(whole), Value::Object(part)) => {
            part.iter().all(|(key, part)| whole.get(key).is_some_and(|whole| contains(whole, part)))
        }
        (Value::Array(whole), Value::Array(part)) => {
            whole.len() == part.len() && whole.iter().zip(part).all(|(a, b)| contains(a, b))
        }
        _ => whole == part,
    }
}

/// The same configuration and stored objects, standalone, behind an API server, and intercepted.
fn worlds(config: &str, stored: &Value) -> [World; 3] {
    let world = |more: &str| World::new(&format!("{config}\n{more}")).storing([stored.clone()]);
    [world(""), world("").live(), world("intercept: {groups: [example.com]}").intercepted()]
}

/// Counts how often a case has occurred, so that a test cannot pass only because the case never occurs.
#[derive(Default)]
struct Occasions(Cell<usize>);

impl Occasions {
    fn count_if(&self, condition: bool) {
        self.0.set(self.0.get() + usize::from(condition));
    }

    #[track_caller]
    fn assert_many(&self) {
        assert!(self.0.get() > 20, "it happened only {} times", self.0.get());
    }
}

#[test]
fn a_label_patch_applies_is_idempotent_and_touches_only_its_own() {
    let patches = Occasions::default();
    for_all((labelled_secrets(), prop::sample::select(vec!["remove", "protect"])), |(secret, repair)| {
        let world = World::new(&format!("rules: {{reserved-label: {{repair: {repair}}}}}")).live();
        let mut patched = mutated(&world, &Value::Null, &secret);
        patches.count_if(patched != secret);
        let annotations = patched["metadata"]["annotations"].take();
        let removed: Value =
            serde_json::from_str(annotations["prunesafe.dev/removed-labels"].as_str().unwrap_or("{}")).unwrap();
        for (label, value) in removed.as_object().unwrap().iter().filter(|(label, _)| *label != "earlier") {
            patched["metadata"]["labels"][label] = value.clone();
        }
        let before = &secret["metadata"]["annotations"];
        assert_eq!(annotations["note"], before["note"]);
        assert_eq!(removed.get("earlier").is_some(), before.get("prunesafe.dev/removed-labels").is_some());
        patched["metadata"]["annotations"] = before.clone();
        assert_eq!(patched, secret);
    });
    patches.assert_many();
}

/// A spec as v1 stores it, and the object as an update through the version sees it.
fn stored_and_seen(spec: Value, version: &str) -> (Value, Value) {
    let stored = widget("v1", applied("v1", spec)["spec"].take());
    let seen = widget(version, applied(version, stored["spec"].clone())["spec"].take());
    (stored, seen)
}

#[test]
fn a_field_patch_applies_is_idempotent_and_only_adds() {
    let patches: [Occasions; 3] = Default::default();
    for_all((versions(), specs(), specs()), |(version, stored, written)| {
        let (stored, old) = stored_and_seen(stored, version);
        for (world, patches) in worlds("rules: {unknown-field: {mode: patch}}", &stored).iter().zip(&patches) {
            for object in [applied(version, written.clone()), old.clone()] {
                let patched = mutated(world, &old, &object);
                assert!(contains(&patched, &object));
                patches.count_if(patched != object);
            }
        }
    });
    patches.iter().for_each(Occasions::assert_many);
}

#[test]
fn under_an_open_crd_a_field_is_stored_or_recorded_and_never_lost() {
    let removals = Occasions::default();
    for_all((versions(), specs()), |(version, spec)| {
        let [.., world] = worlds("rules: {unknown-field: {mode: patch}}", &Value::Null);
        let object = widget(version, spec);
        let patched = mutated(&world, &Value::Null, &object);
        assert_eq!(patched.to_string().matches(MARKER).count(), object.to_string().matches(MARKER).count());
        removals.count_if(patched["spec"] != object["spec"]);
    });
    removals.assert_many();
}

#[test]
fn an_old_client_erases_nothing_and_is_not_denied_whichever_side_has_the_crd_open() {
    let repairs = Occasions::default();
    for_all(specs(), |spec| {
        let (stored, pruned) = stored_and_seen(spec, "v1alpha1");
        let unpruned = widget("v1alpha1", stored["spec"].clone());
        let [_, believes_closed, believes_open] = worlds("", &stored);
        let mut is_valid = true;
        let crd = believes_closed.crd("example.com", "Widget").unwrap();
        let rules = crd.version("v1alpha1").unwrap().values.as_ref().unwrap();
        rules.check(&Json::parse(&pruned.to_string()).unwrap(), |_| is_valid = false);
        for (world, old) in
            [&believes_closed, &believes_open].into_iter().flat_map(|it| [(it, &pruned), (it, &unpruned)])
        {
            let patched = mutated(world, old, &pruned);
            // A repair could make the API server refuse an invalid object, so we may refuse that write instead.
            if !is_valid
                && with_verdict(Phase::Validate, world, old, &patched, |_, it| it.decision()) == Some(Action::Deny)
            {
                continue;
            }
            assert_eq!(patched.to_string().matches(MARKER).count(), stored.to_string().matches(MARKER).count());
            for phase in [Phase::Mutate, Phase::Validate] {
                let decision = with_verdict(phase, world, old, &patched, |_, verdict| verdict.decision());
                assert_eq!(decision, None, "{patched}");
            }
            repairs.count_if(patched != pruned);
        }
        let cut_off = World::new("").cut_off();
        assert!(with_verdict(Phase::Mutate, &cut_off, &pruned, &pruned, |_, verdict| verdict.retry_after.is_some()));
    });
    repairs.assert_many();
}

#[test]
fn a_suggested_fix_removes_its_finding() {
    let fixes = Occasions::default();
    for_all((versions(), specs()), |(version, spec)| {
        let (world, manifest) = (World::new(""), widget(version, spec));
        let check = |manifest: &Value| {
            world.config.policy.check(&Subject::new(&Json::parse(&manifest.to_string()).unwrap(), Origin::File), &world)
        };
        for finding in check(&manifest).iter().filter(|finding| !finding.fix.patch().is_empty()) {
            let mut fixed = manifest.clone();
            json_patch::patch(&mut fixed, finding.fix.patch()).unwrap();
            assert!(check(&fixed).iter().all(|left| left.pointer != finding.pointer), "{finding}");
            assert_eq!(fixed.to_string().matches(MARKER).count(), manifest.to_string().matches(MARKER).count());
            fixes.count_if(true);
        }
    });
    fixes.assert_many();
}

#[test]
fn no_value_leaves_the_server_except_in_the_patch() {
    let modes = prop::sample::select(vec!["deny", "patch", "warn"]);
    let findings = Occasions::default();
    for_all(
        (versions(), specs(), labelled_secrets(), modes, 0..3_usize),
        |(version, spec, labelled, mode, setting)| {
            let manifest = widget(version, spec.clone());
            let world =
                &worlds(&format!("rules: {{unknown-field: {{mode: {mode}}}}}"), &widget("v1", spec.clone()))[setting];
            let release = json!({"manifest": format!("{manifest}\n---\n[{MARKER}\n---\na: *{MARKER}"), "config": spec});
            let instance = json!({"apiVersion": "example.org/v1", "kind": "ServiceInstance",
                              "spec": {"parameters": {"password": MARKER}, "jsonParams": format!("apiKey: {MARKER}")}});
            let applied = applied(version, spec);
            for object in [
                &manifest,
                &applied,
                &labelled,
                &instance,
                &secret("pending-install", &packed(release.to_string().as_bytes())),
            ] {
                for (phase, old) in [
                    (Phase::Mutate, &Value::Null),
                    (Phase::Mutate, object),
                    (Phase::Validate, &Value::Null),
                    (Phase::Validate, object),
                ] {
                    let (_, output) = review(phase, world, old, object);
                    findings.count_if(output.contains("unknown-field"));
                    assert!(!output.contains(MARKER) && !output.contains(FUSED_KEY), "{output}");
                }
            }
        },
    );
    findings.assert_many();
}
