//! Does to an object what the API server does before it validates: prunes, drops nulls, fills in
//! defaults, and discards `status`.

use std::collections::HashSet;

use serde_json::{Map, Value};

use super::{Demand, Source, Violation};
use crate::json::{Json, Path, Step};

pub(super) const KEEPS_UNKNOWN: &str = "x-kubernetes-preserve-unknown-fields";

/// What defaults may add to one object, each value counting as its text and [`VALUE_BYTES`]. The API server takes no
/// larger object.
const MAX_DEFAULT_BYTES: usize = 3 << 20;
const VALUE_BYTES: usize = 8;

#[derive(Debug, thiserror::Error)]
pub(super) enum Unprepared {
    #[error("it is nested too deeply")]
    TooDeep,
    /// Each item of a default list gets the defaults of its fields, which may be lists again.
    #[error("its CRD has defaults that would add more than {} MiB to it", MAX_DEFAULT_BYTES >> 20)]
    TooManyDefaults,
}

/// The object as the API server validates it.
pub(super) fn as_validated(object: &Json<'_>, schema: &Value, source: Source) -> Result<Value, Unprepared> {
    let mut prepared = Preparer { source, room: MAX_DEFAULT_BYTES, open_defaults: 0 }.value(object, schema, false)?;
    if source != (Source::Crd { has_status: false }) {
        prepared.as_object_mut().and_then(|members| members.remove("status"));
    }
    Ok(prepared)
}

fn child<'a>(schema: &'a Value, key: &str) -> Option<&'a Value> {
    schema["properties"].get(key).or_else(|| schema.get("additionalProperties"))
}

struct Preparer {
    source: Source,
    /// How many more bytes defaults may add.
    room: usize,
    /// How many defaults lie around the value at hand.
    open_defaults: usize,
}

impl Preparer {
    fn value(&mut self, value: &Json<'_>, schema: &Value, in_preserving_list: bool) -> Result<Value, Unprepared> {
        if self.open_defaults > 0 {
            self.spend(VALUE_BYTES + schema["properties"].as_object().map_or(0, Map::len))?;
        }
        let keeps_unknown = in_preserving_list || schema[KEEPS_UNKNOWN] == true;
        match value {
            Json::Object(_) => self.object(value, schema, keeps_unknown).map(Value::Object),
            Json::Array(items) => {
                let item_schema = &schema["items"];
                let prepare_item = |item: &Json<'_>| match item {
                    Json::Null if item_schema["nullable"] != true => Ok(self.default(item_schema)?.unwrap_or_default()),
                    item => self.value(item, item_schema, keeps_unknown),
                };
                items.iter().map(prepare_item).collect()
            }
            scalar => scalar.to_value().ok_or(Unprepared::TooDeep),
        }
    }

    fn object(
        &mut self,
        object: &Json<'_>,
        schema: &Value,
        keeps_unknown: bool,
    ) -> Result<Map<String, Value>, Unprepared> {
        let mut prepared = Map::new();
        for member in object.members() {
            let value = match child(schema, &member.key) {
                Some(field) if member.value.is_null() && field["nullable"] != true => self.default(field)?,
                Some(field) => Some(self.value(&member.value, field, false)?),
                None if keeps_unknown => Some(member.value.to_value().ok_or(Unprepared::TooDeep)?),
                None => None,
            };
            prepared.extend(value.map(|value| (member.key.to_string(), value)));
        }
        // Built-in kinds get their defaults from code.
        if self.source != Source::BuiltIn {
            for (name, field) in schema["properties"].as_object().into_iter().flatten() {
                if object.get(name).is_none()
                    && let Some(value) = self.default(field)?
                {
                    self.spend(name.len())?;
                    prepared.insert(name.clone(), value);
                }
            }
        }
        Ok(prepared)
    }

    /// A field's default, with the defaults of its own fields filled in.
    fn default(&mut self, schema: &Value) -> Result<Option<Value>, Unprepared> {
        let Some(text) = schema.get("default").map(Value::to_string) else { return Ok(None) };
        self.spend(text.len())?;
        self.open_defaults += 1;
        let value = self.value(&Json::parse(&text).map_err(|_| Unprepared::TooDeep)?, schema, false)?;
        self.open_defaults -= 1;
        Ok(Some(value))
    }

    fn spend(&mut self, bytes: usize) -> Result<(), Unprepared> {
        self.room = self.room.checked_sub(bytes).ok_or(Unprepared::TooManyDefaults)?;
        Ok(())
    }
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
