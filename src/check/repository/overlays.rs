//! Follows kustomizations down to the files that they include.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::chart::ChartFile;
use super::kustomization::{Kustomization, NamedChart, file_in};
use super::{dependents, folder_identity, identity};
use crate::bundle::{Changes, Kustomized, Transformation};
use crate::manifest::files::{Input, is_git_root};

/// Stops a cycle, and limits the work when nested overlays include the same bases many times. Large repositories need a
/// few hundred visits.
const MAX_VISITS_FROM_ONE_ROOT: usize = 10_000;

/// Everything that goes into one build. All paths are canonical, as [`identity`] returns them.
#[derive(Default)]
pub struct Parts {
    pub kustomizations: Vec<PathBuf>,
    pub resources: BTreeSet<PathBuf>,
    pub patches: BTreeSet<PathBuf>,
    /// Whether some resources are not local files, such as URLs.
    pub has_unread_resources: bool,
    pub charts: Vec<NamedChart>,
    /// The files that go into a ConfigMap, a Secret or a chart's values.
    pub data: Vec<PathBuf>,
    pub generated: Vec<(String, String)>,
    /// The keys of the labels and annotations that kustomizations add.
    pub added_marks: BTreeSet<String>,
}

impl Parts {
    /// Collects the parts of all these files and folders.
    pub(super) fn of(start: &[PathBuf]) -> Self {
        let all = read_included(start.to_vec(), &mut BTreeMap::new());
        let mut parts = Self::default();
        for (folder, kustomization) in &all {
            parts.kustomizations.extend(file_in(folder));
            parts.patches.extend(kustomization.patches.iter().cloned());
            parts.charts.extend(kustomization.charts.iter().cloned());
            parts.data.extend(kustomization.data.iter().cloned());
            parts.generated.extend(kustomization.generated.iter().cloned());
            parts.added_marks.extend(kustomization.changes.marks.iter().cloned());
        }
        let named = all.values().flat_map(|it| &it.resources).chain(start).filter(|it| !all.contains_key(*it));
        let (files, others): (BTreeSet<_>, _) = named.cloned().partition(|it| it.is_file());
        Self { resources: files, has_unread_resources: !others.is_empty(), ..parts }
    }

    pub fn files(&self) -> impl Iterator<Item = &PathBuf> {
        self.resources.iter().chain(&self.patches)
    }
}

/// What all kustomizations together do to each file.
#[derive(Default)]
pub(super) struct Overlays {
    files: HashMap<PathBuf, Kustomized>,
    data: HashSet<PathBuf>,
    /// The folders that have a kustomization.
    folders: HashSet<PathBuf>,
    /// The kustomizations among the inputs that no other kustomization includes. Each has its input's path, not the
    /// canonical path.
    roots: Vec<PathBuf>,
    /// The kustomizations that cannot be read, each with the reason.
    pub unreadable: BTreeMap<PathBuf, String>,
    /// The roots whose includes were not all followed, because `MAX_VISITS_FROM_ONE_ROOT` was reached.
    pub unfinished: Vec<PathBuf>,
}

/// What the outer kustomizations do to everything that an inner kustomization includes.
#[derive(Default, Clone)]
struct Inherited {
    transformation: Transformation,
    changes: Changes,
}

impl Overlays {
    /// Reads the kustomizations in the inputs' folders and in their parent folders. Parent folders count because the
    /// user may name only a part of the repository.
    pub fn around(inputs: &[Input]) -> Self {
        let mut overlays = Self::default();
        let mut all = read_all(inputs, &mut overlays.unreadable);
        let included: HashSet<_> = all.values().flat_map(|it| it.resources.iter().chain(&it.components)).collect();
        let named: HashMap<_, _> = inputs.iter().filter_map(Input::path).map(|path| (identity(path), path)).collect();
        for (folder, root) in all.iter().filter(|(folder, _)| !included.contains(folder)) {
            overlays.follow(folder, &all);
            if let Some(file) = file_in(folder).and_then(|file| named.get(&identity(&file)))
                && !root.is_component
            {
                overlays.roots.push(file.to_path_buf());
            }
        }
        overlays.folders = all.keys().cloned().collect();
        for deployer in dependents::as_kustomizations(inputs) {
            // A deployer has no folder of its own, so store it under the empty path, which no folder has.
            all.insert(PathBuf::new(), deployer);
            overlays.follow(Path::new(""), &all);
        }
        overlays
    }

    pub fn of(&self, file: &Path) -> Option<&Kustomized> {
        if self.files.is_empty() { None } else { self.files.get(&identity(file)) }
    }

    /// Whether a kustomization is in the file's folder, or in the one above.
    pub fn is_beside_kustomization(&self, file: &Path) -> bool {
        !self.folders.is_empty()
            && identity(file).ancestors().skip(1).take(2).any(|folder| self.folders.contains(folder))
    }

    /// Whether kustomize uses the file only as data, and never as a resource or a patch.
    pub fn is_data(&self, file: &Path) -> bool {
        !self.data.is_empty() && self.data.contains(&identity(file)) && self.of(file).is_none()
    }

    pub fn roots(&self) -> &[PathBuf] {
        &self.roots
    }

    /// Records what a root does to each file that it includes.
    fn follow(&mut self, root: &Path, all: &BTreeMap<PathBuf, Kustomization>) {
        let mut pending = vec![(root, Inherited::default())];
        for _ in 0..MAX_VISITS_FROM_ONE_ROOT {
            let Some((path, inherited)) = pending.pop() else { break };
            let Some(kustomization) = all.get(path) else {
                let file = self.files.entry(path.to_owned()).or_default();
                file.transformations.insert(inherited.transformation);
                file.changes.add(&inherited.changes);
                continue;
            };
            // A component changes the resources of the kustomization that names it.
            let components = kustomization.components.iter().filter_map(|folder| all.get(folder));
            let inherited = inherited.then(kustomization);
            let for_resources = components.fold(inherited.clone(), Inherited::then);
            pending.extend(kustomization.resources.iter().map(|resource| (resource.as_path(), for_resources.clone())));
            pending.extend(kustomization.components.iter().map(|component| (component.as_path(), inherited.clone())));
            for patch in &kustomization.patches {
                self.files.entry(patch.clone()).or_default().is_patch = true;
            }
            self.data.extend(kustomization.data.iter().cloned());
        }
        if !pending.is_empty() {
            self.unfinished.push(root.to_owned());
        }
    }
}

impl Inherited {
    /// Adds the changes of an inner kustomization. The outer namespace wins, and prefixes are joined.
    fn then(mut self, inner: &Kustomization) -> Self {
        let (outer, added) = (self.transformation, &inner.transformation);
        self.transformation = Transformation {
            namespace: outer.namespace.or_else(|| added.namespace.clone()),
            prefix: outer.prefix + &added.prefix,
            suffix: added.suffix.clone() + &outer.suffix,
        };
        self.changes.add(&inner.changes);
        self
    }
}

/// Reads the kustomizations from the inputs' folders up to the root of their Git repository, and every kustomization
/// that they include. Returns them by folder.
fn read_all(inputs: &[Input], unreadable: &mut BTreeMap<PathBuf, String>) -> BTreeMap<PathBuf, Kustomization> {
    let folders: BTreeSet<_> = inputs.iter().filter_map(|input| input.path()?.parent()).collect();
    let mut pending = Vec::new();
    for folder in folders {
        for ancestor in folder_identity(folder).ancestors() {
            pending.push(ancestor.to_owned());
            if is_git_root(ancestor) {
                break;
            }
        }
    }
    read_included(pending, unreadable)
}

fn read_included(
    mut pending: Vec<PathBuf>,
    unreadable: &mut BTreeMap<PathBuf, String>,
) -> BTreeMap<PathBuf, Kustomization> {
    let (mut all, mut seen) = (BTreeMap::new(), HashSet::new());
    while let Some(folder) = pending.pop() {
        let Some(file) = seen.insert(folder.clone()).then(|| file_in(&folder)).flatten() else { continue };
        match Kustomization::read(&file, &folder) {
            Ok(kustomization) => {
                pending.extend(kustomization.resources.iter().chain(&kustomization.components).cloned());
                all.insert(folder, kustomization);
            }
            Err(_) if ChartFile::of(&file).is_some_and(|file| file.is_template) => {}
            Err(error) => _ = unreadable.insert(file, format!("{error:#}")),
        }
    }
    all
}
