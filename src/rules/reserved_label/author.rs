//! Works out who put a label on an object.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::is_protected;
use crate::json::Path;
use crate::rules::managed_fields::{self, Entry};
use crate::rules::{Globs, Subject, Write};

#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Writers {
    /// User name globs.
    users: Globs,
    /// Field manager globs.
    managers: Globs,
}

impl Writers {
    pub fn include(&self, author: &Author<'_>) -> bool {
        author.matches(&self.users, &self.managers)
    }
}

/// Who put a label on an object, as far as we can tell.
pub struct Author<'a> {
    /// Known only for the write at hand.
    pub user: Option<&'a str>,
    pub managers: Vec<&'a str>,
}

impl<'a> Author<'a> {
    /// `None` if the label is from somebody whom we cannot see.
    pub fn of(subject: &Subject<'a>, label: &str) -> Option<Self> {
        let on_record = || {
            let managers = owners(subject, label);
            (!managers.is_empty()).then_some(Self { user: None, managers })
        };
        match subject.write() {
            Some(write) if is_unchanged(subject, label) => Self::of_unchanged(subject, write, label)
                .or_else(|| exposes_to_pruning(subject, write).then(on_record)?),
            Some(write) => Some(Self { user: Some(write.user), managers: writing_managers(subject, write, label) }),
            None => on_record(),
        }
    }

    /// The label was there before, and is this writer's only if the writer can be its owner.
    fn of_unchanged(subject: &Subject<'a>, write: &Write<'a>, label: &str) -> Option<Self> {
        let (mut managers, mut entries) = (owners(subject, label), managed_fields::entries(subject.object));
        let is_writers = if write.field_manager.is_empty() {
            entries.all(|entry| managers.contains(&entry.manager())) || !managers.is_empty() && subject.has_owner()
        } else {
            entries.next().is_none() || managers.contains(&write.field_manager)
        };
        if !write.field_manager.is_empty() {
            managers.insert(0, write.field_manager);
        }
        is_writers.then_some(Self { user: Some(write.user), managers })
    }

    pub fn matches(&self, users: &Globs, managers: &Globs) -> bool {
        self.user.is_some_and(|user| users.matches(user)) || self.managers.iter().any(|name| managers.matches(name))
    }

    /// What to call it in a message: its field manager, or else its user.
    pub fn name(&self) -> &'a str {
        self.managers.first().copied().or(self.user).unwrap_or_default()
    }
}

/// Whether this update leaves the label as it was.
pub fn is_unchanged(subject: &Subject<'_>, label: &str) -> bool {
    subject.old().is_some_and(|old| old["metadata"]["labels"][label] == subject.object["metadata"]["labels"][label])
}

/// Whether the update takes away what kept Argo CD off the object: its last owner, or our protection.
/// Tools that people use name a manager, and a person may lift the protection on purpose.
fn exposes_to_pruning(subject: &Subject<'_>, write: &Write<'_>) -> bool {
    let Some(old) = write.old else { return false };
    let loses_owner = !old["metadata"]["ownerReferences"].items().is_empty() && !subject.has_owner();
    loses_owner || write.field_manager.is_empty() && is_protected(old) && !is_protected(subject.object)
}

/// If the client names no manager, the API server has recorded one from its user agent.
fn writing_managers<'a>(subject: &Subject<'a>, write: &Write<'a>, label: &str) -> Vec<&'a str> {
    if !write.field_manager.is_empty() {
        return vec![write.field_manager];
    }
    let all: Vec<_> = managed_fields::entries(subject.object).map(Entry::manager).collect();
    if write.old.is_none() && all.len() == 1 { all } else { owners(subject, label) }
}

fn owners<'a>(subject: &Subject<'a>, label: &str) -> Vec<&'a str> {
    let path = Path::of(&["metadata", "labels", label]);
    managed_fields::entries(subject.object)
        .filter(|entry| entry.owns(&path, subject.object))
        .map(Entry::manager)
        .collect()
}
