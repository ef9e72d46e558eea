//! Unknown fields in a manifest that stands inside another, such as the base of a Crossplane Composition.
//!
//! The outer object keeps these fields. They are lost only when something applies the inner manifest. The inner
//! manifest may be partial or templated, so these findings are always advisory.

use std::sync::Arc;

use super::describe::Describer;
use crate::engine::{Context, Problem};
use crate::json::{Json, Path, Step};
use crate::object::Gvk;
use crate::schema::{Crd, Node, Unknown, builtin, unknown_fields_where};

const MAX_PROBLEMS: usize = 1000;

/// Finds the unknown fields of every manifest inside the subject.
pub fn check(context: &Context<'_>) -> Vec<Problem> {
    let subject = context.subject;
    // Only a create or a new manifest counts, or every update by a controller would repeat the warning.
    if subject.old().is_some() && subject.new_manifest().is_none() {
        return Vec::new();
    }
    let mut problems = Vec::new();
    // The innermost embedded manifest around a value: its schema, and the length of its path.
    let outermost = (None::<Arc<Node>>, 0);
    subject.object.walk_with(&outermost, &mut Path::default(), &mut |path, around, value| {
        let within = path.get(around.1..)?;
        if value.children().next().is_none() || within == [Step::Key("status")] || problems.len() >= MAX_PROBLEMS {
            return None;
        }
        if is_manifest(value) {
            let schema = around.0.as_ref().or_else(|| context.schema());
            let outer = schema.and_then(|schema| schema.at(within));
            let is_kept_whole = schema.is_none() || outer.is_some_and(|node| node.keeps_unknown);
            if is_kept_whole && let Some((own, crd)) = schema_of(value, context) {
                let describer = Describer::new(value, subject, &own, crd.as_deref());
                problems.extend(lost_fields(value, &own, outer).iter().map(|field| problem(path, &describer, field)));
                return Some((Some(own), path.len()));
            }
        }
        Some(around.clone())
    });
    problems
}

/// The schema and the CRD of an embedded object, if we have them. Also `None` if the value has none of its kind's
/// fields: such a value names a kind, but is not a manifest.
fn schema_of(value: &Json<'_>, context: &Context<'_>) -> Option<(Arc<Node>, Option<Arc<Crd>>)> {
    let gvk = Gvk::of(value);
    let (schema, crd) = if builtin::is_group(gvk.group) {
        (context.builtin_schema(gvk)?.root, None)
    } else {
        let crd = context.lookup.crd(gvk.group, gvk.kind)?;
        (crd.version(gvk.version)?.schema.shared().clone(), Some(crd))
    };
    let mut keys = value.members().iter().map(|it| &*it.key).filter(|key| !matches!(*key, "apiVersion" | "kind"));
    keys.any(|key| schema.field(key).is_some()).then_some((schema, crd))
}

/// The embedded manifest's unknown fields. Skips those that the `outer` schema prunes, which have been reported
/// already.
fn lost_fields<'a>(manifest: &'a Json<'a>, schema: &Node, outer: Option<&Node>) -> Vec<Unknown<'a>> {
    unknown_fields_where(schema, manifest, |path, value| {
        // `$patch`, `+(name)` and `{{ key }}` are for the tool that applies the manifest.
        let is_for_tool = path.last_key().contains(['$', '(', '{', '*']);
        !value.is_null() && !is_for_tool && outer.is_none_or(|outer| outer.at(path).is_some())
    })
}

fn problem<'a>(place: &Path<'_>, describer: &Describer<'a>, field: &Unknown<'a>) -> Problem {
    let inner = describer.describe(field, &format!("would be dropped when this {} is applied", describer.gvk.kind));
    let (message, hint) = (format!("{place}.{}", inner.message), format!("Within {place}: {}", inner.hint));
    Problem { path: format!("{place}.{}", inner.path), ..Problem::new(&place.join(&field.path), message, hint) }
        .advisory()
}

/// Whether the value is a manifest: it names a kind. A value that also has a `name` is only a reference to an object.
fn is_manifest(value: &Json<'_>) -> bool {
    value["apiVersion"].as_str().is_some() && value["kind"].as_str().is_some() && value.get("name").is_none()
}
