//! `prunesafe check`: checks the manifests in files.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, ensure};
use clap::Args;

use super::{Reporting, connected};
use crate::bundle::Bundle;
use crate::check::checked;
use crate::check::checker::{self, Checker};
use crate::check::fix::is_fixable;
use crate::check::locations::{Location, Locations};
use crate::check::repository::{Options, RenderOptions, Repository};
use crate::cluster::api::unless_forbidden;
use crate::cluster::{Api, Connection, schemas};
use crate::config::{self, CheckOptions, Config};
use crate::engine::Policy;
use crate::inputs::crd_files;
use crate::report::{Baseline, Report, write_summary};
use crate::schema::Detail;
use crate::schema::builtin::KubeVersion;
use crate::why::Trial;

#[derive(Args)]
#[expect(clippy::struct_excessive_bools, reason = "they are flags")]
pub struct Check {
    /// Files and folders of manifests, or - for standard input [default: check.paths, or the working folder]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Skip the files that match this pattern, written as in .gitignore; may be repeated
    #[arg(long, value_name = "PATTERN")]
    exclude: Vec<String>,
    /// The namespace for manifests that name no namespace
    #[arg(long, short, value_name = "NS")]
    namespace: Option<String>,
    /// Apply the mechanical fixes to the files, and report what is left
    #[arg(long)]
    fix: bool,
    /// Print the changes that --fix would make. Print no findings, and change nothing
    #[arg(long, conflicts_with = "output")]
    diff: bool,
    /// The JSON report of an earlier check. Only findings that are not in this report fail the run
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// The Kubernetes version that the manifests are for, such as 1.33 [default: the newest]
    #[arg(long, value_name = "VERSION", conflicts_with = "cluster", help_heading = "Schemas")]
    kube_version: Option<KubeVersion>,
    /// A file or folder with CRDs; may be repeated. CRDs among the manifests count too
    #[arg(long, value_name = "PATH", help_heading = "Schemas")]
    crds: Vec<PathBuf>,
    /// Where to find JSON Schemas for kinds that have no CRD: a folder, a URL, or a path template in kubeconform's format; may be repeated
    #[arg(long, value_name = "LOCATION", help_heading = "Schemas")]
    schema_location: Vec<String>,
    /// Fetch the schemas that are named in yaml-language-server comments. With --render, also pull the missing charts
    #[arg(long, help_heading = "Schemas")]
    fetch: bool,
    /// Take the version and the schemas from a cluster, and try each manifest there in a dry run
    #[arg(long, help_heading = "Schemas")]
    cluster: bool,
    /// Treat a kind that has no schema as an error
    #[arg(long, help_heading = "Schemas")]
    require_schemas: bool,
    /// Run helm and kustomize as Argo CD and Flux would, and check their output
    #[arg(long, help_heading = "Rendering")]
    render: bool,
    /// A folder with the charts that the repository does not have, as archives or as folders; may be repeated
    #[arg(long, value_name = "FOLDER", help_heading = "Rendering")]
    charts: Vec<PathBuf>,
    /// Treat a source that was not rendered as an error
    #[arg(long, help_heading = "Rendering")]
    require_rendering: bool,
    /// A values file for every chart; may be repeated
    #[arg(long, value_name = "FILE", help_heading = "Rendering")]
    values: Vec<PathBuf>,
    /// More API versions to tell charts about, besides the built-in versions and those from --crds and --cluster
    #[arg(long, value_name = "VERSIONS", value_delimiter = ',', help_heading = "Rendering")]
    api_versions: Vec<String>,
    #[command(flatten)]
    connection: Connection,
    #[command(flatten)]
    reporting: Reporting,
}

impl Check {
    pub fn run(mut self) -> anyhow::Result<ExitCode> {
        let is_connection_unused = self.connection.is_given() && !self.cluster;
        ensure!(!is_connection_unused, "--kubeconfig, --context and --as are used only with --cluster");
        let is_stdin = |path: &PathBuf| path.as_os_str() == "-";
        ensure!(
            !self.paths.iter().any(is_stdin) || !self.crds.iter().any(is_stdin),
            "standard input can be read only once: remove `--crds -`, and pipe the CRDs in together with the manifests"
        );
        let file = self.reporting.config.clone().or_else(config::find);
        let config = Config::load(file.as_deref())?.without_default_exemption();
        let folder = file.as_deref().and_then(Path::parent).unwrap_or(Path::new(""));
        let mut locations = Vec::new();
        for (texts, base) in [(&self.schema_location, Path::new("")), (&config.check.schema_locations, folder)] {
            for text in texts {
                locations.extend(Location::parse(text, base)?);
            }
        }
        self.complete_from(config.check, folder);
        ensure!(
            self.render || self.values.is_empty() && self.api_versions.is_empty(),
            "--values and --api-versions need --render"
        );
        ensure!(
            self.render || self.charts.is_empty() && !self.require_rendering,
            "--charts and --require-rendering need --render"
        );
        super::with_large_stacks(|| self.check(&config.policy, &locations, folder))
    }

    /// Merges the configuration file's options into the flags. A flag overrides a single value in the file, and adds to
    /// a list in the file. The exception is `paths`: the given paths replace the list in the file.
    fn complete_from(&mut self, file: CheckOptions, folder: &Path) {
        let placed = |paths: Vec<PathBuf>| paths.into_iter().map(|path| folder.join(path));
        if self.paths.is_empty() {
            // The default path is the configuration file's folder. But a file that --config names may be anywhere, so
            // the working folder is used then.
            let whole = Path::new(".").join(if self.reporting.config.is_none() { folder } else { Path::new("") });
            self.paths = if file.paths.is_empty() { vec![whole] } else { placed(file.paths).collect() };
        }
        self.exclude.splice(..0, file.exclude);
        self.crds.splice(..0, placed(file.crds));
        self.values.splice(..0, placed(file.values));
        self.charts.extend(placed(file.charts));
        self.baseline = self.baseline.take().or(file.baseline.map(|path| folder.join(path)));
        self.require_rendering |= file.require_rendering;
        self.api_versions.extend(file.api_versions);
        self.namespace = self.namespace.take().or(file.namespace);
        self.kube_version = self.kube_version.or(file.kube_version);
        self.reporting.fail_on = self.reporting.fail_on.or(file.fail_on.map(Into::into));
        self.fetch |= file.fetch;
        self.render |= file.render;
        self.require_schemas |= file.require_schemas;
    }

    fn check(&self, policy: &Policy, locations: &[Location], root: &Path) -> anyhow::Result<ExitCode> {
        let baseline = self.baseline.as_ref().map(|path| Baseline::read(path, true)).transpose()?;
        let mut bundle = self.schemas()?;
        let namespace = self.namespace.clone().unwrap_or_default();
        let mut report = Report::default();
        let options = Options { excluded: &self.exclude, root, namespace: &namespace };
        let mut repository = Repository::open(&self.paths, &options, &mut report.summary)?;
        let helm = self.render.then(|| RenderOptions {
            chart_folders: self.charts.clone(),
            fetches: self.fetch,
            is_required: self.require_rendering,
            namespace,
            values: self.values.clone(),
            api_versions: bundle.api_versions().into_iter().chain(self.api_versions.clone()).collect(),
            kube_version: Some(format!("{}.0", bundle.release.unwrap_or(KubeVersion::NEWEST))),
        });
        let render =
            |repository: &mut Repository| helm.as_ref().map(|it| repository.render(it, policy)).unwrap_or_default();
        let rendering = render(&mut repository);
        let has_deployers = checker::learn(&repository, &mut bundle, &mut report.summary.errors);
        report.summary.notices.extend(repository.what_is_not_rendered(has_deployers).filter(|_| !self.render));
        let fetches = self.fetch || locations.iter().any(Location::is_url);
        Locations { templates: locations, fetches }.load(&repository, &mut bundle, &mut report.summary);

        let require_schemas = self.require_schemas;
        let mut checker = Checker { repository: &repository, policy, bundle: &bundle, require_schemas };
        let mut found = checker.check_all();
        found.append(rendering);
        if self.diff {
            let diffs = checker.fix(&self.paths, &found, true, &mut report);
            super::print(|out| out.write_all(diffs.as_bytes()))?;
        } else if self.fix && found.findings.iter().any(is_fixable) {
            checker.fix(&self.paths, &found, false, &mut report);
            let rendering = render(&mut repository);
            checker = Checker { repository: &repository, policy, bundle: &bundle, require_schemas };
            found = checker.check_all();
            found.append(rendering);
        }
        if self.cluster {
            self.try_in_cluster(&checker, &mut found)?;
        }
        report.append(found);
        let report = checked::against(baseline.as_ref(), report)?;
        if self.diff {
            write_summary(&report.summary, &mut anstream::stderr())?;
            return Ok(self.reporting.exit_code(&report));
        }
        self.reporting.conclude(&report)
    }

    /// Loads the cluster's schemas, and then those of `--crds`, which win.
    fn schemas(&self) -> anyhow::Result<Bundle> {
        let mut bundle = Bundle::new(Detail::Values);
        bundle.release = self.kube_version;
        if self.cluster {
            (bundle.catalog, bundle.builtins, bundle.release) = connected(&self.connection, async |api| {
                let catalog = schemas::load(api, Detail::Values).await.context("cannot read the cluster's CRDs")?;
                let version = api.version().await.context("cannot read the cluster's version")?;
                let (builtins, outcome) = schemas::all_builtin(api).await;
                unless_forbidden(outcome).context("cannot read the cluster's OpenAPI documents")?;
                Ok((catalog, builtins, KubeVersion::any(&version)))
            })?;
        }
        crd_files::load(&self.crds, &mut bundle)?;
        Ok(bundle)
    }

    fn try_in_cluster(&self, checker: &Checker<'_>, report: &mut Report) -> anyhow::Result<()> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let trial = runtime
            .block_on(async { Trial::new(Api::new(&self.connection).await?, checker.policy, checker.bundle).await })?;
        checker.try_in_cluster(&|manifests| runtime.block_on(trial.each(manifests)), report);
        Ok(())
    }
}
