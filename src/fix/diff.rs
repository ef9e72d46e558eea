//! Shows what a fix changes, and no Secret's data.

use similar::TextDiff;

use super::outline::{Content, Node, outline};
use crate::json::Json;
use crate::manifest;
use crate::rules::has_credential;
use crate::text::{printable, split_fused};

const MASK: &str = "...";

/// A unified diff with no lines of context, which would show values that have nothing to do with a fix.
/// If the file has a Secret, or something that looks like a credential, its values are masked.
pub fn diff(name: &str, before: &str, after: &str) -> String {
    let is_private = is_private(before) || is_private(after);
    let [before, after] = [before, after].map(|text| if is_private { masked(text) } else { text.to_owned() });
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
    documents.any(|document| document.parse().iter().flatten().any(|tree| has_secret(tree) || has_credential(tree)))
}

/// Whether the value is a Secret or holds one. A reference to one does not count.
fn has_secret(value: &Json<'_>) -> bool {
    let is_reference = value.get("name").is_some() && value.get("data").or(value.get("stringData")).is_none();
    value["kind"].text().eq_ignore_ascii_case("Secret") && !is_reference
        || value.members().iter().map(|member| &member.value).chain(value.items()).any(has_secret)
}

/// The text with nothing left on its lines but keys and the value of each `apiVersion`.
fn masked(text: &str) -> String {
    let mut result = String::new();
    for document in manifest::split(text.as_bytes()).flatten() {
        let mut is_shown = vec![false; document.text.len()];
        if let Some(root) = document.parse().ok().and_then(|_| outline(&document.text)) {
            show_keys(&root, &mut is_shown);
            if let Some(span) = root.entry("apiVersion").and_then(|entry| entry.span(&document.text)) {
                is_shown.get_mut(span).unwrap_or_default().fill(true);
            }
        }
        for (offset, c) in document.text.char_indices() {
            if is_shown.get(offset) == Some(&true) || matches!(c, '\r' | '\n') {
                result.push(c);
            } else if !result.ends_with(MASK) {
                result.push_str(if c == ' ' { " " } else { MASK });
            }
        }
    }
    result
}

fn show_keys(node: &Node, is_shown: &mut [bool]) {
    if let Content::List(items) = &node.content {
        for item in items {
            show_keys(item, is_shown);
        }
    }
    // A key without a value may be a value that a typo has made a key.
    for entry in node.entries().iter().filter(|entry| !entry.value.span.is_empty()) {
        if split_fused(&entry.key).is_none() {
            is_shown.get_mut(entry.key_span.start..=entry.key_span.end).unwrap_or_default().fill(true);
        }
        show_keys(&entry.value, is_shown);
    }
}
