//! Follows an object that is not healthy down to the cause, through the objects that it owns and their Events.

mod claim;
mod container;
mod pod;
mod references;
mod resource;
mod surroundings;
mod template;
mod trouble;
mod volumes;
mod workload;

use std::collections::HashSet;

use super::explained::{Explained, Report, out_of_sync};
use super::reader::ClusterReader;
use crate::cluster::api::Error;
use crate::engine::{Cause, Remedy, Subject};
use crate::gitops::deployers::is_hook;
use crate::gitops::{Application, DeployedBy};
use crate::object::ObjectRef;
use crate::schema::builtin;
pub use claim::WITH_ITS_POD;
pub use resource::{FOR_INGRESS, FOR_SERVICE};
use surroundings::Surroundings;
pub use surroundings::{DAEMON_SET, DEPLOYMENT, JOB, STATEFUL_SET};
use trouble::{Part, Trouble};

pub const END_RUNNING_SYNC: &str = "A running sync keeps its old revision. So after a fix in Git, end the sync with argocd app terminate-op, and sync again.";
pub const FOR_CIRCLE: &str = "If this object needs one of those objects, the sync can never end. In that case, make this object run later: remove its hook annotation, or give it a later phase or sync wave.";
const FOR_LATE_HOOK: &str = "A PostSync, post-install or post-upgrade hook runs only after everything else is healthy. If the object needs such a hook to become ready, give the hook the phase Sync.";
pub const NOT_ALL_READ: &str =
    "You have no right to read an object's pods, Events or other parts, so a cause may be missed";

/// What the deployer says of an object.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    /// The deployer reports no problem, so only a clear failure counts.
    Healthy,
    Doubted,
    /// The user has named the object, and no deployer reports a problem.
    Asked,

    /// The deployer waits for the object, so any warning about the object counts.
    Awaited,
}

/// Finds the causes of a stored object's bad state. `application` is the Application that deploys the object.
pub async fn explain(
    reader: &ClusterReader,
    subject: &Subject<'_>,
    standing: Standing,
    application: Option<Application<'_>>,
) -> Result<Report, Error> {
    let (surroundings, mut report) = (Surroundings::new(reader, subject.namespace), Report::default());
    // Flux's own Kustomization deploys itself, and its conditions have been read already.
    let is_own_deployer =
        subject.deployed_by() == DeployedBy::new(subject.gvk.kind, subject.namespace, subject.name).as_ref();
    if subject.object.is_being_deleted() || is_own_deployer {
        return Ok(report);
    }
    let mut troubles = follow(&surroundings, &Part::root(subject), standing).await?;
    // Most pods of one workload have the same trouble.
    let mut seen = HashSet::new();
    troubles.retain(|it| seen.insert((it.cause, it.remedy.words.clone(), it.missing.clone(), it.path.clone())));
    for trouble in troubles {
        let mut trouble = with_order(trouble, subject, application);
        if application.is_some_and(Application::is_syncing) {
            trouble = trouble.and_advising(END_RUNNING_SYNC);
        }
        let diagnosis = trouble.into_diagnosis();
        report.add(Explained { stops_sync: false, is_of_health: true, ..out_of_sync(subject, diagnosis) });
    }
    let may_have_status = reader.discovery.find(subject.gvk).is_some_and(|kind| kind.has_status);
    if matches!(standing, Standing::Asked | Standing::Awaited)
        && may_have_status
        && !builtin::is_group(subject.gvk.group)
        && subject.object["status"].is_empty()
    {
        report.summary.notices.insert(format!(
            "{} \"{}\" has no status. If you expect a status, check that the object's controller runs. The controller must watch this namespace, and have the right to update the status.",
            subject.gvk.kind, subject.name
        ));
    }
    surroundings.take_failures().into_iter().for_each(|failure| report.add_cluster_error(failure));
    if surroundings.is_partly_forbidden() {
        report.summary.skip(NOT_ALL_READ);
    }
    Ok(report)
}

async fn follow(around: &Surroundings<'_>, part: &Part<'_>, standing: Standing) -> Result<Vec<Trouble>, Error> {
    let troubles = match (part.gvk.group, part.gvk.kind) {
        ("apps", "Deployment") => workload::of_deployment(around, part).await?,
        ("apps", "ReplicaSet" | "StatefulSet" | "DaemonSet") => workload::of_set(around, part).await?,
        ("batch", "Job") => workload::of_job(around, part).await?,
        ("batch", "CronJob") => workload::of_cron_job(around, part).await?,
        ("", "Pod") => {
            let troubles = pod::troubles(around, part).await?;
            let is_doubted = matches!(standing, Standing::Doubted | Standing::Awaited);
            if troubles.is_empty() && is_doubted { Vec::from_iter(pod::of_expected_end(part)) } else { troubles }
        }
        ("", "PersistentVolumeClaim") => Vec::from_iter(claim::trouble(around, part, standing).await?),
        ("", "Service") | ("networking.k8s.io", "Ingress") => {
            Vec::from_iter(resource::of_address(around, part, standing).await?)
        }
        _ => of_other_kind(around, part, standing).await?,
    };
    if troubles.is_empty() && standing == Standing::Awaited {
        return Ok(Vec::from_iter(resource::latest_warning(around, part).await?));
    }
    Ok(troubles)
}

/// The troubles of any other kind. An operator's object often says only that it is not ready, and one of the objects
/// that it owns has the cause.
async fn of_other_kind(around: &Surroundings<'_>, part: &Part<'_>, standing: Standing) -> Result<Vec<Trouble>, Error> {
    let own = resource::of_status(part, standing);
    let mut troubles = Vec::new();
    if own.is_some() || standing == Standing::Awaited {
        for kind in around.kinds_owned_by(part) {
            for text in around.noting_failure(kind, around.owned(kind, part).await) {
                let object = surroundings::parsed(&text)?;
                troubles.extend(Box::pin(follow(around, &part.child(kind, &object), Standing::Healthy)).await?);
            }
        }
    }
    match own {
        Some(own) if troubles.is_empty() => {
            let own = resource::with_warning(around, part, own).await?;
            Ok(vec![resource::with_missing(around, part, own).await?])
        }
        _ => Ok(troubles),
    }
}

/// Adds advice on the order of a sync. A missing object may be in Git, but be applied after the object that needs it.
fn with_order(trouble: Trouble, subject: &Subject<'_>, application: Option<Application<'_>>) -> Trouble {
    let Some((kind, name)) = &trouble.missing else {
        let may_wait = matches!(trouble.cause, Cause::Waiting | Cause::Crashing | Cause::NotReady);
        return match application.filter(|_| may_wait).and_then(later_steps) {
            Some(later) => {
                Trouble { message: format!("{} {later}", trouble.message), ..trouble }.and_advising(FOR_CIRCLE)
            }
            None if trouble.cause == Cause::NotReady
                && !is_hook(subject.object)
                && application.is_some_and(Application::is_syncing) =>
            {
                trouble.and_advising(FOR_LATE_HOOK)
            }
            None => trouble,
        };
    };
    let is_it =
        |it: ObjectRef<'_>| it.gvk.kind == kind && it.name == name && ["", subject.namespace].contains(&it.namespace);
    let comes_later = application.is_some_and(|application| application.unreached().any(is_it));
    if !comes_later {
        let is_helm_hook = is_hook(subject.object) && application.is_none();
        let order = "A pre-install or pre-upgrade hook runs before the chart's other objects are applied. If the chart has \
                     the missing object, make that object a hook too, with a lower helm.sh/hook-weight.";
        let circle = "If a PostSync or post-install hook creates the object, that hook never runs, because it waits until everything else is healthy. Make the hook a PreSync or pre-install hook.";
        return match (is_helm_hook, application.is_some_and(Application::is_syncing)) {
            (true, _) => trouble.and_advising(order),
            (_, true) if ["Secret", "ConfigMap"].contains(&&**kind) => trouble.and_advising(circle),
            _ => trouble,
        };
    }
    let remedy = if is_hook(subject.object) {
        "Run the hook after the object that it needs: give the hook argocd.argoproj.io/hook: Sync, and a higher \
         argocd.argoproj.io/sync-wave than that object. If other objects must wait for the hook, give those objects an even higher wave."
    } else {
        "Give the missing object the same argocd.argoproj.io/sync-wave as the object that needs it, or a lower wave."
    };
    let message = format!("{} The missing object is in Git, but the sync applies it only later.", trouble.message);
    Trouble { cause: Cause::AppliedTooLate, message, remedy: Remedy::new(remedy), ..trouble }
}

/// The sentence that names the Services, workloads and custom resources that the sync has not reached yet. The object
/// that the sync waits for may need one of them.
pub fn later_steps(application: Application<'_>) -> Option<String> {
    let may_serve = |id: &ObjectRef<'_>| {
        ["Service", "Deployment", "StatefulSet"].contains(&id.gvk.kind) || !builtin::is_group(id.gvk.group)
    };
    let named: Vec<_> = application
        .unreached()
        .filter(may_serve)
        .take(4)
        .map(|id| format!("{} \"{}\"", id.gvk.kind, id.name))
        .collect();
    (!named.is_empty()).then(|| format!("The sync applies these only later: {}.", named.join(", ")))
}
