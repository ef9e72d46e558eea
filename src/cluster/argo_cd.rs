//! Reads the settings of the cluster's Argo CDs, in whichever namespaces they are.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use futures_util::StreamExt;
use kube::api::ListParams;
use tokio::time::{sleep, timeout};

use super::api::{Api, Collection, Error, View};
use super::retry::Failures;
use crate::rules::ArgoCd;
use crate::state::State;

pub const CONFIG_MAPS: Collection<'_> = Collection::new("", "v1", "configmaps");
const NAME: &str = "argocd-cm";
/// Argo CD does not see a ConfigMap without it.
const LABEL: &str = "app.kubernetes.io/part-of=argocd";
/// Each may be a megabyte.
const PAGE_SIZE: u32 = 10;
/// Only in case the watch misses something: before Kubernetes 1.31 this list reads every ConfigMap from etcd.
const INTERVAL: Duration = Duration::from_mins(10);
const SHORTEST_INTERVAL: Duration = Duration::from_secs(1);

/// Nothing is known if we may not look.
pub async fn read(api: &Api) -> Result<ArgoCd, Error> {
    let mut argo_cd = ArgoCd::default();
    let params = ListParams::default().fields(&format!("metadata.name={NAME}")).labels(LABEL).limit(PAGE_SIZE);
    match api.list(CONFIG_MAPS, View::Whole, params, |config_map| argo_cd.learn(config_map)).await {
        Err(error) if error.code() != Some(403) => Err(error),
        _ => Ok(argo_cd),
    }
}

/// Reads them once now, and again whenever they change.
pub async fn follow(api: &Api, state: &Arc<State>) -> Arc<ArcSwap<ArgoCd>> {
    let mut failures = Failures::new("argocd-cm", state);
    let known = Arc::new(ArcSwap::from_pointee(failures.note(read(api).await).unwrap_or_default()));
    let mut changes = api.changes(&CONFIG_MAPS.named(NAME)).ready_chunks(1024);
    let (api, shared, tasks, state) = (api.clone(), known.clone(), &state.tasks, state.clone());
    tasks.spawn("argocd-cm", async move {
        loop {
            sleep(SHORTEST_INTERVAL).await;
            _ = timeout(failures.pause_or(INTERVAL), changes.next()).await;
            if let Some(current) = failures.note(read(&api).await)
                && current != **shared.load()
            {
                shared.store(Arc::new(current));
                state.changed.notify_one();
            }
        }
    });
    known
}
