//! Reads the API server's list of invalid fields: `KIND "NAME" is invalid: [PATH: TYPE: VALUE: DETAIL, ...]`.

use regex::Regex;

use crate::json::{Path, Step};

const MAX_ERRORS: usize = 20;
const TYPES_WITH_VALUE: &str = "Invalid value|Unsupported value|Duplicate value|Not found|Too many";
const TYPES_WITHOUT_VALUE: &str = "Required value|Forbidden|Too long";

/// One invalid field, without its value.
#[derive(Debug, PartialEq)]
pub struct FieldError<'a> {
    pub path: Path<'a>,
    /// Such as `Invalid value`.
    pub kind: &'a str,
    pub detail: &'a str,
}

pub fn parse(words: &str) -> Vec<FieldError<'_>> {
    let pattern = format!(r"(?:^\[?|, )([\w.\[\]/*<>-]+): (?:({TYPES_WITH_VALUE})|({TYPES_WITHOUT_VALUE}))(?:: )?");
    let (Ok(start), Some((_, mut rest))) = (Regex::new(&pattern), words.split_once(" is invalid: ")) else {
        return Vec::new();
    };
    let (is_list, mut errors) = (rest.starts_with('['), Vec::new());
    while let Some(head) = start.captures(rest).filter(|_| errors.len() < MAX_ERRORS) {
        let group = |index| head.get(index).map(|it| it.as_str());
        rest = rest.get(head.get_match().end()..).unwrap_or_default();
        if group(2).is_some() {
            rest = after_value(rest);
        }
        let next = start.find(rest).map(|next| next.start());
        let (detail, after) = rest.split_at_checked(next.unwrap_or(rest.len())).unwrap_or_default();
        let detail = if is_list && next.is_none() { detail.rsplit_once(']').map_or(detail, |it| it.0) } else { detail };
        errors.push(FieldError {
            path: path(group(1).unwrap_or_default()),
            kind: group(2).or(group(3)).unwrap_or_default(),
            detail,
        });
        rest = after;
    }
    errors
}

/// Skips a value and the colon after it. The value is printed as JSON, or as Go would print it.
fn after_value(text: &str) -> &str {
    let (mut depth, mut is_quoted, mut is_escaped) = (0_usize, false, false);
    for (at, character) in text.char_indices() {
        let rest = text.get(at..).unwrap_or_default();
        match character {
            _ if is_escaped => is_escaped = false,
            '\\' => is_escaped = true,
            '"' => is_quoted = !is_quoted,
            _ if is_quoted => {}
            '{' | '[' | '(' => depth += 1,
            ':' if depth == 0 && rest.starts_with(": ") => return rest.trim_start_matches([':', ' ']),
            ',' | ']' if depth == 0 => return rest,
            '}' | ']' | ')' => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    ""
}

/// Reads `spec.ports[0].name` or `data[key]`.
pub fn path(text: &str) -> Path<'_> {
    let mut steps = Path::default();
    for part in text.split_inclusive(']') {
        let (keys, bracketed) = part.trim_end_matches(']').split_once('[').unwrap_or((part, ""));
        steps.extend(keys.split('.').filter(|key| !matches!(*key, "" | "<nil>")).map(Step::Key));
        match bracketed.parse() {
            Ok(index) => steps.push(Step::Index(index)),
            Err(_) if bracketed.is_empty() => {}
            // A server-side apply names a list item by the values of its keys. Values are never kept.
            Err(_) if bracketed.contains('=') => steps.push(Step::Each),
            Err(_) => steps.push(Step::Key(bracketed)),
        }
    }
    steps
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_error_is_read_and_no_value_is_kept() {
        for (list, expected) in [
            ("a.b[0].c: Required value", &["a.b[0].c|Required value|"][..]),
            (
                r#"a: Invalid value: v1.T{X:"s: }, b: Forbidden: \"", Y:[]int{1}}: field is immutable"#,
                &["a|Invalid value|field is immutable"],
            ),
            (
                r#"[a: Duplicate value: "s", data[k.txt]: Forbidden: no, never, c: Not found: "s"]"#,
                &["a|Duplicate value|", "data.k.txt|Forbidden|no, never", "c|Not found|"],
            ),
            (
                r#"[<nil>: Invalid value: null: a rule, a: Invalid value: ["s"]: bad]"#,
                &["|Invalid value|a rule", "a|Invalid value|bad"],
            ),
        ] {
            let words = format!("Job.batch \"j\" is invalid: {list}");
            let errors: Vec<_> =
                parse(&words).iter().map(|it| format!("{}|{}|{}", it.path, it.kind, it.detail)).collect();
            assert_eq!(errors, expected);
        }
    }
}
