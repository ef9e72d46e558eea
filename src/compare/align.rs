//! Finds where a stored field belongs in the updated object, whose lists may have changed.

use std::collections::HashMap;

use crate::json::{Json, Path, Step};
use crate::schema::{Node, pruned};

/// Where a stored field or list item is after the update.
#[derive(Clone, Copy)]
pub enum Place<T> {
    At(T),
    /// The writer removed its parent.
    Removed,
    Ambiguous,
}

/// Finds stored paths in the updated object. The items of each list are matched only once, and the result is cached.
pub struct Aligner<'a> {
    /// The writer's version.
    visible: &'a Node,
    storage: &'a Node,
    stored: &'a Json<'a>,
    updated: &'a Json<'a>,
    /// For each stored list, where its items went.
    lists: HashMap<Path<'a>, Vec<Place<usize>>>,
}

impl<'a> Aligner<'a> {
    pub fn new(visible: &'a Node, storage: &'a Node, stored: &'a Json<'a>, updated: &'a Json<'a>) -> Self {
        Self { visible, storage, stored, updated, lists: HashMap::new() }
    }

    pub fn place(&mut self, stored_path: &Path<'a>) -> Place<Path<'a>> {
        let (mut before, mut after) = (Path::default(), Path::default());
        for &step in stored_path.iter() {
            let Some(parent) = self.updated.at(&after) else { return Place::Removed };
            after.push(match step {
                Step::Key(_) if parent.is_object() => step,
                Step::Index(index) => match self.item(&before, parent.items(), index) {
                    Place::At(index) => Step::Index(index),
                    Place::Removed => return Place::Removed,
                    Place::Ambiguous => return Place::Ambiguous,
                },
                _ => return Place::Removed,
            });
            before.push(step);
        }
        Place::At(after)
    }

    fn item(&mut self, list: &Path<'a>, updated: &[Json<'_>], index: usize) -> Place<usize> {
        let (Some(visible), Some(storage), Some(stored)) =
            (self.visible.at(list), self.storage.at(list), self.stored.at(list))
        else {
            return Place::Ambiguous;
        };
        let places = self.lists.entry(list.clone()).or_insert_with(|| {
            let shows_keys = |list: &&Node| {
                !list.list_keys.is_empty() && list.list_keys.iter().all(|key| visible.item().child(key).is_some())
            };
            align(stored.items(), updated, visible.item(), [visible, storage].into_iter().find(shows_keys))
        });
        places.get(index).copied().unwrap_or(Place::Ambiguous)
    }
}

/// Finds where each stored item is in the updated list. An item is identified by its keys. In a list without keys, it
/// is identified by all its fields that the writer's version has.
fn align(stored: &[Json<'_>], updated: &[Json<'_>], visible: &Node, keyed: Option<&Node>) -> Vec<Place<usize>> {
    let identity = |item: &Json<'_>| match keyed {
        Some(list) => list.identity_of(item).unwrap_or_default().join(","),
        None => pruned(visible, item).map_or_else(|_| item.to_string(), |seen| seen.to_string()),
    };
    let [stored, updated] = [stored.iter().map(identity).collect::<Vec<_>>(), updated.iter().map(identity).collect()];
    if stored == updated {
        return (0..stored.len()).map(Place::At).collect();
    }
    let mut occurrences = HashMap::<&str, Occurrences>::new();
    for identity in &stored {
        occurrences.entry(identity).or_default().times_stored += 1;
    }
    for (index, identity) in updated.iter().enumerate() {
        occurrences.entry(identity).or_default().updated_indexes.push(index);
    }
    // In a list without keys, an edited item looks like one removed item and one new item. So if any item is new, a
    // missing item may only have been edited.
    let may_be_edited = keyed.is_none() && occurrences.values().any(|it| it.updated_indexes.len() > it.times_stored);
    let mut places = Vec::new();
    for identity in &stored {
        let item = occurrences.entry(identity).or_default();
        places.push(match item.updated_indexes[..] {
            [index] if item.times_stored == 1 => Place::At(index),
            [] if !may_be_edited => Place::Removed,
            _ => Place::Ambiguous,
        });
    }
    places
}

/// Where the items of one identity are in the two lists.
#[derive(Default)]
struct Occurrences {
    times_stored: usize,
    updated_indexes: Vec<usize>,
}
