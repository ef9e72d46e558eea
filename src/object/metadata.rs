//! The parts that every object has, most of them in `metadata`. Kubernetes does not tell an empty one from an absent one.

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

    /// One of `status.conditions`. Null if there is none of this type.
    pub fn condition(&self, of_type: &str) -> &Self {
        self["status"]["conditions"].items().iter().find(|it| it["type"].text() == of_type).unwrap_or(&Json::Null)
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
