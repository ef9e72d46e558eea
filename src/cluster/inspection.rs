//! Reads what `why` needs to know of some objects. Its only writes are dry runs.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use kube::api::ListParams;

use super::api::{Api, Error, View};
use super::discovery::{Discovery, Served};
use super::{releases, schemas};
use crate::admission::helm;
use crate::explain::{Application, DryRun, comparable, dry_run_body, filled_in, has_placeholder, recorded_manifest};
use crate::json::Json;
use crate::schema::{Crd, Gvk, Kinds, Node, builtin};

const PAGE_SIZE: u32 = 100;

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

/// Answers that many targets wait for, each asked once.
struct Once<T>(RefCell<HashMap<String, Shared<BoxFuture<'static, T>>>>);

impl<T: Clone> Once<T> {
    fn get(&self, key: String, ask: impl Future<Output = T> + Send + 'static) -> Shared<BoxFuture<'static, T>> {
        self.0.borrow_mut().entry(key).or_insert_with(|| ask.boxed().shared()).clone()
    }
}

/// Reads targets, and each of their schemas only once.
pub struct Inspector<'a> {
    api: &'a Api,
    discovery: &'a Discovery,
    crds: Once<Option<Arc<Crd>>>,
    published: Once<Arc<Kinds>>,
}

impl<'a> Inspector<'a> {
    pub fn new(api: &'a Api, discovery: &'a Discovery) -> Self {
        Self { api, discovery, crds: Once(RefCell::default()), published: Once(RefCell::default()) }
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
        if let Some(manifest) = recorded_manifest(live) {
            return comparable(&manifest);
        }
        let annotations = &live["metadata"]["annotations"];
        let release = annotations["meta.helm.sh/release-name"].as_str()?;
        let (namespace, mut manifest) = (annotations["meta.helm.sh/release-namespace"].as_str()?, None);
        let find = |secret: &Json<'_>| manifest = helm::with_manifest_of(secret, live, comparable).flatten();
        releases::each_deployed(self.api, namespace, &format!("name={release}"), find).await.ok()?;
        manifest
    }

    /// The CRD's schema, or else the one that the cluster publishes, which every user may read.
    async fn schema(&self, kind: &Served) -> (Arc<Node>, Option<Arc<Crd>>) {
        let (api, gvk) = (self.api, kind.gvk());
        if builtin::is_custom_group(gvk.group) {
            let (api, name) = (api.clone(), format!("{}.{}", kind.plural, gvk.group));
            let read = self.crds.get(name.clone(), async move { schemas::current(&api, &name, None).await.ok()? });
            if let Some(crd) = read.await
                && let Some(version) = crd.version(gvk.version)
            {
                return (version.schema.clone(), Some(crd));
            }
        }
        let read = schemas::builtin(api, gvk.group, gvk.version).map(|kinds| Arc::new(kinds.unwrap_or_default()));
        let published = self.published.get(gvk.api_version(), read).await;
        (published.get(gvk.kind).cloned().unwrap_or_else(|| Arc::new(Node::free_form())), None)
    }
}

/// Null if there is no text.
fn parsed(text: Option<&str>) -> Result<Json<'_>, Error> {
    text.map_or(Ok(Json::Null), |text| Json::parse(text).map_err(|_| Error::Garbled))
}
