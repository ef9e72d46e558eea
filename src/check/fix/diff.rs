//! Shows what a fix changes, and no text of a field.

use std::ops::Range;

use similar::TextDiff;

use super::outline::{Content, Entry, Node, outline};
use crate::json::Json;
use crate::manifest;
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
        let root = document.parse().ok().and_then(|_| outline(&document.text));
        let mut shows = vec![if root.is_some() { Show::Punctuation } else { Show::No }; document.text.len()];
        if let Some(root) = root {
            Marker { text: &document.text, is_private, shows: &mut shows }.visit(&root, true);
        }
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

/// Marks the scalars of a document.
struct Marker<'a> {
    text: &'a str,
    is_private: bool,
    shows: &'a mut [Show],
}

impl Marker<'_> {
    fn visit(&mut self, node: &Node, is_root: bool) {
        match &node.content {
            Content::Scalar => {
                let written = self.text.get(node.span.clone()).unwrap_or_default();
                let is_plain = matches!(written, "true" | "false") || written.bytes().all(|byte| byte.is_ascii_digit());
                // A number in a list is as likely the argument after `--pin`.
                self.mark(&node.span, is_plain && !self.is_private && self.follows_colon(node));
            }
            Content::List(items) => items.iter().for_each(|item| self.visit(item, is_root)),
            Content::Map { entries, .. } => {
                for Entry { key, key_span, value } in entries {
                    // A key without a value may be a value that a typo has made a key.
                    self.mark(key_span, !value.span.is_empty() && split_fused(key).is_none());
                    if is_root && key == "apiVersion" && matches!(value.content, Content::Scalar) {
                        self.mark(&value.span, true);
                    } else {
                        self.visit(value, is_root && key == "items");
                    }
                }
            }
        }
    }

    fn follows_colon(&self, node: &Node) -> bool {
        self.text.get(..node.span.start).is_some_and(|before| before.trim_end().ends_with(':'))
    }

    fn mark(&mut self, span: &Range<usize>, is_shown: bool) {
        self.shows.get_mut(span.clone()).unwrap_or_default().fill(if is_shown { Show::Yes } else { Show::No });
    }
}
