//! The checks that the API server makes in Go code, and that no schema describes. The `README.md` in this folder
//! explains how to read the tables.

use serde_json::{Value, json};

use super::KubeVersion;
use crate::schema::tables::{BY_TYPE, form};
use crate::schema::values::{CONSTRAINTS, RELATIONS};

/// Adds a type's rules to its definition.
pub(super) fn add(name: &str, definition: &mut Value, release: KubeVersion) {
    for (key, entry) in BY_TYPE[name].as_object().into_iter().flatten() {
        let listed = in_force(entry, release);
        match key.as_str() {
            "Name" => {}
            "Required" => append(definition, "required", listed),
            "Optional" => {
                if let Some(Value::Array(required)) = definition.get_mut("required") {
                    required.retain(|field| !listed.contains(field));
                }
            }
            "Unchecked" => {
                for field in listed.iter().filter_map(Value::as_str) {
                    definition["properties"][field] = json!({});
                }
            }
            "OneOf" => append(definition, CONSTRAINTS, vec![one_of(&listed)]),
            "Rules" => append(definition, CONSTRAINTS, listed),
            "Relations" => append(definition, RELATIONS, listed),
            field => {
                if let Some(field) = definition["properties"].get_mut(field) {
                    append(field, CONSTRAINTS, listed);
                }
            }
        }
    }
}

/// Adds the rules for an object's name. Those rules do not apply when the type is only a template inside another type.
pub(super) fn add_for_object(name: &str, definition: &mut Value, is_namespaced: bool, release: KubeVersion) {
    let Some(rules) = BY_TYPE[name].get("Name") else { return };
    let mut named = json!({"properties": {"name": {}}, "if": {"not": {"required": ["generateName"]}}, "then": {"required": ["name"]}});
    append(&mut named["properties"]["name"], "allOf", in_force(rules, release));
    if is_namespaced {
        named["properties"]["namespace"] = form("dns-label").clone();
    }
    append(definition, CONSTRAINTS, vec![json!({"required": ["metadata"], "properties": {"metadata": named}})]);
}

fn one_of(fields: &[Value]) -> Value {
    let names: Vec<_> = fields.iter().filter_map(Value::as_str).collect();
    let forms: Vec<_> = names.iter().map(|name| json!({"required": [name]})).collect();
    json!({"if": {"type": "object"}, "then": {"oneOf": forms}, "says": format!("must have exactly one of {}", names.join(", "))})
}

/// The items of a table entry that apply in this release. An entry is one item or a list of items. An item is left out
/// if its `until` names an earlier release.
fn in_force(entry: &Value, release: KubeVersion) -> Vec<Value> {
    let listed = entry.as_array().map_or(std::slice::from_ref(entry), Vec::as_slice).iter();
    listed
        .filter(|it| it["until"].as_str().and_then(KubeVersion::any).is_none_or(|last| release <= last))
        .cloned()
        .collect()
}

fn append(schema: &mut Value, keyword: &str, added: Vec<Value>) {
    let mut all = schema[keyword].as_array().cloned().unwrap_or_default();
    for item in added {
        if !all.contains(&item) {
            all.push(item);
        }
    }
    if !all.is_empty() {
        schema[keyword] = all.into();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::manifest::Document;
    use crate::schema::builtin::types;
    use crate::schema::tables::TABLES;

    #[test]
    fn every_type_and_field_in_the_tables_exists() {
        let definitions = types::all();
        let document = Document::new(TABLES);
        assert!(crate::manifest::duplicate_keys(&document.parse().unwrap()[0]).is_empty());
        for (name, entries) in BY_TYPE.as_object().unwrap().iter().filter(|(name, _)| *name != "Forms") {
            let fields = &definitions.get(name).unwrap_or_else(|| panic!("{name}"))["properties"];
            for (key, entry) in entries.as_object().unwrap() {
                let named = match key.as_str() {
                    "Relations" => {
                        assert!(entry.as_array().unwrap().iter().all(crate::schema::values::is_relation), "{name}");
                        Vec::new()
                    }
                    "Name" | "Rules" => Vec::new(),
                    "Required" | "Optional" | "Unchecked" | "OneOf" => {
                        entry.as_array().unwrap().iter().map(|it| it.as_str().unwrap()).collect()
                    }
                    field => vec![field],
                };
                assert!(named.iter().all(|field| fields.get(field).is_some()), "{name}: {key}");
            }
        }
    }
}
