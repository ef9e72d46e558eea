//! Derives the webhook entries from the configuration and the installed CRDs.
//!
//! There are up to three. No write matches two of them, so none is judged twice.
//!
//! | entry | selects |
//! | --- | --- |
//! | the first | built-in kinds, and writes that meet a condition |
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

    let mut interests = match phase {
        Phase::Mutate => config.policy.mutating_interests(installed),
        Phase::Validate => config.policy.interests(installed),
    };
    if phase == Phase::Validate && config.judges_helm_releases {
        interests.extend(release::interests());
    }
    interests.retain(|interest| !intercepted.contains(&interest.group));
    let (conditional, by_kind): (Vec<_>, Vec<_>) =
        interests.into_iter().partition(|interest| interest.condition.is_some() || builtin::is_group(&interest.group));

    let entry = Entry { phase, config, addresses };
    let all_fail_closed = config.registration.failure_policy == Some(FailurePolicy::Fail);
    let mut webhooks = Vec::new();
    if !conditional.is_empty() {
        let mut conditions = vec![condition("a-rule-can-act", any_of(&conditional))];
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

/// The interests, with each wildcard group replaced by the installed groups and the built-in kinds.
fn in_named_groups(interests: &[Interest], catalog: &Catalog) -> Vec<Interest> {
    let groups: BTreeSet<_> = catalog.iter().map(|crd| &crd.group).collect();
    let mut named = Vec::new();
    for interest in interests {
        if interest.group == "*" {
            named.extend(groups.iter().map(|&group| Interest { group: group.clone(), ..interest.clone() }));
            named.extend(builtin::watched().map(|kind| Interest::new(kind.gvk.group, kind.plural)));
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
            timeout_seconds: Some(self.config.registration.timeout_seconds.into()),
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
    let names: BTreeSet<_> = config.policy.exempt_namespaces.patterns().iter().filter(|it| is_dns_label(it)).collect();
    let not_exempt = (!names.is_empty()).then(|| LabelSelectorRequirement {
        key: "kubernetes.io/metadata.name".into(),
        operator: "NotIn".into(),
        values: Some(names.into_iter().cloned().collect()),
    });
    LabelSelector { match_expressions: not_exempt.map(|it| vec![it]), match_labels: None }
}
