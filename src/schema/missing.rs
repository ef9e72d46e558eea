//! The walk that finds the known fields which a manifest sets and an object lacks.

use super::partners::Matcher;
use super::{Node, Unknown};
use crate::json::{Json, Path, Step};

const MAX_FIELDS: usize = 1000;

/// The known fields that the manifest sets and the object lacks, in path order. Only absence counts: a value
/// may have been normalised, a list reordered or added to, and an empty value dropped.
pub fn missing_fields<'a>(schema: &Node, manifest: &'a Json<'a>, object: &Json<'_>) -> Vec<Unknown<'a>> {
    let mut walk = Walk { path: Path::default(), found: Vec::new(), matcher: Matcher::default() };
    walk.visit(schema, manifest, object);
    walk.found
}

struct Walk<'a> {
    path: Path<'a>,
    found: Vec<Unknown<'a>>,
    matcher: Matcher,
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
        let Some(partners) = self.matcher.partners(schema, items, arrived) else { return };
        for (index, (item, partner)) in items.iter().zip(partners).enumerate() {
            self.path.push(Step::Index(index));
            self.visit(schema.item(), item, partner.and_then(|it| arrived.get(it)).unwrap_or(&Json::Null));
            self.path.pop();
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
