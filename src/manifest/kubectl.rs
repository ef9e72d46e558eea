//! Finds YAML that our parser accepts, but that kubectl cannot read or reads differently.
//!
//! kubectl splits a file at each line that starts with `---`, and gives the parts to go-yaml, which is based on an
//! early libyaml. Helm and kustomize use that parser too. A property test checks these rules against kubectl itself.

use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use granit_parser::{Event, ScalarStyle, Span, StructureStyle, Tag};

use super::error::Error;
use super::scalar;
use crate::json::Json;

/// go-yaml treats these characters as line breaks.
const UNICODE_BREAKS: [char; 3] = ['\u{85}', '\u{2028}', '\u{2029}'];
const TAB: &str = "a tab is not allowed here: replace the tab with spaces";
const UNICODE_BREAK: &str = "there is an invisible Unicode line break here: remove it";

pub(super) fn refusal(offset: usize, reason: &str) -> Error {
    Error { offset, reason: format!("kubectl cannot read this YAML correctly, because {reason}") }
}

/// Checks the lines at which kubectl would cut the text.
pub(super) fn check_separators(text: &str) -> Result<(), Error> {
    let later = memchr::memmem::find_iter(text.as_bytes(), "\n---").map(|at| at + 1);
    for start in text.starts_with("---").then_some(0).into_iter().chain(later) {
        let rest = text[start + "---".len()..].split('\n').next().unwrap_or_default().trim();
        if !rest.is_empty() && !rest.starts_with('#') {
            return Err(refusal(start, "only a comment may follow --- on its line"));
        }
    }
    Ok(())
}

/// Follows the parser's events.
pub(super) struct Checker<'a> {
    text: &'a str,
    /// Whether the text has a tab or a Unicode line break. If not, the space between tokens needs no check.
    has_odd_space: bool,
    /// Where the last scalar, alias or bracket ended, and whether it was a scalar without quotes.
    token_end: usize,
    is_after_plain: bool,
    open: Vec<Collection>,
    documents: usize,
}

/// An open collection. In block style, it has the column at which it starts.
#[derive(Clone, Copy, PartialEq)]
enum Collection {
    Flow,
    Map(usize),
    List(usize),
}

impl<'a> Checker<'a> {
    pub fn new(text: &'a str) -> Self {
        let has_odd_space = text.contains('\t') || !text.is_ascii() && text.contains(UNICODE_BREAKS);
        Self { text, has_odd_space, token_end: 0, is_after_plain: false, open: Vec::new(), documents: 0 }
    }

    pub fn event(&mut self, event: &Event<'_>, span: &Span) -> Result<(), Error> {
        let range = span.start.byte_offset().unwrap_or_default()..span.end.byte_offset().unwrap_or_default();
        let refuse = |reason| Err(refusal(range.start, reason));
        match event {
            Event::DocumentStart { .. } => {
                self.documents += 1;
                let before = self.text.get(..range.start).unwrap_or_default();
                if self.documents == 1 && before.lines().any(|line| line.starts_with('%') || line.starts_with("...")) {
                    return refuse("there is a line with % or ... before the document: remove that line");
                }
            }
            _ if event.is_node() && self.documents > 1 && !range.is_empty() => {
                return refuse("kubectl would skip this document: put --- before it, and end lines with LF or CRLF");
            }
            Event::Anchor { name, .. } if !name.bytes().all(|c| c.is_ascii_alphanumeric() || b"_-".contains(&c)) => {
                return refuse("an anchor's name may only have ASCII letters, digits, _ and -");
            }
            Event::MappingStart { style, .. } | Event::SequenceStart { style, .. } => {
                let is_flow = *style == StructureStyle::Flow || self.is_in_flow();
                if is_flow && !range.is_empty() {
                    self.token(range.start..range.start + 1, false)?;
                }
                self.open.push(match event {
                    _ if is_flow => Collection::Flow,
                    Event::MappingStart { .. } => Collection::Map(span.start.col()),
                    _ => Collection::List(self.unindented_dash(range.start).unwrap_or(span.start.col())),
                });
            }
            Event::MappingEnd { .. } | Event::SequenceEnd { .. } => {
                if self.is_in_flow() && !range.is_empty() {
                    self.token(range.start..range.start + 1, false)?;
                }
                // Whitespace before the next token belongs to the previous token, which is still in this collection.
                self.check_gap(self.token_end + self.leading_space())?;
                self.open.pop();
            }
            Event::Scalar { value, style, tag, .. } => self.scalar(value, *style, tag.as_deref(), range)?,
            Event::Alias { .. } => self.token(range, false)?,
            Event::StreamEnd { .. } => self.check_gap(self.text.len())?,
            _ => {}
        }
        Ok(())
    }

    /// Checks a key, given the offsets of its start and of its colon.
    pub fn key(&self, start: usize, colon: usize) -> Result<(), Error> {
        let is_explicit = || self.text.get(..start).is_some_and(|before| before.trim_end().ends_with('?'));
        if self.is_in_flow() && self.text.get(start..colon).is_some_and(|key| key.contains('\n')) && !is_explicit() {
            return Err(refusal(start, "a key and its colon must be on one line: is a comma missing?"));
        }
        Ok(())
    }

    fn is_in_flow(&self) -> bool {
        self.open.last() == Some(&Collection::Flow)
    }

    /// The column of a list's dash, if the dash is in the same column as the list's key. Our parser starts such a list
    /// after the dash, but go-yaml counts from the dash.
    fn unindented_dash(&self, start: usize) -> Option<usize> {
        let Some(&Collection::Map(column)) = self.open.last() else { return None };
        let line = self.text.get(..start)?.rsplit('\n').next()?;
        line.trim_start_matches(' ').starts_with('-').then_some(column)
    }

    fn leading_space(&self) -> usize {
        let rest = if self.has_odd_space { self.text.get(self.token_end..).unwrap_or_default() } else { "" };
        rest.len() - rest.trim_start_matches([' ', '\t', '\r', '\n']).len()
    }

    fn scalar(&mut self, value: &str, style: ScalarStyle, tag: Option<&Tag>, range: Range<usize>) -> Result<(), Error> {
        let written = self.text.get(range.clone()).unwrap_or_default();
        let after = self.text.get(range.end..).unwrap_or_default();
        let is_plain = matches!(style, ScalarStyle::Plain { .. });
        // For an omitted value, the parser gives the span of some nearby text.
        let is_absent = is_plain && (value.is_empty() || value == "~" && written != "~");
        let reason = match style {
            _ if tag.is_some_and(|tag| !fits_tag(value, tag)) => {
                Some("the value does not have the type that its YAML tag names")
            }
            _ if is_absent => return Ok(()),
            ScalarStyle::Plain { .. } if self.is_in_flow() && (value.contains('?') || value.starts_with(':')) => {
                Some("inside [...] or {...}, text that has a ? or starts with : needs quotes")
            }
            ScalarStyle::Plain { .. } if self.is_in_flow() && has_tight_colon(after) => {
                Some("inside [...] or {...}, a key's colon needs a space after it")
            }
            ScalarStyle::Plain { .. } if tag.is_none() && is_not_finite(value) => {
                Some("JSON has no such number: put it in quotes")
            }
            ScalarStyle::DoubleQuoted { .. } if has_json_escape(written) => Some(
                r"kubectl does not support the escape \/, or surrogate pairs in \u escapes: write the character itself",
            ),
            ScalarStyle::SingleQuoted { .. } | ScalarStyle::DoubleQuoted { .. } => None,
            _ if !self.has_odd_space => None,
            ScalarStyle::Literal { .. } | ScalarStyle::Folded { .. } if self.starts_with_tab(&range) => {
                Some("a block of text that starts with a tab needs an indentation indicator, as in |2")
            }
            // A program that writes YAML indents the text after a Unicode line break. So refuse only unindented text.
            _ => written
                .split(UNICODE_BREAKS)
                .skip(1)
                .any(|rest| !self.is_in_flow() && rest.starts_with(|c| !matches!(c, ' ' | '\r' | '\n' | '#')))
                .then_some(UNICODE_BREAK),
        };
        match reason {
            Some(reason) => Err(refusal(range.start, reason)),
            None => self.token(range, is_plain),
        }
    }

    /// Whether a block scalar has no indentation indicator, and a tab right after its first indentation.
    fn starts_with_tab(&self, range: &Range<usize>) -> bool {
        let before = self.text.get(self.token_end..range.start).unwrap_or_default();
        let header = before.lines().rev().find_map(|line| line.split('#').next()?.rsplit_once(['|', '>']));
        self.text.get(range.clone()).is_some_and(|written| written.starts_with('\t'))
            && header.is_some_and(|(_, indicators)| !indicators.contains(|c: char| c.is_ascii_digit()))
    }

    fn token(&mut self, range: Range<usize>, is_plain: bool) -> Result<(), Error> {
        self.check_gap(range.start)?;
        (self.token_end, self.is_after_plain) = (range.end.max(self.token_end), is_plain);
        Ok(())
    }

    /// Checks the text from the last token up to this offset: space, comments and indicators.
    fn check_gap(&self, end: usize) -> Result<(), Error> {
        let Some(gap) = self.text.get(self.token_end..end).filter(|_| self.has_odd_space) else { return Ok(()) };
        let (mut start, mut is_after_plain) = (self.token_end, self.is_after_plain);
        for line in gap.split_inclusive('\n') {
            let mut after_breaks = line.split(UNICODE_BREAKS).skip(1).map(str::trim_start);
            if after_breaks.any(|rest| !rest.is_empty() && !rest.starts_with('#')) {
                return Err(refusal(start, UNICODE_BREAK));
            }
            let before = self.text[..start].trim_end_matches(' ');
            let lead = &line[..line.len() - line.trim_start_matches([' ', '\t', '-', '?', ':']).len()];
            if let Some(column) = lead.find('\t')
                && (before.is_empty() || before.ends_with('\n'))
                && !self.is_in_flow()
                && !line.starts_with("---")
            {
                // After an unquoted scalar, go-yaml skips tabs that are indented more than the scalar's parent.
                let is_indented = match self.open.last() {
                    Some(Collection::Map(parent) | Collection::List(parent)) => column > *parent,
                    _ => true,
                };
                if !(is_after_plain && is_indented && lead[..column].trim().is_empty()) {
                    return Err(refusal(start + column, TAB));
                }
            }
            is_after_plain &= line.trim().is_empty();
            start += line.len();
        }
        Ok(())
    }
}

/// Whether `after` starts with a colon that is directly followed by a comma or a bracket. go-yaml reads such a colon as
/// part of the preceding text.
fn has_tight_colon(after: &str) -> bool {
    after.trim_start().strip_prefix(':').is_some_and(|rest| rest.starts_with([',', '[', ']', '{', '}']))
}

fn is_not_finite(text: &str) -> bool {
    matches!(text.strip_prefix(['+', '-']).unwrap_or(text), ".inf" | ".Inf" | ".INF")
        || matches!(text, ".nan" | ".NaN" | ".NAN")
}

fn has_json_escape(written: &str) -> bool {
    let mut rest = written;
    while let Some((_, escaped)) = rest.split_once('\\') {
        let code = escaped.strip_prefix('u').and_then(|digits| u32::from_str_radix(digits.get(..4)?, 16).ok());
        if escaped.starts_with('/') || code.is_some_and(|code| char::from_u32(code).is_none()) {
            return true;
        }
        rest = escaped.strip_prefix('\\').unwrap_or(escaped);
    }
    false
}

fn fits_tag(value: &str, tag: &Tag) -> bool {
    let Some(name) = tag.suffix_in_namespace("tag:yaml.org,2002:") else { return true };
    match (&*name, scalar::resolve(value)) {
        ("int", Some(Json::Number(number))) => !number.is_f64(),
        ("float", Some(Json::Number(_))) | ("bool", Some(Json::Bool(_))) | ("null", Some(Json::Null)) => true,
        ("int" | "float" | "bool" | "null", _) => false,
        ("binary", _) => STANDARD.decode(value.replace(['\r', '\n'], "")).is_ok(),
        ("timestamp", _) => value.get(..10).is_some_and(|date| date.parse::<jiff::civil::Date>().is_ok()),
        _ => true,
    }
}
