//! `metadata.managedFields`, in which the API server records who set which field.
//!
//! An entry's `fieldsV1` is a tree in which `f:name` is a field and `k:{...}` is the list item that
//! has those keys.

use std::borrow::Cow;

use json_patch::PatchOperation;
use serde_json::{Value, json};

use crate::json::{Json, Path, Step, patch};
use crate::schema::Crd;

/// The key under which an entry has its tree.
pub const FIELD_SET: &str = "fieldsV1";

/// The fields of one manager, for one kind of operation.
#[derive(Clone, Copy)]
pub struct Entry<'a>(pub &'a Json<'a>);

pub fn entries<'a>(object: &'a Json<'a>) -> impl Iterator<Item = Entry<'a>> + Clone {
    object["metadata"]["managedFields"].items().iter().map(Entry)
}

/// The entries that list the field at this path.
pub fn owners<'a>(object: &'a Json<'a>, path: &[Step<'_>]) -> impl Iterator<Item = Entry<'a>> {
    entries(object).filter(move |entry| entry.owns(path, object))
}

impl<'a> Entry<'a> {
    /// When the manager last changed one of its fields. Such times sort as text.
    pub fn time(self) -> &'a str {
        self.0["time"].text()
    }

    /// The subresource that was written. Empty for a write to the object itself.
    pub fn subresource(self) -> &'a str {
        self.0["subresource"].text()
    }

    /// Its tree of fields. In a review that is parsed anew on each call.
    pub fn field_set(self) -> Cow<'a, Json<'a>> {
        self.0[FIELD_SET].expanded()
    }

    /// Whether it records a server-side apply.
    pub fn is_apply(self) -> bool {
        self.0["operation"].text() == "Apply"
    }

    pub fn manager(self) -> &'a str {
        self.0["manager"].text()
    }

    /// Whether it records a server-side apply by this manager.
    pub fn is_apply_by(self, manager: &str) -> bool {
        self.manager() == manager && self.is_apply()
    }

    /// Whether it lists the field at this path, or an atomic list around it. The object supplies the
    /// keys of list items, and need not have the field itself.
    pub fn owns(self, path: &[Step<'_>], object: &Json<'_>) -> bool {
        set_contains(&self.field_set(), path, object)
    }
}

/// Whether a tree of fields has the one at this path. The value supplies the keys of list items.
pub fn set_contains(set: &Json<'_>, path: &[Step<'_>], value: &Json<'_>) -> bool {
    let Some((step, rest)) = path.split_first() else { return true };
    if matches!(step, Step::Index(_)) && set.members().is_empty() {
        return true;
    }
    let child = value.at(&[*step]).unwrap_or(&Json::Null);
    let subset = match step {
        Step::Key(key) => set.get(&["f:", key].concat()),
        Step::Index(_) | Step::Each => {
            set.members().iter().find(|member| key_matches_item(&member.key, child)).map(|member| &member.value)
        }
    };
    subset.is_some_and(|subset| set_contains(subset, rest, child))
}

/// Whether an element such as `k:{"name":"a"}` means this item.
fn key_matches_item(element: &str, item: &Json<'_>) -> bool {
    let Some(Ok(keys)) = element.strip_prefix("k:").map(Json::parse) else { return false };
    keys.members().iter().all(|key| item[&key.key] == key.value)
}

/// A patch that moves the entries of versions which lack stored fields to one that has them all.
///
/// On each write the API server reads the object in every entry's version. A field that one of
/// those lacks fails a server-side apply, and makes any other write drop all entries. With no
/// conversion webhook a path means the same in every version, so moving an entry changes nothing else.
pub fn move_to_complete_version(object: &Json<'_>, crd: &Crd) -> Option<PatchOperation> {
    let complete = crd.api_version(crd.complete_view()?);
    let must_move =
        |entry: Entry<'_>| crd.versions().any(|it| it.erases && entry.0["apiVersion"].text() == crd.api_version(it));
    if !entries(object).any(must_move) {
        return None;
    }
    let mut result: Vec<Value> = Vec::new();
    for entry in entries(object) {
        let mut value = entry.0.to_value()?;
        if must_move(entry) {
            value.as_object_mut()?.insert("apiVersion".into(), complete.as_str().into());
        }
        // The API server would keep only one of two entries that agree in these.
        let identity = ["manager", "operation", "subresource", "apiVersion"];
        match result.iter_mut().find(|other| identity.iter().all(|key| other[key] == value[key])) {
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
    // An empty set means the field itself, which beside its children is written as a dot.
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
    use crate::rules::Lookup;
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

    #[test]
    fn a_list_item_is_owned_by_its_keys() {
        let fields = json!({"f:parts": {r#"k:{"name":"b"}"#: {"f:weight": {}}}});
        let text = json!({"metadata": {"managedFields": [{"fieldsV1": fields}]},
                          "parts": [{"name": "a", "weight": 1}, {"name": "b", "weight": 2}]})
        .to_string();
        let object = Json::parse(&text).unwrap();
        let owns =
            |index| entries(&object).any(|it| it.owns(&Path::of(&["parts"]).index(index).key("weight"), &object));
        assert_eq!([0, 1].map(owns), [false, true]);
    }
}
