//! Patterns for names, as the configuration writes them.

use globset::{Glob, GlobSet, GlobSetBuilder};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Patterns in which `*` stands for any text and `?` for one character.
#[derive(Debug, Clone, Default, Deserialize, Serialize, JsonSchema)]
#[serde(try_from = "Vec<String>", into = "Vec<String>")]
#[schemars(with = "Vec<String>")]
pub struct Globs {
    patterns: Vec<String>,
    set: GlobSet,
}

impl Globs {
    /// Compiles the patterns. If one is invalid, the result matches nothing.
    pub fn of(patterns: &[&str]) -> Self {
        Self::try_from(patterns.iter().map(ToString::to_string).collect::<Vec<_>>()).unwrap_or_default()
    }

    pub fn matches(&self, text: &str) -> bool {
        !self.patterns.is_empty() && self.set.is_match(text)
    }

    pub fn matching(&self, text: &str) -> impl Iterator<Item = &String> {
        self.set.matches(text).into_iter().filter_map(|index| self.patterns.get(index))
    }

    pub fn is_empty(&self) -> bool {
        self.patterns.is_empty()
    }

    pub fn patterns(&self) -> &[String] {
        &self.patterns
    }
}

impl TryFrom<Vec<String>> for Globs {
    type Error = globset::Error;

    fn try_from(patterns: Vec<String>) -> Result<Self, Self::Error> {
        let mut set = GlobSetBuilder::new();
        for pattern in &patterns {
            // Brackets are list indexes here, not character classes.
            set.add(Glob::new(&pattern.replace("[]", "[*]").replace('[', r"\[").replace(']', r"\]"))?);
        }
        Ok(Self { set: set.build()?, patterns })
    }
}

impl std::str::FromStr for Globs {
    type Err = globset::Error;

    fn from_str(pattern: &str) -> Result<Self, Self::Err> {
        vec![pattern.to_owned()].try_into()
    }
}

impl From<Globs> for Vec<String> {
    fn from(globs: Globs) -> Self {
        globs.patterns
    }
}
