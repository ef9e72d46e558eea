//! Joins the repairs of several findings into one JSON patch.

use std::collections::{BTreeMap, HashSet};

use json_patch::PatchOperation;
use serde_json::{Map, Value};

use crate::json::{Json, Path, patch};
use crate::rules::Finding;

/// Also tells each finding what was done, and drops those that an earlier repair has settled.
pub fn combine(findings: &mut Vec<Finding>, object: &Json<'_>) -> Vec<PatchOperation> {
    if findings.is_empty() {
        return Vec::new();
    }
    let annotations = &object["metadata"]["annotations"];
    let (mut operations, mut touched, mut settled) = (Vec::new(), HashSet::new(), HashSet::new());
    let mut records = BTreeMap::<_, Map<String, Value>>::new();
    findings.retain_mut(|finding| {
        let Some(repair) = finding.repair.take() else { return false };
        let is_new = repair.operations.is_empty() || settled.insert(finding.pointer.clone());
        if is_new {
            operations
                .extend(repair.operations.into_iter().filter(|operation| touched.insert(operation.path().to_buf())));
            if let Some((annotation, key, value)) = repair.record {
                let recorded = || serde_json::from_str(annotations[annotation].text()).unwrap_or_default();
                records.entry(annotation).or_insert_with(recorded).insert(key, value);
            }
            finding.message = [&finding.message, repair.summary].join(" ");
        }
        is_new
    });

    let parent = Path::of(&["metadata", "annotations"]);
    for (annotation, entries) in records {
        let text = Value::Object(entries).to_string();
        if annotations[annotation].text() != text {
            operations.push(patch::add(&parent.key(annotation), text));
        }
    }
    if !annotations.is_object()
        && operations.iter().any(|operation| operation.path().as_str().starts_with("/metadata/annotations/"))
    {
        operations.insert(0, patch::add(&parent, Map::new()));
    }
    operations
}
