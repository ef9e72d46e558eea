//! A finding of `check`, with a flag that says whether the baseline already has the finding.

use std::borrow::Borrow;
use std::io::{self, Write};

use serde::Serialize;

use crate::engine::{Action, Finding};
use crate::json::is_zero;
use crate::report::{Baseline, Report, Reported, text};

/// The serialized form is public.
#[derive(Serialize)]
pub struct Checked {
    #[serde(flatten)]
    finding: Finding,
    /// The baseline has the finding too.
    #[serde(skip_serializing_if = "is_zero")]
    known: bool,
}

impl Borrow<Finding> for Checked {
    fn borrow(&self) -> &Finding {
        &self.finding
    }
}

impl Reported for Checked {
    fn is_known(&self) -> bool {
        self.known
    }

    fn write_text(report: &Report<Self>, _: Action, out: &mut impl Write) -> io::Result<()> {
        report.findings.iter().filter(|it| !it.known).try_for_each(|finding| text::write_finding(finding, out))?;
        text::write_summary(&report.summary, out)
    }
}

pub fn against(
    baseline: Option<&Baseline>,
    Report { findings, mut summary }: Report,
) -> serde_json::Result<Report<Checked>> {
    let mut checked = Vec::new();
    for finding in findings {
        let known = baseline.map_or(Ok(false), |baseline| baseline.has(&finding))?;
        summary.known += usize::from(known);
        checked.push(Checked { finding, known });
    }
    Ok(Report { findings: checked, summary })
}
