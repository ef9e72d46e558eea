//! How a background task reports its failures, and how long it waits after a failure.

use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

use crate::webhook::state::State;

/// The pause after a failure. Jitter can double it, which is still shorter than the Lease's duration.
const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(250))
    .with_max_delay(Duration::from_secs(4))
    .with_jitter()
    .without_max_times();

/// Counts every failure, but logs only when the outcome changes. So an outage takes two log lines: its start and its
/// end.
pub struct Failures {
    task: &'static str,
    state: Arc<State>,
    last: Option<String>,
    backoff: ExponentialBackoff,
}

impl Failures {
    pub fn new(task: &'static str, state: &Arc<State>) -> Self {
        drop(state.metrics.cluster_errors.get_or_create(&[("task", task)]));
        Self { task, state: state.clone(), last: None, backoff: BACKOFF.build() }
    }

    pub fn note<T>(&mut self, outcome: Result<T, impl std::fmt::Display>) -> Option<T> {
        let error = outcome.as_ref().err().map(|error| format!("{error:#}"));
        if error.is_some() {
            self.state.metrics.cluster_errors.get_or_create(&[("task", self.task)]).inc();
        } else {
            self.backoff = BACKOFF.build();
        }
        match &error {
            _ if error == self.last => {}
            Some(error) => tracing::warn!(task = self.task, error, "failed; will try again"),
            None => tracing::info!(task = self.task, "works again"),
        }
        self.last = error;
        outcome.ok()
    }

    /// The time until the next round: a growing pause after a failure, else the usual one.
    pub fn pause_or(&mut self, usual: Duration) -> Duration {
        if self.last.is_some() { self.backoff.next().unwrap_or(usual) } else { usual }
    }
}
