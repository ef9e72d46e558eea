//! kubeconform at its fastest: with strict, standalone schemas on disk, in the form in which its author publishes them.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::*;

/// The kinds of `benches/application.yaml`.
const KINDS: [(&str, &str); 5] = [
    ("apis/apps/v1", "Deployment"),
    ("api/v1", "Service"),
    ("api/v1", "ConfigMap"),
    ("apis/rbac.authorization.k8s.io/v1", "RoleBinding"),
    ("apis/services.cloud.sap.com/v1", "ServiceBinding"),
];

/// The command that checks the file, and its version. `None` if there is none on PATH.
pub fn on(manifests: &Path, folder: &Path) -> Option<(Command, String)> {
    let version = Command::new("kubeconform").arg("-v").output().ok()?.stdout;
    let cluster = Cluster::with_crds(&[BINDING_CRD]);
    for (path, kind) in KINDS {
        let document = || cluster.get(&format!("/openapi/v3/{path}"));
        eventually("the schema is published", || document().status == 200);
        let types = document().accepted()["components"]["schemas"].take();
        let (_, own) = types.as_object()?.iter().find(|(name, _)| name.ends_with(&format!(".v1.{kind}")))?;
        write(folder, &format!("{}.json", kind.to_lowercase()), standalone(own, &types).to_string());
    }
    let mut command = Command::new("kubeconform");
    command.args(["-strict", "-summary", "-schema-location"]).arg(folder.join("{{.ResourceKind}}.json")).arg(manifests);
    Some((command, String::from_utf8_lossy(&version).trim().into()))
}

fn standalone(schema: &Value, types: &Value) -> Value {
    if let Some(name) = schema["allOf"].get(0).unwrap_or(schema)["$ref"].as_str() {
        return standalone(&types[name.trim_start_matches("#/components/schemas/")], types);
    }
    let mut schema = schema.clone();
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
