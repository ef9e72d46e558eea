//! The rules for `metadata`, which no schema states.

use serde_json::{Value, json};

use crate::schema::tables::form;

/// The JSON Schema for `metadata`. It checks the name only for a custom resource, because each built-in kind has its
/// own rule for names.
pub(super) fn schema(checks_name: bool) -> Value {
    let name = if checks_name { form("dns-name-or-empty") } else { &json!({}) };
    let text = json!({"type": "string"});
    json!({"type": "object",  "properties": {
        "name": {"type": "string", "allOf": [name]},
        "namespace": text,
        "labels": {"type": "object", "additionalProperties": text, "allOf": [form("labels")]},
        "annotations": {"type": "object", "additionalProperties": text, "allOf": [form("annotations")]},
        "creationTimestamp": {"type": "string", "format": "date-time"},
        "finalizers": {"type": "array", "items": text},
    }})
}
