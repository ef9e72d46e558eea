//! Derives the webhook entries from the configuration and the installed CRDs.
//!
//! There are up to four. No write matches two of them, so none is judged twice.
//!
//! | entry | selects |
//! | --- | --- |
//! | the first | built-in kinds, and writes that meet a condition |
//! | `-slow` | Helm releases and CRDs, which take long to judge, unless `/mutate` has had a share of their time |
//! | `-by-kind` | custom kinds by their rules alone, as one CEL expression could not name thousands |
//! | `-intercepted` | everything in intercepted groups |
//!
//! All of these fail open. One that is to fail closed is followed by its [gate](crate::webhook::keys), and by default there is
//! one gate for the writes that could erase a field.

use std::collections::BTreeSet;

use k8s_openapi::api::admissionregistration::v1::{MatchCondition, WebhookClientConfig};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};

use super::configuration::Webhook;
use super::selection::{any_condition_of, any_of, rules};
use crate::cluster::api::CRDS;
use crate::config::{Config, FailurePolicy};
use crate::engine::{Installed, Interest, cel};
use crate::release;
use crate::schema::intercept::FIELD_MANAGER;
use crate::schema::{Catalog, builtin};
use crate::text::is_dns_label;
use crate::webhook::admission::Phase;

/// Where the API server is to call.
pub struct Addresses {
    pub keyed: WebhookClientConfig,
    pub gate: WebhookClientConfig,
}

/// The entries of one of the two webhook configurations.
pub fn derive(phase: Phase, config: &Config, installed: &Installed<'_>, addresses: &Addresses) -> Vec<Webhook> {
    let catalog = installed.crds;
    let guarded_crds = catalog.iter().filter(|crd| config.guards(&crd.group, Some(crd)));
    let intercepted: BTreeSet<_> = config.intercepted_groups.iter().chain(guarded_crds.map(|crd| &crd.group)).collect();

    let sorted = |mut interests: Vec<Interest>| -> (Vec<_>, Vec<_>) {
        interests.retain(|interest| !intercepted.contains(&interest.group));
        interests.into_iter().partition(|interest| interest.condition.is_some() || builtin::is_group(&interest.group))
    };
    let (mutating, timeouts) = (sorted(config.policy.mutating_interests(installed)), config.registration.timeouts());
    let ((conditional, by_kind), timeout, slow) = match phase {
        Phase::Mutate => (mutating.clone(), timeouts.mutate, Vec::new()),
        Phase::Validate => {
            let mut interests = config.policy.interests(installed);
            let mut slow: Vec<_> = interests.iter().filter(|it| it.resource == CRDS.plural).cloned().collect();
            if config.judges_helm_releases {
                interests.extend(release::interests());
                slow.extend(release::interests());
            }
            (sorted(interests), timeouts.validate, slow)
        }
    };

    let entry = Entry { phase, config, addresses, timeout };
    let all_fail_closed = config.registration.failure_policy == Some(FailurePolicy::Fail);
    let mut webhooks = Vec::new();
    let is_slow = (!slow.is_empty() && timeouts.validate_alone != timeout).then(|| is_slow_alone(&slow, &mutating.0));
    if let Some(is_slow) = &is_slow {
        let (entry, conditions) =
            (Entry { timeout: timeouts.validate_alone, ..entry }, vec![condition("takes-long", is_slow.clone())]);
        webhooks.extend(entry.build("-slow", &slow, all_fail_closed, conditions));
    }
    if !conditional.is_empty() {
        let not_slow = is_slow.map(|it| format!(" && !({it})")).unwrap_or_default();
        let mut conditions = vec![condition("a-rule-can-act", format!("({}){not_slow}", any_of(&conditional)))];
        if !intercepted.is_empty() {
            conditions
                .push(condition("not-intercepted", format!("!(request.resource.group in {})", cel(&intercepted))));
        }
        let named =
            if config.registration.wildcard_rules { &conditional } else { &in_named_groups(&conditional, catalog) };
        webhooks.extend(entry.build("", named, all_fail_closed, conditions));
    }
    // The first entry's rules match no subresource.
    let not_in_first = format!("has(request.subResource) && request.subResource != '' || !({})", any_of(&conditional));
    let conditions =
        if conditional.is_empty() { Vec::new() } else { vec![condition("not-sent-already", not_in_first)] };
    webhooks.extend(entry.build("-by-kind", &by_kind, all_fail_closed, conditions));

    let fail_closed = intercepted_interests(phase, config, &intercepted);
    let conditions = vec![condition("a-rule-can-act", any_of(&fail_closed))];
    webhooks.extend(entry.build("-intercepted", &fail_closed, true, conditions));

    // A gate here sees the object as it would be stored, so it also notices a call to `/mutate` that has failed.
    if phase == Phase::Validate && config.registration.failure_policy.is_none() {
        let mut destructive = config.policy.destructive_interests(installed);
        destructive.retain(|interest| !intercepted.contains(&interest.group));
        let conditions = vec![condition("could-erase-a-field", any_condition_of(&destructive))];
        webhooks.extend(entry.gate("-erasure", &destructive, conditions));
    }
    webhooks
}

/// CEL that holds for a slow write that `/mutate` is not sent.
fn is_slow_alone(slow: &[Interest], mutating: &[Interest]) -> String {
    let mut mutating = mutating.to_vec();
    // No slow write is of a custom resource. What selects those may be too long to stand twice in one condition.
    mutating.retain(|it| !it.is_custom_only);
    mutating.retain(|it| it.resource == "*" || slow.iter().any(|slow| slow.resource == it.resource));
    let unmutated =
        if mutating.is_empty() { String::new() } else { format!(" && (object == null || !({}))", any_of(&mutating)) };
    format!("({}){unmutated}", any_of(slow))
}

/// The interests, with each wildcard replaced by the installed CRDs and the built-in kinds.
fn in_named_groups(interests: &[Interest], catalog: &Catalog) -> Vec<Interest> {
    // GKE Autopilot refuses a webhook for these, and so any wildcard.
    const GUARDED: [&str; 2] = ["persistentvolumes", "certificatesigningrequests"];
    let mut named = Vec::new();
    for interest in interests {
        if interest.group == "*" {
            named.extend(catalog.iter().map(|crd| Interest::in_kind(crd)));
            let built_in = builtin::watched().filter(|kind| !GUARDED.contains(&kind.plural));
            named.extend(built_in.map(|kind| Interest::new(kind.gvk.group, kind.plural)));
        } else {
            named.push(interest.clone());
        }
    }
    named
}

fn intercepted_interests(phase: Phase, config: &Config, groups: &BTreeSet<&String>) -> Vec<Interest> {
    let all_of = |group: &&String| Interest { subresources: vec!["status", "scale"], ..Interest::new(group, "*") };
    let mut interests: Vec<_> = groups.iter().map(all_of).collect();
    if phase == Phase::Mutate && !config.intercepted_groups.is_empty() {
        let is_to_be_opened =
            format!("has(object.spec.group) && object.spec.group in {}", cel(&config.intercepted_groups));
        interests.push(Interest::new(CRDS.group, CRDS.plural).when(is_to_be_opened));
    }
    interests
}

/// What the entries of one configuration have in common.
struct Entry<'a> {
    phase: Phase,
    config: &'a Config,
    addresses: &'a Addresses,
    /// In seconds.
    timeout: u8,
}

impl Entry<'_> {
    /// Builds an entry and, if it is to fail closed, its gate. There is neither if there is nothing to select.
    fn build(&self, suffix: &str, writes: &[Interest], is_gated: bool, when: Vec<MatchCondition>) -> Vec<Webhook> {
        let gate = if is_gated { self.gate(suffix, writes, when.clone()) } else { None };
        self.keyed(suffix, writes, when).into_iter().chain(gate).collect()
    }

    fn gate(&self, suffix: &str, interests: &[Interest], mut conditions: Vec<MatchCondition>) -> Option<Webhook> {
        let unless = |name, exception: &str| condition(name, format!("object == null || !({exception})"));
        conditions.push(unless("not-being-deleted", "has(object.metadata.deletionTimestamp)"));
        if interests.iter().any(|interest| interest.resource == "secrets") {
            conditions.push(unless("not-helms-way-back", &release::is_retreat_in_cel()));
        }
        Some(Webhook {
            client_config: self.addresses.gate.clone(),
            failure_policy: Some("Fail".into()),
            ..self.keyed(&format!("{suffix}-gate"), interests, conditions)?
        })
    }

    fn keyed(&self, suffix: &str, interests: &[Interest], mut conditions: Vec<MatchCondition>) -> Option<Webhook> {
        if interests.is_empty() {
            return None;
        }
        // The API server cannot finish starting until it has written its own RBAC objects.
        let is_foreign = format!(
            "!(has(request.userInfo.username) && request.userInfo.username == 'system:apiserver') \
             && !(has(request.options.fieldManager) && request.options.fieldManager == {})",
            cel(FIELD_MANAGER)
        );
        conditions.push(condition("not-our-own-or-the-api-servers", is_foreign));
        Some(Webhook {
            name: format!("{}{suffix}.prunesafe.dev", self.phase.name()),
            client_config: self.addresses.keyed.clone(),
            rules: Some(rules(interests)),
            match_policy: Some("Exact".into()),
            match_conditions: Some(conditions),
            namespace_selector: Some(namespace_selector(self.config)),
            object_selector: None,
            failure_policy: Some("Ignore".into()),
            timeout_seconds: Some(self.timeout.into()),
            side_effects: "NoneOnDryRun".into(),
            admission_review_versions: vec!["v1".into()],
            // Another webhook may add a label after us.
            reinvocation_policy: (self.phase == Phase::Mutate).then(|| "IfNeeded".into()),
        })
    }
}

fn condition(name: &str, expression: String) -> MatchCondition {
    MatchCondition { name: name.into(), expression }
}

/// Selects the namespaces that are not exempt by a plain name. Selectors have no globs, so those exemptions are
/// applied after the call.
fn namespace_selector(config: &Config) -> LabelSelector {
    let names: BTreeSet<_> = config.policy.exempt_namespaces.patterns().filter(|it| is_dns_label(it)).collect();
    let not_exempt = (!names.is_empty()).then(|| LabelSelectorRequirement {
        key: "kubernetes.io/metadata.name".into(),
        operator: "NotIn".into(),
        values: Some(names.into_iter().cloned().collect()),
    });
    LabelSelector { match_expressions: not_exempt.map(|it| vec![it]), match_labels: None }
}
