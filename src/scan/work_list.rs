//! A scan's findings as text: grouped by who must act, with the most serious first.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};

use super::Scanned;
use crate::engine::Action;
use crate::report::text::{write_finding, write_summary};
use crate::report::{Report, Reported};
use crate::text::{counted, printable};

impl Reported for Scanned {
    fn context(&self) -> Option<&str> {
        Some(&*self.context).filter(|context| !context.is_empty())
    }

    fn is_known(&self) -> bool {
        self.known
    }

    fn uid(&self) -> Option<&str> {
        self.uid.as_deref()
    }

    fn write_text(report: &Report<Self>, threshold: Action, out: &mut impl Write) -> io::Result<()> {
        write(report, threshold, out)
    }
}

fn write(report: &Report<Scanned>, threshold: Action, out: &mut impl Write) -> io::Result<()> {
    let (mut groups, mut counts) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, usize>::new());
    for finding in report.findings.iter().filter(|finding| !finding.known) {
        match finding.counted_as {
            Some(sentence) if !finding.fails(threshold) => *counts.entry(sentence).or_default() += 1,
            _ => groups.entry(owner_of(finding)).or_default().push(finding),
        }
    }
    let gravity =
        |finding: &&Scanned| Reverse((finding.loses_data && !finding.decision.is_accepted(), finding.action()));
    let mut groups = Vec::from_iter(groups);
    groups.sort_by_cached_key(|(_, findings)| findings.iter().map(gravity).min());
    for (owner, mut findings) in groups {
        writeln!(out, "=== {}: {} ===\n", printable(&owner), counted(findings.len(), "finding"))?;
        findings.sort_by_key(gravity);
        findings.into_iter().try_for_each(|finding| write_finding(finding, out))?;
    }
    if !counts.is_empty() {
        writeln!(out, "These findings need no action. To list them, give --fail-on warn or --output json:")?;
    }
    for (sentence, count) in counts {
        writeln!(out, "{count:>8}  {sentence}.")?;
    }
    write_summary(&report.summary, out)
}

fn owner_of(finding: &Scanned) -> String {
    let owner = match &finding.deployed_by {
        Some(deployer) => deployer.to_string(),
        None if finding.namespace.is_empty() => "Other objects of the cluster".into(),
        None => format!("Other objects in namespace {}", finding.namespace),
    };
    if finding.context.is_empty() { owner } else { format!("{}: {owner}", finding.context) }
}
