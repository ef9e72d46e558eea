//! `prunesafe audit`.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use clap::builder::PossibleValuesParser;
use clap::{Args, ValueEnum};
use jiff::{Span, Timestamp, civil, tz::TimeZone};

use crate::audit::reader::{self, Entry, Skipped};
use crate::audit::summary::{Counted, Summary, Tally};
use crate::rules::{Action, DeployedBy, Globs, RULES};
use crate::text::{counted, printable, printable_json};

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
        let inputs = self
            .files
            .iter()
            .map(|path| open(path).with_context(|| format!("cannot read {}", path.display())))
            .collect::<anyhow::Result<Vec<_>>>()?;

        Ok(super::print(|out| {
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
                            writeln!(out, "{}", std::mem::replace(&mut separator, ","))?;
                            out.write_all(&printable_json(raw.get().as_bytes()))
                        }
                        Format::Text if is_first || self.repeats => write_entry(&entry, out),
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
                Format::Text => write_summary(&summary, out),
            }
        })?)
    }
}

/// The flags that choose records. One that is not given passes every record.
struct Filter<'a> {
    flags: &'a Audit,
    namespaces: Globs,
    users: Globs,
    deployers: Globs,
    clusters: Globs,
}

impl<'a> Filter<'a> {
    fn of(flags: &'a Audit) -> anyhow::Result<Self> {
        Ok(Self {
            flags,
            namespaces: flags.namespace.clone().try_into().context("bad --namespace")?,
            users: flags.user.clone().try_into().context("bad --user")?,
            deployers: flags.deployed_by.clone().try_into().context("bad --deployed-by")?,
            clusters: flags.cluster.clone().try_into().context("bad --cluster")?,
        })
    }

    fn passes(&self, entry: &Entry) -> bool {
        let Self { flags, namespaces, users, deployers, clusters } = self;
        // A Helm release may put objects in other namespaces than its own.
        let mut its_namespaces =
            entry.findings.iter().map(|finding| &finding.namespace).chain([&entry.object.namespace]);
        flags.since.is_none_or(|since| entry.time >= since)
            && flags.until.is_none_or(|until| entry.time < until)
            && (namespaces.is_empty() || its_namespaces.any(|namespace| namespaces.matches(namespace)))
            && (deployers.is_empty() || entry.deployed_by.as_ref().is_some_and(|it| is_among(it, deployers)))
            && (clusters.is_empty() || clusters.matches(&entry.cluster))
            && (users.is_empty() || users.matches(&entry.user))
            && (flags.rule.is_empty() || entry.findings.iter().any(|finding| flags.rule.contains(&finding.rule)))
            && (flags.decision.is_empty() || flags.decision.iter().any(|name| name == entry.decision.name()))
    }
}

fn is_among(DeployedBy { kind, namespace, name }: &DeployedBy, globs: &Globs) -> bool {
    globs.matches(name)
        || [namespace, kind, &kind.to_lowercase()].iter().any(|it| globs.matches(&format!("{it}/{name}")))
}

fn open(path: &Path) -> anyhow::Result<Box<dyn Read>> {
    ensure!(!path.is_dir(), "it is a folder: name the files in it");
    Ok(if path == Path::new("-") { Box::new(io::stdin()) } else { Box::new(File::open(path)?) })
}

fn write_line(out: &mut impl Write, line: &str) -> io::Result<()> {
    writeln!(out, "{}", printable(line))
}

fn write_entry(entry: &Entry, out: &mut impl Write) -> io::Result<()> {
    let dry_run = if entry.dry_run { " (dry run)" } else { "" };
    let postponed = if entry.retry_after_seconds.is_some() { " (asked to retry)" } else { "" };
    let Entry { time, decision, object, user, .. } = entry;
    let cluster = if entry.cluster.is_empty() { String::new() } else { format!(" in {}", entry.cluster) };
    let deployer = entry.deployed_by.as_ref().map(|deployer| format!(" of {deployer}")).unwrap_or_default();
    write_line(
        out,
        &format!("{time:.0} {} {object}{deployer}{cluster} by {user}{dry_run}{postponed}", decision.name()),
    )?;
    for finding in &entry.findings {
        let inner = if finding.kind == entry.object.kind {
            String::new()
        } else {
            format!("{} \"{}\": ", finding.kind, finding.name)
        };
        write_line(out, &format!("  {}: {inner}{} {}", finding.rule, finding.message, finding.hint))?;
    }
    writeln!(out)
}

fn write_summary(summary: &Summary, out: &mut impl Write) -> io::Result<()> {
    let decisions: Vec<_> =
        summary.decisions.iter().rev().map(|(decision, count)| format!("{count} {}", decision.name())).collect();
    writeln!(
        out,
        "{}{}{}.",
        counted(summary.records, "record"),
        if decisions.is_empty() { "" } else { ": " },
        decisions.join(", ")
    )?;
    if summary.retries > 0 {
        writeln!(
            out,
            "Not counted: {} that lost a race and had to be tried again.",
            counted(summary.retries, "update")
        )?;
    }
    if summary.postponed > 0 {
        writeln!(out, "{} only asked the writer to retry.", counted(summary.postponed, "denial"))?;
    }
    if !summary.causes.is_empty() {
        writeln!(out, "\nCommonest causes:")?;
    }
    for Counted { count, item } in &summary.causes {
        write_line(out, &format!("{count:>8}  {}  {} {}", item.rule, item.kind, item.path))?;
    }
    if !summary.deployed_by.is_empty() {
        writeln!(out, "\nDeployed by:")?;
    }
    for Counted { count, item } in &summary.deployed_by {
        write_line(out, &format!("{count:>8}  {item}"))?;
    }
    if !summary.repeated.is_empty() {
        writeln!(out, "\nRepeated writes:")?;
    }
    for Counted { count, item } in &summary.repeated {
        write_line(out, &format!("{count:>8}  {} {} by {}", item.decision.name(), item.object, item.user))?;
    }
    let Skipped { other_lines, damaged_records, newer_records } = summary.skipped;
    let skipped = [
        (other_lines, "line", " with no record (each must be one line of JSON)"),
        (damaged_records, "damaged record", ""),
        (newer_records, "record", " that a newer prunesafe wrote"),
    ];
    let skipped: Vec<_> = skipped
        .into_iter()
        .filter(|(count, ..)| *count > 0)
        .map(|(count, noun, rest)| counted(count, noun) + rest)
        .collect();
    if skipped.is_empty() { Ok(()) } else { writeln!(out, "\nSkipped {}.", skipped.join(", ")) }
}
