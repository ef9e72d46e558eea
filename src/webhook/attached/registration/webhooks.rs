//! Derives the webhook entries from the configuration and the installed CRDs.
//!
//! No write matches two of these entries, so none is checked twice.
//!
//! | entry | selects |
//! | --- | --- |
//! | the first, and one for each other [class](super::classes) | creates and updates that meet a condition |
//! | `-node-lease` | what the first selects, in the namespace where every kubelet renews its Lease |
//! | `-slow`, `-slow-crd` | Helm releases and CRDs, which take long to check, if `/mutate` does not get the write |
//! | `-by-group` | status writes, scale writes and deletions of custom resources that meet a condition |
//! | `-intercepted` | everything in intercepted groups |
//! | `-uninstall` | the deletion of prunesafe's own objects, while it intercepts a group |
//!
//! No rule names a version, so no update of a CRD has to wait for the registration. `-by-group` names the API groups of
//! the installed CRDs. With a wildcard instead, the API server would evaluate a condition for every status write of a
//! Pod. The entries for `/mutate` name the groups for updates too. So for a moment, `/mutate` misses the updates in a
//! new group. `/validate` then refuses an update that needed a repair.
//!
//! All of these entries fail open. An entry whose writes must fail closed is followed by its
//! [gate](crate::webhook::keys). By default, only the writes that could destroy stored data have gates: `-erasure` and
//! `-deletion`.

use std::collections::BTreeSet;

use k8s_openapi::api::admissionregistration::v1::{MatchCondition, RuleWithOperations, WebhookClientConfig};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};

use super::classes::{self, Class, Members};
use super::configuration::Webhook;
use super::gates::{self, Gate};
use super::selection::{Target, all_of, any_condition_of, any_of, only_in_namespaces, rules};
use crate::cluster::api::CRDS;
use crate::config::{Config, FailurePolicy};
use crate::engine::{Installed, Interest, Operations, cel};
use crate::release;
use crate::schema::intercept::FIELD_MANAGER;
use crate::schema::{Catalog, builtin};
use crate::text::is_dns_label;
use crate::webhook::admission::Phase;
use crate::webhook::attached::interception::uninstall;

pub const BY_GROUP: &str = "-by-group";
/// The namespace that has a Lease for each Node. Renewals of those Leases are the most frequent write in a large
/// cluster.
const NODE_LEASES: &str = "kube-node-lease";

/// The server that the API server is to call.
pub struct Callee<'a> {
    pub keyed: WebhookClientConfig,
    pub gate: WebhookClientConfig,
    /// What the chart's objects are named after.
    pub name: &'a str,
    /// In a cluster, CEL that holds for as long as prunesafe is installed.
    pub is_installed: Option<&'a str>,
    /// Whether the server has finished its first list of the CRDs. Until then it cannot name their groups.
    pub has_listed_crds: bool,
}

/// The entries of one of the two webhook configurations.
pub fn derive(phase: Phase, config: &Config, installed: &Installed<'_>, callee: &Callee<'_>) -> Vec<Webhook> {
    let catalog = installed.crds;
    let guarded_crds = catalog.iter().filter(|crd| config.guards(&crd.group, Some(crd)));
    let intercepted =
        config.intercepted_groups.iter().chain(guarded_crds.map(|crd| &crd.group)).map(String::as_str).collect();
    let timeouts = config.registration.timeouts();
    let timeout = if phase == Phase::Mutate { timeouts.mutate } else { timeouts.validate };
    let entries = Entries {
        phase,
        config,
        catalog,
        intercepted: &intercepted,
        callee,
        timeout,
        named: Named::Never,
        spared: &[],
        selector: None,
        namespaces: Namespaces::All,
    };
    let by_policy = (config.registration.failure_policy == Some(FailurePolicy::Fail)).then_some(Gate::OfPolicy);

    let mutating = config.policy.mutating_interests(installed);
    let (mut interests, mut slow) = (mutating.clone(), Vec::new());
    if phase == Phase::Validate {
        interests = config.policy.interests(installed);
        slow.push(("-slow-crd", None, interests.iter().filter(|it| it.resource == CRDS.plural).cloned().collect()));
        if config.checks_helm_releases {
            interests.extend(release::interests());
            slow.push(("-slow", Some(classes::having(release::STATUS_LABEL)), Vec::from(release::interests())));
        }
    }
    interests.retain(|interest| !intercepted.contains(&*interest.group));
    let (by_group, main): (Vec<_>, Vec<_>) = interests.into_iter().partition(needs_named_groups);

    let (mut webhooks, mut exclusions) = (Vec::new(), Vec::new());
    if !intercepted.is_empty() {
        exclusions.push(format!("!(request.resource.group in {})", cel(&intercepted)));
    }
    for (suffix, selector, slow) in slow.iter().filter(|_| timeouts.validate_alone != timeout) {
        let is_slow = is_slow_alone(slow, &mutating);
        let entries = Entries { timeout: timeouts.validate_alone, selector: selector.as_ref(), ..entries };
        webhooks.extend(entries.with_gate(suffix, slow, &is_slow, by_policy));
        exclusions.push(format!("!({is_slow})"));
    }
    for class in entries.classes_of(&main) {
        webhooks.extend(entries.of_class(&class, &main, &exclusions, by_policy));
    }
    let by_name = Entries { named: Named::Always, ..entries };
    webhooks.extend(by_name.with_gate(BY_GROUP, &by_group, &any_of(&by_group), by_policy));
    let all_intercepted = intercepted_interests(phase, config, &intercepted);
    webhooks.extend(entries.with_gate("-intercepted", &all_intercepted, &any_of(&all_intercepted), Some(Gate::OfData)));

    // A gate here sees the object as it would be stored, so it also notices a call to `/mutate` that has failed.
    if phase == Phase::Validate && config.registration.failure_policy.is_none() {
        let destructive = config.policy.destructive_interests(installed).into_iter();
        let (deletions, updates): (Vec<_>, Vec<_>) = destructive.partition(|it| it.operations == Operations::Delete);
        for (suffix, writes) in [("-erasure", updates), ("-deletion", deletions)] {
            webhooks.extend(entries.gate(suffix, by_name.rules(&writes), any_condition_of(&writes), Gate::OfData));
        }
    }
    if phase == Phase::Validate && callee.is_installed.is_some() && !intercepted.is_empty() {
        webhooks.extend(entries.uninstall());
    }
    webhooks
}

/// Whether a wildcard rule for this interest would match too many writes of built-in kinds.
fn needs_named_groups(interest: &Interest) -> bool {
    interest.is_custom_only && (!interest.subresource.is_empty() || interest.operations == Operations::Delete)
}

/// CEL that holds for a write that is slow to check, and that the API server does not send to `/mutate`.
fn is_slow_alone(slow: &[Interest], mutating: &[Interest]) -> String {
    let mut mutating = mutating.to_vec();
    // No slow write is to a custom resource. The CEL for custom resources may be too long to appear twice in one condition.
    mutating.retain(|it| !it.is_custom_only);
    mutating.retain(|it| it.resource == "*" || slow.iter().any(|slow| slow.resource == it.resource));
    format!("({}) && !({})", any_of(slow), any_of(&mutating))
}

fn intercepted_interests(phase: Phase, config: &Config, groups: &BTreeSet<&str>) -> Vec<Interest> {
    let all_of =
        |group: &&str| ["", "status", "scale"].map(|subresource| Interest::new(group, "*").through(subresource));
    let mut interests: Vec<_> = groups.iter().flat_map(all_of).collect();
    if phase == Phase::Mutate && !config.intercepted_groups.is_empty() {
        let is_to_be_opened =
            format!("has(object.spec.group) && object.spec.group in {}", cel(&config.intercepted_groups));
        interests.push(Interest::new(CRDS.group, CRDS.plural).when(is_to_be_opened));
    }
    interests
}

/// For which writes the rules name the installed API groups in place of a wildcard.
#[derive(Clone, Copy, PartialEq)]
enum Named {
    Never,
    /// A resource may be created within milliseconds of its new CRD, so creates keep the wildcard.
    ForUpdates,
    Always,
}

/// Which namespaces an entry selects, apart from the exempt namespaces.
#[derive(Clone, Copy, PartialEq)]
enum Namespaces {
    All,
    OfNodeLeases,
    Others,
}

/// What some entries of one configuration have in common.
#[derive(Clone, Copy)]
struct Entries<'a> {
    phase: Phase,
    config: &'a Config,
    catalog: &'a Catalog,
    intercepted: &'a BTreeSet<&'a str>,
    callee: &'a Callee<'a>,
    /// In seconds.
    timeout: u8,
    named: Named,
    /// The built-in resources to leave out when the rules list resources by name.
    spared: &'a [&'a str],
    selector: Option<&'a LabelSelector>,
    namespaces: Namespaces,
}

impl Entries<'_> {
    /// The classes into which these writes are sorted.
    fn classes_of(&self, writes: &[Interest]) -> Vec<Class> {
        let wants_every_kind = writes.iter().any(|it| it.group == "*" && !it.is_custom_only);
        if !wants_every_kind || !self.callee.has_listed_crds {
            return vec![classes::everything()];
        }
        // `/validate` also needs applied objects that have none of the labels, so a class for each label would save no
        // work there.
        let labels = writes.iter().filter(|_| self.phase == Phase::Mutate).flat_map(|it| &it.labels);
        classes::by_labels(&labels.map(String::as_str).collect())
    }

    /// Builds the entry, and perhaps the gate, for the writes of one class.
    fn of_class(&self, class: &Class, writes: &[Interest], exclusions: &[String], gate: Option<Gate>) -> Vec<Webhook> {
        let mut entries = Entries { selector: class.selector.as_ref(), ..*self };
        let mut writes = writes.to_vec();
        match (class.members, self.phase) {
            (Members::Generated(spared), Phase::Validate) => {
                (entries.named, entries.spared) = (Named::ForUpdates, spared)
            }
            (Members::Generated(spared), Phase::Mutate) => (entries.named, entries.spared) = (Named::Always, spared),
            (Members::Rest, Phase::Mutate) if self.callee.has_listed_crds => {
                entries.named = Named::ForUpdates;
                writes.retain(|it| it.labels.is_empty() || class.selector.is_none());
            }
            (Members::Labelled | Members::Rest, _) => {}
        }
        // The first term is false for most writes, and then the others are not evaluated.
        let terms = [&[any_of(&writes)], exclusions, std::slice::from_ref(&class.condition)].concat();
        let condition = all_of(terms);
        let has_wildcard_updates = self.config.registration.wildcard_rules && entries.named == Named::Never;
        if class.members != Members::Rest || class.selector.is_none() || !has_wildcard_updates {
            return entries.with_gate(&class.suffix, &writes, &condition, gate);
        }
        // A wildcard cannot leave out Leases, so the namespace of the Nodes' Leases gets rules that name their resources.
        let others = Entries { namespaces: Namespaces::Others, ..entries };
        let leases = Entries { namespaces: Namespaces::OfNodeLeases, named: Named::ForUpdates, ..entries };
        [(others, ""), (leases, "-node-lease")]
            .map(|(it, suffix)| it.with_gate(suffix, &writes, &condition, gate))
            .concat()
    }

    /// Builds an entry and, if it must fail closed, its gate. Returns nothing if there are no writes to select.
    fn with_gate(&self, suffix: &str, writes: &[Interest], condition: &str, gate: Option<Gate>) -> Vec<Webhook> {
        let mut held = writes.to_vec();
        // Deletions of custom resources get no gate here. The garbage collector must be able to finish, and a gate
        // cannot tell which version the garbage collector has to use.
        held.retain(|it| !it.is_custom_only || it.operations != Operations::Delete);
        let gate = gate.and_then(|gate| self.gate(suffix, self.rules(&held), condition.into(), gate));
        self.keyed(suffix, self.rules(writes), condition.into()).into_iter().chain(gate).collect()
    }

    /// The rules for these interests.
    fn rules(&self, interests: &[Interest]) -> Vec<RuleWithOperations> {
        let named = if self.config.registration.wildcard_rules { self.named } else { Named::Always };
        let mut targets = Vec::new();
        for interest in interests {
            let own = |operations| Target { operations, ..Target::of(interest) };
            match (named, interest.operations) {
                _ if interest.group != "*" => targets.push(Target::of(interest)),
                (Named::Never, _) | (Named::ForUpdates, Operations::Create) => targets.push(Target::of(interest)),
                (Named::ForUpdates, Operations::Both) => {
                    targets.push(own(Operations::Create));
                    targets.extend(self.installed_resources(interest, Operations::Update));
                }
                (_, operations) => targets.extend(self.installed_resources(interest, operations)),
            }
        }
        if self.namespaces == Namespaces::OfNodeLeases { only_in_namespaces(rules(targets)) } else { rules(targets) }
    }

    /// What the interest's wildcard stands for in this cluster.
    fn installed_resources<'a>(&'a self, interest: &'a Interest, operations: Operations) -> Vec<Target<'a>> {
        // GKE Autopilot refuses a webhook for these resources, and therefore also refuses any wildcard rule.
        const GUARDED: [&str; 2] = ["persistentvolumes", "certificatesigningrequests"];
        let has_wildcards = self.config.registration.wildcard_rules;
        let crds = self.catalog.iter_with_unaccepted();
        let custom = crds
            .filter(|crd| !self.intercepted.contains(&*crd.group) && !builtin::is_group(&crd.group))
            .map(|crd| (&*crd.group, if has_wildcards { "*" } else { &*crd.plural }));
        let built_in = builtin::watched()
            .filter(|kind| !interest.is_custom_only && !self.spared.contains(&kind.plural))
            .filter(|kind| has_wildcards || !GUARDED.contains(&kind.plural))
            .map(|kind| (kind.gvk.group, kind.plural));
        let subresource = interest.subresource;
        custom.chain(built_in).map(|(group, resource)| Target { group, resource, subresource, operations }).collect()
    }

    fn gate(&self, suffix: &str, rules: Vec<RuleWithOperations>, condition: String, gate: Gate) -> Option<Webhook> {
        let condition = gates::condition(condition, gate, self.callee.name, self.callee.is_installed);
        Some(Webhook {
            client_config: self.callee.gate.clone(),
            failure_policy: Some("Fail".into()),
            ..self.keyed(&format!("{suffix}-gate"), rules, condition)?
        })
    }

    /// The `-uninstall` entry. Unlike the other entries, it also selects objects in our own namespace.
    fn uninstall(&self) -> Option<Webhook> {
        let interests = uninstall::interests();
        let own = [(uninstall::OWN_LABEL.to_owned(), self.callee.name.to_owned())];
        Some(Webhook {
            namespace_selector: None,
            object_selector: Some(LabelSelector { match_labels: Some(own.into()), match_expressions: None }),
            timeout_seconds: Some(uninstall::TIMEOUT_SECONDS),
            ..self.keyed("-uninstall", self.rules(&interests), "true".into())?
        })
    }

    fn keyed(&self, suffix: &str, rules: Vec<RuleWithOperations>, condition: String) -> Option<Webhook> {
        if rules.is_empty() {
            return None;
        }
        // The API server cannot finish starting until it has written its own RBAC objects.
        let is_foreign = format!(
            "!(has(request.userInfo.username) && request.userInfo.username == 'system:apiserver') \
             && !(has(request.options.fieldManager) && request.options.fieldManager == {})",
            cel(FIELD_MANAGER)
        );
        // Use a single condition. The API server evaluates every condition of an entry, but within one condition CEL
        // stops at the first false term.
        let condition =
            MatchCondition { name: "a-rule-can-act".into(), expression: all_of(vec![condition, is_foreign]) };
        Some(Webhook {
            name: format!("{}{suffix}.prunesafe.dev", self.phase.name()),
            client_config: self.callee.keyed.clone(),
            rules: Some(rules),
            match_policy: Some("Exact".into()),
            match_conditions: Some(vec![condition]),
            namespace_selector: Some(namespace_selector(self.config, self.namespaces)),
            object_selector: self.selector.cloned(),
            failure_policy: Some("Ignore".into()),
            timeout_seconds: Some(self.timeout.into()),
            side_effects: "NoneOnDryRun".into(),
            admission_review_versions: vec!["v1".into()],
            // Another webhook may add a label after us.
            reinvocation_policy: (self.phase == Phase::Mutate).then(|| "IfNeeded".into()),
        })
    }
}

/// Leaves out the exempt namespaces that are given by a plain name. Selectors have no globs, so exemptions with a glob
/// are applied only after the API server has called us.
fn namespace_selector(config: &Config, selected: Namespaces) -> LabelSelector {
    let exempt = config.policy.exempt_namespaces.patterns().map(String::as_str).filter(|it| is_dns_label(it));
    let left_out: BTreeSet<_> = exempt.chain((selected == Namespaces::Others).then_some(NODE_LEASES)).collect();
    let only = BTreeSet::from_iter((selected == Namespaces::OfNodeLeases).then_some(NODE_LEASES));
    let lists = [("NotIn", left_out), ("In", only)].into_iter().filter(|(_, names)| !names.is_empty());
    let requirements = lists.map(|(operator, names)| LabelSelectorRequirement {
        key: "kubernetes.io/metadata.name".into(),
        operator: operator.into(),
        values: Some(names.into_iter().map(String::from).collect()),
    });
    LabelSelector {
        match_expressions: Some(requirements.collect::<Vec<_>>()).filter(|it| !it.is_empty()),
        match_labels: None,
    }
}
