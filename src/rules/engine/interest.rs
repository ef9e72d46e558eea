//! The writes that a rule wants to see, from which the webhook configurations are derived.

use crate::schema::Crd;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Interest {
    /// Each of these three may be `*`.
    pub group: String,
    pub version: String,
    pub resource: String,
    /// Writes to the `status` subresource too.
    pub status: bool,
    pub operations: Operations,
    /// CEL that must never fail to evaluate.
    pub condition: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Operations {
    Both,
    Create,
    Update,
}

impl Operations {
    pub fn names(self) -> &'static [&'static str] {
        match self {
            Self::Both => &["CREATE", "UPDATE"],
            Self::Create => &["CREATE"],
            Self::Update => &["UPDATE"],
        }
    }
}

impl Interest {
    pub fn new(group: &str, resource: &str) -> Self {
        Self {
            group: group.into(),
            version: "*".into(),
            resource: resource.into(),
            status: false,
            operations: Operations::Both,
            condition: None,
        }
    }

    pub fn in_kind(crd: &Crd) -> Self {
        Self::new(&crd.group, &crd.plural)
    }

    pub fn on(self, operations: Operations) -> Self {
        Self { operations, ..self }
    }

    pub fn when(self, condition: impl Into<String>) -> Self {
        Self { condition: Some(condition.into()), ..self }
    }
}

/// A CEL string or list of strings. JSON's syntax for them is valid CEL.
pub fn cel(literal: impl serde::Serialize) -> String {
    serde_json::to_string(&literal).unwrap_or_default()
}
