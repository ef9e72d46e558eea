//! `prunesafe check`: judges the manifests in files.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, ensure};
use clap::Args;

use super::{Reporting, connected};
use crate::bundle::Bundle;
use crate::check::checker::{self, Checker};
use crate::check::fix::is_fixable;
use crate::check::repository::{Options, Repository};
use crate::cluster::{Connection, schemas};
use crate::config::Config;
use crate::inputs::crd_files;
use crate::report::{Report, write_summary};
use crate::schema::Detail;

#[derive(Args)]
#[expect(clippy::struct_excessive_bools, reason = "they are flags")]
pub struct Check {
    /// Files and folders of manifests, or - for standard input
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Pass over the files that match this pattern, written as in .gitignore; may be repeated
    #[arg(long, value_name = "PATTERN")]
    exclude: Vec<String>,
    /// The namespace of manifests that name none
    #[arg(long, short, value_name = "NS")]
    namespace: Option<String>,
    /// Run helm and kustomize on the charts and kustomizations that are found, and check their output
    #[arg(long)]
    render: bool,
    /// A file or folder with CRDs; may be repeated. CRDs among the manifests count too
    #[arg(long, value_name = "PATH")]
    crds: Vec<PathBuf>,
    /// Read CRDs and built-in schemas from a cluster as well
    #[arg(long)]
    cluster: bool,
    /// Treat a kind that has no schema as an error
    #[arg(long)]
    require_schemas: bool,
    /// Apply the mechanical fixes to the files, and report what is left
    #[arg(long)]
    fix: bool,
    /// Print what --fix would change instead of the findings, and change nothing
    #[arg(long, conflicts_with = "output")]
    diff: bool,
    #[command(flatten)]
    connection: Connection,
    #[command(flatten)]
    reporting: Reporting,
}

impl Check {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let is_connection_unused = self.connection.is_given() && !self.cluster;
        ensure!(!is_connection_unused, "--kubeconfig, --context and --as are used only with --cluster");
        let is_stdin = |path: &PathBuf| path.as_os_str() == "-";
        ensure!(
            !self.paths.iter().any(is_stdin) || !self.crds.iter().any(is_stdin),
            "standard input can be read only once: give - without --crds, as CRDs among the manifests count"
        );
        super::with_large_stacks(|| self.check())
    }

    fn check(&self) -> anyhow::Result<ExitCode> {
        let config = Config::load(self.reporting.config.as_deref())?.without_default_exemption();
        let mut bundle = self.schemas()?;
        let namespace = self.namespace.as_deref().unwrap_or_default();
        let options = Options { excluded: &self.exclude, render: self.render, namespace };
        let mut report = Report::default();
        let repository = Repository::open(&self.paths, &options, &mut report.summary)?;
        report.summary.errors.extend(checker::learn(&repository, &mut bundle));

        let (policy, require_schemas) = (&config.policy, self.require_schemas);
        let checker = Checker { repository: &repository, policy, bundle: &bundle, require_schemas };
        let mut found = checker.check_all();
        if self.diff {
            let diffs = checker.fix(&self.paths, &found, true, &mut report);
            super::print(|out| out.write_all(diffs.as_bytes()))?;
            report.append(found);
            write_summary(&report.summary, &mut anstream::stderr())?;
            return Ok(self.reporting.exit_code(&report));
        }
        if self.fix && found.findings.iter().any(is_fixable) {
            checker.fix(&self.paths, &found, false, &mut report);
            found = checker.check_all();
        }
        report.append(found);
        self.reporting.conclude(&report)
    }

    /// Loads the cluster's schemas, and then those of `--crds`, which win.
    fn schemas(&self) -> anyhow::Result<Bundle> {
        let mut bundle = Bundle::new(Detail::Values);
        if self.cluster {
            (bundle.catalog, bundle.builtins) = connected(&self.connection, async |api| {
                let catalog = schemas::load(api, Detail::Values).await.context("cannot read the cluster's CRDs")?;
                Ok((catalog, schemas::all_builtin(api).await))
            })?;
        }
        crd_files::load(&self.crds, &mut bundle)?;
        Ok(bundle)
    }
}
