//! The differences that another manager has made, or that come of how a value is spelt.

use super::{how_to_ignore, remedy, remedy_for_empty};
use crate::compare::spelling::has_same_meaning;
use crate::compare::{Change, Difference, Drift};
use crate::engine::{Problem, Subject};

pub fn explain(subject: &Subject<'_>, drift: &Drift<'_>, difference: &Difference<'_>) -> Option<Problem> {
    let Difference { change, path, declared, found, .. } = difference;
    let owner = drift.other_owner(difference);
    // Kubernetes respells only quantities, so in its own kinds another writer has really changed the value.
    let may_be_respelt =
        if owner.is_some() { !drift.is_typed() } else { drift.is_in_dry_run(difference) != Some(false) };
    let last_writer = drift.last_other_writer().map(|entry| format!(" The last other writer is {entry}."));
    let (cause, words, hint) = match (change, owner) {
        (Change::Unknown | Change::Extraneous, _) => return None,
        (Change::Missing, _) if drift.is_new(difference) || drift.may_be_new(difference) => return None,
        (Change::Missing, _) if !drift.is_lost(difference) => {
            let words = format!("is in the manifest, but has vanished.{}", last_writer.unwrap_or_default());
            ("empty-value", words, remedy_for_empty(subject, path))
        }
        (Change::Missing, None) => (
            "other-manager",
            format!("is in the manifest, but has been removed.{}", last_writer?),
            remedy(subject, path),
        ),
        // Argo CD foresees a plain default, but not a value that is allotted, such as a clusterIP.
        (Change::Changed, None) if drift.asks_for_default(difference) => (
            "empty-value",
            "is empty in the manifest, and the API server fills it in.".into(),
            "Take it out of Git.".into(),
        ),
        (Change::Changed, _) if may_be_respelt && has_same_meaning(declared, found) => {
            let by = owner.map(|entry| format!(", by {entry}")).unwrap_or_default();
            let hint = format!("Spell it in Git as kubectl get shows it. Or {}", how_to_ignore(subject, path));
            ("normalised-value", format!("is stored in another spelling than the manifest's{by}."), hint)
        }
        _ if drift.is_default(difference) => return None,
        _ => ("other-manager", format!("{} by {}.", change.in_words(), owner?), remedy(subject, path)),
    };
    Some(Problem::new(path, format!("{path} {words}"), hint).caused_by(cause))
}
