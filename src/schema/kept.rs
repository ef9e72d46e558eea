//! Keeps a field in a CRD after its author has dropped it, so that the stored objects keep their data.
//!
//! Each field that we put back gets a [mark](super::marks). A field is named by a pattern from
//! [`dropped_by`](super::dropped_by). A pattern that ends in `*` stands for the keys of a map or of a free-form object.

use json_patch::PatchOperation;
use serde_json::{Map, Value};

use super::marks::{PRESERVE, Title, schema_roots};
use super::{Node, Shape, Unknown, walk};
use crate::json::{Json, Path, Step, patch};

/// The annotation on a CRD that has kept fields. The API server can select writes by an annotation, but not by a title
/// deep in a schema.
pub const ANNOTATION: &str = "prunesafe.dev/has-kept-fields";
const ANY_KEY: Step<'_> = Step::Key("*");
/// The limit on kept fields that are found in one object. Unknown fields have the same limit.
const MAX_FIELDS: usize = 10_000;

/// Whether the new schema has a place for the dropped field. It has none if the type of the field's parent has changed.
pub fn has_place(after: &Node, pattern: &Path<'_>) -> bool {
    after.at(pattern.parent()).is_some_and(|parent| parent.shape == Shape::Object && parent.values.is_none())
}

/// The names of the CRD's versions, if they all have the same schema. A patch must keep those schemas equal. In its own
/// copy, the API server has moved the shared schema to the top level, and it refuses a CRD that has both a top-level
/// schema and schemas for single versions.
pub fn uniform_versions<'a>(crd: &'a Json<'a>) -> Vec<&'a str> {
    let roots: Vec<_> = schema_roots(crd).collect();
    let is_uniform = roots.first().is_some_and(|(_, _, first)| roots.iter().all(|(_, _, root)| root == first));
    if is_uniform { roots.into_iter().map(|(name, ..)| name).collect() } else { Vec::new() }
}

/// The patch that puts a field of a version of the `old` CRD into a version of the `new` one.
pub fn keep(old: (&Json<'_>, &str), new: (&Json<'_>, &str), pattern: &Path<'_>) -> Option<Vec<PatchOperation>> {
    let (place, parent) = locate(new.0, new.1, pattern.parent())?;
    if pattern.last() == Some(&ANY_KEY) {
        let mut title = Title::of(parent);
        (title.is_open, title.has_kept_keys) = (false, true);
        return Some(vec![patch::add(&place.key(PRESERVE), true), title.patch(&place)]);
    }
    let (_, source) = locate(old.0, old.1, pattern)?;
    let (mut field, mut title) = (source.to_value()?, Title::of(source));
    title.is_kept_field = true;
    field.as_object_mut()?.insert("title".into(), title.text().into());
    remove_cel_rules(&mut field);
    let properties = place.key("properties");
    let make_room = (!parent["properties"].is_object()).then(|| patch::add(&properties, Map::new()));
    Some(make_room.into_iter().chain([patch::add(&properties.key(pattern.last_key()), field)]).collect())
}

/// The patch that takes a kept field out of this version of the CRD.
pub fn release(crd: &Json<'_>, version: &str, pattern: &Path<'_>) -> Option<Vec<PatchOperation>> {
    if pattern.last() != Some(&ANY_KEY) {
        return Some(vec![patch::remove(&locate(crd, version, pattern)?.0)]);
    }
    let (place, parent) = locate(crd, version, pattern.parent())?;
    let mut title = Title::of(parent);
    title.has_kept_keys = false;
    let close = parent.get(PRESERVE).map(|_| patch::remove(&place.key(PRESERVE)));
    Some(close.into_iter().chain([title.patch(&place)]).collect())
}

/// The patterns of the outermost kept fields.
pub fn patterns(schema: &Node) -> Vec<Path<'_>> {
    let (mut found, mut pending) = (Vec::new(), vec![(Path::default(), schema)]);
    while let Some((path, node)) = pending.pop() {
        if node.is_kept_field {
            found.push(path);
            continue;
        }
        found.extend(node.keeps_keys_for_us.then(|| path.join(&[ANY_KEY])));
        pending.extend(node.fields().map(|(name, field)| (path.key(name), field)));
        pending.extend(node.values.as_deref().map(|values| (path.join(&[ANY_KEY]), values)));
        pending.extend(node.items.as_deref().map(|items| (path.join(&[Step::Each]), items)));
    }
    found.sort();
    found
}

/// Whether the schema has the field at this path only because we have kept it.
pub fn is_kept(schema: &Node, path: &Path<'_>) -> bool {
    let (Some(Step::Key(key)), Some(parent)) = (path.last(), schema.at(path.parent())) else { return false };
    parent.field(key).map_or(parent.keeps_keys_for_us, |field| field.is_kept_field)
}

/// The kept fields that an object sets. A default does not count, since the API server has put it there.
pub fn fields_in<'a>(schema: &Node, object: &'a Json<'a>) -> Vec<Unknown<'a>> {
    let mut found = Vec::new();
    walk(schema, object, |path, node, value| {
        let Some(node) = node else { return false };
        if !is_kept(schema, path) {
            return node.keeps_keys_for_us || !node.is_free_form();
        }
        if !value.is_null() && !node.defaults_to(value) && found.len() < MAX_FIELDS {
            found.push(Unknown { path: path.clone(), value });
        }
        false
    });
    found
}

/// Whether any node of the CRD has the mark of a kept field.
pub fn has_any(crd: &Json<'_>) -> bool {
    let is_marked = |node: &Json<'_>| {
        let title = Title::of(node);
        title.is_kept_field || title.has_kept_keys
    };
    schema_roots(crd).any(|(_, _, root)| root.contains(&is_marked))
}

/// The patch that makes [`ANNOTATION`] say whether the CRD has kept fields.
pub fn annotate(crd: &Json<'_>) -> Option<PatchOperation> {
    let (annotations, path) = (crd.annotations(), Path::annotation(ANNOTATION));
    match (has_any(crd), annotations.get(ANNOTATION).is_some()) {
        (true, false) if !annotations.is_object() => {
            Some(patch::add(&path.parent().into(), serde_json::json!({ANNOTATION: "true"})))
        }
        (true, false) => {
            (crd.room_for_annotations() >= ANNOTATION.len() + "true".len()).then(|| patch::add(&path, "true"))
        }
        (false, true) => Some(patch::remove(&path)),
        _ => None,
    }
}

/// The schema node of a field, and its place in the CRD.
fn locate<'a>(crd: &'a Json<'a>, version: &str, path: &[Step<'a>]) -> Option<(Path<'a>, &'a Json<'a>)> {
    let (_, mut place, mut node) = schema_roots(crd).find(|(name, ..)| *name == version)?;
    for &step in path {
        let steps = match step {
            Step::Key(key) if node["properties"].get(key).is_some() => vec![Step::Key("properties"), step],
            Step::Key(_) => vec![Step::Key("additionalProperties")],
            Step::Index(_) | Step::Each => vec![Step::Key("items")],
        };
        node = node.at(&steps).filter(|child| child.is_object())?;
        place.extend(steps);
    }
    Some((place, node))
}

/// Removes the CEL rules at and below a node. The cost of a rule depends on the limits of the lists around it. Those
/// limits may be gone from the new schema, and the API server would then refuse the CRD.
fn remove_cel_rules(node: &mut Value) {
    let Some(keywords) = node.as_object_mut() else { return };
    keywords.remove("x-kubernetes-validations");
    for (keyword, value) in keywords {
        match (keyword.as_str(), value) {
            ("properties", Value::Object(fields)) => fields.values_mut().for_each(remove_cel_rules),
            ("items" | "additionalProperties", child) => remove_cel_rules(child),
            _ => {}
        }
    }
}
