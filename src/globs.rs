//! Patterns for names, as the configuration writes them.

use globset::{Glob, GlobSet};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The characters that may have a special meaning in a pattern.
const SPECIAL: [char; 7] = ['*', '?', '{', '}', '[', ']', '\\'];

/// Patterns in which `*` stands for any text and `?` for one character.
#[derive(Debug, Clone, Default, Deserialize, Serialize, JsonSchema)]
#[serde(try_from = "Vec<String>", into = "Vec<String>")]
#[schemars(with = "Vec<String>")]
pub struct Globs(Vec<Pattern>);

#[derive(Debug, Clone)]
struct Pattern {
    text: String,
    /// `None` for a plain name.
    wildcard: Option<Wildcard>,
}

/// A compiled pattern, with the lengths of its literal prefix and suffix. Comparing the prefix and the suffix rejects
/// most texts far more cheaply than the matcher does.
#[derive(Debug, Clone)]
struct Wildcard {
    start: usize,
    end: usize,
    matcher: Box<GlobSet>,
}

impl Globs {
    /// Compiles the patterns. If one is invalid, the result matches nothing.
    pub fn of(patterns: &[&str]) -> Self {
        Self::try_from(patterns.iter().map(ToString::to_string).collect::<Vec<_>>()).unwrap_or_default()
    }

    pub fn matches(&self, text: &str) -> bool {
        self.0.iter().any(|pattern| pattern.matches(text))
    }

    pub fn matching(&self, text: &str) -> impl Iterator<Item = &String> {
        self.0.iter().filter(|pattern| pattern.matches(text)).map(|pattern| &pattern.text)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn patterns(&self) -> impl Iterator<Item = &String> {
        self.0.iter().map(|pattern| &pattern.text)
    }
}

impl Pattern {
    fn new(text: String) -> Result<Self, globset::Error> {
        let (Some((start, _)), Some((_, end))) = (text.split_once(SPECIAL), text.rsplit_once(SPECIAL)) else {
            return Ok(Self { text, wildcard: None });
        };
        // `**/a` matches `a` too.
        let end = end.trim_start_matches('/');
        let wildcard = Wildcard { start: start.len(), end: end.len(), matcher: compile(&text)?.into() };
        Ok(Self { text, wildcard: Some(wildcard) })
    }

    fn matches(&self, text: &str) -> bool {
        let Some(Wildcard { start, end, matcher }) = &self.wildcard else { return self.text == text };
        // Compare byte by byte, since the first byte usually decides. User names all start alike, so compare the suffix
        // first.
        let agree = |(ours, theirs): (u8, u8)| ours == theirs;
        self.text.bytes().rev().zip(text.bytes().rev()).take(*end).all(agree)
            && self.text.bytes().zip(text.bytes()).take(*start).all(agree)
            && matcher.is_match(text)
    }
}

/// Compiles the pattern into a `GlobSet` with one member, because a lone `Glob` panics if it is too large.
fn compile(pattern: &str) -> Result<GlobSet, globset::Error> {
    // Brackets are list indexes here, not character classes.
    GlobSet::new([Glob::new(&pattern.replace("[]", "[*]").replace('[', r"\[").replace(']', r"\]"))?])
}

impl TryFrom<Vec<String>> for Globs {
    type Error = globset::Error;

    fn try_from(patterns: Vec<String>) -> Result<Self, Self::Error> {
        patterns.into_iter().map(Pattern::new).collect::<Result<_, _>>().map(Self)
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
        globs.0.into_iter().map(|pattern| pattern.text).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Every text of up to four of these pieces.
    fn texts_of(pieces: &[&str]) -> Vec<String> {
        let longer = |texts: &Vec<String>| {
            Some(texts.iter().flat_map(|text| pieces.iter().map(move |piece| format!("{text}{piece}"))).collect())
        };
        std::iter::successors(Some(vec![String::new()]), longer).take(5).flatten().collect()
    }

    #[test]
    fn the_short_cuts_agree_with_the_compiled_pattern() {
        let texts = texts_of(&["a", "/", "[1]"]);
        for pattern in texts_of(&["a", "/", "*", "{a,/}", "[]", r"\"]).into_iter().skip(1) {
            let (globs, compiled) = (pattern.parse::<Globs>(), compile(&pattern));
            assert_eq!(globs.is_ok(), compiled.is_ok(), "{pattern}");
            let (Ok(globs), Ok(compiled)) = (globs, compiled) else { continue };
            for text in &texts {
                assert_eq!(globs.matches(text), compiled.is_match(text), "{pattern} on {text}");
            }
        }
    }
}
