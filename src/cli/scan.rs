//! `prunesafe scan`.

use std::process::ExitCode;

use clap::Args;
use indicatif::{ProgressBar, ProgressStyle};

use super::{Connection, Reporting};
use crate::cluster::scan::{Observer, scan};
use crate::config::Config;
use crate::report::Report;
use crate::rules::{Finding, Policy, Subject};

#[derive(Args)]
pub struct Scan {
    #[command(flatten)]
    connection: Connection,
    /// Scan only this namespace, and no cluster-scoped object
    #[arg(long, short, value_name = "NS")]
    namespace: Option<String>,
    #[command(flatten)]
    reporting: Reporting,
}

impl Scan {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let config = &Config::load(self.reporting.config.as_deref())?;
        // It draws on standard error, and only if that is a terminal.
        let bar = ProgressBar::new(0).with_style(ProgressStyle::with_template("{bar:30} {pos}/{len} {wide_msg}")?);
        bar.set_message("reading CRDs");
        let mut progress = Progress { policy: &config.policy, report: Report::default(), bar };
        let outcome =
            self.connection.run(async |api| scan(api, self.namespace.as_deref(), config, &mut progress).await);
        progress.bar.finish_and_clear();
        outcome?;
        self.reporting.conclude(&progress.report)
    }
}

struct Progress<'a> {
    policy: &'a Policy,
    report: Report,
    bar: ProgressBar,
}

impl Observer for Progress<'_> {
    fn starts(&mut self, resource: &str, done: usize, total: usize) {
        self.bar.set_length(total as u64);
        self.bar.set_position(done as u64);
        self.bar.set_message(resource.to_owned());
    }

    fn judged(&mut self, subject: &Subject<'_>, findings: Vec<Finding>) {
        let summary = &mut self.report.summary;
        *if self.policy.exempts_namespace(subject.namespace) { &mut summary.exempt } else { &mut summary.objects } += 1;
        for finding in findings {
            self.report.add(finding, None);
        }
    }

    fn could_not_read(&mut self, resource: &str, reason: String) {
        self.report.summary.unreadable.insert(resource.to_owned(), reason);
    }
}
