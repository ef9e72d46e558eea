//! The objects that would be deleted with their CRD.

use crate::engine::{Lookup, Problem, Severity, Unavailable, View};
use crate::gitops::helm::{RESOURCE_POLICY, ReleaseId, is_kept};
use crate::json::{Json, Path};
use crate::rules::usage::{NAMES_IN_RECORD, Shortfall, Usages, visit_stored};
use crate::schema::Crd;

/// The problem of deleting the CRD. If Helm deletes the CRD, the objects of the same release do not count, because an
/// uninstall deletes the CRD before those objects.
pub fn problem_of_deletion(crd: &Crd, lookup: &dyn Lookup) -> Option<Problem> {
    let release = ReleaseId::in_annotations(&crd.annotations);
    let is_by_helm = if release.is_some() { lookup.may_helm_be_deleting(crd) } else { Ok(false) };
    let leaving = if matches!(is_by_helm, Ok(true)) { release } else { None };
    let problem = check(crd, leaving, lookup, "deleting this CRD", "Delete those objects first, or keep the CRD.")?;
    Some(match is_by_helm {
        Err(Unavailable::Passing(_)) => Problem { severity: Severity::Undecided, ..problem },
        // Helm has already started, so it is too late to refuse the whole operation. Helm must be able to finish
        // without deleting this CRD.
        Ok(true) => {
            let hint = "The CRD and its objects stay, and a new install of the release adopts the CRD. To remove the CRD, \
                        delete those objects first.";
            // If we asked for a retry, Helm would give up with the release half removed.
            let severity = problem.severity.min(Severity::Irreparable);
            Problem { is_skippable: true, severity, hint: hint.into(), ..problem }
        }
        _ => problem,
    })
}

/// The problem of a Helm upgrade whose chart no longer has this CRD of its release. `drops_objects` says that the
/// release's own objects of that kind leave the chart too.
pub fn problem_of_leaving_chart(crd: &Crd, drops_objects: bool, lookup: &dyn Lookup) -> Option<Problem> {
    if is_kept(&crd.annotations) {
        return None;
    }
    let release = if drops_objects { ReleaseId::in_annotations(&crd.annotations) } else { None };
    let cause = "the chart no longer has this CRD, so Helm may delete it. Deleting the CRD";
    let hint = format!("To keep the objects, run `kubectl annotate crd {} {RESOURCE_POLICY}=keep` first.", crd.name());
    check(crd, release, lookup, cause, &hint)
}

/// Counts the objects that are neither being deleted nor part of the `leaving` release.
fn check(crd: &Crd, leaving: Option<ReleaseId<'_>>, lookup: &dyn Lookup, cause: &str, hint: &str) -> Option<Problem> {
    if !crd.is_established {
        return None;
    }
    let mut lost = Usages::new(crd, NAMES_IN_RECORD);
    let mut count = |object: &Json<'_>| {
        let leaves_too = leaving.is_some() && ReleaseId::of(object) == leaving && !is_kept(object.annotations());
        if !leaves_too && !object.is_being_deleted() {
            lost.add((), object);
        }
    };
    let shortfall = match crd.served().next() {
        Some(version) => visit_stored(crd, version, View::Metadata, lookup, &mut count),
        None => Some(Shortfall::lasting("The objects cannot be listed, because the CRD serves no version.")),
    };
    let problem =
        |message| Problem { severity: Severity::Irreparable, ..Problem::new(&Path::default(), message, hint) };
    Some(match (lost.by_topic.get(&()), shortfall) {
        (None, None) => return None,
        (Some(lost), shortfall) => {
            let at_least = if shortfall.is_some() { "at least " } else { "" };
            lost.attach_to(problem(format!("{cause} would delete {at_least}{lost}.")).losing_data())
        }
        (None, Some(Shortfall { caveat, severity, .. })) => {
            Problem { severity, ..problem(format!("{cause} would delete all objects of the CRD. {caveat}")) }
        }
    })
}
