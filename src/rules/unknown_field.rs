//! A field that the requested version's schema lacks.
//!
//! The API server prunes such a field before any webhook runs, so in a cluster the evidence is the
//! last-applied annotation. The object itself has it only where nothing has pruned it yet: in a
//! file, in a Helm release, or under an intercepted CRD.

use std::collections::{HashMap, HashSet};

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Case, Descriptor, Gravity, Interest, LAST_APPLIED, Mode, Origin, Problem, Repair, Rule, cel};
use crate::json::{Json, Path, patch};
use crate::schema::hint::{Advisor, Hint};
use crate::schema::{Catalog, Crd, Gvk, Node, Unknown, builtin, unknown_fields, unknown_fields_where};

pub const RULE: Descriptor =
    Descriptor::new::<UnknownField>("unknown-field", Mode::Deny, "A field that the requested version's schema lacks")
        .with_repair();

/// A JSON object from path to value.
const DROPPED_FIELDS: &str = "prunesafe.dev/dropped-fields";
/// The API server's limit on an object's annotations, keys and values together.
const MAX_ANNOTATION_BYTES: usize = 256 << 10;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct UnknownField {}

impl Rule for UnknownField {
    fn judge(&self, case: &Case<'_>) -> Vec<Problem> {
        let subject = case.subject;
        let Some(crd) = case.crd else { return without_crd(case) };
        let gvk = match (subject.origin, &subject.applied) {
            (Origin::Stored, Some(applied)) => Gvk::of(applied),
            _ => subject.gvk,
        };
        match (subject.origin, crd.version(gvk.version)) {
            (Origin::Stored, None) => Vec::new(),
            (_, None) => vec![unserved_version(case, crd)],
            (Origin::File | Origin::Release(_), Some(version)) => {
                in_manifest(subject.object, gvk, &version.schema, Some(crd))
            }
            (Origin::Stored, Some(version)) => already_dropped(case, crd, gvk, &version.schema),
            (Origin::Write(_), Some(version)) => InWrite { case, crd, schema: &version.schema }.judge(),
        }
    }

    /// Any group rather than the installed ones: a resource may follow its new CRD within
    /// milliseconds, sooner than a changed registration could take effect.
    fn interests(&self, _: &Catalog) -> Vec<Interest> {
        vec![Interest::new("*", "*").when(format!(
            "!(request.resource.group in {}) && has(object.metadata.annotations) && {} in object.metadata.annotations",
            cel(builtin::GROUPS),
            cel(LAST_APPLIED)
        ))]
    }
}

fn without_crd(case: &Case<'_>) -> Vec<Problem> {
    let gvk = case.subject.gvk;
    match case.subject.origin {
        // Only in files: a cluster may be newer than the schemas that we carry.
        Origin::File => builtin::find(gvk)
            .map(|kind| in_manifest(case.subject.object, gvk, kind.schema(), None))
            .unwrap_or_default(),
        Origin::Write(_) | Origin::Release(_)
            if !builtin::is_group(gvk.group) && (case.crd_may_be_stale || !case.lookup.is_live()) =>
        {
            let message = format!("it was not checked, because no schema is loaded for {}.", gvk.api_version());
            vec![Problem::new(&Path::default(), message, "Make sure that prunesafe can read its CRD.").advisory()]
        }
        _ => Vec::new(),
    }
}

fn unserved_version(case: &Case<'_>, crd: &Crd) -> Problem {
    let served: Vec<_> = crd.served().map(|version| crd.api_version(version)).collect();
    let path = Path::of(&["apiVersion"]);
    let message = format!("the CRD {} does not serve version {}.", crd.name(), case.subject.gvk.version);
    let hint = if served.is_empty() {
        "It serves none: upgrade it.".into()
    } else {
        format!("Set apiVersion to {}.", served.join(" or "))
    };
    let fitting = crd.served().find(|version| unknown_fields(&version.schema, case.subject.object).is_empty());
    let patch = fitting.map(|version| patch::replace(&path, crd.api_version(version))).into_iter().collect();
    // A write that reaches us was served, so then it is our schema that is wrong.
    Problem { patch, ..Problem::new(&path, message, hint) }.advisory_if(case.subject.write().is_some())
}

fn in_manifest<'a>(manifest: &'a Json<'a>, gvk: Gvk<'_>, schema: &'a Node, crd: Option<&'a Crd>) -> Vec<Problem> {
    let advisor = Advisor::new(manifest, schema, crd);
    unknown_fields(schema, manifest).iter().map(|field| describe(field, &advisor, gvk, "would be dropped")).collect()
}

fn already_dropped(case: &Case<'_>, crd: &Crd, gvk: Gvk<'_>, schema: &Node) -> Vec<Problem> {
    let Some(applied) = &case.subject.applied else { return Vec::new() };
    let kept = dropped_fields(case.subject.object);
    let advisor = Advisor::new(applied, schema, Some(crd));
    let lost = unknown_fields_where(schema, applied, |path, value| {
        case.subject.object.at(path).is_none() && kept.get(&path.to_string()) != Some(value)
    });
    lost.iter().map(|field| describe(field, &advisor, gvk, "was dropped")).collect()
}

fn describe<'a>(field: &Unknown<'a>, advisor: &Advisor<'a>, gvk: Gvk<'_>, fate: &str) -> Problem {
    let Hint { text, patch } = advisor.hint(field).unwrap_or_else(|| {
        Hint::from(String::from(if builtin::is_group(gvk.group) {
            "Remove it, unless your Kubernetes is newer than this prunesafe."
        } else {
            "The installed CRD may be older than this manifest: upgrade the CRD, or remove the field."
        }))
    });
    let mut problem = Problem { patch, ..Problem::new(&field.path, String::new(), text) };
    problem.message = [&problem.path, " is not in ", &gvk.api_version(), " and ", fate, "."].concat();
    problem
}

fn dropped_fields<'a>(object: &'a Json<'a>) -> Json<'a> {
    object["metadata"]["annotations"][DROPPED_FIELDS]
        .as_str()
        .and_then(|text| Json::parse(text).ok())
        .unwrap_or_default()
}

struct InWrite<'a> {
    case: &'a Case<'a>,
    crd: &'a Crd,
    schema: &'a Node,
}

impl<'a> InWrite<'a> {
    fn judge(&self) -> Vec<Problem> {
        let subject = self.case.subject;
        let mut found = self.pruned();
        found.extend(self.unpruned());
        if self.case.mode == Mode::Patch && !subject.is_status_write() {
            let annotations = subject.object["metadata"]["annotations"].members();
            let mut used =
                DROPPED_FIELDS.len() + annotations.iter().map(|it| it.key.len() + it.value.text().len()).sum::<usize>();
            for (field, problem) in &mut found {
                self.plan_repair(field, problem, &mut used);
            }
        }
        found.sort_by(|(a, _), (b, _)| a.path.cmp(&b.path));
        found.into_iter().map(|(_, problem)| problem).collect()
    }

    /// The manifest of this very version. Another says nothing about what this write loses.
    fn applied(&self) -> Option<&'a Json<'a>> {
        let subject = self.case.subject;
        subject.applied.as_ref().filter(|applied| Gvk::of(applied) == subject.gvk && !subject.is_status_write())
    }

    /// In the annotation, and gone from the object.
    fn pruned(&self) -> Vec<(Unknown<'a>, Problem)> {
        let subject = self.case.subject;
        let Some(applied) = self.applied() else { return Vec::new() };
        let kept = dropped_fields(subject.object);
        let is_lost = |path: &Path<'_>, value| {
            subject.object.at(path).is_none() && (kept.is_null() || kept.get(&path.to_string()) != Some(value))
        };
        let fields = unknown_fields_where(self.schema, applied, is_lost);
        if fields.is_empty() {
            return Vec::new();
        }
        let old_applied = subject.old_applied().filter(|old| Gvk::of(old) == subject.gvk).unwrap_or_default();
        let are_old = are_old(&fields, &unknown_fields(self.schema, &old_applied));
        let advisor = Advisor::new(applied, self.schema, Some(self.crd));
        let problem = |(field, is_old)| {
            let fate = if is_old || subject.must_be_admitted() { "is dropped" } else { "would be dropped" };
            let problem = describe(&field, &advisor, subject.gvk, fate).advisory_if(is_old);
            (field, problem)
        };
        fields.into_iter().zip(are_old).map(problem).collect()
    }

    /// Still in the object.
    fn unpruned(&self) -> Vec<(Unknown<'a>, Problem)> {
        let (case, subject) = (self.case, self.case.subject);
        let is_intercepted = self.crd.interception.opened;
        // Outside interception a cluster shows us such a field only after a repair has put it back.
        let may_be_repaired =
            case.mode == Mode::Patch || case.lookup.is_live() && !is_intercepted && subject.old().is_some();
        let mut fields =
            unknown_fields_where(self.schema, subject.object, |path, _| !(may_be_repaired && self.is_stored(path)));
        if let Some(old) = subject.old().filter(|_| !fields.is_empty()) {
            let identity = |field: &Unknown<'a>| (field.path.without_indexes(), field.value.to_string());
            let unchanged: HashSet<_> = unknown_fields(self.schema, old).iter().map(identity).collect();
            fields.retain(|field| !unchanged.contains(&identity(field)));
        }
        let advisor = Advisor::new(subject.object, self.schema, Some(self.crd));
        let problem = |field: Unknown<'a>| {
            let is_not_the_authors = self.applied().is_some_and(|applied| applied.at(&field.path).is_none());
            // Typed clients send empty values unasked, and an operator must be able to report.
            let is_harmless = field.value.is_empty() || subject.is_status_write();
            let is_advisory = if is_intercepted {
                is_harmless
            } else {
                case.crd_may_be_stale || is_not_the_authors && case.lookup.is_live()
            };
            let fate = if is_intercepted { "would have no effect" } else { "would be dropped" };
            let problem = describe(&field, &advisor, subject.gvk, fate).advisory_if(is_advisory);
            (field, problem)
        };
        fields.into_iter().map(problem).collect()
    }

    fn is_stored(&self, path: &Path<'_>) -> bool {
        !self.crd.converts && self.crd.storage().schema.at(path).is_some()
    }

    fn plan_repair(&self, field: &Unknown<'_>, problem: &mut Problem, annotation_bytes: &mut usize) {
        let subject = self.case.subject;
        let is_present = subject.object.at(&field.path).is_some();
        // An annotation that is only carried along may be older than the stored value.
        if !is_present && !subject.is_applying() || is_present && self.case.crd_may_be_stale {
            return;
        }
        let value = field.value.to_value();
        if !is_present
            && self.can_write_through(field)
            && let Some(value) = value
        {
            let summary = "It was written through to the storage version.";
            problem.repair = Some(Repair { summary, operations: vec![patch::add(&field.path, value)], record: None });
            return;
        }
        let cost = cel(&problem.path).len() + field.value.to_string().len() + r"{:}".len();
        if let Some(value) = value.filter(|_| *annotation_bytes + cost <= MAX_ANNOTATION_BYTES) {
            *annotation_bytes += cost;
            problem.repair = Some(Repair {
                summary: "Its value is kept in the annotation prunesafe.dev/dropped-fields.",
                operations: is_present.then(|| patch::remove(&field.path)).into_iter().collect(),
                record: Some((DROPPED_FIELDS, problem.path.clone(), value)),
            });
        } else if problem.gravity == Gravity::Deniable {
            problem.gravity = Gravity::Irreparable;
            problem.message.push_str(" It is too large to keep in an annotation.");
        }
    }

    /// Nothing validates a field on its way past the requested version, so only a value that fits
    /// the storage version's schema goes through.
    fn can_write_through(&self, field: &Unknown<'_>) -> bool {
        let stored = self.crd.storage().schema.at(&field.path).filter(|_| !self.crd.converts);
        stored.is_some_and(|schema| schema.holds(field.value))
            && self.case.subject.object.at(field.path.parent()).is_some_and(Json::is_object)
    }
}

/// Which fields the previous manifest had too. List items may have moved since, so a field is
/// also old if its list has no more of it than before.
fn are_old(fields: &[Unknown<'_>], old_fields: &[Unknown<'_>]) -> Vec<bool> {
    if old_fields.is_empty() {
        return vec![false; fields.len()];
    }
    let mut growth = HashMap::<_, isize>::new();
    for (field, change) in fields.iter().map(|field| (field, 1)).chain(old_fields.iter().map(|field| (field, -1))) {
        *growth.entry(field.path.without_indexes()).or_default() += change;
    }
    let old_paths: HashSet<_> = old_fields.iter().map(|field| &field.path).collect();
    fields
        .iter()
        .map(|field| old_paths.contains(&field.path) || growth.get(&field.path.without_indexes()) <= Some(&0))
        .collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::rules::testing::{World, applied, widget};

    #[test]
    fn only_the_write_that_brings_a_field_is_denied() {
        let world = World::new("");
        let old = applied("v1", json!({"parts": [{"x": 1}], "typo": 1}));
        assert_eq!(world.create(&old), ["deny spec.parts[0].x", "deny spec.typo"]);
        assert_eq!(world.update(&old, &old), ["warn spec.parts[0].x", "warn spec.typo"]);
        let moved = applied("v1", json!({"parts": [{}, {"x": 1}], "typo": 2, "fresh": 1}));
        assert_eq!(world.update(&old, &moved), ["deny spec.fresh", "warn spec.parts[1].x", "warn spec.typo"]);
        let doubled = applied("v1", json!({"parts": [{"x": 1}, {"x": 1}]}));
        assert_eq!(world.update(&old, &doubled), ["warn spec.parts[0].x", "deny spec.parts[1].x"]);
    }

    #[test]
    fn an_annotation_that_is_not_this_objects_manifest_proves_nothing() {
        let manifest = widget("v1", json!({"typo": 1})).to_string();
        for text in [
            manifest.replace("Widget", "Gadget"),
            manifest.replace("example.com", "example.org"),
            manifest.replace("/v1", "/v1alpha1"),
            manifest.replace(r#""w""#, r#""parent""#),
            manifest.replace("shop", "elsewhere"),
            manifest.replace('}', ""),
            "[]".into(),
        ] {
            let mut object = widget("v1", json!({}));
            object["metadata"]["annotations"] = json!({crate::rules::LAST_APPLIED: text});
            assert_eq!(World::new("").create(&object), [""; 0], "{text}");
        }
    }

    #[test]
    fn restores_and_deletions_pass_but_the_restore_label_is_no_licence_afterwards() {
        let world = World::new("");
        let mut bad = applied("v1", json!({"typo": 1}));
        bad["metadata"]["labels"] = json!({"velero.io/restore-name": "r"});
        assert_eq!(world.create(&bad), ["warn spec.typo"]);
        let mut restored = widget("v1", json!({}));
        restored["metadata"]["labels"] = bad["metadata"]["labels"].clone();
        assert_eq!(world.update(&restored, &bad), ["deny spec.typo"]);
        bad["metadata"]["deletionTimestamp"] = json!("2026-01-01T00:00:00Z");
        assert_eq!(world.update(&restored, &bad), ["warn spec.typo"]);
    }

    #[test]
    fn a_version_that_is_not_served_is_denied_in_a_file() {
        assert_eq!(World::new("").file(&widget("v2", json!({}))), ["deny apiVersion"]);
    }

    #[test]
    fn patch_mode_denies_what_no_annotation_can_hold() {
        let world = World::new("rules: {unknown-field: {mode: patch}}");
        assert_eq!(world.create(&applied("v1", json!({"typo": "x".repeat(100 << 10)}))), ["patch spec.typo"]);
        assert_eq!(world.create(&applied("v1", json!({"typo": "x".repeat(130 << 10)}))), ["deny spec.typo"]);
    }
}
