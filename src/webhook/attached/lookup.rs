//! Answers the rules' questions from a live cluster, within the time that a review has.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::{FutureExt, TryFutureExt};
use tokio::sync::Semaphore;

use super::{Cluster, lag};
use crate::bundle::Bundle;
use crate::cluster::api::{Api, CRDS, Collection, Error, LEASES, NAMESPACES, OPENAPI, SERVICE_ACCOUNTS, View};
use crate::cluster::{reads, schemas, shared_reads};
use crate::config::Config;
use crate::engine::{AccountLookup, DeployerLookup, ObjectLookup, Revision, SchemaLookup, Unavailable, Visitor};
use crate::gitops::argo_cd::ArgoCd;
use crate::gitops::helm::{ReleaseId, is_manager as is_helm};
use crate::json::Json;
use crate::object::Gvk;
use crate::schema::{Crd, Kinds, Node, Version, builtin};
use crate::webhook::admission::{Access, Call, Request};

/// Each look-up blocks a thread. This is half of tokio's pool, so threads remain to drive the I/O.
static THREADS: Semaphore = Semaphore::const_new(256);
/// The memory budget for objects that `/mutate` has read, and that `/validate` or a retry will ask for again.
static RETAINED_BYTES: Semaphore = Semaphore::const_new(16 << 20);
/// Each list of stored objects holds a page of up to twice [`PAGE_BYTES`], and the tree of one object.
static LISTS: Semaphore = Semaphore::const_new(3);
const PAGE_BYTES: usize = 2 << 20;
const FIRST_PAGE_SIZE: u32 = 100;
const OBJECT_RETENTION: Duration = Duration::from_secs(10);
/// How long built-in schemas are cached. They change only when the cluster is upgraded, and a new field may then be refused
/// for this long.
const SCHEMA_RETENTION: Duration = Duration::from_mins(1);

/// The topic of a look-up: its name in metrics, and the collection that is read.
type Topic<'a> = (&'static str, Collection<'a>);
/// A topic's name and a key.
type Question = (&'static str, String);
type Answer<T> = Result<T, Unavailable>;

/// The look-ups of one request.
pub struct Live<'a> {
    cluster: &'a Cluster,
    request: &'a Request<'a>,
    config: &'a Config,
    arrived: Instant,
    /// The deadline for look-ups that the verdict depends on. It is extended by the time spent in `ask_for_advice`.
    deadline: Cell<Instant>,
    time_for_advice: Cell<Duration>,
    access: Access,
    /// The request's own CRD, if it was read from the cluster because the cached CRD may be out of date.
    newer_crd: RefCell<Option<Arc<Crd>>>,
    /// The answers so far, kept so that all rules see the same answers during this request.
    answers: RefCell<HashMap<Question, Box<dyn Any>>>,
}

impl<'a> Live<'a> {
    pub fn new(cluster: &'a Cluster, call: &Call, request: &'a Request<'a>, config: &'a Config) -> Self {
        Self {
            cluster,
            request,
            config,
            arrived: call.arrived,
            deadline: Cell::new(call.arrived + call.patience(config)),
            time_for_advice: Cell::new(call.patience_for_advice(config)),
            access: call.access,
            newer_crd: RefCell::default(),
            answers: RefCell::default(),
        }
    }

    /// Makes sure that an update of a custom resource is checked against a CRD that has all of the object's fields. The
    /// cached CRD may lack some: the first list may be unfinished, or the watch may not have delivered a recent change
    /// of the CRD.
    pub fn settle_crd(&self) -> Answer<()> {
        let Request { gvk, namespace, write, .. } = self.request;
        let Some(old) = write.old.filter(|_| !builtin::is_group(gvk.group)) else { return Ok(()) };
        if self.config.policy.exempts_namespace(namespace) {
            return Ok(());
        }
        if !self.cluster.schemas.is_loaded() {
            if self.request.is_scale_write() {
                return Err(Unavailable::Passing("prunesafe has only just started".into()));
            }
            return self.current_crd(*gvk).map(drop);
        }
        let Some(cached) = self.crd(gvk.group, gvk.kind) else { return Ok(()) };
        // A Scale shows none of the object's fields. Scale writes are rare enough to read the CRD for each.
        if self.request.is_scale_write() {
            _ = self.current_crd(*gvk).map(|current| self.newer_crd.replace(current));
            return Ok(());
        }
        match lag::has_unknown_fields(&cached, old, self.request, self.cluster.schemas.surely_current_until(), self) {
            Ok(true) => _ = self.newer_crd.replace(self.current_crd(*gvk)?),
            Err(reason @ Unavailable::Passing(_)) => return Err(reason),
            Ok(false) | Err(_) => {}
        }
        Ok(())
    }

    /// Records that Helm is about to delete these CRDs, along with their release's own objects.
    pub fn record_expected_deletions(&self, crds: &[Arc<Crd>]) {
        if self.access == Access::Full && !self.request.dry_run && !crds.is_empty() {
            // If this fails, the later deletion of the CRD is refused, and that denial gives the reason.
            _ = self.ask(("lease", LEASES), || self.cluster.expected_deletions.add(&self.cluster.api, crds));
        }
    }

    fn once<T: Clone + 'static>(&self, topic: &'static str, key: String, ask: impl FnOnce(&str) -> T) -> T {
        let question = (topic, key);
        if let Some(answer) = self.answers.borrow().get(&question).and_then(|answer| answer.downcast_ref::<T>()) {
            return answer.clone();
        }
        let answer = ask(&question.1);
        self.answers.borrow_mut().insert(question, Box::new(answer.clone()));
        answer
    }

    /// An answer that is no older than this request, from a read that others may share.
    fn fresh<T: Clone + Send + Sync + 'static>(
        &self,
        key: &str,
        read: impl Future<Output = Result<T, Error>> + Send + 'static,
    ) -> shared_reads::Answer<T> {
        self.cluster.reads.fresh(key, self.arrived, read)
    }

    /// Fails at a gate, whose caller may not learn the names of other objects.
    fn may_name_others(&self) -> Answer<()> {
        match self.access {
            Access::Full => Ok(()),
            Access::Gate => {
                Err(Unavailable::Lasting("prunesafe's fail-closed webhook does not read other objects".into()))
            }
        }
    }

    /// All ServiceAccounts and namespaces, if the request is a Helm release. `None` for other requests, which look up each
    /// by name.
    fn accounts_for_release(&self) -> Answer<Option<Arc<Bundle>>> {
        self.may_name_others()?;
        if self.request.pending_release().is_none() {
            // For an object that Helm writes, the warnings were already given when its release was checked.
            let is_advised = self.config.checks_helm_releases && is_helm(self.request.write.field_manager);
            return if is_advised { Err(Unavailable::Lasting("its release was checked".into())) } else { Ok(None) };
        }
        let all = self.once("all-accounts", String::new(), |key| {
            let read = reads::all_accounts(self.cluster.api.clone()).map_ok(|all| all.map(Arc::new));
            self.ask_for_advice(("service-account", SERVICE_ACCOUNTS), || self.fresh(key, read))
        });
        all?.ok_or_else(|| Unavailable::Lasting("the cluster has too many ServiceAccounts to list".into())).map(Some)
    }

    fn ask<T>(&self, topic: Topic<'_>, read: impl AsyncFnOnce() -> Result<T, Error>) -> Answer<T> {
        self.ask_until(self.deadline.get(), topic, read)
    }

    /// Makes a look-up that only a warning or a hint needs. Such look-ups have their own time budget, so that they never
    /// use up the time needed for a denial.
    fn ask_for_advice<T>(&self, topic: Topic<'_>, read: impl AsyncFnOnce() -> Result<T, Error>) -> Answer<T> {
        let (started, time) = (Instant::now(), self.time_for_advice.get());
        if time.is_zero() || started >= self.deadline.get() {
            return Err(out_of_time());
        }
        let answer = self.ask_until(started + time, topic, read);
        let spent = started.elapsed().min(time);
        self.time_for_advice.set(time.saturating_sub(spent));
        self.deadline.set(self.deadline.get() + spent);
        answer
    }

    /// Runs the read, waits until `end` at most, and counts the outcome under `topic`. This blocks the thread, so that
    /// rules can be plain functions. That is acceptable because few reviews need the cluster.
    fn ask_until<T>(&self, end: Instant, topic: Topic<'_>, read: impl AsyncFnOnce() -> Result<T, Error>) -> Answer<T> {
        let ((topic, about), started) = (topic, Instant::now());
        let (outcome, answer) = if let Ok(_thread) = THREADS.try_acquire() {
            let in_time = tokio::time::timeout_at(end.into(), read());
            // Users never see the API server's error message, since it may quote an object.
            match tokio::task::block_in_place(|| tokio::runtime::Handle::current().block_on(in_time)) {
                Ok(Ok(answer)) => ("answered", Ok(answer)),
                Ok(Err(error)) if error.code() == Some(403) => {
                    ("forbidden", Err(self.cluster.rights.why_forbidden(about)))
                }
                Ok(Err(_)) => ("failed", Err(Unavailable::Passing(format!("the API server failed to return {about}")))),
                Err(_) => ("timed-out", Err(out_of_time())),
            }
        } else {
            ("failed", Err(Unavailable::Passing("too many reads from the API server are in progress".into())))
        };
        let metrics = &self.cluster.state.metrics;
        metrics.lookups.get_or_create(&[("topic", topic), ("outcome", outcome)]).inc();
        metrics.lookup_duration.get_or_create(&[("topic", topic)]).observe(started.elapsed().as_secs_f64());
        answer
    }
}

fn out_of_time() -> Unavailable {
    Unavailable::Passing("the webhook's time ran out".into())
}

impl SchemaLookup for Live<'_> {
    fn crd(&self, group: &str, kind: &str) -> Option<Arc<Crd>> {
        if !self.cluster.schemas.is_loaded() && self.request.gvk.is(group, kind) && !builtin::is_group(group) {
            return self.current_crd(self.request.gvk).ok().flatten();
        }
        let newer = self.newer_crd.borrow().clone().filter(|crd| crd.group == group && crd.kind == kind);
        newer.or_else(|| self.cluster.schemas.catalog.load().get(group, kind).cloned())
    }

    fn crds_of_release(&self, name: &str) -> Answer<Vec<Arc<Crd>>> {
        if !self.cluster.schemas.is_loaded() {
            let read = schemas::of_release(self.cluster.api.clone(), name.to_owned());
            return self.ask(("crd", CRDS), || self.fresh(name, read));
        }
        let catalog = self.cluster.schemas.catalog.load();
        let is_of_release =
            |crd: &&Arc<Crd>| ReleaseId::in_annotations(&crd.annotations).is_some_and(|it| it.name == name);
        Ok(catalog.iter().filter(is_of_release).cloned().collect())
    }

    fn current_crd(&self, gvk: Gvk<'_>) -> Answer<Option<Arc<Crd>>> {
        self.once("crd", [gvk.group, gvk.version, gvk.kind].join("/"), |key| {
            let cached = self.cluster.schemas.catalog.load().get(gvk.group, gvk.kind).cloned();
            let of_request =
                (gvk == self.request.gvk && !self.request.resource.is_empty()).then_some(self.request.resource);
            let plural = cached.as_ref().map(|cached| &*cached.plural).or(of_request).map(String::from);
            let owned_gvk = [gvk.group, gvk.version, gvk.kind].map(String::from);
            let read = read_crd(self.cluster.api.clone(), owned_gvk, plural, cached);
            self.ask(("crd", CRDS), || self.fresh(key, read))
        })
    }

    fn builtin_schema(&self, gvk: Gvk<'_>) -> Answer<Option<Arc<Node>>> {
        let kinds = self.once("openapi", gvk.api_version(), |key| {
            let read = schemas::builtin(&self.cluster.api, gvk.group, gvk.version).map_ok(Arc::new);
            // An unknown API version is not cached, so that made-up versions cannot fill the memory.
            let reserve = |kinds: &Arc<Kinds>| (!kinds.is_empty()).then_some(());
            let answer = self.cluster.reads.unchanging(key, SCHEMA_RETENTION, read, reserve);
            match answer.clone().now_or_never() {
                Some(Ok(kinds)) => Ok(kinds),
                _ => self.ask(("openapi", OPENAPI), || answer),
            }
        });
        Ok(kinds?.get(gvk.kind).cloned())
    }
}

impl ObjectLookup for Live<'_> {
    fn stored(&self, crd: &Crd, version: &Version, revision: Revision<'_>) -> Answer<Option<Arc<str>>> {
        let Revision { namespace, name, resource_version } = revision;
        let Cluster { api, reads, rights, .. } = self.cluster;
        let key = format!("{:?}", (&crd.uid, crd.generation, &version.name, namespace, name, resource_version));
        self.once("object", key, |key| {
            let collection = Collection::of(crd, version).within(namespace);
            let (read, wanted) = (api.read(&collection.named(name), View::Whole), resource_version.to_owned());
            let read = async move { Ok(read.await?.filter(|text| has_resource_version(text, &wanted)).map(Arc::from)) };
            let reserve =
                |text: &Option<Arc<str>>| RETAINED_BYTES.try_acquire_many(text.as_ref()?.len().try_into().ok()?).ok();
            let answer = self.ask(("object", collection), || reads.unchanging(key, OBJECT_RETENTION, read, reserve));
            match answer {
                Err(Unavailable::Passing(_)) if !rights.may_get(collection) => {
                    return Err(rights.why_forbidden(collection));
                }
                Err(Unavailable::Passing(_)) => {}
                _ => rights.note(collection, answer.is_ok()),
            }
            answer
        })
    }

    fn each_stored(&self, crd: &Crd, version: &Version, view: View, visit: Visitor<'_>) -> Answer<()> {
        // The caller of a gate may be anybody. It may learn whether a CRD has objects, if it knows that CRD's uid.
        let is_known =
            || self.crd(&crd.group, &crd.kind).is_some_and(|known| known.uid == crd.uid && known.plural == crd.plural);
        if self.access == Access::Gate && !(view == View::Metadata && is_known()) {
            return Err(Unavailable::NoCluster);
        }
        let collection = Collection::of(crd, version);
        let list = collection.in_pages_of(FIRST_PAGE_SIZE, view).growing_to(PAGE_BYTES);
        self.ask(("list", collection), async || {
            let _turn = LISTS.acquire().await;
            self.cluster.api.list(list, visit).await.map(drop)
        })
    }
}

impl DeployerLookup for Live<'_> {
    fn may_helm_be_deleting(&self, crd: &Crd) -> Answer<bool> {
        let is_exempt = ReleaseId::in_annotations(&crd.annotations)
            .is_some_and(|it| self.config.policy.exempts_namespace(it.namespace));
        // Flux may keep the release in a namespace that is exempt.
        if !self.config.checks_helm_releases || is_exempt || self.request.write.is_by_helm_controller() {
            return Ok(true);
        }
        self.ask(("lease", LEASES), || self.cluster.expected_deletions.include(&self.cluster.api, crd))
    }

    fn argo_cd(&self) -> Arc<ArgoCd> {
        self.cluster.argo_cd.load_full()
    }
}

impl AccountLookup for Live<'_> {
    fn has_namespace(&self, name: &str) -> Answer<bool> {
        if let Some(all) = self.accounts_for_release()? {
            return all.has_namespace(name);
        }
        self.once("namespace", name.to_owned(), |key| {
            let exists = self.cluster.api.read(&NAMESPACES.named(name), View::Metadata).map_ok(|it| it.is_some());
            self.ask_for_advice(("namespace", NAMESPACES), || self.fresh(key, exists))
        })
    }

    fn service_account_homes(&self, name: &str, expected: &str) -> Answer<Vec<String>> {
        if let Some(all) = self.accounts_for_release()? {
            return all.service_account_homes(name, expected);
        }
        self.once("service-account", format!("{:?}", (name, expected)), |key| {
            let read = reads::account_homes(self.cluster.api.clone(), name.to_owned(), expected.to_owned());
            self.ask_for_advice(("service-account", SERVICE_ACCOUNTS), || self.fresh(key, read))
        })
    }
}

fn has_resource_version(object: &str, wanted: &str) -> bool {
    Json::parse(object).is_ok_and(|object| object.resource_version() == wanted)
}

/// Reads a kind's CRD from the cluster. Without a `plural` it asks discovery, which lags behind a new CRD.
async fn read_crd(
    api: Api,
    [group, version, kind]: [String; 3],
    plural: Option<String>,
    cached: Option<Arc<Crd>>,
) -> Result<Option<Arc<Crd>>, Error> {
    let discovered = async {
        let Some(discovery) = api.read(&Collection::new(&group, "", "").named(&version), View::Whole).await? else {
            return Ok(None);
        };
        let discovery = Json::parse(&discovery).map_err(|_| Error::Garbled)?;
        let names =
            discovery["resources"].items().iter().filter(|it| it["kind"].text() == kind).map(|it| it["name"].text());
        // A name with a slash is that of a subresource.
        Ok::<_, Error>(names.map(String::from).find(|name| !name.contains('/')))
    };
    let Some(plural) = (if plural.is_some() { plural } else { discovered.await? }) else { return Ok(None) };
    schemas::current(&api, &format!("{plural}.{group}"), cached).await
}
