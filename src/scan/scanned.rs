//! A finding of a scan.

use std::borrow::Borrow;

use serde::Serialize;

use crate::engine::{Finding, Subject};
use crate::json::is_zero;
use crate::report::{Report, Summary};

/// A finding, with what a scan adds to it. The serialized form is public.
#[derive(Serialize, derive_more::Deref)]
pub struct Scanned {
    #[deref]
    #[serde(flatten)]
    pub finding: Finding,
    /// The kubeconfig's context, if the scan has several.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub context: String,
    /// The baseline has the finding too.
    #[serde(skip_serializing_if = "is_zero")]
    pub known: bool,
    /// Set if the finding needs no action. The text output may then show only a count with this sentence, instead of
    /// the finding.
    #[serde(skip)]
    pub counted_as: Option<&'static str>,
    #[serde(skip)]
    pub uid: Option<String>,
}

impl Scanned {
    /// The finding may be about another object than the subject, such as a manifest in the subject's Helm release.
    pub fn new(finding: Finding, subject: &Subject<'_>) -> Self {
        let is_own = finding.kind == subject.gvk.kind && finding.name == subject.name;
        let uid = subject.object["metadata"]["uid"].as_str().filter(|_| is_own).map(String::from);
        Self { finding, context: String::new(), known: false, counted_as: None, uid }
    }
}

impl Borrow<Finding> for Scanned {
    fn borrow(&self) -> &Finding {
        &self.finding
    }
}

impl Report<Scanned> {
    /// Labels everything in the report with its cluster's kubeconfig context. `context` is empty if only one cluster is
    /// scanned.
    pub fn in_context(mut self, context: &str) -> Self {
        if context.is_empty() {
            return self;
        }
        self.findings.iter_mut().for_each(|finding| context.clone_into(&mut finding.context));
        let Summary { errors, unreadable, notices, .. } = &mut self.summary;
        for error in errors.iter_mut() {
            context.clone_into(&mut error.file);
        }
        *unreadable =
            unreadable.iter().map(|(resource, reason)| (format!("{resource} in {context}"), reason.clone())).collect();
        *notices = notices.iter().map(|notice| format!("{context}: {notice}")).collect();
        self
    }
}
