//! GitHub Actions workflow commands, which become annotations on a pull request.

use std::io::{self, Write};

use super::Report;
use crate::engine::Action;
use crate::text::printable;

/// A file, a line and a column, as far as they are known.
type Place<'a> = (Option<&'a str>, Option<usize>, Option<usize>);

pub fn write(report: &Report, out: &mut impl Write) -> io::Result<()> {
    for finding in &report.findings {
        let level = match finding.action {
            Action::Deny => "error",
            Action::Patch | Action::Warn => "warning",
            Action::Audit => "notice",
        };
        let mut message = format!("{}\n{}", finding.headline(), printable(&finding.hint));
        if finding.file.is_none() {
            message = format!("In {}: {message}", super::place_of(finding));
        }
        command(out, level, finding.rule, (finding.file.as_deref(), finding.line, finding.column), &message)?;
    }
    for error in &report.summary.errors {
        command(out, "error", "input", (Some(&error.file), error.line, error.column), &printable(&error.message))?;
    }
    let summary: Vec<_> = report.summary.caveats().into_iter().chain([report.summary.conclusion()]).collect();
    command(out, "notice", "summary", (None, None, None), &summary.join("\n"))
}

fn command(out: &mut impl Write, level: &str, title: &str, place: Place<'_>, message: &str) -> io::Result<()> {
    let (file, line, column) = place;
    write!(out, "::{level} title=prunesafe {title}")?;
    if let Some(file) = file {
        write!(out, ",file={}", escape(&printable(file)).replace(':', "%3A").replace(',', "%2C"))?;
    }
    if let (Some(line), Some(column)) = (line, column) {
        write!(out, ",line={line},col={column}")?;
    }
    writeln!(out, "::{}", escape(message))
}

fn escape(text: &str) -> String {
    text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A")
}
