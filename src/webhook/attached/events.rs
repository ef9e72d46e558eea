//! Kubernetes Events, so that `kubectl describe` shows what happened to an object.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::{Event, EventSource, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use k8s_openapi::jiff::Timestamp;
use tokio::sync::mpsc;

use super::retry::Failures;
use crate::cluster::api::{Api, Collection};
use crate::engine::Action;
use crate::text::shortened;
use crate::webhook::admission::{Request, Verdict};
use crate::webhook::state::State;

/// Events beyond the queue are dropped. The audit log still has every one.
const QUEUE_LENGTH: usize = 50;
const INTERVAL: Duration = Duration::from_millis(500);
/// The API server's limit for an Event's note.
const MAX_MESSAGE_BYTES: usize = 1024;

/// A queue of Events, which a background task posts one by one.
pub struct Events(mpsc::Sender<Event>);

impl Events {
    pub fn start(api: Api, state: &Arc<State>) -> Self {
        let (queue, mut events) = mpsc::channel::<Event>(QUEUE_LENGTH);
        let mut failures = Failures::new("events", state);
        state.tasks.spawn("events", async move {
            while let Some(event) = events.recv().await {
                let namespace = event.metadata.namespace.as_deref().unwrap_or_default();
                failures.note(api.post(Collection::of_type::<Event>().within(namespace), &event).await);
                tokio::time::sleep(INTERVAL).await;
            }
        });
        Self(queue)
    }

    pub fn announce(&self, request: &Request<'_>, verdict: &Verdict, occurrences: usize) {
        let reason = match verdict.decision() {
            // Being asked to retry is repetition by design, so one Event says it all.
            Some(Action::Deny) if verdict.retry_after.is_some() && occurrences > 1 => return,
            Some(Action::Deny) if verdict.retry_after.is_some() => "Postponed",
            Some(Action::Deny) => "Denied",
            Some(Action::Patch) => "Patched",
            Some(Action::Warn) => "Warned",
            Some(Action::Audit) | None => return,
        };
        let findings = verdict.findings.iter().filter(|finding| Some(finding.action) == verdict.decision());
        let mut message = findings.map(ToString::to_string).collect::<Vec<_>>().join(" ");
        if let Some(way_out) = verdict.way_out(request) {
            message = format!("{} {way_out}", shortened(&message, MAX_MESSAGE_BYTES.saturating_sub(way_out.len() + 1)));
        }
        self.send(request, reason, &message, occurrences);
    }

    pub fn send(&self, request: &Request<'_>, reason: &str, message: &str, occurrences: usize) {
        let Ok(slot) = self.0.try_reserve() else { return };
        // `kubectl describe` and Argo CD find Events by it. An update may leave it out, and a new
        // object gets it only between `/mutate` and `/validate`.
        let uid = request.write.old.unwrap_or(request.object)["metadata"]["uid"].as_str();
        let now = Time(Timestamp::now());
        slot.send(Event {
            metadata: ObjectMeta {
                generate_name: Some("prunesafe-".into()),
                namespace: Some(if request.namespace.is_empty() { "default" } else { request.namespace }.into()),
                ..ObjectMeta::default()
            },
            involved_object: ObjectReference {
                api_version: Some(request.gvk.api_version()),
                kind: Some(request.gvk.kind.into()),
                namespace: Some(request.namespace.into()),
                name: Some(request.name.into()),
                uid: uid.map(String::from),
                ..ObjectReference::default()
            },
            type_: Some("Warning".into()),
            reason: Some(reason.into()),
            message: Some(shortened(message, MAX_MESSAGE_BYTES).into()),
            source: Some(EventSource { component: Some("prunesafe".into()), host: None }),
            count: occurrences.try_into().ok(),
            first_timestamp: Some(now.clone()),
            last_timestamp: Some(now),
            ..Event::default()
        });
    }
}
