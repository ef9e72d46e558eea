//! The objects that tell Argo CD and Flux what to deploy, and the annotations and labels that change how a manifest is
//! deployed.

use super::argo_cd::{self, SYNC_OPTIONS};
use super::{Application, FluxObject, flux};
use crate::json::{Json, Path};
use crate::manifest::{self, Document};
use crate::object::Gvk;

/// A kind with its group.
pub type Kind = (&'static str, &'static str);

pub const APPLICATION: Kind = (Application::GROUP, "Application");
pub const APPLICATION_SET: Kind = (Application::GROUP, "ApplicationSet");
pub const KUSTOMIZATION: Kind = (FluxObject::KUSTOMIZE_GROUP, "Kustomization");
pub const HELM_RELEASE: Kind = (FluxObject::HELM_GROUP, "HelmRelease");
pub const FLUX_SOURCES: [Kind; 5] = [
    (FluxObject::SOURCE_GROUP, "Bucket"),
    (FluxObject::SOURCE_GROUP, "GitRepository"),
    (FluxObject::SOURCE_GROUP, "HelmChart"),
    (FluxObject::SOURCE_GROUP, "HelmRepository"),
    (FluxObject::SOURCE_GROUP, "OCIRepository"),
];

/// Visits the document's objects of these kinds. A document that cannot be parsed is skipped, since it cannot be
/// deployed in that form.
pub fn each_in(document: &Document, kinds: &[Kind], visit: impl FnMut(&Json<'_>)) {
    if !kinds.iter().any(|(group, _)| document.text.contains(group)) {
        return;
    }
    let Ok(trees) = document.parse() else { return };
    let is_wanted = |object: &&Json<'_>| kinds.iter().any(|(group, kind)| Gvk::of(object).is(group, kind));
    trees.iter().flat_map(manifest::objects).filter(is_wanted).for_each(visit);
}

/// The parts of a deployer that have a `path`, each with its kustomize settings.
pub fn kustomized_sources<'a>(object: &'a Json<'a>) -> Vec<(&'a Json<'a>, &'a Json<'a>)> {
    let (gvk, spec) = (Gvk::of(object), &object["spec"]);
    if gvk.is(FluxObject::KUSTOMIZE_GROUP, "Kustomization") {
        return vec![(spec, spec)];
    }
    if gvk.group != Application::GROUP {
        return Vec::new();
    }
    let sources = sources_of_application(spec.get("template").unwrap_or(object)).into_iter();
    sources.filter_map(|(_, source)| Some((source, source.get("kustomize")?))).collect()
}

/// The sources that Argo CD renders, each with its field. A hydrator wins over `sources`, and `sources` wins over
/// `source`.
pub fn sources_of_application<'a>(application: &'a Json<'a>) -> Vec<(Path<'a>, &'a Json<'a>)> {
    let spec = Path::of(&["spec"]);
    let several = (0..application["spec"]["sources"].items().len()).map(|index| spec.key("sources").index(index));
    let choices = [vec![spec.key("sourceHydrator").key("drySource")], several.collect(), vec![spec.key("source")]];
    let present = |fields: Vec<Path<'a>>| {
        let found = fields.into_iter().filter_map(|field| application.at(&field).map(|source| (field, source)));
        Some(found.collect::<Vec<_>>()).filter(|sources| !sources.is_empty())
    };
    choices.into_iter().find_map(present).unwrap_or_default()
}

/// Whether the manifest is a Helm or Argo CD hook. A hook exists only while it runs.
pub fn is_hook(manifest: &Json<'_>) -> bool {
    ["helm.sh/hook", "argocd.argoproj.io/hook"].iter().any(|key| manifest.annotations().get(key).is_some())
}

/// Whether the deployer replaces the object when an immutable field changes, instead of failing.
pub fn is_replaced(manifest: &Json<'_>) -> bool {
    is_hook(manifest)
        || argo_cd::options(manifest, SYNC_OPTIONS).any(|option| option == "Force=true")
        || flux::is_marked(manifest, "kustomize.toolkit.fluxcd.io/force", "enabled")
}
