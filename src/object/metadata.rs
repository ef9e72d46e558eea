//! The parts of `metadata` that everything reads. Kubernetes does not tell an empty one from an absent one.

use crate::json::{Json, Path};

impl Json<'_> {
    pub fn name(&self) -> &str {
        self["metadata"]["name"].text()
    }

    pub fn namespace(&self) -> &str {
        self["metadata"]["namespace"].text()
    }

    pub fn resource_version(&self) -> &str {
        self["metadata"]["resourceVersion"].text()
    }

    pub fn labels(&self) -> &Self {
        &self["metadata"]["labels"]
    }

    pub fn annotations(&self) -> &Self {
        &self["metadata"]["annotations"]
    }

    pub fn has_owner(&self) -> bool {
        !self["metadata"]["ownerReferences"].items().is_empty()
    }

    pub fn is_being_deleted(&self) -> bool {
        !self["metadata"]["deletionTimestamp"].is_null()
    }
}

impl<'a> Path<'a> {
    pub fn label(key: &'a str) -> Self {
        Self::of(&["metadata", "labels", key])
    }

    pub fn annotation(key: &'a str) -> Self {
        Self::of(&["metadata", "annotations", key])
    }
}
