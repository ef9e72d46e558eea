//! Unknown fields in Kubernetes' own kinds.
//!
//! A cluster may be newer or older than the schemas that we carry, so only the cluster's schema can prove a field
//! unknown. We check our own schema first, so that a clean write needs no request to the cluster.

use super::describe::Describer;
use super::write::are_among;
use crate::engine::{BuiltinSchema, Context, Problem, Pruning, Severity, Unavailable};
use crate::json::Json;
use crate::manifest::is_directive;
use crate::object::Gvk;
use crate::rules::cleared_field::cleared;
use crate::schema::{unknown_fields, unknown_fields_where};

/// Finds the unknown fields in the manifest that a write brings.
pub fn check_write(context: &Context<'_>) -> Vec<Problem> {
    match context.subject.new_manifest() {
        Some(manifest) if !is_clean(context, manifest) => check(context, manifest),
        _ => Vec::new(),
    }
}

/// Finds the unknown fields in the manifest of a built-in object.
pub fn check(context: &Context<'_>, manifest: &Json<'_>) -> Vec<Problem> {
    let subject = context.subject;
    let gvk = Gvk::of(manifest);
    let Some(BuiltinSchema { root, doubt }) = context.builtin_schema(gvk) else { return Vec::new() };
    let fields = unknown_fields_where(&root, manifest, |path, _| {
        // If a field has survived the API server's pruning, this cluster knows the field.
        let has_arrived = context.pruning() == Pruning::Done && subject.object.at(path).is_some();
        // In an update, the API server has obeyed a key such as `$retainKeys` as part of the patch.
        let was_obeyed = subject.old().is_some() && is_directive(path.last_key());
        !has_arrived && !was_obeyed
    });
    if fields.is_empty() {
        return Vec::new();
    }

    let old_manifest = subject.old_applied().unwrap_or_default();
    // Check the old manifest against its own version's schema: a field lost by a change of apiVersion is a new mistake.
    let old_schema = if old_manifest.is_null() { None } else { context.builtin_schema(Gvk::of(&old_manifest)) };
    let are_old = are_among(&fields, &old_schema.map(|it| unknown_fields(&it.root, &old_manifest)).unwrap_or_default());
    let describer = Describer::new(manifest, subject, &root, None);
    let mut problems = Vec::new();
    for (field, is_old) in fields.iter().zip(are_old) {
        let mut problem = describer.describe_applied(field, subject, is_old);
        if let Some(reason) = &doubt {
            problem.message = format!("{} This cluster may still know the field: {reason}.", problem.message);
            problem.loses_data = false;
            let can_wait = matches!(reason, Unavailable::Passing(_)) && problem.severity != Severity::Advisory;
            problem.severity = if can_wait { Severity::Undecided } else { Severity::Advisory };
        }
        problems.push(problem);
    }
    problems
}

/// Whether our schema has every field of the manifest, and the object has kept them.
fn is_clean(context: &Context<'_>, manifest: &Json<'_>) -> bool {
    context.schema().is_some_and(|schema| {
        unknown_fields(schema, manifest).is_empty() && cleared(context.subject, schema).is_empty()
    })
}
