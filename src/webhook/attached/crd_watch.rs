//! The cluster's CRDs in memory, which a watch keeps up to date.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use tokio::sync::{oneshot, watch};

use super::retry::Failures;
use crate::cluster::api::{Api, CRDS, Change, Error};
use crate::cluster::schemas::{compile, list};
use crate::json::Json;
use crate::schema::{Catalog, Detail};
use crate::webhook::state::State;

/// Between two watches, in case something on the way ends each one at once.
const SHORTEST_PAUSE: Duration = Duration::from_millis(20);
const GONE: u16 = 410;

/// The CRDs in memory. Each change replaces the whole catalog, so readers never wait.
pub struct Schemas {
    pub catalog: ArcSwap<Catalog>,
    /// Tells of each new catalog.
    pub(super) changes: watch::Sender<()>,
    state: Arc<State>,
}

impl Schemas {
    /// Returns once the first list is complete, however long the API server takes to be there.
    pub(super) async fn watch(api: &Api, state: Arc<State>) -> Arc<Self> {
        let schemas = Arc::new(Self { catalog: ArcSwap::default(), changes: watch::Sender::new(()), state });
        let (loaded, first_list) = oneshot::channel();
        schemas.state.tasks.spawn("crd-watch", schemas.clone().follow(api.clone(), loaded));
        _ = first_list.await;
        schemas
    }

    /// Lists and watches the CRDs for ever. The old catalog serves through every failure, until a new list is
    /// whole.
    async fn follow(self: Arc<Self>, api: Api, loaded: oneshot::Sender<()>) {
        let mut failures = Failures::new("crd-watch", &self.state);
        let (mut loaded, mut position) = (Some(loaded), None);
        loop {
            let outcome = match &mut position {
                Some(position) => api.watch(CRDS, position, |change, crd| self.apply(change, crd)).await,
                None => self.reload(&api).await.map(|resource_version| position = Some(resource_version)),
            };
            // The API server no longer has the changes since our position.
            if outcome.as_ref().is_err_and(|error| error.code() == Some(GONE)) && position.take().is_some() {
                continue;
            }
            self.state.metrics.schemas_stale.set(outcome.is_err().into());
            if failures.note(outcome).is_some()
                && let Some(loaded) = loaded.take()
            {
                _ = loaded.send(());
            }
            tokio::time::sleep(failures.pause_or(SHORTEST_PAUSE)).await;
        }
    }

    async fn reload(&self, api: &Api) -> Result<String, Error> {
        let (catalog, resource_version) = list(api, Detail::Fields).await?;
        tracing::info!(crds = catalog.iter().count(), "loaded the schemas");
        self.publish(catalog);
        Ok(resource_version)
    }

    fn apply(&self, change: Change, object: &Json<'_>) {
        let Some(crd) = compile(object, Detail::Fields) else { return };
        let mut catalog = Catalog::clone(&self.catalog.load());
        match change {
            Change::Written => catalog.insert(crd),
            Change::Deleted => catalog.remove(&crd),
        }
        self.publish(catalog);
    }

    fn publish(&self, catalog: Catalog) {
        self.state.metrics.schemas_loaded.set(catalog.iter().count().try_into().unwrap_or_default());
        self.catalog.store(Arc::new(catalog));
        self.changes.send_replace(());
        self.state.changed.notify_one();
    }
}
