//! Everything that talks to the API server.

mod api;
pub mod certificate;
mod events;
pub mod interception;
mod lease;
mod lookup;
pub mod registration;
mod retry;
pub mod scan;
pub mod schemas;

use std::sync::Arc;

pub use api::Api;
pub use lookup::Cluster;

use crate::state::State;

/// Where the chart put us. The Service, the Lease and the ClusterRole all have this name.
#[derive(Debug, Clone)]
pub struct Installation {
    pub name: String,
    pub namespace: String,
    /// Tells this process from other replicas, and from an earlier run of the same pod.
    pub replica: String,
}

impl Installation {
    /// Whatever we create is owned by the chart's ClusterRole, and is collected when that goes.
    async fn owner_references(&self, api: &Api) -> anyhow::Result<serde_json::Value> {
        let role = api.get(&api::CLUSTER_ROLES.named(&self.name)).await?;
        let role = role.ok_or_else(|| anyhow::anyhow!("the ClusterRole {} does not exist", self.name))?;
        Ok(serde_json::json!([{
            "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "name": self.name, "uid": role["metadata"]["uid"],
        }]))
    }
}

/// Starts watching CRDs, and returns once all are known.
pub async fn connect(api: Api, state: Arc<State>) -> Arc<Cluster> {
    let schemas = schemas::Schemas::watch(&api, state.clone()).await;
    Arc::new(Cluster::new(api.clone(), schemas, events::Events::start(api, state)))
}
