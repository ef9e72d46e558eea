//! `prunesafe scan`.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::ensure;
use clap::Args;
use indicatif::{ProgressBar, ProgressStyle};

use super::{Reporting, connected};
use crate::bundle::Bundle;
use crate::cluster::{Api, Connection};
use crate::config::Config;
use crate::inputs::crd_files;
use crate::report::{Baseline, Format, InputError, Report};
use crate::scan::{Notes, Scanned, Scanner};
use crate::schema::{Catalog, Detail};
use crate::text::{printable, without_credentials};

#[derive(Args)]
#[expect(clippy::struct_excessive_bools, reason = "they are flags")]
pub struct Scan {
    /// Scan only this namespace, and no cluster-scoped object; may be repeated
    #[arg(long, short, value_name = "NS")]
    namespace: Vec<String>,
    /// Scan every namespace. This is the default, and overrides --namespace
    #[arg(long, short = 'A')]
    all_namespaces: bool,
    /// Scan only the objects that this label selector matches
    #[arg(long, short = 'l', value_name = "SELECTOR")]
    selector: Option<String>,
    /// Also check the deployed Helm releases and their CRDs. This flag reads the releases' Secrets
    #[arg(long)]
    helm: bool,
    /// Report instead what would break if the CRDs in this file or folder were installed; may be repeated
    #[arg(long, value_name = "PATH", conflicts_with_all = ["helm", "protect", "publish", "totals"])]
    crds: Vec<PathBuf>,
    /// The JSON report of an earlier scan. Only findings that are not in this report fail the run
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// List the operators' objects that Argo CD would prune, ask for confirmation, and then protect them
    #[arg(long, help_heading = "Writing")]
    protect: bool,
    /// With --protect, do not ask
    #[arg(long, requires = "protect", help_heading = "Writing")]
    yes: bool,
    /// Write the findings as report objects. Findings then fail the run only with --fail-on
    #[arg(long, conflicts_with = "selector", help_heading = "Writing")]
    publish: bool,
    /// Write the counts of findings into this ConfigMap. The server shows the counts as Prometheus gauges
    #[arg(long, value_name = "NS/NAME", value_parser = parse_config_map, conflicts_with_all = ["namespace", "selector"], help_heading = "Writing")]
    totals: Option<(String, String)>,
    #[command(flatten)]
    connection: Connection,
    #[command(flatten)]
    reporting: Reporting,
}

fn parse_config_map(text: &str) -> Result<(String, String), &'static str> {
    let parts = text.split_once('/').filter(|(namespace, name)| !namespace.is_empty() && !name.is_empty());
    parts.map(|(namespace, name)| (namespace.into(), name.into())).ok_or("expected a namespace, a slash and a name")
}

impl Scan {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let config = Config::load(self.reporting.config.as_deref())?;
        let baseline = self.baseline.as_ref().map(|path| Baseline::read(path, false)).transpose()?;
        let mut new_crds = Bundle::new(Detail::Values);
        crd_files::load(&self.crds, &mut new_crds)?;
        let fleet = self.connection.fleet();
        ensure!(
            fleet.len() == 1 || !matches!(self.reporting.output, Format::Openreports),
            "report objects can be printed for only one cluster: give one --context, or use --publish"
        );

        let mut report = Report::default();
        for (context, connection) in fleet {
            match connected(&connection, async |api| self.scan(api, context, &config, &new_crds.catalog).await) {
                Ok(part) => report.append(part.in_context(context)),
                Err(error) if context.is_empty() => return Err(error),
                Err(error) => {
                    let message = without_credentials(&format!("{error:#}")).into();
                    report.summary.errors.push(InputError::new(context, None, message));
                }
            }
        }
        report.summary.errors.extend(crd_files::refusals(&new_crds));
        if let Some(baseline) = baseline {
            for scanned in &mut report.findings {
                scanned.known = baseline.has(scanned)?;
                report.summary.known += usize::from(scanned.known);
            }
        }
        let code = self.reporting.conclude(&report)?;
        // Published findings have already reached their readers. Failing the run would only make Kubernetes run the Job
        // again.
        let are_delivered = self.publish && self.reporting.fail_on.is_none() && report.summary.errors.is_empty();
        Ok(if are_delivered { ExitCode::SUCCESS } else { code })
    }

    async fn scan(
        &self,
        api: &Api,
        context: &str,
        config: &Config,
        new_crds: &Catalog,
    ) -> anyhow::Result<Report<Scanned>> {
        // The progress bar is drawn on standard error, and only if standard error is a terminal.
        let progress =
            &ProgressBar::new(0).with_style(ProgressStyle::with_template("{bar:30} {pos}/{len} {wide_msg}")?);
        progress.set_message("reading CRDs");
        let namespaces = if self.all_namespaces { &[] } else { &self.namespace[..] };
        let selector = self.selector.as_deref().unwrap_or_default();
        let (report, notes) = (Report::default(), Notes::default());
        let mut scanner = Scanner { api, config, namespaces, selector, progress, report, notes };
        let outcome =
            if self.crds.is_empty() { scanner.scan(self.helm).await } else { scanner.scan_upgrade(new_crds).await };
        progress.finish_and_clear();
        match outcome {
            Err(error) if scanner.report.findings.is_empty() => return Err(error),
            Err(error) => scanner.report.add_cluster_error(format!("the scan has ended early: {error:#}")),
            Ok(()) => self.write(&mut scanner, context).await,
        }
        Ok(scanner.report)
    }

    async fn write(&self, scanner: &mut Scanner<'_>, context: &str) {
        if self.protect {
            scanner.protect(|plan| self.agrees(plan, context)).await;
        }
        if self.publish {
            scanner.publish().await;
        }
        if let Some((namespace, name)) = &self.totals {
            scanner.leave_totals(namespace, name).await;
        }
    }

    /// Shows the plan, and asks for confirmation unless `--yes` is given. Uses standard error, since a program may be
    /// reading the report.
    fn agrees(&self, plan: &str, context: &str) -> bool {
        let heading = if context.is_empty() { String::new() } else { format!("In {}: ", printable(context)) };
        let question = if self.yes { "" } else { "Go ahead? [y/N] " };
        let mut answer = String::new();
        write!(io::stderr(), "{heading}{plan}\n{question}").is_ok()
            && (self.yes
                || io::stdin().read_line(&mut answer).is_ok() && ["y", "yes"].contains(&&*answer.trim().to_lowercase()))
    }
}
