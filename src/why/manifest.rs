//! Puts a manifest into the form in which it would be stored.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use crate::json::{Json, drop_nulls};
use crate::manifest::is_sops_file;
use crate::object::{Gvk, LAST_APPLIED};
use crate::schema::{Node, pruned};

/// The manifest as JSON that can be compared with an object. `None` if it is nested too deeply.
pub fn comparable(manifest: &Json<'_>) -> Option<String> {
    let mut value = manifest.to_value()?;
    if let Some(annotations) = value.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut) {
        annotations.remove(LAST_APPLIED);
    }
    if is_sops_file(manifest) {
        value.as_object_mut()?.remove("sops");
    }
    if Gvk::of(manifest).is("", "Secret") {
        let encoded = manifest["data"].members().iter();
        let encoded = encoded.map(|member| (&member.key, member.value.text().replace(['\r', '\n'], "")));
        let plain =
            manifest["stringData"].members().iter().map(|member| (&member.key, STANDARD.encode(member.value.text())));
        let secret = value.as_object_mut()?;
        secret.remove("stringData");
        secret.insert("data".into(), encoded.chain(plain).map(|(key, text)| (key.to_string(), text)).collect());
    }
    Some(value.to_string())
}

/// What to apply server-side in a dry run, which would refuse an unknown field, a null or a stale resourceVersion.
pub fn dry_run_body(manifest: &Json<'_>, schema: &Node) -> Option<Value> {
    let mut body = pruned(schema, manifest).ok()?;
    let set_by_server = json!({"resourceVersion": null, "uid": null, "managedFields": null, "namespace": null});
    json_patch::merge(&mut body, &json!({"metadata": set_by_server}));
    drop_nulls(&mut body);
    Some(body)
}
