//! Finds the Argo CD Application, Flux object or Helm release that deploys an object.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::argo_cd::{self, TRACKING_ANNOTATION, TRACKING_LABELS};
use super::{Gvk, helm, managed_fields};
use crate::json::{Json, Path};
use crate::text::shortened;

/// No object has a longer name.
const MAX_NAME_BYTES: usize = 253;

/// The two labels or annotations in which a tool names the object of its own that deploys another.
struct Marks {
    kind: &'static str,
    place: &'static str,
    namespace_key: &'static str,
    name_key: &'static str,
}

const MARKS: [Marks; 3] = [
    Marks {
        kind: "HelmRelease",
        place: "labels",
        namespace_key: "helm.toolkit.fluxcd.io/namespace",
        name_key: "helm.toolkit.fluxcd.io/name",
    },
    Marks {
        kind: "Kustomization",
        place: "labels",
        namespace_key: "kustomize.toolkit.fluxcd.io/namespace",
        name_key: "kustomize.toolkit.fluxcd.io/name",
    },
    Marks {
        kind: "Release",
        place: "annotations",
        namespace_key: helm::RELEASE_NAMESPACE,
        name_key: helm::RELEASE_NAME,
    },
];

/// What deploys an object. The serialized form is public.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct DeployedBy {
    /// Argo CD's `Application`, Flux's `Kustomization` or `HelmRelease`, or Helm's `Release`.
    pub kind: String,
    /// Empty for an Application in Argo CD's own namespace, which its objects do not name.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    pub name: String,
}

impl DeployedBy {
    pub const APPLICATION: &str = "Application";

    /// Names a deployer. `None` if the name is empty.
    pub fn new(kind: &str, namespace: &str, name: &str) -> Option<Self> {
        let [namespace, name] = [namespace, name].map(|text| shortened(text, MAX_NAME_BYTES).into_owned());
        (!name.is_empty()).then(|| Self { kind: kind.into(), namespace, name })
    }

    /// Reads the marks that each tool leaves on an object. The outermost tool wins, as Flux runs Helm.
    pub fn of(object: &Json<'_>, gvk: Gvk<'_>, name: &str) -> Option<Self> {
        if let Some(application) = Self::application(tracking_application(object, gvk, name)) {
            return Some(application);
        }
        for Marks { kind, place, namespace_key, name_key } in MARKS {
            let marks = &object["metadata"][place];
            if let Some(deployer) = Self::new(kind, marks[namespace_key].text(), marks[name_key].text()) {
                return Some(deployer);
            }
        }
        None
    }

    /// The Application that a tracking mark names. Argo CD writes `NAMESPACE_NAME` for an Application outside
    /// its own namespace.
    fn application(instance: &str) -> Option<Self> {
        let (namespace, name) = instance.split_once('_').unwrap_or(("", instance));
        Self::new(Self::APPLICATION, namespace, name)
    }
}

/// `Application shop`, `HelmRelease flux-system/shop`.
impl fmt::Display for DeployedBy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        write!(f, "{} {}{slash}{}", self.kind, self.namespace, self.name)
    }
}

/// The Application that Argo CD's tracking annotation or label names. Empty if there is none.
fn tracking_application<'a>(object: &'a Json<'a>, gvk: Gvk<'_>, own_name: &str) -> &'a str {
    let metadata = &object["metadata"];
    // `APPLICATION:GROUP/KIND:NAMESPACE/NAME`. A copy on an operator's child names the parent.
    let mut id = metadata["annotations"][TRACKING_ANNOTATION].text().splitn(3, ':');
    if let (Some(application), Some(kind), Some(name)) = (id.next(), id.next(), id.next())
        && kind.split_once('/') == Some((gvk.group, gvk.kind))
        && name.split_once('/').is_some_and(|(_, name)| name == own_name)
    {
        return application;
    }
    // Charts and operators set these labels too, so they count only if Argo CD has written them.
    for label in TRACKING_LABELS {
        if let Some(application) = metadata["labels"][label].as_str() {
            let path = Path::label(label);
            if managed_fields::owners(object, &path).any(|entry| argo_cd::is_manager(entry.manager())) {
                return application;
            }
        }
    }
    ""
}
