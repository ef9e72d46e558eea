//! A CRD's `pattern`, which is in Go's syntax. That is the `regex` crate's, while JSON Schema's
//! own keyword takes only JavaScript's.

use std::sync::OnceLock;

use jsonschema::{Keyword, ValidationError};
use regex::Regex;
use serde_json::{Map, Value};

use super::Unevaluated;

pub(super) const KEYWORD: &str = "goPattern";

pub(super) struct Pattern {
    source: String,
    /// What it demands, in words that follow the path.
    words: String,
    /// A large CRD has hundreds, and an object needs a few.
    regex: OnceLock<Option<Regex>>,
    unevaluated: Unevaluated,
}

impl Pattern {
    /// Makes the keyword for one pattern. If the schema has a `description`, messages give that in place of the
    /// pattern.
    pub fn new(schema: &Map<String, Value>, pattern: &Value, unevaluated: Unevaluated) -> Self {
        let source = pattern.as_str().unwrap_or_default().to_owned();
        let description = schema.get("description").and_then(Value::as_str);
        let words = description.map_or_else(|| format!("must match {source}"), String::from);
        Self { source, words, regex: OnceLock::new(), unevaluated }
    }
}

impl<'i> Keyword<'i> for Pattern {
    fn validate(&self, instance: &'i Value) -> Result<(), ValidationError<'i>> {
        if self.is_valid(instance) { Ok(()) } else { Err(ValidationError::custom(&self.words)) }
    }

    fn is_valid(&self, instance: &'i Value) -> bool {
        let Some(text) = instance.as_str() else { return true };
        let compile = || Regex::new(&self.source).inspect_err(|_| self.unevaluated.note(&self.source)).ok();
        self.regex.get_or_init(compile).as_ref().is_none_or(|regex| regex.is_match(text))
    }
}
