//! Works out what each file of a repository is: a manifest, a patch, a template, or input for a tool.

mod chart;
mod dependents;
mod excluded;
mod kustomization;
mod overlays;
mod reference;
mod render;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use json_patch::jsonptr::Pointer;

pub use dependents::Dependents;
pub use reference::{Reference, Touch, leaves};
pub use render::{RenderOptions, Tool};

use crate::bundle::{Kustomized, Placement};
use crate::engine::Policy;
use crate::json::Json;
use crate::manifest::files::{self, Input, shown};
use crate::manifest::{self, Document, Spot};
use crate::report::{InputError, Report, Summary};
use crate::text::counted;
use chart::{ChartFile, Templates};
use excluded::Excluded;
use overlays::Overlays;
use render::{Rendered, Rendering, trace};

/// The inputs that hold manifests.
pub struct Repository {
    /// The input files, without chart templates and without files that kustomize uses only as data.
    pub files: Vec<Input>,
    pub rendered: Rendered,
    pub excluded: Excluded,
    templates: Templates,
    /// The folder of each chart, with the number of its templates.
    charts: BTreeMap<PathBuf, usize>,
    default_namespace: String,
    overlays: Overlays,
}

/// Where a field in a tool's output has come from.
pub enum Traced {
    At(String, Spot),
    /// The file is known, but not the line that made the field.
    In(String),
    /// A template that the repository does not have.
    InForeignTemplate(String),
}

pub struct Options<'a> {
    /// Patterns as in `.gitignore`.
    pub excluded: &'a [String],
    /// The folder of the configuration file.
    pub root: &'a Path,
    /// The namespace for manifests that name none. It may be empty.
    pub namespace: &'a str,
}

impl Repository {
    /// Finds the inputs at these paths. The summary gets the number of files.
    pub fn open(paths: &[PathBuf], options: &Options<'_>, summary: &mut Summary) -> anyhow::Result<Self> {
        let mut inputs = files::find(paths);
        anyhow::ensure!(!inputs.is_empty(), "found no .yaml, .yml or .json file that is not hidden or ignored");
        let (excluded, found) = (Excluded::new(options.excluded, paths, options.root)?, inputs.len());
        inputs.retain(|input| !input.path().is_some_and(|path| excluded.matches(path)));
        if inputs.len() < found {
            summary.notices.insert(format!("Excluded {}.", counted(found - inputs.len(), "file")));
        }
        summary.files = inputs.len();

        let overlays = Overlays::around(&inputs);
        let mut charts = take_templates(&mut inputs);
        for _ in inputs.extract_if(.., |input| input.path().is_some_and(|path| overlays.is_data(path))) {
            summary.skip("A generator puts the file into a ConfigMap or a Secret, so it was not read as a manifest");
        }
        let (rendered, templates, default_namespace) =
            (Rendered::default(), Templates::default(), options.namespace.into());
        let mut repository =
            Self { files: inputs, rendered, excluded, templates, charts: BTreeMap::new(), default_namespace, overlays };
        repository.report_unreadable(&mut charts, summary);
        Ok(Self { charts, ..repository })
    }

    /// Runs Helm and kustomize. Their output is then checked in place of their input files. Returns the findings that
    /// only rendering can show.
    pub fn render(&mut self, options: &RenderOptions, policy: &Policy) -> Report {
        self.rendered = Rendered::default();
        let report;
        (self.rendered, report) = render::render(self, options, policy);
        report
    }

    /// Renders only the source of this deployer, whose paths start from `root`.
    pub fn render_one(&mut self, root: &Path, deployer: &Json<'_>, options: &RenderOptions, policy: &Policy) -> Report {
        let report;
        (self.rendered, report) = render::render_one(self, &identity(root), deployer, options, policy);
        report
    }

    /// The notice for a run without `--render`. `None` if there is nothing to render.
    pub fn what_is_not_rendered(&self, has_deployers: bool) -> Option<String> {
        let (charts, roots) =
            (self.charts.values().filter(|templates| **templates > 0).count(), self.overlays.roots().len());
        let counts = [(charts, "chart"), (roots, "kustomization")].into_iter().filter(|(count, _)| *count > 0);
        let mut all: Vec<_> = counts.map(|(count, noun)| counted(count, noun)).collect();
        all.extend(has_deployers.then(|| "what Argo CD or Flux deploys".into()));
        (!all.is_empty()).then(|| format!("Did not render {}: give --render.", all.join(" and ")))
    }

    /// What is to be checked.
    pub fn inputs(&self) -> impl Iterator<Item = &Input> {
        let Rendered { consumed, outputs, .. } = &self.rendered;
        let is_consumed = |path: &Path| !consumed.is_empty() && consumed.contains(&identity(path));
        self.files.iter().filter(move |input| !input.path().is_some_and(is_consumed)).chain(outputs)
    }

    pub fn placement(&self, input: &Input) -> Placement<'_> {
        let mut placement = Placement::within(&self.default_namespace);
        if let Some(Rendering { tool, build, kustomized }) = self.rendering_of(input) {
            (placement.kustomized, placement.build) = (kustomized, Some(build));
            if let Tool::Helm(call) = tool {
                placement.default_namespace = &call.namespace;
            }
        } else {
            // A file that the user has named is treated as a whole manifest, not a patch.
            let is_unused = |path: &Path| input.discovered && self.overlays.is_beside_kustomization(path);
            let of_file = |path| self.overlays.of(path).or_else(|| is_unused(path).then_some(Kustomized::UNUSED));
            placement.kustomized = input.path().and_then(of_file).unwrap_or(Kustomized::UNCHANGED);
        }
        placement
    }

    fn rendering_of(&self, input: &Input) -> Option<&Rendering> {
        self.rendered.renderings.get(input.rendering?)
    }

    /// Where a field in a tool's output has come from. `None` if the input is not the output of Helm or kustomize.
    pub fn trace(&self, input: &Input, document: &Document, pointer: &Pointer, spot: &Spot) -> Option<Traced> {
        let tool = self.rendering_of(input).map(|it| &it.tool);
        let is_foreign = matches!(tool, Some(Tool::Helm(call)) if call.is_foreign);
        let template = self.templates.trace(input, document, spot).filter(|_| !is_foreign);
        let object = document.parse().ok().and_then(|mut trees| trees.pop()).unwrap_or_default();
        let is_in_template = is_foreign || template.as_ref().is_some_and(|(_, spot)| spot.is_some());
        let written = tool.and_then(|tool| match tool {
            Tool::Kustomize(call) => trace::in_kustomized(&object, pointer, call),
            Tool::Helm(call) => trace::in_values(&object, pointer, is_in_template, &call.origins()),
        });
        Some(match (written, template) {
            (Some((file, spot)), _) => Traced::At(from_working_folder(&file), spot),
            (None, Some((file, Some(spot)))) => Traced::At(shown(&file), spot),
            (None, Some((file, None))) if tool.is_none() || file.is_file() => Traced::In(shown(&file)),
            _ => match (tool?, document.helm_source()) {
                (Tool::Helm(_), Some((template, _))) => Traced::InForeignTemplate(template.into()),
                _ => Traced::In(input.name.clone()),
            },
        })
    }

    /// The runs of Helm or kustomize that read this file as a template, a values file or a source of patches.
    pub fn runs_with(&self, file: &Path) -> Vec<&Tool> {
        let is_template = ChartFile::of(file).is_some_and(|it| it.is_template);
        let reads_it = |tool: &&Tool| match tool {
            Tool::Helm(call) => {
                is_template && file.starts_with(&call.chart) || call.values_files().iter().any(|it| it == file)
            }
            Tool::Kustomize(call) => call.files_with_patches().any(|it| it == file),
        };
        self.rendered.renderings.iter().map(|it| &it.tool).filter(reads_it).collect()
    }

    /// Reports each unreadable kustomization and `Chart.yaml` once, and removes the unreadable charts from `charts`.
    fn report_unreadable(&mut self, charts: &mut BTreeMap<PathBuf, usize>, summary: &mut Summary) {
        let mut unreadable = self.overlays.unreadable.clone();
        charts.retain(|chart, _| {
            let file = chart.join(chart::FILE);
            let Err(error) = each_setting(&file, |_| {}) else { return true };
            unreadable.insert(identity(chart).join(chart::FILE), format!("{error:#}"));
            false
        });
        for (file, reason) in unreadable.into_iter().filter(|(file, _)| !self.excluded.matches(file)) {
            self.files.retain(|input| input.path().is_none_or(|path| !is_same_file(path, &file)));
            let message = format!("cannot read this: {reason}");
            summary.errors.push(InputError::new(&from_working_folder(&file), None, message));
        }
        summary.notices.extend(self.overlays.unfinished.iter().map(|folder| {
            format!("The kustomization in {} has a cycle, or too many parts to follow.", from_working_folder(folder))
        }));
    }
}

/// Takes the charts' templates out of the inputs. Returns each chart's folder with the number of its templates.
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
pub fn identity(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

fn is_same_file(a: &Path, b: &Path) -> bool {
    a.file_name() == b.file_name() && a.parent().map(folder_identity) == b.parent().map(folder_identity)
}

/// Like [`identity`], but also accepts the empty path, which is the parent of a bare file name.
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

/// The documents of a file. Unreadable documents are skipped.
fn documents_in(file: &Path) -> impl Iterator<Item = Document> + use<> {
    // Opening a FIFO would wait for a writer.
    file.is_file().then(|| std::fs::File::open(file).ok()).flatten().into_iter().flat_map(manifest::split).flatten()
}

/// Whether the path exists and is not a folder. A broken link counts, so that it is reported.
fn is_present(file: &Path) -> bool {
    file.symlink_metadata().is_ok() && !file.is_dir()
}

/// Formats a canonical path for the user. A path inside the working folder is made relative to that folder.
pub fn from_working_folder(file: &Path) -> String {
    shown(file.strip_prefix(identity(Path::new("."))).unwrap_or(file))
}

/// The file's text. Empty if the file cannot be read, which only leaves a line number unknown.
fn text_of(file: &Path) -> String {
    let bytes = file.is_file().then(|| files::read_small(file).ok()).flatten().unwrap_or_default();
    std::io::read_to_string(manifest::decoded(&bytes[..])).unwrap_or_default()
}
