//! The walk that finds the known fields which a manifest sets and an object lacks.

use std::collections::HashMap;

use super::{Node, Unknown};
use crate::json::{Json, Path, Step};

const MAX_FIELDS: usize = 1000;
/// Matching the items of lists without keys is quadratic, so it stops after this many comparisons.
const MAX_COMPARISONS: usize = 1_000_000;

/// Only absence counts: a value may have been normalised, a list reordered or added to, and an
/// empty value dropped. In path order.
pub fn missing_fields<'a>(schema: &Node, manifest: &'a Json<'a>, object: &Json<'_>) -> Vec<Unknown<'a>> {
    let mut walk = Walk { path: Path::default(), found: Vec::new(), comparisons: 0 };
    walk.visit(schema, manifest, object);
    walk.found
}

struct Walk<'a> {
    path: Path<'a>,
    found: Vec<Unknown<'a>>,
    comparisons: usize,
}

impl<'a> Walk<'a> {
    fn visit(&mut self, schema: &Node, written: &'a Json<'a>, arrived: &Json<'_>) {
        if arrived.is_null() {
            if self.found.len() < MAX_FIELDS && !is_empty(schema, written) {
                self.found.push(Unknown { path: self.path.clone(), value: written });
            }
            return;
        }
        // Of a value that is nested too deeply to be parsed, we see nothing.
        if matches!(arrived, Json::Raw(_)) {
            return;
        }
        for member in written.members() {
            if let Some(child) = schema.child(&member.key) {
                self.path.push(Step::Key(&member.key));
                self.visit(child, &member.value, &arrived[&member.key]);
                self.path.pop();
            }
        }
        let (items, arrived) = (written.items(), arrived.items());
        if items.is_empty() {
            return;
        }
        let Some(partners) = self.partners(schema, items, arrived) else { return };
        for (index, (item, partner)) in items.iter().zip(partners).enumerate() {
            self.path.push(Step::Index(index));
            self.visit(schema.item(), item, partner.and_then(|it| arrived.get(it)).unwrap_or(&Json::Null));
            self.path.pop();
        }
    }

    /// For each written item, the index of the one that it has become. `None` if we cannot tell.
    fn partners(&mut self, list: &Node, written: &[Json<'_>], arrived: &[Json<'_>]) -> Option<Vec<Option<usize>>> {
        if let Some(identities) = written.iter().map(|item| list.identity_of(item)).collect::<Option<Vec<_>>>() {
            let mut by_identity = HashMap::<_, Vec<_>>::new();
            for (index, item) in arrived.iter().enumerate().rev() {
                by_identity.entry(list.identity_of(item)).or_default().push(index);
            }
            return Some(identities.into_iter().map(|identity| by_identity.get_mut(&Some(identity))?.pop()).collect());
        }

        let mut unclaimed: Vec<_> = (0..arrived.len()).collect();
        let mut partners = Vec::new();
        for item in written {
            let position = unclaimed.iter().position(|&it| arrived.get(it).is_some_and(|it| self.agrees(item, it)));
            // A set keeps a repeated value once.
            let repeated = || arrived.iter().position(|it| !it.is_object() && it == item);
            partners.push(position.map(|position| unclaimed.remove(position)).or_else(repeated));
            if self.comparisons > MAX_COMPARISONS {
                return None;
            }
        }
        // What is left has been edited, most likely in its place.
        let mut unclaimed = unclaimed.into_iter();
        Some(partners.into_iter().map(|partner| partner.or_else(|| unclaimed.next())).collect())
    }

    /// Whether the arrived value has all that the written one says.
    fn agrees(&mut self, written: &Json<'_>, arrived: &Json<'_>) -> bool {
        self.comparisons += 1;
        match written {
            _ if written.is_empty() && arrived.is_null() => true,
            Json::Object(members) => members.iter().all(|member| self.agrees(&member.value, &arrived[&member.key])),
            Json::Array(items) => {
                items.len() <= arrived.items().len()
                    && items.iter().zip(arrived.items()).all(|(a, b)| self.agrees(a, b))
            }
            _ => written == arrived,
        }
    }
}

/// Whether nothing but zero values and unknown fields is in it.
fn is_empty(schema: &Node, value: &Json<'_>) -> bool {
    match value {
        Json::Object(members) => {
            members.iter().all(|member| schema.child(&member.key).is_none_or(|child| is_empty(child, &member.value)))
        }
        _ => value.is_empty(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::manifest::yaml;
    use crate::schema::builtin;

    fn missing(written: &str, arrived: &str) -> Vec<String> {
        let [written, arrived] = [written, arrived].map(|spec| format!("spec: {spec}"));
        let (schema, written) = (builtin::find_kind("", "Pod").unwrap().schema(), yaml(&written));
        missing_fields(schema, &written, &yaml(&arrived)).iter().map(|field| field.path.to_string()).collect()
    }

    #[test]
    fn what_is_reordered_added_normalised_or_empty_is_not_missing() {
        let written = "{hostNetwork: false, typo: 1, os: {typo: 1}, tolerations: [{key: a}, {key: b, effect: NoSchedule}],
                        containers: [{name: a, resources: {limits: {cpu: 1000m}}, ports: [{containerPort: 80}]}, {name: b, args: [x]}]}";
        let arrived = "{tolerations: [{key: injected}, {key: b, effect: NoSchedule}, {key: a}],
                        containers: [{name: sidecar}, {name: b, args: [first, x]},
                                     {name: a, resources: {limits: {cpu: '1'}}, ports: [{containerPort: 80, protocol: TCP}]}]}";
        assert_eq!(missing(written, arrived), [""; 0]);
    }

    #[test]
    fn a_field_or_an_item_that_is_gone_is_named_where_it_was_written() {
        let written = "{tolerations: [{key: a}, {key: b}],
                        containers: [{name: a, image: i, ports: [{containerPort: 53}, {containerPort: 53, protocol: UDP}]}]}";
        let arrived = "{tolerations: [{key: b}], containers: [{name: s, image: i}, {name: a, ports: [{containerPort: 53, protocol: UDP}]}]}";
        assert_eq!(
            missing(written, arrived),
            ["spec.containers[0].image", "spec.containers[0].ports[0]", "spec.tolerations[0]"]
        );
    }
}
