//! Translates interests into the two forms by which the API server selects writes: webhook rules and CEL conditions.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::admissionregistration::v1::RuleWithOperations;

use crate::engine::{Interest, Operations, cel};
use crate::schema::builtin;

/// A rule for one resource, before the rules are merged.
pub struct Target<'a> {
    pub group: &'a str,
    pub resource: &'a str,
    pub subresource: &'a str,
    pub operations: Operations,
}

impl<'a> Target<'a> {
    pub fn of(interest: &'a Interest) -> Self {
        let Interest { group, resource, subresource, operations, .. } = interest;
        Self { group, resource, subresource, operations: *operations }
    }
}

/// Rules that match these resources in every version. The interests' conditions are ignored.
pub fn rules<'a>(targets: impl IntoIterator<Item = Target<'a>>) -> Vec<RuleWithOperations> {
    let mut resources = BTreeMap::<_, BTreeSet<String>>::new();
    for Target { group, resource, subresource, operations } in targets {
        let name = if subresource.is_empty() { resource.into() } else { format!("{resource}/{subresource}") };
        resources.entry((group, operations)).or_default().insert(name);
    }
    // Groups with the same resources share a rule, which keeps the rules small even with thousands of groups.
    let mut groups = BTreeMap::<_, Vec<String>>::new();
    for ((group, operations), mut resources) in resources {
        if resources.contains("*") {
            // The API server refuses a named resource or group beside the wildcard.
            resources.retain(|resource| resource == "*" || resource.contains('/'));
        }
        groups.entry((group == "*", operations, resources)).or_default().push(group.into());
    }
    let rules = groups.into_iter().map(|((_, operations, resources), groups)| RuleWithOperations {
        api_groups: Some(groups),
        api_versions: Some(vec!["*".into()]),
        resources: Some(resources.into_iter().collect()),
        operations: Some(operations.names().iter().map(ToString::to_string).collect()),
        scope: None,
    });
    rules.collect()
}

/// Narrows the rules to the objects that a namespace selector can filter: namespaced objects, and Namespaces
/// themselves. Any other cluster-scoped object passes every namespace selector.
pub fn only_in_namespaces(mut narrowed: Vec<RuleWithOperations>) -> Vec<RuleWithOperations> {
    for rule in &mut narrowed {
        rule.scope = Some("Namespaced".into());
    }
    let itself = |operations| Target { group: "", resource: "namespaces", subresource: "", operations };
    narrowed.extend(rules([Operations::Both, Operations::Delete].map(itself)));
    narrowed
}

/// CEL that holds for a write that any of the interests wants. The CEL names each interest's resource, so use it only
/// for the few interests that have a condition.
pub fn any_of(interests: &[Interest]) -> String {
    // A deletion has no `object`, so the conditions of the other operations could not be evaluated for it.
    let (deletions, writes): (Vec<_>, Vec<_>) = interests.iter().partition(|it| it.operations == Operations::Delete);
    format!("request.operation == 'DELETE' ? ({}) : ({})", any_branch_of(&deletions), any_branch_of(&writes))
}

/// CEL for any of the interests, grouped into branches. Most writes are to a built-in resource that no interest names, so
/// one test per branch skips many clauses.
fn any_branch_of(interests: &[&Interest]) -> String {
    let has_subresources = interests.iter().any(|it| !it.subresource.is_empty());
    let (named, wildcards): (Vec<&Interest>, Vec<_>) = interests.iter().partition(|it| it.resource != "*");
    let (custom, others): (Vec<&Interest>, Vec<_>) = wildcards.iter().partition(|it| it.is_custom_only);
    let resources: BTreeSet<_> = named.iter().map(|it| &it.resource).collect();
    let branches = [
        (Some(format!("request.resource.resource in {}", cel(resources))), named),
        (Some(format!("!(request.resource.group in {})", cel(&*builtin::GROUPS))), custom),
        (None, others),
    ];
    let branches = branches.into_iter().filter(|(_, interests)| !interests.is_empty()).map(|(test, interests)| {
        all_of(test.into_iter().chain([any_clause_of(&interests, has_subresources)]).collect())
    });
    if interests.is_empty() { "false".into() } else { joined(branches, " || ") }
}

fn any_clause_of(interests: &[&Interest], has_subresources: bool) -> String {
    // One clause serves all interests that have the same conditions, and wildcards in the same places.
    let mut clauses = BTreeMap::<_, BTreeSet<_>>::new();
    for Interest { group, resource, subresource, operations, condition, .. } in interests {
        let named = [("group", group), ("resource", resource)].into_iter().filter(|(_, value)| *value != "*");
        let (parts, values): (Vec<_>, Vec<_>) =
            named.map(|(part, value)| (format!("request.resource.{part}"), value.as_str())).unzip();
        let clause = (parts.join(" + '/' + "), *subresource, *operations, condition);
        clauses.entry(clause).or_default().insert(values.join("/"));
    }
    let clauses = clauses.into_iter().map(|((key, subresource, operations, condition), values)| {
        let mut terms = Vec::new();
        if !key.is_empty() {
            terms.push(format!("({key}) in {}", cel(values)));
        }
        if has_subresources {
            terms.push(format!("request.?subResource.orValue('') == {}", cel(subresource)));
        }
        // A subresource is only ever updated.
        if subresource.is_empty() && matches!(operations, Operations::Create | Operations::Update) {
            terms.push(format!("request.operation in {}", cel(operations.names())));
        }
        terms.extend(condition.clone());
        all_of(terms)
    });
    joined(clauses, " || ")
}

/// CEL that holds if every term does. It evaluates a term only if those before it hold.
pub fn all_of(terms: Vec<String>) -> String {
    if terms.is_empty() { "true".into() } else { joined(terms, " && ") }
}

/// CEL that holds if any interest's condition holds. Use it when many interests share a condition. It does not test the
/// resource, which the webhook's rules must select.
pub fn any_condition_of(interests: &[Interest]) -> String {
    let conditions: BTreeSet<_> = interests.iter().map(|it| it.condition.as_deref().unwrap_or("true")).collect();
    joined(conditions.into_iter().map(String::from), " || ")
}

/// Joins CEL terms with an operator. Each term stands in parentheses, so that an `||` in one cannot escape.
fn joined(terms: impl IntoIterator<Item = String>, operator: &str) -> String {
    terms.into_iter().map(|term| format!("({term})")).collect::<Vec<_>>().join(operator)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_alternative_in_a_condition_stays_with_its_resource() {
        let condition = any_of(&[Interest::new("apps", "*").when("a || b")]);
        assert_eq!(
            condition,
            r#"request.operation == 'DELETE' ? (false) : ((((((request.resource.group) in ["apps"]) && (a || b)))))"#
        );
    }
}
