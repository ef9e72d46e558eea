//! kubeconform at its fastest: with strict, standalone schemas on disk, in the form in which its author publishes them.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use super::{Cluster, eventually, write};

/// The command with the cluster's schemas for these kinds, each given with its `apiVersion`. `None` if there is no
/// kubeconform on PATH.
pub fn kubeconform<'a>(
    cluster: &Cluster,
    folder: &Path,
    kinds: impl IntoIterator<Item = (&'a str, &'a str)>,
) -> Option<Command> {
    Command::new("kubeconform").arg("-v").output().ok()?;
    for (api_version, kind) in kinds {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let document =
            || cluster.get(&format!("/openapi/v3/{}/{api_version}", if group.is_empty() { "api" } else { "apis" }));
        eventually("the schema is published", || document().status == 200);
        let types = document().accepted()["components"]["schemas"].take();
        let (_, own) =
            types.as_object().unwrap().iter().find(|(name, _)| name.ends_with(&format!(".{version}.{kind}"))).unwrap();
        write(folder, &format!("{}_{version}.json", kind.to_lowercase()), standalone(own, &types).to_string());
    }
    let mut command = Command::new("kubeconform");
    command
        .args(["-strict", "-summary", "-schema-location"])
        .arg(folder.join("{{.ResourceKind}}_{{.ResourceAPIVersion}}.json"));
    Some(command)
}

fn standalone(schema: &Value, types: &Value) -> Value {
    if let Some(name) = schema["allOf"].get(0).unwrap_or(schema)["$ref"].as_str() {
        // A CRD's schema holds itself.
        return if name.ends_with("JSONSchemaProps") {
            json!({})
        } else {
            standalone(&types[name.trim_start_matches("#/components/schemas/")], types)
        };
    }
    let mut schema = schema.clone();
    if schema["type"].is_string() {
        schema["type"] = json!([schema["type"], "null"]);
    }
    for keyword in ["items", "additionalProperties"] {
        if schema[keyword].is_object() {
            schema[keyword] = standalone(&schema[keyword], types);
        }
    }
    if let Some(Value::Object(fields)) = schema.get_mut("properties") {
        fields.values_mut().for_each(|field| *field = standalone(field, types));
        schema["additionalProperties"] = json!(false);
    }
    schema
}
