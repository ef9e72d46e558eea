//! An AdmissionReview comes in, a verdict goes out.

mod call;
mod effect;
mod pacing;
#[cfg(test)]
mod properties;
mod recent;
mod repair;
mod response;
mod review;
#[cfg(test)]
mod testing;
mod way_out;

use std::sync::Arc;
use std::time::Duration;

use json_patch::PatchOperation;

pub use call::{Access, Call, Phase};
pub use effect::Effect;
pub use pacing::Pacer;
pub use recent::Recent;
pub use review::{Malformed, Request, parse};

use crate::bundle::Bundle;
use crate::config::Config;
use crate::engine::{
    Action, ActiveRule, AffectedObjects, Finding, Harm, Incident, Lookup, Mode, Policy, Subject, Unavailable,
};
use crate::json::{Json, patch};
use crate::object::Caller;
use crate::release;
use crate::rules::harm_of;
use crate::schema::{Crd, intercept, kept, move_to_complete_version};

/// The most findings in one response and its audit record. The rest are counted, and still repaired.
const MAX_FINDINGS: usize = 100;
/// The shortest delay that `retryAfterSeconds` can ask for.
const RETRY_SOON: Duration = Duration::from_secs(1);

/// What we answer to one request.
#[derive(Debug, Default)]
pub struct Verdict {
    pub findings: Vec<Finding>,
    /// Findings beyond the limit.
    pub omitted: usize,
    pub patch: Vec<PatchOperation>,
    /// The write is refused only for now, and should be sent again after this long.
    pub retry_after: Option<Duration>,
    pub effect: Effect,
    /// The CRDs that Helm may delete next, since this write starts an operation that drops them.
    pub expected_deletions: Vec<Arc<Crd>>,
}

impl Verdict {
    /// Refuses the write for this one reason.
    fn refused(reason: Finding) -> Self {
        Self { findings: vec![reason.into_denial()], ..Self::default() }
    }

    /// Refuses the write for now, for this one reason.
    fn postponed(reason: Finding, retry_after: Duration) -> Self {
        Self { retry_after: Some(retry_after), ..Self::refused(reason) }
    }

    /// Postpones an update whose CRD could not be read. `None` if the configuration would let the update erase a field
    /// anyway.
    pub fn without_crd(
        request: &Request<'_>,
        config: &Config,
        lookup: &dyn Lookup,
        reason: &Unavailable,
    ) -> Option<Self> {
        Self::postponed_by(config.policy.check_incident(&Incident::UnreadableCrd(reason), &request.subject(), lookup))
    }

    /// Postpones the write for the first finding that asks for a retry. `None` if there is no such finding.
    fn postponed_by(findings: Vec<Finding>) -> Option<Self> {
        findings.into_iter().find(|finding| finding.decision.asks_to_retry()).map(|it| Self::postponed(it, RETRY_SOON))
    }

    /// Reduces the verdict to what a gate may answer: whether the write may go on. Patches, warnings and audit records are
    /// left to the call that has the key.
    pub fn at_gate(mut self, request: &Request<'_>, config: &Config) -> Self {
        if self.decision() == Some(Action::Deny) {
            self.findings.retain(|finding| finding.action() == Action::Deny);
            // The caller of a gate may be anybody, and may not learn the names or the number of other objects.
            let tells_of_others = |it: &&mut Finding| request.gvk.is_crd() && harm_of(it.rule) == Harm::ErasesStored;
            for finding in self.findings.iter_mut().filter(tells_of_others) {
                finding.message = "stored objects may be lost with this CRD.".into();
            }
            return self;
        }
        if self.patch.is_empty() {
            return Self::default();
        }
        let Some(unrepaired) = self.findings.into_iter().next() else {
            let mut findings =
                config.policy.check_incident(&Incident::UnpatchedCrd, &request.subject(), &Bundle::default());
            return findings.pop().map(|reason| Self::postponed(reason, RETRY_SOON)).unwrap_or_default();
        };
        let message = "this write needs a patch, but the call to /mutate has failed.".into();
        let hint = "If this keeps happening, look at prunesafe's pods.".into();
        // The failure is ours and is temporary, so do not offer the writer a way to accept the loss.
        let decision = unrepaired.decision.not_acceptable();
        Self::postponed(Finding { path: String::new(), message, hint, decision, ..unrepaired }, RETRY_SOON)
    }

    /// The findings whose data this write loses. The caller must check for a dry run, which loses nothing.
    pub fn losses(&self) -> impl Iterator<Item = &Finding> {
        let is_admitted = self.decision() != Some(Action::Deny);
        self.findings.iter().filter(move |it| is_admitted && it.loses_data && it.action() != Action::Patch)
    }

    /// The strongest action. `None` for a clean write.
    pub fn decision(&self) -> Option<Action> {
        self.findings.iter().map(Finding::action).max()
    }
}

/// Where the webhook runs: alone with CRD files, or with a cluster.
pub trait Setting: Send + Sync {
    fn caller(&self) -> Caller;

    /// The CRD from memory.
    fn cached_crd(&self, group: &str, plural: &str) -> Option<Arc<Crd>>;

    /// Checks a request. May block while it asks the cluster.
    fn admit(&self, call: &Call, request: &Request<'_>, config: &Config) -> Verdict;

    /// Announces the verdict to the people who watch the object. Never blocks.
    fn announce(&self, _: &Request<'_>, _: &Verdict, _occurrences: usize) {}

    /// Withdraws the announcement, because the object's deployer has now written the object without a finding. Never
    /// blocks.
    fn announce_fixed(&self, _: &Request<'_>) {}

    /// Announces that the writer keeps creating the object, and what to do about it. Never blocks.
    fn announce_recreation(&self, _: &Request<'_>, _advice: &str, _occurrences: usize) {}
}

impl Setting for Bundle {
    fn caller(&self) -> Caller {
        Caller::Hand
    }

    fn cached_crd(&self, group: &str, plural: &str) -> Option<Arc<Crd>> {
        self.catalog.by_resource(group, plural).cloned()
    }

    fn admit(&self, call: &Call, request: &Request<'_>, config: &Config) -> Verdict {
        admit(call, request, config, self)
    }
}

/// Checks one request in one phase.
pub fn admit(call: &Call, request: &Request<'_>, config: &Config, lookup: &dyn Lookup) -> Verdict {
    let mut verdict = match call.phase {
        _ if !request.is_write() && !request.write.is_deletion => return Verdict::default(),
        Phase::Mutate => mutate(request, config, lookup),
        Phase::Validate => validate(call, request, config, lookup),
    };
    if let Some(index) = verdict.findings.iter().position(|finding| finding.decision.asks_to_retry()) {
        let is_denied_for_good =
            verdict.findings.iter().any(|it| it.action() == Action::Deny && !it.decision.asks_to_retry());
        if !is_denied_for_good {
            return Verdict::postponed(verdict.findings.swap_remove(index), RETRY_SOON);
        }
        verdict.findings.retain(|finding| !finding.decision.asks_to_retry());
    }
    let is_admitted_with_findings = verdict.decision().is_some_and(|decision| decision != Action::Deny);
    if is_admitted_with_findings && request.write.old.is_some() {
        let crd = lookup.crd(request.gvk.group, request.gvk.kind);
        let has_status = crd.is_some_and(|crd| crd.version(request.gvk.version).is_some_and(|it| it.has_status));
        verdict.effect = Effect::of(request, &verdict, has_status);
    }
    if verdict.findings.len() > MAX_FINDINGS {
        // Sort the most important findings first, so that the pacer still sees a missed repair after the cut.
        verdict.findings.sort_by_key(|finding| {
            std::cmp::Reverse((finding.action(), finding.has_vital_repair(), finding.loses_data))
        });
        verdict.omitted = verdict.findings.drain(MAX_FINDINGS..).len();
    }
    let mut names_left = AffectedObjects::MAX_IN_RECORD;
    for finding in &mut verdict.findings {
        // A refused write names no affected objects: they have lost nothing, and the write may be repeated many times.
        let named = if finding.action() == Action::Deny { 0 } else { names_left.min(finding.affected.named.len()) };
        finding.affected.unnamed += finding.affected.named.drain(named..).len();
        names_left -= named;
    }
    verdict
}

/// Makes the denials that cannot wait for `/validate`. If there are none, patches the object: applies the repairs, and
/// opens a CRD for interception.
fn mutate(request: &Request<'_>, config: &Config, lookup: &dyn Lookup) -> Verdict {
    let subject = request.subject();
    let crd = lookup.crd(request.gvk.group, request.gvk.kind);
    if request.write.caller == Caller::ApiServer {
        let is_intercepted = config.guards(request.gvk.group, crd.as_deref());
        let findings = early_denials(&subject, is_intercepted, &config.policy, lookup);
        if !findings.is_empty() {
            return Verdict { findings, ..Verdict::default() };
        }
    }
    if request.write.is_deletion {
        return Verdict::default();
    }
    let mut findings = config.policy.repairs(&subject, lookup);
    if findings.iter().any(|finding| finding.decision.asks_to_retry()) {
        return Verdict { findings, ..Verdict::default() };
    }
    let mut patch = repair::combine(&mut findings, request.object);
    if findings.iter().any(Finding::stores_field) {
        patch.extend(crd.and_then(|crd| move_to_complete_version(request.object, &crd)));
    }
    if request.gvk.is_crd() && request.write.field_manager != intercept::FIELD_MANAGER {
        let repaired = if patch.is_empty() { None } else { patch::applied(request.object, &patch) };
        let repaired = repaired.as_deref().and_then(|text| Json::parse(text).ok());
        let crd = repaired.as_ref().unwrap_or(request.object);
        patch.extend(kept::annotate(crd));
        if config.intercepts(crd["spec"]["group"].text()) {
            patch.extend(intercept::open_if_valid(crd));
        }
    }
    Verdict { findings, patch, ..Verdict::default() }
}

/// The denials that `/validate` would be too late for.
fn early_denials(subject: &Subject<'_>, is_intercepted: bool, policy: &Policy, lookup: &dyn Lookup) -> Vec<Finding> {
    let is_early = |active: &ActiveRule| {
        active.mode >= Mode::Patch && active.rule.denies_early(subject, active.mode, is_intercepted)
    };
    if !policy.rules.iter().any(is_early) {
        return Vec::new();
    }
    let mut findings = policy.check_with(subject, lookup, &is_early);
    findings.retain(|finding| finding.action() == Action::Deny);
    findings
}

/// Runs every rule on the object as it would be stored.
fn validate(call: &Call, request: &Request<'_>, config: &Config, lookup: &dyn Lookup) -> Verdict {
    let subject = request.subject();
    let mut findings = config.policy.check(&subject, lookup);
    let mut expected_deletions = Vec::new();
    if config.checks_helm_releases {
        let checked = release::check(&subject, &config.policy, lookup, &|| call.is_over(config));
        findings.extend(checked.findings);
        expected_deletions = checked.expected_deletions;
    }
    // In a cluster, /mutate has already been called, so a repair that is still needed was missed. Without a cluster no
    // patch is applied between the two calls, so only /mutate reports the repair.
    findings.retain(|finding| finding.action() != Action::Patch || request.write.caller == Caller::ApiServer);
    for finding in &mut findings {
        config.policy.decide_without_repair(&subject, finding);
    }
    Verdict { findings, expected_deletions, ..Verdict::default() }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::testing::with_verdict;
    use super::*;
    use crate::engine::Problem;
    use crate::json::{Path, patch};
    use crate::rules::testing::{World, widget_crd};

    #[test]
    fn a_gate_holds_back_an_unpatched_crd_whatever_the_modes() {
        for mode in ["deny", "warn", "off"] {
            let world = World::new(&json!({"rules": {"unknown-field": {"mode": mode}}}).to_string());
            let verdict = with_verdict(Phase::Mutate, &world, &Value::Null, &widget_crd(), |request, verdict| {
                Verdict { patch: vec![patch::add(&Path::of(&["a"]), 1)], ..verdict }.at_gate(request, &world.config)
            });
            assert_eq!(verdict.retry_after, Some(RETRY_SOON), "{mode}");
            assert!(verdict.findings[0].message.contains("the call to /mutate has failed"));
        }
    }

    #[test]
    fn a_gate_tells_no_count_of_stored_objects() {
        let world = World::new("");
        with_verdict(Phase::Validate, &world, &Value::Null, &widget_crd(), |request, _| {
            let problem = Problem::new(&Path::default(), "Only 7 objects could be checked.".into(), "");
            let finding = Finding::warning("crd-drops-field", &request.subject(), problem);
            let verdict = Verdict::refused(finding).at_gate(request, &world.config);
            assert_eq!(verdict.findings[0].message, "stored objects may be lost with this CRD.");
        });
    }
}
