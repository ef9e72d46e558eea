//! The storage version's rules for the values of the fields that another version lacks.
//!
//! The API server validates an object only in the requested version. So before we write a field
//! through to the storage version, we must validate it ourselves. What we cannot evaluate, such as
//! a CEL rule, refuses every value.

use jsonschema::{Draft, PatternOptions};
use serde_json::{Map, Value, json};

use super::values::PLAIN_KEYWORDS;
use super::{Node, dropped_by};
use crate::json::{Json, Step};

/// Besides the plain keywords, these mean the same in a CRD as in JSON Schema draft 4.
const DRAFT_4_KEYWORDS: [&str; 4] = ["pattern", "exclusiveMinimum", "exclusiveMaximum", "uniqueItems"];
const COMBINATORS: [&str; 4] = ["allOf", "anyOf", "oneOf", "not"];
const CEL_RULES: &str = "x-kubernetes-validations";

/// A JSON Schema. It is kept as text, which is small, and compiled on the rare write that needs it.
#[derive(Debug)]
pub struct Constraints(Box<str>);

impl Constraints {
    /// Extracts the rules for the fields that `lacking` prunes. `source` is the storage version's OpenAPI
    /// schema, and `storage` its compiled form.
    pub(super) fn of(source: &Json<'_>, storage: &Node, lacking: &Node) -> Self {
        Self(excerpt(source, storage, Some(lacking)).to_string().into())
    }

    pub(super) fn allow(&self, path: &[Step<'_>], value: &Json<'_>) -> bool {
        let (Ok(schema), Some(value)) = (serde_json::from_str(&self.0), value.to_value()) else { return false };
        let object = path.iter().rev().fold(value, |inner, step| match step {
            Step::Key(key) => json!({*key: inner}),
            Step::Index(_) | Step::Each => json!([inner]),
        });
        let validator = jsonschema::options()
            .with_draft(Draft::Draft4)
            .should_validate_formats(true)
            .with_pattern_options(PatternOptions::regex())
            .build(&schema);
        validator.is_ok_and(|validator| validator.is_valid(&object))
    }
}

/// A schema with all the rules for the fields that `lacking` prunes. Of the other fields it keeps only the
/// parents of those.
fn excerpt(source: &Json<'_>, storage: &Node, lacking: Option<&Node>) -> Value {
    let Some(lacking) = lacking else { return translated(source) };
    if dropped_by(storage, lacking).is_empty() {
        return json!({});
    }
    // These judge an object as a whole, so they may well forbid a field that we add to it.
    let judges_whole = |keyword: &&str| source.get(keyword).is_some();
    if COMBINATORS.iter().chain(&[CEL_RULES, "enum", "maxProperties"]).any(judges_whole) {
        return nothing_allowed();
    }
    let mut schema = with_children(source, |child, step| match storage.at(&[step]) {
        Some(storage) => excerpt(child, storage, lacking.at(&[step])),
        None => nothing_allowed(),
    });
    if let Some(Value::Object(properties)) = schema.get_mut("properties") {
        properties.retain(|_, property| *property != json!({}));
    }
    schema.into()
}

fn translated(source: &Json<'_>) -> Value {
    if source.get(CEL_RULES).is_some() || source["x-kubernetes-embedded-resource"].is_true() {
        return nothing_allowed();
    }
    let mut schema = with_children(source, |child, _| translated(child));
    for keyword in PLAIN_KEYWORDS.into_iter().chain(DRAFT_4_KEYWORDS).chain(COMBINATORS) {
        let Some(value) = source.get(keyword) else { continue };
        if COMBINATORS.contains(&keyword) && value.to_string().contains(r#""format":"#) {
            return nothing_allowed();
        }
        let Some(value) = value.to_value() else { return nothing_allowed() };
        schema.insert(keyword.into(), value);
    }
    // A required field that has a default is filled in.
    let names = source["required"].items().iter().map(Json::text);
    let required: Vec<_> = names.filter(|name| source["properties"][name].get("default").is_none()).collect();
    if !required.is_empty() {
        schema.insert("required".into(), required.into());
    }
    if source["x-kubernetes-int-or-string"].is_true() {
        schema.insert("type".into(), json!(["integer", "string"]));
    }
    if source["x-kubernetes-list-type"].text() == "set" {
        schema.insert("uniqueItems".into(), true.into());
    }
    let format = match source["format"].text() {
        "" | "float" | "double" | "password" => return schema.into(),
        "int32" => json!({"minimum": i32::MIN, "maximum": i32::MAX}),
        "int64" => json!({"minimum": i64::MIN, "maximum": i64::MAX}),
        name @ ("date-time" | "ipv4" | "ipv6") => json!({"format": name}),
        _ => nothing_allowed(),
    };
    json!({"allOf": [schema, format]})
}

/// A schema with the source's properties, items and map values, each converted.
fn with_children(source: &Json<'_>, convert: impl Fn(&Json<'_>, Step<'_>) -> Value) -> Map<String, Value> {
    let mut schema = Map::new();
    if source["properties"].is_object() {
        let properties = source["properties"].members().iter();
        let converted = properties.map(|it| (it.key.to_string(), convert(&it.value, Step::Key(&it.key))));
        schema.insert("properties".into(), converted.collect());
    }
    for (keyword, step) in [("items", Step::Each), ("additionalProperties", Step::Key("*"))] {
        if source[keyword].is_object() {
            schema.insert(keyword.into(), convert(&source[keyword], step));
        }
    }
    schema
}

fn nothing_allowed() -> Value {
    json!({"not": {}})
}
