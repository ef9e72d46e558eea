//! Reads one `kustomization.yaml`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::{each_setting, each_tree_in, identity, is_present};
use crate::bundle::{ANY_KIND, Transformation};
use crate::json::Json;
use crate::manifest::parse_embedded;

pub(super) const FILE_NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
/// `commonLabels` and `labels` can give these their required `spec.selector`.
const KINDS_WITH_SELECTOR: [&str; 4] = ["DaemonSet", "Deployment", "ReplicaSet", "StatefulSet"];

/// What one kustomization includes and changes. Its paths are as [`identity`] gives them.
#[derive(Default)]
pub(super) struct Kustomization {
    /// It is applied only as a part of another.
    pub is_component: bool,
    pub transformation: Transformation,
    /// Files and folders.
    pub resources: Vec<PathBuf>,
    pub components: Vec<PathBuf>,
    pub patches: Vec<PathBuf>,
    /// Files that go into a ConfigMap, a Secret or a chart's values, whatever they look like.
    pub data: Vec<PathBuf>,
    /// The kinds that it patches or replaces values in. It may hold [`ANY_KIND`].
    pub changed_kinds: BTreeSet<String>,
}

pub(super) fn file_in(folder: &Path) -> Option<PathBuf> {
    FILE_NAMES.iter().map(|name| folder.join(name)).find(|file| is_present(file))
}

impl Kustomization {
    pub fn read(file: &Path, folder: &Path) -> anyhow::Result<Self> {
        let mut kustomization = Self::default();
        each_setting(file, |tree| kustomization.take_in(tree, folder))?;
        Ok(kustomization)
    }

    pub fn take_in(&mut self, tree: &Json<'_>, folder: &Path) {
        let path = |name: &Json<'_>| identity(&folder.join(name.text()));
        let items = |keys: [&'static str; 2]| keys.into_iter().flat_map(|key| tree[key].items());
        self.is_component = tree["kind"].text() == "Component";
        self.transformation = Transformation {
            namespace: tree["namespace"].as_str().filter(|name| !name.is_empty()).map(String::from),
            prefix: tree["namePrefix"].text().into(),
            suffix: tree["nameSuffix"].text().into(),
        };
        self.resources = items(["resources", "bases"]).map(path).collect();
        self.components = tree["components"].items().iter().map(path).collect();

        for file in items(["configMapGenerator", "secretGenerator"]).flat_map(|generator| generator["files"].items()) {
            // `KEY=PATH`, or just the path.
            self.data.extend(file.text().rsplit('=').next().map(|name| identity(&folder.join(name))));
        }
        for chart in tree["helmCharts"].items() {
            self.data.extend(chart["additionalValuesFiles"].items().iter().chain(chart.get("valuesFile")).map(path));
        }
        for patch in items(["patches", "patchesJson6902"]).chain(tree["patchesStrategicMerge"].items()) {
            self.take_in_patch(patch, folder);
        }
        for replacement in tree["replacements"].items() {
            for target in replacement["targets"].items() {
                self.changed_kinds.insert(target["select"]["kind"].text().into());
            }
            // Its targets are in a file of their own.
            if replacement.get("path").is_some() {
                self.changed_kinds.insert(ANY_KIND.into());
            }
        }
        for transformers in tree["transformers"].items() {
            self.changed_kinds.insert(ANY_KIND.into());
            _ = each_tree_in(&path(transformers), |transformer| {
                self.patches.extend(transformer["paths"].items().iter().chain(transformer.get("path")).map(path));
            });
        }
        if !tree["commonLabels"].is_empty() || tree["labels"].items().iter().any(|it| it["includeSelectors"].is_true())
        {
            self.changed_kinds.extend(KINDS_WITH_SELECTOR.map(String::from));
        }
    }

    /// Notes a patch's file and the kinds that it changes. A patch is a path, its own text, or a map with
    /// either and perhaps a target.
    fn take_in_patch(&mut self, patch: &Json<'_>, folder: &Path) {
        let text_or_path = patch.get("path").or_else(|| patch.get("patch")).unwrap_or(patch).text();
        let file = folder.join(text_or_path);
        let mut kinds = Vec::new();
        if file.is_file() {
            if each_tree_in(&file, |tree| kinds.push(tree["kind"].text().to_owned())).is_err() {
                kinds.push(ANY_KIND.into());
            }
            self.patches.push(identity(&file));
        } else {
            kinds.extend(parse_embedded(text_or_path).iter().map(|tree| tree["kind"].text().to_owned()));
        }
        if let Some(target) = patch.get("target") {
            // A target's kind is a regular expression.
            let kind = target["kind"].text();
            kinds = vec![if kind.chars().all(char::is_alphanumeric) { kind } else { ANY_KIND }.to_owned()];
        }
        self.changed_kinds.extend(kinds);
    }
}
