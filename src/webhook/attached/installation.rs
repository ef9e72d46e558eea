//! The chart's own objects, which own all that the server creates.

use anyhow::Context;
use k8s_openapi::Resource;
use k8s_openapi::api::rbac::v1::ClusterRole;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;

use crate::cluster::api::{Api, CLUSTER_ROLES, LEASES, Object};

/// The name and the namespace of this installation. The Service, the Lease and the ClusterRole all have this name.
#[derive(Debug, Clone)]
pub struct Installation {
    pub name: String,
    pub namespace: String,
    /// Distinguishes this process from other replicas, and from an earlier run of the same pod.
    pub replica: String,
    /// The ClusterRole that lets us read every custom resource. We maintain this role whenever we have the right to
    /// write it.
    pub read_role: Option<String>,
}

impl Installation {
    /// The DNS name of our Service.
    pub fn host(&self) -> String {
        format!("{}.{}.svc", self.name, self.namespace)
    }

    pub fn lease(&self) -> Object<'_> {
        LEASES.within(&self.namespace).named(&self.name)
    }

    /// Whatever we create is owned by the chart's ClusterRole, and is garbage-collected when that ClusterRole is
    /// deleted.
    pub async fn owner_references(&self, api: &Api) -> anyhow::Result<Vec<OwnerReference>> {
        owned_by_role(api, &self.name).await
    }
}

/// The owner references for an object that must be deleted together with the ClusterRole of this name.
pub async fn owned_by_role(api: &Api, name: &str) -> anyhow::Result<Vec<OwnerReference>> {
    let role: Option<ClusterRole> = api.get(&CLUSTER_ROLES.named(name)).await?;
    let role = role.with_context(|| format!("the ClusterRole {name} does not exist"))?;
    Ok(vec![OwnerReference {
        api_version: ClusterRole::API_VERSION.into(),
        kind: ClusterRole::KIND.into(),
        name: name.into(),
        uid: role.metadata.uid.unwrap_or_default(),
        ..OwnerReference::default()
    }])
}
