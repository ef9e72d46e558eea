//! Takes out the findings that would mislead: those that only follow from another, and those about
//! text that a tool takes away before the manifest is applied.

use std::collections::HashSet;

use json_patch::jsonptr::Pointer;

use super::{Finding, Form, Origin, Placement, Subject};
use crate::json::patch::ancestors;
use crate::json::{Json, is_directive};
use crate::manifest::is_sops_file;
use crate::rules::{DUPLICATE_KEY, INVALID_VALUE, RBAC_SUBJECT, UNKNOWN_FIELD};
use crate::text::is_encrypted;

pub(super) fn drop_misleading(findings: &mut Vec<Finding>, subject: &Subject<'_>, placement: Placement<'_>) {
    if findings.is_empty() {
        return;
    }
    // What else is found in a blend of two manifests only follows from the missing `---`.
    if !subject.overwritten.is_empty() && findings.iter().any(|finding| finding.rule == DUPLICATE_KEY) {
        findings.retain(|finding| finding.rule == DUPLICATE_KEY);
    }
    if matches!(subject.origin, Origin::File) {
        findings
            .retain(|finding| !is_for_a_tool(finding, subject) && !is_left_to_kustomize(finding, subject, placement));
        drop_consequences(findings);
    }
}

/// Whether the object has a key such as `$patch` anywhere.
pub(super) fn has_directive(value: &Json<'_>) -> bool {
    value.members().iter().any(|member| is_directive(&member.key) || has_directive(&member.value))
        || value.items().iter().any(has_directive)
}

/// Whether it is about SOPS's own key, an encrypted value, or a directive of a strategic merge.
fn is_for_a_tool(finding: &Finding, subject: &Subject<'_>) -> bool {
    let pointer = &finding.pointer;
    let is_sops_key = pointer.as_str() == "/sops" && is_sops_file(subject.object);
    // The key of an encrypted value is in the clear, and may be mistyped.
    let is_about_key = [UNKNOWN_FIELD, DUPLICATE_KEY].contains(&finding.rule);
    is_sops_key
        || pointer.last().is_some_and(|key| is_directive(&key.decoded()))
        || !is_about_key && subject.object.pointed_at(pointer).is_some_and(|value| is_encrypted(value.text()))
}

/// Whether it is about an RBAC subject that kustomize may still mend. kustomize fills in the namespace of a
/// subject that names one of its ServiceAccounts, and a patch may supply or replace any subject.
fn is_left_to_kustomize(finding: &Finding, subject: &Subject<'_>, placement: Placement<'_>) -> bool {
    let is_kustomized = !placement.kustomized.transformations.is_empty();
    let is_missing = subject.object.pointed_at(&finding.pointer).is_none_or(Json::is_empty);
    finding.rule == RBAC_SUBJECT
        && (subject.form == Form::Base || is_missing && (is_kustomized || subject.form == Form::Patch))
}

/// Drops the findings that follow from another. The keys of a map that stands for a list are no unknown fields,
/// and a misspelt field is not missing as well.
fn drop_consequences(findings: &mut Vec<Finding>) {
    let mistyped: HashSet<_> =
        findings.iter().filter(|it| it.explains_fields_below).map(|it| it.pointer.clone()).collect();
    findings.retain(|finding| !ancestors(&finding.pointer).any(|ancestor| mistyped.contains(ancestor)));

    let fixes = findings.iter().filter(|finding| finding.rule == UNKNOWN_FIELD).flat_map(|finding| &finding.patch);
    let mended = fixes.flat_map(|operation| ancestors(operation.path()).chain([operation.path()]));
    let mended: HashSet<_> = mended.map(Pointer::to_buf).collect();
    findings.retain(|it| it.rule != INVALID_VALUE || it.explains_fields_below || !mended.contains(&it.pointer));
}
