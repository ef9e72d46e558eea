//! Reads the objects that are related to one object, in that object's namespace. A forbidden read is skipped, and any
//! other failure is an error.

use std::cell::{Cell, RefCell};

use super::trouble::Part;
use crate::cluster::api::{EVENTS, Error, View, unless_forbidden};
use crate::json::Json;
use crate::object::Gvk;
use crate::schema::builtin;
use crate::why::reader::ClusterReader;

pub const POD: Gvk<'_> = Gvk { group: "", version: "v1", kind: "Pod" };
pub const CLAIM: Gvk<'_> = Gvk { group: "", version: "v1", kind: "PersistentVolumeClaim" };
pub const REPLICA_SET: Gvk<'_> = Gvk { group: "apps", version: "v1", kind: "ReplicaSet" };
pub const JOB: Gvk<'_> = Gvk { group: "batch", version: "v1", kind: "Job" };
pub const DEPLOYMENT: Gvk<'_> = Gvk { kind: "Deployment", ..REPLICA_SET };
pub const STATEFUL_SET: Gvk<'_> = Gvk { kind: "StatefulSet", ..REPLICA_SET };
pub const DAEMON_SET: Gvk<'_> = Gvk { kind: "DaemonSet", ..REPLICA_SET };

const PAGE_SIZE: u32 = 250;
/// The limit on one owner's objects of one kind. Objects that are not ready have priority, and then newer objects.
const MAX_OWNED: usize = 10;
/// How many levels of owned objects to follow. A Certificate's Challenge is three levels down.
const MAX_DEPTH: usize = 4;
/// Some operators have hundreds of kinds in one group.
const MAX_CUSTOM_KINDS: usize = 30;

pub struct Surroundings<'a> {
    reader: &'a ClusterReader,
    pub namespace: &'a str,
    is_partly_forbidden: Cell<bool>,
    failures: RefCell<Vec<String>>,
}

pub struct Event {
    pub reason: String,
    pub message: String,
    pub is_warning: bool,
}

pub enum Presence {
    /// With the object as JSON text.
    Present(String),
    Absent,
    /// The user may not read the object.
    Unknown,
}

impl<'a> Surroundings<'a> {
    pub fn new(reader: &'a ClusterReader, namespace: &'a str) -> Self {
        Self { reader, namespace, is_partly_forbidden: Cell::new(false), failures: RefCell::default() }
    }

    pub fn is_partly_forbidden(&self) -> bool {
        self.is_partly_forbidden.get()
    }

    /// Records a failed list as an error for the report, and returns no objects. One failure must not hide what other
    /// kinds show.
    pub fn noting_failure(&self, kind: Gvk<'_>, listed: Result<Vec<String>, Error>) -> Vec<String> {
        listed.unwrap_or_else(|error| {
            self.failures.borrow_mut().push(format!("cannot list the kind {}: {}", kind.kind, error.without_values()));
            Vec::new()
        })
    }

    pub fn take_failures(&self) -> Vec<String> {
        self.failures.take()
    }

    fn permitted<T>(&self, outcome: Result<T, Error>) -> Result<Option<T>, Error> {
        let answer = unless_forbidden(outcome)?;
        self.is_partly_forbidden.set(self.is_partly_forbidden() || answer.is_none());
        Ok(answer)
    }

    /// Reads one object. For a Secret, only the metadata is read.
    pub async fn find(&self, group: &str, kind: &str, name: &str) -> Result<Presence, Error> {
        let served = self.reader.discovery.versions(group, kind).next().filter(|_| !name.is_empty());
        let Some(served) = served else { return Ok(Presence::Unknown) };
        let view = if served.gvk() == Gvk::SECRET { View::Metadata } else { View::Whole };
        Ok(match self.permitted(self.reader.api.read(&served.within(self.namespace).named(name), view).await)? {
            Some(Some(text)) => Presence::Present(text),
            Some(None) => Presence::Absent,
            None => Presence::Unknown,
        })
    }

    pub async fn lacks(&self, group: &str, kind: &str, name: &str) -> Result<bool, Error> {
        Ok(matches!(self.find(group, kind, name).await?, Presence::Absent))
    }

    /// Visits the objects of a cluster-scoped kind. Returns `false` if the user may not list them, or the kind is not
    /// served.
    pub async fn each(&self, kind: Gvk<'_>, visit: impl FnMut(&Json<'_>)) -> Result<bool, Error> {
        let Some(served) = self.reader.discovery.find(kind) else { return Ok(false) };
        Ok(self
            .permitted(self.reader.api.list(served.within("").in_pages_of(PAGE_SIZE, View::Whole), visit).await)?
            .is_some())
    }

    /// The sentence that lists the cluster's classes of this kind, such as its StorageClasses. Empty if there are none.
    pub async fn classes(&self, group: &str, kind: &str) -> Result<String, Error> {
        let mut names = Vec::new();
        if let Some(served) = self.reader.discovery.versions(group, kind).next() {
            let list = served.within("").in_pages_of(20, View::Metadata).at_most(1);
            self.permitted(self.reader.api.list(list, |class| names.push(class.name().to_owned())).await)?;
        }
        Ok(if names.is_empty() { String::new() } else { format!(" The cluster has: {}.", names.join(", ")) })
    }

    /// The objects of this kind that the owner has, as JSON text.
    pub async fn owned(&self, kind: Gvk<'_>, owner: &Part<'_>) -> Result<Vec<String>, Error> {
        let uid = &owner.object["metadata"]["uid"];
        let is_owned =
            |object: &Json<'_>| object["metadata"]["ownerReferences"].items().iter().any(|it| it["uid"] == *uid);
        self.selected(kind, owner, is_owned).await
    }

    /// The wanted objects among those that a workload's selector matches, whoever owns them.
    pub async fn selected(
        &self,
        kind: Gvk<'_>,
        owner: &Part<'_>,
        is_wanted: impl Fn(&Json<'_>) -> bool,
    ) -> Result<Vec<String>, Error> {
        let Some(served) = self.reader.discovery.find(kind) else { return Ok(Vec::new()) };
        let labels = owner.object["spec"]["selector"]["matchLabels"].members().iter();
        let labels = labels.filter(|_| builtin::is_group(owner.gvk.group));
        let selector = labels.map(|it| format!("{}={}", it.key, it.value.text())).collect::<Vec<_>>().join(",");
        let mut found = Vec::new();
        let keep = |object: &Json<'_>| {
            if is_wanted(object) {
                let is_idle = kind == REPLICA_SET && object["spec"]["replicas"].as_count() == 0;
                let is_of_interest = !is_idle && object.condition("Ready")["status"].text() != "True";
                found.push((
                    is_of_interest,
                    object["metadata"]["creationTimestamp"].text().to_owned(),
                    object.to_string(),
                ));
                found.sort_by(|a, b| b.cmp(a));
                found.truncate(MAX_OWNED);
            }
        };
        let list = served.within(self.namespace).in_pages_of(PAGE_SIZE, View::Whole).matching("", &selector);
        self.permitted(self.reader.api.list(list, keep).await)?;
        Ok(found.into_iter().map(|(.., text)| text).collect())
    }

    /// The kinds that an operator's object may own: workloads, claims, and the operator's own kinds.
    pub fn kinds_owned_by(&self, owner: &Part<'_>) -> Vec<Gvk<'a>> {
        if builtin::is_group(owner.gvk.group) || owner.depth >= MAX_DEPTH || self.namespace.is_empty() {
            return Vec::new();
        }
        let is_related = |kind: &Gvk<'_>| kind.group.ends_with(owner.gvk.group) && kind.kind != owner.gvk.kind;
        let own = self.reader.discovery.namespaced_kinds().filter(is_related).take(MAX_CUSTOM_KINDS);
        [DEPLOYMENT, STATEFUL_SET, DAEMON_SET, REPLICA_SET, JOB, POD, CLAIM].into_iter().chain(own).collect()
    }

    /// The object's Events, the newest first.
    pub async fn events(&self, part: &Part<'_>) -> Result<Vec<Event>, Error> {
        let mut events = Vec::new();
        let keep = |event: &Json<'_>| {
            let times = [&event["series"]["lastObservedTime"], &event["lastTimestamp"], &event["eventTime"]];
            let time =
                times.into_iter().find_map(Json::as_str).unwrap_or(event["metadata"]["creationTimestamp"].text());
            let [reason, message] = ["reason", "message"].map(|key| event[key].text().to_owned());
            // prunesafe's own Events are about writes, which the rules already report.
            if event["source"]["component"].text() != "prunesafe" {
                events
                    .push((time.to_owned(), Event { reason, message, is_warning: event["type"].text() == "Warning" }));
            }
        };
        let of_object = format!("involvedObject.uid={}", part.object["metadata"]["uid"].text());
        let list = EVENTS.within(self.namespace).in_pages_of(PAGE_SIZE, View::Whole).matching(&of_object, "");
        self.permitted(self.reader.api.list(list, keep).await)?;
        events.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(events.into_iter().rev().map(|(_, event)| event).collect())
    }
}

pub fn parsed(text: &str) -> Result<Json<'_>, Error> {
    Json::parse(text).map_err(|_| Error::Garbled)
}
