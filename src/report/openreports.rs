//! Turns findings into the report objects of `openreports.io`, or of its predecessor `wgpolicyk8s.io`. Both APIs have
//! the same fields.

use std::collections::BTreeMap;

use aws_lc_rs::digest;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::{Value, json};

use super::Reported;
use crate::engine::{Action, Finding};
use crate::text::printable;

/// etcd accepts 1.5 MiB, but `kubectl apply` copies the object into an annotation, which is limited to 256 KiB.
const MAX_RESULT_BYTES: usize = 200 << 10;
pub const OWN_LABEL: (&str, &str) = ("app.kubernetes.io/managed-by", "prunesafe");

/// One of the two report APIs. For cluster-scoped objects, its kind and its plural start with `Cluster`.
pub struct Standard {
    pub group: &'static str,
    pub version: &'static str,
    pub kind: &'static str,
    pub plural: &'static str,
}

/// The preferred one first.
pub const STANDARDS: [Standard; 2] = [
    Standard { group: "openreports.io", version: "v1alpha1", kind: "Report", plural: "reports" },
    Standard { group: "wgpolicyk8s.io", version: "v1alpha2", kind: "PolicyReport", plural: "policyreports" },
];

/// All reports as one `List`, ready for `kubectl apply`.
pub(super) fn list(findings: &[impl Reported]) -> Value {
    json!({"apiVersion": "v1", "kind": "List", "items": STANDARDS[0].reports(findings.iter().map(result))})
}

/// The report entry for a finding. It has no timestamp, so that it stays the same for as long as the finding does.
pub fn result(reported: &impl Reported) -> Value {
    let finding = reported.finding();
    let (outcome, severity) = match finding.action() {
        _ if finding.decision.is_accepted() => ("skip", "info"),
        Action::Deny => ("fail", if finding.loses_data { "high" } else { "medium" }),
        _ if finding.loses_data => ("warn", "high"),
        Action::Patch | Action::Warn => ("warn", "low"),
        Action::Audit => ("warn", "info"),
    };
    let Finding { api_version, kind, namespace, name, rule, path, docs, .. } = finding;
    let mut result = json!({
        "source": "prunesafe",
        "category": if finding.loses_data { "Lost data" } else { "Misconfiguration" },
        "policy": rule,
        "rule": if path.is_empty() { (*rule).into() } else { printable(path) },
        "result": outcome,
        "severity": severity,
        "message": printable(&format!("{} {}", finding.message, finding.hint)),
        "resources": [{"apiVersion": api_version, "kind": kind, "namespace": namespace, "name": name, "uid": reported.uid()}],
        "properties": {"docs": docs, "deployedBy": finding.deployed_by.as_ref().map(ToString::to_string), "file": finding.file},
    });
    // Policy Reporter identifies a result by the name and the uid of its object, unless the result has a `resultID`.
    if reported.uid().is_none() {
        result["properties"]["resultID"] = id_of(&result).into();
    }
    crate::json::drop_nulls(&mut result);
    result
}

fn id_of(result: &Value) -> String {
    URL_SAFE_NO_PAD.encode(digest::digest(&digest::SHA256, result.to_string().as_bytes()))
}

impl Standard {
    /// The reports for these results. Each namespace with results gets one report, or several if the results are too
    /// large for one report.
    pub fn reports(&self, results: impl IntoIterator<Item = Value>) -> Vec<Value> {
        let mut by_namespace = BTreeMap::<String, BTreeMap<String, Value>>::new();
        for result in results {
            let namespace = result["resources"][0]["namespace"].as_str().unwrap_or_default().to_owned();
            // Sort the results by their text, so that the order in which they were found does not matter.
            by_namespace.entry(namespace).or_default().insert(result.to_string(), result);
        }
        let mut reports = Vec::new();
        for (namespace, results) in by_namespace {
            let parts = in_parts(results).into_iter().zip(1..);
            reports.extend(parts.map(|(results, number)| self.report(&namespace, number, &results)));
        }
        reports
    }

    fn report(&self, namespace: &str, number: usize, results: &[Value]) -> Value {
        let count = |outcome: &'static str| (outcome, results.iter().filter(|it| it["result"] == outcome).count());
        let name = if number == 1 { "prunesafe".into() } else { format!("prunesafe-{number}") };
        let mut report = json!({
            "apiVersion": format!("{}/{}", self.group, self.version),
            "kind": if namespace.is_empty() { format!("Cluster{}", self.kind) } else { self.kind.into() },
            "metadata": {"name": name, "labels": {OWN_LABEL.0: OWN_LABEL.1}},
            "summary": BTreeMap::from(["pass", "fail", "warn", "error", "skip"].map(count)),
            "results": results,
        });
        if !namespace.is_empty() {
            report["metadata"]["namespace"] = namespace.into();
        }
        report
    }
}

fn in_parts(results: BTreeMap<String, Value>) -> Vec<Vec<Value>> {
    let (mut parts, mut part, mut bytes) = (Vec::new(), Vec::new(), 0);
    for (text, result) in results {
        if bytes + text.len() > MAX_RESULT_BYTES {
            parts.push(std::mem::take(&mut part));
            bytes = 0;
        }
        bytes += text.len();
        part.push(result);
    }
    parts.push(part);
    parts
}
