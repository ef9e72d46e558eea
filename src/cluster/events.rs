//! Kubernetes Events, so that `kubectl describe` shows what happened to an object.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::api::{Api, Collection};
use super::retry::Failures;
use crate::admission::{Request, Verdict};
use crate::rules::Action;
use crate::state::State;
use crate::text::shortened;

/// Events beyond the queue are dropped. The audit log still has every one.
const QUEUE_LENGTH: usize = 50;
const INTERVAL: Duration = Duration::from_millis(500);
/// The API server's limit for an Event's note.
const MAX_MESSAGE_BYTES: usize = 1024;

pub struct Events(mpsc::Sender<Value>);

impl Events {
    pub fn start(api: Api, state: Arc<State>) -> Self {
        let (queue, mut events) = mpsc::channel::<Value>(QUEUE_LENGTH);
        tokio::spawn(async move {
            let mut failures = Failures::new("events", &state);
            while let Some(event) = events.recv().await {
                let namespace = event["metadata"]["namespace"].as_str().unwrap_or_default();
                failures.note(api.post(Collection::new("", "v1", "events").within(namespace), &event).await);
                tokio::time::sleep(INTERVAL).await;
            }
        });
        Self(queue)
    }

    pub fn announce(&self, request: &Request<'_>, verdict: &Verdict, occurrences: usize) {
        let reason = match verdict.decision() {
            Some(Action::Deny) => "Denied",
            Some(Action::Patch) => "Patched",
            Some(Action::Warn) => "Warned",
            Some(Action::Audit) | None => return,
        };
        let Ok(slot) = self.0.try_reserve() else { return };
        let findings = verdict.findings.iter().filter(|finding| Some(finding.action) == verdict.decision());
        let message = findings.map(ToString::to_string).collect::<Vec<_>>().join(" ");
        let now = jiff::Timestamp::now().strftime("%FT%TZ").to_string();
        slot.send(json!({
            "metadata": {"generateName": "prunesafe-", "namespace": if request.namespace.is_empty() { "default" } else { request.namespace }},
            "involvedObject": {
                "apiVersion": request.gvk.api_version(), "kind": request.gvk.kind,
                "namespace": request.namespace, "name": request.name, "uid": request.object["metadata"]["uid"].text(),
            },
            "type": "Warning", "reason": reason, "message": shortened(&message, MAX_MESSAGE_BYTES),
            "source": {"component": "prunesafe"}, "count": occurrences, "firstTimestamp": now, "lastTimestamp": now,
        }));
    }
}
