//! The object under judgement, and where it comes from.

use crate::json::Json;
use crate::schema::{Gvk, Unknown};

pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

pub struct Subject<'a> {
    pub object: &'a Json<'a>,
    pub gvk: Gvk<'a>,
    pub namespace: &'a str,
    pub name: &'a str,
    pub origin: Origin<'a>,
    /// The manifest as its author wrote it, before the API server pruned it.
    pub applied: Option<Json<'a>>,
}

#[derive(Clone, Copy)]
pub enum Origin<'a> {
    /// An admission request. The object was pruned before we saw it.
    Write(&'a Write<'a>),
    /// A manifest inside the Helm release that this request stores.
    Release(&'a Write<'a>),
    File,
    /// Read from the cluster.
    Stored,
}

#[derive(Default)]
pub struct Write<'a> {
    /// `None` on create.
    pub old: Option<&'a Json<'a>>,
    pub user: &'a str,
    /// Empty unless the client names one.
    pub field_manager: &'a str,
    pub subresource: &'a str,
}

impl<'a> Subject<'a> {
    pub fn new(object: &'a Json<'a>, origin: Origin<'a>) -> Self {
        let metadata = &object["metadata"];
        Self::identified(object, Gvk::of(object), metadata["namespace"].text(), metadata["name"].text(), origin)
    }

    pub fn identified(
        object: &'a Json<'a>,
        gvk: Gvk<'a>,
        namespace: &'a str,
        name: &'a str,
        origin: Origin<'a>,
    ) -> Self {
        let mut subject = Self { object, gvk, namespace, name, origin, applied: None };
        if matches!(origin, Origin::Write(_) | Origin::Stored) && !crate::schema::builtin::is_group(gvk.group) {
            subject.applied = subject.applied_to(object);
        }
        subject
    }

    pub fn write(&self) -> Option<&'a Write<'a>> {
        if let Origin::Write(write) = self.origin { Some(write) } else { None }
    }

    pub fn old(&self) -> Option<&'a Json<'a>> {
        self.write()?.old
    }

    /// The manifest that was applied before this write.
    pub fn old_applied(&self) -> Option<Json<'a>> {
        self.applied_to(self.old()?)
    }

    /// The write is an apply of a new or changed manifest, not one that merely carries it along.
    pub fn is_applying(&self) -> bool {
        let annotation = |object: &'a Json<'a>| &object["metadata"]["annotations"][LAST_APPLIED];
        self.applied.is_some()
            && self.write().is_some_and(|write| write.old.map(annotation) != Some(annotation(self.object)))
    }

    pub fn is_status_write(&self) -> bool {
        self.write().is_some_and(|write| write.subresource == "status")
    }

    /// Typed clients and templates send empty values unasked, and an operator must be able to report its status.
    pub fn must_be_let_through(&self, field: &Unknown<'_>) -> bool {
        field.value.is_empty() || self.is_status_write() || field.path.is_under("status")
    }

    /// Refusing the object would block a deletion or a disaster recovery.
    pub fn must_be_admitted(&self) -> bool {
        let Some(write) = self.write() else { return false };
        let restore = |object: &'a Json<'a>| object["metadata"]["labels"].get("velero.io/restore-name");
        // The label stays for good, so only the write that sets it is the restore.
        let is_restore = restore(self.object).is_some() && write.old.and_then(restore) != restore(self.object);
        is_restore || !self.object["metadata"]["deletionTimestamp"].is_null()
    }

    /// The annotation may be any text, and operators copy it onto their children.
    fn applied_to(&self, object: &'a Json<'a>) -> Option<Json<'a>> {
        let manifest = Json::parse(object["metadata"]["annotations"][LAST_APPLIED].as_str()?).ok()?;
        let namespace = manifest["metadata"]["namespace"].text();
        let is_ours = Gvk::of(&manifest).is(self.gvk.group, self.gvk.kind)
            && manifest["metadata"]["name"].text() == self.name
            && (namespace.is_empty() || self.namespace.is_empty() || namespace == self.namespace);
        is_ours.then_some(manifest)
    }
}
