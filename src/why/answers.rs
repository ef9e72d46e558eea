//! Groups findings that have one cause and one remedy.

use std::collections::HashMap;

use super::cause;
use crate::engine::{Finding, Paste};
use crate::report::Answer;

pub fn of(findings: &[Finding]) -> Vec<Answer> {
    let mut groups = HashMap::<_, (Vec<usize>, Paste)>::new();
    for (index, finding) in findings.iter().enumerate() {
        let words = finding.remedy.as_ref().map_or(&finding.hint, |remedy| &remedy.words);
        let (indexes, paste) = groups.entry((finding.cause, finding.rule, words)).or_default();
        indexes.push(index);
        finding.remedy.iter().for_each(|remedy| paste.merge(&remedy.paste));
    }
    let place = |cause| cause::ALL.iter().position(|(known, _)| Some(*known) == cause).unwrap_or(cause::ALL.len());
    let mut answers = Vec::new();
    for ((cause, rule, remedy), (findings, paste)) in groups {
        let summary = cause::ALL.get(place(cause)).map_or("The object has another problem.", |(_, summary)| summary);
        answers.push(Answer { cause, rule, summary, remedy: remedy.clone(), paste: paste.text(), findings });
    }
    answers.sort_by_key(|answer| (place(answer.cause), answer.findings.first().copied()));
    answers
}
