//! Groups findings that have one cause and one remedy, and prints those answers.

use std::collections::HashMap;
use std::io::{self, Write};

use annotate_snippets::{Group, Level, Renderer};
use serde::Serialize;

use super::explained::{Explained, Report};
use super::values::Values;
use crate::engine::{Action, Cause, Paste, how_to_learn_more};
use crate::report::text::{level, write_summary};
use crate::report::{Reported, Summary, place_of, write_json};
use crate::text::printable;

const MAX_SHOWN_FINDINGS: usize = 20;

/// A group of findings with one cause and one remedy. The serialized form is public.
#[derive(Serialize)]
struct Answer<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    cause: Option<Cause>,
    rule: &'static str,
    summary: &'static str,
    remedy: &'a str,
    /// Commands or YAML, safe to print.
    #[serde(skip_serializing_if = "String::is_empty")]
    paste: String,
    /// The indexes of this answer's findings in the report.
    findings: Vec<usize>,
}

#[derive(Serialize)]
struct AnsweredReport<'a> {
    findings: &'a [Explained],
    #[serde(skip_serializing_if = "Vec::is_empty")]
    answers: Vec<Answer<'a>>,
    summary: &'a Summary,
}

impl Reported for Explained {
    fn write_text(report: &Report, _: Action, out: &mut impl Write) -> io::Result<()> {
        write(report, out)
    }

    fn write_json(Report { findings, summary }: &Report, out: &mut impl Write) -> io::Result<()> {
        write_json(&AnsweredReport { findings, answers: answers_of(findings), summary }, out)
    }
}

fn answers_of(findings: &[Explained]) -> Vec<Answer<'_>> {
    let mut groups = HashMap::<_, (Vec<usize>, Paste)>::new();
    for (index, finding) in findings.iter().enumerate() {
        let words = finding.fix.steps().map_or(&finding.hint, |remedy| &remedy.words);
        let (indexes, paste) = groups.entry((finding.cause, finding.rule, words)).or_default();
        indexes.push(index);
        if let Some(remedy) = finding.fix.steps() {
            paste.merge(&remedy.paste);
        }
    }
    let mut answers = Vec::new();
    for ((cause, rule, remedy), (findings, paste)) in groups {
        let summary = cause.map_or("The object has another problem.", Cause::summary);
        answers.push(Answer { cause, rule, summary, remedy, paste: paste.text(), findings });
    }
    answers.sort_by_key(|answer| (answer.cause.is_none(), answer.cause, answer.findings.first().copied()));
    answers
}

/// Writes the cause, its evidence, the remedy, and what there is to paste.
fn write(report: &Report, out: &mut impl Write) -> io::Result<()> {
    for answer in answers_of(&report.findings) {
        let findings: Vec<_> = answer.findings.iter().filter_map(|index| report.findings.get(*index)).collect();
        let Some(strongest) = findings.iter().max_by_key(|finding| finding.action()) else { continue };
        let topic = answer.cause.map_or(answer.rule, Cause::name);
        let title = level(strongest.action()).primary_title(answer.summary).id(topic);
        let mut evidence: Vec<_> = findings.iter().take(MAX_SHOWN_FINDINGS).map(|it| evidence(it)).collect();
        if findings.len() > MAX_SHOWN_FINDINGS {
            evidence.push(format!("and {} more, which --output json lists", findings.len() - MAX_SHOWN_FINDINGS));
        }
        let group = Group::with_title(title)
            .elements(evidence.into_iter().map(|text| Level::NOTE.no_name().message(text)))
            .element(Level::HELP.message(printable(answer.remedy)))
            .element(Level::NOTE.message(how_to_learn_more(topic)));
        writeln!(out, "{}\n", Renderer::styled().render(&[group]))?;
        // Printed without indentation, so that it can be copied as it is.
        if !answer.paste.is_empty() {
            writeln!(out, "{}\n", answer.paste)?;
        }
    }
    write_summary(&report.summary, out)
}

fn evidence(finding: &Explained) -> String {
    let values = finding.values.as_ref().map(|Values { manifest, stored }| {
        format!("\n  manifest: {}   stored: {}", printable(manifest), printable(stored))
    });
    format!("{}{}\n  in {}", finding.headline(), values.unwrap_or_default(), place_of(finding))
}
