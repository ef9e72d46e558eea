//! The objects that a pod needs before it can start.

use std::collections::BTreeSet;

use super::surroundings::{CLAIM, Surroundings};
use super::trouble::{Part, Trouble};
use crate::cluster::api::Error;
use crate::json::Json;
use crate::why::words::has;

/// The limit on references to look up. Real pods name about a dozen.
const MAX_REFERENCES: usize = 100;
const IN_NAMESPACE: &str = "Create the missing object in the pod's namespace, or correct its name in the manifest.";
const IN_CLUSTER: &str = "Create the class, or correct its name in the manifest.";

/// Returns a trouble of `part` for each object that this pod spec needs and that does not exist.
pub async fn missing(around: &Surroundings<'_>, part: &Part<'_>, spec: &Json<'_>) -> Result<Vec<Trouble>, Error> {
    let mut troubles = Vec::new();
    for (group, kind, name) in needed_by(spec).into_iter().take(MAX_REFERENCES) {
        if around.lacks(group, kind, name).await? {
            troubles.push(part.lacks(kind, name, if group.is_empty() { IN_NAMESPACE } else { IN_CLUSTER }));
        }
    }
    Ok(troubles)
}

pub fn claims<'a>(spec: &'a Json<'a>) -> impl Iterator<Item = &'a str> {
    spec["volumes"].items().iter().filter_map(|volume| volume["persistentVolumeClaim"]["claimName"].as_str())
}

/// The group, kind and name of each object that the pod spec needs.
fn needed_by<'a>(spec: &'a Json<'a>) -> BTreeSet<(&'static str, &'static str, &'a str)> {
    let mut needed = BTreeSet::from([
        ("", "ServiceAccount", spec["serviceAccountName"].text()),
        ("scheduling.k8s.io", "PriorityClass", spec["priorityClassName"].text()),
        ("node.k8s.io", "RuntimeClass", spec["runtimeClassName"].text()),
    ]);
    needed.extend(claims(spec).map(|name| ("", CLAIM.kind, name)));
    spec.walk(|path, value| {
        let kind = match path.last_key() {
            "configMap" | "configMapRef" | "configMapKeyRef" => "ConfigMap",
            "secret" | "secretRef" | "secretKeyRef" => "Secret",
            _ => return true,
        };
        if !value["optional"].is_true() {
            needed.insert(("", kind, value["name"].as_str().unwrap_or(value["secretName"].text())));
        }
        false
    });
    // Kubernetes creates this one itself.
    needed.remove(&("", "ServiceAccount", "default"));
    needed
}

/// The Secrets and the ConfigMaps that a custom resource seems to name in its own namespace, and that do not exist.
pub async fn missing_for_operator(around: &Surroundings<'_>, spec: &Json<'_>) -> Result<Vec<String>, Error> {
    let mut named = BTreeSet::new();
    spec.walk(|path, value| {
        let kind = match path.last_key() {
            key if has("(?i)(secret|credentials?)(name|ref|keyref)?$", key) => "Secret",
            key if has("(?i)configmap(name|ref|keyref)?$", key) => "ConfigMap",
            _ => return true,
        };
        // A field that is just called `secret` may hold the secret itself.
        let name = value["name"].as_str().or(value.as_str().filter(|_| has("(Name|Ref)$", path.last_key())));
        let is_here = [around.namespace, ""].contains(&value["namespace"].text()) && !value["optional"].is_true();
        named.extend(name.filter(|_| is_here).map(|name| (kind, name)));
        true
    });
    let mut missing = Vec::new();
    for (kind, name) in named.into_iter().take(MAX_REFERENCES).filter(|_| !around.namespace.is_empty()) {
        missing.extend(around.lacks("", kind, name).await?.then(|| format!("the {kind} \"{name}\"")));
    }
    Ok(missing)
}
