//! Reads YAML and JSON as kubectl does, and remembers where each key stands.

mod budget;
mod cause;
mod error;

pub mod files;
mod folder;
mod kubectl;
mod plain;
mod scalar;
mod spans;
mod split;
#[cfg(test)]
mod tests;
mod yaml;

use std::collections::BTreeMap;
use std::sync::{LazyLock, OnceLock};

use json_patch::jsonptr::Pointer;
use memchr::memmem::Finder;
use ropey::Rope;

pub use budget::Budget;

pub use folder::{files_in, git};
pub use spans::{SpannedMember, Spans};
pub use split::{decoded, split};

use crate::json::{Json, Member, Path};
use crate::text::{HIDDEN_KEY, split_fused, without_fused_value};
use budget::VALUE_BYTES;

pub const UNRENDERED: &str = "this looks like an unrendered template: check the output of `helm template` instead";
const MAX_DUPLICATES: usize = 1000;

/// The text between two `---` lines.
#[derive(Debug, Default)]
pub struct Document {
    pub text: String,
    /// Counted from 1.
    pub first_line: usize,
    /// Parsing refuses YAML that kubectl cannot read, or reads differently.
    is_for_kubectl: bool,
    /// The offset and description of a flaw that the splitter has repaired, but that kubectl cannot read.
    repaired: Option<(usize, &'static str)>,
    /// An index that finds lines and columns, however long a line is. It is built only for a document with findings.
    lines: OnceLock<Rope>,
    /// The cached result of `overwritten_objects`. Finding it takes a second parse, which must not be repeated for each
    /// list item.
    overwritten: OnceLock<Vec<String>>,
}

/// A line and a column, both counted from 1. The column counts characters.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize)]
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
#[derive(Debug, Clone, serde::Serialize)]
pub struct Spot {
    #[serde(flatten)]
    pub position: Position,
    #[serde(skip)]
    pub key: String,
    /// What stands before the key on its line, if that is only indentation and list dashes.
    #[serde(skip)]
    pub indent: Option<String>,
}

impl Document {
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), first_line: 1, ..Self::default() }
    }

    /// Makes parsing refuse YAML that kubectl cannot read. Use this for manifests that have not been applied yet.
    pub fn for_kubectl(self) -> Self {
        Self { is_for_kubectl: true, ..self }
    }

    /// A mistake at this place of a tree.
    pub fn mistake(&self, tree: &Json<'_>, pointer: &Pointer, reason: impl Into<String>) -> Unreadable {
        Unreadable { position: self.spot(tree, pointer).position, reason: reason.into() }
    }

    /// One tree for YAML, several for a stream of JSON objects, none if there are only comments.
    pub fn parse(&self) -> Result<Vec<Json<'_>>, Unreadable> {
        self.parse_within(&Budget::default())
    }

    /// As [`Self::parse`], with the caller's limits.
    pub fn parse_within(&self, budget: &Budget) -> Result<Vec<Json<'_>>, Unreadable> {
        self.parse_noting(budget, None)
    }

    /// The document's only tree, and where its members stand.
    pub fn parse_for_editing(&self) -> Option<(Json<'_>, Spans)> {
        let mut spans = Spans::default();
        let [tree] = self.parse_noting(&Budget::default(), Some(&mut spans)).ok()?.try_into().ok()?;
        Some((tree, spans))
    }

    fn parse_noting(&self, budget: &Budget, spans: Option<&mut Spans>) -> Result<Vec<Json<'_>>, Unreadable> {
        let trees = match self.repaired {
            Some((offset, reason)) if self.is_for_kubectl => Err(kubectl::refusal(offset, reason)),
            _ => yaml::parse(&self.text, budget, self.is_for_kubectl, spans),
        };
        trees.map_err(|error| Unreadable { position: self.locate(error.offset).0, reason: error.reason })
    }

    /// Whether an object in the text may have a kind that starts with one of these. If not, the caller need not parse.
    pub fn may_have_kind(&self, kinds: &[&str]) -> bool {
        static KEY: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new("kind"));
        KEY.find_iter(self.text.as_bytes()).any(|at| {
            let after_key = self.text[at + "kind".len()..].trim_start_matches(['"', '\'', ' ', '\t', '\r', '\n']);
            let Some(value) = after_key.strip_prefix(':') else { return false };
            let value = value.trim_start_matches(['"', '\'', ' ', '\t', '\r', '\n']);
            // An anchor, an alias, a tag, a comment or a block may hide the kind.
            value.starts_with(['&', '*', '!', '#', '|', '>']) || kinds.iter().any(|kind| value.starts_with(kind))
        })
    }

    /// The template from which Helm rendered the document, and the line number of the `# Source:` comment that names
    /// it.
    pub fn helm_source(&self) -> Option<(&str, usize)> {
        let mut lines = self.text.lines().take(3).zip(self.first_line..);
        lines.find_map(|(line, number)| Some((line.strip_prefix("# Source: ")?.trim_end(), number)))
    }

    /// The earlier manifests that `tree` overwrites because a `---` is missing, each as `Kind "name"`.
    pub fn overwritten_objects(&self, tree: &Json<'_>) -> Vec<String> {
        let is_repeated = |key| tree.member(key).is_some_and(|member| member.duplicate);
        if !is_repeated("kind") || !is_repeated("metadata") {
            return Vec::new();
        }
        self.overwritten.get_or_init(|| self.find_overwritten_objects()).clone()
    }

    fn find_overwritten_objects(&self) -> Vec<String> {
        let members = yaml::written_members(&self.text).unwrap_or_default();
        let values = |key| members.iter().filter(move |member| member.key == key).map(|member| &member.value);
        let named =
            |(kind, metadata): (&Json<'_>, &Json<'_>)| format!("{} \"{}\"", kind.text(), metadata["name"].text());
        let mut objects: Vec<_> = values("kind").zip(values("metadata")).map(named).collect();
        objects.pop();
        objects
    }

    /// The key at the pointer, or else its nearest ancestor that exists.
    pub fn spot(&self, tree: &Json<'_>, pointer: &Pointer) -> Spot {
        let (mut member, mut value) = (None, tree);
        for token in pointer {
            let key = token.decoded();
            if let Some(found) = value.member(&key) {
                (member, value) = (Some(found), &found.value);
            } else if let Some(item) = key.parse().ok().and_then(|index: usize| value.items().get(index)) {
                (member, value) = (first_member(item).or(member), item);
            } else {
                break;
            }
        }
        let member = member.or_else(|| first_member(tree));
        let offset = member.map_or(0, |member| member.offset as usize);
        let key = match member {
            Some(member) if member.bare => HIDDEN_KEY.into(),
            Some(member) if split_fused(&member.key).is_some() => without_fused_value(&member.key).into(),
            _ => written_key(self.text.get(offset..).unwrap_or_default()).into(),
        };
        let (position, indent) = self.locate(offset);
        Spot { position, key, indent: indent.chars().all(|c| matches!(c, ' ' | '\t' | '-')).then(|| indent.to_owned()) }
    }

    /// The position of an offset, and the text before it on its line.
    fn locate(&self, offset: usize) -> (Position, &str) {
        let (lines, offset) =
            (self.lines.get_or_init(|| Rope::from_str(&self.text)), self.text.floor_char_boundary(offset));
        let line = lines.byte_to_line(offset);
        let column = lines.byte_to_char(offset) - lines.line_to_char(line) + 1;
        let before = self.text.get(lines.line_to_byte(line)..offset).unwrap_or_default();
        (Position { line: self.first_line + line, column }, before)
    }
}

fn first_member<'t, 'a>(value: &'t Json<'a>) -> Option<&'t Member<'a>> {
    value.members().iter().min_by_key(|member| member.offset)
}

/// The key that the text starts with. The result may be cut short, but never includes a value.
fn written_key(text: &str) -> &str {
    let end = match text.chars().next() {
        Some(quote @ ('"' | '\'')) => text.match_indices(quote).nth(1).map(|(index, _)| index + 1),
        _ => text.find([':', ',', '}', '#', '\n', '\r']),
    };
    text.get(..end.unwrap_or_default()).unwrap_or_default().trim_end()
}

/// Parses the YAML or JSON in a string field. The result is empty if the text cannot be parsed or is too large.
pub fn parse_embedded(text: &str) -> Vec<Json<'_>> {
    yaml::parse(text, &Budget::for_embedded(text), false, None).unwrap_or_default()
}

/// Whether the key is a directive such as `$patch`. A directive controls a strategic merge, and is never stored.
pub fn is_directive(key: &str) -> bool {
    key.starts_with('$')
        && matches!(
            key.split('/').next(),
            Some("$patch" | "$retainKeys" | "$setElementOrder" | "$deleteFromPrimitiveList")
        )
}

pub fn has_directive(map: &Json<'_>) -> bool {
    map.members().iter().any(|member| is_directive(&member.key))
}

/// Whether SOPS has encrypted the document.
pub fn is_sops_file(tree: &Json<'_>) -> bool {
    tree["sops"].get("mac").is_some()
}

/// Whether it is a `List` of objects, as `kubectl get -o yaml` prints it.
pub fn is_list(tree: &Json<'_>) -> bool {
    tree["kind"].text().ends_with("List") && matches!(tree.get("items"), Some(Json::Array(_) | Json::Null))
}

/// The tree itself, or the items of a list.
pub fn objects<'t, 'a>(tree: &'t Json<'a>) -> Vec<&'t Json<'a>> {
    match tree {
        Json::Array(items) => items.iter().flat_map(objects).collect(),
        _ if is_list(tree) => tree["items"].items().iter().flat_map(objects).collect(),
        _ => vec![tree],
    }
}

/// Gives `apiVersion` and `kind` to the items of a typed list such as a `ConfigMapList`, which need not repeat
/// them.
fn name_list_items(list: &mut Json<'_>, budget: &Budget) -> Result<(), String> {
    let kind = list.member("kind").filter(|kind| kind.value.text().ends_with("List")).cloned();
    let (Some(mut kind), Some(api_version)) = (kind, list.member("apiVersion").cloned()) else { return Ok(()) };
    kind.value = Json::String(kind.value.text().strip_suffix("List").unwrap_or_default().to_owned().into());
    let Json::Object(members) = list else { return Ok(()) };
    let Some(Member { value: Json::Array(items), .. }) = members.iter_mut().find(|member| member.key == "items") else {
        return Ok(());
    };
    let is_typed = !kind.value.is_empty() && api_version.value.as_str().is_some();
    for item in
        items.iter_mut().filter(|it| is_typed && it.is_object() && it.get("kind").or(it.get("apiVersion")).is_none())
    {
        budget.build(2 * VALUE_BYTES + api_version.value.text().len() + kind.value.text().len())?;
        *item = Json::object([item.members(), &[api_version.clone(), kind.clone()]].concat());
    }
    Ok(())
}

/// The paths of the keys that a mapping has more than once. Each key is listed once, even if aliases repeat its
/// mapping.
pub fn duplicate_keys<'a>(object: &'a Json<'a>) -> Vec<Path<'a>> {
    if !object.contains(&|value| value.members().iter().any(|member| member.duplicate)) {
        return Vec::new();
    }
    let mut found = BTreeMap::new();
    object.walk_with(&object, &mut Path::default(), &mut |path, parent, value| {
        if let Some(member) = parent.member(path.last_key()).filter(|it| it.duplicate && found.len() < MAX_DUPLICATES) {
            found.entry(member.offset).or_insert_with(|| path.clone());
        }
        Some(value)
    });
    found.into_values().collect()
}

#[cfg(test)]
pub fn yaml(text: &str) -> Json<'_> {
    yaml::parse(text, &Budget::default(), false, None).unwrap().remove(0)
}
