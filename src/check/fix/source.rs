//! Fixes a template, a values file or a patch. These files are not manifests, so each edit is verified by rendering
//! again.

use std::fs::File;
use std::io::Seek;
use std::path::Path;

use serde_json::Value;

use super::{Fixed, source_edits};
use crate::check::repository::Tool;
use crate::engine::Finding;
use crate::manifest;

/// Fixes the `findings`, which are at lines of this file. `runs` has each run of Helm or kustomize that reads the file.
pub fn fix_source(file: &Path, original: &str, findings: &[&Finding], runs: &[&Tool]) -> Fixed {
    let mut fixed = Fixed { text: original.into(), ..Fixed::default() };
    let render = |text: &str| {
        let outputs = runs.iter().map(|tool| objects(tool.run_with(file, text)?));
        outputs.collect::<Option<Vec<_>>>().map(|outputs| outputs.concat())
    };
    let line_of = |finding: &Finding| finding.position().map_or(0, |it| it.line);
    let mut findings = findings.to_vec();
    // Work from the end of the file, since a move shifts the lines after it.
    findings.sort_by_key(|it| std::cmp::Reverse(line_of(it)));
    let mut before = render(original);
    for of_line in findings.chunk_by(|a, b| line_of(a) == line_of(b)) {
        let Some(finding) = of_line.first() else { continue };
        let proved = |text: String| {
            let (old, new) = (before.as_ref()?, render(&text)?);
            (*old != new && is_only_edited(old, &new, of_line)).then_some((text, Some(new)))
        };
        match source_edits::candidates(&fixed.text, line_of(finding), finding).into_iter().find_map(proved) {
            Some(edited) => {
                (fixed.text, before) = edited;
                fixed.fixes += 1;
            }
            None => {
                fixed.obstacle = Some(
                    "an edit of this file would not fix the rendered output, or would change more than the mistake"
                        .into(),
                )
            }
        }
    }
    fixed
}

fn objects(mut output: File) -> Option<Vec<Value>> {
    output.rewind().ok()?;
    let mut objects = Vec::new();
    for document in manifest::split(output) {
        objects.extend(document.ok()?.parse().ok()?.iter().filter_map(crate::json::Json::to_value));
    }
    Some(objects)
}

/// Whether each object is either unchanged, or changed exactly as the fixes of these findings require.
fn is_only_edited(before: &[Value], after: &[Value], findings: &[&Finding]) -> bool {
    let is_edited = |(old, new): (&Value, &Value)| {
        let mut expected = old.clone();
        for finding in findings.iter().filter(|it| old["kind"] == it.kind && old["metadata"]["name"] == it.name) {
            let pointer = finding.pointer.as_str();
            if let Some((field, quoted)) = expected
                .pointer_mut(pointer)
                .zip(new.pointer(pointer))
                .filter(|(_, it)| finding.fix.needs_quotes() && it.is_string())
            {
                field.clone_from(quoted);
            }
            // A patch that does not apply leaves the object unchanged.
            _ = json_patch::patch(&mut expected, finding.fix.patch());
        }
        old == new || expected == *new
    };
    before.len() == after.len() && before.iter().zip(after).all(is_edited)
}
