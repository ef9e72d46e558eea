//! Follows kustomizations down to the files that they include.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::chart::ChartFile;
use super::kustomization::{Kustomization, file_in};
use super::{folder_identity, identity};
use crate::bundle::{Kustomized, Transformation};
use crate::manifest::files::Input;

/// Ends a cycle, and bounds overlays that multiply. Large repositories need a few hundred.
const MAX_VISITS_FROM_ONE_ROOT: usize = 10_000;

/// A kustomization among the inputs that no other includes.
pub(super) struct Root {
    /// As the user would spell it.
    pub file: PathBuf,
    /// The identities of its manifests and patches, at any depth.
    pub includes: BTreeSet<PathBuf>,
}

/// What all kustomizations together do to each file.
#[derive(Default)]
pub(super) struct Overlays {
    files: HashMap<PathBuf, Kustomized>,
    data: HashSet<PathBuf>,
    roots: Vec<Root>,
    /// The kustomizations that cannot be read, each with the reason.
    pub unreadable: BTreeMap<PathBuf, String>,
    /// The roots that were not followed to their ends.
    pub unfinished: Vec<PathBuf>,
}

/// What the kustomizations above one do to all that it includes.
#[derive(Default, Clone)]
struct Inherited {
    transformation: Transformation,
    changed_kinds: BTreeSet<String>,
}

impl Overlays {
    /// Reads the kustomizations in the inputs' folders and above them. Those above count because a pre-commit
    /// hook passes only the changed files.
    pub fn around(inputs: &[Input]) -> Self {
        let mut overlays = Self::default();
        let all = read_all(inputs, &mut overlays.unreadable);
        let included: HashSet<_> = all.values().flat_map(|it| it.resources.iter().chain(&it.components)).collect();
        let named: HashMap<_, _> = inputs.iter().filter_map(Input::path).map(|path| (identity(path), path)).collect();
        for (folder, root) in all.iter().filter(|(folder, _)| !included.contains(folder)) {
            let includes = overlays.follow(folder, &all);
            if let Some(file) = file_in(folder).and_then(|file| named.get(&identity(&file)))
                && !root.is_component
            {
                overlays.roots.push(Root { file: file.to_path_buf(), includes });
            }
        }
        overlays
    }

    pub fn of(&self, file: &Path) -> Option<&Kustomized> {
        if self.files.is_empty() { None } else { self.files.get(&identity(file)) }
    }

    /// Whether the file is only data to kustomize.
    pub fn is_data(&self, file: &Path) -> bool {
        !self.data.is_empty() && self.data.contains(&identity(file)) && self.of(file).is_none()
    }

    pub fn roots(&self) -> &[Root] {
        &self.roots
    }

    /// Records what a root does to each file that it includes, and gives those files.
    fn follow(&mut self, root: &Path, all: &BTreeMap<PathBuf, Kustomization>) -> BTreeSet<PathBuf> {
        let (mut pending, mut reached) = (vec![(root, Inherited::default())], BTreeSet::new());
        for _ in 0..MAX_VISITS_FROM_ONE_ROOT {
            let Some((path, inherited)) = pending.pop() else { break };
            let Some(kustomization) = all.get(path) else {
                let file = self.files.entry(path.to_owned()).or_default();
                file.transformations.insert(inherited.transformation);
                file.changed_kinds.extend(inherited.changed_kinds);
                reached.insert(path.to_owned());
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
                reached.insert(patch.clone());
            }
            self.data.extend(kustomization.data.iter().cloned());
        }
        if !pending.is_empty() {
            self.unfinished.push(root.to_owned());
        }
        reached
    }
}

impl Inherited {
    /// Adds what a kustomization further in does. The outer namespace wins, and prefixes add up.
    fn then(mut self, inner: &Kustomization) -> Self {
        let (outer, added) = (self.transformation, &inner.transformation);
        self.transformation = Transformation {
            namespace: outer.namespace.or_else(|| added.namespace.clone()),
            prefix: outer.prefix + &added.prefix,
            suffix: added.suffix.clone() + &outer.suffix,
        };
        self.changed_kinds.extend(inner.changed_kinds.iter().cloned());
        self
    }
}

/// Reads the kustomizations from the inputs' folders up to the root of their Git repository, and all that those
/// include. Gives them by their folders.
fn read_all(inputs: &[Input], unreadable: &mut BTreeMap<PathBuf, String>) -> BTreeMap<PathBuf, Kustomization> {
    let folders: BTreeSet<_> = inputs.iter().filter_map(|input| input.path()?.parent()).collect();
    let mut pending = Vec::new();
    for folder in folders {
        for ancestor in folder_identity(folder).ancestors() {
            pending.push(ancestor.to_owned());
            if ancestor.join(".git").exists() {
                break;
            }
        }
    }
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
