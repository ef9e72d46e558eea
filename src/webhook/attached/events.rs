//! Kubernetes Events. An Event goes on the object, for `kubectl describe`. It also goes on the object's deployer, so
//! that Argo CD and Flux list it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use aws_lc_rs::digest::{SHA256, digest};
use k8s_openapi::api::core::v1::{Event, EventSource, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use k8s_openapi::jiff::Timestamp;
use tokio::sync::{Notify, mpsc};
use tokio::time::sleep;

use super::crd_watch::Schemas;
use super::deployers;
use super::retry::Failures;
use crate::cluster::api::{Api, Collection, Error};
use crate::engine::{Action, Harm};
use crate::gitops::DeployedBy;
use crate::rules;
use crate::text::shortened;
use crate::webhook::admission::{Request, Verdict};
use crate::webhook::state::State;

/// Events that do not fit in the queue are dropped. The audit log still has a record for each of them.
const QUEUE_LENGTH: usize = 50;
const INTERVAL: Duration = Duration::from_millis(500);
/// The API server's limit for an Event's note.
const MAX_MESSAGE_BYTES: usize = 1024;
/// The label on a deployer's Event about a problem that can be fixed. Its value is a hash that identifies the object with
/// the problem.
const ABOUT: &str = "prunesafe.dev/about";
/// Limits on the fixed objects that wait for their Events to be deleted. Beyond these limits, an Event stays until it
/// expires.
const MAX_FIXED_DEPLOYERS: usize = 200;
const MAX_FIXED_OBJECTS: usize = 500;
const EVENTS: Collection<'_> = Collection::of_type::<Event>();

/// A queue of Events, which a background task posts one by one.
pub struct Events {
    queue: mpsc::Sender<(Event, Option<DeployedBy>)>,
    fixed: Arc<Fixed>,
}

/// The objects that each deployer has written without a finding, and whose Events on the deployer are still to be deleted.
/// They are batched, so that a whole sync costs one or two deletions.
#[derive(Default)]
struct Fixed {
    objects: Mutex<BTreeMap<DeployedBy, Batch>>,
    has_more: Notify,
}

#[derive(Default)]
struct Batch {
    hashes: BTreeSet<String>,
    /// The kind and the name of one object in the batch.
    example: [String; 2],
}

impl Fixed {
    fn objects(&self) -> MutexGuard<'_, BTreeMap<DeployedBy, Batch>> {
        self.objects.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Events {
    pub fn start(api: Api, schemas: Arc<Schemas>, state: &Arc<State>) -> Self {
        let (queue, mut events) = mpsc::channel(QUEUE_LENGTH);
        let (fixed, mut failures) = (Arc::new(Fixed::default()), Failures::new("events", state));
        let sender = Sender { api, schemas, fixed: fixed.clone() };
        state.tasks.spawn("events", async move {
            loop {
                failures.note(tokio::select! {
                    // Post before deleting: a queued Event may be one that a later write has made obsolete.
                    biased;
                    Some((event, deployer)) = events.recv() => sender.post(event, deployer).await,
                    () = sender.fixed.has_more.notified() => sender.withdraw().await,
                });
                sleep(INTERVAL).await;
            }
        });
        Self { queue, fixed }
    }

    /// Queues an Event for the verdict. `deployer` is used if the findings name no deployer.
    pub fn announce(
        &self,
        request: &Request<'_>,
        verdict: &Verdict,
        occurrences: usize,
        deployer: Option<&DeployedBy>,
    ) {
        let reason = match verdict.decision() {
            // A writer that is asked to retry is meant to repeat the write, so one Event is enough.
            Some(Action::Deny) if verdict.retry_after.is_some() && occurrences > 1 => return,
            Some(Action::Deny) if verdict.retry_after.is_some() => "Postponed",
            Some(Action::Deny) => "Denied",
            Some(Action::Patch) => "Patched",
            Some(Action::Warn) => "Warned",
            Some(Action::Audit) | None => return,
        };
        let findings = verdict.findings.iter().filter(|finding| Some(finding.action()) == verdict.decision());
        let mut message = findings.map(ToString::to_string).collect::<Vec<_>>().join(" ");
        if let Some(way_out) = verdict.way_out(request) {
            message = format!("{} {way_out}", shortened(&message, MAX_MESSAGE_BYTES.saturating_sub(way_out.len() + 1)));
        }
        let deployers = verdict.findings.iter().filter_map(|finding| finding.deployed_by.as_ref());
        let deployer = deployers.chain(deployer).find(|it| deployers::has_object(it));
        // A later write cannot fix these two cases: a repair is already done, and erased data does not come back.
        let has_erased = verdict.losses().any(|finding| rules::harm_of(finding.rule) == Harm::ErasesStored);
        let can_be_fixed = verdict.decision() != Some(Action::Patch) && !has_erased;
        let mut event = event_on(request, reason, &message, occurrences);
        if let Some(deployer) = deployer.filter(|_| can_be_fixed) {
            let hash = hash_of(request);
            self.fixed.objects().get_mut(deployer).map(|batch| batch.hashes.remove(&hash));
            event.metadata.labels = Some([(ABOUT.to_owned(), hash)].into());
        }
        _ = self.queue.try_send((event, deployer.cloned()));
    }

    pub fn send(&self, request: &Request<'_>, reason: &str, message: &str, occurrences: usize) {
        _ = self.queue.try_send((event_on(request, reason, message, occurrences), None));
    }

    /// Queues the deletion of the deployer's Events about this object, whichever replica created them.
    pub fn withdraw(&self, request: &Request<'_>, deployer: DeployedBy) {
        let (hash, mut fixed) = (hash_of(request), self.fixed.objects());
        if deployers::has_object(&deployer) && (fixed.len() < MAX_FIXED_DEPLOYERS || fixed.contains_key(&deployer)) {
            let batch = fixed.entry(deployer).or_default();
            if batch.hashes.len() < MAX_FIXED_OBJECTS {
                batch.hashes.insert(hash);
                batch.example = [request.gvk.kind, request.name].map(String::from);
            }
            self.fixed.has_more.notify_one();
        }
    }
}

fn event_on(request: &Request<'_>, reason: &str, message: &str, occurrences: usize) -> Event {
    // `kubectl describe` and Argo CD find Events by the object's uid. An update may leave the uid out, and a new object
    // gets it only between `/mutate` and `/validate`.
    let uid = request.write.old.unwrap_or(request.object)["metadata"]["uid"].as_str();
    let now = Time(Timestamp::now());
    Event {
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
    }
}

/// A hash that identifies the request's object. It is the same in every replica, and short enough for a label.
fn hash_of(request: &Request<'_>) -> String {
    let identity = [request.gvk.group, request.gvk.kind, request.namespace, request.name].join("/");
    let mut hash = String::new();
    digest(&SHA256, identity.as_bytes()).as_ref().iter().take(8).for_each(|byte| _ = write!(hash, "{byte:02x}"));
    hash
}

/// The background half of [`Events`], which sends the requests to the API server.
struct Sender {
    api: Api,
    schemas: Arc<Schemas>,
    fixed: Arc<Fixed>,
}

impl Sender {
    async fn post(&self, mut event: Event, deployer: Option<DeployedBy>) -> Result<(), Error> {
        let labels = event.metadata.labels.take();
        // This fails if the object's namespace does not exist yet. The deployer still gets its Event.
        let on_object = self.create(&event).await;
        let Some(deployer) = deployer else { return on_object };
        let ObjectReference { kind, name, .. } = &event.involved_object;
        let Some(reference) = self.find(&deployer, [kind, name].map(|it| it.as_deref().unwrap_or_default())).await?
        else {
            return on_object;
        };
        sleep(INTERVAL).await;
        event.metadata = ObjectMeta { namespace: reference.namespace.clone(), labels, ..event.metadata };
        event.related = Some(std::mem::replace(&mut event.involved_object, reference));
        self.create(&event).await.and(on_object)
    }

    async fn withdraw(&self) -> Result<(), Error> {
        let Some((deployer, Batch { hashes, example })) = self.fixed.objects().pop_first() else { return Ok(()) };
        self.fixed.has_more.notify_one();
        let reference = self.find(&deployer, example.each_ref().map(String::as_str)).await?;
        let Some(namespace) = reference.and_then(|it| it.namespace).filter(|_| !hashes.is_empty()) else {
            return Ok(());
        };
        let selector = format!("{ABOUT} in ({})", Vec::from_iter(hashes).join(","));
        self.api.delete_matching(EVENTS.within(&namespace), &selector).await
    }

    async fn find(&self, deployer: &DeployedBy, deployed: [&str; 2]) -> Result<Option<ObjectReference>, Error> {
        deployers::find(&self.api, &self.schemas.catalog.load_full(), deployer, deployed).await
    }

    async fn create(&self, event: &Event) -> Result<(), Error> {
        self.api.post(EVENTS.within(event.metadata.namespace.as_deref().unwrap_or_default()), event).await.map(drop)
    }
}
