//! The AdmissionReview that the API server sends.

use crate::engine::{Origin, Subject};
use crate::json::{Json, Reader, Stop, SyntaxError};
use crate::object::flux::{HELM_MANAGER, KUSTOMIZE_MANAGER};
use crate::object::{Caller, Gvk, Write, argo_cd, managed_fields};
use crate::release;

/// Why a body is no AdmissionReview. It never quotes the body.
#[derive(Debug, thiserror::Error)]
pub enum Malformed {
    #[error("the body is not UTF-8")]
    NotUtf8,
    #[error("the body is not JSON: {0}")]
    NotJson(SyntaxError),
    #[error("the body is not an AdmissionReview of admission.k8s.io/v1")]
    NotAReview,
    #[error("the AdmissionReview has no {0}")]
    Missing(&'static str),
}

/// The values that we use of a review's `request`. They borrow from the body.
#[derive(Default)]
pub struct Review<'a> {
    uid: Json<'a>,
    operation: Json<'a>,
    dry_run: Json<'a>,
    kind: [Json<'a>; 3],
    resource: [Json<'a>; 3],
    subresource: Json<'a>,
    namespace: Json<'a>,
    name: Json<'a>,
    user: Json<'a>,
    groups: Json<'a>,
    field_manager: Json<'a>,
    object: Json<'a>,
    old_object: Json<'a>,
}

/// Reads a body. What is around its objects is half of a small review, and so gets no tree.
pub fn parse(body: &[u8]) -> Result<Review<'_>, Malformed> {
    let text = str::from_utf8(body).map_err(|_| Malformed::NotUtf8)?;
    let (mut api_version, mut kind, mut review) = (Json::Null, Json::Null, None);
    // The bulk of managedFields is a large part of an object, and few requests need it.
    let read = Reader::read_all(text, Some(managed_fields::FIELD_SET), |reader| {
        reader.each_member(|reader, key| {
            match key {
                "apiVersion" => api_version = reader.tree()?,
                "kind" => kind = reader.tree()?,
                "request" => review = Review::read(reader)?,
                _ => reader.skip()?,
            }
            Ok(())
        })
    });
    read.map_err(Malformed::NotJson)?;
    if api_version.text() != "admission.k8s.io/v1" || kind.text() != "AdmissionReview" {
        return Err(Malformed::NotAReview);
    }
    review.ok_or(Malformed::Missing("request"))
}

impl<'a> Review<'a> {
    /// `None` if the value is not an object.
    fn read(reader: &mut Reader<'a>) -> Result<Option<Self>, Stop> {
        let mut review = Self::default();
        Ok(reader.each_member(|reader, key| review.take(reader, key))?.then_some(review))
    }

    fn take(&mut self, reader: &mut Reader<'a>, key: &str) -> Result<(), Stop> {
        match key {
            "uid" => self.uid = reader.tree()?,
            "operation" => self.operation = reader.tree()?,
            "dryRun" => self.dry_run = reader.tree()?,
            "kind" => self.kind = reader.pick(["group", "version", "kind"])?,
            "resource" => self.resource = reader.pick(["group", "version", "resource"])?,
            "subResource" => self.subresource = reader.tree()?,
            "namespace" => self.namespace = reader.tree()?,
            "name" => self.name = reader.tree()?,
            "userInfo" => [self.user, self.groups] = reader.pick(["username", "groups"])?,
            "options" => [self.field_manager] = reader.pick(["fieldManager"])?,
            "object" => self.object = reader.tree()?,
            "oldObject" => self.old_object = reader.tree()?,
            _ => reader.skip()?,
        }
        Ok(())
    }
}

/// What a review asks about.
pub struct Request<'a> {
    pub uid: &'a str,
    pub operation: &'a str,
    pub dry_run: bool,
    pub groups: &'a [Json<'a>],
    pub gvk: Gvk<'a>,
    /// The plural, as in URLs.
    pub resource: &'a str,
    pub namespace: &'a str,
    pub name: &'a str,
    /// For a deletion, the stored one.
    pub object: &'a Json<'a>,
    pub write: Write<'a>,
}

impl<'a> Request<'a> {
    pub fn of(review: &'a Review<'a>, caller: Caller) -> Result<Self, Malformed> {
        let is_deletion = review.operation.text() == "DELETE";
        let object = if is_deletion { &review.old_object } else { &review.object };
        let ([group, version, kind], [resource_group, resource_version, resource]) = (&review.kind, &review.resource);
        let mut parsed = Self {
            uid: required(&review.uid, "request.uid")?,
            operation: required(&review.operation, "request.operation")?,
            dry_run: review.dry_run.is_true(),
            groups: review.groups.items(),
            gvk: Gvk { group: group.text(), version: version.text(), kind: required(kind, "request.kind")? },
            resource: resource.text(),
            namespace: identity(&review.namespace, object, "namespace"),
            name: identity(&review.name, object, "name"),
            object,
            write: Write {
                caller,
                old: Some(&review.old_object).filter(|old| old.is_object()),
                user: review.user.text(),
                field_manager: review.field_manager.text(),
                subresource: review.subresource.text(),
                is_deletion,
            },
        };
        // What is written is the object behind the Scale. Its kind is not in the review.
        if parsed.is_scale_write() {
            (parsed.gvk.group, parsed.gvk.version) = (resource_group.text(), resource_version.text());
        }
        if parsed.is_write() && !object.is_object() {
            return Err(Malformed::Missing("request.object"));
        }
        Ok(parsed)
    }

    pub fn is_write(&self) -> bool {
        matches!(self.operation, "CREATE" | "UPDATE")
    }

    pub fn is_scale_write(&self) -> bool {
        self.write.subresource == "scale"
    }

    /// Whether the writer is Argo CD or Flux.
    pub fn is_by_gitops(&self) -> bool {
        let manager = self.write.field_manager;
        argo_cd::is_manager(manager) || [KUSTOMIZE_MANAGER, HELM_MANAGER].contains(&manager)
    }

    /// Whether one of them stores a manifest that has changed. Argo CD applies the others again in every sync.
    pub fn is_deployment_of_change(&self) -> bool {
        let is_changed = |old: &Json<'_>| {
            let mut keys = old.members().iter().chain(self.object.members()).map(|member| &*member.key);
            old.annotations() != self.object.annotations()
                || old.labels() != self.object.labels()
                || keys.any(|key| !matches!(key, "metadata" | "status") && old[key] != self.object[key])
        };
        let is_stored = self.is_write() && !self.dry_run && self.write.subresource.is_empty();
        self.is_by_gitops() && is_stored && self.write.old.is_none_or(is_changed)
    }

    /// The packed Helm release, if the request stores one that is to be judged.
    pub fn pending_release(&'a self) -> Option<&'a str> {
        if self.gvk.is("", "Secret") { release::pending_release(&self.subject()) } else { None }
    }

    /// The resourceVersion that an update replaces. Empty on create.
    pub fn old_resource_version(&self) -> &'a str {
        self.write.old.map_or("", |old| old.resource_version())
    }

    pub fn subject(&'a self) -> Subject<'a> {
        Subject::identified(self.object, self.gvk, self.namespace, self.name, Origin::Write(&self.write))
    }
}

/// The text of a field that every review has. `name` is for the error.
fn required<'a>(field: &'a Json<'a>, name: &'static str) -> Result<&'a str, Malformed> {
    match field.text() {
        "" => Err(Malformed::Missing(name)),
        text => Ok(text),
    }
}

/// The `name` or the `namespace`, from the request or else from its object.
fn identity<'a>(in_request: &'a Json<'a>, object: &'a Json<'a>, key: &str) -> &'a str {
    match in_request.text() {
        "" => object["metadata"][key].text(),
        text => text,
    }
}
