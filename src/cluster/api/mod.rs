//! A thin client. It can give an object as text, with the keys that typed structs would drop, and
//! unlike kube's typed calls it never logs or quotes a body that it cannot parse.

mod address;
mod error;
mod list;
mod watch;

use std::sync::Arc;
use std::time::Duration;

use hyper::header::{CONTENT_TYPE, HeaderValue};
use kube::api::{DeleteParams, GetParams, ListParams, Patch, PatchParams, PostParams};
use kube::core::Request;
use kube::core::discovery::v2::APIGroupDiscovery;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use address::{
    AUTOSCALERS, CLUSTER_ROLE_BINDINGS, CLUSTER_ROLES, CONFIG_MAPS, CRDS, Collection, EVENTS, LEASES, List, NAMESPACES,
    OPENAPI, Object, SECRETS, SERVICE_ACCOUNTS,
};
pub use error::{Error, unless_forbidden};
pub use watch::Change;

use super::{Connection, login};
pub use crate::engine::View;
use crate::schema::intercept::FIELD_MANAGER;
use address::encode;

const TIMEOUT: Duration = Duration::from_secs(30);

/// A connection to one API server. Clones share the connection.
#[derive(Clone)]
pub struct Api {
    client: kube::Client,
    url: Arc<str>,
}

type Built = Result<hyper::Request<Vec<u8>>, kube::core::request::Error>;

impl Api {
    pub async fn new(connection: &Connection) -> anyhow::Result<Self> {
        let (client, url) = login::client(connection).await?;
        Ok(Self { client, url: url.into() })
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// The namespace of the kubeconfig's context.
    pub fn default_namespace(&self) -> &str {
        self.client.default_namespace()
    }

    /// Every API group with its resources, the core group first.
    pub async fn discover(&self) -> Result<Vec<APIGroupDiscovery>, Error> {
        let core = within_time(self.client.list_core_api_versions_aggregated()).await?;
        let named = within_time(self.client.list_api_groups_aggregated()).await?;
        Ok([core.items, named.items].concat())
    }

    /// The API server's version, such as `v1.34.2-eks-1`.
    pub async fn version(&self) -> Result<String, Error> {
        Ok(within_time(self.client.apiserver_version()).await?.git_version)
    }

    /// What this manager's patch would store, as JSON text. A server-side apply is forced. Nothing is changed.
    pub async fn dry_run(&self, object: &Object<'_>, manager: &str, patch: &Patch<Value>) -> Result<String, Error> {
        let params = PatchParams { force: matches!(patch, Patch::Apply(_)), ..PatchParams::apply(manager).dry_run() };
        self.send(object.collection.request().patch(object.name, &params, patch)).await
    }

    /// The object as JSON text, if it exists. The future borrows nothing, so it can be spawned.
    pub fn read(&self, object: &Object<'_>, view: View) -> impl Future<Output = Result<Option<String>, Error>> + use<> {
        let (request, name, params) = (object.collection.request(), object.name, GetParams::default());
        let request = match view {
            View::Whole => request.get(name, &params),
            View::Metadata => request.get_metadata(name, &params),
        };
        let api = self.clone();
        async move { unless_absent(api.send(request).await) }
    }

    /// The OpenAPI document of one built-in API version, which every user may read.
    pub fn openapi(&self, group: &str, version: &str) -> impl Future<Output = Result<Option<String>, Error>> + use<> {
        let root = if group.is_empty() { "api".into() } else { format!("apis/{}", encode(group)) };
        let request = Request::new(format!("/openapi/v3/{root}")).get(version, &GetParams::default());
        let api = self.clone();
        async move { unless_absent(api.send(request).await) }
    }

    pub async fn get<T: DeserializeOwned>(&self, object: &Object<'_>) -> Result<Option<T>, Error> {
        self.read(object, View::Whole).await?.as_deref().map(parse).transpose()
    }

    /// How many objects there are.
    pub async fn count(&self, collection: Collection<'_>) -> Result<u64, Error> {
        let first = self.first_of(collection).await?;
        let listed = first["items"].as_array().map_or(0, Vec::len) as u64;
        Ok(listed + first["metadata"]["remainingItemCount"].as_u64().unwrap_or_default())
    }

    /// A list with the metadata of one object at most.
    async fn first_of(&self, collection: Collection<'_>) -> Result<Value, Error> {
        parse(&self.send(collection.request().list_metadata(&ListParams::default().limit(1))).await?)
    }

    pub async fn post<T: Body>(&self, collection: Collection<'_>, value: &T) -> Result<T, Error> {
        parse(&self.send(collection.request().create(&write_params(), to_json(value)?)).await?)
    }

    /// Creates the object by server-side apply, because RBAC cannot limit a POST to one name. If two managers create
    /// the object at the same time with different content, the second manager gets a conflict.
    pub async fn create<T: Body>(&self, object: &Object<'_>, manager: &str, value: &T) -> Result<T, Error> {
        let params = PatchParams::apply(manager);
        parse(&self.send(object.collection.request().patch(object.name, &params, &Patch::Apply(value))).await?)
    }

    /// Replaces the object. It conflicts unless the value's resourceVersion is the current one.
    pub async fn put<T: Body>(&self, object: &Object<'_>, value: &T) -> Result<T, Error> {
        let request = object.collection.request().replace(object.name, &write_params(), to_json(value)?);
        parse(&self.send(request).await?)
    }

    pub async fn delete(&self, object: &Object<'_>) -> Result<(), Error> {
        let request = object.collection.request().delete(object.name, &DeleteParams::default());
        unless_absent(self.send(request).await).map(drop)
    }

    /// Deletes the objects that this label selector matches.
    pub async fn delete_matching(&self, collection: Collection<'_>, labels: &str) -> Result<(), Error> {
        let matching = ListParams::default().labels(labels);
        self.send(collection.request().delete_collection(&DeleteParams::default(), &matching)).await.map(drop)
    }

    /// Applies `patch` as a JSON patch if it is a list, and otherwise as a merge patch.
    pub async fn patch(&self, object: &Object<'_>, patch: &impl Serialize) -> Result<(), Error> {
        let (params, patch) =
            (PatchParams::apply(FIELD_MANAGER), serde_json::to_value(patch).map_err(|_| Error::Garbled)?);
        let mut request = object.collection.request().patch(object.name, &params, &Patch::Merge(&patch))?;
        if patch.is_array() {
            request.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json-patch+json"));
        }
        self.send(Ok(request)).await.map(drop)
    }

    async fn send(&self, request: Built) -> Result<String, Error> {
        within_time(self.client.request_text(request?)).await
    }
}

async fn within_time<T>(call: impl Future<Output = kube::Result<T>>) -> Result<T, Error> {
    Ok(tokio::time::timeout(TIMEOUT, call).await.map_err(|_| Error::TimedOut(TIMEOUT))??)
}

fn write_params() -> PostParams {
    PostParams { dry_run: false, field_manager: Some(FIELD_MANAGER.into()) }
}

/// What can be sent to the API server, and read back from its answer.
pub trait Body: Serialize + DeserializeOwned {}

impl<T: Serialize + DeserializeOwned> Body for T {}

fn to_json(value: &impl Serialize) -> Result<Vec<u8>, Error> {
    serde_json::to_vec(value).map_err(|_| Error::Garbled)
}

fn parse<T: DeserializeOwned>(text: &str) -> Result<T, Error> {
    serde_json::from_str(text).map_err(|_| Error::Garbled)
}

fn unless_absent(outcome: Result<String, Error>) -> Result<Option<String>, Error> {
    match outcome {
        Err(error) if error.code() == Some(404) => Ok(None),
        outcome => outcome.map(Some),
    }
}
