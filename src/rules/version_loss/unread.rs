//! An update through an old version, when the stored object cannot be read.

use std::borrow::Cow;
use std::collections::BTreeSet;

use super::erasure::{Update, has_any};
use super::remedy;
use crate::engine::{Mode, Problem, Pruning, Severity, Unavailable};
use crate::json::{Json, Path};
use crate::object::managed_fields;
use crate::schema::{Crd, Version};

impl Update<'_> {
    /// Checks an update without the stored object. `erasable` has the fields of the schema that this object may have
    /// stored.
    pub fn check_unread(&self, erasable: &[Path<'_>], reason: &Unavailable) -> Vec<Problem> {
        let has_parent = |path: &&Path<'_>| has_any(self.context.subject.object, path.parent());
        let at_stake = erasable.iter().filter(has_parent).filter(|path| self.is_worth_a_retry(path, reason));
        let postponing: Vec<_> = at_stake.map(|path| self.not_known(path, reason, Severity::Undecided)).collect();
        if self.context.mode >= Mode::Patch && !postponing.is_empty() {
            return postponing;
        }
        // `managedFields` may list a field that is already gone, so it cannot justify a denial.
        self.guessed_from_managed_fields(erasable, reason).into_iter().map(Problem::advisory).collect()
    }

    /// Checks a write to `scale` without the stored object. A Scale shows none of its object's fields.
    pub fn check_unread_scale(&self, erasable: &[Path<'_>], reason: &Unavailable) -> Option<Problem> {
        let path = erasable.iter().min_by_key(|path| path.is_under("status"))?;
        Some(self.not_known(path, reason, Severity::Undecided).advisory_if(!self.is_worth_a_retry(path, reason)))
    }

    /// Whether a retry could restore the field, or could refuse the write because of the field.
    fn is_worth_a_retry(&self, path: &Path<'_>, reason: &Unavailable) -> bool {
        let is_out_of_reach =
            path.is_under("status") && self.version.has_status && !self.context.subject.is_status_write();
        matches!(reason, Unavailable::Passing(_)) && (self.context.mode == Mode::Deny || !is_out_of_reach)
    }

    fn guessed_from_managed_fields(&self, erasable: &[Path<'_>], reason: &Unavailable) -> Vec<Problem> {
        let (object, storage) = (self.context.subject.object, &self.crd.storage().schema);
        let sets: Vec<_> = managed_fields::entries(self.old).map(managed_fields::Entry::field_set).collect();
        let mut listed = listed_fields(&sets, self.crd, self.version);
        listed.retain(|path| has_any(object, path.parent()) && !has_any(object, path) && !has_any(self.old, path));

        // An open CRD erases nothing, unless the CRD is being opened or closed at this moment.
        if self.crd.openness.has_open_nodes() {
            return listed.iter().map(|path| self.not_known(path, reason, Severity::Advisory)).collect();
        }
        if listed.is_empty() && self.context.pruning() == Pruning::Done {
            let unlisted =
                erasable.iter().find(|path| sets.is_empty() || storage.list_without_keys_around(path).is_some());
            return Vec::from_iter(unlisted.map(|path| self.not_known(path, reason, Severity::Advisory)));
        }
        listed.iter().map(|path| self.unrestorable(path, &reason.to_string())).collect()
    }

    fn not_known(&self, path: &Path<'_>, reason: &Unavailable, severity: Severity) -> Problem {
        let message = format!(
            "this update may erase fields such as {path}. prunesafe cannot tell whether those fields are stored, because {reason}."
        );
        Problem { severity, ..Problem::new(path, message, remedy(self.crd, self.version)) }
    }
}

/// The fields in these `fieldsV1` sets that the storage version has and this version lacks.
pub fn listed_fields<'a>(sets: &'a [Cow<'a, Json<'a>>], crd: &Crd, version: &Version) -> BTreeSet<Path<'a>> {
    let unknown = sets.iter().flat_map(|set| managed_fields::paths_in(set, |path| version.schema.at(path).is_none()));
    unknown.filter(|path| crd.storage().schema.at(path).is_some()).collect()
}
