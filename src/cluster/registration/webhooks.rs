//! Derives the webhook entries from the configuration and the installed CRDs.
//!
//! No write matches two entries of one configuration, so none is judged twice.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::admission::{FIELD_MANAGER, Phase, helm};
use crate::cluster::api::CRDS;
use crate::config::{Config, FailurePolicy};
use crate::rules::{Interest, Mode, cel};
use crate::schema::Catalog;

pub fn webhooks(phase: Phase, config: &Config, catalog: &Catalog, client_config: &Value) -> Vec<Value> {
    // An open CRD stores whatever it is sent, so it stays guarded until it is closed again.
    let opened = catalog.iter().filter(|crd| crd.interception.opened).map(|crd| &crd.group);
    let intercepted: BTreeSet<_> = config.intercepted_groups.iter().chain(opened).collect();

    let mut interests = match phase {
        Phase::Mutate => config.policy.interests(catalog, |mode| mode == Mode::Patch),
        Phase::Validate => config.policy.interests(catalog, |_| true),
    };
    interests.extend((phase == Phase::Validate && config.judges_helm_releases).then(helm::interest));
    if !config.registration.wildcard_rules {
        let groups: BTreeSet<_> = catalog.iter().map(|crd| &crd.group).collect();
        for any in interests.extract_if(.., |interest| interest.group == "*").collect::<Vec<_>>() {
            interests.extend(groups.iter().map(|&group| Interest { group: group.clone(), ..any.clone() }));
        }
    }
    interests.retain(|interest| !intercepted.contains(&interest.group));
    let mut closed: Vec<_> =
        intercepted.iter().map(|group| Interest { status: true, ..Interest::new(group, "*") }).collect();
    if phase == Phase::Mutate && !config.intercepted_groups.is_empty() {
        let is_intercepted =
            format!("has(object.spec.group) && object.spec.group in {}", cel(&config.intercepted_groups));
        closed.push(Interest::new(CRDS.group, CRDS.plural).when(is_intercepted));
    }

    let entry = |suffix: &str, interests: &[Interest], failure_policy, extra: Option<String>| {
        let mut entry = json!({
            "name": format!("{}{suffix}.prunesafe.dev", phase.name()),
            "clientConfig": client_config,
            "rules": rules(interests),
            "matchPolicy": "Exact",
            "matchConditions": conditions(interests, failure_policy, extra),
            "namespaceSelector": namespace_selector(config),
            "failurePolicy": failure_policy,
            "timeoutSeconds": config.registration.timeout_seconds,
            "sideEffects": "NoneOnDryRun",
            "admissionReviewVersions": ["v1"],
        });
        if phase == Phase::Mutate {
            // Another webhook may add a label after us.
            entry["reinvocationPolicy"] = "IfNeeded".into();
        }
        (!interests.is_empty()).then_some(entry)
    };
    let elsewhere = (!intercepted.is_empty()).then(|| format!("!(request.resource.group in {})", cel(&intercepted)));
    [
        entry("", &interests, config.registration.failure_policy, elsewhere),
        entry("-intercepted", &closed, FailurePolicy::Fail, None),
    ]
    .into_iter()
    .flatten()
    .collect()
}

fn rules(interests: &[Interest]) -> Vec<Value> {
    let mut resources = BTreeMap::<_, BTreeSet<String>>::new();
    for Interest { group, version, resource, status, .. } in interests {
        resources
            .entry((group, version))
            .or_default()
            .extend([resource.clone()].into_iter().chain(status.then(|| format!("{resource}/status"))));
    }
    for resources in resources.values_mut().filter(|resources| resources.contains("*")) {
        // The API server refuses a named resource beside the wildcard.
        resources.retain(|resource| resource == "*" || resource.contains('/'));
    }
    let rule = |((group, version), resources)| json!({"apiGroups": [group], "apiVersions": [version], "resources": resources, "operations": ["CREATE", "UPDATE"]});
    resources.into_iter().map(rule).collect()
}

fn conditions(interests: &[Interest], failure_policy: FailurePolicy, extra: Option<String>) -> Vec<Value> {
    // The API server cannot finish starting until it has written its own RBAC objects.
    let is_foreign = format!(
        "!(has(request.userInfo.username) && request.userInfo.username == 'system:apiserver') \
         && !(has(request.options.fieldManager) && request.options.fieldManager == {})",
        cel(FIELD_MANAGER)
    );
    let stays = (failure_policy == FailurePolicy::Fail).then(|| "!has(object.metadata.deletionTimestamp)".to_owned());
    [
        ("a-rule-can-act", Some(any_of(interests))),
        ("not-our-own-or-the-api-servers", Some(is_foreign)),
        ("not-being-deleted", stays),
        ("not-intercepted", extra),
    ]
    .into_iter()
    .filter_map(|(name, expression)| Some(json!({"name": name, "expression": expression?})))
    .collect()
}

/// One clause for all interests that share a condition and have wildcards in the same places.
fn any_of(interests: &[Interest]) -> String {
    let mut clauses = BTreeMap::<_, BTreeSet<_>>::new();
    for Interest { group, version, resource, condition, .. } in interests {
        let named = [("group", group), ("version", version), ("resource", resource)]
            .into_iter()
            .filter(|(_, value)| *value != "*");
        let (parts, values): (Vec<_>, Vec<_>) =
            named.map(|(part, value)| (format!("request.resource.{part}"), value.as_str())).unzip();
        clauses.entry((parts.join(" + '/' + "), condition)).or_default().insert(values.join("/"));
    }
    let clause = |((key, condition), values): ((String, &Option<String>), _)| {
        let selection = (!key.is_empty()).then(|| format!("({key}) in {}", cel(values)));
        format!("({})", selection.into_iter().chain(condition.clone()).collect::<Vec<_>>().join(" && "))
    };
    clauses.into_iter().map(clause).collect::<Vec<_>>().join(" || ")
}

/// Selectors have no globs. Those exemptions are applied after the call.
fn namespace_selector(config: &Config) -> Value {
    let names: BTreeSet<_> =
        config.policy.exempt_namespaces.patterns().iter().filter(|name| crate::text::is_dns_label(name)).collect();
    if names.is_empty() {
        json!({})
    } else {
        json!({"matchExpressions": [{"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": names}]})
    }
}
