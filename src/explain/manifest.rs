//! Finds the manifest behind an object, and puts it into the form in which it would be stored.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use crate::json::{Json, Path, drop_nulls, patch};
use crate::manifest::is_sops_file;
use crate::rules::managed_fields::{self, Entry};
use crate::rules::{LAST_APPLIED, Origin, Subject, Writer};
use crate::schema::{Gvk, Node, unknown_fields};

/// The entry of the manager that applies the object's manifest.
pub(super) fn applier<'a>(live: &'a Json<'a>) -> Option<Entry<'a>> {
    let annotation = Path::of(&["metadata", "annotations", LAST_APPLIED]);
    let entries = managed_fields::entries(live).filter(|entry| entry.subresource().is_empty());
    let applies =
        entries.clone().filter(|entry| entry.is_apply() && is_deployer(*entry, live) || entry.owns(&annotation, live));
    if let Some(latest) = applies.max_by_key(|entry| (entry.time(), entry.is_apply())) {
        return Some(latest);
    }
    // Helm 3 and `kubectl create` leave neither sign, but they come before whoever edits the object.
    let deployers = entries.clone().filter(|entry| is_deployer(*entry, live));
    let earliest = deployers.min_by_key(|entry| (entry.manager().starts_with("kubectl"), entry.time()));
    earliest.or_else(|| entries.clone().find(|entry| entry.is_apply()))
}

fn is_deployer(entry: Entry<'_>, live: &Json<'_>) -> bool {
    Writer::of_manager(entry.manager()).is_known_deployer(live)
}

/// The manifest in the last-applied annotation, unless a server-side apply has outdated it.
pub fn recorded_manifest<'a>(live: &'a Json<'a>) -> Option<Json<'a>> {
    // The API server keeps the annotation up to date for kubectl alone.
    if applier(live).is_some_and(|entry| entry.is_apply() && entry.manager() != "kubectl") {
        return None;
    }
    Subject::new(live, Origin::Stored).applied.map(|applied| applied.manifest)
}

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
    let mut body = manifest.to_value()?;
    let removals: Vec<_> = unknown_fields(schema, manifest).iter().map(|field| patch::remove(&field.path)).collect();
    json_patch::patch(&mut body, &removals).ok()?;
    let set_by_server = json!({"resourceVersion": null, "uid": null, "managedFields": null, "namespace": null});
    json_patch::merge(&mut body, &json!({"metadata": set_by_server}));
    drop_nulls(&mut body);
    Some(body)
}
