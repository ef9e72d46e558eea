//! A kind's JSON Schema, with the types that it is made of still apart, so that each can be changed by its name.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value};

pub(super) struct Types {
    /// The name of the kind's own type.
    root: String,
    definitions: Map<String, Value>,
}

impl Types {
    pub fn of<K: JsonSchema>() -> Self {
        let mut generator = SchemaSettings::default().into_generator();
        generator.subschema_for::<K>();
        Self { root: K::schema_name().into(), definitions: generator.take_definitions(false) }
    }

    /// Calls `edit` with each type's short name and its definition.
    pub fn edited(mut self, mut edit: impl FnMut(&str, &mut Value)) -> Self {
        for (name, definition) in &mut self.definitions {
            edit(short_name(name), definition);
        }
        self
    }

    /// One schema without references or descriptions, as JSON text.
    pub fn joined(&self) -> String {
        self.definition(&self.root, &mut Vec::new()).to_string()
    }

    /// Where a type holds itself, as a CRD's schema does, anything goes.
    fn definition<'a>(&'a self, name: &'a str, around: &mut Vec<&'a str>) -> Value {
        let Some(definition) = self.definitions.get(name).filter(|_| !around.contains(&name)) else {
            return Map::new().into();
        };
        around.push(name);
        let joined = self.join(definition, around);
        around.pop();
        joined
    }

    fn join<'a>(&'a self, schema: &'a Value, around: &mut Vec<&'a str>) -> Value {
        let Value::Object(keywords) = schema else { return schema.clone() };
        let name = keywords.get("$ref").and_then(Value::as_str).map(|it| it.trim_start_matches("#/$defs/"));
        let mut joined = name.map_or_else(|| Map::new().into(), |name| self.definition(name, around));
        for (keyword, value) in keywords {
            joined[keyword] = match (keyword.as_str(), value) {
                ("$ref" | "description", _) => continue,
                ("properties", Value::Object(fields)) => {
                    fields.iter().map(|(name, field)| (name.clone(), self.join(field, around))).collect()
                }
                ("items" | "additionalProperties", _) => self.join(value, around),
                // A field has its own rules and those of its type.
                (_, Value::Array(own)) => {
                    joined[keyword].as_array().into_iter().flatten().chain(own).cloned().collect()
                }
                _ => value.clone(),
            };
        }
        joined
    }
}

/// `core.v1.Pod` for `io.k8s.api.core.v1.Pod`.
pub(super) fn short_name(name: &str) -> &str {
    name.rmatch_indices('.').nth(2).and_then(|(dot, _)| name.get(dot + 1..)).unwrap_or(name)
}
