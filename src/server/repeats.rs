//! Notices a writer that has the same findings on the same object again and again, as an operator
//! does that keeps putting back a label.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use crate::admission::{Request, Verdict};

/// After this long a silence the count starts again. It spans a slow reconcile loop.
const MEMORY: Duration = Duration::from_mins(30);
const MAX_TRACKED: usize = 10_000;

#[derive(Default)]
pub struct Repeats(Mutex<HashMap<u64, (usize, Instant)>>);

impl Repeats {
    /// How often this has happened before.
    pub fn count(&self, request: &Request<'_>, verdict: &Verdict, now: Instant) -> usize {
        let mut seen = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let mut key = seen.hasher().build_hasher();
        (request.write.user, request.gvk.group, request.gvk.kind, request.namespace, request.name).hash(&mut key);
        for finding in &verdict.findings {
            (finding.action, &finding.path).hash(&mut key);
        }
        if seen.len() >= MAX_TRACKED {
            seen.clear();
        }
        let (count, last) = seen.entry(key.finish()).or_insert((0, now));
        let before = if now.saturating_duration_since(*last) < MEMORY { *count } else { 0 };
        (*count, *last) = (before.saturating_add(1), now);
        before
    }
}
