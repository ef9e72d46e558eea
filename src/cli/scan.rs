//! `prunesafe scan`.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;
use indicatif::{ProgressBar, ProgressStyle};

use super::{Reporting, connected};
use crate::bundle::Bundle;
use crate::cluster::Connection;
use crate::config::Config;
use crate::inputs::crd_files;
use crate::report::Report;
use crate::scan::Scanner;
use crate::schema::Detail;

#[derive(Args)]
pub struct Scan {
    /// Scan only this namespace, and no cluster-scoped object; may be repeated
    #[arg(long, short, value_name = "NS")]
    namespace: Vec<String>,
    /// Scan every namespace, as is the default, whatever --namespace says
    #[arg(long, short = 'A')]
    all_namespaces: bool,
    /// Scan only the objects that this label selector matches
    #[arg(long, short = 'l', value_name = "SELECTOR")]
    selector: Option<String>,
    /// Also judge the deployed Helm releases, as their next upgrade would be. It reads their Secrets
    #[arg(long)]
    helm: bool,
    /// Report instead what would break if the CRDs in this file or folder were installed; may be repeated
    #[arg(long, value_name = "PATH", conflicts_with = "helm")]
    crds: Vec<PathBuf>,
    #[command(flatten)]
    connection: Connection,
    #[command(flatten)]
    reporting: Reporting,
}

impl Scan {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let config = &Config::load(self.reporting.config.as_deref())?;
        let mut new_crds = Bundle::new(Detail::Values);
        crd_files::load(&self.crds, &mut new_crds)?;
        // It draws on standard error, and only if that is a terminal.
        let bar = ProgressBar::new(0).with_style(ProgressStyle::with_template("{bar:30} {pos}/{len} {wide_msg}")?);
        bar.set_message("reading CRDs");
        let outcome = connected(&self.connection, async |api| {
            let namespaces = if self.all_namespaces { &[] } else { &self.namespace[..] };
            let selector = self.selector.as_deref().unwrap_or_default();
            let mut scanner = Scanner { api, config, namespaces, selector, progress: &bar, report: Report::default() };
            let outcome = if self.crds.is_empty() {
                scanner.scan(self.helm).await
            } else {
                scanner.scan_upgrade(&new_crds.catalog).await
            };
            outcome.map(|()| scanner.report)
        });
        bar.finish_and_clear();
        let mut report = outcome?;
        report.summary.errors.extend(crd_files::refusals(&new_crds));
        self.reporting.conclude(&report)
    }
}
