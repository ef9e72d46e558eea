//! What users see of a problem.

use std::fmt;

use json_patch::jsonptr::PointerBuf;
use serde::Serialize;

use super::{Action, AffectedObjects, Decision, Fix, Mode, Problem, Repair, Subject};
use crate::gitops::DeployedBy;
use crate::manifest::{Position, Spot};
use crate::text::{printable, shortened};

/// The limit for each text in a finding. Findings quote keys, which may be of any length.
const MAX_TEXT_BYTES: usize = 1024;
const RULES_PAGE: &str = "docs/rules.md";

/// Names the command that explains these rules or this cause.
pub fn how_to_learn_more(topics: &str) -> String {
    format!("To learn more, run: prunesafe explain {topics}")
}

/// A problem with its rule, its object and its action. A command that has more to report wraps the finding in its own
/// type. The serialized form is public: it is the same in audit records and in reports.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Finding {
    pub rule: &'static str,
    #[serde(flatten)]
    pub decision: Decision,
    pub api_version: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub path: String,
    pub message: String,
    pub hint: String,
    pub loses_data: bool,
    /// Its rule's section in the manual.
    pub docs: String,
    #[serde(rename = "patch", skip_serializing_if = "Fix::has_no_patch")]
    pub fix: Fix,
    /// The manifest's file, or its template in a Helm release.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    /// Where the field's key is in `file`.
    #[serde(flatten)]
    pub spot: Option<Box<Spot>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deployed_by: Option<DeployedBy>,
    #[serde(flatten)]
    pub affected: AffectedObjects,
    #[serde(skip)]
    pub pointer: PointerBuf,
    /// The repair to apply. Set only if the action is `patch`, or was `patch` until it became too late to repair.
    #[serde(skip)]
    pub repair: Option<Repair>,
    #[serde(skip)]
    pub explains_fields_below: bool,
}

impl Finding {
    pub(super) fn new(rule: &'static str, decision: Decision, subject: &Subject<'_>, problem: Problem) -> Self {
        let bounded = |text: &str| shortened(text, MAX_TEXT_BYTES).into_owned();
        let name =
            if subject.name.is_empty() { subject.object["metadata"]["generateName"].text() } else { subject.name };
        Self {
            rule,
            decision,
            api_version: bounded(&subject.gvk.api_version()),
            kind: bounded(subject.gvk.kind),
            namespace: bounded(subject.namespace),
            name: bounded(name),
            fix: if problem.path.len() > MAX_TEXT_BYTES { Fix::None } else { problem.fix.unless_granting(subject.gvk) },
            path: bounded(&problem.path),
            message: bounded(&problem.message),
            hint: bounded(&problem.hint),
            docs: format!("{RULES_PAGE}#{rule}"),
            file: None,
            spot: None,
            deployed_by: subject.deployed_by().cloned(),
            loses_data: problem.loses_data,
            affected: problem.affected,
            pointer: problem.pointer,
            explains_fields_below: problem.explains_fields_below,
            repair: if decision.action() == Action::Patch { problem.repair } else { None },
        }
    }

    /// A finding that no mode, exemption or acceptance changes.
    pub fn warning(rule: &'static str, subject: &Subject<'_>, problem: Problem) -> Self {
        Self::new(rule, Decision::of(&problem, Mode::Warn, subject), subject, problem)
    }

    /// Refuses the write after all, because the repair that the write needs cannot be made now.
    pub fn into_denial(self) -> Self {
        Self { decision: self.decision.denied_for_want_of_repair(), repair: None, ..self }
    }

    pub fn action(&self) -> Action {
        self.decision.action()
    }

    pub fn placed(self, file: &str, spot: Spot) -> Self {
        Self { file: Some(file.into()), spot: Some(spot.into()), ..self }
    }

    pub fn position(&self) -> Option<Position> {
        self.spot.as_ref().map(|spot| spot.position)
    }

    /// Whether its repair stores a field that the writer's version lacks.
    pub fn stores_field(&self) -> bool {
        self.repair.as_ref().is_some_and(|repair| repair.stores_field)
    }

    pub fn keeps_schema(&self) -> bool {
        self.repair.as_ref().is_some_and(|repair| repair.keeps_schema)
    }

    /// Whether stored data is lost unless its repair is made.
    pub fn has_vital_repair(&self) -> bool {
        self.repair.as_ref().is_some_and(|repair| repair.stores_field || repair.is_vital)
    }

    /// Whether the repaired write changes the stored object in a way that the request does not show.
    pub fn changes_hidden_field(&self) -> bool {
        self.repair.as_ref().is_some_and(|repair| repair.changes_hidden_field)
    }

    /// Three lines, safe to print: the cause, the remedy, and the command for more help.
    pub fn in_full(&self) -> String {
        format!("{}\n{}\n{}", self.headline(), printable(&self.hint), how_to_learn_more(self.rule))
    }

    /// `Kind "name": cause`, safe to print.
    pub fn headline(&self) -> String {
        printable(&[&self.kind, " \"", &self.name, "\": ", &self.message].concat()).into_owned()
    }
}

/// One line, safe to print. With `{:#}` the hint has a line of its own.
impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(file) = &self.file {
            write!(f, "{}: ", printable(file))?;
        }
        write!(f, "{}{}{}", self.headline(), if f.alternate() { "\n" } else { " " }, printable(&self.hint))
    }
}
