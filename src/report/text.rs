//! Diagnostics in the style of rustc. The output stream removes the colour codes when colour is not wanted.

use std::io::{self, Write};

use annotate_snippets::{Annotation, AnnotationKind, Group, Level, Origin, Renderer, Snippet};

use super::{Report, Reported, Summary, place, place_of};
use crate::engine::{Action, how_to_learn_more};
use crate::manifest::Spot;
use crate::text::{printable, shortened};

const MAX_KEY_BYTES: usize = 100;
/// The last column that gets a snippet. Further right, as in minified JSON, a snippet would show only the `...` that
/// hides the values.
const MAX_COLUMN: usize = 200;

pub fn write(report: &Report<impl Reported>, out: &mut impl Write) -> io::Result<()> {
    report.findings.iter().try_for_each(|finding| write_finding(finding, out))?;
    write_summary(&report.summary, out)
}

pub fn write_finding(reported: &impl Reported, out: &mut impl Write) -> io::Result<()> {
    let finding = reported.finding();
    let group = Group::with_title(level(finding.action()).primary_title(finding.headline()).id(finding.rule));
    let group = match (&finding.file, &finding.spot) {
        (Some(file), Some(spot)) if spot.position.column <= MAX_COLUMN => group.element(snippet(file, spot)),
        _ => group.element(Origin::path(place_of(reported))),
    };
    let group = group.element(Level::HELP.message(printable(&finding.hint)));
    let group = group.element(Level::NOTE.message(how_to_learn_more(finding.rule)));
    writeln!(out, "{}\n", Renderer::styled().render(&[group]))
}

pub fn level(action: Action) -> Level<'static> {
    match action {
        Action::Deny => Level::ERROR,
        Action::Patch | Action::Warn => Level::WARNING,
        Action::Audit => Level::NOTE,
    }
}

/// Prints the end of the report: all but the findings.
pub fn write_summary(summary: &Summary, out: &mut impl Write) -> io::Result<()> {
    let renderer = Renderer::styled();
    for error in &summary.errors {
        let origin = Origin::path(place(&error.file, error.position));
        let group = Level::ERROR.primary_title(printable(&error.message)).element(origin);
        let group = group.elements(error.output.iter().map(|line| Level::NOTE.no_name().message(printable(line))));
        writeln!(out, "{}\n", renderer.render(&[group]))?;
    }
    for caveat in summary.caveats() {
        writeln!(out, "{caveat}")?;
    }
    writeln!(out, "{}", summary.conclusion())
}

/// The key's line, rebuilt from the key alone so that no value can show.
fn snippet<'a>(file: &'a str, spot: &Spot) -> Snippet<'a, Annotation<'a>> {
    let width = spot.position.column - 1;
    let indent = spot.indent.clone().unwrap_or_else(|| format!("{:>width$.width$}", "... "));
    let key = printable(&shortened(&spot.key, MAX_KEY_BYTES)).into_owned();
    let underline = AnnotationKind::Primary.span(indent.len()..indent.len() + key.len());
    let snippet = Snippet::source(format!("{indent}{key}: ..."));
    snippet.path(printable(file)).line_start(spot.position.line).annotation(underline)
}
