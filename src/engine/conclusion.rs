//! Turns a problem into a finding: makes its [`Decision`], and applies what the object's author has accepted.

use super::{Action, Decision, Finding, Fix, Mode, Origin, Policy, Problem, Subject, accept};

impl Policy {
    /// Turns a problem into a finding, according to `mode` and to what the object's author has accepted.
    pub(super) fn decide(
        &self,
        rule: &'static str,
        mode: Mode,
        subject: &Subject<'_>,
        mut problem: Problem,
    ) -> Finding {
        let acceptance = problem.acceptance.take();
        let mut finding = Finding::new(rule, Decision::of(&problem, mode, subject), subject, problem);
        if let Some(annotation) = acceptance {
            self.accept_by(&annotation, &mut finding);
        }
        self.accept(subject, &mut finding);
        finding
    }

    /// Decides on a problem in a change that has not been made yet. Data loss is denied in every mode but `off`: in
    /// `warn` mode the webhook would let the loss through later, so it must be stopped now.
    pub(super) fn decide_in_advance(
        &self,
        rule: &'static str,
        subject: &Subject<'_>,
        problem: Problem,
    ) -> Option<Finding> {
        let mode = self.mode_for(rule, subject, &problem)?;
        Some(self.decide(rule, if problem.loses_data { Mode::Deny } else { mode }, subject, problem))
    }

    /// Turns a repair into a warning, because it is too late to patch the object.
    pub fn decide_without_repair(&self, subject: &Subject<'_>, finding: &mut Finding) {
        if finding.action() == Action::Patch {
            finding.decision = finding.decision.without_repair();
            self.accept(subject, finding);
        }
    }

    fn accept(&self, subject: &Subject<'_>, finding: &mut Finding) {
        self.accept_by(subject.object.annotations()[accept::ACCEPT].text(), finding);
        if let Origin::Release { acceptance, .. } = subject.origin {
            self.accept_by(acceptance, finding);
        }
    }

    /// If `annotation` accepts the finding, lowers a denial or a warning to `audit`. An acceptance does not cancel a
    /// repair, except a repair that keeps a field in a CRD.
    fn accept_by(&self, annotation: &str, finding: &mut Finding) {
        if !matches!(finding.action(), Action::Deny | Action::Warn) && !finding.keeps_schema() {
            return;
        }
        if !accept::covers(annotation, finding.rule, &finding.path, &self.rule_ids) {
            if self.honours_acceptance {
                finding.decision = finding.decision.acceptable();
            }
        } else if self.honours_acceptance {
            finding.message.push_str(" The author has accepted this finding.");
            finding.decision = finding.decision.accepted();
            finding.repair = None;
            // `check --fix` leaves the field alone too.
            if finding.fix.steps().is_none() {
                finding.fix = Fix::None;
            }
        } else {
            finding.hint = format!("{} prunesafe's configuration forbids {}.", finding.hint, accept::ACCEPT);
        }
    }
}
