//! The cluster's CRDs in memory, which a watch keeps up to date.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use jiff::{SignedDuration, Timestamp};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::retry::Failures;
use crate::cluster::api::{Api, CRDS, Change, Error};
use crate::cluster::schemas::{compile, list};
use crate::json::Json;
use crate::schema::{Catalog, Detail};
use crate::webhook::state::{Milestone, State};

/// The pause between two watches. It prevents a busy loop if something in the network ends each watch at once.
const SHORTEST_PAUSE: Duration = Duration::from_millis(20);
/// Startup waits for the first list only up to this many CRDs. Listing that many takes a second or two.
const MAX_AWAITED_CRDS: u64 = 100;
/// Smaller than the page size of the CLI commands, to stay within the memory that the pod requests.
const PAGE_SIZE: u32 = 3;
/// The time allowed for a watch event to reach us, and for our clock to differ from the API server's.
const MAX_LAG: SignedDuration = SignedDuration::from_secs(10);
const GONE: u16 = 410;

/// The CRDs in memory. Each change replaces the whole catalog, so readers never wait.
pub struct Schemas {
    pub catalog: ArcSwap<Catalog>,
    /// Signals each time the catalog is replaced.
    pub(super) changes: watch::Sender<()>,
    /// Cancelled when the first list is complete. Until then the catalog is empty.
    pub(super) first_list: CancellationToken,
    is_loaded: Milestone,
    /// When the catalog was last known to be current: the start of a successful list, or the end of a successful watch.
    confirmed: ArcSwap<Timestamp>,
    state: Arc<State>,
}

impl Schemas {
    /// Starts the watch, and waits for the first list, however long the API server takes to answer. If the API server
    /// reports more than [`MAX_AWAITED_CRDS`] CRDs, returns without waiting for the list.
    pub(super) async fn watch(api: &Api, state: Arc<State>) -> Arc<Self> {
        let (catalog, first_list, is_loaded, confirmed) = Default::default();
        let schemas =
            Arc::new(Self { catalog, changes: watch::Sender::new(()), first_list, is_loaded, confirmed, state });
        schemas.state.tasks.spawn("crd-watch", schemas.clone().follow(api.clone()));
        if api.count(CRDS).await.unwrap_or_default() <= MAX_AWAITED_CRDS {
            schemas.first_list.cancelled().await;
        }
        schemas
    }

    /// Whether the first list is complete. Until then, a review must ask the API server for the CRDs that it needs.
    pub fn is_loaded(&self) -> bool {
        self.is_loaded.is_reached()
    }

    /// The catalog has every change of a CRD that was made before this time.
    pub fn surely_current_until(&self) -> Timestamp {
        self.confirmed.load().checked_sub(MAX_LAG).unwrap_or(Timestamp::MIN)
    }

    /// Lists and watches the CRDs for ever. After a failure, the old catalog stays in use until a new list is complete.
    async fn follow(self: Arc<Self>, api: Api) {
        let mut failures = Failures::new("crd-watch", &self.state);
        let mut position = None;
        loop {
            let outcome = match position.take() {
                Some(position) => self.watch_once(&api, position).await,
                None => self.reload(&api).await.map(Some),
            };
            self.state.metrics.schemas_stale.set(outcome.is_err().into());
            // Any failure leads to a new list. The API server may have been down for a restore of etcd. By the time it
            // answers again, its resourceVersions may have reached our position, so we would not notice the restore.
            position = failures.note(outcome).flatten();
            tokio::time::sleep(failures.pause_or(SHORTEST_PAUSE)).await;
        }
    }

    /// Follows one watch to its end. Gives the resourceVersion for the next watch, or `None` if a new list is needed.
    async fn watch_once(&self, api: &Api, mut position: String) -> Result<Option<String>, Error> {
        match api.watch(CRDS, &mut position, |change, crd| self.apply(change, crd)).await {
            // The API server no longer has the changes since our position.
            Err(error) if error.code() == Some(GONE) => return Ok(None),
            outcome => outcome?,
        }
        if api.has_gone_back(CRDS, &position).await? {
            return Ok(None);
        }
        self.confirmed.store(Timestamp::now().into());
        Ok(Some(position))
    }

    async fn reload(&self, api: &Api) -> Result<String, Error> {
        // Without this, the allocator would keep the memory that the list has freed. That is more memory than the
        // schemas themselves take.
        let give_back_memory = || mimalloc::collect(true);
        let started = Timestamp::now();
        let (catalog, resource_version) = list(api, Detail::FieldsWhenNeeded, PAGE_SIZE, give_back_memory).await?;
        tracing::info!(crds = catalog.iter().count(), "loaded the schemas");
        self.publish(catalog);
        self.confirmed.store(started.into());
        Ok(resource_version)
    }

    fn apply(&self, change: Change, object: &Json<'_>) {
        let Some(crd) = compile(object, Detail::FieldsWhenNeeded) else { return };
        let mut catalog = Catalog::clone(&self.catalog.load());
        match change {
            Change::Written => catalog.insert_live(crd),
            Change::Deleted => catalog.remove(&crd),
        }
        self.publish(catalog);
    }

    fn publish(&self, catalog: Catalog) {
        self.state.metrics.schemas_loaded.set(catalog.iter().count().try_into().unwrap_or_default());
        self.catalog.store(Arc::new(catalog));
        self.is_loaded.reach();
        self.first_list.cancel();
        self.changes.send_replace(());
        self.state.changed.notify_one();
    }
}
