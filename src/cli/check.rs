//! `prunesafe check`: runs files through the pipeline, and reports what comes out.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, ensure};
use clap::Args;
use rayon::prelude::*;

use super::documents::documents;
use super::{Reporting, connected, crd_files};
use crate::cluster::{Connection, schemas};
use crate::config::Config;
use crate::manifest::Document;
use crate::manifest::files::{self, Input};
use crate::report::{InputError, Report};
use crate::rules::{Bundle, Origin, Outcome, Pipeline, Policy};

/// Documents are judged in parallel, this much text at a time.
const BATCH_BYTES: usize = 1 << 20;

#[derive(Args)]
pub struct Check {
    /// Files and folders of manifests, or - for standard input
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// A file or folder with CRDs; may be repeated. CRDs among the manifests count too
    #[arg(long, value_name = "PATH")]
    crds: Vec<PathBuf>,
    /// Read CRDs from a cluster as well
    #[arg(long)]
    cluster: bool,
    /// Treat a kind that has no schema as an error
    #[arg(long)]
    require_schemas: bool,
    #[command(flatten)]
    connection: Connection,
    #[command(flatten)]
    reporting: Reporting,
}

impl Check {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        ensure!(
            self.cluster || !self.connection.is_given(),
            "--kubeconfig, --context and --as are used only with --cluster"
        );
        let is_stdin = |path: &PathBuf| path.as_os_str() == "-";
        ensure!(
            !self.paths.iter().any(is_stdin) || !self.crds.iter().any(is_stdin),
            "standard input can be read only once: give - without --crds, as CRDs among the manifests count"
        );
        let config = Config::load(self.reporting.config.as_deref())?;
        let mut bundle = Bundle::default();
        if self.cluster {
            bundle.catalog = connected(&self.connection, async |api| {
                schemas::load(api).await.context("cannot read the cluster's CRDs")
            })?;
        }
        crd_files::load(&self.crds, &mut bundle.catalog)?;
        let inputs = files::find(&self.paths);
        ensure!(!inputs.is_empty(), "found no .yaml, .yml or .json file that is not hidden or ignored");

        let mut report = Report::default();
        report.summary.files = inputs.len();
        report.summary.errors = learn(&inputs, &mut bundle);

        let checker = Checker { policy: &config.policy, bundle: &bundle, require_schemas: self.require_schemas };
        let mut documents = documents(&inputs).peekable();
        while documents.peek().is_some() {
            let (mut batch, mut bytes) = (Vec::new(), 0);
            while let Some((input, document)) = documents.next_if(|_| bytes < BATCH_BYTES) {
                bytes += size_of::<Report>() + document.as_ref().map_or(0, |document| document.text.len());
                batch.push((input, document));
            }
            let parts: Vec<_> = batch.into_par_iter().map(|(input, document)| checker.check(input, document)).collect();
            for part in parts {
                report.append(part);
            }
        }
        self.reporting.conclude(&report)
    }
}

/// The first pass. What cannot be read is left for the second to report.
fn learn(inputs: &[Input], bundle: &mut Bundle) -> Vec<InputError> {
    let mut errors = Vec::new();
    for (input, document) in documents(inputs) {
        let Ok(document) = document else { continue };
        errors.extend(bundle.learn_from(&document, "").into_iter().map(|it| InputError::unreadable(&input.name, it)));
    }
    errors
}

struct Checker<'a> {
    policy: &'a Policy,
    bundle: &'a Bundle,
    require_schemas: bool,
}

impl Checker<'_> {
    fn check(&self, input: &Input, document: Result<Document, InputError>) -> Report {
        let mut report = Report::default();
        match document.and_then(|document| self.judge(input, &document)) {
            Ok(outcomes) => outcomes.into_iter().for_each(|outcome| self.record(input, outcome, &mut report)),
            Err(error) => report.summary.errors.push(error),
        }
        report
    }

    fn judge(&self, input: &Input, document: &Document) -> Result<Vec<Outcome>, InputError> {
        let pipeline =
            Pipeline { policy: self.policy, lookup: self.bundle, origin: Origin::File, default_namespace: "" };
        match pipeline.judge(document) {
            // A folder's tsconfig.json, with comments in it, is none of our business.
            Err(_) if input.discovered && input.name.ends_with("json") && !document.text.contains("apiVersion") => {
                Ok(vec![Outcome::NoManifest])
            }
            outcomes => outcomes.map_err(|it| InputError::unreadable(&input.name, it)),
        }
    }

    fn record(&self, input: &Input, outcome: Outcome, report: &mut Report) {
        let summary = &mut report.summary;
        match outcome {
            Outcome::NoManifest => summary.skipped += 1,
            Outcome::Malformed(mistake) => summary.errors.push(InputError::unreadable(&input.name, mistake)),
            Outcome::InExemptNamespace => summary.exempt += 1,
            Outcome::Judged { findings, without_schema } => {
                summary.objects += 1;
                if let Some((kind, position)) = without_schema {
                    if self.require_schemas {
                        let message = format!("there is no schema for {kind}: give its CRD with --crds or --cluster");
                        summary.errors.push(InputError::new(&input.name, Some(position), message));
                    }
                    *summary.without_schema.entry(kind).or_default() += 1;
                }
                for (finding, spot) in findings {
                    report.add_at(finding, &input.name, spot);
                }
            }
        }
    }
}
