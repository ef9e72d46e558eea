//! The cluster's schemas, compiled: its CRDs, which a watch keeps up to date, and its built-in kinds.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use futures_util::stream::{self, StreamExt};
use kube::api::ListParams;
use tokio::sync::{oneshot, watch};

use super::api::{Api, CRDS, Change, Error, View};
use super::retry::Failures;
use crate::json::Json;
use crate::rules::Unavailable;
use crate::schema::{Catalog, Crd, Detail, Gvk, Kinds, builtin, compile_openapi};
use crate::state::State;

/// One CRD can be a megabyte of descriptions, so the page sets the peak of memory.
const PAGE_SIZE: u32 = 10;
/// Between two watches, in case something on the way ends each one at once.
const SHORTEST_PAUSE: Duration = Duration::from_millis(20);
const CONCURRENT_READS: usize = 4;
const GONE: u16 = 410;

/// All CRDs, once.
pub async fn load(api: &Api, detail: Detail) -> Result<Catalog, Error> {
    Ok(list(api, detail).await?.0)
}

/// All CRDs, and the resourceVersion from which to watch them.
async fn list(api: &Api, detail: Detail) -> Result<(Catalog, String), Error> {
    let mut catalog = Catalog::default();
    let visit = |object: &Json<'_>| compile(object, detail).into_iter().for_each(|crd| catalog.insert(crd));
    let resource_version = api.list(CRDS, View::Whole, ListParams::default().limit(PAGE_SIZE), visit).await?;
    Ok((catalog, resource_version))
}

/// The cluster's schemas for the kinds of one built-in API version. There are none if it is not served.
pub(super) fn builtin(api: &Api, group: &str, version: &str) -> impl Future<Output = Result<Kinds, Error>> + use<> {
    let (read, group, version) = (api.openapi(group, version), group.to_owned(), version.to_owned());
    async move {
        let Some(text) = read.await? else { return Ok(Kinds::new()) };
        let compile = move || Some(compile_openapi(&Json::parse(&text).ok()?, &group, &version));
        tokio::task::spawn_blocking(compile).await.ok().flatten().ok_or(Error::Garbled)
    }
}

/// The cluster's schemas for each built-in API version that we know, by `apiVersion`.
pub async fn all_builtin(api: &Api) -> BTreeMap<String, Result<Kinds, Unavailable>> {
    let versions: BTreeSet<_> = builtin::kinds().map(|kind| (kind.gvk.group, kind.gvk.version)).collect();
    let read = async |(group, version)| {
        let kinds = builtin(api, group, version).await;
        let kinds = kinds.map_err(|_| Unavailable::Lasting("its OpenAPI document could not be read".into()));
        (Gvk { group, version, kind: "" }.api_version(), kinds)
    };
    stream::iter(versions).map(read).buffered(CONCURRENT_READS).collect().await
}

/// One CRD as it is now, ahead of the watch. If it is as cached, only its metadata is fetched.
pub(super) async fn current(api: &Api, name: &str, cached: Option<Arc<Crd>>) -> Result<Option<Arc<Crd>>, Error> {
    let object = CRDS.named(name);
    if let Some(cached) = cached {
        let Some(metadata) = api.read(&object, View::Metadata).await? else { return Ok(None) };
        if Json::parse(&metadata).is_ok_and(|metadata| cached.is_revision_of(&metadata)) {
            return Ok(Some(cached));
        }
    }
    Ok(api.read(&object, View::Whole).await?.and_then(|text| compile(&Json::parse(&text).ok()?, Detail::Fields)))
}

fn compile(object: &Json<'_>, detail: Detail) -> Option<Arc<Crd>> {
    // Of two CRDs that claim one kind, only the one whose names were accepted is served.
    if object["status"]["acceptedNames"]["kind"] != object["spec"]["names"]["kind"] {
        return None;
    }
    Crd::compile(object, detail).ok().map(Arc::new)
}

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
