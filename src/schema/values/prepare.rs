//! Does to an object what the API server does before it validates: prunes, drops nulls, fills in
//! defaults, and discards `status`.

use std::collections::HashSet;

use serde_json::{Map, Value};

use super::{Demand, Source, Violation};
use crate::json::{Json, Path, Step};

pub(super) const KEEPS_UNKNOWN: &str = "x-kubernetes-preserve-unknown-fields";

/// The object as the API server validates it. `None` if the object is nested too deeply.
pub(super) fn as_validated(object: &Json<'_>, schema: &Value, source: Source) -> Option<Value> {
    let mut prepared = prepare(object, schema, source, false)?;
    if source != (Source::Crd { has_status: false }) {
        prepared.as_object_mut()?.remove("status");
    }
    Some(prepared)
}

fn child<'a>(schema: &'a Value, key: &str) -> Option<&'a Value> {
    schema["properties"].get(key).or_else(|| schema.get("additionalProperties"))
}

fn prepare(value: &Json<'_>, schema: &Value, source: Source, in_preserving_list: bool) -> Option<Value> {
    let keeps_unknown = in_preserving_list || schema[KEEPS_UNKNOWN] == true;
    match value {
        Json::Object(_) => prepare_object(value, schema, source, keeps_unknown).map(Value::Object),
        Json::Array(items) => {
            let item_schema = &schema["items"];
            let prepare_item = |item: &Json<'_>| match item {
                Json::Null if item_schema["nullable"] != true => Some(default(item_schema, source).unwrap_or_default()),
                item => prepare(item, item_schema, source, keeps_unknown),
            };
            items.iter().map(prepare_item).collect()
        }
        scalar => scalar.to_value(),
    }
}

fn prepare_object(
    object: &Json<'_>,
    schema: &Value,
    source: Source,
    keeps_unknown: bool,
) -> Option<Map<String, Value>> {
    let mut prepared = Map::new();
    for member in object.members() {
        let value = match child(schema, &member.key) {
            Some(field) if member.value.is_null() && field["nullable"] != true => default(field, source),
            Some(field) => Some(prepare(&member.value, field, source, false)?),
            None if keeps_unknown => Some(member.value.to_value()?),
            None => None,
        };
        prepared.extend(value.map(|value| (member.key.to_string(), value)));
    }
    // Built-in kinds get their defaults from code.
    if source != Source::BuiltIn {
        for (name, field) in schema["properties"].as_object().into_iter().flatten() {
            if object.get(name).is_none() {
                prepared.extend(default(field, source).map(|value| (name.clone(), value)));
            }
        }
    }
    Some(prepared)
}

/// A field's default, with the defaults of its own fields filled in.
fn default(schema: &Value, source: Source) -> Option<Value> {
    prepare(&Json::parse(&schema.get("default")?.to_string()).ok()?, schema, source, false)
}

/// Reports the items that have the same `x-kubernetes-list-map-keys` as an earlier one.
pub(super) fn find_repeated_items<'a>(
    value: &'a Value,
    schema: &Value,
    path: &mut Path<'a>,
    report: &mut impl FnMut(Violation<'_>),
) {
    for (key, member) in value.as_object().into_iter().flatten() {
        if let Some(field) = child(schema, key) {
            path.push(Step::Key(key));
            find_repeated_items(member, field, path, report);
            path.pop();
        }
    }
    let Value::Array(items) = value else { return };
    let keys: Vec<_> =
        schema["x-kubernetes-list-map-keys"].as_array().into_iter().flatten().filter_map(Value::as_str).collect();
    let mut seen = HashSet::new();
    for (index, item) in items.iter().enumerate() {
        path.push(Step::Index(index));
        if !keys.is_empty()
            && item.is_object()
            && !seen.insert(keys.iter().map(|key| item.get(key)).collect::<Vec<_>>())
        {
            let demand = Demand::Other(format!("must differ from every other item in {}", keys.join(" or ")));
            report(Violation { path: path.clone(), value: item, demand });
        }
        find_repeated_items(item, &schema["items"], path, report);
        path.pop();
    }
}
