//! A server-side apply removes a field only if no other manager owns it. After a switch to server-side apply, the
//! earlier manager still owns every field that it has written.

use serde_json::{Value, json};

use super::MAX_FIELDS;
use crate::engine::{Context, Problem, Remedy};
use crate::gitops::applied::{applier, has_taken_over, manifest_in};
use crate::gitops::{LAST_APPLIED, argo_cd, helm};
use crate::json::{Json, Path, Step};
use crate::object::Writers;
use crate::object::managed_fields::{self, Entry};
use crate::schema::Node;

/// Whether a deployer applies the object server-side, and an earlier deployer still has an entry.
pub fn has_moved(object: &Json<'_>, deployers: &Writers) -> bool {
    managers(object, deployers).is_some()
}

/// The entries of the present deployer and of the earlier one.
fn managers<'a>(object: &'a Json<'a>, deployers: &Writers) -> Option<(Entry<'a>, Entry<'a>)> {
    let present = applier(object, deployers).filter(|entry| entry.is_apply())?;
    // Only managers that apply or create manifests count. A person who edits or patches an object by hand intends to
    // add to the manifest's fields.
    let has_applied = |manager| {
        argo_cd::is_manager(manager)
            || helm::is_manager(manager)
            || ["kubectl-client-side-apply", "kubectl-create"].contains(&manager)
    };
    let is_earlier = |entry: &Entry<'_>| {
        !entry.is_apply()
            && entry.subresource().is_empty()
            && (has_taken_over(present) || entry.time() <= present.time())
    };
    Some((present, managed_fields::entries(object).filter(is_earlier).find(|entry| has_applied(entry.manager()))?))
}

pub fn problems(context: &Context<'_>, manifest: Option<&Json<'_>>) -> Vec<Problem> {
    let (subject, object) = (context.subject, context.subject.object);
    let (Some((present, earlier)), Some(schema)) = (managers(object, context.deployers), context.schema()) else {
        return Vec::new();
    };
    let former = manifest_in(object, subject.gvk, subject.namespace, subject.name).unwrap_or_default();
    let (mut stale, mut shared) = (Vec::new(), 0);
    object.walk(|path, value| {
        if !may_be_declared(subject.gvk.kind, path) || !earlier.owns(path, object) {
            return false;
        }
        let is_whole = value.children().next().is_none();
        if path.is_empty() || present.owns(path, object) || is_shared_map(path) {
            shared += usize::from(is_whole && !path.is_under("metadata"));
            return true;
        }
        // The earlier manager also owns each default, so owning a field does not prove that the author wrote it. But a
        // list item or a map entry is never added as a default to a list or a map that the author wrote.
        let is_entry = matches!(path.last(), Some(Step::Index(_)))
            || schema.at(path.parent()).is_some_and(|parent| parent.field(path.last_key()).is_none());
        let is_declared = is_entry || former.at(path).is_some_and(|it| it.is_object() || it == value);
        let has_other_owner = managed_fields::owners(object, path).count() > 1;
        let is_wanted = manifest.is_some_and(|manifest| is_in(manifest, schema, path, value));
        if is_declared && !value.is_empty() && !has_other_owner && !is_wanted {
            stale.push(path.clone());
            return false;
        }
        // If a whole list or map has been removed from the manifest, we detect that through its entries. So descend,
        // unless the value may be a default.
        let is_plain_list = |field: &Node| !value.items().is_empty() && field.list_keys.is_empty();
        let may_be_default = schema.at(path).is_some_and(|field| field.defaults_to(value) || is_plain_list(field));
        !has_other_owner && !is_wanted && !may_be_default
    });
    // Two tools may own different parts of an object on purpose, as when Argo CD patches what Helm has installed.
    let tools: [fn(&str) -> bool; 3] = [argo_cd::is_manager, helm::is_manager, |it| it.starts_with("kubectl")];
    let is_same_tool = tools.iter().any(|is_tool| is_tool(present.manager()) && is_tool(earlier.manager()));
    if !is_same_tool && stale.len() > shared {
        return Vec::new();
    }
    stale.truncate(MAX_FIELDS);
    let removal = removal(object, &stale).to_string();
    let problem = |path: &Path<'_>| {
        let message = format!(
            "{path} is not in the manifest that \"{}\" applies, but is still stored. The earlier manager \"{}\" owns the field, so no apply removes it.",
            present.manager(),
            earlier.manager()
        );
        let remedy = Remedy::new(
            "If you do not need the field, remove it by hand. If you need the field, put it back into Git.",
        );
        Problem::with_remedy(path, message, remedy.with_kubectl("patch", subject, &["--type=json", "-p", &removal]))
            .advisory()
    };
    stale.iter().map(problem).collect()
}

/// Whether the manifest has the field. A list item is matched by its keys, since its index may differ.
fn is_in(manifest: &Json<'_>, schema: &Node, path: &Path<'_>, value: &Json<'_>) -> bool {
    let Some(Step::Index(_)) = path.last() else { return manifest.at(path).is_some() };
    let identity = |item: &Json<'_>| schema.at(path.parent()).and_then(|list| list.identity_of(item));
    let is_same = |item: &Json<'_>| item == value || identity(item).is_some() && identity(item) == identity(value);
    manifest.at(path.parent()).is_some_and(|list| list.items().iter().any(is_same))
}

fn is_shared_map(path: &Path<'_>) -> bool {
    matches!(path[..], [Step::Key("metadata")] | [Step::Key("metadata"), Step::Key("labels" | "annotations")])
}

/// Whether an author may have written the field, and removing it would do what that author expects.
fn may_be_declared(kind: &str, path: &Path<'_>) -> bool {
    match path[..] {
        // Without replicas a workload would be scaled to one. The API server copies a Job's labels from its template.
        [Step::Key("status"), ..] | [Step::Key("spec"), Step::Key("replicas")] => false,
        // A manager owns a Secret's keys under `stringData`, and not under `data` where they are stored.
        [Step::Key("data"), ..] => kind != "Secret",
        [Step::Key("metadata"), Step::Key("labels" | "annotations"), Step::Key(key)] => {
            let is_tools_own = [LAST_APPLIED, "app.kubernetes.io/managed-by", "kubernetes.io/metadata.name"]
                .contains(&key)
                || key.starts_with(helm::RELEASE_PREFIX);
            !is_tools_own && !argo_cd::is_tracking_mark(path) && kind != "Job"
        }
        [Step::Key("metadata"), ..] => is_shared_map(path),
        _ => true,
    }
}

/// The JSON patch that removes these fields, in reverse order. The patch is valid only while the lists are unchanged.
fn removal(object: &Json<'_>, paths: &[Path<'_>]) -> Value {
    let generation = object["metadata"].get("generation").and_then(Json::to_value);
    let version = || ("resourceVersion", object.resource_version().into());
    let (key, value) = generation.map_or_else(version, |generation| ("generation", generation));
    let has_index = paths.iter().flat_map(|path| path.iter()).any(|step| matches!(step, Step::Index(_)));
    let unchanged = has_index.then(|| json!({"op": "test", "path": format!("/metadata/{key}"), "value": value}));
    unchanged
        .into_iter()
        .chain(paths.iter().rev().map(|path| json!({"op": "remove", "path": path.pointer()})))
        .collect()
}
