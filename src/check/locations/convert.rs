//! Turns JSON Schemas back into the CRD that they were made from.

use serde_json::{Map, Value, json};

use crate::bundle::Bundle;
use crate::json::Json;
use crate::schema::{Crd, Detail};

const KEEPS_UNKNOWN: &str = "x-kubernetes-preserve-unknown-fields";

/// Each version comes with its schema, if there is one.
pub(super) fn add_crd(
    group: &str,
    kind: &str,
    versions: Vec<(&str, Option<Value>)>,
    bundle: &mut Bundle,
) -> anyhow::Result<()> {
    let version = |(index, (name, schema)): (usize, (&str, Option<Value>))| {
        let mut schema = schema.filter(Value::is_object).unwrap_or(json!({}));
        // The public catalog's schemas allow unknown fields only at the root. Forbid them there too.
        if schema.pointer("/properties/spec").is_some() && schema.get("additionalProperties").is_none() {
            schema["additionalProperties"] = false.into();
        }
        json!({"name": name, "served": true, "storage": index == 0, "subresources": {"status": {}},
               "schema": {"openAPIV3Schema": structural(schema, false)}})
    };
    let versions: Vec<_> = versions.into_iter().enumerate().map(version).collect();
    // The storage version is not known. Declare a conversion webhook, because then no rule depends on the storage
    // version.
    let spec = json!({"group": group, "names": {"kind": kind, "plural": kind.to_lowercase()}, "versions": versions,
                      "conversion": {"strategy": "Webhook"}});
    let mut crd = Crd::compile(&Json::from(&json!({"spec": spec})), Detail::Values)?;
    crd.may_be_outdated = true;
    bundle.catalog.insert(crd.into());
    Ok(())
}

/// Converts the schema to a Kubernetes structural schema. A constraint that Kubernetes cannot express is left out, so
/// it is not checked.
fn structural(schema: Value, is_branch: bool) -> Value {
    let mut schema = match schema {
        Value::Object(schema) if !schema.contains_key("$ref") => schema,
        _ => Map::new(),
    };
    let is_closed =
        schema.get("additionalProperties") == Some(&false.into()) && !schema.contains_key("patternProperties");
    schema.retain(|keyword, value| match keyword.as_str() {
        "additionalProperties" | "items" => value.is_object(),
        "description" => false,
        // Drop these if they use a keyword that we leave out. Otherwise, two alternatives that differ only in that
        // keyword would both match.
        "oneOf" | "not" => !is_beyond_kubernetes(value),
        _ => true,
    });
    for (keyword, value) in &mut schema {
        match (keyword.as_str(), value) {
            ("properties", Value::Object(fields)) => {
                fields.values_mut().for_each(|it| *it = structural(it.take(), is_branch))
            }
            ("additionalProperties" | "items", child) => *child = structural(child.take(), is_branch),
            ("allOf" | "anyOf" | "oneOf", Value::Array(all)) => {
                *all = all.drain(..).map(|it| structural(it, true)).collect()
            }
            _ => {}
        }
    }
    if let Some(Value::Array(types)) = schema.get("type") {
        let is_nullable = types.contains(&"null".into());
        schema.insert("nullable".into(), is_nullable.into());
    }
    let has_children = schema.contains_key("additionalProperties") || schema.contains_key("items");
    if !is_closed && !has_children && !is_branch {
        schema.insert(KEEPS_UNKNOWN.into(), true.into());
    }
    schema.into()
}

fn is_beyond_kubernetes(schema: &Value) -> bool {
    let text = schema.to_string();
    ["$ref", "const", "additionalProperties", "if", "dependencies"]
        .iter()
        .any(|keyword| text.contains(&format!("\"{keyword}\":")))
}
