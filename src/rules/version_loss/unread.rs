//! An update through an old version, when the stored object cannot be read.

use std::borrow::Cow;
use std::collections::BTreeSet;

use super::erasure::{Update, has_any};
use super::remedy;
use crate::engine::{Mode, Problem, Pruning, Severity, Unavailable};
use crate::json::{Json, Path};
use crate::object::managed_fields;
use crate::schema::{Crd, Version};

/// Judges the update without the stored object. `erasable` has the fields of the schema that this object may
/// have stored.
pub fn judge(update: &Update<'_>, erasable: &[Path<'_>], reason: &Unavailable) -> Vec<Problem> {
    if matches!(reason, Unavailable::Passing(_)) && update.context.mode >= Mode::Patch {
        let postponing = postponing(update, erasable, reason);
        if !postponing.is_empty() {
            return postponing;
        }
    }
    // managedFields may list a field that is already gone, so it is no ground for a denial.
    guessed_from_managed_fields(update, erasable, reason).into_iter().map(Problem::advisory).collect()
}

/// Judges a write to `scale` without the stored object, of which a Scale shows nothing.
pub fn judge_scale(update: &Update<'_>, erasable: &[Path<'_>], reason: &Unavailable) -> Vec<Problem> {
    let Some(path) = erasable.iter().min_by_key(|path| path.is_under("status")) else { return Vec::new() };
    let can_wait = matches!(reason, Unavailable::Passing(_)) && is_worth_a_retry(update, path);
    vec![Problem {
        severity: if can_wait { Severity::Undecided } else { Severity::Advisory },
        ..not_known(update, path, reason)
    }]
}

fn postponing(update: &Update<'_>, erasable: &[Path<'_>], reason: &Unavailable) -> Vec<Problem> {
    erasable
        .iter()
        .filter(|path| has_any(update.context.subject.object, path.parent()))
        .filter(|path| is_worth_a_retry(update, path))
        .map(|path| Problem { severity: Severity::Undecided, ..not_known(update, path, reason) })
        .collect()
}

/// Whether a later try could restore the field, or refuse the write for it.
fn is_worth_a_retry(update: &Update<'_>, path: &Path<'_>) -> bool {
    update.context.mode == Mode::Deny
        || !path.is_under("status")
        || update.context.subject.is_status_write()
        || !update.version.has_status
}

fn guessed_from_managed_fields(update: &Update<'_>, erasable: &[Path<'_>], reason: &Unavailable) -> Vec<Problem> {
    let (object, storage) = (update.context.subject.object, &update.crd.storage().schema);
    let sets: Vec<_> = managed_fields::entries(update.old).map(managed_fields::Entry::field_set).collect();
    let mut listed = listed_fields(&sets, update.crd, update.version);
    listed.retain(|path| has_any(object, path.parent()) && !has_any(object, path) && !has_any(update.old, path));

    // An open CRD erases nothing, unless it is being switched just now.
    if update.crd.openness.has_open_nodes() {
        return listed.iter().map(|path| not_known(update, path, reason)).collect();
    }
    if listed.is_empty() && update.context.pruning() == Pruning::Done {
        let unlisted = erasable.iter().find(|path| sets.is_empty() || storage.is_in_list_without_keys(path));
        return unlisted.map(|path| not_known(update, path, reason)).into_iter().collect();
    }
    listed.iter().map(|path| update.unrestorable(path, &reason.to_string())).collect()
}

fn not_known(update: &Update<'_>, path: &Path<'_>, reason: &Unavailable) -> Problem {
    let message =
        format!("this update erases fields such as {path} if they are stored. That is not known, because {reason}.");
    Problem::new(path, message, remedy(update.crd, update.version))
}

/// The fields in these `fieldsV1` sets that the storage version has and this version lacks.
pub fn listed_fields<'a>(sets: &'a [Cow<'a, Json<'a>>], crd: &Crd, version: &Version) -> BTreeSet<Path<'a>> {
    let outermost_unknown =
        sets.iter().flat_map(|set| managed_fields::paths_in(set, |path| version.schema.at(path).is_none()));
    outermost_unknown.filter(|path| crd.storage().schema.at(path).is_some()).collect()
}
