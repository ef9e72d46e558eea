//! Reads the settings of the cluster's Argo CDs, in whichever namespaces they are.

use kube::api::ListParams;

use super::api::{Api, Collection, Error, View};
use crate::object::argo_cd::ArgoCd;

pub const CONFIG_MAPS: Collection<'_> = Collection::new("", "v1", "configmaps");
pub const NAME: &str = "argocd-cm";
/// Argo CD does not see a ConfigMap without it.
const LABEL: &str = "app.kubernetes.io/part-of=argocd";
/// Each may be a megabyte.
const PAGE_SIZE: u32 = 10;
/// Nothing is known if we may not look.
pub async fn read(api: &Api) -> Result<ArgoCd, Error> {
    let mut argo_cd = ArgoCd::default();
    let params = ListParams::default().fields(&format!("metadata.name={NAME}")).labels(LABEL).limit(PAGE_SIZE);
    match api.list(CONFIG_MAPS, View::Whole, params, |config_map| argo_cd.learn(config_map)).await {
        Err(error) if error.code() != Some(403) => Err(error),
        _ => Ok(argo_cd),
    }
}
