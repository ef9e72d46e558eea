//! Lets `jsonschema` read our own tree, so that no object has to be copied into a `serde_json::Value`.

use std::borrow::Cow;
use std::{iter, slice};

use jsonschema::JsonType;
use jsonschema::json::{Array, Node, NodeIdentity, Object, cmp, unique};
use serde_json::{Map, Number, Value};

use crate::json::{Json, Member, find_by_key};

/// Names [`Json`] to `jsonschema`, which needs a type without a lifetime.
#[derive(Debug)]
pub(super) struct Tree;

impl jsonschema::json::Json for Tree {
    type Node<'a> = &'a Json<'a>;
    type PreparedKey = String;
    type StringBuffer = ();

    const KEYS_PER_LOOKUP: usize = 2;
    const SORTED_MEMBERS: bool = true;
    const ACYCLIC: bool = true;

    fn prepare_key(key: &str) -> String {
        key.into()
    }

    fn with_string_node<T>((): &mut (), text: &str, visit: impl FnOnce(Self::Node<'_>) -> T) -> T {
        visit(&Json::String(text.into()))
    }
}

impl<'a> Node<'a, Tree> for &'a Json<'a> {
    type Object = &'a [Member<'a>];
    type Array = &'a [Json<'a>];
    type Number = &'a Number;

    fn as_object(&self) -> Option<Self::Object> {
        if let Json::Object(members) = self { Some(members) } else { None }
    }

    fn as_array(&self) -> Option<Self::Array> {
        if let Json::Array(items) = self { Some(items) } else { None }
    }

    fn as_string(&self) -> Option<Cow<'a, str>> {
        self.as_str().map(Cow::Borrowed)
    }

    fn as_number(&self) -> Option<Self::Number> {
        if let Json::Number(number) = self { Some(number) } else { None }
    }

    fn as_boolean(&self) -> Option<bool> {
        if let Json::Bool(value) = self { Some(*value) } else { None }
    }

    fn is_null(&self) -> bool {
        Json::is_null(self)
    }

    fn json_type(&self) -> JsonType {
        match self {
            // A decoded object has no raw text.
            Json::Null | Json::Raw(_) => JsonType::Null,
            Json::Bool(_) => JsonType::Boolean,
            Json::Number(_) => JsonType::Number,
            Json::String(_) => JsonType::String,
            Json::Array(_) => JsonType::Array,
            Json::Object(_) => JsonType::Object,
        }
    }

    fn equals_value(&self, expected: &Value) -> bool {
        match self {
            Json::String(text) => expected.as_str() == Some(text),
            _ => Json::to_value(self).is_some_and(|value| cmp::equal(&value, expected)),
        }
    }

    /// Only errors get this copy, and we read no list or map from an error. A full copy for each error would take
    /// quadratic time for a map with many wrong keys.
    fn to_value(&self) -> Cow<'a, Value> {
        Cow::Owned(match self {
            Json::Array(_) => Value::Array(Vec::new()),
            Json::Object(_) => Value::Object(Map::new()),
            scalar => Json::to_value(scalar).unwrap_or_default(),
        })
    }

    /// An identity is needed only for `$ref`, and our schemas have no `$ref`.
    fn identity(&self) -> Option<NodeIdentity> {
        None
    }
}

impl<'a> Object<'a, Tree> for &'a [Member<'a>] {
    type Node = &'a Json<'a>;
    type MemberName = &'a str;
    type MembersIter = iter::Map<slice::Iter<'a, Member<'a>>, fn(&'a Member<'a>) -> (&'a str, &'a Json<'a>)>;

    fn len(&self) -> usize {
        <[_]>::len(self)
    }

    fn get(&self, key: &String) -> Option<Self::Node> {
        find_by_key(self, key, |member| &member.key).map(|member| &member.value)
    }

    fn members(&self) -> Self::MembersIter {
        self.iter().map(|member| (&member.key, &member.value))
    }
}

impl<'a> Array<'a, Tree> for &'a [Json<'a>] {
    type Node = &'a Json<'a>;
    type ElementsIter = slice::Iter<'a, Json<'a>>;

    fn len(&self) -> usize {
        <[_]>::len(self)
    }

    fn elements(&self) -> Self::ElementsIter {
        self.iter()
    }

    fn is_unique(&self) -> bool {
        unique::is_unique(&self.iter().filter_map(Json::to_value).collect::<Vec<_>>())
    }
}
