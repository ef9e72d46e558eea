//! The configured rules, run over one subject.

use std::sync::Arc;

use super::Mode;
use super::{
    Action, Cause, Confidence, Context, Diagnosis, Exemption, Finding, Incident, Installed, Interest, Lookup, Origin,
    Problem, Rule, Severity, Subject, Unavailable,
};
use crate::compare::{Difference, Drift, Unexplained};
use crate::gitops::argo_cd::ArgoCd;
use crate::globs::Globs;
use crate::json::Json;
use crate::object::Writers;
use crate::schema::{Crd, builtin};

/// A rule with its configured mode and options.
pub struct ActiveRule {
    pub id: &'static str,
    pub mode: Mode,
    pub rule: Box<dyn Rule>,
}

impl ActiveRule {
    fn mode_for(&self, subject: &Subject<'_>) -> Mode {
        self.rule.mode_for(subject, self.mode)
    }

    fn check(&self, context: &Context<'_>) -> Vec<Problem> {
        match context.subject.origin {
            Origin::File => self.rule.on_manifest(context),
            Origin::Release { .. } => self.rule.on_release(context),
            Origin::Write(write) if write.is_deletion => self.rule.on_deletion(context),
            Origin::Write(_) if context.subject.is_scale_write() => self.rule.on_scale_write(context),
            Origin::Write(write) => self.rule.on_write(context, write),
            Origin::Stored => self.rule.on_stored(context),
        }
    }
}

/// Says which rules take part.
type Selection<'a> = &'a dyn Fn(&ActiveRule) -> bool;

/// The rules and the exemptions of one configuration.
pub struct Policy {
    /// All rules, including those that are off.
    pub rules: Vec<ActiveRule>,
    pub rule_ids: Vec<&'static str>,
    pub exempt_namespaces: Globs,
    pub exemptions: Vec<Exemption>,
    /// The writers configured as deployers, in addition to the well-known ones.
    pub deployers: Writers,
    /// The writers configured as operators, even if they look like something else.
    pub operators: Writers,
    /// Whether authors may accept findings with `prunesafe.dev/accept`.
    pub honours_acceptance: bool,
}

impl Policy {
    /// Runs every rule on the subject.
    pub fn check(&self, subject: &Subject<'_>, lookup: &dyn Lookup) -> Vec<Finding> {
        self.check_with(subject, lookup, &|_| true)
    }

    /// The findings that have a repair to apply, or that ask for a retry so that a repair can be made.
    pub fn repairs(&self, subject: &Subject<'_>, lookup: &dyn Lookup) -> Vec<Finding> {
        let mut findings = self.check_with(subject, lookup, &|active| active.mode_for(subject) == Mode::Patch);
        findings.retain(|finding| finding.action() == Action::Patch || finding.decision.asks_to_retry());
        findings
    }

    /// Lets each rule explain the differences that it can. A rule that is off still claims its differences, or a later
    /// rule would report them with the wrong cause.
    pub fn explain<'a>(
        &self,
        context: Context<'_>,
        drift: &Drift<'a>,
        open: &mut Unexplained<'a>,
    ) -> Vec<(Finding, Option<Cause>)> {
        let mut findings = Vec::new();
        for ActiveRule { id, mode, rule } in &self.rules {
            for Diagnosis { problem, cause } in rule.on_drift(&Context { mode: *mode, ..context }, drift, open) {
                findings.extend(self.finding(id, context.subject, problem).map(|finding| (finding, cause)));
            }
        }
        findings
    }

    /// Tells each rule of the incident.
    pub fn check_incident(&self, incident: &Incident<'_>, subject: &Subject<'_>, lookup: &dyn Lookup) -> Vec<Finding> {
        let mut findings = Vec::new();
        for ActiveRule { id, mode, rule } in &self.rules {
            let problems =
                || rule.on_incident(&Context { mode: *mode, ..self.context(subject, None, lookup) }, incident);
            if incident.concerns_whole_cluster() {
                findings.extend(problems().into_iter().map(|problem| Finding::warning(id, subject, problem)));
            } else if *mode != Mode::Off {
                findings.extend(problems().into_iter().filter_map(|problem| self.finding(id, subject, problem)));
            }
        }
        findings
    }

    /// Whether a rule needs more of this stored object than its metadata.
    pub fn needs_whole_object(&self, metadata: &Subject<'_>) -> bool {
        let mut active = self.rules.iter().filter(|active| active.mode != Mode::Off);
        !self.exempts_namespace(metadata.namespace)
            && active.any(|it| it.rule.needs_whole_object(metadata, &self.deployers))
    }

    /// Whether telling Argo CD not to prune the object resolves the finding.
    pub fn is_settled_by_protection(&self, finding: &Finding, object: &Json<'_>, argo_cd: &ArgoCd) -> bool {
        let own = self.rules.iter().find(|active| active.id == finding.rule);
        own.is_some_and(|active| active.rule.is_settled_by_protection(finding, object, argo_cd))
    }

    /// The context shared by all rules. The caller must set `mode` for each rule.
    pub fn context<'a>(
        &'a self,
        subject: &'a Subject<'a>,
        crd: Option<&'a Crd>,
        lookup: &'a dyn Lookup,
    ) -> Context<'a> {
        Context { subject, crd, lookup, mode: Mode::Off, deployers: &self.deployers, operators: &self.operators }
    }

    /// Turns a problem into a finding, according to its rule's mode and exemptions.
    fn finding(&self, rule: &'static str, subject: &Subject<'_>, problem: Problem) -> Option<Finding> {
        let mode = self.mode_for(rule, subject, &problem)?;
        Some(self.decide(rule, mode, subject, problem))
    }

    /// The mode that applies to this problem. `None` if the rule is off, or the problem is exempt.
    pub(super) fn mode_for(&self, rule: &str, subject: &Subject<'_>, problem: &Problem) -> Option<Mode> {
        let mode = self.rules.iter().find(|active| active.id == rule)?.mode_for(subject);
        let is_exempt = self.exempts_namespace(subject.namespace) || self.exempts(rule, subject, problem);
        (mode != Mode::Off && !is_exempt).then_some(mode)
    }

    fn exempts(&self, rule: &str, subject: &Subject<'_>, problem: &Problem) -> bool {
        let path = problem.verbatim_path.as_ref().unwrap_or(&problem.path);
        self.exemptions.iter().any(|exemption| exemption.covers(rule, subject, Some(path)))
    }

    pub fn exempts_namespace(&self, namespace: &str) -> bool {
        !namespace.is_empty() && self.exempt_namespaces.matches(namespace)
    }

    pub fn interests(&self, installed: &Installed<'_>) -> Vec<Interest> {
        let checking = self.rules.iter().filter(|active| active.mode != Mode::Off);
        checking.flat_map(|active| active.rule.interests(installed)).collect()
    }

    /// The writes that must not pass unchecked. Only rules in `patch` or `deny` mode count, since the others refuse
    /// nothing.
    pub fn destructive_interests(&self, installed: &Installed<'_>) -> Vec<Interest> {
        let enforcing = self.rules.iter().filter(|active| active.mode >= Mode::Patch);
        enforcing.flat_map(|active| active.rule.destructive_interests(installed)).collect()
    }

    /// The writes that `/mutate` must be sent, to repair them or to deny them early.
    pub fn mutating_interests(&self, installed: &Installed<'_>) -> Vec<Interest> {
        let mut interests = Vec::new();
        for active in &self.rules {
            if active.mode == Mode::Patch {
                interests.extend(active.rule.repair_interests(installed));
            }
            if active.mode >= Mode::Patch {
                interests.extend(active.rule.early_interests());
            }
        }
        interests
    }

    /// Checks the subject against the cached CRD. If a stale cache could have changed the result, checks again against
    /// the cluster's current CRD.
    pub fn check_with(&self, subject: &Subject<'_>, lookup: &dyn Lookup, takes_part: Selection<'_>) -> Vec<Finding> {
        if self.exempts_namespace(subject.namespace) {
            return Vec::new();
        }
        let is_custom = !builtin::is_group(subject.gvk.group);
        let cached = if is_custom { lookup.crd(subject.gvk.group, subject.gvk.kind) } else { None };
        let mut problems = self.problems(self.context(subject, cached.as_deref(), lookup), takes_part);

        let rests_on_schema = problems.iter().any(|(_, problem)| problem.confidence != Confidence::Observed);
        if is_custom && (rests_on_schema || shows_newer_crd(subject, cached.as_deref())) {
            match lookup.current_crd(subject.gvk) {
                Err(Unavailable::NoCluster) => {}
                Err(reason) => problems.iter_mut().for_each(|(_, problem)| doubt(problem, subject, &reason)),
                // An aggregated API serves the kind, or its CRD has just been deleted.
                Ok(None) => problems.retain(|(_, problem)| problem.confidence == Confidence::Observed),
                Ok(Some(current)) if cached.as_ref().is_some_and(|cached| Arc::ptr_eq(cached, &current)) => {}
                Ok(Some(current)) => {
                    problems = self.problems(self.context(subject, Some(&current), lookup), takes_part)
                }
            }
        }
        problems.into_iter().map(|(it, problem)| self.decide(it.id, it.mode_for(subject), subject, problem)).collect()
    }

    /// Runs the rules that take part, and gives their problems that no exemption covers.
    fn problems(&self, context: Context<'_>, takes_part: Selection<'_>) -> Vec<(&ActiveRule, Problem)> {
        let (subject, mut problems) = (context.subject, Vec::new());
        for active in self.rules.iter().filter(|active| takes_part(active)) {
            let mode = active.mode_for(subject);
            if mode == Mode::Off || self.exemptions.iter().any(|it| it.covers(active.id, subject, None)) {
                continue;
            }
            let found = active.check(&Context { mode, ..context }).into_iter();
            problems.extend(found.filter(|it| !self.exempts(active.id, subject, it)).map(|problem| (active, problem)));
        }
        problems
    }
}

/// Weakens a problem that depends on a cached CRD, when the cluster could not confirm that CRD.
fn doubt(problem: &mut Problem, subject: &Subject<'_>, reason: &Unavailable) {
    if problem.confidence == Confidence::Observed {
        return;
    }
    // A stale schema may not know a good field, which a repair would then remove.
    problem.repair = None;
    match (subject.origin, reason) {
        // A release offers no other evidence, and Helm's own writes will not show the field again.
        (Origin::Release { .. }, Unavailable::Passing(_)) => {
            problem.message = format!("{} The CRD could not be read again, because {reason}.", problem.message);
            problem.severity = Severity::Undecided;
        }
        (Origin::Release { .. }, _) => problem.severity = Severity::Advisory,
        _ if problem.confidence == Confidence::CurrentSchema => problem.severity = Severity::Advisory,
        _ => {}
    }
}

/// Whether the subject shows signs of a CRD that the cache has not seen yet.
fn shows_newer_crd(subject: &Subject<'_>, cached: Option<&Crd>) -> bool {
    let Some(version) = cached.and_then(|crd| crd.version(subject.gvk.version)) else { return true };
    // The API server has pruned something that the cached schema keeps.
    let was_pruned = |field: &Difference<'_>| !field.path.is_under("metadata") && !field.path.is_under("status");
    subject.sent_manifest().is_some() && subject.missing_fields(version.schema.shared()).iter().any(was_pruned)
}
