//! Who has written an object, or one field of it.

use super::{Globs, Write, known_writers};
use crate::json::Json;

/// A user and its field managers, as far as they are known.
#[derive(Clone)]
pub struct Writer<'a> {
    /// Known only for the write at hand.
    pub user: Option<&'a str>,
    pub managers: Vec<&'a str>,
}

impl<'a> Writer<'a> {
    /// The writer as its request names it. Many clients name no manager.
    pub fn of_request(write: &Write<'a>) -> Self {
        let managers = if write.field_manager.is_empty() { Vec::new() } else { vec![write.field_manager] };
        Self { user: Some(write.user), managers }
    }

    /// A writer that is known only from `managedFields`.
    pub fn of_manager(manager: &'a str) -> Self {
        Self { user: None, managers: vec![manager] }
    }

    pub fn matches(&self, users: &Globs, managers: &Globs) -> bool {
        self.user.is_some_and(|user| users.matches(user)) || self.managers.iter().any(|name| managers.matches(name))
    }

    /// Whether it is a tool that applies what people wrote, such as Argo CD, Helm or kubectl.
    pub fn is_known_deployer(&self, object: &Json<'_>) -> bool {
        known_writers::is_deployer(self, object)
    }

    /// Whether its user is known, and is neither a ServiceAccount nor kube-controller-manager.
    pub fn is_person(&self) -> bool {
        self.user
            .is_some_and(|user| !user.starts_with("system:serviceaccount:") && user != "system:kube-controller-manager")
    }

    /// What to call it in a message: its field manager, or else its user.
    pub fn name(&self) -> &'a str {
        self.managers.first().copied().or(self.user).unwrap_or_default()
    }
}
