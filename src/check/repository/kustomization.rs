//! Reads one `kustomization.yaml`.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use super::reference::{Reference, ReferenceCollector};
use super::{each_setting, identity, is_present};
use crate::bundle::{Changes, Transformation};
use crate::gitops::Selector;
use crate::json::Json;

pub(super) const FILE_NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

/// Flux excludes these files and folders when it fetches a source.
const NEVER_IN_A_SOURCE: &str = ".git .github .circleci .travis.yml .gitlab-ci.yml appveyor.yml .drone.yml cloudbuild.yaml \
                                 codeship-services.yml codeship-steps.yml .goreleaser.yml .sops.yaml .flux.yaml";

/// What one kustomization includes and changes. All paths are canonical, as [`identity`] returns them.
#[derive(Default)]
pub(super) struct Kustomization {
    /// Whether this is a Component, which is applied only as a part of another kustomization.
    pub is_component: bool,
    pub transformation: Transformation,
    /// Files and folders.
    pub resources: Vec<PathBuf>,
    pub components: Vec<PathBuf>,
    pub patches: Vec<PathBuf>,
    /// Files that go into a ConfigMap, a Secret or a chart's values, even if they look like manifests.
    pub data: Vec<PathBuf>,
    pub changes: Changes,
    /// The kind and name of each object that the kustomization's generators make.
    pub generated: Vec<(String, String)>,
    pub charts: Vec<NamedChart>,
    pub references: Vec<Reference>,
}

/// An entry of `helmCharts`.
#[derive(Clone)]
pub struct NamedChart {
    pub repository: String,
    pub name: String,
    pub version: String,
    /// Where kustomize looks for the chart.
    pub place: PathBuf,
    pub values: Vec<PathBuf>,
}

impl NamedChart {
    fn of(entry: &Json<'_>, globals: &Json<'_>, folder: &Path) -> Self {
        let [repository, name, version] = ["repo", "name", "version"].map(|key| entry[key].text().to_owned());
        let home = folder.join(globals["chartHome"].as_str().unwrap_or("charts"));
        let is_versioned = !repository.is_empty() && !version.is_empty();
        let place = if is_versioned { home.join(format!("{name}-{version}")) } else { home }.join(&name);
        // The path need not exist, so resolve `..` by hand. A remaining `..` would lead out of the shadow folder
        // (`tools::shadow`).
        let place = place.components().fold(PathBuf::new(), |mut place, part| {
            if part == Component::ParentDir {
                place.pop();
            } else {
                place.push(part);
            }
            place
        });
        let values = entry.get("valuesFile").into_iter().chain(entry["additionalValuesFiles"].items());
        Self { repository, name, version, place, values: values.map(|it| identity(&folder.join(it.text()))).collect() }
    }
}

pub(super) fn file_in(folder: &Path) -> Option<PathBuf> {
    FILE_NAMES.iter().map(|name| folder.join(name)).find(|file| is_present(file))
}

/// What Flux applies from a folder with no kustomization: each YAML file below the folder. A subfolder that has a
/// kustomization is listed as one entry, in place of its files.
pub(super) fn manifests_in(folder: &Path) -> anyhow::Result<Vec<String>> {
    let mut found = BTreeSet::new();
    let mut walk = ignore::WalkBuilder::new(folder);
    walk.standard_filters(false).parents(true).add_custom_ignore_filename(".sourceignore");
    walk.filter_entry(|entry| NEVER_IN_A_SOURCE.split(' ').all(|name| entry.file_name() != name));
    for entry in walk.build() {
        let file = entry?.into_path();
        let Some(file) = file.strip_prefix(folder).ok().filter(|_| file.is_file()) else { continue };
        let kustomized = file.ancestors().skip(1).filter(|parent| file_in(&folder.join(parent)).is_some()).last();
        let is_yaml = file.extension().is_some_and(|it| it == "yaml" || it == "yml");
        found.extend(kustomized.or(is_yaml.then_some(file)).map(|path| path.to_string_lossy().into_owned()));
    }
    Ok(found.into_iter().collect())
}

impl Kustomization {
    pub fn read(file: &Path, folder: &Path) -> anyhow::Result<Self> {
        let mut kustomization = Self::default();
        each_setting(file, |tree| kustomization = Self::of(tree, file, folder))?;
        Ok(kustomization)
    }

    /// Reads a kustomization, or the equivalent settings of Flux or Argo CD.
    pub fn of(tree: &Json<'_>, file: &Path, folder: &Path) -> Self {
        let items = |keys: &'static [&str]| keys.iter().flat_map(|key| tree[key].items());
        let paths = |keys| items(keys).map(|name| identity(&folder.join(name.text()))).collect();
        let generated =
            items(&["configMapGenerator", "secretGenerator"]).flat_map(|generator| generator["files"].items());
        let charts: Vec<_> =
            items(&["helmCharts"]).map(|it| NamedChart::of(it, &tree["helmGlobals"], folder)).collect();
        // A generator's file is `KEY=PATH`, or just the path.
        let data = generated.filter_map(|file| file.text().rsplit('=').next());
        let mut reader = ReferenceCollector::new(file, folder);
        reader.kustomization(tree);
        reader.changed.extend(items(&["replicas"]).map(Selector::from_target));
        let marks =
            items(&["labels"]).map(|it| &it["pairs"]).chain([&tree["commonLabels"], &tree["commonAnnotations"]]);
        let changes = Changes {
            targets: Vec::from_iter(
                (!reader.changed.is_empty()).then(|| Arc::new(reader.changed.into_iter().collect())),
            ),
            marks: marks.flat_map(Json::members).map(|member| member.key.to_string()).collect(),
            adds_selector: !tree["commonLabels"].is_empty()
                || items(&["labels"]).any(|it| it["includeSelectors"].is_true() || it["includeTemplates"].is_true()),
        };
        let generators = [("ConfigMap", "configMapGenerator"), ("Secret", "secretGenerator")].into_iter();
        let generators =
            generators.flat_map(|(kind, key)| tree[key].items().iter().map(move |it| (kind, it["name"].text())));
        Self {
            is_component: tree["kind"].text() == "Component",
            transformation: Transformation {
                namespace: tree["namespace"]
                    .as_str()
                    .or(tree["targetNamespace"].as_str())
                    .filter(|name| !name.is_empty())
                    .map(String::from),
                prefix: tree["namePrefix"].text().into(),
                suffix: tree["nameSuffix"].text().into(),
            },
            resources: paths(&["resources", "bases"]),
            components: paths(&["components"]),
            patches: reader.patch_files,
            data: data
                .map(|name| identity(&folder.join(name)))
                .chain(charts.iter().flat_map(|it| it.values.clone()))
                .collect(),
            changes,
            charts,
            generated: generators.map(|(kind, name)| (kind.into(), name.into())).collect(),
            references: reader.references,
        }
    }
}
