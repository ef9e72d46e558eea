//! What can be wrong with an object as a whole: it is absent, its deletion is stuck, or two deployers claim it.

use super::deletion::{cost_of, with_protection};
use super::differences::not_applied;
use super::words::repeated;
use crate::cluster::hub::Hub;
use crate::compare::Drift;
use crate::engine::{Cause, Diagnosis, Problem, Remedy, Subject};
use crate::gitops::argo_cd::{self, TRACKING_ANNOTATION, TRACKING_LABELS};
use crate::gitops::{DeployedBy, Deployer};
use crate::json::{Json, Path};
use crate::object::managed_fields;

pub const FOR_FINALIZERS: &str = "Check that the controller of each finalizer runs. If the controller waits for another object, such as a pod that uses a claim, remove that object. Remove a finalizer only as a last resort, because that skips the controller's clean-up.";

/// The problem of an object that was deleted after a refused update, as the refusal's remedy may have advised. The
/// refusal itself then no longer applies.
pub fn deleted_after_refusal(subject: &Subject<'_>, drift: &Drift<'_>, refusals: &[Diagnosis]) -> Option<Diagnosis> {
    let is_of_update = |refusal: &Diagnosis| refusal.cause == Some(Cause::ImmutableField);
    let message = "it was deleted after its update had been refused, and has not been applied again.";
    let remedy = Remedy::new("Tell the deployer to try again.").then_applying_again(subject);
    (!drift.exists && refusals.iter().any(is_of_update))
        .then(|| Problem::with_remedy(&Path::default(), message.into(), remedy).caused_by(Cause::Deleted))
}

/// The problem of an object that does not exist.
pub fn absent(subject: &Subject<'_>, drift: &Drift<'_>) -> Diagnosis {
    let is_flux = matches!(subject.deployer(), Deployer::Kustomization | Deployer::HelmRelease);
    let was_applied = drift.is_just_synced() && drift.is_out_of_sync() || is_flux && !drift.is_manifest_given;
    if !was_applied {
        return not_applied(subject, drift, &Path::default(), "it does not exist in the cluster.".into(), "");
    }
    let remedy = match subject.deployer() {
        _ if subject.gvk.is("batch", "Job") => Remedy::new(
            "Remove ttlSecondsAfterFinished from Git, or make the Job a hook. That field makes Kubernetes delete the Job, and the deployer then runs the Job again.",
        ),
        Deployer::HelmRelease => {
            Remedy::new("Tell Flux to upgrade the release. With driftDetection, Flux puts such objects back by itself.")
                .with_flux("reconcile", subject, &["--force"])
        }
        _ => Remedy::new(
            "Find out what deletes the object. Look in the API server's audit log, and at the object's ownerReferences in Git. Until you stop the deletions, an apply brings the object back only for a while.",
        ),
    };
    Problem::with_remedy(&Path::default(), "it has been applied, and is gone.".into(), remedy).caused_by(Cause::Deleted)
}

/// The problem of an object whose tracking label or annotation names an Application that does not exist.
pub fn orphaned(subject: &Subject<'_>, hub: &Hub) -> Option<Diagnosis> {
    let marked = subject.deployed_by().filter(|it| it.kind == DeployedBy::APPLICATION && hub.surely_lacks(&it.name))?;
    let cost = cost_of(subject.gvk).map(|cost| format!(" Deleting the object deletes {cost}.")).unwrap_or_default();
    let message =
        format!("the Application \"{}\" has deployed it, and this cluster has no such Application.{cost}", marked.name);
    let hint = "An Application without the finalizer resources-finalizer.argocd.argoproj.io leaves its resources behind. If you no longer need this object, delete it by hand. Or create the Application again with that finalizer, and then delete the Application. If an Argo CD in another cluster deploys the object, run why in that cluster.";
    Some(Problem::new(&Path::default(), message, hint).caused_by(Cause::NotInGit))
}

/// The notice about a Namespace that Argo CD has made through `CreateNamespace=true`.
pub fn untracked_namespace(subject: &Subject<'_>) -> Option<String> {
    let is_by_argo_cd = || managed_fields::entries(subject.object).any(|entry| argo_cd::is_manager(entry.manager()));
    (subject.gvk.is("", "Namespace") && subject.deployed_by().is_none() && is_by_argo_cd()).then(|| {
        format!(
            "Argo CD has created the Namespace {} through CreateNamespace=true. Argo CD does not track such a Namespace, and never \
             deletes it. If you no longer need the Namespace, check that it is empty, and delete it by hand.",
            subject.name
        )
    })
}

/// The problem of an object that has been deleted, and is still there.
pub fn stuck_deleting(subject: &Subject<'_>) -> Option<Diagnosis> {
    let (object, since) = (subject.object, subject.object["metadata"]["deletionTimestamp"].as_str()?);
    let finalizers = [&object["metadata"], &object["spec"]].into_iter().flat_map(|it| it["finalizers"].items());
    let finalizers = finalizers.map(Json::text).collect::<Vec<_>>().join(", ");
    let mut message = format!("it was deleted at {since}, and waits for the finalizers {finalizers}.");
    // A namespace's conditions say what is left in it.
    for condition in object["status"]["conditions"].items().iter().filter(|_| subject.gvk.is("", "Namespace")) {
        if condition["status"].text() == "True" {
            message = format!("{message} {}", repeated(condition["message"].text()));
        }
    }
    (!finalizers.is_empty()).then(|| held_by_finalizers(subject, message))
}

pub fn held_by_finalizers(subject: &Subject<'_>, message: String) -> Diagnosis {
    let remedy = Remedy::new(FOR_FINALIZERS).with_kubectl("describe", subject, &[]);
    Problem::with_remedy(&Path::of(&["metadata", "finalizers"]), message, remedy).caused_by(Cause::StuckDeleting)
}

/// The problem of an object that two Applications claim.
pub fn shared_by_applications(subject: &Subject<'_>, drift: &Drift<'_>) -> Option<Diagnosis> {
    let (first, rest) = drift.listings.split_first().filter(|(first, _)| drift.exists && !first.is_extraneous())?;
    let first = first.application.name();
    let mut others: Vec<_> = rest.iter().filter(|it| !it.is_extraneous()).map(|it| it.application.name()).collect();
    // The user may have no right to list the other Application.
    let marked = DeployedBy::of(drift.object, subject.gvk, subject.name);
    if rest.is_empty() {
        others.extend(
            marked
                .iter()
                .filter(|it| it.kind == DeployedBy::APPLICATION && it.name != first)
                .map(|it| it.name.as_str()),
        );
    }
    if others.is_empty() {
        return None;
    }
    let mut marks = [Path::annotation(TRACKING_ANNOTATION)].into_iter().chain(TRACKING_LABELS.map(Path::label));
    let path =
        marks.find(|mark| drift.object.at(mark).is_some()).unwrap_or_else(|| Path::annotation(TRACKING_ANNOTATION));
    let others = others.join("\" and \"");
    let holder = marked.map(|it| format!(" \"{}\" holds the object now.", it.name)).unwrap_or_default();
    let message = format!(
        "the Applications \"{first}\" and \"{others}\" both claim the object, and each Application's sync overwrites {path}.{holder}"
    );
    Some(shared(subject, &path, &message))
}

/// The problem of an object that two deployers share. Each sync changes which deployer holds the object. So without the
/// protecting annotation, no order of commits can safely remove the object from one of the two sources.
fn shared(subject: &Subject<'_>, path: &Path<'_>, message: &str) -> Diagnosis {
    let cost = cost_of(subject.gvk).map(|cost| format!(" Deleting the object deletes {cost}.")).unwrap_or_default();
    let message = format!(
        "{message} The deployer that holds the object now will delete it when you remove it from that deployer's source.{cost}"
    );
    let protection = if subject.deployer() == Deployer::HelmRelease {
        "Add the annotation below in both charts, or with post-renderers. Wait until both releases have been upgraded."
    } else {
        "Run the command below, which protects the object with an annotation. If the object's manifest sets the same annotation, add the command's values in Git too."
    };
    let remedy = Remedy::new(format!(
        "Take three steps, in this order. 1. {protection} 2. Keep the object in the source of only one deployer. 3. Tell that deployer to apply the object again."
    ));
    Problem::with_remedy(path, message, with_protection(remedy, subject)).caused_by(Cause::SharedObject)
}

/// The problem of an object that is in one Flux object's inventory, but has the labels of another Flux object.
pub fn shared_by_flux(subject: &Subject<'_>) -> Option<Diagnosis> {
    let (own, other) = (subject.deployed_by()?, DeployedBy::of(subject.object, subject.gvk, subject.name)?);
    let message = format!(
        "the {own} and the {other} both apply the object, and each overwrites the other's labels. The {other} holds the object now."
    );
    (own.kind == other.kind && *own != other).then(|| shared(subject, &Path::of(&["metadata", "labels"]), &message))
}
