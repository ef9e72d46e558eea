//! A field lost between the requested version and the storage version, where no webhook converts.
//!
//! It happens in both directions: an update through a version that lacks a stored field *erases*
//! it, and a field that only the requested version has *overflows* on the way to etcd.

mod deletion;
mod erasure;
mod outage;
mod selection;
mod stored;
mod unread;

use crate::compare::{Drift, Unexplained};
use crate::engine::{
    Confidence, Context, Descriptor, Diagnosis, Harm, Incident, Installed, Interest, Mode, Problem, Rule, Severity,
};
use crate::json::Json;
use crate::json::Path;
use crate::object::Write;
use crate::schema::intercept::Openness;
use crate::schema::{Crd, Version, only_in};

use erasure::Update;

pub const RULE: Descriptor = Descriptor::new::<VersionLoss>("version-loss", Mode::Patch)
    .catching("A field lost between the requested version and the storage version")
    .preventing(Harm::ErasesStored)
    .with_repair();

#[derive(Default)]
struct VersionLoss;

impl Rule for VersionLoss {
    fn on_manifest(&self, context: &Context<'_>) -> Vec<Problem> {
        overflow(context, context.subject.object, None, "would be dropped")
    }

    fn on_write(&self, context: &Context<'_>, write: &Write<'_>) -> Vec<Problem> {
        let mut problems = overflow(context, context.subject.object, write.old, "would be dropped");
        problems.extend(Update::of(context).iter().flat_map(Update::check));
        problems
    }

    fn on_stored(&self, context: &Context<'_>) -> Vec<Problem> {
        let (subject, Some(crd), Some(_)) = (context.subject, context.crd, context.version()) else {
            return Vec::new();
        };
        let applied = subject.applied.iter().map(|applied| &applied.manifest);
        let mut problems: Vec<_> =
            applied.flat_map(|it| overflow(context, it, Some(subject.object), "was dropped")).collect();
        problems.extend(stored::erased(crd, subject));
        problems.extend(stored::at_risk(crd, subject.object));
        problems
    }

    fn on_incident(&self, _: &Context<'_>, incident: &Incident<'_>) -> Vec<Problem> {
        let Incident::UnreadableCrd(reason) = incident else { return Vec::new() };
        let message = format!("prunesafe cannot tell whether this update erases a field, because {reason}.");
        let problem = Problem::new(&Path::default(), message, "If this keeps happening, look at prunesafe's log.");
        vec![Problem { severity: Severity::Undecided, ..problem }]
    }

    fn on_drift<'a>(&self, context: &Context<'_>, drift: &Drift<'a>, open: &mut Unexplained<'a>) -> Vec<Diagnosis> {
        open.explain(|difference| stored::explain(context.crd?, drift, difference))
    }

    fn on_scale_write(&self, context: &Context<'_>) -> Vec<Problem> {
        let update = Update::of(context).filter(|it| it.crd.openness != Openness::Open);
        update.iter().flat_map(Update::check_scale).collect()
    }

    fn on_deletion(&self, context: &Context<'_>) -> Vec<Problem> {
        Update::of(context).iter().flat_map(Update::check_deletion).collect()
    }

    fn interests(&self, installed: &Installed<'_>) -> Vec<Interest> {
        selection::lossy(installed.crds)
    }

    fn repair_interests(&self, installed: &Installed<'_>) -> Vec<Interest> {
        selection::repairable(installed.crds)
    }

    fn destructive_interests(&self, installed: &Installed<'_>) -> Vec<Interest> {
        outage::erasing(installed.crds)
    }
}

/// The written fields that this version has and the storage version drops, unless the `stored` object has them.
fn overflow(context: &Context<'_>, written: &Json<'_>, stored: Option<&Json<'_>>, fate: &str) -> Vec<Problem> {
    let (subject, Some(crd)) = (context.subject, context.crd) else { return Vec::new() };
    let Some(version) = crd.version(subject.gvk_of(written).version).filter(|it| it.overflows) else {
        return Vec::new();
    };
    let Version { name: storage, schema, .. } = crd.storage();
    let convert = format!("the CRD a conversion webhook for {}.", version.name);
    let hint = match crd.served().find(|it| !it.overflows) {
        Some(other) => format!("Rewrite the manifest for {}, or give {convert}", other.api_version),
        None => format!("Remove the field, or give {convert}"),
    };
    let old_applied = subject.old_applied().unwrap_or_default();
    let mut problems = Vec::new();
    for field in only_in(&version.schema, schema, written) {
        // An intercepted CRD stores the field, and every later write carries it along.
        if stored.and_then(|stored| stored.at(&field.path)) == Some(field.value) {
            continue;
        }
        let message = format!("{} is not in the storage version {storage} and {fate}.", field.path);
        let problem = Problem::new(&field.path, message, &hint);
        let problem = Problem { severity: Severity::Irreparable, loses_data: !field.value.is_empty(), ..problem };
        let is_harmless = subject.is_status_or_empty(&field) || old_applied.at(&field.path).is_some();
        problems.push(if is_harmless { problem.advisory() } else { problem.with_confidence(Confidence::Schema) });
    }
    problems
}

fn remedy(crd: &Crd, version: &Version) -> String {
    let intercept = format!("{} to intercept.groups.", crd.group);
    match crd.complete_view() {
        Some(safe) => format!("Write through {} instead of {}, or add {intercept}", safe.api_version, version.name),
        None => format!("Set served: true on the CRD's storage version, or add {intercept}"),
    }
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
            ["deny spec.steps[0].retries", "deny spec.steps[1].retries", "patch spec.steps[0].retries"]
        );
        assert_eq!(spec, json!({"steps": [{"run": "b", "retries": 3}, {"run": "a"}, {"run": "z"}]}));
    }

    #[test]
    fn an_edited_item_that_still_has_its_field_loses_nothing() {
        let [old, new] = ["a", "b"].map(|run| widget("v1alpha1", json!({"steps": [{"run": run, "retries": 1}]})));
        assert_eq!(World::new("").intercepted().update(&old, &new), [""; 0]);
    }

    #[test]
    fn more_fields_than_can_be_restored_are_refused() {
        let parts: Vec<_> = (0..10_001).map(|name| json!({"name": name.to_string()})).collect();
        let weighed: Vec<_> = parts.iter().map(|part| json!({"name": part["name"], "weight": 1})).collect();
        let old = widget("v1alpha1", json!({"parts": parts}));
        let world = World::new("").storing([widget("v1", json!({"parts": weighed}))]);
        assert_eq!(world.update(&old, &old), ["deny spec.parts[].weight"]);
    }

    #[test]
    fn only_one_who_has_the_stored_object_gets_its_values() {
        let [mut stored, mut old] = [widget("v1", json!({"size": "l", "region": "eu"})), widget("v1alpha1", json!({}))];
        stored["metadata"]["uid"] = "unguessable".into();
        let world = World::new("").storing([stored]);
        assert_eq!(world.update(&old, &old), [""; 0]);
        old["metadata"]["uid"] = "unguessable".into();
        assert_eq!(world.update(&old, &old), ["retry spec.region", "retry spec.tier"]);
        old["spec"]["size"] = "l".into();
        assert_eq!(world.update(&old, &old), ["patch spec.region"]);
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
