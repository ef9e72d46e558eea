//! Small helpers for text from users. When such text is printed, it must never act as a control sequence.

use std::borrow::Cow;
use std::fmt::Write;
use std::sync::LazyLock;

use regex::Regex;
use serde::Serialize;

/// Shown instead of a key that may really be a piece of a value.
pub const HIDDEN_KEY: &str = "(hidden)";

/// Whether people put this character between a key and its value. No field name contains such a character.
fn is_separator(c: char) -> bool {
    matches!(
        c,
        ':' | '=' | ' ' | '\t' | '\u{a0}' | ',' | ';' | '>' | '|' | '(' | '"' | '\'' | '：' | '＝' | '，' | '；'
    )
}

/// Whether the character could end a line, control a terminal, or reorder the text that a terminal shows.
fn acts(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
        || matches!(c, '\u{fffe}' | '\u{ffff}')
}

/// Escapes every character that could act as anything but text.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(acts) {
        return text.into();
    }
    let mut escaped = String::new();
    for c in text.chars() {
        if acts(c) {
            escaped.extend(c.escape_default());
        } else {
            escaped.push(c);
        }
    }
    escaped.into()
}

/// Replaces each character that `acts` with a `\u` escape. JSON itself requires escapes only below the space character.
/// Such characters occur only inside strings, so the JSON means the same afterwards.
pub fn printable_json(json: &[u8]) -> Cow<'_, [u8]> {
    if json.iter().all(|byte| *byte <= b'~') {
        return json.into();
    }
    let mut escaped = String::new();
    for c in String::from_utf8_lossy(json).chars() {
        if c > '~' && acts(c) {
            _ = write!(escaped, "\\u{:04x}", u32::from(c));
        } else {
            escaped.push(c);
        }
    }
    escaped.into_bytes().into()
}

/// Serializes the value as compact JSON that is printable.
pub fn to_printable_json(value: &impl Serialize) -> serde_json::Result<Vec<u8>> {
    let json = serde_json::to_vec(value)?;
    Ok(if let Cow::Owned(escaped) = printable_json(&json) { escaped } else { json })
}

/// Returns the name and the separator, if a typo may have joined the key with its value, as in `password=hunter2`. The
/// text after the separator must never be shown.
pub fn split_fused(key: &str) -> Option<(&str, char)> {
    let (end, separator) = key.char_indices().find(|&(_, c)| is_separator(c))?;
    let starts_with_name = key.starts_with(|c: char| c.is_alphanumeric() || "_-.$".contains(c));
    (starts_with_name && end + separator.len_utf8() < key.len()).then(|| (&key[..end], separator))
}

/// The key, cut short if a value may be fused into it: `password=...`.
pub fn without_fused_value(key: &str) -> Cow<'_, str> {
    split_fused(key).map_or(key.into(), |(name, separator)| format!("{name}{separator}...").into())
}

/// The text with `...` for the user, the password and the query of each URL in it.
pub fn without_credentials(text: &str) -> Cow<'_, str> {
    static SECRET_PARTS: LazyLock<Option<[Regex; 2]>> = LazyLock::new(|| {
        Some([Regex::new(r"(://)\S*(@)").ok()?, Regex::new(r"(://[^\s?]*\?)\S*[^\s'\x22,:.)]()").ok()?])
    });
    match &*SECRET_PARTS {
        Some(parts) if text.contains("://") => {
            parts.iter().fold(text.to_owned(), |text, part| part.replace_all(&text, "$1...$2").into_owned()).into()
        }
        _ => text.into(),
    }
}

/// At most `limit` bytes of the text, ending in `...` where it was cut.
pub fn shortened(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit {
        return text.into();
    }
    format!("{}...", &text[..text.floor_char_boundary(limit.saturating_sub(3))]).into()
}

/// A number with its noun: `1 object`, `2 objects`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Whether a tool replaces the text before it is applied: SOPS decrypts `ENC[...]`, Flux
/// substitutes `${VAR}`, and kustomize `$(VAR)`.
pub fn is_placeholder(text: &str) -> bool {
    is_encrypted(text) || text.contains("${") || text.contains("$(")
}

/// Whether SOPS has encrypted the value.
pub fn is_encrypted(text: &str) -> bool {
    text.starts_with("ENC[")
}

/// Whether the name is a label by RFC 1123, as a namespace's must be.
pub fn is_dns_label(name: &str) -> bool {
    (1..=63).contains(&name.len())
        && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
        && !name.starts_with('-')
        && !name.ends_with('-')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_line_breaks_and_terminal_controls_but_not_letters() {
        assert_eq!(printable("a\n\u{1b}[2J\u{202e}größe"), r"a\n\u{1b}[2J\u{202e}größe");
    }

    #[test]
    fn json_keeps_its_meaning_and_loses_its_raw_controls() {
        let json = serde_json::to_vec_pretty(&["größe \u{7f}\u{9b}\u{202e}\n"]).unwrap();
        assert_eq!(printable_json(&json), "[\n  \"größe \\u007f\\u009b\\u202e\\n\"\n]".as_bytes());
    }

    #[test]
    fn a_url_loses_its_credentials_wherever_it_stands() {
        let shown = without_credentials("via http://me:a@b/c@proxy:1 to 'https://k8s/a?token=b': mail me@example.com?");
        assert_eq!(shown, "via http://...@proxy:1 to 'https://k8s/a?...': mail me@example.com?");
    }

    #[test]
    fn never_cuts_inside_a_character() {
        assert_eq!(shortened("ääää", 6), "ä...");
    }
}
