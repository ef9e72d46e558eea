//! Tells a refused writer how to accept the loss, by a method that is available to that writer.

use super::{Request, Verdict};
use crate::engine::accept::{self, ACCEPT};
use crate::engine::{Action, Finding, Harm};
use crate::gitops::flux::HELM_MANAGER;
use crate::gitops::helm;
use crate::object::{Gvk, Writer, known_writers, managed_fields};
use crate::release;
use crate::rules;
use crate::text::printable;

/// The program that stores a Helm release.
#[derive(PartialEq)]
enum Installer {
    Helm,
    Flux,
    /// Another tool that has Helm built in, and may have no way to label a release.
    Other,
}

impl Verdict {
    /// The sentence that tells how to accept the loss that this verdict refuses. `None` if the writer may not accept
    /// it.
    pub fn way_out(&self, request: &Request<'_>) -> Option<String> {
        let refused: Vec<_> = self.findings.iter().filter(|finding| finding.action() == Action::Deny).collect();
        if refused.is_empty() || !refused.iter().all(|finding| finding.decision.is_acceptable()) {
            return None;
        }
        let installer = request.pending_release().map(|_| Installer::of(request));
        if installer == Some(Installer::Helm) && refused.iter().all(|finding| release::is_settled_by_label(finding)) {
            let label = accept::suggested_label(refused.into_iter());
            return Some(format!(
                "To go ahead anyway, in this and later upgrades, run Helm with --labels {ACCEPT}={label}"
            ));
        }
        // A release may be refused for several objects, and each needs an annotation of its own.
        let steps = refused.chunk_by(|a, b| (&a.kind, &a.name) == (&b.kind, &b.name));
        let steps: Vec<_> = steps.filter_map(|findings| step(findings, request, installer.as_ref())).collect();
        Some(format!("To go ahead anyway, {}", steps.join("\nand ")))
    }
}

impl Installer {
    fn of(request: &Request<'_>) -> Self {
        // Helm names no field manager for its Secret, so the API server has recorded one from the user agent.
        let managers: Vec<_> = managed_fields::entries(request.object).map(managed_fields::Entry::manager).collect();
        if managers.contains(&HELM_MANAGER) || request.write.is_by_helm_controller() {
            return Self::Flux;
        }
        let is_other = |manager: &&str| {
            !helm::is_manager(manager) && known_writers::is_deployer(&Writer::of_manager(manager), request.object)
        };
        if managers.iter().any(is_other) { Self::Other } else { Self::Helm }
    }
}

/// What to do about the findings of one object.
fn step(findings: &[&Finding], request: &Request<'_>, installer: Option<&Installer>) -> Option<String> {
    let Finding { rule, api_version, kind, name, path, .. } = findings.first()?;
    let annotation = format!("{ACCEPT}={}", accept::suggested_annotation(findings.iter().copied()));
    let (kind, name) = (printable(kind), printable(name));
    let is_installed_crd =
        *api_version == Gvk::CRD.api_version() && kind == Gvk::CRD.kind && rules::harm_of(rule) == Harm::ErasesStored;
    Some(match installer {
        _ if is_installed_crd => {
            format!("annotate the CRD: kubectl annotate --overwrite crd {} {annotation}", shlex::try_quote(&name).ok()?)
        }
        Some(_) if kind == request.gvk.kind && name == request.name => {
            format!("ask the cluster's admin to exempt the path {path} in prunesafe's configuration")
        }
        Some(Installer::Flux) => {
            format!("annotate {kind} \"{name}\" with {annotation}, by a patch in the HelmRelease's spec.postRenderers")
        }
        Some(_) => format!("annotate {kind} \"{name}\" with {annotation}, in the chart or by a post-renderer"),
        // A deletion or a write to a subresource cannot add an annotation.
        None if request.write.is_deletion || !request.write.subresource.is_empty() => {
            format!("first annotate the stored {kind} with {annotation}")
        }
        None if request.is_by_gitops() => format!("annotate the {kind}'s manifest in Git with {annotation}"),
        None => format!("annotate the object with {annotation}"),
    })
}
