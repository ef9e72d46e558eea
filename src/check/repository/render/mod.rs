//! `--render`: makes the manifests that will be applied, as their deployers would.

mod application;
mod application_set;
mod artifacts;
mod cached;
mod chart_folder;
mod chart_store;
mod chart_usage;
mod charts;
mod deployers;
mod dialect;
mod edited_build;
mod entries;
mod fingerprint;
mod flux;
mod generators;
mod helm_call;
mod helm_release;
mod kustomize;
mod lists;
mod one_deployer;
mod patches;
mod proof;
mod references;
mod remote;
mod tools;
pub mod trace;
mod values;
mod values_from;
mod variables;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fs::File;
use std::path::{Path, PathBuf};

pub use helm_call::HelmCall;
use indicatif::ProgressBar;
pub use kustomize::KustomizeCall;
pub(super) use one_deployer::render_one;

use super::{Repository, from_working_folder, identity};
use crate::bundle::{Bundle, Kustomized};
use crate::engine::{Build, Finding, Incident, Policy, Subject};
use crate::gitops::deployers::Kind;
use crate::manifest::Spot;
use crate::manifest::files::Input;
use crate::report::{Report, SourceCount, Unrendered};
use chart_store::ChartStore;
use deployers::Found;
use tools::Failure;
use variables::Sources;

/// Stops an endless chain of deployers that make each other. Large repositories have a few hundred renderings.
const MAX_RENDERINGS: usize = 5000;

/// The user's options for rendering.
pub struct RenderOptions {
    pub namespace: String,
    /// Values files for every chart.
    pub values: Vec<PathBuf>,
    pub api_versions: Vec<String>,
    pub kube_version: Option<String>,
    /// Folders with charts that the repository does not have.
    pub chart_folders: Vec<PathBuf>,
    pub fetches: bool,
    /// A source that is not rendered is an error.
    pub is_required: bool,
}

/// The result of running Helm and kustomize on a repository.
#[derive(Default)]
pub struct Rendered {
    pub outputs: Vec<Input>,
    /// How each output was made. An output's `rendering` is an index into this list.
    pub renderings: Vec<Rendering>,
    /// The canonical paths of the files that are not checked themselves, because an output replaces them.
    pub consumed: BTreeSet<PathBuf>,
    /// The unpacked charts, which `--fix` renders again.
    _scratch: Vec<tempfile::TempDir>,
}

/// How one output was made.
pub struct Rendering {
    pub tool: Tool,
    pub build: Build,
    /// The changes that are still to be made to the output, such as by a HelmRelease's post-renderer.
    pub kustomized: Kustomized,
}

pub enum Tool {
    Helm(HelmCall),
    Kustomize(KustomizeCall),
}

impl Tool {
    /// Runs the tool again, as if `file` contained `text`. `None` if the tool fails.
    pub fn run_with(&self, file: &Path, text: &str) -> Option<File> {
        match self {
            Self::Helm(call) => call.run(Some((file, text))).ok(),
            Self::Kustomize(call) => call.run_with(file, text).ok(),
        }
    }
}

/// Why a source has no output.
#[derive(Clone)]
enum Obstacle {
    /// The source was skipped. The reason is printed after "because", and names what would help.
    Skipped(String),
    /// A program has failed, which is an error.
    Failed(Failure),
}

impl<E: Into<Failure>> From<E> for Obstacle {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

fn skipped(reason: &str) -> Obstacle {
    Obstacle::Skipped(reason.into())
}

/// Something that is to be rendered, as the summary names it.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Source {
    file: PathBuf,
    name: String,
}

/// A file, and the key in it if that is known.
type Place = (PathBuf, Option<Spot>);

struct Renderer<'a> {
    repository: &'a Repository,
    options: &'a RenderOptions,
    policy: &'a Policy,
    progress: &'a ProgressBar,
    report: Report,
    rendered: Rendered,
    store: ChartStore<'a>,
    sources: Sources,
    /// The part of `sources` from the builds under the current root, which belong to one cluster.
    own_sources: Sources,
    /// The part of `sources` from each output.
    sources_by_output: Vec<Sources>,
    /// Every source, with the reason if it was not rendered.
    outcomes: BTreeMap<Source, Option<String>>,
    /// The patch targets by file, line and column, each with whether it has matched in any build.
    patches: BTreeMap<(PathBuf, usize, usize), (patches::Target, bool)>,
    charts: charts::Progress,
    /// The outputs of `build_ahead`, by the description of their calls.
    built_ahead: HashMap<String, Result<File, Failure>>,
    values: values::Tallies,
    /// The Flux Kustomizations and HelmReleases that have been found so far.
    flux_objects: Vec<Found>,
    /// The folders whose files Argo CD applies as they are, each with its source's `directory` as JSON.
    plain_folders: Vec<(PathBuf, String)>,
}

/// Renders the repository. The report has the findings that no single output shows, and the sources that were not
/// rendered.
pub(super) fn render(repository: &Repository, options: &RenderOptions, policy: &Policy) -> (Rendered, Report) {
    with_renderer(repository, options, policy, |renderer| {
        renderer.kustomizations();
        renderer.applications_and_charts();
        renderer.report_unused_patches();
        renderer.report_shared_values();
        renderer.report_missing_objects();
    })
}

fn with_renderer(
    repository: &Repository,
    options: &RenderOptions,
    policy: &Policy,
    work: impl FnOnce(&mut Renderer<'_>),
) -> (Rendered, Report) {
    // The spinner draws on standard error, and only if that is a terminal.
    let progress = &ProgressBar::new_spinner();
    progress.enable_steady_tick(std::time::Duration::from_millis(100));
    let mut renderer = Renderer {
        repository,
        options,
        policy,
        progress,
        report: Report::default(),
        rendered: Rendered::default(),
        store: ChartStore::new(options, progress),
        sources: Sources::default(),
        own_sources: Sources::default(),
        sources_by_output: Vec::new(),
        outcomes: BTreeMap::new(),
        patches: BTreeMap::new(),
        charts: charts::Progress::default(),
        built_ahead: HashMap::new(),
        values: values::Tallies::default(),
        flux_objects: Vec::new(),
        plain_folders: Vec::new(),
    };
    repository.files.iter().for_each(|file| renderer.sources.learn(file));
    work(&mut renderer);
    progress.finish_and_clear();
    crate::check::cache::remove_unused(cached::TOPIC);
    renderer.finish()
}

impl Renderer<'_> {
    fn finish(self) -> (Rendered, Report) {
        let Self { mut report, rendered, outcomes, store, options, .. } = self;
        let mut seen = HashSet::new();
        report.retain(|it| seen.insert((it.file.clone(), it.position(), it.message.clone())));
        let unrendered = |(source, reason): (&Source, &Option<String>)| {
            Some(Unrendered {
                file: from_working_folder(&source.file),
                source: source.name.clone(),
                reason: reason.clone()?,
            })
        };
        let not_rendered: Vec<_> = outcomes.iter().filter_map(unrendered).collect();
        report.summary.errors.extend(not_rendered.iter().filter(|_| options.is_required).map(Unrendered::as_error));
        let count = SourceCount { total: outcomes.len(), rendered: outcomes.len() - not_rendered.len(), not_rendered };
        report.summary.sources = Some(count).filter(|count| count.total > 0);
        (Rendered { _scratch: store.into_scratch(), ..rendered }, report)
    }

    /// Counts a source. A source that several clusters share counts once, and counts as rendered only if it was
    /// rendered for all.
    fn count(&mut self, source: Source, outcome: Result<(), Obstacle>) {
        let reason = outcome.err().map(|obstacle| match obstacle {
            Obstacle::Skipped(reason) => reason,
            Obstacle::Failed(failure) => {
                self.report.summary.errors.push(failure.at(&source.file));
                "of the error above".into()
            }
        });
        let known = self.outcomes.entry(source).or_default();
        *known = known.take().or(reason);
    }

    /// Keeps an output under the name of the file that asked for it.
    fn keep(&mut self, file: &Path, output: File, rendering: Rendering) -> Result<(), Failure> {
        if self.rendered.renderings.len() >= MAX_RENDERINGS {
            return Err(anyhow::anyhow!("there are more than {MAX_RENDERINGS} charts and kustomizations").into());
        }
        // The files of a kustomization that cannot be built are still checked as they are.
        if let Tool::Kustomize(call) = &rendering.tool {
            self.rendered.consumed.extend(call.parts.files().cloned());
        }
        let (output, mut own) = (Input::printed(file, output, self.rendered.renderings.len()), Sources::default());
        own.learn(&output);
        self.sources.add(&own);
        self.own_sources.add(&own);
        self.sources_by_output.push(own);
        self.rendered.renderings.push(rendering);
        self.rendered.outputs.push(output);
        Ok(())
    }

    /// Runs the rules on an incident that was found during rendering.
    fn check(&self, incident: &Incident<'_>, subject: &Subject<'_>, (file, spot): &Place) -> Vec<Finding> {
        if self.repository.excluded.matches(file) {
            return Vec::new();
        }
        let place =
            |finding| Finding { file: Some(from_working_folder(file)), spot: spot.clone().map(Box::new), ..finding };
        self.policy.check_incident(incident, subject, &Bundle::default()).into_iter().map(place).collect()
    }

    /// The deployers' objects of these kinds in a file or an output.
    fn deployers_in(&self, input: &Input, kinds: &[Kind]) -> Vec<Found> {
        let rendering = input.rendering.and_then(|index| self.rendered.renderings.get(index));
        deployers::find(input, rendering, kinds)
    }

    fn deployers_in_last_output(&self, kinds: &[Kind]) -> Vec<Found> {
        self.rendered.outputs.last().map(|output| self.deployers_in(output, kinds)).unwrap_or_default()
    }

    fn is_consumed(&self, file: &Path) -> bool {
        self.rendered.consumed.contains(&identity(file))
    }
}
