//! A write, and who has written an object or one field of it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::managed_fields::{self, Entry};
use crate::globs::Globs;
use crate::json::{Json, Path};

pub const GARBAGE_COLLECTORS: [&str; 3] = [
    "system:serviceaccount:kube-system:generic-garbage-collector",
    "system:serviceaccount:kube-system:namespace-controller",
    "system:kube-controller-manager",
];

/// What a request says of its write, besides the object.
#[derive(Default)]
pub struct Write<'a> {
    pub caller: Caller,
    /// `None` on create.
    pub old: Option<&'a Json<'a>>,
    pub user: &'a str,
    /// Empty unless the client names one.
    pub field_manager: &'a str,
    pub subresource: &'a str,
    /// The request deletes the object. `old` is then the object itself.
    pub is_deletion: bool,
}

impl Write<'_> {
    /// Whether the writer is the controller that deletes the objects whose owner, or whose namespace, has been deleted.
    pub fn is_by_garbage_collector(&self) -> bool {
        GARBAGE_COLLECTORS.contains(&self.user)
    }

    /// Whether the user is Flux's helm-controller. A HelmRelease is applied as that user, unless it names another
    /// ServiceAccount.
    pub fn is_by_helm_controller(&self) -> bool {
        self.user.ends_with(":helm-controller")
    }
}

/// Who has sent a review.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Caller {
    /// The API server decodes the object first, and calls `/mutate` before `/validate`.
    ApiServer,
    /// Somebody who tries out a standalone server.
    #[default]
    Hand,
}

#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Writers {
    /// User name globs.
    pub(super) users: Globs,
    /// Field manager globs.
    pub(super) managers: Globs,
}

impl Writers {
    pub fn is_empty(&self) -> bool {
        self.users.is_empty() && self.managers.is_empty()
    }

    pub fn include(&self, writer: &Writer<'_>) -> bool {
        writer.user.is_some_and(|user| self.users.matches(user))
            || writer.managers.iter().any(|name| self.managers.matches(name))
    }
}

/// A user and its field managers, as far as they are known.
#[derive(Clone)]
pub struct Writer<'a> {
    /// Known only for the current write.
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

    /// The field's owners in `managedFields`, if it has any.
    pub fn of_field(object: &'a Json<'a>, path: &Path<'_>) -> Option<Self> {
        let managers: Vec<_> = managed_fields::owners(object, path).map(Entry::manager).collect();
        (!managers.is_empty()).then_some(Self { user: None, managers })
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
