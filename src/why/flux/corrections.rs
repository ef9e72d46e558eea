//! Finds the objects that a Kustomization corrects again and again. Only the Kustomization's Events show those
//! corrections.

use std::collections::HashMap;

use crate::cluster::api::{EVENTS, Error, View, unless_forbidden};
use crate::gitops::FluxObject;
use crate::json::Json;
use crate::object::ObjectRef;
use crate::why::reader::ClusterReader;

const PAGE_SIZE: u32 = 500;

/// How Flux names an object in its messages.
pub fn name_of(ObjectRef { gvk, namespace, name }: ObjectRef<'_>) -> String {
    format!("{}/{namespace}{}{name}", gvk.kind, if namespace.is_empty() { "" } else { "/" })
}

/// How often Flux has configured or created each object since the manifests last changed.
pub async fn count(home: &ClusterReader, owner: FluxObject<'_>) -> Result<HashMap<String, u64>, Error> {
    let latest = owner.0["status"]["history"].items().first();
    let unchanged_since = latest.map_or("", |it| it["firstReconciled"].text());
    let mut counts = HashMap::new();
    let count = |event: &Json<'_>| {
        // Before Flux 2.7 there is no history, so we compare revisions instead.
        let revision = event.annotations()["kustomize.toolkit.fluxcd.io/revision"].text();
        let is_recent = if latest.is_some() {
            event["lastTimestamp"].text() > unchanged_since
        } else {
            revision == owner.0["status"]["lastAppliedRevision"].text()
        };
        let times = if let Json::Number(times) = &event["count"] { times.as_u64().unwrap_or(1) } else { 1 };
        for line in event["message"].text().lines().filter(|_| is_recent) {
            if let Some(object) = line.strip_suffix(" configured").or(line.strip_suffix(" created")) {
                *counts.entry(object.to_owned()).or_default() += times;
            }
        }
    };
    if !owner.is_helm_release() {
        let of_owner = format!("involvedObject.uid={}", owner.0["metadata"]["uid"].text());
        let events = EVENTS.within(owner.0.namespace()).in_pages_of(PAGE_SIZE, View::Whole);
        unless_forbidden(home.api.list(events.matching(&of_owner, ""), count).await)?;
    }
    Ok(counts)
}
