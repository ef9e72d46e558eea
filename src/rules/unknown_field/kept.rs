//! A field that a CRD has only because we have [kept](crate::schema::kept) it for the objects that already use it.

use super::write::are_among;
use crate::engine::{Confidence, Context, Installed, Interest, Origin, Problem, is_through_any};
use crate::gitops::helm;
use crate::schema::kept;

/// The kept fields that this write or manifest newly sets. The operator no longer knows them, and each new use would
/// keep the field in the CRD for longer.
pub fn newly_set(context: &Context<'_>) -> Vec<Problem> {
    let (subject, Some(version)) = (context.subject, context.version()) else { return Vec::new() };
    if !context.crd.is_some_and(|crd| crd.has_kept_fields) {
        return Vec::new();
    }
    let fields = kept::fields_in(&version.schema, subject.object);
    let old_fields = subject.old().map_or_else(Vec::new, |old| kept::fields_in(&version.schema, old));
    // Only warn about Helm's writes: its release was checked before Helm began, and a rollback must finish.
    let is_by_helm = subject.write().is_some_and(|write| helm::is_manager(write.field_manager));
    // An upgrade does not show which of its objects have the field already.
    let may_be_old = matches!(subject.origin, Origin::Release { is_install: false, .. });
    let mut problems = Vec::new();
    for (field, _) in fields.iter().zip(are_among(&fields, &old_fields)).filter(|(_, is_old)| !is_old) {
        let message = format!(
            "{} is no longer in {}. The CRD keeps it only for the objects that already have it.",
            field.path, version.api_version
        );
        let problem = Problem::new(&field.path, message, "Remove the field, or install a CRD that has it.");
        problems.push(
            problem
                .with_confidence(Confidence::Schema)
                .advisory_if(is_by_helm || may_be_old || subject.is_status_or_empty(field)),
        );
    }
    problems
}

/// The API server accepts a kept field even from a strict client, so every write of such a kind must be sent.
pub fn interest(installed: &Installed<'_>) -> Interest {
    Interest::in_custom_resources().when(is_through_any(installed.crds.served().filter(|(crd, _)| crd.has_kept_fields)))
}
