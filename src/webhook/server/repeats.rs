//! Notices a writer that has the same findings on the same object again and again, as an operator
//! does that keeps putting back a label.

use std::time::{Duration, Instant};

use crate::webhook::admission::{Recent, Request, Verdict};

/// After this long a silence the count starts again. It spans a slow reconcile loop.
const MEMORY: Duration = Duration::from_mins(30);

/// How often, and when last, each writer has had each set of findings on each object.
#[derive(Default)]
pub struct Repeats(Recent<(usize, Instant)>);

impl Repeats {
    /// Counts this write, and gives how often it has happened before.
    pub fn count(&self, request: &Request<'_>, verdict: &Verdict, now: Instant) -> usize {
        let findings: Vec<_> = verdict.findings.iter().map(|finding| (finding.action, &finding.path)).collect();
        // A refusal that ends a row of retries is news.
        let is_for_now = verdict.retry_after.is_some();
        self.0.with(request, (request.write.user, findings, is_for_now), (0, now), |(count, last)| {
            let before = if now.saturating_duration_since(*last) < MEMORY { *count } else { 0 };
            (*count, *last) = (before.saturating_add(1), now);
            before
        })
    }
}
