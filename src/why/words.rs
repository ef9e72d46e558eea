//! Reads the words of other programs, and repeats them without the values that they may quote.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::text::{shortened, without_credentials};

const MAX_REPEATED_BYTES: usize = 500;

/// The groups of the pattern's first match. One that took no part is empty.
pub fn find<'a, const N: usize>(pattern: &str, text: &'a str) -> Option<[&'a str; N]> {
    let captures = Regex::new(pattern).ok()?.captures(text)?;
    Some(std::array::from_fn(|index| captures.get(index + 1).map_or("", |group| group.as_str())))
}

pub fn has(pattern: &str, text: &str) -> bool {
    find::<0>(pattern, text).is_some()
}

/// The text as one sentence, with `...` for all that is quoted, bracketed or assigned, and for each word that mixes
/// letters and digits.
pub fn without_values(text: &str) -> String {
    masked(text, |_| false)
}

/// As [`without_values`], for Kubernetes' own validation. That quotes its constants with `'` and its fields with a backtick.
pub fn without_users_values(text: &str) -> String {
    masked(text, |quoted| has(r"^['`][A-Za-z. -]{1,40}['`]$", quoted))
}

fn masked(text: &str, is_constant: impl Fn(&str) -> bool) -> String {
    static PARTS: LazyLock<Option<Regex>> = LazyLock::new(|| {
        let enclosed = r#""(?:[^"\\]|\\.)*"?|\B'[^']*'?|`[^`]*`?|<[^>]*>|\{.*\}|\{.*|\B\[[^\]]*\]?|map\[.*\]"#;
        let mixed = "[A-Za-z0-9]*(?:[A-Za-z][0-9]|[0-9][A-Za-z])[A-Za-z0-9]*";
        Regex::new(&format!(r"(?s)(?<enclosed>{enclosed})|(?<assigned>\b=[^\s,]+)|{mixed}")).ok()
    });
    let Some(parts) = PARTS.as_ref() else { return String::new() };
    let mask = |part: &Captures<'_>| match part.get_match().as_str() {
        text if part.name("enclosed").is_some() => if is_constant(text) { text } else { "..." }.to_owned(),
        _ if part.name("assigned").is_some() => "=...".into(),
        term if has(
            r"^(v\d+((alpha|beta)\d+)?|\d{1,6}([KMGT]i|[smhkMG]|ms)|k8s|x509|base64|sha256|u?int\d+|float64)$",
            term,
        ) =>
        {
            term.into()
        }
        _ => "...".into(),
    };
    // A cut comes last, so that it cannot open a quotation.
    let text = parts.replace_all(&without_credentials(text), mask).split_whitespace().collect::<Vec<_>>().join(" ");
    let text = shortened(&text, MAX_REPEATED_BYTES);
    format!("{text}{}", if text.ends_with(['.', '?', '!']) { "" } else { "." })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_reason_stays_and_the_values_go() {
        for (text, expected) in [
            ("don't use image 'evil/app', or \"a \\\" b\"", "don't use image ..., or ..."),
            (
                "container <app> has no [limit]\n at spec.containers[0]",
                "container ... has no ... at spec.containers[0].",
            ),
            ("`helm template --set a=b` failed: token=abc, hunter2", "... failed: token=..., ..."),
            (r#"patch {"a":{"b":"c"},"d":"e"} for apps/v1beta1 over 256Ki"#, "patch ... for apps/v1beta1 over 256Ki."),
            ("cannot reach https://me:secret@git.example/a?key=b", "cannot reach https://...@git.example/a?..."),
            ("got map[a:[b] c:d] and \"an open quote", "got ... and ..."),
        ] {
            assert_eq!(without_values(text), expected);
        }
        assert_eq!(
            without_users_values(r#"not when `type` is 'Recreate': "mine""#),
            "not when `type` is 'Recreate': ..."
        );
    }
}
