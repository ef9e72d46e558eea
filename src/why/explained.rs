//! A finding of `why`.

use std::borrow::Borrow;

use serde::Serialize;

use super::values::Values;
use crate::engine::{Cause, Diagnosis, Finding, Subject};

/// Used in place of a rule id when the deployer is the cause.
pub const OUT_OF_SYNC: &str = "out-of-sync";

pub type Report = crate::report::Report<Explained>;

/// A finding with its cause. The serialized form is public.
#[derive(Serialize, derive_more::Deref)]
pub struct Explained {
    #[deref]
    #[serde(flatten)]
    pub finding: Finding,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<Cause>,
    /// The manifest's value and the stored value, only if they are safe to show.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub values: Option<Values>,
    /// The deployer applies nothing more while this lasts.
    #[serde(skip)]
    pub stops_sync: bool,
    /// The finding is about the state of a stored object, and not about the object's manifest.
    #[serde(skip)]
    pub is_of_health: bool,
    /// The finding only says that the deployer waits for the object, or that the object is a hook that has failed.
    #[serde(skip)]
    pub is_awaited: bool,
}

impl Borrow<Finding> for Explained {
    fn borrow(&self) -> &Finding {
        &self.finding
    }
}

/// A finding that belongs to no rule of the webhook. It always warns.
pub fn out_of_sync(subject: &Subject<'_>, Diagnosis { problem, cause }: Diagnosis) -> Explained {
    // `Finding` shortens a long message. This message may quote an error that ends with the reason, and has its own limit.
    let message = problem.message.clone();
    let finding = Finding { message, ..Finding::warning(OUT_OF_SYNC, subject, problem) };
    Explained { stops_sync: cause.is_some_and(Cause::can_stop_a_sync), ..Explained::new(finding, cause) }
}

impl Explained {
    pub fn new(finding: Finding, cause: Option<Cause>) -> Self {
        Self { finding, cause, values: None, stops_sync: false, is_of_health: false, is_awaited: false }
    }

    /// Sets `is_awaited` on a finding about one of the deployer's objects, if the finding only reports a wait or a
    /// failed hook.
    pub fn into_awaited(self) -> Self {
        Self { is_awaited: matches!(self.cause, Some(Cause::Waiting | Cause::HookFailed)), ..self }
    }

    /// The kind, the namespace and the name of its object.
    pub fn object(&self) -> [&str; 3] {
        [&self.kind, &self.namespace, &self.name]
    }
}

impl Report {
    pub fn has_stopped_sync(&self) -> bool {
        self.findings.iter().any(|finding| finding.stops_sync)
    }

    /// Drops the findings about objects that a failed or waiting sync has not reached, as they are not separate
    /// problems. Advice to prune would even do harm: a deployer without manifests treats every object as removed.
    pub fn drop_unreached(&mut self) {
        self.retain(|finding| !matches!(finding.cause, Some(Cause::NotApplied | Cause::NotInGit)));
    }

    /// Drops the health findings that only report a wait, if another health finding shows a fault.
    pub fn drop_needless_waits(&mut self) {
        let is_wait = |finding: &Explained| finding.cause == Some(Cause::Waiting);
        if self.findings.iter().any(|finding| finding.is_of_health && !is_wait(finding)) {
            self.retain(|finding| !finding.is_of_health || !is_wait(finding));
        }
    }

    /// For a deployer that is being deleted, keeps only the findings that block the deletion. Returns whether any are left.
    pub fn keep_obstacles_to_deletion(&mut self) -> bool {
        let holds_up =
            |cause| matches!(cause, Cause::StuckDeleting | Cause::WebhookDown | Cause::Denied | Cause::Forbidden);
        self.retain(|finding| !finding.is_of_health && finding.cause.is_some_and(holds_up));
        !self.findings.is_empty()
    }
}
