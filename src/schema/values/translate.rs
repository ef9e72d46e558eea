//! Turns Kubernetes' dialect of OpenAPI into JSON Schema draft 7. The keywords that CEL needs stay.

use serde_json::{Map, Value, json};

use super::{CEL_RULES, CONSTRAINTS, formats, metadata, pattern};
use crate::json::{Json, Step};
use crate::schema::{Node, dropped_by};

/// Where a schema comes from, which decides how the API server treats an object.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Source {
    Crd {
        /// A create then discards `status`.
        has_status: bool,
    },
    /// The object is decoded into Go types.
    BuiltIn,
    /// A field that we write through to the storage version. The API server validates an object only in the requested
    /// version, so it never checks such a field. A rule that we cannot evaluate, such as a CEL rule, refuses every
    /// value.
    WrittenThrough,
}

const COMBINATORS: [&str; 4] = ["allOf", "anyOf", "oneOf", "not"];
/// These keywords mean the same in both dialects, or are for CEL.
const COPIED: [&[&str]; 3] = [
    &["type", "enum", "required", "minimum", "maximum", "multipleOf"],
    &["minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"],
    &[CEL_RULES, "x-kubernetes-preserve-unknown-fields"],
];

/// The schema of a whole object.
pub(super) fn schema(root: &Json<'_>, source: Source) -> Value {
    let mut schema = node(root, source);
    add_identity(&mut schema, metadata::schema(source != Source::BuiltIn));
    schema
}

/// A schema with all the rules for the fields that `lacking` prunes. The only other fields in it are the ancestors of
/// those fields.
pub(super) fn lacked_fields(openapi: &Json<'_>, storage: &Node, lacking: &Node) -> Value {
    if dropped_by(storage, lacking).is_empty() {
        return json!({});
    }
    // These check an object as a whole, so they may well forbid a field that we add to it.
    if COMBINATORS.iter().chain(&[CEL_RULES, "enum", "maxProperties"]).any(|keyword| openapi.get(keyword).is_some()) {
        return json!({"not": {}});
    }
    let mut schema = with_children(openapi, |child, step| match (storage.at(&[step]), lacking.at(&[step])) {
        (Some(storage), Some(lacking)) => lacked_fields(child, storage, lacking),
        _ => node(child, Source::WrittenThrough),
    });
    if let Some(Value::Object(properties)) = schema.get_mut("properties") {
        properties.retain(|_, property| *property != json!({}));
    }
    schema.into()
}

pub(super) fn node(openapi: &Json<'_>, source: Source) -> Value {
    let mut schema = with_children(openapi, |child, _| node(child, source));
    for &keyword in COPIED.into_iter().flatten() {
        schema.extend(openapi.get(keyword).and_then(Json::to_value).map(|value| (keyword.into(), value)));
    }
    schema.extend(openapi["pattern"].as_str().map(|source| (pattern::KEYWORD.into(), source.into())));
    for keyword in COMBINATORS.into_iter().filter(|_| source != Source::BuiltIn) {
        let translated = match &openapi[keyword] {
            branch @ Json::Object(_) => node(branch, source),
            Json::Array(branches) if !branches.is_empty() => branches.iter().map(|it| node(it, source)).collect(),
            _ => continue,
        };
        schema.insert(keyword.into(), translated);
    }
    for (flag, bound) in [("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")] {
        if openapi[flag].is_true()
            && let Some(limit) = schema.remove(bound)
        {
            schema.insert(flag.into(), limit);
        }
    }
    if openapi["x-kubernetes-int-or-string"].is_true() {
        // `k8s-openapi` also marks a quantity as int-or-string, and a quantity may be 0.5.
        let number = if source == Source::BuiltIn { "number" } else { "integer" };
        schema.insert("type".into(), json!([number, "string"]));
        schema.remove("anyOf");
    }
    if openapi["x-kubernetes-list-type"].text() == "set" {
        schema.insert("uniqueItems".into(), true.into());
    }
    match source {
        Source::Crd { .. } => translate_for_crd(openapi, &mut schema),
        Source::BuiltIn => translate_for_built_in(openapi, &mut schema),
        Source::WrittenThrough => translate_for_writing_through(openapi, &mut schema),
    }
    let mut schema = Value::from(schema);
    if openapi["x-kubernetes-embedded-resource"].is_true() {
        add_identity(&mut schema, metadata::schema(false));
        let required = openapi["required"].items().iter().map(Json::text).chain(["apiVersion", "kind"]);
        schema["required"] = required.collect::<std::collections::BTreeSet<_>>().into_iter().collect();
    }
    schema
}

/// A schema with only the properties, items and map values, each converted.
fn with_children(openapi: &Json<'_>, convert: impl Fn(&Json<'_>, Step<'_>) -> Value) -> Map<String, Value> {
    let mut schema = Map::new();
    if openapi["properties"].is_object() {
        let properties = openapi["properties"].members().iter();
        let converted = properties.map(|it| (it.key.to_string(), convert(&it.value, Step::Key(&it.key))));
        schema.insert("properties".into(), converted.collect());
    }
    for (keyword, step) in [("items", Step::Each), ("additionalProperties", Step::Key("*"))] {
        if openapi[keyword].is_object() || openapi[keyword].is_true() {
            schema.insert(keyword.into(), convert(&openapi[keyword], step));
        }
    }
    schema
}

/// Translates a CRD's string formats and `nullable`. The API server checks the formats of numbers only from 1.36 on.
fn translate_for_crd(openapi: &Json<'_>, schema: &mut Map<String, Value>) {
    schema.extend(formats::name(openapi["format"].text()).map(|format| ("format".into(), format.into())));
    if openapi["nullable"].is_true() {
        allow_null(schema);
    }
}

fn translate_for_writing_through(openapi: &Json<'_>, schema: &mut Map<String, Value>) {
    translate_for_crd(openapi, schema);
    bound_integer(openapi, schema);
    // A required field that has a default is filled in.
    if let Some(Value::Array(required)) = schema.get_mut("required") {
        required.retain(|name| openapi["properties"][name.as_str().unwrap_or_default()].get("default").is_none());
    }
    let checked_exactly = ["", "float", "double", "int32", "int64", "password", "date-time", "ipv4", "ipv6"];
    if schema.remove(CEL_RULES).is_some()
        || !checked_exactly.contains(&openapi["format"].text())
        || openapi["x-kubernetes-embedded-resource"].is_true()
        || COMBINATORS.iter().any(|keyword| openapi[keyword].contains(&|it| it.get("format").is_some()))
    {
        schema.insert("not".into(), json!({}));
    }
}

fn translate_for_built_in(openapi: &Json<'_>, schema: &mut Map<String, Value>) {
    bound_integer(openapi, schema);
    schema.extend(openapi.get(CONSTRAINTS).and_then(Json::to_value).map(|rules| ("allOf".into(), rules)));
    if openapi["format"].text() == "byte" {
        schema.insert("format".into(), formats::GO_BYTES.into());
    }
    // Free-form JSON is declared as an object without fields, although its value may have any type.
    let has_fields = schema.contains_key("properties") || schema.contains_key("additionalProperties");
    if !has_fields && openapi["type"].text() == "object" {
        schema.remove("type");
    }

    // Go decodes a null item into an empty one, about which the schema says nothing certain.
    if let Some(Value::Object(item)) = schema.get_mut("items") {
        allow_null(item);
    }
}

fn bound_integer(openapi: &Json<'_>, schema: &mut Map<String, Value>) {
    let (least, most) = match openapi["format"].text() {
        "int32" => (i32::MIN.into(), i32::MAX.into()),
        "int64" => (i64::MIN, i64::MAX),
        _ => return,
    };
    schema.entry("minimum").or_insert(least.into());
    schema.entry("maximum").or_insert(most.into());
}

fn allow_null(schema: &mut Map<String, Value>) {
    if let Some(types) = schema.get_mut("type") {
        let listed = types.as_array().cloned().unwrap_or_else(|| vec![types.take()]);
        *types = listed.into_iter().chain(["null".into()]).collect();
    }
}

/// Gives a resource's schema its `apiVersion`, `kind` and `metadata`. A CRD may add rules for the name.
fn add_identity(schema: &mut Value, mut metadata: Value) {
    let Some(schema) = schema.as_object_mut() else { return };
    let Some(properties) = schema.entry("properties").or_insert(json!({})).as_object_mut() else { return };
    for key in ["apiVersion", "kind"] {
        properties.entry(key).or_insert(json!({"type": "string"}));
    }
    if let Some(name) = properties.get("metadata").and_then(|own| own.pointer("/properties/name")) {
        metadata["properties"]["name"]["allOf"].as_array_mut().into_iter().for_each(|all| all.push(name.clone()));
    }
    properties.insert("metadata".into(), metadata);
}
