//! What the rules may want to know of the rest of the cluster while a scan judges an object.

use super::{Observer, page, tolerate};
use crate::bundle::Bundle;
use crate::cluster::api::{Api, CRDS, Collection, Error, NAMESPACES, SERVICE_ACCOUNTS, View};
use crate::cluster::{argo_cd, schemas};
use crate::schema::Detail;

const AUTOSCALERS: Collection<'_> = Collection::new("autoscaling", "v2", "horizontalpodautoscalers");

/// Loads the schemas, Argo CD's settings, namespaces, ServiceAccounts and autoscalers. The last are read only in these
/// namespaces, or in all if there are none.
pub(super) async fn load(api: &Api, namespaces: &[String], observer: &mut impl Observer) -> Result<Bundle, Error> {
    let mut world = Bundle::default();
    let loaded = schemas::load(api, Detail::Fields).await.map(|catalog| world.catalog = catalog);
    if !tolerate(loaded, CRDS, observer)? {
        observer.falls_short("the CRDs could not be listed, so no custom resource was looked at");
    }
    world.builtins = schemas::all_builtin(api).await;
    let read = argo_cd::read(api).await.map(|argo_cd| world.argo_cd = argo_cd.into());
    tolerate(read, argo_cd::CONFIG_MAPS, observer)?;

    let listed = api.list(NAMESPACES, View::Metadata, page(), |namespace| {
        world.namespaces.insert(namespace.name().to_owned());
    });
    world.has_all_namespaces = tolerate(listed.await, NAMESPACES, observer)?;

    let listed = api.list(SERVICE_ACCOUNTS, View::Metadata, page(), |account| {
        world.add_service_account(account.name(), account.namespace());
    });
    tolerate(listed.await, SERVICE_ACCOUNTS, observer)?;

    let everywhere = [String::new()];
    for namespace in if namespaces.is_empty() { &everywhere } else { namespaces } {
        let listed = api.list(AUTOSCALERS.within(namespace), View::Whole, page(), |autoscaler| {
            world.add_autoscaler("HorizontalPodAutoscaler", autoscaler, autoscaler.namespace());
        });
        tolerate(listed.await, AUTOSCALERS, observer)?;
    }
    Ok(world)
}
