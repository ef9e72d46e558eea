//! The cluster's CRDs, compiled, and kept up to date by a watch.

use std::borrow::Cow;
use std::sync::Arc;

use arc_swap::ArcSwap;
use futures_util::StreamExt;
use kube::api::{ListParams, ObjectMeta};
use kube::runtime::watcher::{self, Event, watcher};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use tokio::sync::oneshot;

use super::api::{Api, CRDS, Error, View};
use super::retry::{Failures, PAUSE};
use crate::json::Json;
use crate::schema::{Catalog, Crd};
use crate::state::State;

/// One CRD can be a megabyte of descriptions, so the page sets the peak of memory.
const PAGE_SIZE: u32 = 10;

/// All CRDs, once.
pub async fn load(api: &Api) -> Result<Catalog, Error> {
    let mut catalog = Catalog::default();
    let visit = |object: &Json<'_>| compile(object).into_iter().for_each(|crd| catalog.insert(crd));
    api.list(CRDS, View::Whole, ListParams::default().limit(PAGE_SIZE), visit).await?;
    Ok(catalog)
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
    Ok(api.read(&object, View::Whole).await?.and_then(|text| compile(&Json::parse(&text).ok()?)))
}

fn compile(object: &Json<'_>) -> Option<Arc<Crd>> {
    // Of two CRDs that claim one kind, only the one whose names were accepted is served.
    if object["status"]["acceptedNames"]["kind"] != object["spec"]["names"]["kind"] {
        return None;
    }
    Crd::compile(object).ok().map(Arc::new)
}

pub struct Schemas {
    pub catalog: ArcSwap<Catalog>,
    state: Arc<State>,
}

impl Schemas {
    /// Returns once the first list is complete, however long the API server takes to be there.
    pub(super) async fn watch(api: &Api, state: Arc<State>) -> Arc<Self> {
        let schemas = Arc::new(Self { catalog: ArcSwap::default(), state });
        let (loaded, first_list) = oneshot::channel();
        tokio::spawn(schemas.clone().follow(kube::Api::all(api.client()), Some(loaded)));
        _ = first_list.await;
        schemas
    }

    async fn follow(self: Arc<Self>, api: kube::Api<Watched>, mut loaded: Option<oneshot::Sender<()>>) {
        let mut events = watcher(api, watcher::Config::default().page_size(PAGE_SIZE)).boxed();
        let mut failures = Failures::new("crd-watch", &self.state);
        // The old catalog serves until a new list is whole.
        let mut listed = Catalog::default();
        while let Some(event) = events.next().await {
            if matches!(event, Ok(Event::Init)) {
                listed = Catalog::default();
                continue;
            }
            match failures.note(event) {
                Some(Event::InitApply(Watched { crd: Some(crd), .. })) => listed.insert(crd),
                Some(Event::InitDone) => {
                    tracing::info!(crds = listed.iter().count(), "loaded the schemas");
                    self.update(|catalog| *catalog = std::mem::take(&mut listed));
                    _ = loaded.take().map(|loaded| loaded.send(()));
                }
                Some(Event::Apply(Watched { crd: Some(crd), .. })) => self.update(|catalog| catalog.insert(crd)),
                Some(Event::Delete(Watched { crd: Some(crd), .. })) => self.update(|catalog| catalog.remove(&crd)),
                Some(_) => {}
                None => tokio::time::sleep(PAUSE).await,
            }
        }
    }

    fn update(&self, change: impl FnOnce(&mut Catalog)) {
        let mut catalog = Catalog::clone(&self.catalog.load());
        change(&mut catalog);
        self.state.metrics.schemas_loaded.set(catalog.iter().count().try_into().unwrap_or_default());
        self.catalog.store(Arc::new(catalog));
        self.state.changed.notify_one();
    }
}

/// A CRD that is compiled as it is decoded, so that its full form is never kept.
#[derive(Debug, Clone)]
struct Watched {
    metadata: ObjectMeta,
    crd: Option<Arc<Crd>>,
}

impl<'de> Deserialize<'de> for Watched {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let raw = Box::<RawValue>::deserialize(deserializer)?;
        let object = Json::parse(raw.get()).map_err(serde::de::Error::custom)?;
        let resource_version = object["metadata"]["resourceVersion"].as_str().map(str::to_owned);
        Ok(Self { metadata: ObjectMeta { resource_version, ..ObjectMeta::default() }, crd: compile(&object) })
    }
}

impl kube::Resource for Watched {
    type DynamicType = ();
    type Scope = kube::core::ClusterResourceScope;

    fn kind((): &()) -> Cow<'_, str> {
        "CustomResourceDefinition".into()
    }

    fn group((): &()) -> Cow<'_, str> {
        CRDS.group.into()
    }

    fn version((): &()) -> Cow<'_, str> {
        "v1".into()
    }

    fn plural((): &()) -> Cow<'_, str> {
        CRDS.plural.into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}
