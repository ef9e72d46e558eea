//! Works out who put a label on an object.

use super::protection::is_protected;
use crate::engine::{Context, Subject};
use crate::json::Path;
use crate::object::managed_fields::{self, Entry};
use crate::object::{Write, Writer};

/// Who put the label on the subject, if that is an operator.
pub fn operator_behind<'a>(context: &Context<'a>, label: &str) -> Option<Writer<'a>> {
    let (object, author) = (context.subject.object, author_of(context.subject, label)?);
    let looks_like_one =
        || !author.is_deployer(object, context.deployers) && (object.has_owner() || !author.is_person());
    (context.operators.include(&author) || looks_like_one()).then_some(author)
}

/// The writer that set the label. `None` if we cannot identify that writer.
fn author_of<'a>(subject: &Subject<'a>, label: &str) -> Option<Writer<'a>> {
    let Some(write) = subject.write() else { return recorded_author(subject, label) };
    if !is_unchanged(subject, label) {
        return Some(Writer { user: Some(write.user), managers: writing_managers(subject, write, label) });
    }
    match author_of_unchanged(subject, write, label) {
        None if exposes_to_pruning(subject, write) => recorded_author(subject, label),
        author => author,
    }
}

/// The label's owners in `managedFields`, if it has any.
fn recorded_author<'a>(subject: &Subject<'a>, label: &str) -> Option<Writer<'a>> {
    Writer::of_field(subject.object, &Path::label(label))
}

/// The current writer, if it can be the owner of a label that the old object already had.
fn author_of_unchanged<'a>(subject: &Subject<'a>, write: &Write<'a>, label: &str) -> Option<Writer<'a>> {
    let mut managers = owners(subject, label);
    let mut entries = managed_fields::entries(subject.object);
    let can_be_owner;
    if write.field_manager.is_empty() {
        // We do not know the writer's manager. The writer may own the label if every manager owns it. It may also own
        // the label if some manager owns it and an operator manages the object, as an owner reference shows.
        let every_manager_owns_it = entries.all(|entry| managers.contains(&entry.manager()));
        can_be_owner = every_manager_owns_it || !managers.is_empty() && subject.object.has_owner();
    } else {
        can_be_owner = entries.next().is_none() || managers.contains(&write.field_manager);
        managers.insert(0, write.field_manager);
    }
    can_be_owner.then_some(Writer { user: Some(write.user), managers })
}

/// Whether this update leaves the label as it was.
pub fn is_unchanged(subject: &Subject<'_>, label: &str) -> bool {
    subject.old().is_some_and(|old| old.labels()[label] == subject.object.labels()[label])
}

/// Whether the update removes what stopped Argo CD from pruning the object: its last owner, or our protection. A person
/// may remove the protection on purpose, and the tools that people use name a field manager. So that removal counts
/// only if the write names no manager.
fn exposes_to_pruning(subject: &Subject<'_>, write: &Write<'_>) -> bool {
    let Some(old) = write.old else { return false };
    let loses_owner = old.has_owner() && !subject.object.has_owner();
    loses_owner || write.field_manager.is_empty() && is_protected(old) && !is_protected(subject.object)
}

/// The field managers of the current write. If the client names no manager, the API server has recorded one from the
/// client's user agent.
fn writing_managers<'a>(subject: &Subject<'a>, write: &Write<'a>, label: &str) -> Vec<&'a str> {
    if !write.field_manager.is_empty() {
        return vec![write.field_manager];
    }
    let all: Vec<_> = managed_fields::entries(subject.object).map(Entry::manager).collect();
    if write.old.is_none() && all.len() == 1 { all } else { owners(subject, label) }
}

fn owners<'a>(subject: &Subject<'a>, label: &str) -> Vec<&'a str> {
    let path = Path::label(label);
    managed_fields::owners(subject.object, &path).map(Entry::manager).collect()
}
