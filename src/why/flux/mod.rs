//! A Flux Kustomization or HelmRelease: what its conditions say, and then each of its objects.

mod conditions;
mod corrections;
mod refused;
mod workloads;

use std::collections::HashMap;
use std::sync::Arc;

use super::health::NOT_ALL_READ;
use super::reader::ClusterReader;
use super::session::Session;
use super::target::{Source, Target};
use super::{awaited, repository, whole_object};
use crate::cluster::api::unless_forbidden;
use crate::engine::{Cause, Origin, Remedy, Subject};
use crate::gitops::FluxObject;
use crate::inputs::Render;
use crate::json::Json;
use crate::object::{Gvk, ObjectRef};
use crate::why::explained::{Report, out_of_sync};

/// Explains a Flux object. `home` is the cluster that has the object, and `session` reads the cluster that it deploys to.
pub async fn explain(
    home: &ClusterReader,
    session: &Session<'_>,
    owner: FluxObject<'_>,
    render: Option<Render<'_>>,
) -> Report {
    let mut report = Report::default();
    let named = format!("the {} {}", owner.kind(), owner.0.name());
    let release = if owner.is_helm_release() {
        let (namespace, name) = owner.release();
        let release = session.reader.release(namespace, &name).await;
        match &release {
            Err(error) => report
                .add_unexamined(format!("cannot read the Helm release {namespace}/{name}: {}", error.without_values())),
            Ok(None) if owner.is_ready() => {
                report.add_unexamined(format!("there is no deployed Helm release {namespace}/{name}"))
            }
            Ok(_) => {}
        }
        release.unwrap_or_default().unwrap_or_default()
    } else {
        Arc::default()
    };
    let manifests: Vec<_> = release.manifests.iter().filter_map(|text| Json::parse(text).ok()).collect();
    let inventory: Vec<_> = owner.inventory().filter(|_| manifests.is_empty()).collect();
    let released = manifests.iter().map(|manifest| {
        let namespace = if manifest.namespace().is_empty() { &release.namespace } else { manifest.namespace() };
        (ObjectRef { gvk: Gvk::of(manifest), namespace, name: manifest.name() }, Some(manifest))
    });
    let mut objects: Vec<_> = released.chain(inventory.iter().map(|entry| (entry.object(), None))).collect();
    let mut labelled = Vec::new();
    if objects.is_empty() && owner.is_helm_release() && !owner.is_ready() {
        match unless_forbidden(workloads::of_first_install(session.reader, owner).await) {
            Ok(Some(workloads)) => labelled = workloads,
            Ok(None) => report.summary.skip(NOT_ALL_READ),
            Err(error) => {
                report.add_cluster_error(format!("cannot list the workloads of {named}: {}", error.without_values()))
            }
        }
    }
    objects.extend(
        labelled.iter().map(|(gvk, name)| (ObjectRef { gvk: *gvk, namespace: owner.target_namespace(), name }, None)),
    );

    let known: Vec<_> = objects.iter().map(|(id, _)| *id).collect();
    let finder = refused::Finder { owner, discovery: &session.reader.discovery, known: &known };
    let refusals = finder.refusals();
    if refusals.is_empty() {
        match conditions::findings(home, &finder).await {
            Ok(findings) => report.add_all(findings),
            Err(error) => {
                report.add_cluster_error(format!("cannot read what {named} waits for: {}", error.without_values()))
            }
        }
    }
    objects.extend(refusals.iter().filter(|(id, _)| !known.contains(id)).map(|(id, _)| (*id, None)));
    let corrections = corrections::count(home, owner).await.unwrap_or_else(|error| {
        report.add_cluster_error(format!("cannot read the Events of {named}: {}", error.without_values()));
        HashMap::new()
    });
    let (mut of_objects, rendered) = repository::explain(session, owner.0, render, &refusals).await;
    let targets = objects.into_iter().filter(|(id, _)| !rendered.contains(*id)).map(|(id, manifest)| {
        let refusal = refusals.iter().find(|(refused, _)| *refused == id).map(|(_, words)| *words);
        let corrections = corrections.get(&corrections::name_of(id)).copied().unwrap_or_default();
        Target { id, source: Source::Flux { owner, manifest, refusal, corrections } }
    });
    of_objects.append(session.explain(targets).await);
    // These objects' manifests come from the outdated revision, which the release's own finding already reports.
    of_objects.retain(|finding| finding.cause != Some(Cause::OldVersion) || !owner.has_outdated_release());
    report.append(of_objects);
    if report.has_stopped_sync() {
        report.drop_unreached();
    }
    let subject = Subject::new(owner.0, Origin::Stored);
    if let Some(problem) = whole_object::stuck_deleting(&subject) {
        if !report.keep_obstacles_to_deletion() {
            report.add(out_of_sync(&subject, problem));
        }
        report.summary.notices.insert(format!("Flux is deleting {named}, and deletes its objects first."));
        return report;
    }
    awaited::look_behind(session.reader, &mut report, None).await;
    // If an object shows the cause, drop the finding that only says that Flux waits. Keep such a finding if its remedy
    // has a command, since that wait has another cause.
    if report.findings.iter().any(|finding| finding.is_of_health) {
        report.retain(|finding| {
            let is_own = finding.object() == [owner.kind(), subject.namespace, subject.name];
            !is_own || finding.cause != Some(Cause::Waiting) || finding.fix.steps().is_some_and(Remedy::has_command)
        });
    }
    add_notices(&mut report, owner, render.is_some());
    report
}

fn add_notices(report: &mut Report, owner: FluxObject<'_>, is_rendered: bool) {
    let (kind, name) = (owner.kind(), owner.0.name());
    if owner.0.condition("Ready").is_null() && !owner.is_suspended() {
        report
            .add_unexamined(format!("Flux has not looked at the {kind} {name} yet: check that Flux's controller runs"));
    } else if owner.0.condition("Stalled")["reason"].text() == "RetriesExceeded" {
        let command = format!("flux reconcile helmrelease {name} -n {} --reset", owner.0.namespace());
        report.summary.notices.insert(format!(
            "Flux has stopped retrying. If your fix changes neither the chart nor its values, run: {command}"
        ));
    } else if !owner.is_ready() && report.findings.is_empty() {
        report.summary.notices.insert(format!("Flux is still working on the {kind} {name}."));
    } else if !owner.is_helm_release() && report.findings.is_empty() && !is_rendered {
        let notice = "A Kustomization records no manifests. To compare its objects with Git, give --repo.";
        report.summary.notices.insert(notice.into());
    }
}
