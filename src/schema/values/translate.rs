//! Turns Kubernetes' dialect of OpenAPI into JSON Schema draft 7. Its own keywords stay, for the
//! steps that need them.

use serde_json::{Map, Value, json};

use super::{formats, metadata, pattern};
use crate::json::Json;

/// Where a schema comes from, which decides how the API server treats an object.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Source {
    Crd {
        /// A create then discards `status`.
        has_status: bool,
    },
    /// The object is decoded into Go types.
    BuiltIn,
}

/// The keywords that mean the same in a CRD as in every draft of JSON Schema.
pub const PLAIN_KEYWORDS: [&str; 11] = [
    "type",
    "enum",
    "minimum",
    "maximum",
    "multipleOf",
    "minLength",
    "maxLength",
    "minItems",
    "maxItems",
    "minProperties",
    "maxProperties",
];
/// The other keywords that are copied unchanged, mostly for preparing an object and for CEL.
const OTHER_KEYWORDS: [&str; 5] =
    ["required", "default", "nullable", "x-kubernetes-list-map-keys", "x-kubernetes-validations"];

/// Built-in schemas require these, but the API server fills them in or takes them empty.
const NOT_REALLY_REQUIRED: [&str; 8] =
    ["apiGroup", "limits", "podSelector", "preference", "seconds", "serviceName", "sources", "value"];
const QUANTITY: &str = r"^\s*[+-]?[0-9]*\.?[0-9]*([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?\s*$";

/// The schema of a whole object.
pub(super) fn schema(root: &Json<'_>, source: Source) -> Value {
    let mut schema = node(root, source);
    add_identity(&mut schema, metadata::schema(source != Source::BuiltIn));
    schema
}

fn node(openapi: &Json<'_>, source: Source) -> Value {
    let mut schema = Map::new();
    for keyword in PLAIN_KEYWORDS.into_iter().chain(OTHER_KEYWORDS) {
        schema.extend(openapi.get(keyword).and_then(Json::to_value).map(|value| (keyword.into(), value)));
    }
    schema.extend(openapi["pattern"].as_str().map(|source| (pattern::KEYWORD.into(), source.into())));
    translate_children(openapi, source, &mut schema);
    for (flag, bound) in [("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")] {
        if openapi[flag].is_true()
            && let Some(limit) = schema.remove(bound)
        {
            schema.insert(flag.into(), limit);
        }
    }
    if openapi["x-kubernetes-int-or-string"].is_true() {
        // `k8s-openapi` says this of a quantity too, which may be 0.5.
        let number = if source == Source::BuiltIn { "number" } else { "integer" };
        schema.insert("type".into(), json!([number, "string"]));
        schema.remove("anyOf");
    }
    if openapi["x-kubernetes-list-type"].text() == "set" {
        schema.insert("uniqueItems".into(), true.into());
    }
    if source == Source::BuiltIn && openapi["description"].text().starts_with("Quantity is") {
        schema.insert(pattern::KEYWORD.into(), QUANTITY.into());
        schema.insert("description".into(), "must be a quantity, such as 500m, 2 or 512Mi".into());
    }
    match source {
        Source::Crd { .. } => translate_for_crd(openapi, &mut schema),
        Source::BuiltIn => translate_for_built_in(openapi, &mut schema),
    }
    let mut schema = Value::from(schema);
    if openapi["x-kubernetes-embedded-resource"].is_true() {
        add_identity(&mut schema, metadata::schema(false));
        let required = openapi["required"].items().iter().map(Json::text).chain(["apiVersion", "kind"]);
        schema["required"] = required.collect::<std::collections::BTreeSet<_>>().into_iter().collect();
    }
    schema
}

fn translate_children(openapi: &Json<'_>, source: Source, schema: &mut Map<String, Value>) {
    if openapi["properties"].is_object() {
        let properties = openapi["properties"].members().iter();
        schema
            .insert("properties".into(), properties.map(|it| (it.key.to_string(), node(&it.value, source))).collect());
    }
    for keyword in ["items", "additionalProperties", "not"] {
        match &openapi[keyword] {
            child @ Json::Object(_) => _ = schema.insert(keyword.into(), node(child, source)),
            Json::Bool(true) => _ = schema.insert(keyword.into(), json!({})),
            _ => {}
        }
    }
    for keyword in ["allOf", "anyOf", "oneOf"] {
        let branches = openapi[keyword].items();
        if !branches.is_empty() && source != Source::BuiltIn {
            schema.insert(keyword.into(), branches.iter().map(|branch| node(branch, source)).collect());
        }
    }
}

fn translate_for_crd(openapi: &Json<'_>, schema: &mut Map<String, Value>) {
    if openapi["x-kubernetes-preserve-unknown-fields"].is_true() {
        schema.insert(super::prepare::KEEPS_UNKNOWN.into(), true.into());
    }
    // Only from 1.36 on does the API server look at the formats of numbers.
    if let Some(format) = formats::name(openapi["format"].text()) {
        schema.insert("format".into(), format.into());
    }
    if openapi["nullable"].is_true() {
        allow_null(schema);
    }
}

fn allow_null(schema: &mut Map<String, Value>) {
    if let Some(types) = schema.get_mut("type") {
        let listed = types.as_array().cloned().unwrap_or_else(|| vec![types.take()]);
        *types = listed.into_iter().chain(["null".into()]).collect();
    }
}

fn translate_for_built_in(openapi: &Json<'_>, schema: &mut Map<String, Value>) {
    // Free-form JSON is declared as an object without fields, whatever it may be.
    if !schema.contains_key("properties")
        && !schema.contains_key("additionalProperties")
        && openapi["type"].text() == "object"
    {
        schema.remove("type");
    }
    if let Some(Value::Array(required)) = schema.get_mut("required") {
        let may_lack_spec = openapi["properties"]["spec"]["required"].is_empty();
        required.retain(|name| {
            !(NOT_REALLY_REQUIRED.iter().any(|optional| name == optional) || name == "spec" && may_lack_spec)
        });
    }
    // Go decodes a null item into an empty one, about which the schema says nothing certain.
    if let Some(Value::Object(item)) = schema.get_mut("items") {
        allow_null(item);
    }
    match openapi["format"].text() {
        "int32" => schema.extend([("minimum".into(), i32::MIN.into()), ("maximum".into(), i32::MAX.into())]),
        "byte" => _ = schema.insert("format".into(), formats::GO_BYTES.into()),
        _ => {}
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
        metadata["properties"]["name"]["allOf"] = json!([name]);
    }
    properties.insert("metadata".into(), metadata);
}
