//! Notices a writer that has the same findings on the same object again and again. An example is an operator that keeps
//! putting back a label.

use std::time::{Duration, Instant};

use crate::engine::Action;
use crate::webhook::admission::{Recent, Request, Verdict};

/// The count restarts after this long without a repeat. That is longer than the interval of a slow reconcile loop.
const MEMORY: Duration = Duration::from_mins(30);

/// How often each writer has had each set of findings on each object, and the time of the last occurrence.
#[derive(Default)]
pub struct Repeats {
    counts: Recent<(usize, Instant)>,
    /// For each object, how often its deployer has written it without a finding.
    fixes: Recent<usize>,
}

impl Repeats {
    /// Counts this write, and gives how often it has happened before.
    pub fn count(&self, request: &Request<'_>, verdict: &Verdict, now: Instant) -> usize {
        let findings: Vec<_> = verdict.findings.iter().map(|finding| (finding.action(), &finding.path)).collect();
        // A final refusal after a series of retries does not count as a repeat.
        let is_for_now = verdict.retry_after.is_some();
        // A repaired write looks clean in `/validate`, although its writer has fixed nothing. So a clean write does not
        // restart the count of a repaired write.
        let may_be_fixed = verdict.decision() != Some(Action::Patch) && request.is_by_gitops();
        let fixes = if may_be_fixed { self.fixes.with(request, (), 0, |count| *count) } else { 0 };
        self.counts.with(request, (request.write.user, findings, is_for_now, fixes), (0, now), |(count, last)| {
            let before = if now.saturating_duration_since(*last) < MEMORY { *count } else { 0 };
            (*count, *last) = (before.saturating_add(1), now);
            before
        })
    }

    /// Notes that the object was fixed, so that a problem that comes back counts as new.
    pub fn start_afresh(&self, request: &Request<'_>) {
        self.fixes.with(request, (), 0, |count| *count = count.wrapping_add(1));
    }
}
