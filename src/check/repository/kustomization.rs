//! Reads one `kustomization.yaml`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::reference::{Reader, Reference};
use super::{each_setting, identity, is_present};
use crate::bundle::Transformation;
use crate::json::Json;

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
    /// The kinds that it patches or replaces values in. It may hold [`ANY_KIND`](crate::bundle::ANY_KIND).
    pub changed_kinds: BTreeSet<String>,
    pub references: Vec<Reference>,
}

pub(super) fn file_in(folder: &Path) -> Option<PathBuf> {
    FILE_NAMES.iter().map(|name| folder.join(name)).find(|file| is_present(file))
}

impl Kustomization {
    pub fn read(file: &Path, folder: &Path) -> anyhow::Result<Self> {
        let mut kustomization = Self::default();
        each_setting(file, |tree| kustomization = Self::of(tree, file, folder))?;
        Ok(kustomization)
    }

    /// Reads a kustomization, or the like settings of Flux or Argo CD.
    pub fn of(tree: &Json<'_>, file: &Path, folder: &Path) -> Self {
        let items = |keys: &'static [&str]| keys.iter().flat_map(|key| tree[key].items());
        let paths = |keys| items(keys).map(|name| identity(&folder.join(name.text()))).collect();
        let generated =
            items(&["configMapGenerator", "secretGenerator"]).flat_map(|generator| generator["files"].items());
        let values = items(&["helmCharts"])
            .flat_map(|it| it["additionalValuesFiles"].items().iter().chain(it.get("valuesFile")));
        // A generator's file is `KEY=PATH`, or just the path.
        let data = generated.filter_map(|file| file.text().rsplit('=').next()).chain(values.map(Json::text));
        let mut reader = Reader::new(file, folder);
        reader.kustomization(tree);
        if !tree["commonLabels"].is_empty() || items(&["labels"]).any(|it| it["includeSelectors"].is_true()) {
            reader.changed_kinds.extend(KINDS_WITH_SELECTOR.map(String::from));
        }
        Self {
            is_component: tree["kind"].text() == "Component",
            transformation: Transformation {
                namespace: tree["namespace"].as_str().filter(|name| !name.is_empty()).map(String::from),
                prefix: tree["namePrefix"].text().into(),
                suffix: tree["nameSuffix"].text().into(),
            },
            resources: paths(&["resources", "bases"]),
            components: paths(&["components"]),
            patches: reader.patch_files,
            data: data.map(|name| identity(&folder.join(name))).collect(),
            changed_kinds: reader.changed_kinds,
            references: reader.references,
        }
    }
}
