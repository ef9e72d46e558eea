//! How the API server prunes and defaults a value before it validates and stores the value.

use std::collections::HashMap;

use super::{Node, Shape, walk};
use crate::json::{Json, Member, Path};

/// How many bytes defaults may add to one object. Each value counts as its text plus [`VALUE_BYTES`]. The API server
/// accepts no larger object.
const MAX_DEFAULT_BYTES: usize = 3 << 20;
const VALUE_BYTES: usize = 8;
const MAX_REPEATED_ITEMS: usize = 1000;

#[derive(Debug, thiserror::Error)]
pub enum Unstorable {
    #[error("it is nested too deeply")]
    TooDeep,
    /// Each item of a default list gets the defaults of its fields, which may be lists again.
    #[error("its CRD has defaults that would add more than {} MiB to it", MAX_DEFAULT_BYTES >> 20)]
    TooManyDefaults,
}

/// The value without its unknown fields, and without the nulls that the schema does not allow.
pub fn pruned<'a>(schema: &'a Node, value: &Json<'a>) -> Result<Json<'a>, Unstorable> {
    Decoder { treatment: Treatment::Pruned, room: 0 }.value(schema, value, false)
}

/// The value pruned, and with its defaults filled in.
pub fn defaulted<'a>(schema: &'a Node, value: &Json<'a>) -> Result<Json<'a>, Unstorable> {
    Decoder { treatment: Treatment::Defaulted, room: MAX_DEFAULT_BYTES }.value(schema, value, false)
}

/// The pruned value, as a built-in kind's Go types hold it. A field with an empty string counts as absent, and a null
/// in a map becomes an empty string.
pub fn as_go_decodes<'a>(schema: &'a Node, value: &Json<'a>) -> Result<Json<'a>, Unstorable> {
    Decoder { treatment: Treatment::AsInGo, room: 0 }.value(schema, value, false)
}

#[derive(PartialEq)]
enum Treatment {
    Pruned,
    Defaulted,
    AsInGo,
}

struct Decoder {
    treatment: Treatment,
    /// How many more bytes defaults may add.
    room: usize,
}

impl Decoder {
    fn value<'a>(&mut self, schema: &'a Node, value: &Json<'a>, is_in_default: bool) -> Result<Json<'a>, Unstorable> {
        if is_in_default {
            self.spend(VALUE_BYTES + schema.fields.len())?;
        }
        match value {
            Json::Null if !schema.is_nullable => Ok(self.default(schema, "")?.unwrap_or_default()),
            // No rule of a built-in kind looks into free-form JSON, which is most of a CRD.
            Json::Object(_) if self.treatment == Treatment::AsInGo && schema.is_free_form() => {
                Ok(Json::Object([].into()))
            }
            Json::Array(items) => {
                let mut kept = Vec::with_capacity(items.len());
                for item in items {
                    kept.push(self.value(schema.item(), item, is_in_default)?);
                }
                Ok(Json::Array(kept.into()))
            }
            Json::Object(_) => self.object(schema, value, is_in_default),
            Json::Raw(text) => {
                let parsed = Json::parse(text).ok().filter(|it| !it.contains(&|inner| matches!(inner, Json::Raw(_))));
                parsed.ok_or(Unstorable::TooDeep)
            }
            scalar => Ok(scalar.clone()),
        }
    }

    fn object<'a>(&mut self, schema: &'a Node, object: &Json<'a>, is_in_default: bool) -> Result<Json<'a>, Unstorable> {
        let mut kept = Vec::with_capacity(object.members().len());
        for member in object.members() {
            let Some(field) = schema.child(&member.key) else { continue };
            if self.treatment == Treatment::AsInGo
                && field.shape == Shape::String
                && (member.value.is_null() || member.value.as_str() == Some(""))
            {
                kept.extend(schema.values.is_some().then(|| member.with_value(Json::String("".into()))));
                continue;
            }
            let child = self.value(field, &member.value, is_in_default)?;
            if field.is_nullable || !child.is_null() {
                kept.push(member.with_value(child));
            }
        }
        if self.treatment != Treatment::Defaulted {
            // The members are still sorted.
            return Ok(Json::Object(kept.into()));
        }
        for (name, field) in schema.fields().filter(|(name, it)| it.default.is_some() && object.get(name).is_none()) {
            kept.extend(self.default(field, name)?.map(|default| Member::new(name.into(), default)));
        }
        Ok(Json::object(kept))
    }

    /// A field's default, with the defaults of its own fields filled in.
    fn default<'a>(&mut self, field: &'a Node, name: &str) -> Result<Option<Json<'a>>, Unstorable> {
        let Some(text) = field.default.as_deref().filter(|_| self.treatment == Treatment::Defaulted) else {
            return Ok(None);
        };
        self.spend(name.len() + text.len())?;
        self.value(field, &Json::parse(text).map_err(|_| Unstorable::TooDeep)?, true).map(Some)
    }

    fn spend(&mut self, bytes: usize) -> Result<(), Unstorable> {
        self.room = self.room.checked_sub(bytes).ok_or(Unstorable::TooManyDefaults)?;
        Ok(())
    }
}

/// A list item that has the same keys as an earlier one.
pub struct RepeatedItem<'s, 'a> {
    pub path: Path<'a>,
    pub earlier: Path<'a>,
    pub keys: &'s [Box<str>],
}

pub fn repeated_items<'s, 'a>(schema: &'s Node, object: &'a Json<'a>) -> Vec<RepeatedItem<'s, 'a>> {
    let mut found = Vec::new();
    walk(schema, object, |path, node, value| {
        let Some(list) = node.filter(|node| !node.is_free_form()) else { return false };
        if value.items().len() > 1 && !list.list_keys.is_empty() {
            let mut first_indexes = HashMap::new();
            for (index, item) in value.items().iter().enumerate() {
                let first = list.identity_of(item).map_or(index, |keys| *first_indexes.entry(keys).or_insert(index));
                if first != index && found.len() < MAX_REPEATED_ITEMS {
                    found.push(RepeatedItem {
                        path: path.index(index),
                        earlier: path.index(first),
                        keys: &list.list_keys,
                    });
                }
            }
        }
        true
    });
    found
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::manifest::yaml;
    use crate::schema::schema;

    #[test]
    fn a_null_or_an_absent_field_gets_its_default_and_defaults_cascade() {
        let schema = schema(
            "properties: {a: {default: {}, properties: {b: {default: 1}}}, c: {nullable: true}, d: {items: {default: 2}}}",
        );
        for (written, without_defaults, stored) in [
            ("{unknown: 1}", "{}", "{a: {b: 1}}"),
            ("{a: {b: null}, c: null}", "{a: {}, c: null}", "{a: {b: 1}, c: null}"),
            ("{a: {b: 3}, d: [null]}", "{a: {b: 3}, d: [null]}", "{a: {b: 3}, d: [2]}"),
        ] {
            let results = [pruned(&schema, &yaml(written)), defaulted(&schema, &yaml(written))].map(Result::ok);
            assert_eq!(results, [without_defaults, stored].map(|text| Some(yaml(text))), "{written}");
        }
    }
}
