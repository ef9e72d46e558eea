//! The one place that decides what is done about a problem. No other file can make a [`Decision`].

use serde::{Deserialize, Serialize};

use super::{Mode, Origin, Problem, Severity, Subject};
use crate::json::is_zero;
use crate::schema::builtin;

/// What was done about a finding, from weakest to strongest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Audit,
    Warn,
    Patch,
    Deny,
}

impl Action {
    pub fn name(self) -> &'static str {
        match self {
            Self::Audit => "audit",
            Self::Warn => "warn",
            Self::Patch => "patch",
            Self::Deny => "deny",
        }
    }
}

/// What is done about a problem. The serialized form is public.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct Decision {
    action: Action,
    /// The author has accepted the problem with `prunesafe.dev/accept`, and so it is only recorded.
    #[serde(skip_serializing_if = "is_zero")]
    accepted: bool,
    #[serde(skip)]
    is_acceptable: bool,
    #[serde(skip)]
    denial: Denial,
}

/// What the writer should do if the action is `deny`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Denial {
    GiveUp,
    Retry,
    Skip,
}

impl Decision {
    pub(super) fn of(problem: &Problem, mode: Mode, subject: &Subject<'_>) -> Self {
        let severity = if must_not_be_denied(subject) { Severity::Advisory } else { problem.severity };
        let action = match (mode, severity) {
            (Mode::Off | Mode::Audit, _) => Action::Audit,
            (Mode::Patch, _) if problem.repair.is_some() => Action::Patch,
            (Mode::Warn, _) | (_, Severity::Advisory) | (Mode::Patch, Severity::Deniable) => Action::Warn,
            (Mode::Patch | Mode::Deny, _) => Action::Deny,
        };
        let denial = match severity {
            Severity::Undecided if action == Action::Deny => Denial::Retry,
            _ if problem.is_skippable => Denial::Skip,
            _ => Denial::GiveUp,
        };
        Self { action, accepted: false, is_acceptable: false, denial }
    }

    /// The author has accepted the problem.
    pub(super) fn accepted(self) -> Self {
        Self { action: Action::Audit, accepted: true, ..self }
    }

    /// The author has not accepted the problem, but could.
    pub(super) fn acceptable(self) -> Self {
        Self { is_acceptable: true, ..self }
    }

    pub fn not_acceptable(self) -> Self {
        Self { is_acceptable: false, ..self }
    }

    /// It is too late for a repair, so the write is admitted with a warning.
    pub(super) fn without_repair(self) -> Self {
        if self.action == Action::Patch { Self { action: Action::Warn, ..self } } else { self }
    }

    /// The write must not pass without its repair, which cannot be made now.
    pub(super) fn denied_for_want_of_repair(self) -> Self {
        Self { action: Action::Deny, ..self }
    }

    pub fn action(self) -> Action {
        self.action
    }

    pub fn is_accepted(self) -> bool {
        self.accepted
    }

    /// Whether the author could accept the problem.
    pub fn is_acceptable(self) -> bool {
        self.is_acceptable
    }

    /// Whether the write is refused, and its writer should retry.
    pub fn asks_to_retry(self) -> bool {
        self.action == Action::Deny && self.denial == Denial::Retry
    }

    /// Whether the write is refused, and its writer should go on with its other writes.
    pub fn asks_to_skip(self) -> bool {
        self.action == Action::Deny && self.denial == Denial::Skip
    }
}

fn must_not_be_denied(subject: &Subject<'_>) -> bool {
    match subject.origin {
        Origin::Release { is_test, crds_may_change, .. } => {
            is_test || crds_may_change && !builtin::is_group(subject.gvk.group)
        }
        _ => subject.is_deleting_or_restored(),
    }
}
