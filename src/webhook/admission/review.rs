//! The AdmissionReview that the API server sends.

use crate::engine::{Origin, Subject};
use crate::gitops::argo_cd;
use crate::gitops::flux::{HELM_MANAGER, KUSTOMIZE_MANAGER};
use crate::json::Json;
use crate::object::{Caller, Gvk, Write, managed_fields};
use crate::release;

/// Why a body is not a valid AdmissionReview. The error never quotes the body.
#[derive(Debug, thiserror::Error)]
pub enum Malformed {
    #[error("the body is not UTF-8")]
    NotUtf8,
    #[error("the body is not JSON: {0}")]
    NotJson(serde_json::Error),
    #[error("the body is not an AdmissionReview of admission.k8s.io/v1")]
    NotAReview,
    #[error("the AdmissionReview has no {0}")]
    Missing(&'static str),
}

/// Reads a body into a tree that borrows from the body.
pub fn parse(body: &[u8]) -> Result<Json<'_>, Malformed> {
    let text = str::from_utf8(body).map_err(|_| Malformed::NotUtf8)?;
    // The field sets in managedFields are a large part of an object, and few requests need them. So parsing them is
    // deferred.
    let review = Json::parse_deferring(text, Some(managed_fields::FIELD_SET)).map_err(Malformed::NotJson)?;
    if review["apiVersion"].text() != "admission.k8s.io/v1" || review["kind"].text() != "AdmissionReview" {
        return Err(Malformed::NotAReview);
    }
    Ok(review)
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
    /// The new object or, for a deletion, the stored object.
    pub object: &'a Json<'a>,
    pub write: Write<'a>,
}

impl<'a> Request<'a> {
    pub fn of(review: &'a Json<'a>, caller: Caller) -> Result<Self, Malformed> {
        let request = review.get("request").filter(|it| it.is_object()).ok_or(Malformed::Missing("request"))?;
        let is_deletion = request["operation"].text() == "DELETE";
        let object = if is_deletion { &request["oldObject"] } else { &request["object"] };
        let (kind, resource) = (&request["kind"], &request["resource"]);
        let mut parsed = Self {
            uid: required(&request["uid"], "request.uid")?,
            operation: required(&request["operation"], "request.operation")?,
            dry_run: request["dryRun"].is_true(),
            groups: request["userInfo"]["groups"].items(),
            gvk: Gvk {
                group: kind["group"].text(),
                version: kind["version"].text(),
                kind: required(&kind["kind"], "request.kind")?,
            },
            resource: resource["resource"].text(),
            namespace: identity(&request["namespace"], object, "namespace"),
            name: identity(&request["name"], object, "name"),
            object,
            write: Write {
                caller,
                old: request.get("oldObject").filter(|old| old.is_object()),
                user: request["userInfo"]["username"].text(),
                field_manager: request["options"]["fieldManager"].text(),
                subresource: request["subResource"].text(),
                is_deletion,
            },
        };
        // A scale write changes the scaled object, so use that object's group and version. The review does not have
        // that object's kind.
        if parsed.is_scale_write() {
            (parsed.gvk.group, parsed.gvk.version) = (resource["group"].text(), resource["version"].text());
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

    /// Whether Argo CD or Flux is storing a new or changed manifest. Argo CD also applies unchanged manifests in every
    /// sync.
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

    /// The packed Helm release, if the request stores one that is to be checked.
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
