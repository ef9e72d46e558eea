//! The rules for `metadata`, which no schema states.

use serde_json::{Value, json};

use super::pattern;

const DNS_LABEL: &str = "[a-z0-9]([-a-z0-9]*[a-z0-9])?";
const LABEL_NAME: &str = "([A-Za-z0-9][-A-Za-z0-9_.]{0,61})?[A-Za-z0-9]";
const LABEL_NAME_IN_WORDS: &str = "at most 63 letters and digits, with dashes, dots and underscores between";

/// The JSON Schema for `metadata`. Built-in kinds each have a rule of their own for names, so only a custom
/// resource's is judged.
pub(super) fn schema(judges_name: bool) -> Value {
    let subdomain = format!(r"{DNS_LABEL}(\.{DNS_LABEL})*");
    let key = format!("^({subdomain}/)?{LABEL_NAME}$");
    let key_words = format!("must have a key of {LABEL_NAME_IN_WORDS}, perhaps after a DNS name and a slash");
    let mut name = json!({"type": "string"});
    if judges_name {
        let words = "must be a DNS name: lower-case letters and digits, with dashes and dots between";
        name = matching(&format!("^({subdomain})?$"), words);
        name["maxLength"] = 253.into();
    }
    let label_value = matching(&format!("^({LABEL_NAME})?$"), &format!("must be empty, or {LABEL_NAME_IN_WORDS}"));
    json!({"type": "object",  "properties": {
        "name": name,
        "namespace": {"type": "string"},
        "labels": {"type": "object", "propertyNames": matching(&key, &key_words), "additionalProperties": label_value},
        "annotations": {
            "type": "object",
            "propertyNames": matching(&format!("(?i){key}"), &key_words),
            "additionalProperties": {"type": "string"},
        },
        "creationTimestamp": {"type": "string", "format": "date-time"},
        "finalizers": {"type": "array", "items": {"type": "string"}},
    }})
}

fn matching(source: &str, words: &str) -> Value {
    json!({"type": "string", pattern::KEYWORD: source, "description": words})
}
