//! Deployments, StatefulSets, DaemonSets and Jobs: whether they get their pods, and whether those pods are healthy.

use super::surroundings::{CLAIM, JOB, POD, Presence, REPLICA_SET, STATEFUL_SET, Surroundings, parsed};
use super::trouble::{Part, Trouble};
use super::{pod, references, template};
use crate::cluster::api::Error;
use crate::engine::{Cause, Diagnosis, Origin, Remedy, Subject};
use crate::gitops::deployers::is_hook;
use crate::json::Json;
use crate::object::labels::REVISION_HASH;
use crate::why::refusal;
use crate::why::words::repeated;

const REVISION: &str = "deployment.kubernetes.io/revision";
const DELETE_STUCK_POD: &str = "A StatefulSet does not replace a pod that is not ready. So after the fix, delete the old pod if it still exists. The pod's claims stay.";
const FOR_TERMINATING: &str = "If the pod stays after that time, start the kubelet on the pod's node again. Force the pod's deletion only if that node is certainly off. Otherwise two pods may write to one volume.";
const RUN_JOB_AGAIN: &str = "A Job's template cannot be changed, and a failed Job does not start again. So after the fix, delete the Job and apply it again.";

pub async fn of_deployment(around: &Surroundings<'_>, deployment: &Part<'_>) -> Result<Vec<Trouble>, Error> {
    let (object, wanted) = (deployment.object, deployment.count("spec", "replicas"));
    if object["status"]["observedGeneration"].is_null() || wanted == 0 {
        return Ok(Vec::new());
    }
    let is_updated = deployment.count("status", "updatedReplicas") >= wanted;
    if object["spec"]["paused"].is_true() && !is_updated {
        let remedy = Remedy::new("Find out why spec.paused was set. Then remove that field, or set it to false.");
        return Ok(vec![deployment.trouble(Cause::Suspended, "is paused, so its pods are not updated.", remedy)]);
    }
    let mut troubles = Vec::new();
    for text in around.owned(REPLICA_SET, deployment).await? {
        let set = parsed(&text)?;
        // Skip the pods of earlier revisions. They are being replaced, and this revision may fix their troubles.
        if set.annotations()[REVISION] == object.annotations()[REVISION] {
            troubles.extend(of_set(around, &deployment.child(REPLICA_SET, &set)).await?);
        }
    }
    let is_vague = |trouble: &Trouble| matches!(trouble.cause, Cause::NotReady | Cause::Crashing | Cause::Waiting);
    if (troubles.iter().any(is_vague)
        || troubles.is_empty() && object.condition("Progressing")["status"].text() == "False")
        && let Some(shared) = of_claim_held_by_old_pod(around, deployment).await?
    {
        troubles.push(shared);
    }
    // With the strategy Recreate, no new pod is made until the old ones are gone.
    if troubles.is_empty() && !is_updated {
        troubles = of_pods_in_the_way(around, deployment).await?;
    }
    let progress = object.condition("Progressing");
    if troubles.is_empty() && progress["status"].text() == "False" {
        let what = format!("does not make progress: {}", repeated(progress["message"].text()));
        let remedy = "No new pod shows a fault. Check that maxSurge and maxUnavailable leave room for a new pod. Also check that progressDeadlineSeconds is long enough for the pods to start.";
        troubles.push(deployment.trouble(Cause::NotReady, &what, Remedy::new(remedy)));
    }
    Ok(troubles)
}

/// Finds a deadlock in a rolling update. The old pod stays until the new pod is ready. But the new pod may wait for the
/// old pod's volume, or for a lock in that volume.
async fn of_claim_held_by_old_pod(around: &Surroundings<'_>, deployment: &Part<'_>) -> Result<Option<Trouble>, Error> {
    let spec = &deployment.object["spec"];
    let has_both = (1..deployment.count("status", "replicas")).contains(&deployment.count("status", "updatedReplicas"));
    let is_old_pod_up = deployment.count("status", "readyReplicas") > 0;
    if !has_both || !is_old_pod_up || spec["strategy"]["type"].text() == "Recreate" {
        return Ok(None);
    }
    for name in references::claims(&spec["template"]["spec"]) {
        let Presence::Present(text) = around.find("", CLAIM.kind, name).await? else { continue };
        if parsed(&text)?["spec"]["accessModes"].items().iter().all(|mode| mode.text().starts_with("ReadWriteOnce")) {
            let what = format!(
                "keeps its old pod until the new pod is ready, and both use the ReadWriteOnce claim \"{name}\"."
            );
            let remedy = "If the new pod needs that volume for itself, set the strategy Recreate, with rollingUpdate: null. The \
                          app is then down during each update.";
            return Ok(Some(deployment.trouble(Cause::NoVolume, &what, Remedy::new(remedy))));
        }
    }
    Ok(None)
}

/// A ReplicaSet, a StatefulSet or a DaemonSet.
pub async fn of_set(around: &Surroundings<'_>, set: &Part<'_>) -> Result<Vec<Trouble>, Error> {
    let (wanted, present) = match set.gvk.kind {
        "DaemonSet" => (set.count("status", "desiredNumberScheduled"), set.count("status", "currentNumberScheduled")),
        _ => (set.count("spec", "replicas"), set.count("status", "replicas")),
    };
    // A DaemonSet that cannot create its pods may not write its status either.
    let may_lack_pods = present < wanted || set.gvk.kind == "DaemonSet" && present == 0;
    if wanted == 0 && !may_lack_pods {
        return Ok(Vec::new());
    }
    let mut troubles = of_pods(around, set).await?;
    let is_stateful = set.gvk.kind == "StatefulSet";

    // An earlier pod of the same name may belong to an earlier StatefulSet.
    if is_stateful && troubles.is_empty() && set.count("status", "readyReplicas") < wanted {
        troubles = of_pods_in_the_way(around, set).await?;
    }
    if is_stateful && troubles.is_empty() && may_lack_pods {
        troubles.extend(of_taken_name(around, set).await?);
    }
    // A StatefulSet creates its next pod only once the others are ready, so an old Event would mislead.
    if may_lack_pods && (!is_stateful || troubles.is_empty()) {
        troubles.extend(of_refused_pods(around, set).await?);
    }
    Ok(troubles)
}

pub async fn of_job(around: &Surroundings<'_>, job: &Part<'_>) -> Result<Vec<Trouble>, Error> {
    let holds = |condition| job.object.condition(condition)["status"].text() == "True";
    if holds("Complete") || holds("SuccessCriteriaMet") || job.object["spec"]["suspend"].is_true() {
        return Ok(Vec::new());
    }
    let mut troubles = of_pods(around, job).await?;
    if troubles.is_empty() && job.count("status", "active") == 0 {
        troubles = of_refused_pods(around, job).await?;
    }
    if let Some(failure) = ["Failed", "FailureTarget"].into_iter().find(|it| holds(it)).filter(|_| troubles.is_empty())
    {
        troubles = of_failed_job(around, job, job.object.condition(failure)).await?;
    }
    let is_made_anew = job.depth > 0 || is_hook(job.object);
    let complete =
        |it: Trouble| if is_made_anew || it.cause == Cause::Waiting { it } else { it.and_advising(RUN_JOB_AGAIN) };
    Ok(troubles.into_iter().map(complete).collect())
}

/// The troubles of a failed Job if no pod shows the cause. A Job deletes its pods when its deadline passes.
async fn of_failed_job(around: &Surroundings<'_>, job: &Part<'_>, failure: &Json<'_>) -> Result<Vec<Trouble>, Error> {
    let mut troubles = references::missing(around, job, &job.object["spec"]["template"]["spec"]).await?;

    if troubles.is_empty() {
        let remedy = if failure["reason"].text() == "DeadlineExceeded" {
            "If the Job is only slow, raise activeDeadlineSeconds. Otherwise read the log of the Job's next run, to see what the Job waits for."
        } else {
            "No pod shows the cause. If the Job's pods are gone, so are their logs. To keep the pods of the next run, set restartPolicy: Never."
        };
        let what = format!("has failed: {}", repeated(failure["message"].text()));
        troubles.push(job.trouble(Cause::Crashing, &what, Remedy::new(remedy)));
    }
    Ok(troubles)
}

pub async fn of_cron_job(around: &Surroundings<'_>, cron_job: &Part<'_>) -> Result<Vec<Trouble>, Error> {
    let status = &cron_job.object["status"];
    if !status["lastScheduleTime"].is_null() && status["lastScheduleTime"].text() <= status["lastSuccessfulTime"].text()
    {
        return Ok(Vec::new());
    }
    let Some(newest) = around.owned(JOB, cron_job).await?.into_iter().next() else { return Ok(Vec::new()) };
    of_job(around, &cron_job.child(JOB, &parsed(&newest)?)).await
}

async fn of_pods(around: &Surroundings<'_>, owner: &Part<'_>) -> Result<Vec<Trouble>, Error> {
    let (texts, mut troubles) = (around.owned(POD, owner).await?, Vec::new());
    let pods = texts.iter().map(|text| parsed(text)).collect::<Result<Vec<_>, _>>()?;
    // A pod that has failed stays for a while beside the pod that has taken its place.
    let has_failed = |pod: &&Json<'_>| pod["status"]["phase"].text() == "Failed";
    let is_replaced = pods.iter().any(|pod| !has_failed(&pod)) && owner.gvk != JOB;
    for pod in pods.iter().filter(|pod| !(is_replaced && has_failed(pod))) {
        let pod = owner.child(POD, pod);
        troubles.extend(template::lost_fields(owner, &pod));
        let of_pod = pod::troubles(around, &pod).await?.into_iter();
        troubles.extend(
            of_pod.map(
                |trouble| {
                    if owner.gvk == STATEFUL_SET { in_stateful_set(trouble, owner, &pod) } else { trouble }
                },
            ),
        );
    }
    Ok(troubles)
}

/// A StatefulSet does not replace a pod that is not ready, even after its template has been fixed.
fn in_stateful_set(trouble: Trouble, set: &Part<'_>, pod: &Part<'_>) -> Trouble {
    let is_outdated = pod.object.labels()[REVISION_HASH] != set.object["status"]["updateRevision"];
    let lies_with_template =
        matches!(trouble.cause, Cause::ImagePull | Cause::Crashing | Cause::Unschedulable | Cause::NotReady)
            || trouble.missing.as_ref().is_some_and(|(kind, _)| ["ConfigMap", "Secret"].contains(&&**kind));
    if !is_outdated || !lies_with_template {
        return trouble.and_advising(DELETE_STUCK_POD);
    }
    let message = format!("a pod from an earlier template is not ready, and blocks the rollout: {}", trouble.message);
    let remedy =
        Remedy::new("Delete that pod, so that it is created again from the current template. The pod's claims stay.");
    let remedy =
        remedy.running(&["kubectl", "delete", "pod", pod.object.name(), "-n", pod.object.namespace(), "--wait=false"]);
    Trouble { cause: Cause::NotReady, message, remedy, missing: None, ..trouble }
}

/// The pods that have been deleted and have not gone yet.
async fn of_pods_in_the_way(around: &Surroundings<'_>, owner: &Part<'_>) -> Result<Vec<Trouble>, Error> {
    let mut troubles = Vec::new();
    for text in around.selected(POD, owner, is_terminating).await? {
        let object = parsed(&text)?;
        let (part, node) = (owner.child(POD, &object), object["spec"]["nodeName"].text());
        let due = object["metadata"]["deletionTimestamp"].text();
        let what = format!(
            "must end before a new pod can replace it. The old pod has until {due} to end, on the node {node}."
        );
        let waiting = || part.trouble(Cause::StuckDeleting, &what, Remedy::new(FOR_TERMINATING));
        troubles.push(pod::of_finalizers(&part).unwrap_or_else(waiting));
    }
    Ok(troubles)
}

/// The trouble of another pod that has the name of the StatefulSet's next pod. The controller leaves no Event about that.
async fn of_taken_name(around: &Surroundings<'_>, set: &Part<'_>) -> Result<Option<Trouble>, Error> {
    let next = set.object["spec"]["ordinals"]["start"].as_count().saturating_add(set.count("status", "replicas"));
    let name = format!("{}-{next}", set.object.name());
    let Presence::Present(text) = around.find("", "Pod", &name).await? else { return Ok(None) };
    let pod = parsed(&text)?;
    let selected = set.object["spec"]["selector"]["matchLabels"].members().iter();
    let lacking: Vec<_> = selected.filter(|it| pod.labels()[&*it.key] != it.value).collect();
    if lacking.is_empty() {
        return Ok(None);
    }
    let keys = lacking.iter().map(|it| &*it.key).collect::<Vec<_>>().join(", ");
    let what =
        format!("cannot create the pod \"{name}\": an earlier pod has that name, and lacks the selector's {keys}.");
    let remedy = if pod["metadata"]["ownerReferences"].is_empty() {
        let labels: Vec<_> = lacking.iter().map(|it| format!("{}={}", it.key, it.value.text())).collect();
        let command = ["kubectl", "label", "pod", &name, "-n", around.namespace, "--overwrite"];
        Remedy::new(
            "Give that pod the labels, so that the StatefulSet adopts it. Do the same for the StatefulSet's other earlier pods.",
        )
        .running(&command.into_iter().chain(labels.iter().map(String::as_str)).collect::<Vec<_>>())
    } else {
        Remedy::new("The earlier pod belongs to another object. Give one of the two objects another name.")
    };
    Ok(Some(set.trouble(Cause::Conflict, &what, remedy)))
}

/// The troubles of pods that the API server has refused to create. A ReplicaSet has the error in a condition, and the
/// other kinds have it in their Events.
async fn of_refused_pods(around: &Surroundings<'_>, owner: &Part<'_>) -> Result<Vec<Trouble>, Error> {
    let words = if owner.gvk == REPLICA_SET {
        owner.object.condition("ReplicaFailure")["message"].as_str().map(String::from)
    } else {
        let is_about_creation = |reason: &str| matches!(reason, "FailedCreate" | "SuccessfulCreate");
        let latest = around.events(owner).await?.into_iter().find(|event| is_about_creation(&event.reason));
        latest.filter(|event| event.is_warning).map(|event| event.message)
    };
    let Some(words) = words else { return Ok(Vec::new()) };
    let mut missing = references::missing(around, owner, &owner.object["spec"]["template"]["spec"]).await?;
    missing.retain(|it| it.missing.as_ref().is_some_and(|(_, name)| words.contains(name)));
    if !missing.is_empty() {
        return Ok(missing);
    }
    let pod = Subject::identified(&Json::Null, POD, around.namespace, "", Origin::Stored);
    let trouble = |refusal: Diagnosis| {
        let what = format!("cannot create a pod: {}", refusal.message);
        owner.trouble(refusal.cause.unwrap_or(Cause::Failed), &what, Remedy::new(&refusal.hint))
    };
    Ok(refusal::explain(&pod, None, &words).into_iter().map(trouble).collect())
}

fn is_terminating(pod: &Json<'_>) -> bool {
    pod.is_being_deleted()
}
