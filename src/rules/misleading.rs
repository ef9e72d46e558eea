//! Removes the findings that would mislead. Such a finding is only a consequence of another finding, or is about text
//! that a tool removes before the manifest is applied.

use std::collections::HashSet;

use json_patch::jsonptr::Pointer;

use super::invalid_value::SKIPPED_FOR_PLACEHOLDER;
use super::{duplicate_key, invalid_value, unknown_field};
use crate::engine::{Finding, Origin, Subject};
use crate::json::patch::ancestors;
use crate::manifest::{is_directive, is_sops_file};
use crate::text::is_encrypted;

/// Removes the misleading findings of one manifest.
pub fn drop_misleading(findings: &mut Vec<Finding>, subject: &Subject<'_>) {
    if findings.is_empty() {
        return;
    }
    // When two manifests have run together, every other finding is only a result of the missing `---`.
    if !subject.overwritten.is_empty() && findings.iter().any(|finding| finding.rule == duplicate_key::RULE.id) {
        findings.retain(|finding| finding.rule == duplicate_key::RULE.id);
    }
    if matches!(subject.origin, Origin::File) {
        findings.retain(|finding| !is_for_a_tool(finding, subject));
        drop_consequences(findings);
    }
}

/// Whether the finding is about SOPS's own key, an encrypted value, or a directive of a strategic merge.
fn is_for_a_tool(finding: &Finding, subject: &Subject<'_>) -> bool {
    let pointer = &finding.pointer;
    let is_sops_key = pointer.as_str() == "/sops" && is_sops_file(subject.object);
    // The key of an encrypted value is not encrypted, and may have a typo.
    let is_about_key = [unknown_field::RULE.id, duplicate_key::RULE.id].contains(&finding.rule);
    let is_about_encrypted =
        !is_about_key && subject.object.pointed_at(pointer).is_some_and(|value| is_encrypted(value.text()));
    if is_about_encrypted {
        subject.note_skipped(SKIPPED_FOR_PLACEHOLDER);
    }
    is_sops_key || is_about_encrypted || pointer.last().is_some_and(|key| is_directive(&key.decoded()))
}

/// Drops the findings that follow from another finding. If a map stands where a list belongs, its keys are not reported
/// as unknown fields. A misspelt field is not also reported as missing.
fn drop_consequences(findings: &mut Vec<Finding>) {
    let mistyped: HashSet<_> =
        findings.iter().filter(|it| it.explains_fields_below).map(|it| it.pointer.clone()).collect();
    findings.retain(|finding| !ancestors(&finding.pointer).any(|ancestor| mistyped.contains(ancestor)));

    let mut filled_by_fixes = HashSet::new();
    for operation in
        findings.iter().filter(|finding| finding.rule == unknown_field::RULE.id).flat_map(|finding| finding.fix.patch())
    {
        filled_by_fixes.extend(ancestors(operation.path()).chain([operation.path()]).map(Pointer::to_buf));
    }
    findings.retain(|finding| {
        finding.rule != invalid_value::RULE.id
            || finding.explains_fields_below
            || !filled_by_fixes.contains(&finding.pointer)
    });
}
