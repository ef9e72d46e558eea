//! JUnit XML: a test case for each finding and error, and a last one that carries the summary.

use std::io::{self, Write};

use super::{Report, place, place_of};
use crate::engine::Action;
use crate::text::printable;

pub fn write(report: &Report, threshold: Action, out: &mut impl Write) -> io::Result<()> {
    let summary = &report.summary;
    let failures = report.findings().filter(|finding| finding.action >= threshold).count();
    let (errors, tests) = (summary.errors.len(), report.findings.len() + summary.errors.len() + 1);
    let counts = format!(r#"name="prunesafe" tests="{tests}" failures="{failures}" errors="{errors}""#);
    writeln!(out, "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {counts}>\n  <testsuite {counts}>")?;
    let mut case = |class: &str, name: &str, content: String| {
        writeln!(
            out,
            "    <testcase classname=\"{}\" name=\"{}\">\n      {content}\n    </testcase>",
            escape(class),
            escape(name)
        )
    };
    for finding in report.findings() {
        let headline = escape(&finding.headline());
        let text = format!("{}: {headline}\n{}", escape(&place_of(finding)), escape(&finding.hint));
        let content = if finding.action >= threshold {
            format!(r#"<failure type="{}" message="{headline}">{text}</failure>"#, finding.action.name())
        } else {
            format!("<system-out>{text}</system-out>")
        };
        case(
            finding.rule,
            &format!("{}: {} {} {}", place_of(finding), finding.kind, finding.name, finding.path),
            content,
        )?;
    }
    for error in &summary.errors {
        case(
            "input",
            &place(&error.file, error.line, error.column),
            format!(r#"<error type="input" message="{}"/>"#, escape(&error.message)),
        )?;
    }
    let lines: Vec<_> = summary.caveats().iter().chain([&summary.conclusion()]).map(|line| escape(line)).collect();
    case("summary", "summary", format!("<system-out>{}</system-out>", lines.join("\n")))?;
    writeln!(out, "  </testsuite>\n</testsuites>")
}

/// Escapes text for XML. XML cannot hold most control characters at all, so `printable` comes first.
fn escape(text: &str) -> String {
    printable(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
