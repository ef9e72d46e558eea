//! `why`'s answers for people: the cause, its evidence, the remedy, and what there is to paste.

use std::io::{self, Write};

use annotate_snippets::{Group, Level, Renderer};

use super::text::{level, write_summary};
use super::{Report, place_of};
use crate::engine::{Finding, Values};
use crate::text::printable;

const MAX_SHOWN_FINDINGS: usize = 20;

pub fn write(report: &Report, out: &mut impl Write) -> io::Result<()> {
    for answer in &report.answers {
        let findings: Vec<_> = answer.findings.iter().filter_map(|index| report.findings.get(*index)).collect();
        let Some(strongest) = findings.iter().max_by_key(|finding| finding.action) else { continue };
        let title = level(strongest.action).primary_title(answer.summary).id(answer.cause.unwrap_or(answer.rule));
        let mut evidence: Vec<_> = findings.iter().take(MAX_SHOWN_FINDINGS).map(|it| evidence(it)).collect();
        if findings.len() > MAX_SHOWN_FINDINGS {
            evidence.push(format!("and {} more, which --output json lists", findings.len() - MAX_SHOWN_FINDINGS));
        }
        let group = Group::with_title(title)
            .elements(evidence.into_iter().map(|text| Level::NOTE.no_name().message(text)))
            .element(Level::HELP.message(printable(&answer.remedy)))
            .element(Level::NOTE.message(format!("see {}", strongest.docs)));
        writeln!(out, "{}\n", Renderer::styled().render(&[group]))?;
        // At the margin, so that it can be copied as it stands.
        if !answer.paste.is_empty() {
            writeln!(out, "{}\n", answer.paste)?;
        }
    }
    write_summary(&report.summary, out)
}

fn evidence(finding: &Finding) -> String {
    let values = finding.values.as_deref().map(|Values { manifest, stored }| {
        format!("\n  manifest: {}   stored: {}", printable(manifest), printable(stored))
    });
    format!("{}{}\n  in {}", finding.headline(), values.unwrap_or_default(), place_of(finding))
}
