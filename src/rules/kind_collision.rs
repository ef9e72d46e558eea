//! A custom `Namespace` that kustomize renamed as if it were the core kind.

use crate::engine::{Context, Descriptor, Installed, Interest, Mode, Operations, Problem, Rule};
use crate::json::Path;

pub const RULE: Descriptor = Descriptor::new::<KindCollision>("kind-collision", Mode::Warn)
    .catching("A custom Namespace that kustomize renamed as if it were the core kind");

#[derive(Default)]
struct KindCollision;

impl Rule for KindCollision {
    fn on_any(&self, context: &Context<'_>) -> Vec<Problem> {
        let subject = context.subject;
        if subject.gvk.kind != "Namespace"
            || subject.gvk.group.is_empty()
            || subject.name.is_empty()
            || subject.name != subject.namespace
        {
            return Vec::new();
        }
        let message = format!(
            "metadata.name is the same as metadata.namespace. This object is a custom resource of {}. kustomize may have mistaken it for a Kubernetes Namespace, and renamed it.",
            subject.gvk.group
        );
        let hint = "If the name is wrong, set metadata.namespace in the manifest instead of in kustomization.yaml. Or upgrade kustomize, including its copy in kubectl, Argo CD or Flux. Take care if the object is already applied: once its name is corrected, your deployer prunes the old object. The operator then deletes the cloud resource.";
        // A name cannot be changed by an update.
        vec![Problem::new(&Path::of(&["metadata", "name"]), message, hint).advisory_if(subject.old().is_some())]
    }

    fn interests(&self, installed: &Installed<'_>) -> Vec<Interest> {
        let namespaces = installed.crds.iter().filter(|crd| crd.kind == "Namespace" && crd.namespaced);
        namespaces.map(|crd| Interest::in_kind(crd).on(Operations::Create)).collect()
    }
}
