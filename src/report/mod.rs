//! What `check`, `scan` and `why` print.

mod baseline;
mod github;
mod junit;
pub mod openreports;
mod sarif;
mod sources;
pub mod text;
mod totals;

use std::borrow::Borrow;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use serde::Serialize;

use crate::engine::{Action, Finding};
use crate::json::is_zero;
use crate::manifest::{Position, Unreadable};
use crate::text::{counted, printable, printable_json};
pub use baseline::Baseline;
pub use sources::{SourceCount, Unrendered};
pub use text::write_summary;
pub use totals::{Total, Totals};

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
pub enum Format {
    /// For people
    Text,
    /// One object with findings and a summary
    Json,
    /// SARIF 2.1.0, for code scanning
    Sarif,
    /// JUnit XML, for CI test reports
    Junit,
    /// Annotations in GitHub Actions
    Github,
    /// Report objects of openreports.io, for Policy Reporter and Headlamp
    Openreports,
}

/// A finding, with any extra details that its command has.
pub trait Reported: Borrow<Finding> + Serialize + Sized {
    fn finding(&self) -> &Finding {
        self.borrow()
    }

    /// The kubeconfig's context, if the run has several.
    fn context(&self) -> Option<&str> {
        None
    }

    /// Whether a baseline has the finding too.
    fn is_known(&self) -> bool {
        false
    }

    /// The uid of the finding's object, if the object is stored in a cluster.
    fn uid(&self) -> Option<&str> {
        None
    }

    /// Whether the finding fails a run that has this threshold.
    fn fails(&self, threshold: Action) -> bool {
        self.finding().action() >= threshold && !self.is_known()
    }

    fn write_text(report: &Report<Self>, _threshold: Action, out: &mut impl Write) -> io::Result<()> {
        text::write(report, out)
    }

    fn write_json(report: &Report<Self>, out: &mut impl Write) -> io::Result<()> {
        write_json(report, out)
    }
}

impl Reported for Finding {}

/// The outcome of a run. The serialized form is public.
#[derive(Serialize)]
pub struct Report<F = Finding> {
    pub findings: Vec<F>,
    pub summary: Summary,
}

impl<F> Default for Report<F> {
    fn default() -> Self {
        Self { findings: Vec::new(), summary: Summary::default() }
    }
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub files: usize,
    pub objects: usize,
    pub deny: usize,
    pub patch: usize,
    pub warn: usize,
    pub audit: usize,
    /// Documents that are not manifests.
    pub skipped: usize,
    /// Objects in exempt namespaces.
    pub exempt: usize,
    /// Findings that the baseline has too.
    #[serde(skip_serializing_if = "is_zero")]
    pub known: usize,
    /// Objects that `why` could not examine. Each has an error.
    #[serde(skip_serializing_if = "is_zero")]
    pub unexamined: usize,
    /// Patterns and CEL rules that could not be evaluated.
    #[serde(skip_serializing_if = "is_zero")]
    pub unevaluated: usize,
    /// How often a check was skipped, by reason.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub skipped_checks: BTreeMap<&'static str, usize>,
    /// How many sources `check --render` found, and which of them were not rendered.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sources: Option<SourceCount>,
    /// Objects by `apiVersion Kind`.
    pub without_schema: BTreeMap<String, usize>,
    /// Resources that a scan could not list, with the reason.
    pub unreadable: BTreeMap<String, String>,
    /// Other information about the run. Each notice is one sentence.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub notices: BTreeSet<String>,
    /// Input that could not be checked.
    pub errors: Vec<InputError>,
}

/// Something that could not be checked, and why.
#[derive(Serialize)]
pub struct InputError {
    pub file: String,
    #[serde(flatten)]
    pub position: Option<Position>,
    pub message: String,
    /// The lines of error output from the program that failed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub output: Vec<String>,
}

impl InputError {
    pub fn new(file: &str, position: Option<Position>, message: String) -> Self {
        Self { file: file.into(), position, message, output: Vec::new() }
    }

    /// The message and the output, safe to print.
    fn in_full(&self) -> String {
        [&self.message].into_iter().chain(&self.output).map(|line| printable(line)).collect::<Vec<_>>().join("\n")
    }

    pub fn unreadable(file: &str, Unreadable { position, reason }: Unreadable) -> Self {
        Self::new(file, Some(position), reason)
    }
}

impl<F: Reported> Report<F> {
    /// Notes that something in the cluster could not be examined, so that the run cannot pass.
    pub fn add_cluster_error(&mut self, reason: impl Into<String>) {
        self.summary.errors.push(InputError::new("the cluster", None, reason.into()));
    }

    /// Counts an object that could not be examined.
    pub fn add_unexamined(&mut self, reason: String) {
        self.summary.unexamined += 1;
        self.add_cluster_error(reason);
    }

    pub fn add(&mut self, finding: F) {
        *self.summary.count_of(finding.finding().action()) += 1;
        self.findings.push(finding);
    }

    pub fn retain(&mut self, mut is_kept: impl FnMut(&F) -> bool) {
        self.take(|finding| !is_kept(finding));
    }

    /// Takes these findings out of the report.
    pub fn take(&mut self, mut is_taken: impl FnMut(&F) -> bool) -> Vec<F> {
        let taken: Vec<_> = self.findings.extract_if(.., |finding| is_taken(finding)).collect();
        for finding in &taken {
            *self.summary.count_of(finding.finding().action()) -= 1;
        }
        taken
    }

    pub fn add_all(&mut self, findings: Vec<F>) {
        for finding in findings {
            self.add(finding);
        }
    }

    pub fn append(&mut self, other: Self) {
        self.add_all(other.findings);
        let (summary, other) = (&mut self.summary, other.summary);
        summary.objects += other.objects;
        summary.skipped += other.skipped;
        summary.exempt += other.exempt;
        summary.unexamined += other.unexamined;
        summary.unevaluated += other.unevaluated;
        if let Some(other) = other.sources {
            let sources = summary.sources.get_or_insert_default();
            sources.total += other.total;
            sources.rendered += other.rendered;
            sources.not_rendered.extend(other.not_rendered);
        }
        summary.errors.extend(other.errors);
        summary.unreadable.extend(other.unreadable);
        summary.notices.extend(other.notices);
        for (reason, count) in other.skipped_checks {
            *summary.skipped_checks.entry(reason).or_default() += count;
        }
        for (kind, count) in other.without_schema {
            *summary.without_schema.entry(kind).or_default() += count;
        }
    }

    pub fn fails(&self, threshold: Action) -> bool {
        self.findings.iter().any(|finding| finding.fails(threshold))
    }

    pub fn write(&self, format: Format, threshold: Action, out: &mut impl Write) -> io::Result<()> {
        match format {
            Format::Text => F::write_text(self, threshold, out),
            Format::Json => F::write_json(self, out),
            Format::Sarif => write_json(&sarif::log(self), out),
            Format::Junit => junit::write(self, threshold, out),
            Format::Github => github::write(self, out),
            Format::Openreports => write_json(&openreports::list(&self.findings), out),
        }
    }
}

pub fn write_json(value: &impl Serialize, out: &mut impl Write) -> io::Result<()> {
    out.write_all(&printable_json(&serde_json::to_vec_pretty(value)?))?;
    writeln!(out)
}

impl Summary {
    pub fn skip(&mut self, reason: &'static str) {
        *self.skipped_checks.entry(reason).or_default() += 1;
    }

    fn count_of(&mut self, action: Action) -> &mut usize {
        match action {
            Action::Deny => &mut self.deny,
            Action::Patch => &mut self.patch,
            Action::Warn => &mut self.warn,
            Action::Audit => &mut self.audit,
        }
    }

    /// One sentence for each thing that was not checked.
    fn caveats(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for (kind, count) in &self.without_schema {
            let objects = counted(*count, "object");
            lines.push(format!("No schema for {kind} ({objects}): fields and values were not checked."));
        }
        lines.extend(self.unreadable.iter().map(|(resource, reason)| format!("Could not read {resource}: {reason}.")));
        lines.extend(
            self.skipped_checks.iter().map(|(reason, count)| format!("{reason} ({}).", counted(*count, "time"))),
        );
        if self.unevaluated > 0 {
            lines.push(format!("Could not evaluate {} of the CRDs' patterns and CEL rules.", self.unevaluated));
        }
        lines.extend(self.sources.iter().flat_map(SourceCount::sentences));
        lines.extend(self.notices.iter().cloned());
        if self.known > 0 {
            lines.push(format!(
                "Already in the baseline: {}. Only new findings can fail the run.",
                counted(self.known, "finding")
            ));
        }
        if self.unexamined > 0 {
            lines.push(format!("Could not examine {}.", counted(self.unexamined, "object")));
        }
        if self.skipped > 0 {
            lines.push(format!("Skipped {} with no manifest.", counted(self.skipped, "document")));
        }
        if self.exempt > 0 {
            lines.push(format!("Skipped {} in exempt namespaces.", counted(self.exempt, "object")));
        }
        lines.iter().map(|line| printable(line).into_owned()).collect()
    }

    fn conclusion(&self) -> String {
        let counts = [
            (self.deny, "denial"),
            (self.patch, "repair"),
            (self.warn, "warning"),
            (self.audit, "audit note"),
            (self.errors.len(), "input error"),
        ];
        let found: Vec<_> =
            counts.into_iter().filter(|(count, _)| *count > 0).map(|(count, noun)| counted(count, noun)).collect();
        let place = if self.files > 0 { format!(" in {}", counted(self.files, "file")) } else { String::new() };
        let without_schema = match self.without_schema.values().sum() {
            0_usize => String::new(),
            count => format!(", {count} of them with no schema"),
        };
        let found = if found.is_empty() { "no findings".into() } else { found.join(", ") };
        format!("Checked {}{place}{without_schema}: {found}.", counted(self.objects, "object"))
    }
}

/// `file:line:column`, as far as known.
fn place(file: &str, position: Option<Position>) -> String {
    position.map_or_else(|| printable(file).into(), |it| format!("{}:{}:{}", printable(file), it.line, it.column))
}

/// Where a finding is: in a file, or in a cluster.
pub fn place_of(reported: &impl Reported) -> String {
    let (finding, context) = (reported.finding(), reported.context());
    let place = match &finding.file {
        Some(file) => place(file, finding.position()),
        None if finding.namespace.is_empty() => "the cluster".into(),
        None => format!("namespace {}", printable(&finding.namespace)),
    };
    let place = match context {
        Some(context) => format!("{place} in {}", printable(context)),
        None => place,
    };
    match &finding.deployed_by {
        Some(deployer) if finding.position().is_none() => {
            format!("{place}, deployed by {}", printable(&deployer.to_string()))
        }
        _ => place,
    }
}
