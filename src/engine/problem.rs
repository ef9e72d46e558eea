//! What rules report.

use json_patch::PatchOperation;
use json_patch::jsonptr::PointerBuf;
use serde::{Deserialize, Serialize};

use super::{Fix, Remedy};
use crate::gitops::DeployedBy;
use crate::json::{Path, Step, is_zero};
use crate::text::split_fused;

/// What a rule found, before modes and exemptions are applied.
#[derive(Debug, Default)]
pub struct Problem {
    pub path: String,
    /// The path in full, if `path` hides a part of it. Only exemptions may see it.
    pub verbatim_path: Option<String>,
    pub pointer: PointerBuf,
    /// The cause. Like the hint and the fix, it holds no value of a field.
    pub message: String,
    pub hint: String,
    pub fix: Fix,
    pub repair: Option<Repair>,
    pub severity: Severity,
    pub confidence: Confidence,
    /// Other problems below this path are only consequences of this one, as when a map is written in place of a list.
    pub explains_fields_below: bool,
    /// The object's `prunesafe.dev/accept`, for cases where the subject does not include the object's annotations.
    pub acceptance: Option<String>,
    /// A value that somebody has set is already lost, or will be lost unless the write is refused or repaired.
    pub loses_data: bool,
    /// The stored objects that a change of their CRD concerns.
    pub affected: AffectedObjects,
    /// The write is one of many. If it is refused, its writer should skip it and go on with the others.
    pub is_skippable: bool,
}

/// The stored objects that a change of their CRD affects. The serialized form is public.
#[derive(Debug, Default, Serialize)]
pub struct AffectedObjects {
    #[serde(rename = "objects", skip_serializing_if = "Vec::is_empty")]
    pub named: Vec<Affected>,
    /// How many more objects are affected, besides those in `named`.
    #[serde(rename = "unnamedObjects", skip_serializing_if = "is_zero")]
    pub unnamed: usize,
}

impl AffectedObjects {
    /// The most objects that one audit record names, over all its findings. There is a limit because a record is one
    /// line.
    pub const MAX_IN_RECORD: usize = 5000;

    pub fn count(&self) -> usize {
        self.named.len() + self.unnamed
    }
}

/// A stored object that a change of its CRD concerns. The serialized form is public.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Affected {
    pub kind: String,
    pub namespace: String,
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deployed_by: Option<DeployedBy>,
}

/// The evidence for a problem. This decides whether the cached CRD is compared with the cluster's CRD.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub enum Confidence {
    /// The request itself shows the problem, so the cluster is not asked.
    #[default]
    Observed,
    /// Only the schema shows the problem. If the cluster cannot be asked, the cached schema decides.
    Schema,
    /// Only the schema shows the problem. If the cluster cannot be asked, the problem is advisory.
    CurrentSchema,
}

/// Whether a problem may lead to a denial, and in which modes.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// Old, or not certain: never denied.
    Advisory,
    /// Denied in `deny` mode.
    #[default]
    Deniable,
    /// Denied in `patch` mode too, since admitting it would lose data.
    Irreparable,
    /// Admitting the write may lose data, and we cannot tell yet. The writer is asked to retry in a moment.
    Undecided,
}

/// What `patch` mode does to the object. It may hold values, so only the API server sees it.
#[derive(Debug, Default)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent facts")]
pub struct Repair {
    /// The sentence that tells the user what was done.
    pub summary: &'static str,
    /// The repair gives no warning. The writer is a program, and the warning would only repeat in its log for ever.
    pub is_quiet: bool,
    /// The repair stores a field that the writer's API version lacks.
    pub stores_field: bool,
    /// The repair keeps a field in a CRD. The CRD's author can opt out by accepting the loss.
    pub keeps_schema: bool,
    /// Stored data is lost unless the repair is made.
    pub is_vital: bool,
    /// The write changes or removes a stored field that the writer's version does not show.
    pub changes_hidden_field: bool,
    /// What to tell people if the writer creates the repaired object again and again.
    pub advice_if_recreated: Option<&'static str>,
    /// The patch. It may add to `metadata.annotations`, even if the object has no such map yet.
    pub operations: Vec<PatchOperation>,
    /// A value to save in an annotation that holds a JSON object. The tuple is the annotation, the key in that JSON
    /// object, and the value.
    pub record: Option<(&'static str, String, serde_json::Value)>,
}

impl Problem {
    pub fn new(path: &Path<'_>, message: String, hint: impl Into<String>) -> Self {
        let may_hide = path.iter().any(|step| matches!(step, Step::Key(key) if split_fused(key).is_some()));
        let verbatim = path.verbatim();
        let (shown, verbatim_path) = if may_hide { (path.to_string(), Some(verbatim)) } else { (verbatim, None) };
        Self { path: shown, verbatim_path, pointer: path.pointer(), message, hint: hint.into(), ..Self::default() }
    }

    pub fn with_remedy(path: &Path<'_>, message: String, remedy: Remedy) -> Self {
        let problem = Self::new(path, message, remedy.hint());
        Self { fix: Fix::Steps(remedy.into()), ..problem }
    }

    pub fn with_confidence(self, confidence: Confidence) -> Self {
        Self { confidence, ..self }
    }

    pub fn losing_data(self) -> Self {
        Self { loses_data: true, ..self }
    }

    /// If `condition` holds, makes the problem advisory and not a data loss. Use this when nobody set the lost value on
    /// purpose.
    pub fn harmless_if(self, condition: bool) -> Self {
        Self { loses_data: self.loses_data && !condition, ..self.advisory_if(condition) }
    }

    pub fn advisory(self) -> Self {
        self.advisory_if(true)
    }

    pub fn advisory_if(self, condition: bool) -> Self {
        Self { severity: if condition { Severity::Advisory } else { self.severity }, ..self }
    }
}
