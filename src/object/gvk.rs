//! The group, version and kind of an object, and its name.

use crate::json::Json;

pub const RBAC_GROUP: &str = "rbac.authorization.k8s.io";

/// What an object is. The empty group is the core group.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Gvk<'a> {
    pub group: &'a str,
    pub version: &'a str,
    pub kind: &'a str,
}

impl<'a> Gvk<'a> {
    pub const CRD: Self = Self { group: "apiextensions.k8s.io", version: "v1", kind: "CustomResourceDefinition" };
    pub const SECRET: Self = Self { group: "", version: "v1", kind: "Secret" };

    pub fn of(object: &'a Json<'_>) -> Self {
        let api_version = object["apiVersion"].text();
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        Self { group, version, kind: object["kind"].text() }
    }

    pub fn is(&self, group: &str, kind: &str) -> bool {
        self.kind == kind && self.group == group
    }

    pub fn is_crd(&self) -> bool {
        self.is("apiextensions.k8s.io", "CustomResourceDefinition")
    }

    pub fn api_version(&self) -> String {
        if self.group.is_empty() { self.version.to_owned() } else { [self.group, self.version].join("/") }
    }
}

/// Names one object. The namespace is empty for a kind that has none.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ObjectRef<'a> {
    pub gvk: Gvk<'a>,
    pub namespace: &'a str,
    pub name: &'a str,
}

impl<'a> ObjectRef<'a> {
    /// The parts that identify the object. The version is not one of them.
    pub fn key(&self) -> [&'a str; 4] {
        [self.gvk.group, self.gvk.kind, self.namespace, self.name]
    }
}
