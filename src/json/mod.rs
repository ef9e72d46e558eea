//! The one tree that every rule reads, whether it came from a review or from a YAML file.
//!
//! It differs from `serde_json::Value` in three ways that a webhook needs: strings borrow from the
//! input, keys remember their place in a file, and no nesting is too deep to read.

pub mod jq;
mod parse;
pub mod patch;
mod path;
mod walk;

use std::borrow::Cow;
use std::hash::{Hash, Hasher};

use json_patch::jsonptr::Pointer;
use serde::ser::{Error, Serialize, Serializer};
use serde_json::Value;
use serde_json::value::RawValue;

pub use path::{Path, Step};

/// A JSON value that may borrow from the text that it was read from.
#[derive(Debug, Clone, Default)]
pub enum Json<'a> {
    #[default]
    Null,
    Bool(bool),
    Number(serde_json::Number),
    String(Cow<'a, str>),
    Array(Box<[Json<'a>]>),
    /// Sorted by key, each key once.
    Object(Box<[Member<'a>]>),
    /// Valid JSON that was left as text. Rules treat it as free-form.
    Raw(&'a str),
}

/// A key of an object, with its value.
#[derive(Debug, Clone)]
pub struct Member<'a> {
    pub key: Cow<'a, str>,
    pub value: Json<'a>,
    /// Where the key starts in its YAML document, in bytes.
    pub offset: u32,
    /// The YAML mapping had this key more than once.
    pub duplicate: bool,
    /// The key is a duplicate, and an earlier occurrence had a different value.
    pub overrides: bool,
    /// In YAML, no colon followed the key, as for `b` in `{name: a,b}`.
    pub bare: bool,
}

impl<'a> Member<'a> {
    pub fn new(key: Cow<'a, str>, value: Json<'a>) -> Self {
        Self { key, value, offset: 0, duplicate: false, overrides: false, bare: false }
    }

    pub fn with_value(&self, value: Json<'a>) -> Self {
        Self { key: self.key.clone(), value, ..*self }
    }
}

impl<'a> Json<'a> {
    /// Makes an object. Of members with the same key the last one wins, as in the API server.
    pub fn object(mut members: Vec<Member<'a>>) -> Self {
        members.sort_by(|a, b| a.key.cmp(&b.key));
        members.dedup_by(|later, kept| {
            let same = later.key == kept.key;
            if same {
                std::mem::swap(later, kept);
            }
            same
        });
        Self::Object(members.into_boxed_slice())
    }

    pub fn member(&self, key: &str) -> Option<&Member<'a>> {
        find_by_key(self.members(), key, |member| &member.key)
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        self.member(key).map(|member| &member.value)
    }

    /// This object without one of its keys. Any other value stays as it is.
    pub fn without(self, key: &str) -> Self {
        match self {
            Self::Object(members) if members.iter().any(|member| member.key == key) => {
                Self::Object(members.into_iter().filter(|member| member.key != key).collect())
            }
            other => other,
        }
    }

    pub fn at(&self, path: &[Step<'_>]) -> Option<&Self> {
        path.iter().try_fold(self, |value, step| match *step {
            Step::Key(key) => value.get(key),
            Step::Index(index) => value.items().get(index),
            Step::Each => None,
        })
    }

    pub fn pointed_at(&self, pointer: &Pointer) -> Option<&Self> {
        pointer.tokens().try_fold(self, |value, token| {
            let key = token.decoded();
            value.get(&key).or_else(|| value.items().get(key.parse::<usize>().ok()?))
        })
    }

    /// The member whose key ends the path.
    pub fn member_at(&self, path: &[Step<'_>]) -> Option<&Member<'a>> {
        let (Step::Key(key), parent) = path.split_last()? else { return None };
        self.at(parent)?.member(key)
    }

    pub fn members(&self) -> &[Member<'a>] {
        match self {
            Self::Object(members) => members,
            _ => &[],
        }
    }

    pub fn items(&self) -> &[Self] {
        match self {
            Self::Array(items) => items,
            _ => &[],
        }
    }

    pub fn as_str(&self) -> Option<&str> {
        match self {
            Self::String(text) => Some(text),
            _ => None,
        }
    }

    /// The string, or `""` for any other value. Kubernetes does not distinguish an empty string from an absent string.
    pub fn text(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    /// A whole number that is not negative. Zero for anything else, as Kubernetes leaves out a count of zero.
    pub fn as_count(&self) -> u64 {
        if let Self::Number(number) = self { number.as_u64().unwrap_or(0) } else { 0 }
    }

    pub fn is_true(&self) -> bool {
        matches!(self, Self::Bool(true))
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    /// Whether it is null, or what Go calls a zero value.
    pub fn is_empty(&self) -> bool {
        match self {
            Self::Null | Self::Bool(false) => true,
            Self::Number(number) => number.as_i64() == Some(0),
            Self::String(text) => text.is_empty(),
            Self::Array(items) => items.is_empty(),
            Self::Object(members) => members.iter().all(|member| member.value.is_empty()),
            Self::Bool(true) | Self::Raw(_) => false,
        }
    }

    pub fn is_object(&self) -> bool {
        matches!(self, Self::Object(_))
    }

    /// This value, with its text parsed if it was left raw.
    pub fn expanded(&self) -> Cow<'_, Self> {
        match self {
            Self::Raw(raw) => Cow::Owned(Self::parse(raw).unwrap_or_default()),
            parsed => Cow::Borrowed(parsed),
        }
    }

    /// A copy as `serde_json`'s own tree. `None` if it is nested too deeply for that.
    pub fn to_value(&self) -> Option<Value> {
        serde_json::to_value(self).ok()
    }
}

impl<'a> From<&'a Value> for Json<'a> {
    fn from(value: &'a Value) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Bool(value) => Self::Bool(*value),
            Value::Number(number) => Self::Number(number.clone()),
            Value::String(text) => Self::String(text.into()),
            Value::Array(items) => Self::Array(items.iter().map(Self::from).collect()),
            Value::Object(members) => {
                Self::object(members.iter().map(|(key, value)| Member::new(key.into(), value.into())).collect())
            }
        }
    }
}

/// Finds an entry in a slice that is sorted by key.
pub fn find_by_key<'a, T>(sorted: &'a [T], key: &str, key_of: impl Fn(&T) -> &str) -> Option<&'a T> {
    // A linear search is faster for few entries: a test for equality usually compares only the lengths, while each step
    // of a binary search compares bytes.
    const FEW_ENTRIES: usize = 64;
    if sorted.len() <= FEW_ENTRIES {
        return sorted.iter().find(|entry| key_of(entry) == key);
    }
    sorted.get(sorted.binary_search_by(|entry| key_of(entry).cmp(key)).ok()?)
}

/// A missing key reads as null, so that look-ups chain and never panic.
impl std::ops::Index<&str> for Json<'_> {
    type Output = Self;

    fn index(&self, key: &str) -> &Self {
        static NULL: Json<'static> = Json::Null;
        self.get(key).unwrap_or(&NULL)
    }
}

impl PartialEq for Json<'_> {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Null, Self::Null) => true,
            (Self::Bool(a), Self::Bool(b)) => a == b,
            (Self::Number(a), Self::Number(b)) => a == b,
            (Self::String(a), Self::String(b)) => a == b,
            (Self::Array(a), Self::Array(b)) => a == b,
            (Self::Object(a), Self::Object(b)) => a == b,
            (Self::Raw(a), Self::Raw(b)) => a == b,
            _ => false,
        }
    }
}

impl PartialEq for Member<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.key == other.key && self.value == other.value
    }
}

/// Like `PartialEq`, the hash ignores the positions of the keys in the text.
impl Hash for Json<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (std::mem::discriminant(self), self.members().len()).hash(state);
        match self {
            Self::Null => {}
            Self::Bool(value) => value.hash(state),
            Self::Number(number) => number.hash(state),
            Self::String(text) => text.hash(state),
            Self::Array(items) => items.hash(state),
            Self::Object(members) => members.iter().for_each(|member| (&member.key, &member.value).hash(state)),
            Self::Raw(text) => text.hash(state),
        }
    }
}

impl Serialize for Json<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => serializer.serialize_unit(),
            Self::Bool(value) => serializer.serialize_bool(*value),
            Self::Number(value) => value.serialize(serializer),
            Self::String(value) => serializer.serialize_str(value),
            Self::Array(items) => serializer.collect_seq(items),
            Self::Object(members) => serializer.collect_map(members.iter().map(|m| (&m.key, &m.value))),
            Self::Raw(raw) => serde_json::from_str::<&RawValue>(raw).map_err(S::Error::custom)?.serialize(serializer),
        }
    }
}

/// Compact JSON with sorted keys, so equal values give equal text.
impl std::fmt::Display for Json<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&serde_json::to_string(self).map_err(|_| std::fmt::Error)?)
    }
}

/// Whether a count is zero, so that serde can leave it out of our own JSON.
pub fn is_zero<T: Default + PartialEq>(count: &T) -> bool {
    *count == T::default()
}

/// Removes every key whose value is null, at any depth.
pub fn drop_nulls(value: &mut Value) {
    if let Some(members) = value.as_object_mut() {
        members.retain(|_, member| !member.is_null());
        members.values_mut().for_each(drop_nulls);
    }
    value.as_array_mut().into_iter().flatten().for_each(drop_nulls);
}
