//! JUnit XML: one test case for each finding and each error, and a final test case with the summary.

use std::io::{self, Write};

use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use super::{Report, Reported, place, place_of};
use crate::engine::Action;
use crate::text::printable;

pub fn write(report: &Report<impl Reported>, threshold: Action, out: &mut impl Write) -> io::Result<()> {
    let summary = &report.summary;
    let mut suite = TestSuite::new("prunesafe");
    suite.add_test_cases(report.findings.iter().map(|finding| case_of(finding, threshold)));
    for error in &summary.errors {
        let mut status = TestCaseStatus::non_success(NonSuccessKind::Error);
        status.set_type("input").set_message(error.in_full());
        suite.add_test_case(case("input", &place(&error.file, error.position), status));
    }
    let lines: Vec<_> =
        summary.caveats().iter().chain([&summary.conclusion()]).map(|it| printable(it).into_owned()).collect();
    let mut last = case("summary", "summary", TestCaseStatus::success());
    last.set_system_out(lines.join("\n"));
    suite.add_test_case(last);

    let mut junit = quick_junit::Report::new("prunesafe");
    junit.add_test_suite(suite);
    out.write_all(junit.to_string().map_err(io::Error::other)?.as_bytes())
}

fn case_of(reported: &impl Reported, threshold: Action) -> TestCase {
    let finding = reported.finding();
    let name = format!("{}: {} {} {}", place_of(reported), finding.kind, finding.name, finding.path);
    let text = format!("{}: {}", printable(&place_of(reported)), finding.in_full());
    if !reported.fails(threshold) {
        let mut passed = case(finding.rule, &name, TestCaseStatus::success());
        passed.set_system_out(text);
        return passed;
    }
    let mut status = TestCaseStatus::non_success(NonSuccessKind::Failure);
    status.set_type(finding.action().name()).set_message(finding.headline()).set_description(text);
    case(finding.rule, &name, status)
}

/// `quick_junit` would silently drop control characters, so all text goes through `printable` first.
fn case(class: &str, name: &str, status: TestCaseStatus) -> TestCase {
    let mut case = TestCase::new(&*printable(name), status);
    case.set_classname(class);
    case
}
