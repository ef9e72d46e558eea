//! Finds every kustomization that includes a file. The search covers the file's whole repository.

use std::collections::{BTreeSet, HashMap};

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{anyhow, ensure};

use super::chart::ChartFile;
use super::excluded::Excluded;
use super::kustomization::{FILE_NAMES, Kustomization, file_in, manifests_in};
use super::reference::{Reference, ReferenceCollector, Touch};
use super::{documents_in, each_setting, from_working_folder, identity};
use crate::gitops::FluxObject;
use crate::gitops::Selector;
use crate::gitops::deployers::{self, APPLICATION, APPLICATION_SET, KUSTOMIZATION};
use crate::json::Json;
use crate::manifest::files;
use crate::manifest::files::Input;

const MAX_SEARCHED_ENTRIES: usize = 1_000_000;
/// Outside Git, how many levels above a kustomization to search for overlays. For example, the overlays of
/// `base/apps/web` are in `overlays/`, a sibling of `base/`.
const LEVELS_WITHOUT_GIT: usize = 3;

/// Finds the layers that include a file. Each repository is searched once, at the first query for one of its files.
pub struct Dependents<'a> {
    excluded: &'a Excluded,
    by_root: HashMap<PathBuf, Result<Vec<Layer>, String>>,
}

/// A kustomization, or an object that acts as a kustomization: a Flux Kustomization or an Argo CD Application.
struct Layer {
    /// The path by which other layers include this layer: a kustomization's folder. Empty for a Flux or Argo CD object.
    path: PathBuf,
    file: Arc<PathBuf>,
    parts: Kustomization,
    /// Folders without a kustomization, whose files are all included.
    plain_folders: Vec<PathBuf>,
    /// The indexes of the layers that this layer includes.
    inner: Vec<usize>,
    /// The references that also apply to this layer's siblings: everything else that an including layer includes.
    handed_up: Vec<Reference>,
}

impl<'a> Dependents<'a> {
    pub fn new(excluded: &'a Excluded) -> Self {
        Self { excluded, by_root: HashMap::new() }
    }

    /// The references that may apply to the file's objects. An error says why the references are not known.
    pub fn of(&mut self, file: &Path) -> anyhow::Result<Vec<Reference>> {
        let file = identity(file);
        Ok(references_to(&file, self.layers_around(&file)?))
    }

    /// The file of each layer that uses the patches in `file`, directly or through an include.
    pub fn users_of_patches(&mut self, file: &Path) -> anyhow::Result<Vec<Arc<PathBuf>>> {
        let layers = self.layers_around(file)?;
        let has_them = |layer: &Layer| *layer.file == file || layer.parts.patches.iter().any(|patch| patch == file);
        let direct = (0..layers.len()).filter(|&index| has_them(&layers[index]));
        Ok(with_includers(direct.collect(), layers).into_iter().map(|index| layers[index].file.clone()).collect())
    }

    fn layers_around(&mut self, file: &Path) -> anyhow::Result<&[Layer]> {
        let root = search_root(file);
        let layers = self.by_root.entry(root.clone());
        let layers = layers.or_insert_with(|| search(&root, self.excluded).map_err(|error| format!("{error:#}")));
        layers.as_deref().map_err(|reason| anyhow!("{reason}"))
    }
}

/// The folder to search for overlays: the root of the file's Git repository. Outside Git, there are two candidates: the
/// working folder if it holds the file, and a folder a few levels above the file's kustomization. The outer candidate
/// wins. Neither candidate may be the home folder, `/tmp`, or a folder above them.
fn search_root(file: &Path) -> PathBuf {
    let folders: Vec<_> = file.ancestors().skip(1).collect();
    let mut repositories = folders.iter().filter(|folder| files::is_git_root(folder));
    if let Some(own) = repositories.next() {
        // Often the bases are in a submodule, and their overlays are in the repository that contains the submodule.
        return repositories.take_while(|outer| outer.join(".gitmodules").exists()).last().unwrap_or(own).to_path_buf();
    }
    let wide = [std::env::home_dir().unwrap_or_default(), std::env::temp_dir()].map(|folder| identity(&folder));
    let is_narrow = |folder: &&&Path| folder.components().count() > 2 && !wide.iter().any(|it| it.starts_with(folder));
    let near: Vec<_> = folders.iter().take_while(is_narrow).collect();
    let working = identity(Path::new("."));
    let by_kustomization = near.iter().rposition(|it| file_in(it).is_some()).map(|level| level + LEVELS_WITHOUT_GIT);
    let level = by_kustomization.max(near.iter().position(|folder| ***folder == working)).unwrap_or(1);
    // If the file is directly in a folder that is too large to search, only that folder's own kustomization is read.
    near.get(level).or(near.last()).map_or_else(|| file.to_owned(), |folder| folder.to_path_buf())
}

/// Reads every layer below the root. Ignore files are not applied, since they say what to check and not what is
/// deployed.
fn search(root: &Path, excluded: &Excluded) -> anyhow::Result<Vec<Layer>> {
    let mut walk = ignore::WalkBuilder::new(root);
    walk.standard_filters(false).sort_by_file_name(Ord::cmp);
    walk.filter_entry(|entry| entry.file_name() != ".git" && entry.file_name() != "node_modules");
    let beside = root.parent().filter(|_| root.is_file()).and_then(file_in);
    let mut layers = Vec::new();
    for (count, file) in
        walk.build().map(|entry| entry.map(ignore::DirEntry::into_path)).chain(beside.map(Ok)).enumerate()
    {
        let file = match file {
            Ok(file) => file,
            Err(ignore::Error::WithPath { path, .. }) if excluded.matches(&path.join(FILE_NAMES[0])) => continue,
            Err(error) => {
                anyhow::bail!(
                    "a folder cannot be read, and may hold an overlay: skip that folder with --exclude ({error})"
                )
            }
        };
        ensure!(count < MAX_SEARCHED_ENTRIES, "{} has too many files to search for overlays", root.display());
        if FILE_NAMES.iter().any(|name| file.ends_with(name)) && !file.is_dir() {
            let folder = file.parent().unwrap_or(root);
            let read = each_setting(&file, |tree| layers.push(Layer::new(tree, folder, &file, folder)));
            let may_be_skipped = || excluded.matches(&file) || ChartFile::of(&file).is_some_and(|it| it.is_template);
            ensure!(
                read.is_ok() || may_be_skipped(),
                "{} cannot be read, and may patch this file: fix the unreadable file, or skip it with --exclude",
                from_working_folder(&file)
            );
        }
        if files::may_hold_manifests(&file) && file.is_file() {
            layers.extend(deployers_in(&file, root));
        }
    }
    for outer in 0..layers.len() {
        layers[outer].inner = (0..layers.len()).filter(|&inner| layers[outer].includes(&layers[inner].path)).collect();
    }
    Ok(layers)
}

/// The Flux Kustomizations and Argo CD Applications in a file. We assume that their paths are in this repository.
fn deployers_in(file: &Path, root: &Path) -> Vec<Layer> {
    let mut layers = Vec::new();
    for document in documents_in(file) {
        deployers::each_in(&document, &[KUSTOMIZATION, APPLICATION, APPLICATION_SET], |object| {
            let sources = deployers::kustomized_sources(object).into_iter();
            layers.extend(sources.map(|(source, settings)| Layer::deployer(source, settings, file, root)));
        });
    }
    layers
}

/// The Flux Kustomizations and Argo CD Applications among the inputs, each as a kustomization that includes its folder.
pub(super) fn as_kustomizations(inputs: &[Input]) -> Vec<Kustomization> {
    let words = [FluxObject::KUSTOMIZE_GROUP, "kustomize:", "\"kustomize\""];
    let has_one = |file: &&Path| documents_in(file).any(|it| words.iter().any(|word| it.text.contains(word)));
    let files = inputs.iter().filter_map(Input::path).filter(has_one).map(identity);
    let layers = files.flat_map(|file| deployers_in(&file, &search_root(&file)));
    let complete = |Layer { mut parts, plain_folders, .. }| {
        // A deployer with no settings changes nothing, and its path may well be in another repository.
        let changes_nothing =
            parts.changes.targets.is_empty() && parts.transformation.namespace.is_none() && parts.components.is_empty();
        for folder in plain_folders.iter().filter(|_| !changes_nothing) {
            // Ignore an unreadable folder. It is reported when the inputs are listed.
            parts.resources.extend(manifests_in(folder).iter().flatten().map(|name| identity(&folder.join(name))));
        }
        (!changes_nothing).then_some(parts)
    };
    layers.filter_map(complete).collect()
}

impl Layer {
    fn new(tree: &Json<'_>, path: &Path, file: &Path, folder: &Path) -> Self {
        let (parts, mut reader) = (Kustomization::of(tree, file, folder), ReferenceCollector::new(file, folder));
        reader.handed_up(tree);
        let (path, file, handed_up) = (path.to_owned(), file.to_owned().into(), reader.references);
        Self { path, file, parts, plain_folders: Vec::new(), inner: Vec::new(), handed_up }
    }

    fn deployer(source: &Json<'_>, settings: &Json<'_>, file: &Path, root: &Path) -> Self {
        // An ApplicationSet's path may end in a variable.
        let path = source["path"].text();
        let fixed_part = path.split_once("{{").map(|(before, _)| before.rsplit_once('/').unwrap_or_default().0);
        let folder = identity(&root.join(fixed_part.unwrap_or(path).trim_start_matches('/')));
        let mut layer = Self::new(settings, Path::new(""), file, &folder);
        if file_in(&folder).is_some() && fixed_part.is_none() {
            layer.parts.resources.push(folder);
        } else {
            layer.plain_folders.push(folder);
        }
        layer
    }

    fn includes(&self, path: &Path) -> bool {
        let Kustomization { resources, components, patches, .. } = &self.parts;
        resources.iter().chain(components).chain(patches).any(|part| part == path)
            || self.plain_folders.iter().any(|folder| path.starts_with(folder))
    }
}

fn references_to(file: &Path, layers: &[Layer]) -> Vec<Reference> {
    let is_patch_in = |layer: &&Layer| layer.parts.patches.iter().any(|patch| patch == file);
    let patched = layers.iter().find(is_patch_in);
    let direct = (0..layers.len()).filter(|&index| layers[index].includes(file));
    let above = with_includers(direct.collect(), layers);
    // A component changes everything in the kustomization that names the component. If the file is a patch, it also
    // depends on its bases.
    let all = closure(above, |outer| {
        let Layer { inner, parts, .. } = &layers[outer];
        inner.iter().copied().filter(|&it| patched.is_some() || parts.components.contains(&layers[it].path))
    });
    let with_siblings = closure(all.clone(), |outer| layers[outer].inner.iter().copied());

    let whole = |layer: &Layer, touch| Reference {
        source: layer.file.clone(),
        selector: Selector::default(),
        touches: vec![touch],
    };
    let mut references: Vec<_> = patched.map(|layer| whole(layer, Touch::Patch)).into_iter().collect();
    let as_data = layers.iter().filter(|layer| layer.parts.data.iter().any(|data| data == file));
    references.extend(as_data.map(|layer| whole(layer, Touch::EVERYTHING)));
    for layer in all.into_iter().map(|index| &layers[index]) {
        references.extend(layer.parts.references.iter().filter(|reference| *reference.source != file).cloned());
        if patched.is_some() {
            let mut reader = ReferenceCollector::new(&layer.file, &layer.path);
            layer.parts.resources.iter().for_each(|base| reader.base(base));
            references.extend(reader.references);
        }
    }
    references.extend(with_siblings.into_iter().flat_map(|index| &layers[index].handed_up).cloned());
    references
}

fn with_includers(start: BTreeSet<usize>, layers: &[Layer]) -> BTreeSet<usize> {
    closure(start, |inner| (0..layers.len()).filter(move |&it| layers[it].inner.contains(&inner)))
}

/// The layers in `found`, and all layers that repeated calls of `step` reach from them.
fn closure<I: Iterator<Item = usize>>(mut found: BTreeSet<usize>, step: impl Fn(usize) -> I) -> BTreeSet<usize> {
    let mut pending: Vec<_> = found.iter().copied().collect();
    while let Some(from) = pending.pop() {
        pending.extend(step(from).filter(|&to| found.insert(to)));
    }
    found
}
