//! Walks an object and its manifest together, and finds every difference.

use super::partners::Matcher;
use crate::json::{Json, Path, Step};
use crate::schema::Node;

const MAX_DIFFERENCES: usize = 1000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Change {
    /// The object lacks a field or a list item of the manifest.
    Missing,
    /// The object has another value.
    Changed,
    /// The object's list has the manifest's items in another order.
    Reordered,
    /// The object's list has an item that the manifest's list lacks.
    AddedItem,
    /// In a list without keys, the object's item has a field that the manifest's item lacks.
    AddedField,
    /// The schema lacks the field. `Unknown` and `Extraneous` are reported only by a [`Drift`](super::Drift).
    Unknown,
    /// An Application tracks the object, which is not in Git.
    Extraneous,
}

impl Change {
    /// The words that follow the path.
    pub fn in_words(self) -> &'static str {
        match self {
            Self::Missing | Self::Unknown => "was removed",
            Self::Changed => "was changed",
            Self::Reordered => "was reordered",
            Self::AddedItem => "was added to",
            Self::AddedField | Self::Extraneous => "was added",
        }
    }
}

/// One difference between an object and its manifest.
#[derive(Debug)]
pub struct Difference<'a> {
    pub change: Change,
    /// The path in the manifest. For an added item, this is the path of its list.
    pub path: Path<'a>,
    /// The place in the object, whose list items may have other indexes.
    pub place: Path<'a>,
    /// `declared` is the manifest's value, and `found` is the object's value. A missing value is null.
    pub declared: &'a Json<'a>,
    pub found: &'a Json<'a>,
}

/// Every difference between the manifest and the object. It skips what the schema prunes, nulls in the
/// manifest, `status`, and all of `metadata` but labels and annotations.
pub fn differences<'a>(schema: &Node, manifest: &'a Json<'a>, object: &'a Json<'a>) -> Vec<Difference<'a>> {
    let mut walk = Walk::default();
    walk.visit(schema, manifest, object, false);
    walk.differences
}

/// The known fields that the manifest sets and the object lacks, in any part of the object. Only a missing field
/// counts. A normalised value, a reordered list, an added item and a dropped empty value do not count.
pub fn missing_fields<'a>(schema: &Node, manifest: &'a Json<'a>, object: &'a Json<'a>) -> Vec<Difference<'a>> {
    let mut walk = Walk { only_missing: true, ..Walk::default() };
    walk.visit(schema, manifest, object, false);
    walk.differences
}

#[derive(Default)]
struct Walk<'a> {
    only_missing: bool,
    path: Path<'a>,
    place: Path<'a>,
    matcher: Matcher,
    differences: Vec<Difference<'a>>,
}

impl<'a> Walk<'a> {
    fn visit(&mut self, schema: &Node, declared: &'a Json<'a>, found: &'a Json<'a>, in_keyless_list: bool) {
        match (declared, found) {
            // We cannot see into a value that is nested too deeply to be parsed.
            (Json::Null | Json::Raw(_), _) | (_, Json::Raw(_)) => {}
            (_, Json::Null) if self.only_missing && is_empty(schema, declared) => {}
            (_, Json::Null) if self.only_missing => self.record(Change::Missing, declared, found),
            _ if !self.only_missing && !is_compared(&self.path) => {}
            (Json::Object(_), Json::Object(_)) => self.visit_object(schema, declared, found, in_keyless_list),
            // The API server drops an empty map of labels, and so does Argo CD.
            (Json::Object(_), Json::Null) if self.path.is_under("metadata") => {
                self.visit_object(schema, declared, found, in_keyless_list);
            }
            (_, Json::Null) => self.record(Change::Missing, declared, found),
            (Json::Array(_), Json::Array(_)) => self.visit_list(schema, declared, found, in_keyless_list),
            _ if self.only_missing => {}
            (Json::Number(a), Json::Number(b)) if (a.is_f64() || b.is_f64()) && a.as_f64() == b.as_f64() => {}
            _ if declared == found => {}
            _ => self.record(Change::Changed, declared, found),
        }
    }

    fn visit_object(&mut self, schema: &Node, declared: &'a Json<'a>, found: &'a Json<'a>, in_keyless_list: bool) {
        for member in declared.members() {
            if let Some(child) = schema.child(&member.key) {
                self.enter(Step::Key(&member.key), Step::Key(&member.key));
                self.visit(child, &member.value, &found[&member.key], in_keyless_list);
                self.leave();
            }
        }
        if !in_keyless_list || self.only_missing {
            return;
        }
        for member in found.members().iter().filter(|member| declared[&member.key].is_null()) {
            self.enter(Step::Key(&member.key), Step::Key(&member.key));
            self.record(Change::AddedField, &Json::Null, &member.value);
            self.leave();
        }
    }

    fn visit_list(&mut self, schema: &Node, declared: &'a Json<'a>, found: &'a Json<'a>, in_keyless_list: bool) {
        let Some(partners) = self.matcher.partners(schema, declared.items(), found.items()) else { return };
        if !partners.iter().flatten().is_sorted() {
            self.record(Change::Reordered, declared, found);
        }
        let mut is_claimed = vec![false; found.items().len()];
        for (index, (item, partner)) in declared.items().iter().zip(partners).enumerate() {
            let found_item = partner.and_then(|partner| found.items().get(partner)).unwrap_or(&Json::Null);
            if let Some(claimed) = partner.and_then(|partner| is_claimed.get_mut(partner)) {
                *claimed = true;
            }
            // A missing item has no index in the object, so use the index after the last item.
            self.enter(Step::Index(index), Step::Index(partner.unwrap_or(found.items().len())));
            self.visit(schema.item(), item, found_item, in_keyless_list || schema.list_keys.is_empty());
            self.leave();
        }
        if let Some(index) = is_claimed.iter().position(|claimed| !claimed)
            && let Some(item) = found.items().get(index)
        {
            self.place.push(Step::Index(index));
            self.record(Change::AddedItem, declared, item);
            self.place.pop();
        }
    }

    fn enter(&mut self, in_manifest: Step<'a>, in_object: Step<'a>) {
        self.path.push(in_manifest);
        self.place.push(in_object);
    }

    fn leave(&mut self) {
        self.path.pop();
        self.place.pop();
    }

    fn record(&mut self, change: Change, declared: &'a Json<'a>, found: &'a Json<'a>) {
        if self.differences.len() < MAX_DIFFERENCES && (change == Change::Missing || !self.only_missing) {
            let (path, place) = (self.path.clone(), self.place.clone());
            self.differences.push(Difference { change, path, place, declared, found });
        }
    }
}

/// Whether a deployer looks for differences at this path.
pub(super) fn is_compared(path: &Path<'_>) -> bool {
    match path[..] {
        [Step::Key("apiVersion" | "kind" | "status")] => false,
        [Step::Key("metadata"), Step::Key(key)] => matches!(key, "labels" | "annotations"),
        _ => true,
    }
}

/// Whether the value holds only zero values and unknown fields.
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
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};
    use serde_json::{Value, json};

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

    fn values() -> impl Strategy<Value = Value> {
        let leaf = prop_oneof![(1..4).prop_map(Value::from), "[xy]".prop_map(Value::from)];
        leaf.prop_recursive(3, 24, 4, |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 1..4).prop_map(Value::from),
                prop::collection::btree_map("[a-c]", inner, 1..4).prop_map(|members| json!(members)),
            ]
        })
    }

    #[test]
    fn an_object_is_its_own_manifest_and_each_difference_points_at_its_values() {
        let config = Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
        let (schema, seen) = (Node::free_form(), std::cell::Cell::new(0));
        proptest!(config, |(declared in values(), found in values())| {
            let texts = [declared, found].map(|spec| json!({"spec": {"a": spec, "b": [spec, 1]}}).to_string());
            let [manifest, object] = texts.each_ref().map(|text| Json::parse(text).unwrap());
            prop_assert!(differences(&schema, &manifest, &manifest).is_empty());
            let all = differences(&schema, &manifest, &object);
            for difference in all.iter().filter(|it| matches!(it.change, Change::Missing | Change::Changed)) {
                prop_assert_eq!(manifest.at(&difference.path), Some(difference.declared));
                prop_assert_eq!(object.at(&difference.place).unwrap_or(&Json::Null), difference.found);
                prop_assert_ne!(difference.declared, difference.found);
            }
            let missing: Vec<_> = all.into_iter().filter(|it| it.change == Change::Missing).map(|it| it.path).collect();
            seen.set(seen.get() + missing.len());
            let alone: Vec<_> = missing_fields(&schema, &manifest, &object).into_iter().map(|it| it.path).collect();
            prop_assert_eq!(alone, missing);
        });
        assert!(seen.get() > 20, "{seen:?}");
    }
}
