//! The unknown fields of a custom resource that was read from the cluster.

use std::collections::BTreeSet;

use super::describe::Describer;
use super::dropped_fields;
use crate::engine::accept::without_indexes;
use crate::engine::{Context, Problem};
use crate::json::{Json, Path};
use crate::object::{Gvk, managed_fields};
use crate::schema::{Crd, Version, unknown_fields_where};

pub fn check(context: &Context<'_>, crd: &Crd) -> Vec<Problem> {
    let mut problems = context.subject.applied.as_ref().map_or_else(Vec::new, |it| dropped(context, crd, &it.manifest));
    let Some(version) = context.version().filter(|_| !crd.converts) else { return problems };
    if crd.openness.has_open_nodes() {
        problems.extend(stored_while_open(context, crd, version));
    } else {
        let known: BTreeSet<_> = problems.iter().map(|it| without_indexes(&it.path)).collect();
        let is_news = |it: &Problem| !known.contains(&without_indexes(&it.path));
        problems.extend(hidden(context.subject.object, crd).into_iter().filter(is_news));
    }
    problems
}

/// The fields of the applied manifest that the object lacks.
fn dropped(context: &Context<'_>, crd: &Crd, applied: &Json<'_>) -> Vec<Problem> {
    let Some(Version { schema, .. }) = crd.version(Gvk::of(applied).version) else { return Vec::new() };
    let kept = dropped_fields(context.subject.object);
    let is_lost =
        |path: &Path<'_>, value| context.subject.object.at(path).is_none() && kept.get(&path.verbatim()) != Some(value);
    let describer = Describer::new(applied, context.subject, schema, Some(crd));
    let fields = unknown_fields_where(schema, applied, is_lost);
    fields.iter().map(|field| describer.describe(field, "was dropped")).collect()
}

/// The fields that an intercepted CRD has stored, and that its author's schema lacks.
fn stored_while_open(context: &Context<'_>, crd: &Crd, version: &Version) -> Vec<Problem> {
    let subject = context.subject;
    let describer = Describer::new(subject.object, subject, &version.schema, Some(crd));
    let fields = unknown_fields_where(&version.schema, subject.object, |path, _| !crd.stores(path));
    let fate = "is stored only until interception ends";
    fields.iter().map(|field| describer.describe(field, fate).harmless_if(subject.is_status_or_empty(field))).collect()
}

/// The fields that `managedFields` lists, and that no version has. They were stored while the CRD was open, or before
/// the CRD lost them.
fn hidden(object: &Json<'_>, crd: &Crd) -> Vec<Problem> {
    let is_unknown = |path: &Path<'_>| crd.versions().all(|version| version.schema.at(path).is_none());
    let sets: Vec<_> = managed_fields::entries(object).map(managed_fields::Entry::field_set).collect();
    let paths: BTreeSet<_> = sets.iter().flat_map(|set| managed_fields::paths_in(set, is_unknown)).collect();
    let problem = |path: &Path<'_>| {
        let message = format!(
            "{path} was set, as metadata.managedFields shows, but the CRD does not have the field. The API server no longer returns the value."
        );
        let hint = "If the field is a mistake, fix the manifest. If the CRD has lost the field, put the field back into the CRD before the object is written again.";
        Problem::new(path, message, hint).losing_data().advisory()
    };
    paths.iter().filter(|path| !path.is_under("status")).map(problem).collect()
}
