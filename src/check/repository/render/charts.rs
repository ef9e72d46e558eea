//! Renders the Applications, the HelmReleases and the charts. Any output may contain more deployers to render.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::{Path, PathBuf};

use memchr::memmem;
use rayon::prelude::*;

use super::deployers::Found;
use super::{HelmCall, KustomizeCall, Obstacle, Renderer, Rendering, Source, Tool, skipped};
use crate::bundle::{Bundle, Kustomized, Placement};
use crate::check::repository::{chart, from_working_folder, identity};
use crate::engine::Build;
use crate::gitops::deployers::{APPLICATION, APPLICATION_SET, HELM_RELEASE, Kind};
use crate::inputs::documents;
use crate::manifest::{self, Budget};
use crate::object::Gvk;

pub(super) const KINDS: [Kind; 3] = [APPLICATION, APPLICATION_SET, HELM_RELEASE];

#[derive(Default)]
pub(super) struct Progress {
    pub pending: Vec<Found>,
    /// The charts that a deployer, a kustomization or another chart has named.
    pub named: BTreeSet<PathBuf>,
    started: Vec<HelmCall>,
    /// `jobs` and `builds` wait until nothing else is pending, and then run in parallel.
    jobs: Vec<Job>,
    pub builds: Vec<(Source, KustomizeCall)>,
    /// The jobs that failed, perhaps because they need a CRD that another chart brings.
    failed: Vec<(Job, Obstacle)>,
}

/// A chart, with everything that is needed to render it.
pub(super) struct Job {
    pub source: Source,
    pub deployer: Option<Found>,
    pub call: HelmCall,
    pub build: Build,
    pub kustomized: Kustomized,
}

impl Job {
    /// For a chart whose output is applied as it is.
    pub fn plain(source: Source, deployer: Option<Found>, call: HelmCall) -> Self {
        let build = Build { is_helm_alone: true, ..Build::default() };
        Self { source, deployer, call, build, kustomized: Kustomized::default() }
    }
}

impl Renderer<'_> {
    /// Renders all Applications, HelmReleases and charts. A chart that nothing names is rendered with its default
    /// values.
    pub(super) fn applications_and_charts(&mut self) {
        let files = self.repository.files.iter().filter(|it| it.path().is_none_or(|path| !self.is_consumed(path)));
        self.charts.pending =
            files.chain(&self.rendered.outputs).flat_map(|it| self.deployers_in(it, &KINDS)).collect();
        let is_own = |chart: &PathBuf| !self.options.chart_folders.iter().any(|it| chart.starts_with(identity(it)));
        let charts = self.repository.charts.keys().filter(|it| !chart::is_library(it));
        let mut unnamed: Vec<_> = charts.map(|it| identity(it)).filter(is_own).collect();
        unnamed.sort_by_cached_key(|chart| makes_deployers(chart));
        loop {
            if let Some(found) = self.charts.pending.pop() {
                match Gvk::of(&found.object()).kind {
                    "ApplicationSet" => self.application_set(&found),
                    "Application" => self.application(&found),
                    _ => self.helm_release(&found),
                }
            } else if self.has_queue() && (unnamed.is_empty() || self.may_name_more_charts()) {
                self.run_queue();
            } else if let Some(chart) = unnamed.pop() {
                let file = from_working_folder(&chart.join(chart::FILE)).into();
                let source = Source { file, name: format!("Chart \"{}\"", chart::name(&chart)) };
                if !self.charts.named.contains(&chart) {
                    self.start(Job::plain(source, None, HelmCall { chart, ..HelmCall::default() }));
                }
            } else if self.charts.failed.is_empty() {
                return;
            } else {
                self.retry_with_all_crds();
            }
        }
    }

    pub(super) fn start(&mut self, mut job: Job) {
        self.charts.named.insert(job.call.chart.clone());
        if !job.call.is_foreign && self.repository.excluded.matches(&job.call.chart.join(chart::FILE)) {
            return;
        }
        job.call.origins.extend(job.deployer.iter().flat_map(|found| self.origins_of(found)));
        job.call = job.call.with(self.options);
        if self.charts.started.contains(&job.call) {
            return self.count(job.source, Ok(()));
        }
        self.charts.started.push(job.call.clone());
        self.values.count_uses(&job.call.values, job.deployer.as_ref());
        match self.store.completed(&job.call.chart) {
            Ok(completed) => job.call.completed = completed,
            Err(obstacle) => return self.count(job.source, Err(obstacle)),
        }
        // The CRDs of the repository's own charts are among its files already.
        let has_packed =
            manifest::files_in(&job.call.chart.join("charts"), Some(1)).iter().any(|it| it.error.is_none());
        if job.call.is_foreign || job.call.completed.is_some() || has_packed {
            job.call.arguments.push("--include-crds".into());
        }
        self.charts.jobs.push(job);
    }

    fn has_queue(&self) -> bool {
        !self.charts.jobs.is_empty() || !self.charts.builds.is_empty()
    }

    /// Whether a queued job or build may output a deployer, which would give a chart its real values.
    fn may_name_more_charts(&self) -> bool {
        let newest = self.charts.jobs.last();
        !self.charts.builds.is_empty()
            || newest.is_some_and(|job| job.deployer.is_some() || makes_deployers(job.call.folder()))
    }

    pub(super) fn run_queue(&mut self) {
        let (sources, calls): (Vec<_>, Vec<_>) = std::mem::take(&mut self.charts.builds).into_iter().unzip();
        self.build_ahead(&calls);
        for (source, call) in sources.into_iter().zip(calls) {
            let output = self.output_of(&call);
            let outcome = self.keep_build(&source.file, output, call, Build::default());
            if outcome.is_ok() {
                let made = self.deployers_in_last_output(&KINDS);
                self.charts.pending.extend(made);
            }
            self.count(source, outcome.map_err(Obstacle::from));
        }
        let jobs = std::mem::take(&mut self.charts.jobs);
        for (job, outcome) in self.run_all(jobs) {
            match outcome {
                Ok(()) => self.count(job.source, Ok(())),
                Err(obstacle) => self.charts.failed.push((job, obstacle)),
            }
        }
    }

    fn run_all(&mut self, jobs: Vec<Job>) -> Vec<(Job, Result<(), Obstacle>)> {
        let (progress, calls) =
            (self.progress, jobs.iter().map(|job| (&job.source.name, &job.call)).collect::<Vec<_>>());
        let render = |(name, call): (&String, &HelmCall)| {
            progress.set_message(format!("rendering {}", crate::text::printable(name)));
            call.output()
        };
        let outputs: Vec<_> = calls.into_par_iter().with_max_len(1).map(render).collect();
        let mut outcomes = Vec::new();
        for (job, output) in jobs.into_iter().zip(outputs) {
            let outcome = output.map_err(Obstacle::from).and_then(|output| self.keep_job(&job, output));
            outcomes.push((job, outcome));
        }
        outcomes
    }

    fn keep_job(
        &mut self,
        Job { source, deployer, call, build, kustomized }: &Job,
        output: File,
    ) -> Result<(), Obstacle> {
        let own = from_working_folder(&call.chart.join(chart::FILE));
        let rendering =
            Rendering { tool: Tool::Helm(call.clone()), build: build.clone(), kustomized: kustomized.clone() };
        self.keep(if call.is_foreign { &source.file } else { Path::new(&own) }, output, rendering)?;
        let made = self.deployers_in_last_output(&KINDS);
        self.charts.pending.extend(made);
        self.examine_values(call, deployer.as_ref());
        Ok(())
    }

    /// Retries the failed jobs, telling Helm of every known CRD, as a deployer does. Many charts fail if a kind that
    /// they need is absent.
    pub(super) fn retry_with_all_crds(&mut self) {
        if self.charts.failed.is_empty() {
            return;
        }
        let (mut bundle, built_in) = (Bundle::default(), Bundle::default().api_versions());
        let inputs = documents(self.repository.files.iter().chain(&self.rendered.outputs));
        for document in inputs.filter_map(|(_, document)| document.ok()) {
            bundle.learn_from(&document, Placement::within(""), &Budget::default());
        }
        let flags: Vec<_> =
            bundle.api_versions().difference(&built_in).map(|it| format!("--api-versions={it}")).collect();
        let mut failed = std::mem::take(&mut self.charts.failed);
        for (job, _) in &mut failed {
            job.call.arguments.extend(flags.iter().cloned());
        }
        let outcomes = if flags.is_empty() {
            failed.into_iter().map(|(job, obstacle)| (job, Err(obstacle))).collect()
        } else {
            self.run_all(failed.into_iter().map(|(job, _)| job).collect())
        };
        for (job, outcome) in outcomes {
            let excuse = || skipped("Helm needs values that are in a Secret or outside the repository");
            self.count(job.source, outcome.map_err(|obstacle| if job.call.lacks_values { excuse() } else { obstacle }));
        }
    }
}

fn makes_deployers(chart: &Path) -> bool {
    let has_one = |file: PathBuf| {
        let names_group =
            |text: Vec<u8>| KINDS.iter().any(|(group, _)| memmem::find(&text, group.as_bytes()).is_some());
        manifest::files::read_small(&file).is_ok_and(names_group)
    };
    manifest::files_in(&chart.join("templates"), None)
        .into_iter()
        .map(|it| it.path)
        .filter(|it| it.is_file())
        .any(has_one)
}
