//! Finds the real cause of a syntax error where the parser's message would hide it.

use super::error::Error;

const NO_BREAK_SPACE: char = '\u{a0}';
const TYPE_A_PLAIN_SPACE: &str = "this is a no-break space: type a plain space";

/// Replaces the error with its real cause and position, if the cause is one that we recognise.
pub(super) fn named(text: &str, error: Error) -> Error {
    let start = line_start(text, error.offset);
    let above = line_start(text, start.saturating_sub(1));
    // Many mistakes are noticed only on the next line.
    let is_whole_line = |action: &usize| text.get(above..*action).is_some_and(|before| before.trim().is_empty());
    let action = template_action(text, start).or_else(|| template_action(text, above).filter(is_whole_line));
    let cause = action.map(|offset| (offset, super::UNRENDERED));
    let cause = cause.or_else(|| pasted(text, start)).or_else(|| pasted(text, above));
    match cause.or_else(|| json_comment(text, start)).or_else(|| no_break_space(text)) {
        Some((offset, reason)) => Error { offset, reason: reason.into() },
        None => error,
    }
}

fn line_start(text: &str, offset: usize) -> usize {
    text.get(..offset).and_then(|before| before.rfind('\n')).map_or(0, |end| end + 1)
}

/// The offset of a template action in the line that begins at `start`.
fn template_action(text: &str, start: usize) -> Option<usize> {
    let (before, _) = text.get(start..)?.lines().next()?.split_once("{{")?;
    let is_quoted = ['"', '\''].into_iter().any(|quote| before.matches(quote).count() % 2 == 1);
    (!is_quoted && !before.contains('#') && !before.ends_with('$')).then_some(start + before.len())
}

/// Finds text that was pasted from a template, a web page or a chat, in the line at `start`.
fn pasted(text: &str, start: usize) -> Option<(usize, &'static str)> {
    let line = text.get(start..)?.lines().next()?;
    if line.trim_start().starts_with("{%") {
        return Some((
            start,
            "this looks like a Jinja template: list the file in .prunesafeignore, or check the template's output instead",
        ));
    }
    if line.starts_with("```") {
        return Some((start, "this line is a Markdown fence: remove it"));
    }
    let (before, _) = line.split_once(NO_BREAK_SPACE)?;
    let is_syntax = before.trim_matches([' ', '-']).is_empty() || before.find(':') == before.len().checked_sub(1);
    is_syntax.then_some((start + before.len(), TYPE_A_PLAIN_SPACE))
}

/// The first no-break space that breaks the syntax, if the text has no other mistake.
fn no_break_space(text: &str) -> Option<(usize, &'static str)> {
    let offsets: Vec<_> = text.match_indices(NO_BREAK_SPACE).map(|(offset, _)| offset).collect();
    let is_valid_with_plain_from = |offset: usize| {
        let (kept, rest) = text.split_at_checked(offset).unwrap_or_default();
        let repaired = [kept, &rest.replace(NO_BREAK_SPACE, " ")].concat();
        granit_parser::Parser::new_from_str(&repaired).all(|event| event.is_ok())
    };
    if offsets.is_empty() || is_valid_with_plain_from(text.len()) {
        return None;
    }
    let harmless = offsets.partition_point(|offset| is_valid_with_plain_from(*offset));
    Some((*offsets.get(harmless.checked_sub(1)?)?, TYPE_A_PLAIN_SPACE))
}

/// The first `//` comment line in a text that looks like JSON, up to the line at `last_start`.
fn json_comment(text: &str, last_start: usize) -> Option<(usize, &'static str)> {
    if !text.trim_start().starts_with(['{', '/']) {
        return None;
    }
    let starts = [0].into_iter().chain(text.get(..last_start)?.match_indices('\n').map(|(end, _)| end + 1));
    let mut comments = starts.filter(|&start| text[start..].trim_start_matches([' ', '\t']).starts_with("//"));
    Some((comments.next()?, "neither JSON nor YAML has // comments: remove this one"))
}

#[cfg(test)]
mod tests {
    use crate::manifest::Document;

    #[test]
    fn what_was_pasted_in_is_named_at_its_line() {
        for (text, line, reason) in [
            ("a:\u{a0}b\nc: d\n", 1, "no-break space"),
            ("a: b\nc:\u{a0}d\ne: f\n", 2, "no-break space"),
            ("a: b\u{a0}c\n d: e\n", 2, "mapping values are not allowed"),
            ("a:\n\u{a0}\u{a0}- b\n\n\n  - c\n", 2, "no-break space"),
            ("# a\u{a0}b\nc: \"d\"\u{a0}\n", 2, "no-break space"),
            ("a: |\u{a0}\n  b\n", 1, "no-break space"),
            ("a: [b]\u{a0}# c\n", 1, "no-break space"),
            ("a:\n  - b:\u{a0}c\n\n    # d\n    e: f\n", 2, "no-break space"),
            ("a:\n  {% for b in c %}\n  - {{ b }}\n", 2, "Jinja template"),
            ("```yaml\na: b\n```\n", 1, "Markdown fence"),
            ("// a\n{\n  \"b\": 1\n}\n", 1, "// comments"),
            ("a: |\n  // b\nc: d: e\n", 3, "mapping values are not allowed"),
        ] {
            let error = Document::new(text).parse().unwrap_err();
            assert!(error.position.line == line && error.reason.contains(reason), "{text}: {error}");
        }
    }
}
