//! `prunesafe audit`.

mod filter;

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use crate::audit::reader::{self, Skipped};
use crate::audit::summary::Tally;
use crate::audit::text;
use crate::engine::Action;
use crate::rules::RULES;
use crate::text::printable_json;
use anyhow::{Context, ensure};
use clap::builder::PossibleValuesParser;
use clap::{Args, ValueEnum};
use filter::Filter;
use jiff::{Span, Timestamp, civil, tz::TimeZone};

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
    namespace: Vec<String>,
    /// Only this user; a glob, and may be repeated
    #[arg(long)]
    user: Vec<String>,
    /// Only what this Application, Flux object or Helm release deploys, as NAME, NAMESPACE/NAME or KIND/NAME; a
    /// glob, and may be repeated
    #[arg(long, value_name = "NAME")]
    deployed_by: Vec<String>,
    /// Only records with this clusterName; a glob, and may be repeated
    #[arg(long, value_name = "NAME")]
    cluster: Vec<String>,
    /// Only records with a finding of this rule; may be repeated
    #[arg(long, value_parser = PossibleValuesParser::new(RULES.iter().map(|rule| rule.id)))]
    rule: Vec<String>,
    /// Only this decision; may be repeated
    #[arg(long, value_parser = [Action::Deny, Action::Patch, Action::Warn, Action::Audit].map(Action::name))]
    decision: Vec<String>,
    /// In text, also list records that repeat an earlier one
    #[arg(long)]
    repeats: bool,
    /// The form of the answer
    #[arg(long, short, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Text,
    Json,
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
        let filter = Filter::of(&self)?;
        let mut inputs = Vec::new();
        for path in &self.files {
            inputs.push(open(path).with_context(|| format!("cannot read {}", path.display()))?);
        }
        Ok(super::print(|out| self.write(inputs, &filter, out))?)
    }

    /// Writes each record as it is read, so that a log of any length fits, and then the summary.
    fn write(&self, inputs: Vec<Box<dyn Read>>, filter: &Filter<'_>, out: &mut impl Write) -> io::Result<()> {
        let (mut tally, mut skipped, mut separator) = (Tally::default(), Skipped::default(), "");
        if self.output == Format::Json {
            write!(out, r#"{{"records":["#)?;
        }
        for input in inputs {
            reader::read(input, &mut skipped, |entry, raw| {
                if !filter.passes(&entry) {
                    return Ok(());
                }
                let is_first = tally.add(&entry);
                match self.output {
                    Format::Json => {
                        writeln!(out, "{separator}")?;
                        separator = ",";
                        out.write_all(&printable_json(raw.get().as_bytes()))
                    }
                    Format::Text if is_first || self.repeats => text::write_entry(&entry, out),
                    Format::Text => Ok(()),
                }
            })?;
        }
        let summary = tally.summary(skipped);
        match self.output {
            Format::Json => {
                let end = format!("\n],\"summary\":{}}}\n", serde_json::to_string(&summary)?);
                out.write_all(&printable_json(end.as_bytes()))
            }
            Format::Text => text::write_summary(&summary, out),
        }
    }
}

fn open(path: &Path) -> anyhow::Result<Box<dyn Read>> {
    ensure!(!path.is_dir(), "it is a folder: name the files in it");
    Ok(if path == Path::new("-") { Box::new(io::stdin()) } else { Box::new(File::open(path)?) })
}
