//! `patch` mode: write the field through to the storage version, or keep its value in an annotation.

use std::cell::LazyCell;

use super::found::{Found, SeenIn};
use super::{DROPPED_FIELDS, dropped_fields};
use crate::engine::{Context, Repair, Severity, cel};
use crate::json::{Json, patch};
use crate::schema::{Obstacles, Version};

/// Gives each problem its repair, if a repair is needed and possible.
pub fn plan(found: &mut [Found<'_>], context: &Context<'_>, version: &Version) {
    let object = context.subject.object;
    let mut room = object.room_for_annotations().saturating_sub(DROPPED_FIELDS.len());
    let obstacles = LazyCell::new(|| context.subject.old().map(|old| Obstacles::of(version, old, object)));
    let kept = dropped_fields(object);

    for Found { field, problem, seen_in } in found {
        // An earlier manifest may be older than the stored value.
        if *seen_in == SeenIn::EarlierManifest || field.value.is_null() || problem.severity == Severity::Undecided {
            continue;
        }
        // The API server discards changes to `status`, except in a write to the `status` subresource.
        let is_discarded = version.has_status && field.path.is_under("status");
        let is_storable = !is_discarded && version.may_write_through(&field.path, field.value);
        if is_storable && *seen_in == SeenIn::Object {
            continue;
        }
        let key = field.path.verbatim();
        let entry_bytes = |value: &Json<'_>| cel(&key).len() + value.to_string().len() + "{:}".len();
        let room_left = (room + kept.get(&key).map_or(0, entry_bytes)).checked_sub(entry_bytes(field.value));
        let is_blocked = || obstacles.as_ref().is_some_and(|it| it.to_adding(&field.path).is_some());

        match field.value.to_value() {
            Some(value)
                if is_storable && object.at(field.path.parent()).is_some_and(Json::is_object) && !is_blocked() =>
            {
                let is_stored_already = context.with_stored(|stored| stored.at(&field.path) == Some(field.value));
                problem.repair = Some(Repair {
                    summary: "The field was saved in the storage version.",
                    stores_field: true,
                    changes_hidden_field: !matches!(is_stored_already, Ok(Some(true))),
                    operations: vec![patch::add(&field.path, value)],
                    ..Repair::default()
                });
            }
            Some(value) if let Some(room_left) = room_left => {
                room = room_left;
                problem.repair = Some(Repair {
                    summary: "The value is kept in the annotation prunesafe.dev/dropped-fields.",
                    operations: if *seen_in == SeenIn::Object { vec![patch::remove(&field.path)] } else { Vec::new() },
                    record: Some((DROPPED_FIELDS, key, value)),
                    ..Repair::default()
                });
            }
            _ => {
                problem.message.push_str(" The value is too large to keep in an annotation.");
                if problem.severity == Severity::Deniable {
                    problem.severity = Severity::Irreparable;
                }
            }
        }
    }
}
