//! What the author of a manifest can do about a problem, beyond reading its hint.

use json_patch::PatchOperation;
use serde::{Serialize, Serializer};

use super::Remedy;
use crate::object::{Gvk, RBAC_GROUP};

/// How to fix a problem. Only a patch is serialized.
#[derive(Debug, Default)]
pub enum Fix {
    #[default]
    None,
    /// `check --fix` applies this patch. It deletes no value.
    Safe(Vec<PatchOperation>),
    /// `check --fix` applies this patch to the document at the finding's line. That document is either not a manifest,
    /// or not the subject.
    AsWritten(Vec<PatchOperation>),
    /// This patch is only shown. The author must decide.
    Suggested(Vec<PatchOperation>),
    /// `check --fix` puts the value in quotes. A patch cannot do this, since only the source text tells `1.10` from
    /// `1.1`.
    Quotes,
    /// Commands or settings for a person. `why` merges the steps of similar problems.
    Steps(Box<Remedy>),
}

impl Fix {
    /// The patch operations. Empty if the fix is not a patch.
    pub fn patch(&self) -> &[PatchOperation] {
        match self {
            Self::Safe(patch) | Self::AsWritten(patch) | Self::Suggested(patch) => patch,
            Self::None | Self::Quotes | Self::Steps(_) => &[],
        }
    }

    pub fn has_no_patch(&self) -> bool {
        self.patch().is_empty()
    }

    /// Whether `check --fix` tries to apply this fix.
    pub fn is_automatic(&self) -> bool {
        match self {
            Self::Safe(patch) | Self::AsWritten(patch) => !patch.is_empty(),
            Self::Quotes => true,
            Self::None | Self::Suggested(_) | Self::Steps(_) => false,
        }
    }

    /// Leaves the fix to a person if the object is a role or a binding. Even a fix of its labels or its `apiVersion`
    /// can change who holds which rights.
    pub(super) fn unless_granting(self, gvk: Gvk<'_>) -> Self {
        // OpenShift has bindings in a group of its own.
        let grants = gvk.group == RBAC_GROUP || gvk.kind.ends_with("RoleBinding");
        match self {
            Self::Safe(patch) if grants => Self::Suggested(patch),
            Self::Quotes if grants => Self::None,
            fix => fix,
        }
    }

    pub fn needs_quotes(&self) -> bool {
        matches!(self, Self::Quotes)
    }

    pub fn steps(&self) -> Option<&Remedy> {
        if let Self::Steps(remedy) = self { Some(remedy) } else { None }
    }
}

impl Serialize for Fix {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.patch().serialize(serializer)
    }
}
