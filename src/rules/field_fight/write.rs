//! An operator's update that removes or changes a field of the last-applied manifest.

use super::{remedy, remedy_for_empty};
use crate::json::{Json, Path, Step, patch};
use crate::rules::managed_fields::{self, Entry};
use crate::rules::reserved_label::was_removed_by_us;
use crate::rules::{Applied, Case, Delivery, LAST_APPLIED, Problem, Repair, Write, Writer};
use crate::schema::{Change, Difference, differences};

pub fn judge(case: &Case<'_>, write: &Write<'_>, applied: &Applied<'_>) -> Vec<Problem> {
    let subject = case.subject;
    let (Some(old), Some(_), Some(schema)) = (write.old, case.crd, case.schema()) else { return Vec::new() };
    let by_request = Writer { user: Some(write.user), managers: named_manager(write) };
    if applied.delivery != Delivery::Carried
        || by_request.is_person()
        || by_request.is_known_deployer(subject.object)
        || subject.is_status_write()
        || subject.is_deleting_or_restored()
    {
        return Vec::new();
    }
    let mut undone = differences(schema, &applied.manifest, subject.object);
    undone.retain(|it| matches!(it.change, Change::Missing | Change::Changed) && !was_removed_by_us(subject, &it.path));
    if undone.is_empty() {
        return Vec::new();
    }
    let before = differences(schema, &applied.manifest, old);
    undone.retain(|difference| !before.iter().any(|earlier| is_same_departure(earlier, difference)));
    undone.iter().filter_map(|difference| problem(case, write, old, difference)).collect()
}

fn named_manager<'a>(write: &Write<'a>) -> Vec<&'a str> {
    if write.field_manager.is_empty() { Vec::new() } else { vec![write.field_manager] }
}

/// Whether the old object departed from the manifest in this way already. A field that it lacked
/// was never stored, so setting it takes nothing away.
fn is_same_departure(earlier: &Difference<'_>, now: &Difference<'_>) -> bool {
    match earlier.change {
        Change::Missing => now.path.starts_with(&earlier.path),
        Change::Changed => earlier.path == now.path && earlier.found == now.found,
        _ => false,
    }
}

/// Describes one undone field. `None` if the writer turns out to be a deployer.
fn problem(case: &Case<'_>, write: &Write<'_>, old: &Json<'_>, difference: &Difference<'_>) -> Option<Problem> {
    let (subject, path) = (case.subject, &difference.path);
    let mut writer = Writer { user: Some(write.user), managers: named_manager(write) };
    // For a client that names no manager, the API server has recorded one from its user agent.
    if writer.managers.is_empty() && difference.change == Change::Changed {
        writer.managers.extend(managed_fields::owners(subject.object, &difference.place).map(Entry::manager));
    }
    if writer.is_known_deployer(subject.object) {
        return None;
    }
    let annotation = Path::of(&["metadata", "annotations", LAST_APPLIED]);
    let deployer = managed_fields::owners(old, &annotation).next();
    let deployer = deployer.map_or("its deployer".into(), |entry| format!("\"{}\"", entry.manager()));
    let is_removed = difference.change == Change::Missing;
    let verb = if is_removed { "removes" } else { "changes" };
    let message = format!("\"{}\" {verb} {path}, which {deployer} has applied and will apply again.", writer.name());
    let hint = if is_removed && difference.declared.is_empty() { remedy_for_empty } else { remedy };
    let repair = if is_removed { putting_back(old, subject.object, difference) } else { None };
    Some(Problem { repair, ..Problem::new(path, message, hint(subject, path)) })
}

/// Gives the removed field the value that it had, which makes the operator's next try change nothing.
fn putting_back(old: &Json<'_>, object: &Json<'_>, difference: &Difference<'_>) -> Option<Repair> {
    let place = &difference.place;
    // A list item may only have been renamed, and in a list that has moved we cannot tell which is which.
    if !matches!(place.last(), Some(Step::Key(_))) || *place != difference.path {
        return None;
    }
    // A write that adds a sibling may be moving the field, and the schema may forbid both at once.
    let (old_parent, parent) = (old.at(place.parent())?, object.at(place.parent()).filter(|it| it.is_object())?);
    let is_in_list = place.iter().any(|step| matches!(step, Step::Index(_)));
    let is_edited = parent.members().iter().any(|sibling| match old_parent.get(&sibling.key) {
        None => true,
        Some(before) => is_in_list && before.as_str() != sibling.value.as_str(),
    });
    if is_edited {
        return None;
    }
    let operations = vec![patch::add(place, old.at(place)?.to_value()?)];
    Some(Repair { summary: "It was put back.", is_quiet: true, operations, ..Repair::default() })
}
