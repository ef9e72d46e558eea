//! Keeps `managedFields` usable once an object has fields that one of its writers' versions lacks.

use json_patch::PatchOperation;
use serde_json::{Value, json};

use super::Crd;
use crate::json::{Json, Path, patch};
use crate::object::managed_fields::{Entry, FIELD_SET, entries, is_same_manager};

/// A patch that moves `managedFields` entries from versions that lack stored fields to a version that has all of them.
///
/// On each write, the API server reads the object in every entry's version. If one of those versions lacks a field of
/// the object, a server-side apply fails, and any other write drops all entries. Without a conversion webhook, a path
/// means the same in every version, so moving an entry changes nothing else.
pub fn move_to_complete_version(object: &Json<'_>, crd: &Crd) -> Option<PatchOperation> {
    let complete = &crd.complete_view()?.api_version;
    let must_move =
        |entry: Entry<'_>| crd.versions().any(|it| it.erases && entry.0["apiVersion"].text() == it.api_version);
    if !entries(object).any(must_move) {
        return None;
    }
    let mut result: Vec<Value> = Vec::new();
    for entry in entries(object) {
        let mut value = entry.0.to_value()?;
        if must_move(entry) {
            value.as_object_mut()?.insert("apiVersion".into(), complete.as_str().into());
        }
        // The API server would keep only one of two entries with the same manager, operation, subresource and
        // apiVersion.
        match result
            .iter_mut()
            .find(|other| is_same_manager(other, &value) && other["apiVersion"] == value["apiVersion"])
        {
            Some(other) => merge(other, &value)?,
            None => result.push(value),
        }
    }
    Some(patch::replace(&Path::of(&["metadata", "managedFields"]), result))
}

fn merge(entry: &mut Value, other: &Value) -> Option<()> {
    if other["time"].as_str() > entry["time"].as_str() {
        entry.as_object_mut()?.insert("time".into(), other["time"].clone());
    }
    merge_field_sets(entry.get_mut(FIELD_SET)?, &other[FIELD_SET]);
    Some(())
}

fn merge_field_sets(set: &mut Value, other: &Value) {
    let (Some(set), Some(other)) = (set.as_object_mut(), other.as_object()) else { return };
    // An empty set means the field itself. In a set that also has children, the field itself is written as a dot.
    if set.is_empty() != other.is_empty() {
        set.insert(".".into(), json!({}));
    }
    for (key, subset) in other {
        match set.get_mut(key) {
            Some(known) => merge_field_sets(known, subset),
            None => _ = set.insert(key.clone(), subset.clone()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::SchemaLookup;
    use crate::rules::testing::World;

    #[test]
    fn a_managers_entries_become_one_when_they_move_to_the_same_version() {
        let entry = |version, time, fields| json!({"manager": "m", "operation": "Update", "apiVersion": format!("example.com/{version}"), "time": time, "fieldsV1": {"f:spec": fields}});
        let object = json!({"metadata": {"managedFields": [
            entry("v1", "1", json!({"f:region": {}, "f:extra": {}})),
            entry("v1alpha1", "2", json!({"f:size": {}, "f:extra": {"f:a": {}}})),
        ]}});
        let (crd, mut moved) = (World::new("").crd("example.com", "Widget").unwrap(), object.clone());
        let patch = |object: &Value| move_to_complete_version(&Json::parse(&object.to_string()).unwrap(), &crd);
        json_patch::patch(&mut moved, &[patch(&object).unwrap()]).unwrap();

        let united = entry("v1", "2", json!({"f:region": {}, "f:size": {}, "f:extra": {".": {}, "f:a": {}}}));
        assert_eq!((&moved["metadata"]["managedFields"], patch(&moved)), (&json!([united]), None));
    }
}
