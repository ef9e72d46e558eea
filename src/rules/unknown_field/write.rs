//! Unknown fields in an admission request, where the API server has been at the object first.

use std::collections::{HashMap, HashSet};

use super::{DROPPED_FIELDS, Describer, dropped_fields};
use crate::json::{Json, Path, patch};
use crate::rules::{Case, Gravity, Mode, Problem, Repair, Subject, cel};
use crate::schema::{Crd, Gvk, Node, Unknown, unknown_fields, unknown_fields_where};

/// The API server's limit on an object's annotations, keys and values together.
const MAX_ANNOTATION_BYTES: usize = 256 << 10;
/// Their writes send the manifest again, even when the annotation stays as it is.
const APPLIERS: [&str; 2] = ["kubectl-client-side-apply", "argocd-controller"];

pub struct InWrite<'a> {
    case: &'a Case<'a>,
    crd: &'a Crd,
    schema: &'a Node,
    sends_manifest: bool,
    /// The values that an earlier repair has kept, by path.
    kept: Json<'a>,
}

struct Found<'a> {
    field: Unknown<'a>,
    problem: Problem,
    /// The evidence is the object itself, not the annotation.
    is_in_object: bool,
}

impl<'a> InWrite<'a> {
    pub fn new(case: &'a Case<'a>, crd: &'a Crd, schema: &'a Node) -> Self {
        Self {
            case,
            crd,
            schema,
            sends_manifest: sends_manifest(case.subject),
            kept: dropped_fields(case.subject.object),
        }
    }

    pub fn judge(&self) -> Vec<Problem> {
        let subject = self.case.subject;
        let mut found = self.unpruned();
        found.extend(self.pruned());
        found.sort_by(|a, b| a.field.path.cmp(&b.field.path));
        found.dedup_by(|a, b| a.field.path == b.field.path);
        if self.case.mode == Mode::Patch && !subject.is_status_write() {
            let annotations = subject.object["metadata"]["annotations"].members();
            let mut used =
                DROPPED_FIELDS.len() + annotations.iter().map(|it| it.key.len() + it.value.text().len()).sum::<usize>();
            for found in &mut found {
                self.plan_repair(found, &mut used);
            }
        }
        found.into_iter().map(|found| found.problem).collect()
    }

    /// In the annotation, and pruned from the object.
    fn pruned(&self) -> Vec<Found<'a>> {
        let subject = self.case.subject;
        // A manifest of another version says nothing about what this write loses.
        let Some(applied) =
            subject.applied.as_ref().filter(|applied| Gvk::of(applied) == subject.gvk && !subject.is_status_write())
        else {
            return Vec::new();
        };
        let is_lost = |path: &Path<'_>, value| match subject.object.at(path) {
            _ if !self.kept.is_null() && self.kept.get(&path.to_string()) == Some(value) => false,
            None => true,
            Some(_) if self.crd.interception.opened || self.case.crd_may_be_stale || !self.sends_manifest => false,
            // A repair put it there: ours in patch mode, or else version-loss with the stored value.
            Some(present) => self.case.mode != Mode::Patch || present != value,
        };
        let fields = unknown_fields_where(self.schema, applied, is_lost);
        if fields.is_empty() {
            return Vec::new();
        }
        let old_applied = subject.old_applied().unwrap_or_default();
        let old_version = self.crd.versions().find(|version| version.name == Gvk::of(&old_applied).version);
        let are_old = are_old(
            &fields,
            &old_version.map(|version| unknown_fields(&version.schema, &old_applied)).unwrap_or_default(),
        );
        let describer = Describer::new(applied, subject.gvk, self.schema, Some(self.crd));
        let found = |(field, is_old)| {
            let fate = if is_old || subject.must_be_admitted() { "is dropped" } else { "would be dropped" };
            Found { problem: describer.describe(&field, fate).advisory_if(is_old), field, is_in_object: false }
        };
        fields.into_iter().zip(are_old).map(found).collect()
    }

    /// Still in the object.
    fn unpruned(&self) -> Vec<Found<'a>> {
        let (case, subject) = (self.case, self.case.subject);
        let is_intercepted = self.crd.interception.opened;
        // Outside interception, a cluster shows us only what a webhook has added after pruning.
        // The author can do nothing about that, and if it is stored there is nothing to do.
        let is_a_webhooks = case.lookup.is_live() && !is_intercepted;
        let may_be_repaired = !is_intercepted && (case.lookup.is_live() || case.mode == Mode::Patch);
        let mut fields = unknown_fields_where(self.schema, subject.object, |path, _| {
            !(may_be_repaired && self.stored_as(path).is_some())
        });
        if let Some(old) = subject.old().filter(|_| !fields.is_empty()) {
            let identity = |field: &Unknown<'a>| (field.path.without_indexes(), field.value.to_string());
            let unchanged: HashSet<_> = unknown_fields(self.schema, old).iter().map(identity).collect();
            fields.retain(|field| !unchanged.contains(&identity(field)));
        }
        let describer = Describer::new(subject.object, subject.gvk, self.schema, Some(self.crd));
        let found = |field: Unknown<'a>| {
            let is_authored = self.sends_manifest
                && subject.applied.as_ref().is_some_and(|applied| applied.at(&field.path).is_some());
            let is_advisory = is_a_webhooks || is_intercepted && !is_authored && subject.must_be_let_through(&field);
            let fate = if is_intercepted { "would have no effect" } else { "would be dropped" };
            Found { problem: describer.describe(&field, fate).advisory_if(is_advisory), field, is_in_object: true }
        };
        fields.into_iter().map(found).collect()
    }

    /// The field's schema in the storage version, if it gets there as it is.
    fn stored_as(&self, path: &Path<'_>) -> Option<&Node> {
        self.crd.storage().schema.at(path).filter(|_| !self.crd.converts)
    }

    fn plan_repair(&self, found: &mut Found<'_>, annotation_bytes: &mut usize) {
        let Found { field, problem, is_in_object } = found;
        // Nothing else validates a field on its way past the requested version.
        let is_storable = self.stored_as(&field.path).is_some_and(|schema| schema.holds(field.value));
        // A stale schema may not know a good field, and an old annotation may be older than the value.
        let is_best_left = if *is_in_object { is_storable || self.case.crd_may_be_stale } else { !self.sends_manifest };
        if is_best_left || field.value.is_null() {
            return;
        }
        let key = field.path.to_string();
        let size = |value: &Json<'_>| cel(&key).len() + value.to_string().len() + "{:}".len();
        let needed = (*annotation_bytes + size(field.value)).saturating_sub(self.kept.get(&key).map_or(0, size));
        match field.value.to_value() {
            Some(value)
                if is_storable && self.case.subject.object.at(field.path.parent()).is_some_and(Json::is_object) =>
            {
                let summary = "It was written through to the storage version.";
                problem.repair =
                    Some(Repair { summary, operations: vec![patch::add(&field.path, value)], ..Repair::default() });
            }
            Some(value) if needed <= MAX_ANNOTATION_BYTES => {
                *annotation_bytes = needed;
                problem.repair = Some(Repair {
                    summary: "Its value is kept in the annotation prunesafe.dev/dropped-fields.",
                    operations: is_in_object.then(|| patch::remove(&field.path)).into_iter().collect(),
                    record: Some((DROPPED_FIELDS, key, value)),
                    is_quiet: false,
                });
            }
            _ => {
                problem.message.push_str(" It is too large to keep in an annotation.");
                if problem.gravity == Gravity::Deniable {
                    problem.gravity = Gravity::Irreparable;
                }
            }
        }
    }
}

/// Whether the annotation is what this write sends, and not just carried along from an older one.
fn sends_manifest(subject: &Subject<'_>) -> bool {
    let manager = subject.write().map_or("", |write| write.field_manager);
    // A server-side apply leaves the annotation of an earlier client-side one behind.
    let is_server_side = |entry: &Json<'_>| entry["manager"].text() == manager && entry["operation"].text() == "Apply";
    subject.is_applying()
        || APPLIERS.contains(&manager)
            && !subject.object["metadata"]["managedFields"].items().iter().any(is_server_side)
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
