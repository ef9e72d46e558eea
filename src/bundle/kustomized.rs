//! What kustomizations do to the manifests of one file before the manifests are applied.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::engine::{Build, Form};
use crate::gitops::{Selector, Selectors};
use crate::json::Json;
use crate::object::Gvk;

#[derive(Debug, Default, Clone)]
pub struct Kustomized {
    /// The file's manifests are patches.
    pub is_patch: bool,
    /// The file lies among a kustomization's files, but nothing uses it.
    pub is_unused: bool,
    /// One entry for each way in which a kustomization includes the file. Empty if no kustomization includes it.
    pub transformations: BTreeSet<Transformation>,
    pub changes: Changes,
}

/// What kustomizations change in the objects themselves.
#[derive(Debug, Default, Clone)]
pub struct Changes {
    /// Selects the objects that are patched or have values replaced. There is one set for each kustomization, shared by
    /// its files.
    pub targets: Vec<Arc<Selectors>>,
    /// The keys of the labels and annotations that every object gets.
    pub marks: BTreeSet<String>,
    /// The labels go into selectors too.
    pub adds_selector: bool,
}

impl Changes {
    pub fn add(&mut self, other: &Self) {
        for targets in &other.targets {
            if !self.targets.iter().any(|own| Arc::ptr_eq(own, targets)) {
                self.targets.push(targets.clone());
            }
        }
        self.marks.extend(other.marks.iter().cloned());
        self.adds_selector |= other.adds_selector;
    }
}

/// How the kustomizations above a file, taken together, rename and move its objects.
#[derive(Debug, Default, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Transformation {
    /// Overrides the manifest's own namespace.
    pub namespace: Option<String>,
    pub prefix: String,
    pub suffix: String,
}

impl Kustomized {
    /// For a manifest that is applied as it stands.
    pub const UNCHANGED: &Self = &Self {
        is_patch: false,
        is_unused: false,
        transformations: BTreeSet::new(),
        changes: Changes { targets: Vec::new(), marks: BTreeSet::new(), adds_selector: false },
    };

    /// For a file that no kustomization uses. It may be a manifest or a patch.
    pub const UNUSED: &Self = &Self {
        is_patch: true,
        is_unused: true,
        transformations: BTreeSet::new(),
        changes: Changes { targets: Vec::new(), marks: BTreeSet::new(), adds_selector: false },
    };

    pub fn changes_names_or_selectors(&self) -> bool {
        self.renames() || self.changes.adds_selector
    }

    fn renames(&self) -> bool {
        self.transformations.iter().any(|it| !it.prefix.is_empty() || !it.suffix.is_empty())
    }

    pub fn form_of(&self, object: &Json<'_>) -> Form {
        let renames = self.renames();
        let is_meant = |target: &Selector| {
            target.takes_type(Gvk::of(object))
                && (target.takes_name(object.name()) || renames && target.may_take_name(object.name()))
                && target.may_take_marks(object, &self.changes.marks)
        };
        if self.is_patch {
            Form::Patch
        } else if self.changes.targets.iter().flat_map(|it| it.candidates(object.name(), renames)).any(is_meant) {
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
    /// The namespace for a namespaced object that names none. Empty if unknown.
    pub default_namespace: &'a str,
    pub kustomized: &'a Kustomized,
    /// How the document was built. `None` unless the document is the output of Helm or kustomize.
    pub build: Option<&'a Build>,
}

impl<'a> Placement<'a> {
    /// A placement for manifests that are applied as they stand.
    pub fn within(default_namespace: &'a str) -> Self {
        Self { default_namespace, kustomized: Kustomized::UNCHANGED, build: None }
    }

    /// The namespace that a namespaced object gets. Empty if that is not known.
    pub fn namespace_of(self, object: &'a Json<'a>) -> &'a str {
        let written = object.namespace();
        self.kustomized.namespace().unwrap_or(if written.is_empty() { self.default_namespace } else { written })
    }
}
