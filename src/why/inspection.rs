//! Reads what `why` needs to know of some objects. Its only writes are dry runs.

use std::sync::Arc;
use std::time::Duration;

use futures_util::TryFutureExt;
use kube::api::ListParams;

use super::{Application, DryRun, comparable, dry_run_body, filled_in, has_placeholder};
use crate::cluster::api::{Api, Error, View};
use crate::cluster::discovery::{Discovery, Served};
use crate::cluster::shared_reads::SharedReads;
use crate::cluster::{releases, schemas};
use crate::json::Json;
use crate::object::applied::recorded_manifest;
use crate::object::helm::ReleaseId;
use crate::object::{Gvk, Writers};
use crate::release;
use crate::schema::{Crd, Kinds, Node, builtin};

const PAGE_SIZE: u32 = 100;
/// Longer than the command runs.
const SCHEMA_RETENTION: Duration = Duration::from_hours(1);

/// An object to look at.
pub struct Target<'a> {
    pub gvk: Gvk<'a>,
    /// Passed over for a kind that has no namespace.
    pub namespace: &'a str,
    pub name: &'a str,
    /// The manifest that the user has given, which is tried in a dry run. Else the recorded one is looked for.
    pub manifest: Option<&'a Json<'a>>,
}

/// What has been read of a target. Objects are JSON text.
pub struct Inspected {
    pub live: Option<String>,
    pub manifest: Option<String>,
    pub dry_run: DryRun<String>,
    pub schema: Arc<Node>,
    pub crd: Option<Arc<Crd>>,
}

/// Reads targets, and each of their schemas only once.
pub struct Inspector<'a> {
    api: &'a Api,
    discovery: &'a Discovery,
    deployers: &'a Writers,
    crds: SharedReads<Option<Arc<Crd>>>,
    published: SharedReads<Arc<Kinds>>,
}

impl<'a> Inspector<'a> {
    pub fn new(api: &'a Api, discovery: &'a Discovery, deployers: &'a Writers) -> Self {
        Self { api, discovery, deployers, crds: SharedReads::default(), published: SharedReads::default() }
    }

    /// The object as JSON text, if it exists.
    pub async fn read(&self, kind: &Served, namespace: &str, name: &str) -> Result<Option<String>, Error> {
        self.api.read(&kind.within(namespace).named(name), View::Whole).await
    }

    /// The Argo CD Applications that the user may list, as JSON text: all, or else those in this namespace.
    pub async fn applications(&self, namespace: &str) -> Vec<String> {
        let Some(kind) = self.discovery.versions(Application::GROUP, "Application").next() else { return Vec::new() };
        for scope in ["", namespace] {
            let (mut applications, params) = (Vec::new(), ListParams::default().limit(PAGE_SIZE));
            let listed = self.api.list(kind.within(scope), View::Whole, params, |it| applications.push(it.to_string()));
            if listed.await.is_ok() {
                return applications;
            }
        }
        Vec::new()
    }

    pub async fn inspect(&self, target: &Target<'_>) -> Result<Inspected, Error> {
        let (mut manifest, mut dry_run) = (target.manifest.and_then(comparable), DryRun::NotTried);
        let Some(mut kind) = self.discovery.find(target.gvk) else {
            return Ok(Inspected { live: None, manifest, dry_run, schema: Arc::new(Node::free_form()), crd: None });
        };
        let mut live = self.read(kind, target.namespace, target.name).await?;
        if manifest.is_none()
            && let Some(text) = &live
        {
            manifest = self.applied_manifest(&Json::parse(text).map_err(|_| Error::Garbled)?).await;
        }
        let tree = parsed(manifest.as_deref())?;
        // A deployer compares through the version that it applies.
        if let Some(applied) = self.discovery.find(Gvk::of(&tree)).filter(|applied| applied.gvk() != kind.gvk()) {
            kind = applied;
            live = self.read(kind, target.namespace, target.name).await?;
        }
        if target.manifest.is_some_and(has_placeholder) {
            manifest = filled_in(&tree, &parsed(live.as_deref())?);
        }
        let tree = parsed(manifest.as_deref())?;
        let (schema, crd) = self.schema(kind).await;
        if target.manifest.is_some()
            && kind.gvk() == target.gvk
            && let Some(body) = dry_run_body(&tree, &schema)
        {
            dry_run = match self.api.dry_run(&kind.within(target.namespace).named(target.name), &body).await {
                Ok(object) => DryRun::WouldStore(object),
                Err(Error::Status { code: code @ (400 | 422), .. }) if !has_placeholder(&tree) => DryRun::Refused(code),
                // The user may only read, the namespace is still to be made, or a placeholder is no valid value.
                Err(Error::Status { .. }) => DryRun::NotTried,
                Err(error) => return Err(error),
            };
        }
        drop(tree);
        Ok(Inspected { live, manifest, dry_run, schema, crd })
    }

    /// The object's manifest, from the last-applied annotation or else from its Helm release.
    async fn applied_manifest(&self, live: &Json<'_>) -> Option<String> {
        if let Some(manifest) = recorded_manifest(live, Gvk::of(live), self.deployers) {
            return comparable(&manifest);
        }
        let (ReleaseId { namespace, name: release }, mut manifest) = (ReleaseId::of(live)?, None);
        let find = |secret: &Json<'_>| manifest = release::with_manifest_of(secret, live, comparable).flatten();
        releases::each_deployed(self.api, namespace, &format!("name={release}"), find).await.ok()?;
        manifest
    }

    /// The CRD's schema, or else the one that the cluster publishes, which every user may read.
    async fn schema(&self, kind: &Served) -> (Arc<Node>, Option<Arc<Crd>>) {
        let (api, gvk) = (self.api, kind.gvk());
        if builtin::is_custom_group(gvk.group) {
            let (api, name) = (api.clone(), format!("{}.{}", kind.plural, gvk.group));
            let key = name.clone();
            // A CRD that we may not read is not asked for again.
            let read = async move { Ok(schemas::current(&api, &name, None).await.unwrap_or_default()) };
            if let Ok(Some(crd)) = self.crds.unchanging(&key, SCHEMA_RETENTION, read, |_| Some(())).await
                && let Some(version) = crd.version(gvk.version)
            {
                return (version.schema.clone(), Some(crd));
            }
        }
        let read = schemas::builtin(api, gvk.group, gvk.version).map_ok(Arc::new);
        let published = self.published.unchanging(&gvk.api_version(), SCHEMA_RETENTION, read, |_| Some(()));
        let published = published.await.unwrap_or_default();
        (published.get(gvk.kind).cloned().unwrap_or_else(|| Arc::new(Node::free_form())), None)
    }
}

/// Null if there is no text.
fn parsed(text: Option<&str>) -> Result<Json<'_>, Error> {
    text.map_or(Ok(Json::Null), |text| Json::parse(text).map_err(|_| Error::Garbled))
}
