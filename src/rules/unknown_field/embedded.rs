//! Unknown fields in a manifest that stands inside another, such as the base of a Crossplane Composition.
//!
//! The outer object keeps them, and they are lost only when something applies the inner one. That
//! may be partial or templated, so these are always advisory.

use std::sync::Arc;

use super::describe::Describer;
use crate::engine::{Context, Problem};
use crate::json::{Json, Path, Step};
use crate::object::Gvk;
use crate::schema::{Crd, Node, builtin, unknown_fields_where};

const MAX_PROBLEMS: usize = 1000;

/// Finds the unknown fields of every manifest inside the subject.
pub fn judge(context: &Context<'_>) -> Vec<Problem> {
    let subject = context.subject;
    // Only a create or a new manifest counts, or every update by a controller would repeat the warning.
    if subject.old().is_some() && subject.new_manifest().is_none() {
        return Vec::new();
    }
    let mut search = Search { context, path: Path::default(), problems: Vec::new() };
    search.descend(subject.object, context.schema(), 0);
    search.problems
}

struct Search<'a> {
    context: &'a Context<'a>,
    path: Path<'a>,
    problems: Vec<Problem>,
}

impl<'a> Search<'a> {
    /// Visits the children of a value. `schema` is that of the innermost manifest around the value, which
    /// starts at `depth`.
    fn descend(&mut self, value: &'a Json<'a>, schema: Option<&Node>, depth: usize) {
        let members = value.members().iter().map(|member| (Step::Key(&member.key), &member.value));
        let items = value.items().iter().enumerate().map(|(index, item)| (Step::Index(index), item));
        for (step, child) in members.chain(items) {
            let is_status = self.path.len() == depth && step == Step::Key("status");
            if matches!(child, Json::Object(_) | Json::Array(_)) && !is_status && self.problems.len() < MAX_PROBLEMS {
                self.path.push(step);
                self.visit(child, schema, depth);
                self.path.pop();
            }
        }
    }

    /// Reports on the value if it is a manifest that the outer object keeps whole, and then looks inside it.
    fn visit(&mut self, value: &'a Json<'a>, schema: Option<&Node>, depth: usize) {
        if is_manifest(value) {
            let outer = schema.and_then(|schema| schema.at(self.path.get(depth..).unwrap_or_default()));
            let is_kept_whole = schema.is_none() || outer.is_some_and(|node| node.keeps_unknown);
            if is_kept_whole && let Some((own, crd)) = self.schema_of(value) {
                self.report(value, &own, crd.as_deref(), outer);
                return self.descend(value, Some(&own), self.path.len());
            }
        }
        self.descend(value, schema, depth);
    }

    /// The schema and the CRD of an embedded object, if we have them. `None` also if the value has none of its
    /// kind's fields, and so is something else that names a kind.
    fn schema_of(&self, value: &Json<'_>) -> Option<(Arc<Node>, Option<Arc<Crd>>)> {
        let gvk = Gvk::of(value);
        let (schema, crd) = if builtin::is_group(gvk.group) {
            (self.context.builtin_schema(gvk)?.root, None)
        } else {
            let crd = self.context.lookup.crd(gvk.group, gvk.kind)?;
            (crd.version(gvk.version)?.schema.clone(), Some(crd))
        };
        let mut keys = value.members().iter().map(|it| &*it.key).filter(|key| !matches!(*key, "apiVersion" | "kind"));
        keys.any(|key| schema.field(key).is_some()).then_some((schema, crd))
    }

    fn report(&mut self, manifest: &Json<'_>, schema: &Node, crd: Option<&Crd>, outer: Option<&Node>) {
        let fields = unknown_fields_where(schema, manifest, |path, value| {
            // What the outer schema prunes has been reported already.
            !value.is_null() && !is_for_applying_tool(path) && outer.is_none_or(|outer| outer.at(path).is_some())
        });
        let gvk = Gvk::of(manifest);
        let describer = Describer::new(manifest, self.context.subject.origin, gvk, schema, crd);
        for field in fields {
            let inner = describer.describe(&field, &format!("would be dropped when this {} is applied", gvk.kind));
            let path: Path<'_> = self.path.iter().chain(field.path.iter()).copied().collect();
            let message = format!("{}.{}", self.path, inner.message);
            let problem = Problem::new(&path, message, format!("Within {}: {}", self.path, inner.hint));
            self.problems.push(Problem { path: format!("{}.{}", self.path, inner.path), ..problem }.advisory());
        }
    }
}

/// Whether the value names a kind. With a `name` beside that, it is only a reference to an object.
fn is_manifest(value: &Json<'_>) -> bool {
    value["apiVersion"].as_str().is_some() && value["kind"].as_str().is_some() && value.get("name").is_none()
}

/// Whether the key is for the tool that applies the manifest: `$patch`, `+(name)`, `{{ key }}`.
fn is_for_applying_tool(path: &Path<'_>) -> bool {
    matches!(path.last(), Some(Step::Key(key)) if key.contains(['$', '(', '{', '*']))
}
