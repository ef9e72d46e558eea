//! A deployer's deletion of a Namespace in which another deployer still has objects. Those objects would be deleted
//! too.

use std::collections::BTreeSet;

use crate::engine::{
    Context, Descriptor, Harm, Installed, Interest, Mode, Operations, Problem, Rule, Severity, Unavailable, View,
};
use crate::gitops::deployers::{APPLICATION, HELM_RELEASE, KUSTOMIZATION};
use crate::gitops::{Application, DeployedBy, FluxObject, Listing, flux, helm};
use crate::json::{Json, Path};
use crate::object::{Gvk, Writer};

pub const RULE: Descriptor = Descriptor::new::<SharedNamespace>("shared-namespace", Mode::Deny)
    .catching("A deployer's deletion of a Namespace in which another deployer still has objects")
    .preventing(Harm::ErasesStored);

const MAX_NAMED: usize = 5;

#[derive(Default)]
struct SharedNamespace;

impl Rule for SharedNamespace {
    fn on_deletion(&self, context: &Context<'_>) -> Vec<Problem> {
        let (subject, Some(write)) = (context.subject, context.subject.write()) else { return Vec::new() };
        let is_by_deployer = Writer::of_request(write).is_deployer(subject.object, context.deployers);
        if !subject.gvk.is("", "Namespace") || subject.object.is_being_deleted() || !is_by_deployer {
            return Vec::new();
        }
        let holder = DeployedBy::as_seen_by(write.user, subject.object, subject.gvk, subject.name);
        let (others, failure) = other_deployers(context, holder.as_ref());
        let problem = |message| Problem::new(&Path::default(), message, hint(holder.as_ref()));
        let problem = match failure {
            _ if !others.is_empty() => {
                let named = others.iter().take(MAX_NAMED).map(|it| format!("the {it}")).collect::<Vec<_>>().join(", ");
                let more = if others.len() > MAX_NAMED {
                    format!(" and {} more", others.len() - MAX_NAMED)
                } else {
                    String::new()
                };
                problem(format!("deleting this Namespace would delete the objects of {named}{more}.")).losing_data()
            }
            None | Some(Unavailable::NoCluster) => return Vec::new(),
            Some(reason) => {
                let severity =
                    if matches!(reason, Unavailable::Passing(_)) { Severity::Undecided } else { Severity::Advisory };
                let message = format!(
                    "other deployers may have objects in this Namespace. prunesafe cannot tell, because {reason}."
                );
                Problem { severity, ..problem(message) }
            }
        };
        // Helm cannot go on with an uninstall after a refusal, so it is told to skip the Namespace.
        if write.is_by_helm_controller() {
            return vec![Problem { is_skippable: true, severity: problem.severity.min(Severity::Deniable), ..problem }];
        }
        vec![problem]
    }

    fn interests(&self, _: &Installed<'_>) -> Vec<Interest> {
        vec![Interest::new("", "namespaces").on(Operations::Delete)]
    }
}

fn hint(holder: Option<&DeployedBy>) -> String {
    let annotation = match holder.map(|it| &*it.kind) {
        Some(DeployedBy::KUSTOMIZATION) => format!("{}=disabled", flux::PRUNE),
        Some(DeployedBy::HELM_RELEASE | DeployedBy::RELEASE) => {
            format!("{}: keep in its chart, and upgrade the release", helm::RESOURCE_POLICY)
        }
        _ => "argocd.argoproj.io/sync-options=Prune=false,Delete=false".into(),
    };
    format!(
        "To keep the Namespace, annotate it with {annotation}. Then add the Namespace to the source of a deployer that uses it."
    )
}

/// The deployers that have objects in the Namespace, except its own deployer. Also returns why the list may be
/// incomplete.
fn other_deployers(context: &Context<'_>, holder: Option<&DeployedBy>) -> (BTreeSet<DeployedBy>, Option<Unavailable>) {
    let namespace = context.subject.name;
    let (mut others, mut failure) = (BTreeSet::new(), None);
    for (group, kind) in [APPLICATION, KUSTOMIZATION, HELM_RELEASE] {
        let Some(crd) = context.lookup.crd(group, kind) else { continue };
        let Some(version) = crd.served().next() else { continue };
        let mut visit = |deployer: &Json<'_>| {
            let identity = DeployedBy::new(kind, deployer.namespace(), deployer.name());
            let is_holder = holder.is_some_and(|it| {
                let namespace =
                    if it.namespace.is_empty() { Application(deployer).controller_namespace() } else { &it.namespace };
                (&*it.kind, namespace, &*it.name) == (kind, deployer.namespace(), deployer.name())
            });
            let uses_it = if group == Application::GROUP { is_used_by_application } else { is_used_by_flux };
            if !is_holder && !deployer.is_being_deleted() && uses_it(deployer, namespace) {
                others.extend(identity);
            }
        };
        failure = context.lookup.each_stored(&crd, version, View::Whole, &mut visit).err().or(failure);
    }
    (others, failure)
}

fn is_used_by_application(object: &Json<'_>, namespace: &str) -> bool {
    let application = Application(object);
    let is_namespace = |gvk: Gvk<'_>, name: &str| gvk.is("", "Namespace") && name == namespace;
    // Skip an Application that prunes the Namespace itself. We may have failed to recognise it as the Namespace's
    // deployer, because it may track by a label that we do not know.
    let prunes_it =
        application.listings().any(|it| it.is_extraneous() && is_namespace(it.object().gvk, it.object().name));
    let may_exist = |listing: &Listing<'_>| listing.status() == "Synced" || !application.operation().is_null();
    let has_objects = application.listings().filter(may_exist).any(|it| it.object().namespace == namespace);
    application.deploys_in_cluster() && !prunes_it && has_objects
}

fn is_used_by_flux(object: &Json<'_>, namespace: &str) -> bool {
    let flux = FluxObject(object);
    // An older helm-controller keeps no inventory, and its release is in a Secret.
    let is_installed_there = flux.is_helm_release()
        && flux.inventory().next().is_none()
        && object["status"]["history"].items().first().is_some_and(|release| release["status"].text() != "uninstalled")
        && flux.target_namespace() == namespace;
    !flux.is_remote() && (is_installed_there || flux.inventory().any(|it| it.object().namespace == namespace))
}
