//! What a request is about: a collection, a list of a collection's objects, or one object.

use kube::api::ListParams;
use kube::core::Request;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::View;
use crate::object::RBAC_GROUP;
use crate::schema::{Crd, Version};

const PATH_SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.');

pub const CRDS: Collection<'_> = Collection::new("apiextensions.k8s.io", "v1", "customresourcedefinitions");
pub const CLUSTER_ROLES: Collection<'_> = Collection::new(RBAC_GROUP, "v1", "clusterroles");
pub const CLUSTER_ROLE_BINDINGS: Collection<'_> = Collection::new(RBAC_GROUP, "v1", "clusterrolebindings");
pub const CONFIG_MAPS: Collection<'_> = Collection::new("", "v1", "configmaps");
pub const AUTOSCALERS: Collection<'_> = Collection::new("autoscaling", "v2", "horizontalpodautoscalers");
pub const EVENTS: Collection<'_> = Collection::new("", "v1", "events");
pub const SECRETS: Collection<'_> = Collection::new("", "v1", "secrets");
pub const LEASES: Collection<'_> = Collection::new("coordination.k8s.io", "v1", "leases");
pub const NAMESPACES: Collection<'_> = Collection::new("", "v1", "namespaces");
pub const SERVICE_ACCOUNTS: Collection<'_> = Collection::new("", "v1", "serviceaccounts");
/// Only a name for messages: see [`Api::openapi`](super::Api::openapi).
pub const OPENAPI: Collection<'_> = Collection::new("", "", "/openapi/v3");

/// The objects of one resource, in one namespace or in all.
#[derive(Debug, Clone, Copy)]
pub struct Collection<'a> {
    pub group: &'a str,
    pub(super) version: &'a str,
    pub plural: &'a str,
    pub(super) namespace: &'a str,
}

/// Which objects of a collection to read, and how.
pub struct List<'a> {
    pub(super) collection: Collection<'a>,
    pub(super) view: View,
    pub(super) params: ListParams,
    pub(super) max_pages: usize,
    /// The size that a page may grow to.
    pub(super) page_bytes: Option<usize>,
}

impl List<'_> {
    pub fn at_most(self, max_pages: usize) -> Self {
        Self { max_pages, ..self }
    }

    /// Sizes each page after the first to about `bytes`, going by the size of the previous page's objects. A page of
    /// several objects is never read beyond twice this size.
    pub fn growing_to(self, bytes: usize) -> Self {
        Self { page_bytes: Some(bytes), ..self }
    }

    /// Filters the list by a field selector and a label selector. Either may be empty.
    pub fn matching(self, fields: &str, labels: &str) -> Self {
        Self { params: self.params.fields(fields).labels(labels), ..self }
    }
}

/// The address of one object.
pub struct Object<'a> {
    pub(super) collection: Collection<'a>,
    pub(super) name: &'a str,
}

impl<'a> Collection<'a> {
    pub const fn new(group: &'a str, version: &'a str, plural: &'a str) -> Self {
        Self { group, version, plural, namespace: "" }
    }

    pub const fn of_type<K: k8s_openapi::Resource>() -> Self {
        Self::new(K::GROUP, K::VERSION, K::URL_PATH_SEGMENT)
    }

    pub fn of(crd: &'a Crd, version: &'a Version) -> Self {
        Self::new(&crd.group, &version.name, &crd.plural)
    }

    pub fn within(self, namespace: &'a str) -> Self {
        Self { namespace, ..self }
    }

    pub fn in_pages_of(self, objects: u32, view: View) -> List<'a> {
        List {
            collection: self,
            view,
            params: ListParams::default().limit(objects),
            max_pages: usize::MAX,
            page_bytes: None,
        }
    }

    pub fn named(self, name: &'a str) -> Object<'a> {
        Object { collection: self, name }
    }

    pub(super) fn request(&self) -> Request {
        let root = if self.group.is_empty() { "api" } else { "apis" };
        let scope = if self.namespace.is_empty() { "" } else { "namespaces" };
        let segments = [root, self.group, self.version, scope, self.namespace, self.plural];
        let encoded =
            segments.into_iter().filter(|segment| !segment.is_empty()).map(|segment| format!("/{}", encode(segment)));
        Request::new(encoded.collect::<String>())
    }
}

/// As kubectl spells it: `widgets.example.com`.
impl std::fmt::Display for Collection<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}{}{}", self.plural, if self.group.is_empty() { "" } else { "." }, self.group)
    }
}

/// Escapes one segment of a collection's path, which may come from a review. kube escapes an object's name itself.
pub(super) fn encode(segment: &str) -> String {
    utf8_percent_encode(segment, PATH_SEGMENT).to_string()
}
