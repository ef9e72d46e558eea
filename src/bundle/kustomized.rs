//! What kustomizations do to the manifests of one file before those are applied.

use std::collections::BTreeSet;

use crate::engine::Form;
use crate::json::Json;

/// Stands for every kind, where a patch's target does not say which.
pub const ANY_KIND: &str = "";

#[derive(Debug, Default, Clone)]
pub struct Kustomized {
    /// Its manifests are patches.
    pub is_patch: bool,
    /// One for each way in which a kustomization includes the file. Empty if none does.
    pub transformations: BTreeSet<Transformation>,
    /// The kinds that are patched or have values replaced. It may hold [`ANY_KIND`].
    pub changed_kinds: BTreeSet<String>,
}

/// How the kustomizations above a file, taken together, rename and move its objects.
#[derive(Debug, Default, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Transformation {
    /// It overrides the manifest's own.
    pub namespace: Option<String>,
    pub prefix: String,
    pub suffix: String,
}

impl Kustomized {
    /// For a manifest that is applied as it stands.
    pub const UNCHANGED: &Self =
        &Self { is_patch: false, transformations: BTreeSet::new(), changed_kinds: BTreeSet::new() };

    pub fn form_of(&self, kind: &str) -> Form {
        if self.is_patch {
            Form::Patch
        } else if self.changed_kinds.contains(kind) || self.changed_kinds.contains(ANY_KIND) {
            Form::Base
        } else {
            Form::Whole
        }
    }

    /// The namespace, if every kustomization gives the same one.
    pub fn namespace(&self) -> Option<&str> {
        let first = self.transformations.first()?.namespace.as_deref()?;
        self.transformations.iter().all(|it| it.namespace.as_deref() == Some(first)).then_some(first)
    }
}

/// Where the manifests of a document end up.
#[derive(Clone, Copy)]
pub struct Placement<'a> {
    /// For a namespaced object that names none. Empty if that is not known.
    pub default_namespace: &'a str,
    pub kustomized: &'a Kustomized,
}

impl<'a> Placement<'a> {
    /// A placement for manifests that are applied as they stand.
    pub fn within(default_namespace: &'a str) -> Self {
        Self { default_namespace, kustomized: Kustomized::UNCHANGED }
    }

    /// The namespace that a namespaced object gets. Empty if that is not known.
    pub fn namespace_of(self, object: &'a Json<'a>) -> &'a str {
        let written = object.namespace();
        self.kustomized.namespace().unwrap_or(if written.is_empty() { self.default_namespace } else { written })
    }
}
