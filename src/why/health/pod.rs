//! Why one pod is not ready. The checks follow the pod's life cycle: scheduling, then volumes, then containers.

use super::surroundings::{CLAIM, Event, Presence, Surroundings, parsed};
use super::trouble::{Part, Trouble};
use super::{Standing, claim, container, references, volumes};
use crate::cluster::api::Error;
use crate::engine::{Cause, Remedy};
use crate::json::Json;
use crate::why::whole_object::FOR_FINALIZERS;
use crate::why::words::{find, has, remedy_for, repeated};

/// Remedies by pattern in the scheduler's message. Each part of that message counts the nodes that fail for one reason.
const FOR_SCHEDULING: [(&str, &str); 9] = [
    ("Insufficient ", "Lower the pod's requests for that resource, or add a node that has room for them."),
    ("Too many pods", "Add a node, or raise the number of pods that a node may run."),
    (
        "didn't find available persistent volumes",
        "Create a PersistentVolume that has the claim's class and fits the claim, on a node where the pod may run.",
    ),
    (
        "volume node affinity conflict|PersistentVolume's node affinity|exceed max volume count",
        "Add a node in the zone of the pod's volume, or let the pod run there. Do not delete the claim: that loses its data.",
    ),
    (
        "anti-affinity|pod affinity|topology spread",
        "Add nodes that meet the pod's affinity or spread rules, or change those rules from required to preferred. In a rolling update, \
      maxSurge: 0 with maxUnavailable: 1 frees a node first.",
    ),
    (
        "free ports",
        "Remove hostPort or hostNetwork, or run at most one such pod on each node. In a rolling update, maxSurge: 0 frees the port first.",
    ),
    ("node affinity|node selector", "Correct the pod's nodeSelector or node affinity, or give a node those labels."),
    ("taint", "Give the pod a toleration for that taint, or add a node without the taint."),
    ("unschedulable|no nodes available", "Add a node, or uncordon one."),
];

/// Remedies by pattern in the message of a kubelet that has refused or evicted the pod.
const FOR_STOPS: [(&str, &str); 3] = [
    ("(?i)sysctl", "Remove that sysctl from the pod, or allow it in the kubelet's allowedUnsafeSysctls."),
    (
        "(?i)ephemeral|emptydir|DiskPressure",
        "Raise the pod's limit for ephemeral-storage or the volume's sizeLimit. Or write that data to a claim, or free space on the node's disk.",
    ),
    ("(?i)apparmor", "Load that AppArmor profile on the node, or remove the profile from the pod."),
];

const FOR_SANDBOXES: [(&str, &str); 2] = [
    (
        "(?i)failed to assign an IP|no (available )?IP addresses|range is full",
        "The node has no address left for a pod. Give the network plugin a larger address range, or add a node.",
    ),
    ("no runtime for", "Install that runtime on the node, or correct the pod's runtimeClassName."),
];

const FOR_VOLUMES: [(&str, &str); 7] = [
    (
        "helper program|iscsiadm.*not found",
        "Install the client for that kind of volume on the nodes, such as nfs-common or open-iscsi.",
    ),
    (
        "(?i)access ?denied|permission ?denied|not authorized|unauthorized|forbidden",
        "Give the node or the driver's account access to that disk, export or secret store. Or correct the credentials of the volume.",
    ),
    (
        "(?i)secretproviderclass.*not found",
        "Create that SecretProviderClass in the pod's namespace, or correct its name.",
    ),
    (
        "Multi-Attach",
        "Only one node can attach this volume. Run one replica, with the strategy Recreate so that the old pod ends first.",
    ),
    (
        "non-existent (config|secret) key",
        "Add that key to the ConfigMap or the Secret, or correct the key in the volume's items.",
    ),
    (
        "not found in the list of registered CSI drivers|does not contain driver",
        "Install that CSI driver, and check that it runs on the pod's node.",
    ),
    ("hostPath type check", "Create that path on the node, or correct the volume's path or type."),
];

pub async fn troubles(around: &Surroundings<'_>, pod: &Part<'_>) -> Result<Vec<Trouble>, Error> {
    let (object, phase) = (pod.object, pod.object["status"]["phase"].text());
    if object.is_being_deleted() {
        return Ok(Vec::from_iter(of_finalizers(pod)));
    }
    if phase == "Succeeded" || object.condition("Ready")["status"].text() == "True" {
        return Ok(Vec::new());
    }
    if let Some(words) = object["status"]["message"].as_str().filter(|_| phase == "Failed") {
        let remedy = remedy_for(&FOR_STOPS, words).unwrap_or(
            "The node has stopped the pod. Set requests and limits that fit what the pod uses, or make room on the node.",
        );
        return Ok(vec![pod.trouble(
            Cause::Crashing,
            &format!("was stopped: {}", repeated(words)),
            Remedy::new(remedy),
        )]);
    }
    if phase == "Pending" {
        let mut troubles = references::missing(around, pod, &object["spec"]).await?;
        for name in references::claims(&object["spec"]) {
            if let Presence::Present(text) = around.find("", CLAIM.kind, name).await? {
                troubles.extend(claim::trouble(around, &pod.child(CLAIM, &parsed(&text)?), Standing::Healthy).await?);
            }
        }
        if !troubles.is_empty() {
            return Ok(troubles);
        }
    }
    if object["spec"]["nodeName"].is_empty() {
        return Ok(Vec::from_iter(of_scheduling(pod)));
    }
    if let Some(trouble) = of_node(around, pod).await? {
        return Ok(vec![trouble]);
    }
    let mut warnings = around.events(pod).await?;
    warnings.retain(|event| event.is_warning && event.reason != "FailedScheduling");
    let mut troubles = container::troubles(around, pod, &warnings).await?;
    if troubles.is_empty() {
        troubles.extend(of_readiness_gate(pod));
    }
    // The kubelet's summary of the volumes that it waits for says less than any other warning.
    let warning = warnings.iter().find(|event| !event.message.starts_with("Unable to")).or(warnings.first());
    if let Some(mut trouble) =
        warning.filter(|_| troubles.is_empty() && phase == "Pending").and_then(|it| of_warning(pod, it))
    {
        if trouble.cause == Cause::NoVolume {
            trouble.message += &volumes::kinds_behind(around, references::claims(&object["spec"])).await?;
        }
        troubles.push(trouble);
    }
    Ok(troubles)
}

/// The trouble of a pod whose node is not ready. A pod's status is out of date while its node does not report.
async fn of_node(around: &Surroundings<'_>, pod: &Part<'_>) -> Result<Option<Trouble>, Error> {
    let name = pod.object["spec"]["nodeName"].text();
    let Presence::Present(text) = around.find("", "Node", name).await? else { return Ok(None) };
    let node = parsed(&text)?;
    let ready = node.condition("Ready");
    let what = format!("is on the node {name}, which is not ready: {}", repeated(ready["message"].text()));
    let remedy = Remedy::new("Fix that node, or drain it so that the pod moves.")
        .running(&["kubectl", "describe", "node", name]);
    Ok(matches!(ready["status"].text(), "False" | "Unknown").then(|| pod.trouble(Cause::NotReady, &what, remedy)))
}

/// The trouble of a running pod whose `restartPolicy` is not `Always`. A deployer treats it as a task, and waits for
/// its end.
pub fn of_expected_end(pod: &Part<'_>) -> Option<Trouble> {
    let policy = pod.object["spec"]["restartPolicy"].text();
    let what = format!("runs with restartPolicy: {policy}, so it counts as in progress until it ends.");
    let remedy = "If the pod is meant to keep running, make it a Deployment, or give it restartPolicy: Always. A pod's \
                  restartPolicy cannot be changed, so delete the pod before you change the policy.";
    (policy != "Always" && pod.object["status"]["phase"].text() == "Running")
        .then(|| pod.trouble(Cause::Waiting, &what, Remedy::new(remedy)))
}

pub fn of_finalizers(pod: &Part<'_>) -> Option<Trouble> {
    let finalizers: Vec<_> = pod.object["metadata"]["finalizers"].items().iter().map(Json::text).collect();
    // A Job's controller removes its own finalizer at once.
    let is_held = finalizers.iter().any(|name| !name.starts_with("batch.kubernetes.io/"));
    let what = format!("has been deleted, and waits for the finalizers {}.", finalizers.join(", "));
    is_held.then(|| pod.trouble(Cause::StuckDeleting, &what, Remedy::new(FOR_FINALIZERS)))
}

fn of_scheduling(pod: &Part<'_>) -> Option<Trouble> {
    let (spec, scheduled) = (&pod.object["spec"], pod.object.condition("PodScheduled"));
    let (reason, remedy) = if !spec["schedulingGates"].is_empty() {
        let gates: Vec<_> = spec["schedulingGates"].items().iter().map(|gate| gate["name"].text()).collect();
        (format!("it has the scheduling gates {}.", gates.join(", ")), "Start the controller that removes those gates.")
    } else if scheduled["status"].text() == "False" {
        let words = scheduled["message"].text();
        // Cut off the end of the message, which is about preemption and repeats the reasons.
        let words = find(r"(?s)^(.*?)(?: no new claims to deallocate| preemption: |$)", words).map_or(words, |[it]| it);
        (
            repeated(words),
            remedy_for(&FOR_SCHEDULING, words).unwrap_or("Change the pod or the nodes, so that one node fits."),
        )
    } else {
        let name = spec["schedulerName"].as_str().filter(|name| *name != "default-scheduler")?;
        (format!("the scheduler \"{name}\" has not looked at it."), "Start that scheduler, or correct schedulerName.")
    };
    Some(pod.trouble(Cause::Unschedulable, &format!("has no node: {reason}"), Remedy::new(remedy)))
}

fn of_readiness_gate(pod: &Part<'_>) -> Option<Trouble> {
    let mut gates = pod.object["spec"]["readinessGates"].items().iter().map(|gate| gate["conditionType"].text());
    let closed = gates.find(|gate| pod.object.condition(gate)["status"].text() != "True")?;
    let words = pod.object.condition(closed)["message"].as_str().map_or(".".into(), |it| format!(": {}", repeated(it)));
    let remedy = "Look for the reason in the log of the controller that sets this condition. If the controller manages a load balancer, check that the load balancer's health check passes.";
    (pod.object["status"]["phase"].text() == "Running").then(|| {
        pod.trouble(Cause::NotReady, &format!("waits for the readiness gate {closed}{words}"), Remedy::new(remedy))
    })
}

fn of_warning(pod: &Part<'_>, Event { reason, message, .. }: &Event) -> Option<Trouble> {
    let (cause, remedy) = if has("Mount|Attach|Volume", reason) {
        (
            Cause::NoVolume,
            remedy_for(&FOR_VOLUMES, message).unwrap_or("Check that this cluster has a driver for that kind of volume, and that the node can reach the disk or the server. If the \
             cluster cannot have that driver, give the pod a new claim for a kind of volume that works in this cluster."),
        )
    } else if has("SandBox|Network", reason) {
        let fallback = "Fix the node's network plugin or its container runtime, as that error says.";
        (Cause::NotReady, remedy_for(&FOR_SANDBOXES, message).unwrap_or(fallback))
    } else {
        (Cause::NotReady, "Fix the problem that the Event describes.")
    };
    (!message.is_empty())
        .then(|| pod.trouble(cause, &format!("cannot start: {}", repeated(message)), Remedy::new(remedy)))
}
