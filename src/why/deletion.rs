//! What is lost when a deployer prunes an object, and how to prevent the pruning.

use crate::engine::{Remedy, Subject};
use crate::gitops::argo_cd::{SYNC_OPTIONS, protecting_annotations};
use crate::gitops::{Deployer, flux, helm};
use crate::object::Gvk;
use crate::schema::builtin;

/// What is deleted along with an object of this kind and cannot be applied again. The text follows the word "deletes".
pub fn cost_of(gvk: Gvk<'_>) -> Option<&'static str> {
    Some(match (gvk.group, gvk.kind) {
        ("", "Namespace") => "everything in the namespace, including volume claims and other teams' objects",
        ("", "PersistentVolumeClaim" | "PersistentVolume") => "the volume's data, unless its reclaim policy is Retain",
        ("", "Secret") => "every value that is not stored anywhere else",
        ("apps", "StatefulSet") => "its claims and their data, if its retention policy is Delete",
        _ if gvk.is_crd() => "every object of that kind in the cluster",
        (group, _) if builtin::is_group(group) => return None,
        _ => "everything that its controller has created for it, possibly including data",
    })
}

/// Adds the command or the annotation that stops the subject's deployer from deleting the subject.
pub fn with_protection(remedy: Remedy, subject: &Subject<'_>) -> Remedy {
    let annotation = match subject.deployer() {
        Deployer::Kustomization => format!("{}=disabled", flux::PRUNE),
        // An uninstall reads the annotation from the release's manifest, and not from the stored object.
        Deployer::HelmRelease | Deployer::Helm => {
            return remedy.annotating(subject, &format!("{}: keep", helm::RESOURCE_POLICY));
        }
        Deployer::ArgoCd | Deployer::Unknown => match protecting_annotations(subject.object).get(SYNC_OPTIONS) {
            Some(options) => format!("{SYNC_OPTIONS}={options}"),
            None => return remedy,
        },
    };
    // Flux undoes changes that were made under kubectl's default field manager.
    let manager = format!("--field-manager={}", flux::TOLERATED_MANAGER);
    let mut flags = vec!["--overwrite", &annotation];
    flags.extend((subject.deployer() == Deployer::Kustomization).then_some(&*manager));
    remedy.with_kubectl("annotate", subject, &flags)
}
