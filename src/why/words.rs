//! Parses the messages of other programs, and quotes them without credentials or Secret data.

use std::cell::RefCell;
use std::collections::HashMap;

use regex::Regex;

use crate::redaction::without_secrets;

/// The limit on a quoted message. Argo CD's longest errors repeat a command with all of a cluster's API versions.
const MAX_REPEATED_BYTES: usize = 8 << 10;
/// Matches a message about the content of a Secret. Such a message may quote the Secret's data in any form.
const ABOUT_SECRET: &str =
    r#"(?i:kind)\\?"?[:=] ?\\?"?Secret\b|\bSecret(\.v1\S*)?/|\bSecret (in version|"[^"]*" is invalid)"#;
const ENCLOSED: &str = r#"(?s)"(?:[^"\\]|\\.)*"?|\B'[^']*'?|`[^`]*`?|<[^>]*>|\{.*\}|\{.*|\B\[[^\]]*\]?"#;

fn compiled(pattern: &str) -> Option<Regex> {
    thread_local!(static KNOWN: RefCell<HashMap<String, Option<Regex>>> = RefCell::default());
    KNOWN.with_borrow_mut(|known| known.entry(pattern.into()).or_insert_with(|| Regex::new(pattern).ok()).clone())
}

/// The groups of each match of the pattern. A group that took no part is empty.
pub fn find_all<'a, const N: usize>(pattern: &str, text: &'a str) -> Vec<[&'a str; N]> {
    let Some(pattern) = compiled(pattern) else { return Vec::new() };
    let groups =
        |found: regex::Captures<'a>| std::array::from_fn(|index| found.get(index + 1).map_or("", |it| it.as_str()));
    pattern.captures_iter(text).map(groups).collect()
}

pub fn find<'a, const N: usize>(pattern: &str, text: &'a str) -> Option<[&'a str; N]> {
    find_all(pattern, text).into_iter().next()
}

pub fn has(pattern: &str, text: &str) -> bool {
    find::<0>(pattern, text).is_some()
}

/// The remedy for the first pattern that matches the message.
pub fn remedy_for(remedies: &[(&str, &'static str)], words: &str) -> Option<&'static str> {
    remedies.iter().find(|(pattern, _)| has(pattern, words)).map(|(_, remedy)| *remedy)
}

/// The whole text as one sentence, without credentials and without anything that may be a Secret's data.
pub fn repeated(text: &str) -> String {
    if has(ABOUT_SECRET, text) { without_quotations(text) } else { as_sentence(&without_secrets(text)) }
}

/// Redacts a message about a Secret. Everything in quotes or brackets becomes `...`.
pub fn without_quotations(text: &str) -> String {
    let text = without_secrets(text);
    as_sentence(&compiled(ENCLOSED).map_or("...".into(), |enclosed| enclosed.replace_all(&text, "...")))
}

/// Puts the text on one line, and ends it like a sentence. A text that is too long loses its middle, since the reason
/// is usually at the end.
pub fn as_sentence(text: &str) -> String {
    let mut text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    if text.len() > MAX_REPEATED_BYTES {
        let cut = text.floor_char_boundary(MAX_REPEATED_BYTES / 2)
            ..text.floor_char_boundary(text.len() - MAX_REPEATED_BYTES / 2);
        text.replace_range(cut, " ... ");
    }
    format!("{text}{}", if text.ends_with(['.', '?', '!']) { "" } else { "." })
}

/// Whether this error message is about a write that Argo CD made with the sync option `Replace=true`.
pub fn is_of_replacement(words: &str) -> bool {
    words.starts_with("error when replacing")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_is_whole_unless_it_is_about_the_content_of_a_secret() {
        for (text, expected) in [
            (
                "don't use image 'evil/app:1a'\n at spec.containers[0]",
                "don't use image 'evil/app:1a' at spec.containers[0].",
            ),
            (
                r#"Secret/shop/db dry-run failed: "a \" b" or 'c' is odd"#,
                "Secret/shop/db dry-run failed: ... or ... is odd.",
            ),
            (r#"Secret in version "v1" has [a] and "an open quote"#, "Secret in version ... has ... and ..."),
        ] {
            assert_eq!(repeated(text), expected);
        }
        let long = repeated(&format!("start {} the reason", "ä".repeat(MAX_REPEATED_BYTES)));
        assert!(long.starts_with("start") && long.ends_with("the reason.") && long.len() < MAX_REPEATED_BYTES + 10);
    }
}
