//! `prunesafe audit`.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use clap::Args;
use clap::builder::PossibleValuesParser;
use jiff::{Span, Timestamp, civil, tz::TimeZone};

use crate::audit::{self, Format, StoredRecord};
use crate::engine::{Action, Affected};
use crate::gitops::DeployedBy;
use crate::globs::Globs;
use crate::rules::RULES;

#[derive(Args)]
pub struct Audit {
    /// Audit files, or - for standard input, such as the output of kubectl logs
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// From this time on: 2026-03-01T12:00:00Z, a date in UTC, or an age such as 90m or 7d
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    since: Option<Timestamp>,
    /// Before this time, written as for --since
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    until: Option<Timestamp>,
    /// Only this namespace; a glob, and may be repeated
    #[arg(long, short, value_name = "NS")]
    namespace: Vec<Globs>,
    /// Only this user; a glob, and may be repeated
    #[arg(long)]
    user: Vec<Globs>,
    /// Only what this Application, Flux object or Helm release deploys, as NAME, NAMESPACE/NAME or KIND/NAME; a
    /// glob, and may be repeated
    #[arg(long, value_name = "NAME")]
    deployed_by: Vec<Globs>,
    /// Only records with this clusterName; a glob, and may be repeated
    #[arg(long, value_name = "NAME")]
    cluster: Vec<Globs>,
    /// Only records with a finding of this rule; may be repeated
    #[arg(long, value_parser = PossibleValuesParser::new(RULES.iter().map(|rule| rule.id)))]
    rule: Vec<String>,
    /// Only this decision; may be repeated
    #[arg(long, value_parser = [Action::Deny, Action::Patch, Action::Warn, Action::Audit].map(Action::name))]
    decision: Vec<String>,
    /// In text, also list records that repeat an earlier one
    #[arg(long)]
    repeats: bool,
    /// The format of the output
    #[arg(long, short, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

fn parse_time(text: &str) -> Result<Timestamp, String> {
    let date = || text.parse::<civil::DateTime>()?.to_zoned_datetime(TimeZone::UTC);
    let age = || Timestamp::now().to_zoned_datetime(TimeZone::UTC).checked_sub(text.parse::<Span>()?.abs());
    text.parse()
        .or_else(|_| date().or_else(|_| age()).map(|time| time.timestamp()))
        .map_err(|_| "expected a time such as 2026-03-01T12:00:00Z, a date, or an age such as 90m".into())
}

impl Audit {
    pub fn run(self) -> anyhow::Result<()> {
        let mut inputs = Vec::new();
        for path in &self.files {
            inputs.push(open(path).with_context(|| format!("cannot read {}", path.display()))?);
        }
        Ok(super::print(|out| audit::write(inputs, |entry| self.select(entry), self.output, self.repeats, out))?)
    }

    /// Returns the record if it passes the filters. If a finding lists a CRD's objects and some of them pass the
    /// filters, only those objects are kept.
    fn select(&self, mut entry: StoredRecord) -> Option<StoredRecord> {
        let mut has_wanted_object = false;
        for finding in &mut entry.findings {
            let is_wanted =
                |it: &Affected| allow(&self.namespace, &[&it.namespace]) && self.allows(it.deployed_by.as_ref());
            if finding.objects.iter().any(is_wanted) {
                has_wanted_object = true;
                finding.objects.retain(is_wanted);
            }
        }
        // A Helm release may put objects in other namespaces than its own.
        let namespaces: Vec<_> =
            entry.findings.iter().map(|it| &*it.namespace).chain([&*entry.object.namespace]).collect();
        let is_of_team =
            has_wanted_object || allow(&self.namespace, &namespaces) && self.allows(entry.deployed_by.as_ref());
        (is_of_team && self.passes(&entry)).then_some(entry)
    }

    fn allows(&self, deployer: Option<&DeployedBy>) -> bool {
        let Some(DeployedBy { kind, namespace, name }) = deployer else { return self.deployed_by.is_empty() };
        let [a, b, c] = [namespace, kind, &kind.to_lowercase()].map(|prefix| format!("{prefix}/{name}"));
        allow(&self.deployed_by, &[name, &a, &b, &c])
    }

    fn passes(&self, entry: &StoredRecord) -> bool {
        self.since.is_none_or(|since| entry.time >= since)
            && self.until.is_none_or(|until| entry.time < until)
            && allow(&self.cluster, &[&entry.cluster])
            && allow(&self.user, &[&entry.user])
            && (self.rule.is_empty() || entry.findings.iter().any(|finding| self.rule.contains(&finding.rule)))
            && (self.decision.is_empty() || self.decision.iter().any(|name| name == entry.decision.name()))
    }
}

/// Whether any glob matches any name. If there are no globs, the flag was not given, and every record passes.
fn allow(globs: &[Globs], names: &[&str]) -> bool {
    globs.is_empty() || globs.iter().any(|it| names.iter().any(|name| it.matches(name)))
}

fn open(path: &Path) -> anyhow::Result<Box<dyn Read>> {
    ensure!(!path.is_dir(), "it is a folder: name the files in it");
    Ok(if path == Path::new("-") { Box::new(io::stdin()) } else { Box::new(File::open(path)?) })
}
