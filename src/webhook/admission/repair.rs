//! Joins the repairs of several findings into one JSON patch.

use std::collections::{BTreeMap, HashSet};

use json_patch::PatchOperation;
use serde_json::{Map, Value};

use crate::engine::Finding;
use crate::json::{Json, Path, patch};

/// Joins the findings' repairs into one patch, and adds a summary of each repair to its finding's message. Drops a
/// finding if an earlier repair already covers the same field.
pub fn combine(findings: &mut Vec<Finding>, object: &Json<'_>) -> Vec<PatchOperation> {
    if findings.is_empty() {
        return Vec::new();
    }
    if findings.len() > 1 {
        let mut settled = HashSet::new();
        findings.retain(|finding| match &finding.repair {
            Some(repair) => repair.operations.is_empty() || settled.insert(finding.pointer.clone()),
            None => false,
        });
    }
    let annotations = object.annotations();
    let mut operations = Vec::new();
    let mut records = BTreeMap::new();
    let mut made = HashSet::new();
    for Finding { repair, message, .. } in findings {
        let Some(repair) = repair else { continue };
        // Two kept fields may both create their parent's `properties`. The second `add` would empty it again.
        repair.operations.retain(|operation| match operation {
            PatchOperation::Add(add) if add.value.as_object().is_some_and(Map::is_empty) => {
                made.insert(add.path.clone())
            }
            _ => true,
        });
        // Two labels may ask for the same annotations.
        if !operations.ends_with(&repair.operations) {
            operations.append(&mut repair.operations);
        }
        if let Some((annotation, key, value)) = repair.record.take() {
            records.entry(annotation).or_insert_with(|| entries_in(&annotations[annotation])).insert(key, value);
        }
        message.extend([" ", repair.summary]);
    }

    for (annotation, entries) in records {
        let text = serde_json::to_string(&entries).unwrap_or_default();
        if annotations[annotation].text() != text {
            operations.push(patch::add(&Path::annotation(annotation), text));
        }
    }
    let adds_annotation = operations.iter().any(|it| it.path().as_str().starts_with("/metadata/annotations/"));
    if adds_annotation && !annotations.is_object() {
        operations.insert(0, patch::add(&Path::of(&["metadata", "annotations"]), Map::new()));
    }
    operations
}

/// The JSON object in one of our annotations. It is empty if the annotation is absent or holds anything else.
fn entries_in(annotation: &Json<'_>) -> Map<String, Value> {
    annotation.as_str().and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
}
