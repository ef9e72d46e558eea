//! Builds a Flux Kustomization as kustomize-controller does.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::Renderer;
use super::deployers::{Found, Local};
use super::kustomize::WITH_ORIGINS;
use super::patches::targets_in;
use super::tools::{self, Failure};
use super::variables::Sources;
use crate::check::repository::kustomization::{FILE_NAMES, file_in, manifests_in};
use crate::check::repository::overlays::Parts;
use crate::check::repository::{each_setting, identity};
use crate::json::Json;

const KINDS: [(&str, &str); 1] = [("kustomize.toolkit.fluxcd.io", "Kustomization")];
const NOT_HERE: &str = "A Flux Kustomization's path is not in this repository, and was not built";
const VARIABLES_UNKNOWN: &str = "A Flux Kustomization takes variables from an object that is not in the repository, so unset ones were not looked for";
/// Flux's own chains have two or three links.
const MAX_DEPTH: usize = 20;

/// One Kustomization, ready to be built.
struct Plan {
    local: Local,
    /// As Flux rewrites it.
    kustomization: Value,
    parts: Parts,
}

impl Renderer<'_> {
    /// Builds every kustomization. A Flux object that another build has is taken as it comes out of that, which may patch it.
    pub(super) fn kustomizations(&mut self) {
        let written: Vec<_> = self.repository.files.iter().flat_map(|file| self.deployers_in(file, &KINDS)).collect();
        let plans: Vec<_> = written.iter().map(|found| self.plan(found).and_then(Result::ok)).collect();
        let is_deployed_by_another = |own: usize, file: &PathBuf| {
            plans
                .iter()
                .enumerate()
                .any(|(index, plan)| index != own && plan.as_ref().is_some_and(|it| it.parts.resources.contains(file)))
        };
        let mut ordered: Vec<_> = written.iter().enumerate().collect();
        ordered.sort_by_cached_key(|(index, found)| is_deployed_by_another(*index, &identity(&found.file)));
        let of_flux =
            plans.iter().flatten().flat_map(|plan| &plan.parts.kustomizations).map(|file| identity(file)).collect();
        let mut built = BTreeSet::new();
        for root in self.roots_without(&of_flux) {
            self.own_sources = Sources::default();
            if self.build_root(&root) {
                self.build_children(None, &mut built, 0);
            }
        }
        for (_, found) in ordered {
            if !self.is_consumed(&found.file) {
                self.own_sources = Sources::default();
                self.build_with_children(found, &mut built, 0);
            }
        }
    }

    /// Builds the Kustomizations in the last output. Flux's own is among those that it deploys.
    fn build_children(&mut self, parent: Option<&Found>, built: &mut BTreeSet<String>, depth: usize) {
        let children = self.deployers_in_last_output(&KINDS);
        let is_parent = |child: &Found| {
            parent.is_some_and(|it| it.file == child.file && it.object().name() == child.object().name())
        };
        for child in children.iter().filter(|child| !is_parent(child)) {
            self.build_with_children(child, built, depth + 1);
        }
    }

    fn build_with_children(&mut self, found: &Found, built: &mut BTreeSet<String>, depth: usize) {
        let object = found.object();
        // Two clusters may give one Kustomization other variables.
        let variables = self.own_sources.variables(&object["spec"]["postBuild"], &self.sources);
        if depth > MAX_DEPTH || !built.insert(format!("{} {} {variables:?}", object.name(), object["spec"])) {
            return;
        }
        let plan = match self.plan(found) {
            None => return self.summary.skip(NOT_HERE),
            Some(Err(error)) => return self.summary.errors.push(Failure::from(error).at(&found.file)),
            Some(Ok(plan)) => plan,
        };
        if !variables.are_all_known {
            self.summary.skip(VARIABLES_UNKNOWN);
        }
        let output = plan.build().and_then(|output| Ok(variables.substitute(output)?));
        self.note_patches(targets_in(&found.file, Some(object.name())), output.as_ref().ok(), &plan.parts);
        if self.keep_build(&found.file, output, plan.local.folder, plan.parts, variables.names()) {
            self.build_children(Some(found), built, depth);
        }
    }

    /// `None` if its path is in another repository.
    fn plan(&self, found: &Found) -> Option<anyhow::Result<Plan>> {
        let spec = &found.object()["spec"];
        let path = spec["path"].text();
        let local = found.locate(path, self.sources.url_of(&spec["sourceRef"]))?;
        // Any repository has a root, so only Git's own source is taken for this one's.
        if local.folder == local.root && spec["sourceRef"]["kind"].text() != "GitRepository" {
            return None;
        }
        Some(rewritten(spec, &local.folder).map(|kustomization| {
            let listed =
                ["resources", "components"].into_iter().filter_map(|key| kustomization[key].as_array()).flatten();
            let listed = listed.filter_map(Value::as_str).map(|name| identity(&local.folder.join(name)));
            let own = file_in(&local.folder).map(|_| local.folder.clone());
            Plan { parts: Parts::of(&own.into_iter().chain(listed).collect::<Vec<_>>()), local, kustomization }
        }))
    }
}

impl Plan {
    /// Flux writes into the folder's own kustomization, which is not the same as including it.
    fn build(&self) -> Result<File, Failure> {
        let Local { root, folder } = &self.local;
        let file = file_in(folder).unwrap_or_else(|| folder.join(FILE_NAMES[0]));
        let shadow = tools::shadow(root, &file, &self.kustomization.to_string())?;
        let folder = shadow.path().join(folder.strip_prefix(root)?);
        tools::run("kustomize", &["build".into(), "--load-restrictor=LoadRestrictionsNone".into(), folder.into()])
    }
}

/// The folder's kustomization, with the Flux object's settings.
fn rewritten(spec: &Json<'_>, folder: &Path) -> anyhow::Result<Value> {
    let mut kustomization = json!({});
    match file_in(folder) {
        Some(file) => {
            each_setting(&file, |tree| kustomization = tree.to_value().filter(Value::is_object).unwrap_or(json!({})))?
        }
        None => kustomization["resources"] = manifests_in(folder).into(),
    }
    for (ours, theirs) in [("targetNamespace", "namespace"), ("namePrefix", "namePrefix"), ("nameSuffix", "nameSuffix")]
    {
        if let Some(text) = spec[ours].as_str() {
            kustomization[theirs] = text.into();
        }
    }
    let is_wanted = |list: &str, item: &Json<'_>| {
        list != "components" || !spec["ignoreMissingComponents"].is_true() || folder.join(item.text()).exists()
    };
    for list in ["patches", "components", "images"] {
        let added = spec[list].items().iter().filter(|item| is_wanted(list, item)).filter_map(Json::to_value);
        kustomization[list] = kustomization[list].as_array().cloned().into_iter().flatten().chain(added).collect();
    }
    kustomization["buildMetadata"] = json!([WITH_ORIGINS]);
    Ok(kustomization)
}
