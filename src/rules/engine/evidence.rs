//! What a rule can know of the manifest behind an object.

use super::{Caller, Origin, Subject, Write};
use crate::json::Json;
use crate::schema::{Crd, Gvk};

pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// Field managers whose writes send the manifest again, even when the annotation stays as it is.
const APPLIERS: [&str; 2] = ["kubectl-client-side-apply", "argocd-controller"];

/// Whether the object still shows what its author wrote and, if not, what does.
#[derive(Clone, Copy)]
pub enum Evidence<'a> {
    /// Nothing has pruned the object, so its unknown fields are its author's.
    Unpruned(Unpruned),
    /// The API server has pruned it. Only the manifest as applied can show what is missing.
    Pruned { applied: Option<&'a Applied<'a>> },
    /// It was read from the cluster, so what is missing was lost some time ago.
    Stored { applied: Option<&'a Applied<'a>> },
}

/// Why an object reaches the rules unpruned.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unpruned {
    /// It is in a file or in a Helm release.
    Manifest,
    /// It is in a review that no API server has sent.
    PostedByHand,
    /// Its CRD is open. While a CRD is being opened or closed, the API server may prune all the same.
    Intercepted,
}

impl<'a> Evidence<'a> {
    pub fn of(subject: &'a Subject<'a>, crd: Option<&Crd>) -> Self {
        let applied = subject.applied.as_ref();
        match subject.origin {
            Origin::File | Origin::Release { .. } => Self::Unpruned(Unpruned::Manifest),
            Origin::Stored => Self::Stored { applied },
            Origin::Write(_) if crd.is_some_and(|crd| crd.openness.has_open_nodes()) => {
                Self::Unpruned(Unpruned::Intercepted)
            }
            Origin::Write(Write { caller: Caller::Hand, .. }) => Self::Unpruned(Unpruned::PostedByHand),
            Origin::Write(Write { caller: Caller::ApiServer, .. }) => Self::Pruned { applied },
        }
    }
}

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
