//! Reads from one cluster for `why`. Data that several objects need is read only once.

use std::sync::Arc;
use std::time::Duration;

use futures_util::TryFutureExt;

use super::manifest::comparable;
use crate::cluster::api::{AUTOSCALERS, Api, Error, View, unless_forbidden};
use crate::cluster::discovery::{Discovery, Served};
use crate::cluster::shared_reads::SharedReads;
use crate::cluster::{reads, schemas};
use crate::gitops::deployers::is_hook;
use crate::gitops::{DeployedBy, FluxObject};
use crate::json::Json;
use crate::object::ObjectRef;
use crate::release;
use crate::schema::{Crd, Node, builtin};

/// How long a shared read is cached: longer than the command runs.
const RETENTION: Duration = Duration::from_hours(1);
const PAGE_SIZE: u32 = 100;

pub struct ClusterReader {
    pub api: Api,
    pub discovery: Discovery,
    shared: SharedReads,
}

/// A deployed Helm release.
#[derive(Default)]
pub struct DeployedRelease {
    /// The namespace for the manifests that name none.
    pub namespace: String,
    /// As JSON, without the hooks.
    pub manifests: Vec<String>,
}

impl ClusterReader {
    pub async fn new(api: Api) -> Result<Self, Error> {
        Ok(Self { discovery: Discovery::load(&api).await?, api, shared: SharedReads::default() })
    }

    /// Returns `id`, without its namespace if the kind is cluster-scoped.
    pub fn scoped<'a>(&self, id: ObjectRef<'a>) -> ObjectRef<'a> {
        if self.discovery.find(id.gvk).is_some_and(|kind| !kind.namespaced) {
            ObjectRef { namespace: "", ..id }
        } else {
            id
        }
    }

    /// The object as JSON text. It is read through the version in `id`, if the cluster serves that version.
    pub async fn object(&self, id: ObjectRef<'_>) -> Result<Option<String>, Error> {
        let Some(kind) = self.discovery.find(id.gvk) else {
            return self.discovery.ensure_current(id.gvk).map(|()| None);
        };
        self.api.read(&kind.within(id.namespace).named(id.name), View::Whole).await
    }

    /// The schema from the kind's CRD. Falls back to the cluster's OpenAPI schema, which every user may read.
    pub async fn schema(&self, kind: Option<&Served>) -> Result<(Arc<Node>, Option<Arc<Crd>>), Error> {
        let Some(kind) = kind else { return Ok((Node::free_form().into(), None)) };
        let gvk = kind.gvk();
        if builtin::is_custom_group(gvk.group) {
            let (api, name) = (self.api.clone(), format!("{}.{}", kind.plural, gvk.group));
            let key = name.clone();
            if let Some(crd) =
                unless_forbidden(self.once(&key, async move { schemas::current(&api, &name, None).await }).await)?
                    .flatten()
                && let Some(version) = crd.version(gvk.version)
            {
                return Ok((version.schema.shared().clone(), Some(crd)));
            }
        }
        let published =
            self.once(&gvk.api_version(), schemas::builtin(&self.api, gvk.group, gvk.version).map_ok(Arc::new)).await?;
        Ok((published.get(gvk.kind).cloned().unwrap_or_else(|| Node::free_form().into()), None))
    }

    /// The namespace's HorizontalPodAutoscalers, as JSON text.
    pub async fn autoscalers(&self, namespace: &str) -> Result<Arc<[String]>, Error> {
        let (api, within) = (self.api.clone(), namespace.to_owned());
        let read = async move { api.list_texts(AUTOSCALERS.within(&within).in_pages_of(PAGE_SIZE, View::Whole)).await };
        self.once(namespace, read.map_ok(Arc::from)).await
    }

    /// Reads a Kustomization or a HelmRelease as JSON text. `None` if it does not exist, or if `named` is of another kind.
    pub async fn flux_object(&self, named: &DeployedBy) -> Result<Option<Arc<str>>, Error> {
        let kind =
            FluxObject::group_of(&named.kind).and_then(|group| self.discovery.versions(group, &named.kind).next());
        let Some(kind) = kind else { return Ok(None) };
        let read = self.api.read(&kind.within(&named.namespace).named(&named.name), View::Whole);
        self.once(&named.to_string(), read.map_ok(|text| text.map(Arc::from))).await
    }

    /// `None` if no release of this name is deployed.
    pub async fn release(&self, namespace: &str, name: &str) -> Result<Option<Arc<DeployedRelease>>, Error> {
        let (api, within, selector) = (self.api.clone(), namespace.to_owned(), format!("name={name}"));
        let read = async move {
            let secrets = api.list_texts(reads::deployed_releases(&within, &selector)).await?;
            let secrets = secrets.iter().filter_map(|text| Json::parse(text).ok());
            let latest = secrets.max_by_key(|secret| secret.labels()["version"].text().parse::<u64>().ok());
            latest.map(|secret| DeployedRelease::of(&secret).map(Arc::new)).transpose()
        };
        self.once(&format!("{namespace}/{name}"), read).await
    }

    /// Runs a read only once for each key, and caches the result. A failed read is cached too.
    async fn once<T: Clone + Send + Sync + 'static>(
        &self,
        key: &str,
        read: impl Future<Output = Result<T, Error>> + Send + 'static,
    ) -> Result<T, Error> {
        self.shared.unchanging(key, RETENTION, async move { Ok(read.await) }, |_| Some(())).await?
    }
}

impl DeployedRelease {
    fn of(secret: &Json<'_>) -> Result<Self, Error> {
        let mut found = Self::default();
        release::each_manifest(secret, |manifest, namespace| {
            namespace.clone_into(&mut found.namespace);
            found.manifests.extend(comparable(manifest).filter(|_| !is_hook(manifest)));
        })
        .map_err(|reason| Error::Unusable(format!("the Helm release in {} cannot be read: {reason}", secret.name())))?;
        Ok(found)
    }
}
