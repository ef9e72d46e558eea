//! What a rule can know of the manifest behind an object.

use super::Subject;
use crate::json::Json;
use crate::schema::Gvk;

pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// Field managers whose writes send the manifest again, even when the annotation stays as it is.
const APPLIERS: [&str; 2] = ["kubectl-client-side-apply", "argocd-controller"];

/// The manifest in an object's last-applied annotation.
pub struct Applied<'a> {
    pub manifest: Json<'a>,
    pub delivery: Delivery,
}

/// What the write at hand has to do with the manifest in the annotation.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Delivery {
    /// It applies a new or changed manifest.
    New,
    /// It applies the same manifest as before.
    Repeated,
    /// It applies nothing: the annotation is left from an earlier write.
    Carried,
}

impl<'a> Applied<'a> {
    pub(super) fn of(subject: &Subject<'a>) -> Option<Self> {
        Some(Self { manifest: manifest_in(subject.object, subject)?, delivery: delivery(subject) })
    }

    /// Whether the write at hand sends this manifest's fields.
    pub fn is_sent(&self) -> bool {
        self.delivery != Delivery::Carried
    }
}

/// The manifest in the object's annotation, if it is the subject's own. The annotation may be any
/// text, and operators copy it onto their children.
pub(super) fn manifest_in<'a>(object: &'a Json<'a>, subject: &Subject<'_>) -> Option<Json<'a>> {
    let manifest = Json::parse(annotation(object).as_str()?).ok()?;
    let namespace = manifest["metadata"]["namespace"].text();
    let is_subjects = Gvk::of(&manifest).is(subject.gvk.group, subject.gvk.kind)
        && manifest["metadata"]["name"].text() == subject.name
        && (namespace.is_empty() || subject.namespace.is_empty() || namespace == subject.namespace);
    is_subjects.then_some(manifest)
}

fn annotation<'a>(object: &'a Json<'a>) -> &'a Json<'a> {
    &object["metadata"]["annotations"][LAST_APPLIED]
}

fn delivery(subject: &Subject<'_>) -> Delivery {
    let Some(write) = subject.write() else { return Delivery::Carried };
    if write.old.map(annotation) != Some(annotation(subject.object)) {
        return Delivery::New;
    }
    // A server-side apply leaves the annotation of an earlier client-side one behind.
    let is_server_side = super::managed_fields::entries(subject.object).any(|it| it.is_apply_by(write.field_manager));
    if APPLIERS.contains(&write.field_manager) && !is_server_side { Delivery::Repeated } else { Delivery::Carried }
}
