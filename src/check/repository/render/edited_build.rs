//! The kustomization that Flux or Argo CD builds for a folder, including the settings from the deployer's object.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::tools::Files;
use crate::check::repository::kustomization::{file_in, manifests_in};
use crate::check::repository::{documents_in, each_setting};
use crate::gitops::kustomize::WITH_ORIGINS;
use crate::json::Json;
use crate::manifest::{Document, split};

/// A build with a deployer's settings. Flux and Argo CD edit the folder's own kustomization. Including that
/// kustomization from an overlay would not be equivalent.
#[derive(Clone)]
pub(super) struct EditedBuild {
    /// Where the deployer is written.
    pub file: PathBuf,
    /// The folder that the deployer's paths start from.
    pub root: PathBuf,
    /// The folder's kustomization, as the deployer rewrites it.
    pub kustomization: Value,
    /// The charts of `helmCharts`, each at the path where kustomize looks before it downloads a chart.
    pub charts: Files,
    pub flags: Vec<String>,
}

impl EditedBuild {
    pub fn new(file: PathBuf, root: PathBuf, kustomization: Value) -> Self {
        Self { file, root, kustomization, charts: Files::new(), flags: Vec::new() }
    }

    /// A copy in which the inline patches from `file` are replaced by those in `text`, an edited version of that file.
    pub fn with_patches_of(&self, file: &Path, text: &str) -> Self {
        let (old, new) = (inline_patches(documents_in(file)), inline_patches(split(text.as_bytes()).flatten()));
        let mut changed = self.clone();
        for entry in changed.kustomization["patches"].as_array_mut().into_iter().flatten() {
            if let Some((_, new)) = old.iter().zip(&new).find(|(old, _)| entry["patch"] == **old) {
                entry["patch"] = new.as_str().into();
            }
        }
        changed
    }
}

fn inline_patches(documents: impl Iterator<Item = Document>) -> Vec<String> {
    let mut patches = Vec::new();
    for document in documents {
        for tree in document.parse().iter().flatten() {
            tree.walk(|path, value| {
                patches.extend(value.as_str().filter(|_| path.last_key() == "patch").map(String::from));
                true
            });
        }
    }
    patches
}

/// The folder's kustomization, with the settings that have the same names in Flux and Argo CD.
fn with_settings(settings: &Json<'_>, folder: &Path, namespace_key: &str) -> anyhow::Result<Value> {
    let mut kustomization = json!({});
    match file_in(folder) {
        Some(file) => {
            each_setting(&file, |tree| kustomization = tree.to_value().filter(Value::is_object).unwrap_or(json!({})))?
        }
        None => kustomization["resources"] = manifests_in(folder)?.into(),
    }
    for (ours, theirs) in [(namespace_key, "namespace"), ("namePrefix", "namePrefix"), ("nameSuffix", "nameSuffix")] {
        if let Some(text) = settings[ours].as_str() {
            kustomization[theirs] = text.into();
        }
    }
    append(&mut kustomization, "patches", settings["patches"].items().iter().filter_map(Json::to_value));
    let is_wanted =
        |name: &&Json<'_>| !settings["ignoreMissingComponents"].is_true() || folder.join(name.text()).exists();
    append(
        &mut kustomization,
        "components",
        settings["components"].items().iter().filter(is_wanted).filter_map(Json::to_value),
    );
    kustomization["buildMetadata"] = json!([WITH_ORIGINS]);
    Ok(kustomization)
}

/// Appends items to a list of the kustomization. An item replaces an earlier item with the same name.
fn append(kustomization: &mut Value, list: &str, added: impl IntoIterator<Item = Value>) {
    let mut items = kustomization[list].as_array().cloned().unwrap_or_default();
    for item in added {
        items.retain(|earlier| item.get("name").is_none() || earlier.get("name") != item.get("name"));
        items.push(item);
    }
    kustomization[list] = items.into();
}

pub(super) fn for_flux(spec: &Json<'_>, folder: &Path) -> anyhow::Result<Value> {
    let mut kustomization = with_settings(spec, folder, "targetNamespace")?;
    append(&mut kustomization, "images", spec["images"].items().iter().filter_map(Json::to_value));
    Ok(kustomization)
}

/// The kustomization that Argo CD builds. `settings` is the `kustomize` field of an Application's source.
pub(super) fn for_argo_cd(settings: &Json<'_>, folder: &Path) -> anyhow::Result<Value> {
    let mut kustomization = with_settings(settings, folder, "namespace")?;
    append(&mut kustomization, "images", settings["images"].items().iter().map(|it| image(it.text())));
    let replicas = |it: &Json<'_>| {
        let count =
            it["count"].as_str().map_or(it["count"].to_value(), |count| count.parse::<u64>().ok().map(Value::from));
        json!({"name": it["name"].text(), "count": count})
    };
    append(&mut kustomization, "replicas", settings["replicas"].items().iter().map(replicas));
    let labels = settings.get("commonLabels").and_then(Json::to_value).map(|pairs| {
        let (selectors, templates) =
            (!settings["labelWithoutSelector"].is_true(), settings["labelIncludeTemplates"].is_true());
        json!({"pairs": pairs, "includeSelectors": selectors, "includeTemplates": templates})
    });
    append(&mut kustomization, "labels", labels);
    if let Some(annotations) = settings.get("commonAnnotations").and_then(Json::to_value) {
        json_patch::merge(&mut kustomization, &json!({"commonAnnotations": annotations}));
    }
    Ok(kustomization)
}

/// An entry of `images`, parsed from `[NAME=]IMAGE[:TAG][@DIGEST]` as `kustomize edit set image` takes it.
fn image(text: &str) -> Value {
    let (old, new) = text.split_once('=').map_or((None, text), |(old, new)| (Some(old), new));
    let (new, digest) = new.split_once('@').unwrap_or((new, ""));
    let (new, tag) = new.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).unwrap_or((new, ""));
    json!({"name": old.unwrap_or(new), "newName": new, "newTag": tag, "digest": digest})
}
