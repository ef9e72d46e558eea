//! The entries of the option `kinds`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::schema::builtin;
use crate::schema::hint::{closest, is_same_word};

/// A group and a kind, written as `group/Kind`. For the core group, write only `Kind`.
#[derive(Clone, Deserialize, Serialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(with = "String", inline)]
pub struct Kind {
    pub group: String,
    pub kind: String,
}

impl TryFrom<String> for Kind {
    type Error = String;

    fn try_from(entry: String) -> Result<Self, String> {
        let (group, kind) = entry.rsplit_once('/').unwrap_or(("", &entry));
        let can_match = if builtin::is_group(group) {
            builtin::find_kind(group, kind).is_some()
        } else {
            builtin::is_custom_group(group)
                && kind.starts_with(|c: char| c.is_ascii_uppercase())
                && kind.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
        };
        if can_match {
            return Ok(Self { group: group.into(), kind: kind.into() });
        }
        let hint = match suggestion(kind) {
            Some(meant) if !builtin::is_custom_group(group) => format!("Did you mean {meant}?"),
            _ => "Write a custom kind as example.com/Widget, with no version, plural or glob.".into(),
        };
        Err(format!("{entry:?} matches no kind. {hint}"))
    }
}

impl From<Kind> for String {
    fn from(Kind { group, kind }: Kind) -> Self {
        if group.is_empty() { kind } else { format!("{group}/{kind}") }
    }
}

/// The built-in kind that was most likely meant, as the option spells it.
fn suggestion(kind: &str) -> Option<String> {
    let same_word = builtin::kinds().find(|it| is_same_word(it.gvk.kind, kind) || it.plural.eq_ignore_ascii_case(kind));
    let misspelt = || {
        let name = closest(kind, builtin::kinds().map(|it| it.gvk.kind))?;
        builtin::kinds().find(|it| it.gvk.kind == name)
    };
    let gvk = same_word.or_else(misspelt)?.gvk;
    Some(Kind { group: gvk.group.into(), kind: gvk.kind.into() }.into())
}
