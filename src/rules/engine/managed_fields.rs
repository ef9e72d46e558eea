//! Reads `metadata.managedFields`, in which the API server records who set which field.
//!
//! An entry's `fieldsV1` is a tree in which `f:name` is a field and `k:{...}` is the list item that
//! has those keys.

use crate::json::{Json, Step};

/// The fields of one manager, for one kind of operation.
#[derive(Clone, Copy)]
pub struct Entry<'a>(pub &'a Json<'a>);

pub fn entries<'a>(object: &'a Json<'a>) -> impl Iterator<Item = Entry<'a>> + Clone {
    object["metadata"]["managedFields"].items().iter().map(Entry)
}

impl<'a> Entry<'a> {
    pub fn manager(self) -> &'a str {
        self.0["manager"].text()
    }

    /// Whether it records a server-side apply by this manager.
    pub fn is_apply_by(self, manager: &str) -> bool {
        self.manager() == manager && self.0["operation"].text() == "Apply"
    }

    /// Whether it lists the field at this path. The object supplies the keys of list items.
    pub fn owns(self, path: &[Step<'_>], object: &Json<'_>) -> bool {
        lists(&self.0["fieldsV1"].expanded(), path, object)
    }
}

fn lists(set: &Json<'_>, path: &[Step<'_>], value: &Json<'_>) -> bool {
    let Some((step, rest)) = path.split_first() else { return true };
    let Some(child) = value.at(&[*step]) else { return false };
    let subset = match step {
        Step::Key(key) => set.get(&["f:", key].concat()),
        Step::Index(_) | Step::Each => {
            set.members().iter().find(|member| selects(&member.key, child)).map(|member| &member.value)
        }
    };
    subset.is_some_and(|subset| lists(subset, rest, child))
}

/// Whether an element such as `k:{"name":"a"}` means this item.
fn selects(element: &str, item: &Json<'_>) -> bool {
    let Some(Ok(keys)) = element.strip_prefix("k:").map(Json::parse) else { return false };
    keys.members().iter().all(|key| item[&key.key] == key.value)
}
