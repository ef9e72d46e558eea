//! A field that the schema has and the manifest sets, but that did not survive the write.

use std::sync::Arc;

use super::reserved_label::was_removed_by_us;
use crate::compare::{Difference, Drift, Unexplained};
use crate::engine::{Cause, Context, Descriptor, Diagnosis, Harm, Installed, Interest, Mode, Problem, Rule, Subject};
use crate::json::{Path, Step};
use crate::object::Write;
use crate::schema::{Node, builtin};

pub const RULE: Descriptor = Descriptor::new::<ClearedField>("cleared-field", Mode::Warn)
    .catching("A field that is in the schema, and is still dropped by the write")
    .preventing(Harm::DropsInput);

#[derive(Default)]
struct ClearedField;

impl Rule for ClearedField {
    fn on_write(&self, context: &Context<'_>, _: &Write<'_>) -> Vec<Problem> {
        let subject = context.subject;
        let (Some(_), Some(schema)) = (subject.new_manifest(), context.schema()) else { return Vec::new() };
        let mut fields = cleared(subject, schema);
        // If this cluster's schema lacks a field, `unknown-field` reports that field instead.
        if !fields.is_empty()
            && builtin::is_group(subject.gvk.group)
            && let Some(current) = context.builtin_schema(subject.gvk)
        {
            fields = cleared(subject, &current.root);
        }
        let old_manifest = subject.old_applied().unwrap_or_default();
        let mut problems = Vec::new();
        for field in &fields {
            let was_cleared_before = old_manifest.at(&field.path).is_some()
                && subject.old().is_some_and(|old| old.at(&field.path).is_none());
            problems.push(problem(subject, field).advisory_if(was_cleared_before));
        }
        problems
    }

    fn on_drift<'a>(&self, _: &Context<'_>, drift: &Drift<'a>, open: &mut Unexplained<'a>) -> Vec<Diagnosis> {
        open.explain(|difference| explain(drift, difference))
    }

    fn interests(&self, _: &Installed<'_>) -> Vec<Interest> {
        vec![Interest::in_applied_custom_resources(), Interest::in_builtin_applies()]
    }
}

/// The applied manifest's known fields that are missing from the object, except those that are expected to be missing.
pub(super) fn cleared<'a>(subject: &'a Subject<'_>, schema: &Arc<Node>) -> Vec<Difference<'a>> {
    let mut fields = subject.missing_fields(schema);
    fields.retain(|field| !is_meant_to_go(subject, &field.path));
    fields
}

fn is_meant_to_go(subject: &Subject<'_>, path: &Path<'_>) -> bool {
    match path[..] {
        // The request names the kind, so a review that was made by hand may leave it out of the object.
        [Step::Key("apiVersion" | "kind")] | [Step::Key("status"), ..] => true,
        // The API server has moved a Secret's `stringData` to `data`.
        [Step::Key("stringData"), ..] => subject.gvk.is("", "Secret"),
        [Step::Key("metadata"), Step::Key("labels"), ..] => was_removed_by_us(subject, path),
        // The rest of `metadata` belongs to the API server. A manifest has it only because it was exported.
        [Step::Key("metadata"), Step::Key(key), ..] => !matches!(key, "annotations" | "finalizers" | "ownerReferences"),
        _ => false,
    }
}

fn problem(subject: &Subject<'_>, field: &Difference<'_>) -> Problem {
    let is_item = matches!(field.path.last(), Some(Step::Index(_)));
    let hint = if !builtin::is_group(subject.gvk.group) {
        "Another webhook has removed the field. This happens if an operator with a webhook is older than its CRD. Upgrade the operator."
    } else if subject.gvk.is_crd() && field.path.contains(&Step::Key("openAPIV3Schema")) {
        "A CRD's schema has no such keyword: check its spelling and its indentation."
    } else if is_item && subject.old().is_some() {
        "If two items have the same name or port number, a client-side apply merges them: use server-side apply. Otherwise, another webhook has removed the item."
    } else {
        "The field has no effect. Check that the cluster is new enough, and that the field's feature gate is on. A conflicting field or another webhook can also remove the field."
    };
    Problem::new(&field.path, format!("{} is in the manifest, but would not be stored.", field.path), hint)
        .losing_data()
}

fn explain(drift: &Drift<'_>, difference: &Difference<'_>) -> Option<Diagnosis> {
    let Difference { path, place, declared, .. } = difference;
    if !drift.is_lost(difference) || drift.may_be_new(difference) {
        return None;
    }
    // Whether another item of the list has the same first key as the missing item, such as the same port number.
    let is_swallowed = drift.schema.at(path.parent()).and_then(|list| list.list_keys.first()).is_some_and(|key| {
        drift.object.at(place.parent()).is_some_and(|list| list.items().iter().any(|item| item[key] == declared[key]))
    });
    let (fate, hint) = if drift.is_typed() && is_swallowed {
        (
            "a client-side apply has merged it with another item",
            "Apply the manifest server-side: in Argo CD, ServerSideApply=true.",
        )
    } else if drift.is_in_dry_run(difference).unwrap_or_else(|| drift.was_sent(difference)) {
        let hint = "There are three possible causes: a feature gate that is off, a conflicting field, or a mutating webhook. If kubectl get shows the setting in another field, use that field in Git. Otherwise fix the cause. If you do not need the field, remove it from Git.";
        ("is removed before the object is stored", hint)
    } else {
        return None;
    };
    Some(Problem::new(path, format!("{path} is in the manifest, but {fate}."), hint).caused_by(Cause::ClearedField))
}
