//! Turns all that is known of one object into findings.

use super::explained::Report;
use super::explained::{Explained, out_of_sync};
use super::target::Source;
use super::values::side_by_side;
use super::{differences, refusal, suspects, whole_object};
use crate::compare::{Change, Difference, Drift, Unexplained};
use crate::engine::{Action, Cause, Context, Diagnosis, Policy};
use crate::gitops::Listing;

/// If another writer has set more fields than this, that writer manages a part of the object. Git then leaves most of
/// that part to the writer, so those fields are not suspected.
const MAX_SUSPECTED_FIELDS: usize = 5;

pub struct Explainer<'a> {
    pub policy: &'a Policy,
    pub context: Context<'a>,
    pub drift: &'a Drift<'a>,
    pub source: Source<'a>,
}

impl<'a> Explainer<'a> {
    pub fn add_to(&self, report: &mut Report) {
        let (subject, drift, findings) = (self.context.subject, self.drift, self.findings(report));
        let is_known = !drift.manifest.is_null() || !drift.listings.is_empty() || self.source.flux().is_some();
        if is_known || findings.iter().chain(&report.findings).any(|finding| finding.cause.is_some()) {
            report.summary.objects += 1;
        } else {
            let object = format!("{} \"{}\"", subject.gvk.kind, subject.name);
            report.add_unexamined(format!(
                "the cluster has no copy of the manifest of {object}, which is usual after a server-side apply: give the manifest with -f"
            ));
        }
        if drift.ignored.is_incomplete && !findings.is_empty() {
            let notice = "A jqPathExpression could not be evaluated, so Argo CD may ignore some of these differences.";
            report.summary.notices.insert(notice.into());
        }
        let differences = if findings.is_empty() { Vec::new() } else { drift.differences().0 };
        for mut finding in findings {
            let difference = differences.iter().find(|difference| difference.path.pointer() == finding.pointer);
            finding.values = difference.and_then(|difference| side_by_side(drift, difference));
            report.add(finding);
        }
        for Explained { finding, .. } in &mut report.findings {
            if let Some((file, spot)) = self.source.place_of(&finding.pointer) {
                (finding.file, finding.spot) = (Some(file), spot.map(Box::new));
            }
        }
    }

    fn findings(&self, report: &mut Report) -> Vec<Explained> {
        let (subject, drift) = (self.context.subject, self.drift);
        if let Some(problem) = whole_object::stuck_deleting(subject).filter(|_| drift.exists) {
            // Whether the deployer waits for this deletion is in the deployer's own status.
            return vec![Explained { stops_sync: false, ..out_of_sync(subject, problem) }];
        }
        let mut open = drift.differences();
        if drift.is_manifest_given && drift.refusal.is_some() {
            // The fields that a refused manifest adds were never stored. So they are not missing because somebody has
            // removed them.
            open.0.retain(|difference| difference.change != Change::Missing);
        }
        if open.0.is_empty()
            && let Some(suspects) = self.suspected_fields()
        {
            let notice = "The cluster has no copy of some manifests. For those objects, a field counts as different if another writer has set the field since the last apply. To be sure, use -f.";
            report.summary.notices.insert(notice.into());
            open = Unexplained(suspects);
        }
        let has_differences = !open.0.is_empty();
        let is_refused = drift.refusal.is_some() || drift.is_unserved();
        let explained = |(finding, cause): (_, Option<Cause>)| Explained {
            stops_sync: is_refused && cause.is_some_and(Cause::can_stop_a_sync),
            ..Explained::new(finding, cause)
        };
        let mut findings: Vec<_> =
            self.policy.explain(self.context, drift, &mut open).into_iter().map(explained).collect();
        let shared = if self.source.flux().is_some() {
            whole_object::shared_by_flux(subject)
        } else {
            whole_object::shared_by_applications(subject, drift)
        };
        let mut problems = Vec::from_iter(shared);
        if let Some(words) = drift.refusal {
            // The remaining differences only follow from the refusal. A rule's finding has a better hint than the
            // refusal has.
            let is_news = |problem: &Diagnosis| {
                !findings.iter().any(|it| it.cause.is_some() && it.path == problem.path && it.action() == Action::Deny)
            };
            problems.extend(refusal::explain(subject, Some(drift), words).into_iter().filter(is_news));
            if let Some(problem) = whole_object::deleted_after_refusal(subject, drift, &problems) {
                problems = vec![problem];
            }
            for leftover in problems.iter().filter(|problem| problem.cause == Some(Cause::LeftoverField)) {
                findings.retain(|it| it.cause.is_none() || !it.path.starts_with(&format!("{}[", leftover.path)));
            }
        } else {
            // A rule has already reported each field that no apply removes.
            let is_still_stored = |problem: &Diagnosis| {
                findings
                    .iter()
                    .any(|it| it.cause == Some(Cause::StillStored) && problem.pointer.starts_with(&it.pointer))
            };
            problems
                .extend(differences::problems(subject, drift, &open.0).into_iter().filter(|it| !is_still_stored(it)));
            problems.extend((!drift.exists && !drift.is_unserved()).then(|| whole_object::absent(subject, drift)));
        }
        if !has_differences && problems.is_empty() {
            problems = suspects::under_argo_cd(subject, drift);
            problems.extend(self.corrections().map(|count| suspects::under_flux(subject, count)));
        }
        findings.extend(problems.into_iter().map(|problem| out_of_sync(subject, problem)));
        findings
    }

    /// The fields that may cause the difference which the deployer sees. Used only if we have no manifest to compare
    /// with.
    fn suspected_fields(&self) -> Option<Vec<Difference<'a>>> {
        let drift = self.drift;
        let is_looping =
            drift.is_out_of_sync() && drift.is_just_synced() && !drift.listings.iter().any(Listing::is_extraneous);
        // For Flux, suspect at most one field. The remedy removes the field from the manifest, and fails if the
        // manifest lacks the field.
        let most = if is_looping { MAX_SUSPECTED_FIELDS } else { self.corrections().map(|_| 1)? };
        let fields =
            if drift.manifest.is_null() && drift.refusal.is_none() { drift.written_since_apply() } else { Vec::new() };
        (1..=most).contains(&fields.len()).then_some(fields)
    }

    fn corrections(&self) -> Option<u64> {
        if let Source::Flux { corrections: count @ 2.., .. } = self.source { Some(count) } else { None }
    }
}
