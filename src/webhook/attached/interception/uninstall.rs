//! Restores the CRDs if prunesafe is uninstalled right after interception has been switched off.
//!
//! The chart has its `post-delete` Job only while it intercepts a group. After an upgrade or a rollback has ended
//! interception, the server has to restore the CRDs. But the kubelet takes up to a minute to deliver the new
//! configuration to the server. So the server reads the chart's ConfigMap itself, and delays the deletion of the
//! chart's objects until the CRDs are restored.

use k8s_openapi::api::core::v1::ConfigMap;

use super::{grants, restore_all};
use crate::cluster::api::{Api, CLUSTER_ROLE_BINDINGS, CLUSTER_ROLES, CONFIG_MAPS, Error, SERVICE_ACCOUNTS};
use crate::config::Config;
use crate::engine::{Interest, Operations};
use crate::webhook::admission::{Access, Call, Request};
use crate::webhook::attached::{Cluster, Installation};

/// A label that each of the chart's objects has.
pub const OWN_LABEL: &str = "app.kubernetes.io/name";
/// The timeout of the `-uninstall` webhook entry. It is long because restoring lists every CRD.
pub const TIMEOUT_SECONDS: i32 = 10;

/// What the chart's ConfigMap says at this moment.
pub enum ChartState {
    /// The chart intercepts a group. Also used if we cannot tell, so that the configuration file decides.
    Intercepting,
    NotIntercepting,
    /// An uninstall is under way.
    Gone,
}

pub async fn chart_state(api: &Api, installation: &Installation) -> Result<ChartState, Error> {
    let object = CONFIG_MAPS.within(&installation.namespace).named(&installation.name);
    let text = match api.get::<ConfigMap>(&object).await {
        Ok(Some(config_map)) => config_map.data.and_then(|mut data| data.remove("config.yaml")),
        Ok(None) => return Ok(ChartState::Gone),
        // The server runs without the chart.
        Err(error) if error.code() == Some(403) => None,
        Err(error) => return Err(error),
    };
    let has_ended =
        text.is_some_and(|text| Config::parse(text.as_bytes()).is_ok_and(|it| it.intercepted_groups.is_empty()));
    Ok(if has_ended { ChartState::NotIntercepting } else { ChartState::Intercepting })
}

/// The deletions that would take away what the server needs for restoring the CRDs.
pub fn interests() -> Vec<Interest> {
    let of_rights =
        [CONFIG_MAPS, SERVICE_ACCOUNTS, CLUSTER_ROLES, CLUSTER_ROLE_BINDINGS].map(|it| (it.group, it.plural));
    let resources = [("", "services"), ("apps", "deployments")].into_iter().chain(of_rights);
    resources.map(|(group, resource)| Interest::new(group, resource).on(Operations::Delete)).collect()
}

/// If the request deletes one of the chart's objects after interception has ended, this blocks until the CRDs are restored.
pub fn restore_first(cluster: &Cluster, call: &Call, request: &Request<'_>) {
    let Some(installation) = &cluster.installation else { return };
    let is_own = request.write.is_deletion && request.object.labels()[OWN_LABEL].text() == installation.name;
    if !is_own || request.dry_run || call.access != Access::Full {
        return;
    }
    let (api, installation) = (cluster.api.clone(), installation.clone());
    // Argo CD deletes all objects at once, and their reviews share the work.
    let restoring = cluster.reads.fresh("uninstall", call.arrived, async move {
        if let Err(error) = restore_if_ended(&api, &installation).await {
            tracing::error!(error = format!("{error:#}"), "could not restore the CRDs: run `prunesafe restore-crds`");
        }
        Ok(())
    });
    _ = tokio::task::block_in_place(|| tokio::runtime::Handle::current().block_on(restoring));
}

async fn restore_if_ended(api: &Api, installation: &Installation) -> anyhow::Result<()> {
    if matches!(chart_state(api, installation).await?, ChartState::NotIntercepting) {
        let restored = restore_all(api).await;
        grants::settle_owners(api, installation, false).await?;
        restored?;
    }
    Ok(())
}
