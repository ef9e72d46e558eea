//! Unknown fields in an admission request, where the API server has already processed the object.

use std::collections::{HashMap, HashSet};

use super::describe::Describer;
use super::found::{Found, SeenIn};
use super::{dropped_fields, repair};
use crate::engine::{Confidence, Context, Mode, Problem, Pruning, Severity, Unavailable};
use crate::gitops::Applied;
use crate::json::{Json, Path};
use crate::object::Gvk;
use crate::schema::{Crd, Unknown, Version, unknown_fields, unknown_fields_where};

/// Finds the unknown fields of a custom resource, in the object and in its annotation. In `patch` mode it also
/// plans their repairs.
pub fn check<'a>(context: &'a Context<'a>, crd: &'a Crd, version: &'a Version) -> Vec<Problem> {
    let write = InWrite { context, crd, version };
    let mut found = match context.pruning() {
        Pruning::Done => write.added_by_another_webhook(),
        Pruning::Intercepted => write.intercepted(),
        Pruning::NotDone => write.posted_by_hand(),
    };
    // Read the annotation even under interception, which does not cover `metadata` and may be just starting or ending.
    if let Some(applied) = &context.subject.applied {
        found.extend(write.pruned(applied));
    }
    found.sort_by(|a, b| a.field.path.cmp(&b.field.path));
    found.dedup_by(|a, b| a.field.path == b.field.path);
    if context.mode == Mode::Patch && !context.subject.is_status_write() {
        repair::plan(&mut found, context, version);
    }
    found.into_iter().map(|found| found.problem).collect()
}

struct InWrite<'a> {
    context: &'a Context<'a>,
    crd: &'a Crd,
    version: &'a Version,
}

impl<'a> InWrite<'a> {
    /// The fields of the applied manifest that did not reach the object.
    fn pruned(&self, applied: &'a Applied<'a>) -> Vec<Found<'a>> {
        let subject = self.context.subject;
        // A manifest of another version says nothing about what this write loses.
        if Gvk::of(&applied.manifest) != subject.gvk || subject.is_status_write() {
            return Vec::new();
        }
        let kept = dropped_fields(subject.object);
        let fields = unknown_fields_where(&self.version.schema, &applied.manifest, |path, value| {
            let is_kept = !kept.is_null() && kept.get(&path.verbatim()) == Some(value);
            !is_kept && self.is_lost(path, value, applied)
        });
        if fields.is_empty() {
            return Vec::new();
        }

        let are_old = self.were_applied_before(&fields);
        let describer = Describer::new(&applied.manifest, subject, &self.version.schema, Some(self.crd));
        let seen_in = if applied.is_sent() { SeenIn::SentManifest } else { SeenIn::EarlierManifest };
        let mut found = Vec::new();
        for (field, is_old) in fields.into_iter().zip(are_old) {
            // A value that did not arrive was certainly pruned. A value that did arrive may be known to a newer CRD.
            let has_arrived = subject.object.at(&field.path) == Some(field.value);
            let confidence = if has_arrived { Confidence::CurrentSchema } else { Confidence::Observed };
            let mut problem = describer.describe_applied(&field, subject, is_old).with_confidence(confidence);
            // If this write does not send the manifest, an earlier write has lost the field.
            problem.loses_data &= applied.is_sent();
            found.push(Found { field, problem, seen_in });
        }
        found
    }

    fn is_lost(&self, path: &Path<'_>, value: &Json<'_>, applied: &Applied<'_>) -> bool {
        let Some(present) = self.context.subject.object.at(path) else { return true };
        if !applied.is_sent() {
            return false;
        }
        // The applied value can reach the object through an open CRD, or through this rule's own repair. In any other
        // case the object has the stored value, which `version-loss` has restored.
        let can_come_through = self.context.pruning() == Pruning::Intercepted || self.context.mode == Mode::Patch;
        !can_come_through || present != value
    }

    /// Which of the fields the previous manifest had too.
    fn were_applied_before(&self, fields: &[Unknown<'_>]) -> Vec<bool> {
        let Some(old_manifest) = self.context.subject.old_applied() else { return vec![false; fields.len()] };
        let old_version = self.crd.versions().find(|version| version.name == Gvk::of(&old_manifest).version);
        are_among(fields, &old_version.map(|it| unknown_fields(&it.schema, &old_manifest)).unwrap_or_default())
    }

    /// The unknown fields that are in the object although the API server has pruned it. Only a webhook can have added
    /// them, so they only cause a warning. Fields that will be stored are not reported.
    fn added_by_another_webhook(&self) -> Vec<Found<'a>> {
        let mut fields = self.new_in_object();
        fields.retain(|field| !self.crd.stores(&field.path));
        self.in_object(fields, "would be dropped", |_| Severity::Advisory)
    }

    fn posted_by_hand(&self) -> Vec<Found<'a>> {
        let mut fields = self.new_in_object();
        if self.context.mode == Mode::Patch {
            // These may be what `/mutate` has written through.
            fields.retain(|field| !self.crd.stores(&field.path));
        }
        self.in_object(fields, "would be dropped", |_| Severity::Deniable)
    }

    fn intercepted(&self) -> Vec<Found<'a>> {
        let subject = self.context.subject;
        let mut fields = self.new_in_object();
        // If the API server is in fact pruning, a stored field is missing from the old object, and
        // looks new once version-loss has put it back.
        let mut may_be_restored = false;
        if subject.old().is_some() && self.version.erases && fields.iter().any(|field| self.crd.stores(&field.path)) {
            match self.context.with_stored(|stored| self.drop_those_in(stored, &mut fields)) {
                Ok(Some(())) | Err(Unavailable::NoCluster | Unavailable::Lasting(_)) => {}
                Ok(None) => fields.retain(|field| !self.crd.stores(&field.path)),
                Err(Unavailable::Passing(_)) => may_be_restored = true,
            }
        }
        self.in_object(fields, "would have no effect", |field| {
            if subject.sent_manifest().is_some_and(|manifest| manifest.at(&field.path).is_some()) {
                Severity::Deniable
            } else if subject.is_status_or_empty(field) {
                Severity::Advisory
            } else if may_be_restored && self.crd.stores(&field.path) {
                Severity::Undecided
            } else {
                Severity::Deniable
            }
        })
    }

    /// The object's unknown fields, except those that this write leaves unchanged.
    fn new_in_object(&self) -> Vec<Unknown<'a>> {
        let mut fields = unknown_fields(&self.version.schema, self.context.subject.object);
        if let Some(old) = self.context.subject.old()
            && !fields.is_empty()
        {
            self.drop_those_in(old, &mut fields);
        }
        fields
    }

    /// Drops the fields that the earlier object has with the same value. List indexes are ignored.
    fn drop_those_in(&self, earlier: &Json<'_>, fields: &mut Vec<Unknown<'_>>) {
        let identity = |field: &Unknown<'_>| (field.path.without_indexes().pointer(), field.value.to_string());
        let unchanged: HashSet<_> = unknown_fields(&self.version.schema, earlier).iter().map(identity).collect();
        fields.retain(|field| !unchanged.contains(&identity(field)));
    }

    fn in_object(
        &self,
        fields: Vec<Unknown<'a>>,
        fate: &str,
        severity: impl Fn(&Unknown<'a>) -> Severity,
    ) -> Vec<Found<'a>> {
        let subject = self.context.subject;
        let describer = Describer::new(subject.object, subject, &self.version.schema, Some(self.crd));
        let mut found = Vec::new();
        for field in fields {
            let mut problem = describer.describe(&field, fate).with_confidence(Confidence::Schema);
            // An open CRD stores the field.
            problem.loses_data &= self.context.pruning() != Pruning::Intercepted;
            if problem.severity != Severity::Advisory {
                problem.severity = severity(&field);
            }
            found.push(Found { field, problem, seen_in: SeenIn::Object });
        }
        found
    }
}

/// For each field, whether it is among the old fields. List items may have moved, so a field also counts as old if it
/// occurs in its list no more often than before.
pub fn are_among(fields: &[Unknown<'_>], old_fields: &[Unknown<'_>]) -> Vec<bool> {
    let mut growth = HashMap::<_, isize>::new();
    for field in fields {
        *growth.entry(field.path.without_indexes()).or_default() += 1;
    }
    for field in old_fields {
        *growth.entry(field.path.without_indexes()).or_default() -= 1;
    }
    let old_paths: HashSet<_> = old_fields.iter().map(|field| &field.path).collect();
    let is_old = |path: &Path<'_>| old_paths.contains(path) || growth.get(&path.without_indexes()) <= Some(&0);
    fields.iter().map(|field| is_old(&field.path)).collect()
}
