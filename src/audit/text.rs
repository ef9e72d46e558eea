//! Audit records and their summary, for people.

use std::io::{self, Write};

use super::reader::{Finding, Skipped, StoredRecord};
use super::summary::{Counted, Summary};
use super::teams::{Loss, Share};
use crate::text::{counted, printable};

const MAX_ROWS: usize = 50;

fn write_line(out: &mut impl Write, line: &str) -> io::Result<()> {
    writeln!(out, "{}", printable(line))
}

pub fn write_entry(entry: &StoredRecord, out: &mut impl Write) -> io::Result<()> {
    let dry_run = if entry.dry_run { " (dry run)" } else { "" };
    let postponed = if entry.retry_after_seconds.is_some() { " (asked to retry)" } else { "" };
    let StoredRecord { time, decision, object, user, .. } = entry;
    let cluster = if entry.cluster.is_empty() { String::new() } else { format!(" in {}", entry.cluster) };
    let deployer = entry.deployed_by.as_ref().map(|deployer| format!(" of {deployer}")).unwrap_or_default();
    let decision = decision.name();
    write_line(out, &format!("{time:.0} {decision} {object}{deployer}{cluster} by {user}{dry_run}{postponed}"))?;
    for Finding { rule, kind, name, message, hint, .. } in &entry.findings {
        let inner = if *kind == object.kind { String::new() } else { format!("{kind} \"{name}\": ") };
        write_line(out, &format!("  {rule}: {inner}{message} {hint}"))?;
    }
    writeln!(out)
}

pub fn write_summary(summary: &Summary, out: &mut impl Write) -> io::Result<()> {
    let decisions: Vec<_> =
        summary.decisions.iter().rev().map(|(decision, count)| format!("{count} {}", decision.name())).collect();
    let colon = if decisions.is_empty() { "" } else { ": " };
    writeln!(out, "{}{colon}{}.", counted(summary.records, "record"), decisions.join(", "))?;
    if summary.retries > 0 {
        let updates = counted(summary.retries, "update");
        writeln!(out, "Not counted: {updates} that were repeated after a conflict.")?;
    }
    if summary.postponed > 0 {
        writeln!(out, "{} only asked the writer to retry.", counted(summary.postponed, "denial"))?;
    }
    write_top(out, "Lost", &summary.losses, |Loss { team, object, path, accepted, .. }| {
        let what = if path.is_empty() { "the whole object" } else { path };
        format!("{team}: {object}: {what}{}", if *accepted { " (accepted)" } else { "" })
    })?;
    write_top(out, "Who must act", &summary.teams, |Share { outcome, team, rule }| {
        format!("{:<9}  {team}: {rule}", outcome.name())
    })?;
    write_top(out, "Most common causes", &summary.causes, |it| format!("{}  {} {}", it.rule, it.kind, it.path))?;

    write_top(out, "Repeated writes", &summary.repeated, |it| {
        format!("{} {} by {}", it.decision.name(), it.object, it.user)
    })?;
    let Skipped { other_lines, damaged_records, newer_records } = summary.skipped;
    let skipped = [
        (other_lines, "line", " with no record (each must be one line of JSON)"),
        (damaged_records, "damaged record", ""),
        (newer_records, "record", " that a newer prunesafe wrote"),
    ];
    let skipped: Vec<_> =
        skipped.into_iter().filter(|it| it.0 > 0).map(|(n, noun, rest)| counted(n, noun) + rest).collect();
    if skipped.is_empty() { Ok(()) } else { writeln!(out, "\nSkipped {}.", skipped.join(", ")) }
}

fn write_top<T>(out: &mut impl Write, title: &str, top: &[Counted<T>], show: impl Fn(&T) -> String) -> io::Result<()> {
    if !top.is_empty() {
        writeln!(out, "\n{title}:")?;
    }
    for Counted { count, item } in top.iter().take(MAX_ROWS) {
        write_line(out, &format!("{count:>8}  {}", show(item)))?;
    }
    if top.len() > MAX_ROWS {
        writeln!(out, "{:>8}  and {} more, which --output json lists", "", top.len() - MAX_ROWS)?;
    }
    Ok(())
}
