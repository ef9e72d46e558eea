//! Finds the cluster that each Application deploys to, and explains the Application with that cluster's objects.

use std::collections::BTreeMap;

use anyhow::Context;

use super::explained::Report;
use super::reader::ClusterReader;
use super::session::Session;
use super::{Asker, UNREADABLE_HUB, argo_cd};
use crate::cluster::Api;
use crate::cluster::api::{Error, unless_forbidden};
use crate::cluster::hub::{Destination, Hub};
use crate::gitops::{Application, DeployedBy};
use crate::json::Json;
use crate::text::without_credentials;

/// How many of an Application's objects are looked for, to learn whether it deploys to this cluster.
const MAX_PROBES: usize = 5;

pub async fn explain(asker: &Asker<'_>, home: &ClusterReader, asked: &[Application<'_>]) -> anyhow::Result<Report> {
    let hub = Hub::load(&home.api, asker.namespace, asked).await.context(UNREADABLE_HUB)?;
    let mut report = Report::default();
    report.summary.unreadable.extend(hub.unreadable());
    let (all, mut by_destination) = (hub.applications(), BTreeMap::<_, Vec<_>>::new());
    for application in asked {
        by_destination.entry(hub.destination(*application)).or_default().push(*application);
    }
    for (destination, applications) in by_destination {
        let remote = match connect(asker, home, destination, &applications, &mut report).await {
            Ok(remote) => remote,
            Err(error) => {
                for application in applications {
                    report.add_all(argo_cd::own_findings(application));
                    let reason =
                        format!("the Application {} deploys to another cluster: {error:#}", application.name());
                    report.add_cluster_error(without_credentials(&reason));
                    report.summary.unexamined += application.listings().count();
                }
                continue;
            }
        };
        let neighbours = all.iter().map(Application).filter(|it| hub.destination(*it) == destination);
        let session = Session::new(remote.as_ref().unwrap_or(home), asker.policy, &hub, neighbours);
        for application in applications {
            report.append(argo_cd::explain(&session, application, asker.render).await);
        }
    }
    Ok(report)
}

/// Connects to the destination cluster. `None` if the destination is the home cluster.
async fn connect(
    asker: &Asker<'_>,
    home: &ClusterReader,
    destination: Destination<'_>,
    applications: &[Application<'_>],
    report: &mut Report,
) -> anyhow::Result<Option<ClusterReader>> {
    if asker.destination_context.is_some() {
        return asker.destination().await;
    }
    let Destination::Remote { name, server } = destination else { return Ok(None) };
    if server.is_empty()
        && let Some(application) = applications.first()
        && has_objects_here(home, *application).await?
    {
        return Ok(None);
    }
    let (contexts, cluster) = (asker.connection.contexts()?, if name.is_empty() { server } else { name });
    let context = destination
        .among(&contexts)
        .with_context(|| format!("the kubeconfig has no context for {cluster}: give --destination-context"))?;
    let connect =
        async { anyhow::Ok(ClusterReader::new(Api::new(&asker.connection.with_context(&context.name)).await?).await?) };
    let reader = connect.await.with_context(|| format!("cannot use the context {}", context.name))?;
    report.summary.notices.insert(
        without_credentials(&format!("The cluster {cluster} was read through the context {}.", context.name))
            .into_owned(),
    );
    Ok(Some(reader))
}

/// Whether the home cluster has objects with this Application's tracking label or annotation. Only a Secret says which
/// cluster a destination name stands for. For a user who may not read that Secret, these objects are the only evidence.
async fn has_objects_here(home: &ClusterReader, application: Application<'_>) -> Result<bool, Error> {
    for id in application.listings().take(MAX_PROBES).map(|listing| listing.object()) {
        let Some(text) = unless_forbidden(home.object(id).await)?.flatten() else { continue };
        let marked = Json::parse(&text).ok().and_then(|object| DeployedBy::of(&object, id.gvk, id.name));
        if marked.is_some_and(|it| it.kind == DeployedBy::APPLICATION && it.name == application.name()) {
            return Ok(true);
        }
    }
    Ok(false)
}
