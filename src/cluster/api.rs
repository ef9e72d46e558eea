//! A thin, untyped client. It sees keys that typed structs would drop, and unlike kube's typed
//! calls it never logs a body that it cannot parse.

use std::path::Path as FilePath;
use std::time::Duration;

use anyhow::Context;
use futures_util::stream::{BoxStream, StreamExt};
use kube::api::{ApiResource, DeleteParams, DynamicObject, GetParams, ListParams, Patch, PatchParams, PostParams};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::core::{GroupVersionKind, PartialObjectMeta, Request};
use kube::runtime::watcher;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use crate::admission::FIELD_MANAGER;
use crate::json::Json;
use crate::schema::{Crd, Version};

const TIMEOUT: Duration = Duration::from_secs(30);
const PATH_SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.');

pub const CRDS: Collection<'_> = Collection::new("apiextensions.k8s.io", "v1", "customresourcedefinitions");
pub const CLUSTER_ROLES: Collection<'_> = Collection::new("rbac.authorization.k8s.io", "v1", "clusterroles");
pub const CLUSTER_ROLE_BINDINGS: Collection<'_> =
    Collection::new("rbac.authorization.k8s.io", "v1", "clusterrolebindings");
pub const NAMESPACES: Collection<'_> = Collection::new("", "v1", "namespaces");
pub const SERVICE_ACCOUNTS: Collection<'_> = Collection::new("", "v1", "serviceaccounts");

/// The objects of one resource, in one namespace or in all.
#[derive(Debug, Clone, Copy)]
pub struct Collection<'a> {
    pub group: &'a str,
    version: &'a str,
    pub plural: &'a str,
    namespace: &'a str,
}

pub struct Object<'a> {
    collection: Collection<'a>,
    name: &'a str,
}

impl<'a> Collection<'a> {
    pub const fn new(group: &'a str, version: &'a str, plural: &'a str) -> Self {
        Self { group, version, plural, namespace: "" }
    }

    pub fn of(crd: &'a Crd, version: &'a Version) -> Self {
        Self::new(&crd.group, &version.name, &crd.plural)
    }

    pub fn within(self, namespace: &'a str) -> Self {
        Self { namespace, ..self }
    }

    pub fn named(self, name: &'a str) -> Object<'a> {
        Object { collection: self, name }
    }

    fn request(&self) -> Request {
        let root = if self.group.is_empty() { "api" } else { "apis" };
        let scope = if self.namespace.is_empty() { "" } else { "namespaces" };
        let segments = [root, self.group, self.version, scope, self.namespace, self.plural];
        let encoded =
            segments.into_iter().filter(|segment| !segment.is_empty()).map(|segment| format!("/{}", encode(segment)));
        Request::new(encoded.collect::<String>())
    }
}

/// As kubectl spells it: `widgets.example.com`.
impl std::fmt::Display for Collection<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}{}{}", self.plural, if self.group.is_empty() { "" } else { "." }, self.group)
    }
}

/// Names come from reviews, which anyone who reaches our port may write.
fn encode(segment: &str) -> String {
    utf8_percent_encode(segment, PATH_SEGMENT).to_string()
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the API server answered {code}: {message}")]
    Status { code: u16, message: String },
    #[error("cannot reach the API server: {0}")]
    Unreachable(String),
    #[error("the API server's answer is not the JSON that was expected")]
    Garbled,
}

impl Error {
    pub fn code(&self) -> Option<u16> {
        if let Self::Status { code, .. } = self { Some(*code) } else { None }
    }

    /// Somebody else wrote the object first.
    pub fn is_conflict(&self) -> bool {
        self.code() == Some(409)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum View {
    Whole,
    Metadata,
}

#[derive(Clone)]
pub struct Api(kube::Client);

type Built = Result<hyper::Request<Vec<u8>>, kube::core::request::Error>;

impl Api {
    /// With no file, as kubectl would: `KUBECONFIG`, the home directory, then the pod's own token.
    pub async fn new(kubeconfig: Option<&FilePath>) -> anyhow::Result<Self> {
        let config = match kubeconfig {
            Some(path) => {
                // The parser's error would quote lines of the file, which holds credentials.
                let file = Kubeconfig::read_from(path).map_err(|error| match error {
                    kube::config::KubeconfigError::ReadConfig(error, _) => anyhow::Error::new(error),
                    _ => anyhow::anyhow!("it is not a valid kubeconfig"),
                });
                let file = file.with_context(|| format!("cannot read {}", path.display()))?;
                kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await?
            }
            None => kube::Config::infer()
                .await
                .ok()
                .context("no usable kubeconfig was found, and this is not a pod: give --kubeconfig")?,
        };
        Ok(Self(config.try_into()?))
    }

    pub fn client(&self) -> kube::Client {
        self.0.clone()
    }

    pub async fn read(&self, object: &Object<'_>, view: View) -> Result<Option<String>, Error> {
        let (request, name, params) = (object.collection.request(), encode(object.name), GetParams::default());
        unless_absent(
            self.send(if view == View::Whole {
                request.get(&name, &params)
            } else {
                request.get_metadata(&name, &params)
            })
            .await,
        )
    }

    pub async fn get(&self, object: &Object<'_>) -> Result<Option<Value>, Error> {
        self.read(object, View::Whole).await?.map(parse).transpose()
    }

    /// Holds one page at a time.
    pub async fn list(
        &self,
        collection: Collection<'_>,
        view: View,
        mut params: ListParams,
        mut visit: impl FnMut(&Json<'_>),
    ) -> Result<(), Error> {
        let request = collection.request();
        loop {
            let text = self
                .send(if view == View::Whole { request.list(&params) } else { request.list_metadata(&params) })
                .await?;
            let page = Json::parse(&text).map_err(|_| Error::Garbled)?;
            page["items"].items().iter().for_each(&mut visit);
            match page["metadata"]["continue"].text() {
                "" => return Ok(()),
                token => params.continue_token = Some(token.to_owned()),
            }
        }
    }

    pub async fn post(&self, collection: Collection<'_>, value: &Value) -> Result<(), Error> {
        self.send(collection.request().create(&write_params(), value.to_string().into())).await.map(drop)
    }

    /// By server-side apply, as RBAC cannot limit a POST to one name. Of two managers that race
    /// with different content, the second gets a conflict.
    pub async fn create(&self, object: &Object<'_>, manager: &str, value: &Value) -> Result<Value, Error> {
        parse(
            self.send(object.collection.request().patch(
                &encode(object.name),
                &PatchParams::apply(manager),
                &Patch::Apply(value),
            ))
            .await?,
        )
    }

    /// Conflicts unless the value's resourceVersion is the current one.
    pub async fn put(&self, object: &Object<'_>, value: &Value) -> Result<Value, Error> {
        parse(
            self.send(object.collection.request().replace(
                &encode(object.name),
                &write_params(),
                value.to_string().into(),
            ))
            .await?,
        )
    }

    pub async fn delete(&self, object: &Object<'_>) -> Result<(), Error> {
        unless_absent(
            self.send(object.collection.request().delete(&encode(object.name), &DeleteParams::default())).await,
        )
        .map(drop)
    }

    /// Yields whenever the object may have changed. It is only a prompt: failures are left for the
    /// read that follows to report.
    pub fn changes(&self, object: &Object<'_>) -> BoxStream<'static, ()> {
        let Collection { group, version, plural, namespace } = object.collection;
        let resource = ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, version, ""), plural);
        let api: kube::Api<PartialObjectMeta<DynamicObject>> = if namespace.is_empty() {
            kube::Api::all_with(self.client(), &resource)
        } else {
            kube::Api::namespaced_with(self.client(), namespace, &resource)
        };
        let events = watcher(api, watcher::Config::default().fields(&format!("metadata.name={}", object.name)));
        let prompt = async |event: watcher::Result<_>| {
            if event.is_err() {
                tokio::time::sleep(super::retry::PAUSE).await;
            }
            event.ok().map(drop)
        };
        events.filter_map(prompt).boxed()
    }

    async fn send(&self, request: Built) -> Result<String, Error> {
        let request = request.map_err(|error| Error::Unreachable(error.to_string()))?;
        match tokio::time::timeout(TIMEOUT, self.0.request_text(request)).await {
            Ok(Ok(text)) => Ok(text),
            Ok(Err(kube::Error::Api(status))) => Err(Error::Status { code: status.code, message: status.message }),
            Ok(Err(error)) => Err(Error::Unreachable(anyhow::Error::new(error).root_cause().to_string())),
            Err(_) => Err(Error::Unreachable(format!("no answer in {} s", TIMEOUT.as_secs()))),
        }
    }
}

fn write_params() -> PostParams {
    PostParams { dry_run: false, field_manager: Some(FIELD_MANAGER.into()) }
}

fn parse(text: impl AsRef<str>) -> Result<Value, Error> {
    serde_json::from_str(text.as_ref()).ok().filter(Value::is_object).ok_or(Error::Garbled)
}

fn unless_absent(outcome: Result<String, Error>) -> Result<Option<String>, Error> {
    match outcome {
        Err(error) if error.code() == Some(404) => Ok(None),
        outcome => outcome.map(Some),
    }
}
