//! Reads the plain block style that nearly every manifest is written in, several times as fast as the full parser.
//!
//! This parser never reports an error. It leaves an unusual value to the full parser, and gives up on the whole
//! document at anything else that is unusual. A property test checks that both parsers give the same result.

use std::borrow::Cow;
use std::ops::BitOr;

use super::{scalar, yaml};
use crate::json::{Json, Member};

/// These limits are far below the limits of the full parser, so this parser needs no budget.
const MAX_BYTES: usize = 1 << 20;
const MAX_INDENT: usize = 80;
const MAX_KEY_BYTES: usize = 300;
const MAX_BRACKETS: usize = 16;

pub(super) fn parse(text: &str) -> Option<Json<'_>> {
    if text.len() > MAX_BYTES || !is_printable(text) || !text.ends_with('\n') {
        return None;
    }
    let next_line = if text.starts_with("---\n") { "---\n".len() } else { 0 };
    let mut reader = PlainParser { text, next_line, line: None, members: Vec::new() };
    reader.advance();
    let tree = reader.map(0)?;
    reader.line.is_none().then_some(tree)
}

/// Whether the text has no tab, no control character, no byte order mark, and no line break but LF.
fn is_printable(text: &str) -> bool {
    // A `fold` has no early exit, so the compiler can test many bytes at once.
    let has_control = text.bytes().map(|byte| byte.is_ascii_control() && byte != b'\n').fold(false, bool::bitor);
    let is_odd =
        |c: char| !c.is_ascii() && (c.is_control() || c.is_whitespace() || ('\u{feff}'..='\u{ffff}').contains(&c));
    !has_control && (text.is_ascii() || !text.contains(is_odd))
}

/// What is left of a line, and the column at which that starts.
#[derive(Clone, Copy)]
struct Line<'a> {
    column: usize,
    rest: &'a str,
}

struct PlainParser<'a> {
    text: &'a str,
    next_line: usize,
    /// The current line. `None` at the end of the text.
    line: Option<Line<'a>>,
    /// The members of all open maps.
    members: Vec<Member<'a>>,
}

impl<'a> PlainParser<'a> {
    fn take_line(&mut self) -> Option<Line<'a>> {
        self.peek_line().inspect(|line| self.next_line += line.column + line.rest.len() + 1)
    }

    fn peek_line(&self) -> Option<Line<'a>> {
        let rest = self.text.get(self.next_line..)?;
        let line = rest.get(..memchr::memchr(b'\n', rest.as_bytes())?)?;
        let rest = line.trim_ascii_start();
        Some(Line { column: line.len() - rest.len(), rest })
    }

    /// Goes on to the next line that is neither blank nor a comment.
    fn advance(&mut self) {
        self.line = std::iter::from_fn(|| self.take_line()).find(|line| !is_end(line.rest));
    }

    fn map(&mut self, column: usize) -> Option<Json<'a>> {
        let first = self.members.len();
        while let Some(Line { rest, .. }) = self.line.filter(|line| line.column == column && column <= MAX_INDENT) {
            let (key, value) = split_key(rest)?;
            let offset = u32::try_from(self.next_line - 1 - rest.len()).ok()?;
            let value = if is_end(value) { self.below(column) } else { self.beside(value, column) }?;
            self.members.push(Member { offset, ..Member::new(key.into(), value) });
        }
        let mut members = self.members.split_off(first);
        members.sort_unstable_by(|a, b| a.key.cmp(&b.key));
        let has_duplicate = members.windows(2).any(|pair| matches!(pair, [a, b] if a.key == b.key));
        (!members.is_empty() && !has_duplicate).then(|| Json::Object(members.into()))
    }

    /// The value in the lines below a key.
    fn below(&mut self, key_column: usize) -> Option<Json<'a>> {
        self.advance();
        match self.line {
            Some(line) if line.column >= key_column && line.rest.starts_with("- ") => self.list(line.column),
            // Helm's `toYaml` writes an empty map or list on the line below the key.
            Some(Line { column, rest: rest @ ("{}" | "[]") }) if column > key_column => self.simple(rest, column),
            Some(line) if line.column > key_column => self.map(line.column),
            _ => Some(Json::Null),
        }
    }

    fn list(&mut self, column: usize) -> Option<Json<'a>> {
        let mut items = Vec::new();
        while let Some(item) =
            self.line.filter(|line| line.column == column).and_then(|line| line.rest.strip_prefix("- "))
        {
            items.push(if split_key(item).is_some() {
                self.line = Some(Line { column: column + 2, rest: item });
                self.map(column + 2)?
            } else {
                self.beside(item, column)?
            });
        }
        Some(Json::Array(items.into()))
    }

    /// Reads a value that starts on the same line as its key or its dash. `column` is the column of that key or dash.
    fn beside(&mut self, text: &'a str, column: usize) -> Option<Json<'a>> {
        let (entry, line_end) = (self.line?, self.next_line);
        for read in [Self::simple, Self::folded] {
            let value = read(self, text, column);
            if value.is_some() && self.line.is_none_or(|line| line.column <= column) {
                return value;
            }
            self.next_line = line_end;
        }
        self.by_full_parser(entry, text, column)
    }

    /// Uses the full parser to read one entry of a map or a list. The entry's value starts with `text`.
    fn by_full_parser(&mut self, entry: Line<'a>, text: &str, column: usize) -> Option<Json<'a>> {
        let start = self.next_line - 1 - entry.rest.len() - entry.column;
        let mut end = self.next_line;
        while self.take_line().is_some_and(|line| line.column > column || line.rest.is_empty()) {
            end = self.next_line;
        }
        self.next_line = end;
        self.advance();
        let lines = self.text.get(start..end)?;
        // Only a flow collection can have many values, and aliases between them.
        let is_small = match text.as_bytes() {
            [b'[' | b'{', ..] => !lines.contains('&') && lines.matches(['[', '{']).count() <= MAX_BRACKETS,
            [b'&' | b'!' | b'?', ..] | [b'-'] | [b'-', b' ', ..] | [] => false,
            _ => true,
        };
        let mut value = is_small.then(|| yaml::parse_part(lines, start))??;
        if lines.trim_ascii_start().starts_with('-') {
            let Json::Array(items) = value else { return None };
            [value] = items.into_vec().try_into().ok()?;
        }
        if !entry.rest.starts_with('-') {
            let Json::Object(members) = value else { return None };
            [Member { value, .. }] = members.into_vec().try_into().ok()?;
        }
        // Give up on any other nested value. For example, a list item that is a map with an unusual key may contain
        // anything that `is_small` excludes.
        (text.starts_with(['[', '{']) || value.children().next().is_none()).then_some(value)
    }

    /// Reads a value that is in one of the usual forms, and goes on to the next line.
    fn simple(&mut self, text: &'a str, column: usize) -> Option<Json<'a>> {
        let value = match text {
            "|" | "|-" => self.literal(column, text == "|")?,
            "{}" => Json::Object(Box::default()),
            "[]" => Json::Array(Box::default()),
            _ if let Some(items) = text.strip_prefix('[') => {
                let is_simple = |item: &&str| !item.contains(['[', ']', '{', '}', '?', ':', '#']);
                let items = items.strip_suffix(']')?.split(',').map(str::trim_ascii);
                Json::Array(items.map(|item| one_scalar(Some(item).filter(is_simple)?)).collect::<Option<_>>()?)
            }
            _ => one_scalar(text)?,
        };
        self.advance();
        Some(value)
    }

    /// Text without quotes that goes on in the next lines, as most descriptions in a CRD do.
    fn folded(&mut self, first: &'a str, parent_column: usize) -> Option<Json<'a>> {
        let words = |line: &'a str| plain_text(line).filter(|text| text.len() == line.len());
        let mut content = String::from(words(first).filter(|it| it.starts_with(|c: char| c.is_ascii_alphabetic()))?);
        while self.peek_line().is_some_and(|line| line.column > parent_column) {
            content.extend([" ", words(self.take_line().filter(|line| !is_end(line.rest))?.rest)?]);
        }
        self.advance();
        // Only a text of several lines is certain to be a string.
        (content.len() > first.len()).then_some(Json::String(Cow::Owned(content)))
    }

    fn literal(&mut self, parent_column: usize, keeps_line_break: bool) -> Option<Json<'a>> {
        let first = self.take_line().filter(|line| line.column > parent_column && !line.rest.is_empty())?;
        let mut content = String::from(first.rest);
        loop {
            let start = self.next_line;
            match self.take_line() {
                Some(Line { column: 0, rest: "" }) => content.push('\n'),
                Some(Line { rest: "", .. }) => return None,
                Some(line) if line.column >= first.column => {
                    content.extend(["\n", self.text.get(start + first.column..self.next_line - 1)?]);
                }
                // YAML is strict about the indentation of a comment here.
                Some(line) if line.rest.starts_with('#') => return None,
                _ => {
                    self.next_line = start;
                    content.truncate(content.trim_end_matches('\n').len());
                    content.extend(keeps_line_break.then_some('\n'));
                    return Some(Json::String(Cow::Owned(content)));
                }
            }
        }
    }
}

fn is_end(rest_of_line: &str) -> bool {
    rest_of_line.is_empty() || rest_of_line.starts_with('#')
}

/// The key that the line starts with, and what follows its colon.
fn split_key(line: &str) -> Option<(&str, &str)> {
    let (is_quoted, line) = line.strip_prefix('"').map_or((false, line), |inner| (true, inner));
    let length =
        line.bytes().position(|byte| !byte.is_ascii_alphanumeric() && !matches!(byte, b'_' | b'.' | b'/' | b'-'))?;
    let (key, rest) = line.split_at_checked(length)?;
    let rest = if is_quoted { rest.strip_prefix('"')? } else { rest };
    let rest = rest.strip_prefix(':').filter(|rest| rest.is_empty() || rest.starts_with(' '))?;
    let is_text = is_quoted || key.starts_with(|c: char| c.is_ascii_alphabetic()) && scalar::resolve(key).is_none();
    (is_text && length <= MAX_KEY_BYTES).then(|| (key, rest.trim_ascii()))
}

/// A scalar that ends on its line, perhaps before a comment.
fn one_scalar(text: &str) -> Option<Json<'_>> {
    match text.as_bytes() {
        [quote @ (b'"' | b'\''), ..] => {
            let (content, after) = text.get(1..)?.split_once(char::from(*quote))?;
            let ends_there = after.is_empty() || after.starts_with(' ') && is_end(after.trim_ascii());
            (ends_there && !content.contains('\\')).then(|| Json::String(content.into()))
        }
        [first, ..] | [b'-', first, ..] | [b'-', b'-', first, ..]
            if first.is_ascii_alphanumeric() || b"/$_^".contains(first) =>
        {
            plain_text(text).map(|value| scalar::resolve(value).unwrap_or(Json::String(value.into())))
        }
        _ => None,
    }
}

/// Text without quotes, up to a comment. `None` if a colon makes it a key.
fn plain_text(line: &str) -> Option<&str> {
    let bytes = line.as_bytes();
    let is_end = |&at: &usize| match bytes[at] {
        b':' => matches!(bytes.get(at + 1), None | Some(b' ')),
        _ => bytes[..at].ends_with(b" "),
    };
    match memchr::memchr2_iter(b':', b'#', bytes).find(is_end) {
        Some(at) if bytes[at] == b':' => None,
        end => Some(line.get(..end.unwrap_or(line.len()))?.trim_ascii_end()),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::{Config, RngSeed, TestRunner};

    use super::*;
    use crate::manifest::{Budget, Spans, yaml};

    const STARTS: [&str; 20] = [
        "\"a\": ",
        "\"on\": ",
        "- \"r.s/t\": ",
        "\"\": ",
        "a: ",
        "b: ",
        "c: ",
        "d: ",
        "e.f/g-h: ",
        "i:",
        "j: ",
        "k: ",
        "- ",
        "- l: ",
        "- m: ",
        "",
        "on: ",
        "1: ",
        "n:",
        "-  o: ",
    ];
    const VALUES: [&str; 64] = [
        "{x",
        "y: z}",
        "é",
        "x\u{a0}",
        "^x$",
        ">-",
        "|2",
        "y'",
        "\"x",
        "y\"",
        "{x: y}",
        "{x: 1, x: 2}",
        "[x: y,",
        "z]",
        "*a",
        "!!str 1",
        "",
        "",
        "",
        "",
        "",
        "x",
        "x",
        "x y",
        "1",
        "-1",
        "0x1F",
        "1e3",
        "1e999",
        "1_000",
        "no",
        "null",
        "~",
        ".inf",
        "-.inf",
        "--p=q",
        "- x",
        "---",
        "x # c",
        "x#y",
        "# c",
        "x: y",
        "x:y",
        "x:",
        "x ",
        "'x'",
        "'x''y'",
        "\"x: y\" # c",
        "\"x\\n\"",
        "\"x\"y",
        "'x",
        "|",
        "|-",
        "|+",
        "{}",
        "[]",
        "[x, 'y', 1]",
        "[x,]",
        "['x,y']",
        "[x?]",
        "&a x",
        "${X}",
        "x [y] {z}, *",
        "2026-01-01",
    ];

    #[test]
    fn what_it_reads_the_full_parser_reads_alike() {
        let line = (select(&[0, 0, 0, 0, 2, 2, 2, 4, 1][..]), select(&STARTS[..]), select(&VALUES[..]))
            .prop_map(|(indent, start, value)| format!("{:indent$}{start}{value}\n", ""));
        let text = (
            select(&["", "---\n", "p:\n", "p:\n- q:\n", "p: |\n  q\n", "p:\n  {}\n", "p:\n  q:\n    []\n"][..]),
            prop::collection::vec(line, 1..5),
        )
            .prop_map(|(head, lines)| [head, &lines.concat()].concat());
        let (config, read) =
            (Config { cases: 60_000, rng_seed: RngSeed::Fixed(1), ..Config::default() }, std::cell::Cell::new(0));
        let holds = TestRunner::new(config).run(&text, |text| {
            if let Some(tree) = parse(&text) {
                read.set(read.get() + 1);
                // Only the full parser gives spans.
                let full = yaml::parse(&text, &Budget::default(), true, Some(&mut Spans::default()));
                prop_assert_eq!(format!("{:?}", full), format!("Ok([{:?}])", tree));
            }
            Ok(())
        });
        assert_eq!(holds, Ok(()));
        assert!(read.get() > 2000, "{}", read.get());
    }

    #[test]
    fn what_the_full_parser_refuses_is_left_to_it() {
        let deep = format!("a:\n b:\n  c: {}1{}\n", "[d: ".repeat(99), "]".repeat(99));
        for (text, reason) in [("a: b\nc: {d\n  e: 1}\n", "is a comma missing?"), (&deep, "levels deep")] {
            let error = yaml::parse(text, &Budget::default(), true, None).unwrap_err();
            assert!(error.reason.contains(reason), "{}", error.reason);
        }
    }

    #[test]
    fn it_reads_ordinary_manifests() {
        assert!(include_str!("../../benches/application.yaml").split("---\n").all(|text| parse(text).is_some()));
    }
}
