//! An operator's update that removes or changes a field of the last-applied manifest.

use std::borrow::Cow;

use super::{remedy, remedy_for_empty};
use crate::compare::{Change, Difference, differences};
use crate::engine::{Context, Problem, Repair, Subject};
use crate::json::{Json, Path, Step, patch};
use crate::object::managed_fields::{self, set_contains};
use crate::object::{Applied, Delivery, LAST_APPLIED, Write, Writer, Writers};
use crate::rules::reserved_label::was_removed_by_us;
use crate::schema::Node;

const DEFAULTED_HINT: &str = "Its value is empty or false, which a typed client leaves out, and the CRD's default then takes \
                              its place. Only an operator that keeps the field can mend that: upgrade it, or tell its authors.";

/// Finds the applied fields that this write undoes, if its writer is an operator.
pub fn judge<'a>(context: &'a Context<'a>, write: &'a Write<'a>, applied: &Applied<'_>) -> Vec<Problem> {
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
    let annotation = Path::annotation(LAST_APPLIED);
    let deployer = managed_fields::owners(old, &annotation).next();
    let fight = Fight {
        subject,
        schema,
        old,
        deployer: deployer.map_or("its deployer".into(), |entry| format!("\"{}\"", entry.manager())),
        by_request,
        deployers: context.deployers,
        field_sets: managed_fields::entries(subject.object).map(|entry| (entry.manager(), entry.field_set())).collect(),
    };
    undone.iter().filter_map(|difference| fight.problem(difference)).collect()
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

/// What all the undone fields of one write have in common.
struct Fight<'a> {
    subject: &'a Subject<'a>,
    schema: &'a Node,
    old: &'a Json<'a>,
    /// What to call the manager that has applied the manifest.
    deployer: String,
    by_request: Writer<'a>,
    deployers: &'a Writers,
    /// Each manager with the fields that it owns after the write.
    field_sets: Vec<(&'a str, Cow<'a, Json<'a>>)>,
}

impl Fight<'_> {
    /// Describes one undone field. `None` if the writer turns out to be a deployer.
    fn problem(&self, difference: &Difference<'_>) -> Option<Problem> {
        let (subject, path) = (self.subject, &difference.path);
        let is_removed = difference.change == Change::Missing;
        let mut writer = self.by_request.clone();
        // For a client that names no manager, the API server has recorded one from its user agent.
        if writer.managers.is_empty() && !is_removed {
            let owners = self.field_sets.iter().filter(|(_, set)| set_contains(set, &difference.place, subject.object));
            writer.managers.extend(owners.map(|(manager, _)| manager));
        }
        if writer.is_deployer(subject.object, self.deployers) {
            return None;
        }
        let verb = if is_removed { "removes" } else { "changes" };
        let message =
            format!("\"{}\" {verb} {path}, which {} has applied and will apply again.", writer.name(), self.deployer);
        let is_defaulted = self.schema.at(path).is_some_and(|field| field.defaults_to(difference.found));
        let hint = match (difference.declared.is_empty(), is_removed) {
            (true, true) => remedy_for_empty(subject, path),
            (true, false) if is_defaulted => DEFAULTED_HINT.into(),
            _ => remedy(subject, path),
        };
        let repair = if is_removed { putting_back(self.schema, self.old, subject.object, difference) } else { None };
        Some(Problem { repair, ..Problem::new(path, message, hint) })
    }
}

/// Gives the removed field the value that it had, which makes the operator's next try change nothing.
fn putting_back(schema: &Node, old: &Json<'_>, object: &Json<'_>, difference: &Difference<'_>) -> Option<Repair> {
    let place = &difference.place;
    // A list item may only have been renamed, and in a list that has moved we cannot tell which is which.
    if !matches!(place.last(), Some(Step::Key(_))) || *place != difference.path {
        return None;
    }
    // An operator clears an annotation that asks it to act once, and would act again and again.
    if place.is_under("metadata") || !object.at(place.parent())?.is_object() {
        return None;
    }
    // What else the write has changed may rule the field out, or may have made a list item another one.
    for depth in 0..place.len() {
        let around = place.get(..depth)?;
        let is_item_without_keys =
            matches!(around.split_last(), Some((Step::Index(_), list)) if schema.at(list)?.list_keys.is_empty());
        if (is_item_without_keys || schema.at(around)?.judges_fields_together)
            && !only_removes(old.at(around)?, object.at(around)?)
        {
            return None;
        }
    }
    let operations = vec![patch::add(place, old.at(place)?.to_value()?)];
    Some(Repair { summary: "It was put back.", is_quiet: true, operations, ..Repair::default() })
}

/// Whether the new value is the old one with some fields taken out. No rule of a CRD sees what changes in `metadata`.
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
