//! Reads YAML and JSON as kubectl does, and remembers where each key stands.

pub mod files;
mod scalar;
mod split;
#[cfg(test)]
mod tests;
mod yaml;

use json_patch::jsonptr::Pointer;

pub use split::{decoded, split};

use crate::json::{Json, Path, Step};

/// The text between two `---` lines.
#[derive(Debug)]
pub struct Document {
    pub text: String,
    /// Counted from 1.
    pub first_line: usize,
}

/// Counted from 1, the column in characters.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Position {
    pub line: usize,
    pub column: usize,
}

/// Why some input cannot be read. It never quotes the input.
#[derive(Debug, thiserror::Error)]
#[error("line {}, column {}: {reason}", position.line, position.column)]
pub struct Unreadable {
    pub position: Position,
    pub reason: String,
}

/// A key as it is written in a file.
#[derive(Debug, Clone)]
pub struct Spot {
    pub position: Position,
    pub key: String,
    /// What stands before the key on its line, if that is only indentation and list dashes.
    pub indent: Option<String>,
}

impl Document {
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), first_line: 1 }
    }

    /// One tree for YAML, several for a stream of JSON objects, none if there are only comments.
    pub fn parse(&self) -> Result<Vec<Json<'_>>, Unreadable> {
        yaml::parse(&self.text)
            .map_err(|error| Unreadable { position: self.position(error.offset), reason: error.reason })
    }

    /// The key at the pointer, or the nearest one around it that exists.
    pub fn spot(&self, tree: &Json<'_>, pointer: &Pointer) -> Spot {
        let mut offset = tree.members().iter().map(|member| member.offset).min().unwrap_or_default();
        let mut value = tree;
        for token in pointer {
            let key = token.decoded();
            if let Some(member) = value.member(&key) {
                (offset, value) = (member.offset, &member.value);
            } else if let Some(item) = key.parse().ok().and_then(|index: usize| value.items().get(index)) {
                offset = item.members().iter().map(|member| member.offset).min().unwrap_or(offset);
                value = item;
            } else {
                break;
            }
        }
        let (before, rest) = self.text.split_at_checked(offset as usize).unwrap_or_default();
        let indent = before.rsplit(['\n', '\r']).next().unwrap_or_default();
        Spot {
            position: self.position(before.len()),
            key: written_key(rest).to_owned(),
            indent: indent.chars().all(|c| matches!(c, ' ' | '\t' | '-')).then(|| indent.to_owned()),
        }
    }

    fn position(&self, offset: usize) -> Position {
        let before = self.text.get(..offset).unwrap_or(&self.text);
        // A lone carriage return ends a line too.
        let breaks = before.matches('\n').count() + before.matches('\r').count() - before.matches("\r\n").count();
        let line = before.rsplit(['\n', '\r']).next().unwrap_or_default();
        Position { line: self.first_line + breaks, column: line.chars().count() + 1 }
    }
}

/// The key that the text starts with. It may stop short, but never runs on into a value.
fn written_key(text: &str) -> &str {
    let end = match text.chars().next() {
        Some(quote @ ('"' | '\'')) => text.match_indices(quote).nth(1).map(|(index, _)| index + 1),
        _ => text.find([':', ',', '}', '#', '\n', '\r']),
    };
    text.get(..end.unwrap_or_default()).unwrap_or_default().trim_end()
}

/// The tree itself, or the items of a list, as `kubectl get -o yaml` prints them.
pub fn objects<'t, 'a>(tree: &'t Json<'a>) -> Vec<&'t Json<'a>> {
    match tree {
        Json::Array(items) => items.iter().flat_map(objects).collect(),
        _ if tree["kind"].text().ends_with("List") && tree.get("items").is_some() => {
            tree["items"].items().iter().flat_map(objects).collect()
        }
        _ => vec![tree],
    }
}

/// The keys that a mapping has more than once. All but the last value of each are lost.
pub fn duplicate_keys<'a>(object: &'a Json<'a>) -> Vec<Path<'a>> {
    fn visit<'a>(value: &'a Json<'a>, path: &mut Path<'a>, found: &mut Vec<Path<'a>>) {
        let members = value.members().iter().map(|member| (Step::Key(&member.key), &member.value, member.duplicate));
        let items = value.items().iter().enumerate().map(|(index, item)| (Step::Index(index), item, false));
        for (step, child, is_duplicate) in members.chain(items) {
            path.push(step);
            if is_duplicate {
                found.push(path.clone());
            }
            visit(child, path, found);
            path.pop();
        }
    }
    let mut found = Vec::new();
    visit(object, &mut Path::default(), &mut found);
    found
}

#[cfg(test)]
pub fn yaml(text: &str) -> Json<'_> {
    yaml::parse(text).unwrap().remove(0)
}
