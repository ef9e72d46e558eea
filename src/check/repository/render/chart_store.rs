//! Obtains the charts that the repository does not have: from the user's folders, from the cache, or through Helm.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io::{Read, Seek};
use std::path::{Path, PathBuf};

use anyhow::Context;
use indicatif::ProgressBar;
use nodejs_semver::Version;
use tempfile::TempDir;

use super::chart_folder::{self, Available};
use super::remote::{OCI, Remote};
use super::tools::{self, Content, Failure, Files};
use super::{Obstacle, RenderOptions};
use crate::check::cache;
use crate::check::repository::{chart, each_setting, identity};
use crate::json::Json;
use crate::text::printable;

/// The longest chain of dependencies. Charts that depend on each other by path could form a cycle.
const MAX_DEPTH: usize = 10;

pub(super) struct ChartStore<'a> {
    options: &'a RenderOptions,
    progress: &'a ProgressBar,
    /// The charts in the user's folders. The folders are read when the first chart is needed.
    available: Option<Result<Vec<Available>, Failure>>,
    obtained: HashMap<Remote, Result<PathBuf, Obstacle>>,
    scratch: Vec<TempDir>,
}

impl<'a> ChartStore<'a> {
    pub fn new(options: &'a RenderOptions, progress: &'a ProgressBar) -> Self {
        Self { options, progress, available: None, obtained: HashMap::new(), scratch: Vec::new() }
    }

    pub fn into_scratch(self) -> Vec<TempDir> {
        self.scratch
    }

    /// The chart's folder. An unpacked chart exists only as long as the temporary folders in `scratch`.
    pub fn get(&mut self, remote: &Remote) -> Result<PathBuf, Obstacle> {
        if let Some(outcome) = self.obtained.get(remote) {
            return outcome.clone();
        }
        let outcome = self.obtain(remote).and_then(|path| Ok(self.unpacked(&path)?));
        self.obtained.insert(remote.clone(), outcome.clone());
        outcome
    }

    /// Unpacks an archive, and returns the chart's folder. For a folder, returns its canonical path.
    pub fn unpacked(&mut self, path: &Path) -> anyhow::Result<PathBuf> {
        if path.is_dir() {
            return Ok(identity(path));
        }
        let scratch = tempfile::tempdir()?;
        let chart =
            chart_folder::unpack(path, scratch.path()).with_context(|| format!("cannot unpack {}", path.display()))?;
        self.scratch.push(scratch);
        Ok(identity(&chart))
    }

    fn obtain(&mut self, remote: &Remote) -> Result<PathBuf, Obstacle> {
        let available = self.available.get_or_insert_with(|| Ok(chart_folder::charts_in(&self.options.chart_folders)?));
        let fitting = available
            .as_ref()
            .map_err(Failure::clone)?
            .iter()
            .filter(|it| it.name == remote.name && remote.takes(&it.version));
        if let Some(newest) = fitting.max_by_key(|it| &it.version) {
            return Ok(newest.path.clone());
        }
        if !self.options.fetches {
            let chart = format!("{} {}", remote.name, remote.version);
            let reason =
                format!("it needs the chart {}: give --fetch, or give the chart's folder with --charts", chart.trim());
            return Err(Obstacle::Skipped(reason));
        }
        // Cache only a pinned version. A range may mean a newer chart by now, so Helm must be asked again.
        let key = [&*remote.repository, &remote.name, &remote.version, &remote.digest].join(" ");
        let cached = cache::file("charts", &key).filter(|_| remote.is_pinned());
        if let Some(file) = cached.as_ref().filter(|file| file.is_file()) {
            return Ok(file.clone());
        }
        let pulled = self.pull(remote)?;
        // Ignore a failure to write the cache: the next run is only slower.
        _ = cached.map(|file| cache::keep(&file, &std::fs::read(&pulled)?));
        Ok(pulled)
    }

    fn pull(&mut self, remote: &Remote) -> Result<PathBuf, Failure> {
        let Remote { repository, name, version, digest, is_plain_http } = remote;
        self.progress.set_message(format!("pulling {}", printable(name)));
        let (scratch, indexes) = (tempfile::tempdir()?, tempfile::tempdir()?);
        let own_indexes = format!("--repository-cache={}", indexes.path().display());
        let mut flags = vec![format!("--destination={}", scratch.path().display()), own_indexes.clone()];
        flags.extend((digest.is_empty() && !version.is_empty()).then(|| format!("--version={version}")));
        flags.extend(is_plain_http.then(|| "--plain-http".into()));
        let chart = if repository.starts_with(OCI) {
            format!("{}/{name}{}{digest}", repository.trim_end_matches('/'), if digest.is_empty() { "" } else { "@" })
        } else if let Some(own) = own_repository(repository) {
            // Helm uses a repository's stored credentials only if the repository is given by name.
            helm(["repo", "update", &own_indexes, "--", &own])?;
            format!("{own}/{name}")
        } else {
            flags.push(format!("--repo={repository}"));
            name.clone()
        };
        helm(["pull"].into_iter().chain(flags.iter().map(String::as_str)).chain(["--", &chart]))?;
        let file = scratch.path().read_dir()?.next().context("helm has pulled nothing")??.path();
        self.scratch.push(scratch);
        Ok(file)
    }

    /// A temporary folder that mirrors the chart and adds its missing dependencies. `None` if no dependency is missing.
    pub fn completed(&mut self, chart: &Path) -> Result<Option<PathBuf>, Obstacle> {
        self.completed_within(chart, MAX_DEPTH)
    }

    fn completed_within(&mut self, chart: &Path, depth: usize) -> Result<Option<PathBuf>, Obstacle> {
        let depth = depth.checked_sub(1).context("its dependencies form a cycle")?;
        let (present, mut links) = (chart_folder::subcharts(chart)?, Files::new());
        for (index, mut remote) in chart_folder::dependencies(chart)?.into_iter().enumerate() {
            // A dependency without a repository should be inside the chart. If it is missing, Helm reports that.
            if remote.repository.is_empty() || present.iter().any(|it| it.name == remote.name) {
                continue;
            }
            _ = each_setting(&chart.join(chart::LOCK), |lock| {
                let locked = lock["dependencies"].items().iter().filter(|it| it["name"].text() == remote.name);
                let is_wanted = |it: &&str| Version::parse(it).is_ok_and(|version| remote.takes(&version));
                if let Some(version) = locked.map(|it| it["version"].text()).find(is_wanted) {
                    remote.version = version.into();
                }
            });
            let folder = match remote.repository.strip_prefix("file://") {
                Some(path) => identity(&chart.join(path)),
                None => self.get(&remote)?,
            };
            let folder = self.completed_within(&folder, depth)?.unwrap_or(folder);
            links.insert(chart.join(format!("charts/dependency-{index}")), Content::Link(folder));
        }
        if links.is_empty() {
            return Ok(None);
        }
        let shadow = tools::shadow(chart, &links)?;
        let folder = identity(shadow.path());
        self.scratch.push(shadow);
        Ok(Some(folder))
    }
}

fn helm<'a>(arguments: impl IntoIterator<Item = &'a str>) -> Result<std::fs::File, Failure> {
    let arguments: Vec<_> = arguments.into_iter().map(OsString::from).collect();
    tools::run("helm", &arguments)
        .map_err(|failure| failure.because("helm could not pull a chart that this source needs"))
}

/// The name under which the user has added the repository to Helm.
fn own_repository(repository: &str) -> Option<String> {
    if let Some(name) = repository.strip_prefix('@').or(repository.strip_prefix("alias:")) {
        return Some(name.into());
    }
    // `helm repo list` fails in Helm 3 if there are no repositories.
    let (mut listed, mut text) = (helm(["repo", "list", "--output=json"]).ok()?, String::new());
    listed.rewind().and_then(|()| listed.read_to_string(&mut text)).ok()?;
    let all = Json::parse(&text).ok()?;
    let own =
        all.items().iter().find(|it| it["url"].text().trim_end_matches('/') == repository.trim_end_matches('/'))?;
    own["name"].as_str().map(String::from)
}
