//! Watches that notice when they no longer receive events.
//!
//! After etcd is restored from a backup, its resourceVersions start again from a lower number. A watch from the old,
//! higher one then gets no event and no error. So no watch here relies on one resourceVersion for long.

use std::collections::BTreeSet;
use std::future::ready;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::stream::{self, BoxStream, StreamExt};
use kube::api::{ApiResource, DynamicObject, WatchEvent, WatchParams};
use kube::core::{GroupVersionKind, PartialObjectMeta};
use kube::runtime::{WatchStreamExt, watcher};
use serde_json::value::RawValue;

use super::{Api, Collection, Error, Object, within_time};
use crate::json::Json;

/// The API server ends each watch after this long. So a watch that is silent for [`TIMEOUT`](super::TIMEOUT) is dead.
const WATCH_SECONDS: u32 = 20;

type Metadata = PartialObjectMeta<DynamicObject>;

/// What a watch has seen happen to an object.
#[derive(Clone, Copy)]
pub enum Change {
    Written,
    Deleted,
}

impl Api {
    /// Visits the changes after `resource_version`, and updates `resource_version`, until the API server ends the
    /// watch. A dead connection is an error here, whereas kube's watcher would reconnect silently.
    pub async fn watch(
        &self,
        collection: Collection<'_>,
        resource_version: &mut String,
        mut visit: impl FnMut(Change, &Json<'_>),
    ) -> Result<(), Error> {
        let request = collection.request().watch(&WatchParams::default().timeout(WATCH_SECONDS), resource_version)?;
        let events = within_time(self.client.request_events::<Box<RawValue>>(request)).await?;
        let mut events = std::pin::pin!(events);
        while let Some(event) = within_time(events.next().map(Option::transpose)).await? {
            let (change, text) = match event {
                WatchEvent::Added(text) | WatchEvent::Modified(text) => (Change::Written, text),
                WatchEvent::Deleted(text) => (Change::Deleted, text),
                WatchEvent::Bookmark(bookmark) => {
                    *resource_version = bookmark.metadata.resource_version;
                    continue;
                }
                WatchEvent::Error(status) => return Err(kube::Error::Api(status).into()),
            };
            let object = Json::parse(text.get()).map_err(|_| Error::Garbled)?;
            object.resource_version().clone_into(resource_version);
            visit(change, &object);
        }
        Ok(())
    }

    /// Whether the collection's resourceVersion is now lower than the earlier value `resource_version`.
    pub async fn has_gone_back(&self, collection: Collection<'_>, resource_version: &str) -> Result<bool, Error> {
        let first = self.first_of(collection).await?;
        let current = first["metadata"]["resourceVersion"].as_str().ok_or(Error::Garbled)?;
        // A resourceVersion is a decimal number of any length, so compare the lengths first.
        Ok((current.len(), current) < (resource_version.len(), resource_version))
    }

    /// Yields whenever the object may have changed, as a signal to read the object again. Failures are ignored here,
    /// since the caller's read will report them.
    pub fn changes(&self, object: &Object<'_>) -> BoxStream<'static, ()> {
        let Collection { group, version, plural, namespace } = object.collection;
        let resource = ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, version, ""), plural);
        let api: kube::Api<Metadata> = if namespace.is_empty() {
            kube::Api::all_with(self.client.clone(), &resource)
        } else {
            kube::Api::namespaced_with(self.client.clone(), namespace, &resource)
        };
        // With `any_semantic` the API server answers each new list from its cache.
        let config = watcher::Config::default().any_semantic().fields(&format!("metadata.name={}", object.name));
        let start_afresh = move || {
            let end = tokio::time::sleep(Duration::from_secs(WATCH_SECONDS.into()));
            watcher(api.clone(), config.clone()).default_backoff().take_until(end)
        };
        let mut revisions = Revisions::default();
        let events = stream::repeat_with(start_afresh).flatten();
        events.filter_map(move |event| ready(event.is_ok_and(|event| revisions.is_news(&event)).then_some(()))).boxed()
    }
}

/// A uid and a resourceVersion.
type Revision = (Option<String>, Option<String>);

/// Detects whether a new list differs from the previous list.
#[derive(Default)]
struct Revisions {
    known: Option<BTreeSet<Revision>>,
    listed: BTreeSet<Revision>,
}

impl Revisions {
    fn is_news(&mut self, event: &watcher::Event<Metadata>) -> bool {
        match event {
            watcher::Event::Init => self.listed.clear(),
            watcher::Event::InitApply(object) => {
                self.listed.insert((object.metadata.uid.clone(), object.metadata.resource_version.clone()));
            }
            watcher::Event::InitDone => return self.known.replace(self.listed.clone()).as_ref() != Some(&self.listed),
            watcher::Event::Apply(_) | watcher::Event::Delete(_) => {
                self.known = None;
                return true;
            }
        }
        false
    }
}
