//! Finds the Argo CD Application, Flux object or Helm release that deploys an object.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::argo_cd::{self, TRACKING_ANNOTATION, TRACKING_LABELS};
use super::{flux, helm};
use crate::json::{Json, Path};
use crate::object::{Gvk, managed_fields};
use crate::text::shortened;

/// No object has a longer name.
const MAX_NAME_BYTES: usize = 253;

/// For each tool: the kind of its deployer, the metadata map that it writes to, and a key prefix. The prefix followed
/// by `namespace` or `name` is the key that holds the deployer's namespace or name.
const MARKS: [(&str, &str, &str); 3] = [
    (DeployedBy::HELM_RELEASE, "labels", "helm.toolkit.fluxcd.io/"),
    (DeployedBy::KUSTOMIZATION, "labels", "kustomize.toolkit.fluxcd.io/"),
    (DeployedBy::RELEASE, "annotations", helm::RELEASE_PREFIX),
];

/// What deploys an object. The serialized form is public.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct DeployedBy {
    /// Argo CD's `Application`, Flux's `Kustomization` or `HelmRelease`, or Helm's `Release`.
    pub kind: String,
    /// Empty for an Application in Argo CD's own namespace, because the marks on its objects leave out that namespace.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    pub name: String,
}

impl DeployedBy {
    pub const APPLICATION: &str = "Application";
    pub const KUSTOMIZATION: &str = "Kustomization";
    pub const HELM_RELEASE: &str = "HelmRelease";
    pub const RELEASE: &str = "Release";

    /// Names a deployer. `None` if the name is empty.
    pub fn new(kind: &str, namespace: &str, name: &str) -> Option<Self> {
        let [namespace, name] = [namespace, name].map(|text| shortened(text, MAX_NAME_BYTES).into_owned());
        (!name.is_empty()).then(|| Self { kind: kind.into(), namespace, name })
    }

    /// The Application that a tracking mark names. Outside Argo CD's own namespace, the mark has the form
    /// `NAMESPACE_NAME`.
    pub fn application(instance: &str) -> Option<Self> {
        let (namespace, name) = instance.split_once('_').unwrap_or(("", instance));
        Self::new(Self::APPLICATION, namespace, name)
    }

    /// `NAMESPACE/NAME`, or the name alone if the namespace is not known.
    pub fn qualified_name(&self) -> String {
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        [&*self.namespace, slash, &self.name].concat()
    }

    /// Reads the marks that each tool leaves on an object. One tool may run another, as Flux runs Helm. The outermost
    /// tool then wins.
    pub fn of(object: &Json<'_>, gvk: Gvk<'_>, name: &str) -> Option<Self> {
        Self::application(tracking_application(object, gvk, name))
            .or_else(|| MARKS.into_iter().find_map(|it| marked(it, object)))
    }

    /// Reads only the marks of the tool that runs as this user, since an object may have the marks of several tools.
    pub fn as_seen_by(user: &str, object: &Json<'_>, gvk: Gvk<'_>, name: &str) -> Option<Self> {
        let kind = match user.rsplit(':').next() {
            Some(flux::KUSTOMIZE_MANAGER) => Self::KUSTOMIZATION,
            Some(flux::HELM_MANAGER) => Self::HELM_RELEASE,
            _ if user.contains("argocd") => return Self::application(tracking_application(object, gvk, name)),
            _ => return Self::of(object, gvk, name),
        };
        MARKS.into_iter().filter(|(own, ..)| *own == kind).find_map(|it| marked(it, object))
    }
}

fn marked((kind, place, prefix): (&str, &str, &str), object: &Json<'_>) -> Option<DeployedBy> {
    let marks = object["metadata"][place].members();
    let mark = |key| Some(marks.iter().find(|it| it.key.strip_prefix(prefix) == Some(key))?.value.text());
    mark("name").and_then(|name| DeployedBy::new(kind, mark("namespace").unwrap_or_default(), name))
}

/// The tool that deploys an object. The remedies for the object's problems depend on this tool.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Deployer {
    ArgoCd,
    Kustomization,
    HelmRelease,
    Helm,
    Unknown,
}

impl Deployer {
    /// Finds the tool from the object's marks, or from its field managers if it has no marks.
    pub fn of(deployed_by: Option<&DeployedBy>, object: &Json<'_>) -> Self {
        let is_written_by = |manager| managed_fields::entries(object).any(|entry| entry.manager() == manager);
        match deployed_by.map(|it| it.kind.as_str()) {
            Some(DeployedBy::APPLICATION) => Self::ArgoCd,
            Some(DeployedBy::KUSTOMIZATION) => Self::Kustomization,
            Some(DeployedBy::HELM_RELEASE) => Self::HelmRelease,
            Some(_) => Self::Helm,
            None if is_written_by(flux::KUSTOMIZE_MANAGER) => Self::Kustomization,
            None if is_written_by(flux::HELM_MANAGER) => Self::HelmRelease,
            None => Self::Unknown,
        }
    }
}

/// `Application shop`, `HelmRelease flux-system/shop`.
impl fmt::Display for DeployedBy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.qualified_name())
    }
}

/// The Application that Argo CD's tracking annotation or label names. Empty if there is none.
fn tracking_application<'a>(object: &'a Json<'a>, gvk: Gvk<'_>, own_name: &str) -> &'a str {
    // The form is `APPLICATION:GROUP/KIND:NAMESPACE/NAME`. An operator may copy the annotation to a child object. The
    // copy still names the parent, and does not count.
    let mut id = object.annotations()[TRACKING_ANNOTATION].text().splitn(3, ':');
    if let (Some(application), Some(kind), Some(name)) = (id.next(), id.next(), id.next())
        && kind.split_once('/') == Some((gvk.group, gvk.kind))
        && name.split_once('/').is_some_and(|(_, name)| name == own_name)
    {
        return application;
    }
    // Charts and operators set these labels too, so they count only if Argo CD has written them.
    let by_argo_cd = managed_fields::entries(object).filter(|entry| argo_cd::is_manager(entry.manager()));
    let is_argo_cds = |label: &&str| by_argo_cd.clone().any(|entry| entry.owns(&Path::label(label), object));
    let mut labels = TRACKING_LABELS.into_iter().filter(|label| object.labels().get(label).is_some());
    labels.find(is_argo_cds).map_or("", |label| object.labels()[label].text())
}
