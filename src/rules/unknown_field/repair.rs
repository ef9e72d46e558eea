//! `patch` mode: write the field through to the storage version, or keep its value in an annotation.

use super::write::{Found, SeenIn};
use super::{DROPPED_FIELDS, dropped_fields};
use crate::engine::{Context, Repair, Severity, cel};
use crate::json::{Json, patch};
use crate::schema::Version;

/// The API server's limit on an object's annotations, keys and values together.
const MAX_ANNOTATION_BYTES: usize = 256 << 10;

/// Gives each problem its repair, if it needs and has one.
pub fn plan(found: &mut [Found<'_>], context: &Context<'_>, version: &Version) {
    let object = context.subject.object;
    let annotations = object.annotations().members();
    let mut annotation_bytes =
        DROPPED_FIELDS.len() + annotations.iter().map(|it| it.key.len() + it.value.text().len()).sum::<usize>();
    let kept = dropped_fields(object);

    for Found { field, problem, seen_in } in found {
        // An earlier manifest may be older than the stored value.
        if *seen_in == SeenIn::EarlierManifest || field.value.is_null() || problem.severity == Severity::Undecided {
            continue;
        }
        // The API server discards what any write but a status write does to `status`.
        let is_discarded = version.has_status && field.path.is_under("status");
        let is_storable = !is_discarded && version.may_write_through(&field.path, field.value);
        if is_storable && *seen_in == SeenIn::Object {
            continue;
        }
        let key = field.path.verbatim();
        let entry_bytes = |value: &Json<'_>| cel(&key).len() + value.to_string().len() + "{:}".len();
        let needed =
            (annotation_bytes + entry_bytes(field.value)).saturating_sub(kept.get(&key).map_or(0, entry_bytes));

        match field.value.to_value() {
            Some(value) if is_storable && object.at(field.path.parent()).is_some_and(Json::is_object) => {
                let is_stored_already = context.with_stored(|stored| stored.at(&field.path) == Some(field.value));
                problem.repair = Some(Repair {
                    summary: "It was written through to the storage version.",
                    stores_field: true,
                    changes_hidden_field: !matches!(is_stored_already, Ok(Some(true))),
                    operations: vec![patch::add(&field.path, value)],
                    ..Repair::default()
                });
            }
            Some(value) if needed <= MAX_ANNOTATION_BYTES => {
                annotation_bytes = needed;
                problem.repair = Some(Repair {
                    summary: "Its value is kept in the annotation prunesafe.dev/dropped-fields.",
                    operations: if *seen_in == SeenIn::Object { vec![patch::remove(&field.path)] } else { Vec::new() },
                    record: Some((DROPPED_FIELDS, key, value)),
                    ..Repair::default()
                });
            }
            _ => {
                problem.message.push_str(" It is too large to keep in an annotation.");
                if problem.severity == Severity::Deniable {
                    problem.severity = Severity::Irreparable;
                }
            }
        }
    }
}
