//! What the rules may want to know of the rest of the cluster while a scan judges an object.

use super::{Observer, page, tolerate};
use crate::cluster::api::{Api, CRDS, Collection, Error, NAMESPACES, SERVICE_ACCOUNTS, View};
use crate::cluster::schemas;
use crate::json::Json;
use crate::rules::Bundle;
use crate::schema::Detail;

const AUTOSCALERS: Collection<'_> = Collection::new("autoscaling", "v2", "horizontalpodautoscalers");

/// Loads the schemas, namespaces, ServiceAccounts and autoscalers. The last are read only in these
/// namespaces, or in all if there are none.
pub(super) async fn load(api: &Api, namespaces: &[String], observer: &mut impl Observer) -> Result<Bundle, Error> {
    let mut world = Bundle::default();
    if !tolerate(schemas::load(api, Detail::Fields).await.map(|catalog| world.catalog = catalog), CRDS, observer)? {
        observer.falls_short("the CRDs could not be listed, so no custom resource was looked at");
    }
    world.builtins = schemas::all_builtin(api).await;

    let add_namespace = |it: &Json<'_>| _ = world.namespaces.insert(it["metadata"]["name"].text().to_owned());
    let listed = api.list(NAMESPACES, View::Metadata, page(), add_namespace).await;
    world.has_all_namespaces = tolerate(listed, NAMESPACES, observer)?;

    let add_account =
        |it: &Json<'_>| world.add_service_account(it["metadata"]["name"].text(), it["metadata"]["namespace"].text());
    tolerate(api.list(SERVICE_ACCOUNTS, View::Metadata, page(), add_account).await, SERVICE_ACCOUNTS, observer)?;

    for namespace in namespaces.iter().map(String::as_str).chain(namespaces.is_empty().then_some("")) {
        let add_autoscaler =
            |it: &Json<'_>| world.add_autoscaler("HorizontalPodAutoscaler", it, it["metadata"]["namespace"].text());
        tolerate(
            api.list(AUTOSCALERS.within(namespace), View::Whole, page(), add_autoscaler).await,
            AUTOSCALERS,
            observer,
        )?;
    }
    Ok(world)
}
