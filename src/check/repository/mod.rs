//! Works out what each file of a repository is: a manifest, a patch, a template, or input for a tool.

mod chart;
mod dependents;
mod excluded;
mod kustomization;
mod overlays;
mod reference;
mod render;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

pub use dependents::Dependents;
pub use reference::{Reference, Touch, leaves};

use crate::bundle::{Kustomized, Placement};
use crate::json::Json;
use crate::manifest;
use crate::manifest::files::{self, Input, shown};
use crate::report::{InputError, Summary};
use crate::text::counted;
use chart::{ChartFile, Templates};
use excluded::Excluded;
use overlays::Overlays;

/// The inputs that hold manifests.
pub struct Repository {
    pub inputs: Vec<Input>,
    pub excluded: Excluded,
    pub templates: Templates,
    default_namespace: String,
    overlays: Overlays,
}

pub struct Options<'a> {
    /// Patterns as in `.gitignore`.
    pub excluded: &'a [String],
    /// Run Helm and kustomize, and take their output in place of their input.
    pub render: bool,
    /// For manifests that name none. It may be empty.
    pub namespace: &'a str,
}

impl Repository {
    /// Finds the inputs at these paths. The summary gets the number of files, and what was not rendered.
    pub fn open(paths: &[PathBuf], options: &Options<'_>, summary: &mut Summary) -> anyhow::Result<Self> {
        let mut inputs = files::find(paths);
        anyhow::ensure!(!inputs.is_empty(), "found no .yaml, .yml or .json file that is not hidden or ignored");
        let (excluded, found) = (Excluded::new(options.excluded, paths)?, inputs.len());
        inputs.retain(|input| !input.path().is_some_and(|path| excluded.matches(path)));
        if inputs.len() < found {
            summary.notices.insert(format!("Excluded {}.", counted(found - inputs.len(), "file")));
        }
        summary.files = inputs.len();

        let overlays = Overlays::around(&inputs);
        let mut charts = take_templates(&mut inputs);
        inputs.retain(|input| !input.path().is_some_and(|path| overlays.is_data(path)));
        let mut repository = Self {
            inputs,
            excluded,
            templates: Templates::default(),
            default_namespace: options.namespace.into(),
            overlays,
        };
        repository.report_unreadable(&mut charts, summary);
        if options.render {
            repository.render(charts.into_keys(), summary);
        } else {
            for (chart, templates) in charts.into_iter().filter(|(_, templates)| *templates > 0) {
                let (chart, templates) = (shown(&chart), counted(templates, "template"));
                let notice =
                    format!("The chart {chart} was not rendered, so its {templates} went unchecked: give --render.");
                summary.notices.insert(notice);
            }
        }
        Ok(repository)
    }

    pub fn placement(&self, input: &Input) -> Placement<'_> {
        let kustomized = input.path().and_then(|path| self.overlays.of(path)).unwrap_or(Kustomized::UNCHANGED);
        Placement { default_namespace: &self.default_namespace, kustomized }
    }

    /// Reports each kustomization and `Chart.yaml` that cannot be read, once, and takes out such charts.
    fn report_unreadable(&mut self, charts: &mut BTreeMap<PathBuf, usize>, summary: &mut Summary) {
        let mut unreadable = self.overlays.unreadable.clone();
        charts.retain(|chart, _| {
            let file = chart.join(chart::FILE);
            let Err(error) = each_setting(&file, |_| {}) else { return true };
            unreadable.insert(identity(chart).join(chart::FILE), format!("{error:#}"));
            false
        });
        for (file, reason) in unreadable.into_iter().filter(|(file, _)| !self.excluded.matches(file)) {
            self.inputs.retain(|input| input.path().is_none_or(|path| !is_same_file(path, &file)));
            let message = format!("cannot read this: {reason}");
            summary.errors.push(InputError::new(&from_working_folder(&file), None, message));
        }
        summary.notices.extend(self.overlays.unfinished.iter().map(|folder| {
            format!("The kustomization in {} has a cycle, or too many parts to follow.", from_working_folder(folder))
        }));
    }

    fn render(&mut self, charts: impl Iterator<Item = PathBuf>, summary: &mut Summary) {
        let (mut outputs, mut consumed) = (Vec::new(), BTreeSet::new());
        let mut keep = |file: &Path, output: anyhow::Result<std::fs::File>| match output {
            Ok(output) => outputs.push(Input::printed(file, output)),
            Err(error) => summary.errors.push(InputError::new(&shown(file), None, format!("{error:#}"))),
        };
        for chart in charts.filter(|chart| !chart::is_library(chart)) {
            keep(&chart.join(chart::FILE), render::helm(&chart, &self.default_namespace));
        }
        for root in self.overlays.roots() {
            let output = render::kustomize(root.file.parent().unwrap_or(Path::new(".")));
            // The files of a kustomization that cannot be built are still checked as they are.
            if output.is_ok() {
                consumed.extend(&root.includes);
            }
            keep(&root.file, output);
        }
        self.inputs.retain(|input| !input.path().is_some_and(|path| consumed.contains(&identity(path))));
        self.inputs.extend(outputs);
    }
}

/// Takes the charts' templates out of the inputs. Gives each chart's folder with the number of those.
fn take_templates(inputs: &mut Vec<Input>) -> BTreeMap<PathBuf, usize> {
    let mut charts = BTreeMap::<_, usize>::new();
    inputs.retain(|input| {
        let Some(ChartFile { chart, is_template }) = input.path().and_then(ChartFile::of) else { return true };
        *charts.entry(chart).or_default() += usize::from(is_template);
        !is_template
    });
    charts
}

/// The canonical path, which is the same for every path that leads to one file.
fn identity(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

fn is_same_file(a: &Path, b: &Path) -> bool {
    a.file_name() == b.file_name() && a.parent().map(folder_identity) == b.parent().map(folder_identity)
}

/// As [`identity`], also for the empty path that is a bare file name's parent.
fn folder_identity(folder: &Path) -> PathBuf {
    identity(&Path::new(".").join(folder))
}

/// Calls `inspect` with each tree of a kustomization or a `Chart.yaml`.
fn each_setting(file: &Path, mut inspect: impl FnMut(&Json<'_>)) -> anyhow::Result<()> {
    anyhow::ensure!(file.metadata()?.is_file(), "it is not a regular file");
    let mut is_map = true;
    each_tree(&files::read_small(file)?[..], |tree| {
        is_map &= tree.is_object();
        inspect(tree);
    })?;
    anyhow::ensure!(is_map, "it is not a map of settings");
    Ok(())
}

/// Calls `inspect` with each tree of a file that a kustomization names.
fn each_tree_in(file: &Path, inspect: impl FnMut(&Json<'_>)) -> anyhow::Result<()> {
    // Opening a FIFO would wait for a writer.
    anyhow::ensure!(file.is_file(), "it is not a regular file");
    each_tree(std::fs::File::open(file)?, inspect)
}

fn each_tree(input: impl std::io::Read, mut inspect: impl FnMut(&Json<'_>)) -> anyhow::Result<()> {
    for document in manifest::split(input) {
        document?.parse()?.iter().for_each(&mut inspect);
    }
    Ok(())
}

/// Whether something has this name and is no folder. A link that leads nowhere counts, so that it is reported.
fn is_present(file: &Path) -> bool {
    file.symlink_metadata().is_ok() && !file.is_dir()
}

/// A canonical path as the user would spell it.
pub fn from_working_folder(file: &Path) -> String {
    shown(file.strip_prefix(identity(Path::new("."))).unwrap_or(file))
}
