//! The objects that would go with their CRD.

use super::usage::{Usage, visit_stored};
use crate::engine::{Lookup, Problem, Severity, View};
use crate::json::Path;
use crate::object::helm::{RESOURCE_POLICY, ReleaseId, is_kept};
use crate::schema::Crd;

/// The problem of deleting the CRD. Objects of its own Helm release do not count: an uninstall deletes the CRD before
/// them, and a deletion does not say which client has sent it.
pub fn problem_of_deletion(crd: &Crd, lookup: &dyn Lookup) -> Option<Problem> {
    let hint = "Delete those objects first, or keep the CRD.";
    judge(crd, ReleaseId::in_annotations(&crd.annotations), lookup, "deleting this CRD", hint)
}

/// The problem of a Helm upgrade whose chart no longer has this CRD of its release. `drops_objects` says that the
/// release's own objects of that kind leave the chart too.
pub fn problem_of_leaving_chart(crd: &Crd, drops_objects: bool, lookup: &dyn Lookup) -> Option<Problem> {
    if is_kept(&crd.annotations) {
        return None;
    }
    let release = if drops_objects { ReleaseId::in_annotations(&crd.annotations) } else { None };
    let cause = "the chart no longer has this CRD, so Helm may delete it. That";
    let hint = format!("To keep them, run `kubectl annotate crd {} {RESOURCE_POLICY}=keep` first.", crd.name());
    judge(crd, release, lookup, cause, &hint)
}

/// Counts the objects that are neither being deleted nor part of the `leaving` release.
fn judge(crd: &Crd, leaving: Option<ReleaseId<'_>>, lookup: &dyn Lookup, cause: &str, hint: &str) -> Option<Problem> {
    let mut lost = Usage::default();
    let shortfall = visit_stored(crd, View::Metadata, lookup, &mut |object| {
        let leaves_too =
            leaving.is_some() && ReleaseId::of(object) == leaving && !is_kept(&object["metadata"]["annotations"]);
        if !leaves_too && object["metadata"]["deletionTimestamp"].is_null() {
            lost.add(object);
        }
    });
    let (message, severity) = match shortfall {
        None if lost.is_empty() => return None,
        None => (format!("{cause} would delete {lost}."), Severity::Deniable),
        Some(_) if !lost.is_empty() => (format!("{cause} would delete at least {lost}."), Severity::Deniable),
        Some(shortfall) => {
            (format!("{cause} would delete any objects that it has. {}", shortfall.caveat), shortfall.severity)
        }
    };
    Some(Problem { severity, ..Problem::new(&Path::default(), message, hint) })
}
