//! Shows what a fix changes, and no text of a field.

use std::ops::Range;

use similar::TextDiff;

use crate::json::Json;
use crate::manifest::{self, Document, Entry};
use crate::rules::has_credential;
use crate::text::{printable, split_fused};

const MASK: &str = "...";

/// A unified diff with no lines of context, which would show values that have nothing to do with a fix.
/// Any text may be a password, so all of it is masked. In a file with a Secret, or with something that looks like a
/// credential, numbers and booleans are too.
pub fn diff(name: &str, before: &str, after: &str) -> String {
    let is_private = is_private(before) || is_private(after);
    let [before, after] = [before, after].map(|text| masked(text, is_private));
    let name = printable(name);
    let diff = TextDiff::from_lines(&before, &after).unified_diff().context_radius(0).header(&name, &name).to_string();
    // Tabs and line ends must stay for the diff to apply, and are harmless.
    let printable_line = |line: &str| {
        let content = line.trim_end_matches(['\r', '\n']);
        content.split('\t').map(printable).collect::<Vec<_>>().join("\t") + &line[content.len()..]
    };
    diff.split_inclusive('\n').map(printable_line).collect()
}

fn is_private(text: &str) -> bool {
    let mut documents = manifest::split(text.as_bytes()).flatten();
    documents
        .any(|document| document.parse().iter().flatten().any(|tree| tree.contains(&is_secret) || has_credential(tree)))
}

/// A reference to a Secret does not count.
fn is_secret(value: &Json<'_>) -> bool {
    let is_reference = value.get("name").is_some() && value.get("data").or(value.get("stringData")).is_none();
    value["kind"].text().eq_ignore_ascii_case("Secret") && !is_reference
}

/// How to print a byte of a document.
#[derive(Clone, Copy, PartialEq)]
enum Show {
    Yes,
    No,
    /// It is in no scalar: a dash or a bracket is shown, and a comment or an anchor is not.
    Punctuation,
}

/// The text with `...` for its values and comments.
fn masked(text: &str, is_private: bool) -> String {
    let mut result = String::new();
    for document in manifest::split(text.as_bytes()).flatten() {
        let shows = shows(&document, is_private);
        let mut is_in_comment = false;
        for (offset, c) in document.text.char_indices() {
            let show = shows.get(offset).copied().unwrap_or(Show::No);
            is_in_comment = c != '\n' && (is_in_comment || show == Show::Punctuation && c == '#');
            let is_punctuation = show == Show::Punctuation && !is_in_comment && "-:,[]{}\t".contains(c);
            if show == Show::Yes || is_punctuation || matches!(c, '\r' | '\n') {
                result.push(c);
            } else if !result.ends_with(MASK) {
                result.push_str(if c == ' ' { " " } else { MASK });
            }
        }
    }
    result
}

/// How to print each byte. A document that cannot be parsed has none that is shown.
fn shows(document: &Document, is_private: bool) -> Vec<Show> {
    let Some((tree, spans)) = document.parse_for_editing() else { return Vec::new() };
    let mut shows = vec![Show::Punctuation; document.text.len()];
    let mut mark = |span: &Range<usize>, show| shows.get_mut(span.clone()).unwrap_or_default().fill(show);
    let written = |span: &Range<usize>| document.text.get(span.clone()).unwrap_or_default();
    for scalar in &spans.scalars {
        mark(scalar, Show::No);
    }
    // A number in a list stays masked: it is as likely the argument after `--pin`.
    for Entry { key, value, .. } in spans.entries.values() {
        // A key without a value may be a value that a typo has made a key.
        if !value.is_empty() && split_fused(written(key).trim_matches(['"', '\''])).is_none() {
            mark(key, Show::Yes);
        }
        let is_plain =
            matches!(written(value), "true" | "false") || written(value).bytes().all(|it| it.is_ascii_digit());
        if is_plain && !is_private {
            mark(value, Show::Yes);
        }
    }
    let api_versions = manifest::objects(&tree).into_iter().chain([&tree]).filter_map(|it| it.member("apiVersion"));
    for entry in api_versions.filter(|it| it.value.as_str().is_some()).filter_map(|it| spans.of(it)) {
        mark(&entry.value, Show::Yes);
    }
    shows
}
