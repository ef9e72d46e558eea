//! Audit records and their summary, for people.

use std::io::{self, Write};

use super::reader::{Entry, Skipped};
use super::summary::{Counted, Summary};
use crate::text::{counted, printable};

fn write_line(out: &mut impl Write, line: &str) -> io::Result<()> {
    writeln!(out, "{}", printable(line))
}

pub fn write_entry(entry: &Entry, out: &mut impl Write) -> io::Result<()> {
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

pub fn write_summary(summary: &Summary, out: &mut impl Write) -> io::Result<()> {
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
