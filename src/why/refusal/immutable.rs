//! Fields that cannot be changed, and what replacing each kind of object costs.

use super::Refusal;
use crate::compare::Drift;
use crate::engine::{Cause, Diagnosis, Remedy};
use crate::gitops::Deployer;
use crate::gitops::argo_cd::{self, SYNC_OPTIONS};
use crate::json::{Path, Step};
use crate::schema::builtin;
use crate::why::deletion;
use crate::why::words::{has, is_of_replacement};

/// The immutable fields of a StatefulSet's spec. All other fields may change.
const FIXED_IN_STATEFUL_SET: [&str; 4] = ["volumeClaimTemplates", "selector", "serviceName", "podManagementPolicy"];

const KEEP_THE_OLD: &str =
    "Keep the old object in Git until its data has moved: an object that you remove from Git is pruned.";

/// Whether the message says that a field cannot be changed.
pub fn is_meant(words: &str) -> bool {
    let pattern = "(?i)immutable|updates to .* are forbidden|may not (be )?change|can ?not (be )?change|\
                   may not be (updated|modified)|can ?not be (less than (previous|status)|updated|modified)";
    has(pattern, words)
}

pub fn problem(refusal: &Refusal<'_>, path: &Path<'_>, detail: &str) -> Diagnosis {
    if is_of_replacement(refusal.words) && refusal.drift.is_some_and(Drift::is_synced) {
        return of_needless_replacement(refusal);
    }
    let is_vague = path.len() <= 1;
    let differences =
        refusal.drift.filter(|it| it.is_manifest_given && is_vague).map(|it| it.differences().0).unwrap_or_default();
    let is_stateful_set = refusal.subject.gvk.is("apps", "StatefulSet") && detail.contains("statefulset spec");
    let is_fixed =
        |field: &Path<'_>| matches!(field.get(1), Some(Step::Key(key)) if FIXED_IN_STATEFUL_SET.contains(key));
    let changed =
        differences.iter().map(|it| &it.path).find(|it| it.starts_with(path) && (!is_stateful_set || is_fixed(it)));
    let path = changed.unwrap_or(path);
    let message = match changed {
        None if is_stateful_set => {
            format!(
                "the manifest changes one of spec.{}. Those fields are immutable.",
                FIXED_IN_STATEFUL_SET.join(", spec.")
            )
        }
        None if path.is_empty() => format!("the manifest changes an immutable field{}", refusal.saying(detail)),
        _ => format!("the manifest changes {path}, which is immutable once the object exists."),
    };
    refusal.problem_at(path, Cause::ImmutableField, message, remedy(refusal))
}

fn of_needless_replacement(refusal: &Refusal<'_>) -> Diagnosis {
    let subject = refusal.subject;
    let message = "Replace=true replaces the object in every sync. The API server refuses that, because the manifest lacks immutable fields that Kubernetes has filled in.";
    let for_job = " If the Job should run in every sync, make it a hook instead, with argocd.argoproj.io/hook: Sync.";
    let for_job = if subject.gvk.is("batch", "Job") { for_job } else { "" };
    let mut remedy = Remedy::new(format!(
        "Remove the sync option Replace=true from the object and from its Application, in Git.{for_job}"
    ));
    // Argo CD also obeys the annotation of the stored object.
    let (replacing, kept): (Vec<_>, Vec<_>) =
        argo_cd::options(subject.object, SYNC_OPTIONS).partition(|it| *it == "Replace=true");
    if !replacing.is_empty() {
        remedy.words += " Then remove the option from the stored object too.";
        let change =
            if kept.is_empty() { format!("{SYNC_OPTIONS}-") } else { format!("{SYNC_OPTIONS}={}", kept.join(",")) };
        remedy = remedy.with_kubectl("annotate", subject, &["--overwrite", &change]);
    }
    refusal.problem(Cause::ImmutableField, message.into(), remedy)
}

/// The remedy for an immutable field. It includes a command to paste only if no data is lost.
fn remedy(Refusal { subject, .. }: &Refusal<'_>) -> Remedy {
    let or = |words: &str| Remedy::new(format!("Undo that change in Git. Or {words}"));
    let deleting =
        |cost: &str| or(&format!("delete the object, and apply it again. {cost}")).with_kubectl("delete", subject, &[]);
    match (subject.gvk.group, subject.gvk.kind) {
        ("batch", "Job") => {
            let annotation = match subject.deployer() {
                Deployer::ArgoCd => "argocd.argoproj.io/sync-options: Force=true,Replace=true",
                Deployer::Kustomization => "kustomize.toolkit.fluxcd.io/force: enabled",
                _ => return deleting("The Job then runs again."),
            };
            or(&format!("let the deployer replace the Job: add the annotation {annotation}. The Job then runs again after each replacement.")).annotating(subject, annotation)
        }
        ("apps", "StatefulSet") => or(
            "delete the StatefulSet with --cascade=orphan, and apply it again. The pods keep running, and the claims do not change. To change the storage size, resize the claims one by one. If the selector changes, relabel or delete the pods. Without --cascade=orphan, any replacement of the StatefulSet stops the pods. If the retention policy is Delete, such a replacement also loses the pods' data.",
        )
        .with_kubectl("delete", subject, &["--cascade=orphan"]),
        ("apps", _) | ("", "Pod") => deleting("The pods are down until the object is applied again. To avoid that, deploy the object under a new name first."),
        ("", "Service") => deleting("The Service then gets new addresses, and a new load balancer if it has one."),
        ("", "Secret" | "ConfigMap") => or(&format!("add an object with a new name. {KEEP_THE_OLD} Replacing the old object loses every value that is not in Git.")),
        ("", "PersistentVolumeClaim" | "PersistentVolume") => {
            or(&format!("add a new object under another name, and copy the data. {KEEP_THE_OLD} Do not replace the old object: that loses the data in the volume."))
        }
        _ if subject.gvk.is_crd() => or("back up the CRD's objects and migrate them. Do not replace the CRD: that deletes all of its objects."),
        (group, _) if builtin::is_group(group) && deletion::cost_of(subject.gvk).is_none() => deleting("No data is lost, but the object has no effect until it is applied again."),
        _ => or(&format!("add an object with a new name. {KEEP_THE_OLD} Replacing the old object may lose data, because the operator may delete everything that it manages for the object.")),
    }
}
