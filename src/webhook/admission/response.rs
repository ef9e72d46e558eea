//! The AdmissionReview that goes back.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fmt::Write;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Serialize;

use super::{Request, Verdict};
use crate::engine::{Action, Finding, how_to_learn_more};
use crate::text::{counted, printable, to_printable_json};

/// If the warnings total more than 4,096 bytes, the API server truncates each one. That would cut off the fix at its end.
const MAX_WARNING_BYTES: usize = 4000;

type Encoded = serde_json::Result<Vec<u8>>;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct AdmissionReview<'a> {
    api_version: &'static str,
    kind: &'static str,
    response: Response<'a>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Response<'a> {
    uid: &'a str,
    allowed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<Status<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch_type: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    audit_annotations: Option<AuditAnnotations>,
}

#[derive(Serialize)]
struct Status<'a> {
    #[serde(rename = "status")]
    outcome: &'static str,
    code: u16,
    reason: &'static str,
    message: String,
    details: Details<'a>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Details<'a> {
    group: &'a str,
    kind: &'a str,
    name: &'a str,
    causes: Vec<Cause<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    retry_after_seconds: Option<u64>,
}

#[derive(Serialize)]
struct Cause<'a> {
    reason: &'static str,
    field: Cow<'a, str>,
    message: String,
}

/// What goes into the cluster's own audit log. The API server puts the webhook's name before each key.
#[derive(Serialize)]
struct AuditAnnotations {
    decision: Action,
    /// A JSON list of [`Audited`].
    findings: String,
}

/// The parts of a finding that go into the cluster's audit event. The event already has the other details, and is kept far
/// longer than a message stays useful.
#[derive(Serialize)]
struct Audited<'a> {
    rule: &'a str,
    action: Action,
    kind: &'a str,
    name: &'a str,
    path: &'a str,
}

impl Verdict {
    pub fn response(&self, request: &Request<'_>) -> Encoded {
        let mut response = Response { uid: request.uid, allowed: true, ..Response::default() };
        if let Some(decision) = self.decision() {
            let audited = self.findings.iter().map(|it| Audited {
                rule: it.rule,
                action: it.action(),
                kind: &it.kind,
                name: &it.name,
                path: &it.path,
            });
            let findings = String::from_utf8(to_printable_json(&audited.collect::<Vec<_>>())?).unwrap_or_default();
            response.audit_annotations = Some(AuditAnnotations { decision, findings });
            response.warnings = self.warnings(decision);
            if decision == Action::Deny {
                response.allowed = false;
                response.status = Some(self.denial(request));
            }
        }
        if !self.patch.is_empty() {
            response.patch_type = Some("JSONPatch");
            response.patch = Some(STANDARD.encode(to_printable_json(&self.patch)?));
        }
        response.encode()
    }

    fn denial<'a>(&'a self, request: &Request<'a>) -> Status<'a> {
        let mut message = String::new();
        let mut causes = Vec::new();
        let mut rules = BTreeSet::new();
        for finding in self.findings.iter().filter(|finding| finding.action() == Action::Deny) {
            _ = writeln!(message, "{finding:#}");
            rules.insert(finding.rule);
            causes.push(Cause {
                reason: "FieldValueForbidden",
                field: printable(&finding.path),
                message: [&printable(&finding.message), " ", &printable(&finding.hint)].concat(),
            });
        }
        if self.omitted > 0 {
            _ = writeln!(message, "{}", more(self.omitted));
        }
        message.push_str(&how_to_learn_more(&Vec::from_iter(rules).join(" ")));
        if let Some(way_out) = self.way_out(request) {
            message.extend(["\n", &way_out]);
        }
        let (code, reason) = match self.retry_after {
            // client-go waits and sends the write again, without telling its caller.
            Some(delay) => {
                _ = write!(message, "\nThis write is refused only for now: try again in {} s.", delay.as_secs());
                (429, "TooManyRequests")
            }
            // Helm treats a 404 as a successful deletion, and goes on with the rest of its release.
            None if self.is_skippable() => (404, "NotFound"),
            // As for strict decoding. Not 422: on that, `kubectl apply --force` and Argo CD's
            // Force option delete the object to create it anew.
            None => (400, "BadRequest"),
        };
        let retry_after_seconds = self.retry_after.map(|delay| delay.as_secs());
        Status {
            outcome: "Failure",
            code,
            reason,
            message,
            details: Details { causes, retry_after_seconds, ..request.details() },
        }
    }

    fn is_skippable(&self) -> bool {
        self.retry_after.is_none()
            && self.findings.iter().filter(|it| it.action() == Action::Deny).all(|it| it.decision.asks_to_skip())
    }

    /// The warnings that fit into the API server's limit, and then a count of the others.
    fn warnings(&self, decision: Action) -> Vec<String> {
        let mut left_out = if matches!(decision, Action::Warn | Action::Patch) { self.omitted } else { 0 };
        let (mut warnings, mut bytes) = (Vec::new(), 0);
        for finding in self.findings.iter().filter(|finding| is_told_as_warning(finding)) {
            let warning = format!("prunesafe: {finding}");
            bytes += warning.len();
            if bytes <= MAX_WARNING_BYTES || warnings.is_empty() {
                warnings.push(warning);
            } else {
                left_out += 1;
            }
        }
        if left_out > 0 {
            warnings.push(format!("prunesafe: {}", more(left_out)));
        }
        warnings
    }
}

fn is_told_as_warning(finding: &Finding) -> bool {
    match finding.action() {
        Action::Warn => true,
        Action::Patch => finding.repair.as_ref().is_none_or(|repair| !repair.is_quiet),
        // A writer that skips the write shows the response's warnings, but not the error.
        Action::Deny => finding.decision.asks_to_skip(),
        Action::Audit => false,
    }
}

fn more(count: usize) -> String {
    format!("{} not shown.", counted(count, "more finding"))
}

impl<'a> Request<'a> {
    fn details(&self) -> Details<'a> {
        Details { group: self.gvk.group, kind: self.gvk.kind, name: self.name, ..Details::default() }
    }

    /// The answer when prunesafe itself has failed. It follows the failure policy, as the API server
    /// would, but says what happened.
    pub fn failure_response(&self, fails_closed: bool) -> Encoded {
        let message =
            "prunesafe: an internal error kept this write from being checked. prunesafe's log has the details."
                .to_owned();
        let mut response = Response { uid: self.uid, allowed: !fails_closed, ..Response::default() };
        if fails_closed {
            let details = self.details();
            response.status = Some(Status { outcome: "Failure", code: 500, reason: "InternalError", message, details });
        } else {
            response.warnings.push(message);
        }
        response.encode()
    }
}

impl Response<'_> {
    fn encode(self) -> Encoded {
        to_printable_json(&AdmissionReview {
            api_version: "admission.k8s.io/v1",
            kind: "AdmissionReview",
            response: self,
        })
    }
}
