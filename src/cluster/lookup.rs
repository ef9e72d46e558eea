//! Answers the rules' questions from a live cluster, within the time that a review has.

use std::sync::Arc;
use std::time::Duration;

use kube::api::ListParams;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout_at};

use super::api::{Api, Collection, Error, NAMESPACES, SERVICE_ACCOUNTS, View};
use super::events::Events;
use super::schemas::{self, Schemas};
use crate::admission::{self, Phase, Request, Setting, Verdict};
use crate::config::Config;
use crate::json::Json;
use crate::rules::{Lookup, Unavailable};
use crate::schema::{Crd, Gvk, Version};

/// Each blocks a thread. This is half of tokio's pool, so threads remain to drive the I/O.
const MAX_CONCURRENT_LOOKUPS: usize = 256;
const PAGE_SIZE: u32 = 100;

pub struct Cluster {
    pub(super) api: Api,
    pub(super) schemas: Arc<Schemas>,
    events: Events,
    lookups: Semaphore,
}

impl Cluster {
    pub(super) fn new(api: Api, schemas: Arc<Schemas>, events: Events) -> Self {
        Self { api, schemas, events, lookups: Semaphore::new(MAX_CONCURRENT_LOOKUPS) }
    }
}

impl Setting for Cluster {
    fn admit(&self, phase: Phase, request: &Request<'_>, config: &Config) -> Verdict {
        // The rest is for the queue before us and the way back.
        let patience = Duration::from_secs(config.registration.timeout_seconds.into()) * 3 / 5;
        admission::admit(phase, request, config, &Live { cluster: self, request, deadline: Instant::now() + patience })
    }

    fn announce(&self, request: &Request<'_>, verdict: &Verdict, occurrences: usize) {
        self.events.announce(request, verdict, occurrences);
    }
}

struct Live<'a> {
    cluster: &'a Cluster,
    request: &'a Request<'a>,
    deadline: Instant,
}

impl Live<'_> {
    /// Few reviews need the cluster, so rules stay plain functions and this thread waits instead.
    fn ask<T>(
        &self,
        about: Collection<'_>,
        question: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Unavailable> {
        let _slot =
            self.cluster.lookups.try_acquire().map_err(|_| Unavailable("too many look-ups are under way".into()))?;
        let answer = tokio::task::block_in_place(|| {
            tokio::runtime::Handle::current().block_on(timeout_at(self.deadline, question))
        });
        // The API server's own words stay out of what users see: they may quote an object.
        let reason = match answer {
            Ok(Ok(answer)) => return Ok(answer),
            Ok(Err(error)) if error.code() == Some(403) => {
                format!("prunesafe may not read {about} (see rbac.readGroups in its chart)")
            }
            Ok(Err(_)) => format!("the API server failed to return {about}"),
            Err(_) => "the webhook's time ran out".into(),
        };
        Err(Unavailable(reason))
    }

    /// The request names its own resource. Discovery, which lags behind a new CRD, names others.
    async fn plural(&self, gvk: Gvk<'_>) -> Result<Option<String>, Error> {
        if gvk == self.request.gvk && !self.request.resource.is_empty() {
            return Ok(Some(self.request.resource.to_owned()));
        }
        let discovery =
            self.cluster.api.get(&Collection::new(gvk.group, "", "").named(gvk.version)).await?.unwrap_or_default();
        let resources =
            discovery["resources"].as_array().into_iter().flatten().filter(|resource| resource["kind"] == gvk.kind);
        Ok(resources
            .filter_map(|resource| resource["name"].as_str())
            .find(|name| !name.contains('/'))
            .map(str::to_owned))
    }
}

impl Lookup for Live<'_> {
    fn crd(&self, group: &str, kind: &str) -> Option<Arc<Crd>> {
        self.cluster.schemas.catalog.load().get(group, kind).cloned()
    }

    fn is_live(&self) -> bool {
        true
    }

    fn current_crd(&self, gvk: Gvk<'_>) -> Result<Option<Arc<Crd>>, Unavailable> {
        let cached = self.crd(gvk.group, gvk.kind);
        self.ask(super::api::CRDS, async {
            let plural = match &cached {
                Some(cached) => Some(cached.plural.clone()),
                None => self.plural(gvk).await?,
            };
            let Some(plural) = plural else { return Ok(None) };
            schemas::current(&self.cluster.api, &format!("{plural}.{}", gvk.group), cached).await
        })
    }

    fn stored(&self, crd: &Crd, version: &Version, namespace: &str, name: &str) -> Result<Option<String>, Unavailable> {
        let collection = Collection::of(crd, version).within(namespace);
        self.ask(collection, self.cluster.api.read(&collection.named(name), View::Whole))
    }

    fn each_stored(&self, crd: &Crd, version: &Version, visit: &mut dyn FnMut(&Json<'_>)) -> Result<(), Unavailable> {
        let collection = Collection::of(crd, version);
        self.ask(
            collection,
            self.cluster.api.list(collection, View::Whole, ListParams::default().limit(PAGE_SIZE), visit),
        )
    }

    fn has_namespace(&self, name: &str) -> Result<bool, Unavailable> {
        Ok(self.ask(NAMESPACES, self.cluster.api.read(&NAMESPACES.named(name), View::Metadata))?.is_some())
    }

    fn service_account_homes(&self, name: &str, expected: &str) -> Result<Vec<String>, Unavailable> {
        let api = &self.cluster.api;
        self.ask(SERVICE_ACCOUNTS, async {
            // A namespace that is no valid name is an error here, and the list below is the answer.
            if !expected.is_empty()
                && matches!(api.read(&SERVICE_ACCOUNTS.within(expected).named(name), View::Metadata).await, Ok(Some(_)))
            {
                return Ok(vec![expected.to_owned()]);
            }
            let mut homes = Vec::new();
            let namesakes = ListParams::default().fields(&format!("metadata.name={name}"));
            api.list(SERVICE_ACCOUNTS, View::Metadata, namesakes, |account| {
                homes.push(account["metadata"]["namespace"].text().to_owned())
            })
            .await?;
            Ok(homes)
        })
    }
}
