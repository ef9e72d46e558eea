//! How work that runs for ever reports its failures.

use std::sync::Arc;
use std::time::Duration;

use crate::state::State;

/// Between a failure and the next attempt.
pub const PAUSE: Duration = Duration::from_secs(2);

/// Counts every failure, and logs only the changes, so that an outage is two lines.
pub struct Failures {
    task: &'static str,
    state: Arc<State>,
    last: Option<String>,
}

impl Failures {
    pub fn new(task: &'static str, state: &Arc<State>) -> Self {
        drop(state.metrics.cluster_errors.get_or_create(&[("task", task)]));
        Self { task, state: state.clone(), last: None }
    }

    pub fn note<T>(&mut self, outcome: Result<T, impl std::fmt::Display>) -> Option<T> {
        let error = outcome.as_ref().err().map(|error| format!("{error:#}"));
        if error.is_some() {
            self.state.metrics.cluster_errors.get_or_create(&[("task", self.task)]).inc();
        }
        match &error {
            _ if error == self.last => {}
            Some(error) => tracing::warn!(task = self.task, error, "failed; will try again"),
            None => tracing::info!(task = self.task, "works again"),
        }
        self.last = error;
        outcome.ok()
    }
}
