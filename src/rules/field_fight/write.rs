//! An operator's update that removes or changes a field of the last-applied manifest.

use super::{REMEDY, REMEDY_FOR_EMPTY};
use crate::compare::{Change, Difference, differences};
use crate::engine::{Context, Problem, Repair, or_ignoring};
use crate::gitops::{Applied, Delivery, LAST_APPLIED};
use crate::json::{Json, Path, Step, patch};
use crate::object::managed_fields::{self, set_contains};
use crate::object::{Write, Writer};
use crate::rules::reserved_label::was_removed_by_us;
use crate::schema::Node;

const DEFAULTED_HINT: &str = "The value is empty or false, and operators in Go leave out such values. The CRD's default then replaces the value. Only a change in the operator can fix that: upgrade the operator, or tell its authors.";

/// Finds the applied fields that this write undoes, if its writer is an operator.
pub fn check<'a>(context: &'a Context<'a>, write: &'a Write<'a>, applied: &Applied<'_>) -> Vec<Problem> {
    let subject = context.subject;
    let (Some(old), Some(_), Some(schema)) = (write.old, context.crd, context.schema()) else { return Vec::new() };
    let by_request = Writer::of_request(write);
    if applied.delivery != Delivery::Carried
        || by_request.is_person()
        || by_request.is_deployer(subject.object, context.deployers)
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
    let deployer = managed_fields::owners(old, &Path::annotation(LAST_APPLIED)).next();
    let deployer = deployer.map_or("its deployer".into(), |entry| format!("\"{}\"", entry.manager()));
    let field_sets: Vec<_> = managed_fields::entries(subject.object).map(|it| (it.manager(), it.field_set())).collect();
    let mut problems = Vec::new();
    for difference @ Difference { path, place, declared, found, .. } in &undone {
        let (mut writer, is_removed) = (by_request.clone(), difference.change == Change::Missing);
        // For a client that names no manager, the API server has recorded one from its user agent.
        if writer.managers.is_empty() && !is_removed {
            writer
                .managers
                .extend(field_sets.iter().filter(|it| set_contains(&it.1, place, subject.object)).map(|it| it.0));
        }
        if writer.is_deployer(subject.object, context.deployers) {
            continue;
        }
        let verb = if is_removed { "removes" } else { "changes" };
        let message =
            format!("\"{}\" {verb} {path}, which {deployer} has applied and will apply again.", writer.name());
        let problem = match (declared.is_empty(), is_removed) {
            (true, true) => or_ignoring(subject, path, message, REMEDY_FOR_EMPTY),
            (true, false) if schema.at(path).is_some_and(|field| field.defaults_to(found)) => {
                Problem::new(path, message, DEFAULTED_HINT)
            }
            _ => or_ignoring(subject, path, message, REMEDY),
        };
        let repair = if is_removed { putting_back(schema, old, subject.object, difference) } else { None };
        problems.push(Problem { repair, ..problem });
    }
    problems
}

/// Whether the old object already differed from the manifest in this way. A field that the old object lacked was never
/// stored, so setting the field takes nothing away.
fn is_same_departure(earlier: &Difference<'_>, now: &Difference<'_>) -> bool {
    match earlier.change {
        Change::Missing => now.path.starts_with(&earlier.path),
        Change::Changed => earlier.path == now.path && earlier.found == now.found,
        _ => false,
    }
}

/// Restores the removed field's old value. The operator's next attempt to remove the field then changes nothing.
fn putting_back(schema: &Node, old: &Json<'_>, object: &Json<'_>, difference: &Difference<'_>) -> Option<Repair> {
    let place = &difference.place;
    // A list item may only have been renamed. And once items have moved, we cannot tell which item is which.
    if !matches!(place.last(), Some(Step::Key(_))) || *place != difference.path {
        return None;
    }
    // Never restore `metadata`. An annotation may ask an operator to act once, and the operator then removes the
    // annotation. If we restored it, the operator would act again and again.
    if place.is_under("metadata") || !object.at(place.parent())?.is_object() {
        return None;
    }
    // The write's other changes may make the field invalid, or may have turned a list item into a different item.
    for depth in 0..place.len() {
        let around = place.get(..depth)?;
        let is_item_without_keys =
            matches!(around.split_last(), Some((Step::Index(_), list)) if schema.at(list)?.list_keys.is_empty());
        if (is_item_without_keys || schema.at(around)?.checks_fields_together)
            && !only_removes(old.at(around)?, object.at(around)?)
        {
            return None;
        }
    }
    let operations = vec![patch::add(place, old.at(place)?.to_value()?)];
    Some(Repair { summary: "The field was put back.", is_quiet: true, operations, ..Repair::default() })
}

/// Whether the new value equals the old value with some fields removed. Changes in `metadata` are ignored, because a
/// CRD's rules do not see them.
fn only_removes(old: &Json<'_>, new: &Json<'_>) -> bool {
    match (old, new) {
        (Json::Object(_), Json::Object(members)) => members.iter().all(|member| {
            member.key == "metadata" && new.get("kind").is_some() || only_removes(&old[&member.key], &member.value)
        }),
        (Json::Array(before), Json::Array(after)) => {
            before.len() == after.len() && before.iter().zip(after).all(|(old, new)| only_removes(old, new))
        }
        _ => old == new,
    }
}
