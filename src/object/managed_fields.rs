//! `metadata.managedFields`, in which the API server records who set which field.
//!
//! An entry's `fieldsV1` is a tree in which `f:name` is a field and `k:{...}` is the list item that
//! has those keys.

use std::borrow::Cow;

use super::Gvk;
use crate::json::{Json, Path, Step};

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

    /// The entry's tree of fields. For an object in a review, each call parses the tree again.
    pub fn field_set(self) -> Cow<'a, Json<'a>> {
        self.0[FIELD_SET].expanded()
    }

    /// Whether the entry lists only `status`. A kind without a status subresource has its status written like any other
    /// field.
    pub fn has_only_status(self) -> bool {
        matches!(self.field_set().members(), [only] if only.key == "f:status")
    }

    /// Whether it records a server-side apply.
    pub fn is_apply(self) -> bool {
        self.0["operation"].text() == "Apply"
    }

    pub fn manager(self) -> &'a str {
        self.0["manager"].text()
    }

    /// The API version that its manager wrote through, without the group.
    pub fn version(self) -> &'a str {
        Gvk::of(self.0).version
    }

    /// Whether it records a server-side apply by this manager.
    pub fn is_apply_by(self, manager: &str) -> bool {
        self.manager() == manager && self.is_apply()
    }

    /// Whether the entry lists the field at this path, or an atomic list that contains the field. The object supplies
    /// the keys of list items, and need not have the field itself.
    pub fn owns(self, path: &[Step<'_>], object: &Json<'_>) -> bool {
        set_contains(&self.field_set(), path, object)
    }
}

/// `"manager" at TIME`.
impl std::fmt::Display for Entry<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "\"{}\"{}{}", self.manager(), if self.time().is_empty() { "" } else { " at " }, self.time())
    }
}

/// Whether two entries have the same manager, operation and subresource.
pub fn is_same_manager(a: &serde_json::Value, b: &serde_json::Value) -> bool {
    ["manager", "operation", "subresource"].iter().all(|key| a[key] == b[key])
}

/// Whether a tree of fields includes this path. The value supplies the keys of list items.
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

/// The paths of the outermost wanted fields in a tree of fields. A step into a list stands for any item.
pub fn paths_in<'a>(set: &'a Json<'a>, is_wanted: impl Fn(&Path<'a>) -> bool) -> Vec<Path<'a>> {
    let (mut found, mut pending) = (Vec::new(), vec![(Path::default(), set)]);
    while let Some((parent, set)) = pending.pop() {
        for member in set.members() {
            let mut path = parent.clone();
            match member.key.split_once(':') {
                Some(("f", name)) => path.push(Step::Key(name)),
                Some(("k", _)) => path.push(Step::Each),
                _ => continue,
            }
            if is_wanted(&path) { found.push(path) } else { pending.push((path, &member.value)) }
        }
    }
    found
}

/// Whether an element such as `k:{"name":"a"}` means this item.
fn key_matches_item(element: &str, item: &Json<'_>) -> bool {
    let Some(Ok(keys)) = element.strip_prefix("k:").map(Json::parse) else { return false };
    keys.members().iter().all(|key| item[&key.key] == key.value)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::manifest::yaml;

    #[test]
    fn an_item_is_owned_by_its_keys_or_with_its_whole_list() {
        let object = yaml("parts: [{name: a, weight: 1}, {name: b, weight: 2}]");
        for (set, expected) in [
            (r#"f:parts: {'k:{"name":"b"}': {f:weight: {}}}"#, [false, true]),
            (r#"f:parts: {'k:{"name":"b"}': {f:name: {}}}"#, [false, false]),
            ("f:parts: {}", [true, true]),
        ] {
            let owns = |index| set_contains(&yaml(set), &Path::of(&["parts"]).index(index).key("weight"), &object);
            assert_eq!([0, 1].map(owns), expected, "{set}");
        }
    }
}
