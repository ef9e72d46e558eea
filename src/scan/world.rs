//! What the rules may want to know of the rest of the cluster while a scan checks an object.

use std::sync::Arc;

use super::{PAGE_SIZE, Scanner};
use crate::bundle::Bundle;
use crate::cluster::api::{AUTOSCALERS, CONFIG_MAPS, CRDS, Error, NAMESPACES, OPENAPI, SERVICE_ACCOUNTS, View};
use crate::cluster::hub::{APPLICATIONS, Destination, Hub};
use crate::cluster::{reads, schemas};
use crate::gitops::Application;
use crate::schema::Detail;

impl Scanner<'_> {
    pub(super) async fn load_world(&mut self) -> Result<Bundle, Error> {
        let (api, mut world) = (self.api, Bundle::default());
        if !self
            .tolerate(schemas::load(api, Detail::FieldsWhenNeeded).await.map(|catalog| world.catalog = catalog), CRDS)
            .await?
        {
            self.mark_incomplete("the CRDs could not be listed, so no custom resource was checked");
        }
        let (builtins, outcome) = schemas::all_builtin(api).await;
        world.builtins = builtins;
        self.tolerate(outcome, OPENAPI).await?;
        self.tolerate(reads::argo_cd(api).await.map(|argo_cd| world.argo_cd = argo_cd.into()), CONFIG_MAPS).await?;
        let [namespaces, accounts] = [NAMESPACES, SERVICE_ACCOUNTS].map(|it| it.in_pages_of(PAGE_SIZE, View::Metadata));
        let listed = api.list(namespaces, |it| _ = world.namespaces.insert(it.name().into()));
        world.has_all_namespaces = self.tolerate(listed.await, NAMESPACES).await?;
        let listed = api.list(accounts, |it| world.add_service_account(it.name(), it.namespace()));
        self.tolerate(listed.await, SERVICE_ACCOUNTS).await?;
        for namespace in self.scopes(true) {
            let listed = api.list(AUTOSCALERS.within(&namespace).in_pages_of(PAGE_SIZE, View::Whole), |autoscaler| {
                world.add_autoscaler("HorizontalPodAutoscaler", autoscaler, autoscaler.namespace());
            });
            self.tolerate(listed.await, AUTOSCALERS).await?;
        }
        let hub = Hub::load(api, api.default_namespace(), &[]).await;
        self.report.summary.unreadable.extend(hub.iter().flat_map(Hub::unreadable));
        let asked = format!("{APPLICATIONS} or Argo CD's settings");
        self.tolerate(hub.map(|hub| learn_ignored(&hub, &mut world)), asked).await?;
        Ok(world)
    }
}

/// Notes what Argo CD ignores in each object that it deploys to this cluster.
fn learn_ignored(hub: &Hub, world: &mut Bundle) {
    for application in hub.applications().iter().map(Application) {
        let entries: Arc<str> = hub.settings_of(application).ignored_in(application).into();
        if hub.destination(application) == Destination::Local && &*entries != "[]" {
            let keys = application.listings().map(|listing| listing.object().key().map(String::from));
            world.ignore_differences.extend(keys.map(|key| (key, entries.clone())));
        }
    }
}
