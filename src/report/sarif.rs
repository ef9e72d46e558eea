//! SARIF 2.1.0.

use std::collections::BTreeSet;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::{Report, Reported};
use crate::engine::{Action, how_to_learn_more};
use crate::manifest::Position;
use crate::rules;

const URI_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub fn log(report: &Report<impl Reported>) -> Value {
    let rule = |id| {
        let summary = rules::descriptor(id).map_or(id, |rule| rule.summary);
        json!({"id": id, "shortDescription": {"text": summary}, "help": {"text": how_to_learn_more(id)}})
    };
    let rules: BTreeSet<_> = report.findings.iter().map(|it| it.finding().rule).collect();
    let rules: Vec<_> = rules.into_iter().map(rule).collect();
    let errors = report.summary.errors.iter().map(|error| {
        json!({"level": "error", "message": message(&[std::slice::from_ref(&error.message), &error.output].concat().join(" ")), "locations": [location(&error.file, error.position)]})
    });
    let caveats =
        report.summary.caveats().into_iter().map(|caveat| json!({"level": "note", "message": message(&caveat)}));
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {"name": "prunesafe", "version": env!("CARGO_PKG_VERSION"), "rules": rules}},
            "invocations": [{
                "executionSuccessful": report.summary.errors.is_empty(),
                "toolExecutionNotifications": errors.chain(caveats).collect::<Vec<_>>(),
            }],
            "columnKind": "unicodeCodePoints",
            "results": report.findings.iter().map(result).collect::<Vec<_>>(),
        }],
    })
}

fn result(reported: &impl Reported) -> Value {
    let finding = reported.finding();
    let level = match finding.action() {
        Action::Deny => "error",
        Action::Patch | Action::Warn => "warning",
        Action::Audit => "note",
    };
    // GitHub refuses a result without a file and a line. So for an object in a cluster, make up a file name and a line.
    let file = finding.file.clone().unwrap_or_else(|| {
        let parts = ["cluster", reported.context().unwrap_or(""), &finding.namespace, &finding.kind, &finding.name];
        parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("/")
    });
    let mut location = location(&file, finding.position().or(Some(Position { line: 1, column: 1 })));
    let object = [&finding.api_version, &finding.kind, &finding.namespace, &finding.name].map(String::as_str).join("/");
    location["logicalLocations"] = json!([{"fullyQualifiedName": object, "kind": "resource"}]);
    let text = format!("{} {}", finding.headline(), crate::text::printable(&finding.hint));
    let mut result =
        json!({"ruleId": finding.rule, "level": level, "message": message(&text), "locations": [location]});
    if reported.is_known() {
        result["baselineState"] = "unchanged".into();
    }
    if let Some(deployer) = &finding.deployed_by {
        result["properties"] = json!({"deployedBy": deployer});
    }
    result
}

/// A SARIF message with this text. Unescaped, braces would be placeholders and `[text](target)` a link.
fn message(text: &str) -> Value {
    json!({"text": text.replace('{', "{{").replace('}', "}}").replace("](", r"\](")})
}

fn location(file: &str, position: Option<Position>) -> Value {
    let scheme = if file.starts_with('/') { "file://" } else { "" };
    let mut physical = json!({"artifactLocation": {"uri": format!("{scheme}{}", utf8_percent_encode(file, URI_PATH))}});
    if let Some(Position { line, column }) = position {
        physical["region"] = json!({"startLine": line, "startColumn": column});
    }
    json!({"physicalLocation": physical})
}
