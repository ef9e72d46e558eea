//! Shows what a fix changes, and no Secret's data.

use similar::TextDiff;

use super::outline::{Content, Node, outline};
use crate::json::Json;
use crate::manifest;
use crate::text::printable;

const MASK: &str = "...";

/// A unified diff with no lines of context, which would show values that have nothing to do with a fix.
/// If the file is known to hold a credential, or has a Secret, its values are masked.
pub fn diff(name: &str, before: &str, after: &str, has_credential: bool) -> String {
    let is_private = has_credential || has_secret(before) || has_secret(after);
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

fn has_secret(text: &str) -> bool {
    fn is_or_holds_one(value: &Json<'_>) -> bool {
        value["kind"].text().eq_ignore_ascii_case("Secret") && value.get("name").is_none()
            || value.members().iter().map(|member| &member.value).chain(value.items()).any(is_or_holds_one)
    }
    manifest::split(text.as_bytes()).flatten().any(|document| document.parse().iter().flatten().any(is_or_holds_one))
}

/// The text with nothing left on its lines but keys, punctuation, and the values of `apiVersion` and `kind`.
fn masked(text: &str) -> String {
    let mut result = String::new();
    for document in manifest::split(text.as_bytes()).flatten() {
        let mut is_shown = vec![false; document.text.len()];
        if let Some(root) = document.parse().ok().and_then(|_| outline(&document.text)) {
            show_keys(&root, &mut is_shown);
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
        let is_identity =
            matches!(&*entry.key, "apiVersion" | "kind") && matches!(entry.value.content, Content::Scalar);
        let end = if is_identity { entry.value.span.end } else { entry.key_span.end + ":".len() };
        if crate::text::split_fused(&entry.key).is_none() {
            is_shown.get_mut(entry.key_span.start..end).unwrap_or_default().fill(true);
        }
        show_keys(&entry.value, is_shown);
    }
}
