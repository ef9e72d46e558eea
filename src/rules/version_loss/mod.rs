//! A field lost between the requested version and the storage version, where no webhook converts.
//!
//! It happens in both directions: an update through a version that lacks a stored field *erases*
//! it, and a field that only the requested version has *overflows* on the way to etcd.

mod align;
mod erasure;
mod unread;

use std::collections::HashSet;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Applied, Basis, Case, Descriptor, Evidence, Gravity, Interest, Mode, Operations, Problem, Rule};
use crate::json::Json;
use crate::schema::{Catalog, Crd, Gvk, Version, only_in};

pub const RULE: Descriptor = Descriptor::new::<VersionLoss>(
    "version-loss",
    Mode::Patch,
    "A field lost between the requested version and the storage version",
)
.with_repair();

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct VersionLoss {}

impl Rule for VersionLoss {
    fn judge(&self, case: &Case<'_>) -> Vec<Problem> {
        let subject = case.subject;
        let Some((crd, version)) = case.crd.and_then(|crd| Some((crd, crd.version(subject.gvk.version)?))) else {
            return Vec::new();
        };
        if let Evidence::Stored { applied } = case.evidence {
            let mut problems = Vec::new();
            if let Some(Applied { manifest, .. }) = applied
                && let Some(applied_version) = crd.version(Gvk::of(manifest).version)
            {
                problems = overflow(case, crd, applied_version, manifest);
            }
            problems.extend(at_risk(crd, subject.object));
            return problems;
        }
        let mut problems = overflow(case, crd, version, subject.object);
        if version.erases
            && let Some(old) = subject.old()
        {
            problems.extend(erasure::judge(case, crd, version, old));
        }
        problems
    }

    fn interests(&self, catalog: &Catalog) -> Vec<Interest> {
        let mut interests = Vec::new();
        for crd in catalog.iter() {
            for version in crd.served().filter(|version| version.overflows || version.erases) {
                interests.push(Interest {
                    version: version.name.clone(),
                    status: version.has_status,
                    // A create has nothing to erase.
                    operations: if version.overflows { Operations::Both } else { Operations::Update },
                    ..Interest::in_kind(crd)
                });
            }
        }
        interests
    }
}

/// The written fields that this version has and the storage version drops.
fn overflow(case: &Case<'_>, crd: &Crd, version: &Version, written: &Json<'_>) -> Vec<Problem> {
    if !version.overflows {
        return Vec::new();
    }
    let (subject, storage) = (case.subject, crd.storage());
    let old_applied = subject.old_applied().unwrap_or_default();
    let (before, fate) = match case.evidence {
        Evidence::Stored { .. } => (Some(subject.object), "was dropped"),
        _ => (subject.old(), "would be dropped"),
    };
    let mut problems = Vec::new();
    for field in only_in(&version.schema, &storage.schema, written) {
        // An intercepted CRD stores the field, and every later write carries it along.
        if before.and_then(|before| before.at(&field.path)) == Some(field.value) {
            continue;
        }
        let message = format!("{} is not in the storage version {} and {fate}.", field.path, storage.name);
        let hint = format!(
            "Write the object for {}, or give the CRD the conversion webhook that {} needs.",
            crd.api_version(storage),
            version.name
        );
        let problem = Problem::new(&field.path, message, hint);
        if subject.is_status_or_empty(&field) || old_applied.at(&field.path).is_some() {
            problems.push(problem.advisory());
        } else {
            problems.push(Problem { gravity: Gravity::Irreparable, basis: Basis::Schema, ..problem });
        }
    }
    problems
}

/// The stored fields that one update through an old version would erase.
fn at_risk(crd: &Crd, stored: &Json<'_>) -> Vec<Problem> {
    let mut seen = HashSet::new();
    let mut problems = Vec::new();
    for version in crd.served().filter(|version| version.erases && !crd.openness.has_open_nodes()) {
        for field in only_in(&crd.storage().schema, &version.schema, stored) {
            if seen.insert(field.path.clone()) {
                let message = format!(
                    "{} is not in {}, so any update through that version erases it.",
                    field.path,
                    crd.api_version(version)
                );
                problems.push(Problem::new(&field.path, message, remedy(crd, version)).advisory());
            }
        }
    }
    problems
}

fn remedy(crd: &Crd, version: &Version) -> String {
    let safe = crd.complete_view().unwrap_or(crd.storage());
    format!(
        "Write through {} instead of {}, or add {} to intercept.groups.",
        crd.api_version(safe),
        version.name,
        crd.group
    )
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::rules::testing::{World, applied, widget};

    /// Updates a stored spec through v1alpha1, and gives the findings and the repaired spec.
    fn through_old_version(stored: Value, new: Value) -> (Vec<String>, Value) {
        let stored = widget("v1", stored);
        let old = applied("v1alpha1", stored["spec"].clone());
        let (old, new) = (widget("v1alpha1", old["spec"].clone()), widget("v1alpha1", new));
        let world = World::new("").storing([stored]);
        (world.update(&old, &new), world.repaired(&old, &new)["spec"].take())
    }

    #[test]
    fn keyed_items_keep_their_fields_wherever_they_move() {
        let stored =
            json!({"parts": [{"name": "a", "weight": 1}, {"name": "b", "weight": 2}, {"name": "c", "weight": 3}]});
        let (findings, spec) =
            through_old_version(stored, json!({"parts": [{"name": "c"}, {"name": "d"}, {"name": "a"}]}));
        assert_eq!(findings, ["patch spec.parts[2].weight", "patch spec.parts[0].weight"]);
        assert_eq!(spec, json!({"parts": [{"name": "c", "weight": 3}, {"name": "d"}, {"name": "a", "weight": 1}]}));
    }

    #[test]
    fn items_without_keys_are_never_guessed() {
        let stored =
            || json!({"steps": [{"run": "a", "retries": 1}, {"run": "a", "retries": 2}, {"run": "b", "retries": 3}]});
        let (findings, spec) =
            through_old_version(stored(), json!({"steps": [{"run": "a"}, {"run": "a"}, {"run": "b"}]}));
        assert_eq!((findings.len(), spec), (3, stored()));
        let (findings, spec) =
            through_old_version(stored(), json!({"steps": [{"run": "b"}, {"run": "a"}, {"run": "z"}]}));
        assert_eq!(
            findings,
            ["warn spec.steps[0].retries", "warn spec.steps[1].retries", "patch spec.steps[0].retries"]
        );
        assert_eq!(spec, json!({"steps": [{"run": "b", "retries": 3}, {"run": "a"}, {"run": "z"}]}));
    }

    #[test]
    fn a_removed_parent_stays_removed_and_a_default_needs_no_help() {
        let stored = json!({"steps": [{"run": "a", "retries": 1}], "tier": "basic"});
        assert_eq!(through_old_version(stored, json!({})), (vec![], json!({})));
        assert_eq!(through_old_version(json!({"tier": "gold"}), json!({})).1, json!({"tier": "gold"}));
    }

    #[test]
    fn a_field_that_the_author_takes_out_of_the_manifest_stays_out() {
        let old = applied("v1", json!({"region": "eu"}));
        let mut seen = old.clone();
        seen["spec"] = json!({});
        assert_eq!(World::new("").storing([old]).update(&seen, &applied("v1alpha1", json!({}))), [""; 0]);
    }

    #[test]
    fn a_field_that_storage_would_drop_is_denied_even_in_patch_mode() {
        assert_eq!(World::new("").create(&widget("v1alpha1", json!({"zone": "a"}))), ["deny spec.zone"]);
        assert_eq!(World::new("").create(&widget("v1alpha1", json!({"zone": ""}))), ["warn spec.zone"]);
    }
}
