//! What the rules may want to know of the rest of the cluster while a scan judges an object.

use super::{Scanner, page};
use crate::bundle::Bundle;
use crate::cluster::api::{CRDS, Collection, Error, NAMESPACES, SERVICE_ACCOUNTS, View};
use crate::cluster::{argo_cd, schemas};
use crate::schema::Detail;

const AUTOSCALERS: Collection<'_> = Collection::new("autoscaling", "v2", "horizontalpodautoscalers");

impl Scanner<'_> {
    pub(super) async fn load_world(&mut self) -> Result<Bundle, Error> {
        let (api, mut world) = (self.api, Bundle::default());
        if !self.tolerate(schemas::load(api, Detail::Fields).await.map(|catalog| world.catalog = catalog), CRDS)? {
            self.report.falls_short("the CRDs could not be listed, so no custom resource was looked at");
        }
        world.builtins = schemas::all_builtin(api).await;
        self.tolerate(argo_cd::read(api).await.map(|argo_cd| world.argo_cd = argo_cd.into()), argo_cd::CONFIG_MAPS)?;
        let listed = api.list(NAMESPACES, View::Metadata, page(), |it| _ = world.namespaces.insert(it.name().into()));
        world.has_all_namespaces = self.tolerate(listed.await, NAMESPACES)?;
        let listed = api
            .list(SERVICE_ACCOUNTS, View::Metadata, page(), |it| world.add_service_account(it.name(), it.namespace()));
        self.tolerate(listed.await, SERVICE_ACCOUNTS)?;
        for namespace in self.scopes(true) {
            let listed = api.list(AUTOSCALERS.within(&namespace), View::Whole, page(), |autoscaler| {
                world.add_autoscaler("HorizontalPodAutoscaler", autoscaler, autoscaler.namespace());
            });
            self.tolerate(listed.await, AUTOSCALERS)?;
        }
        Ok(world)
    }
}
