//! A CRD's `pattern`, which is in Go's syntax. JSON Schema's own keyword takes only JavaScript's.

use std::sync::OnceLock;

use jsonschema::{Keyword, ValidationError};
use regex::Regex;
use serde_json::Value;

use super::instance::Tree;
use super::{Unevaluated, go_regex};
use crate::json::Json;

pub(super) const KEYWORD: &str = "goPattern";

pub(super) struct Pattern {
    source: String,

    /// Compiled on first use. A large CRD has hundreds of patterns, and one object needs only a few.
    regex: OnceLock<Option<Regex>>,
    unevaluated: Unevaluated,
}

impl Pattern {
    pub fn new(pattern: &Value, unevaluated: Unevaluated) -> Self {
        Self { source: pattern.as_str().unwrap_or_default().to_owned(), regex: OnceLock::new(), unevaluated }
    }
}

impl<'i> Keyword<'i, Tree> for Pattern {
    fn validate(&self, instance: &'i Json<'i>) -> Result<(), ValidationError<'i>> {
        if self.is_valid(instance) {
            Ok(())
        } else {
            Err(ValidationError::custom(format!("must match {}", self.source)))
        }
    }

    fn is_valid(&self, instance: &'i Json<'i>) -> bool {
        let Some(text) = instance.as_str() else { return true };
        let compile = || {
            let regex = go_regex::translated(&self.source).and_then(|source| Regex::new(&source).ok());
            if regex.is_none() {
                self.unevaluated.note(&self.source);
            }
            regex
        };
        self.regex.get_or_init(compile).as_ref().is_none_or(|regex| regex.is_match(text))
    }
}
