//! The Helm releases that are deployed in a cluster.

use kube::api::ListParams;

use super::api::{Api, Collection, Error, View};
use crate::json::Json;
use crate::release::SECRET_TYPE;

pub const SECRETS: Collection<'_> = Collection::new("", "v1", "secrets");
/// Each may be a megabyte.
const PAGE_SIZE: u32 = 10;

/// Visits the Secret of each deployed release that this label selector also matches. It may be empty.
pub async fn each_deployed(
    api: &Api,
    namespace: &str,
    selector: &str,
    visit: impl FnMut(&Json<'_>),
) -> Result<(), Error> {
    let labels = format!("owner=helm,status=deployed,{selector}");
    let params = ListParams::default().fields(&format!("type={SECRET_TYPE}")).labels(labels.trim_end_matches(','));
    api.list(SECRETS.within(namespace), View::Whole, params.limit(PAGE_SIZE), visit).await.map(drop)
}
