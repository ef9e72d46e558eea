//! Carries out one operation of a JSON patch on the text of a YAML document.
//!
//! A field moves together with its lines, which are only re-indented, so it keeps its comments and quotes. The caller
//! checks each result, so `None` and a wrong result both leave the file unchanged.

use std::ops::Range;

use json_patch::PatchOperation;
use json_patch::jsonptr::Pointer;

use crate::json::Json;
use crate::manifest::{Document, SpannedMember, Spans};

const INDENT: usize = 2;

/// The text after the operation. `None` if its layout allows no such edit.
pub(super) fn apply(text: &str, operation: &PatchOperation) -> Option<String> {
    // Lines are moved whole, so give the last line a line break during the edit.
    if !text.ends_with('\n') {
        let line_break = if text.contains("\r\n") { "\r\n" } else { "\n" };
        return apply(&[text, line_break].concat(), operation)?.strip_suffix(line_break).map(str::to_owned);
    }
    let document = Document::new(text);
    let editor = Editor::of(&document)?;
    if let Some((span, new)) = in_place(text, &editor.tree, &editor.spans, operation) {
        return editor.splice(span, &new);
    }
    match operation {
        PatchOperation::Add(add) if add.value == serde_json::json!({}) => editor.add_empty_map(&add.path),
        PatchOperation::Remove(remove) => editor.remove(&remove.path),
        PatchOperation::Move(step) => {
            let (rest, field) = editor.cut(&step.from, &step.path.last()?.decoded())?;
            Editor::of(&Document::new(rest))?.paste(step.path.parent()?, &field)
        }
        _ => None,
    }
}

/// The span to replace and its new text, if the operation only renames a key or replaces a scalar.
pub(super) fn in_place(
    text: &str,
    tree: &Json<'_>,
    spans: &Spans,
    operation: &PatchOperation,
) -> Option<(Range<usize>, String)> {
    match operation {
        PatchOperation::Replace(replace) => {
            let (span, word) = (super::quotes::span_of(tree, spans, &replace.path)?, replace.value.as_str()?);
            let new = match tree.pointed_at(&replace.path)? {
                Json::String(_) => quoted_like(text, &span, word),
                _ => format!("\"{word}\""),
            };
            Some((span, new))
        }
        PatchOperation::Move(step) if step.from.parent() == step.path.parent() => {
            let span = super::quotes::entry_at(tree, spans, &step.from)?.key.clone();
            let new = quoted_like(text, &span, &step.path.last()?.decoded());
            Some((span, new))
        }
        _ => None,
    }
}

/// Puts the word in the same quotes as the text at `span`. If that text has no quotes, the word gets none.
fn quoted_like(text: &str, span: &Range<usize>, word: &str) -> String {
    let quote = text.get(span.start..=span.start).filter(|first| matches!(*first, "\"" | "'")).unwrap_or_default();
    [quote, word, quote].concat()
}

/// A key with its value, cut out of the document.
#[derive(Default)]
struct Field {
    /// The text from the start of the key to the end of the value.
    text: String,
    /// The comment lines directly above the field. `rest_of_line` is what follows the value on its last line.
    comments_above: String,
    rest_of_line: String,
    /// The key's original column. The lines in the three strings above are still indented for this column.
    column: usize,
}

struct Editor<'a> {
    text: &'a str,
    tree: Json<'a>,
    spans: Spans,
}

impl<'a> Editor<'a> {
    fn of(document: &'a Document) -> Option<Self> {
        document.parse_for_editing().map(|(tree, spans)| Self { text: &document.text, tree, spans })
    }

    fn entry(&self, pointer: &Pointer) -> Option<&SpannedMember> {
        super::quotes::entry_at(&self.tree, &self.spans, pointer)
    }

    /// The entries of the map at this place, in the order of the text.
    fn entries(&self, pointer: &Pointer) -> Vec<&SpannedMember> {
        let members = self.tree.pointed_at(pointer).map_or(&[][..], Json::members);
        let mut entries: Vec<_> = members.iter().filter_map(|member| self.spans.of(member)).collect();
        entries.sort_by_key(|entry| entry.key.start);
        entries
    }

    fn splice(&self, range: Range<usize>, new: &str) -> Option<String> {
        Some([self.text.get(..range.start)?, new, self.text.get(range.end..)?].concat())
    }

    fn line_start(&self, offset: usize) -> usize {
        self.text.get(..offset).and_then(|before| before.rfind('\n')).map_or(0, |end| end + 1)
    }

    /// Where the line after this offset starts.
    fn next_line(&self, offset: usize) -> usize {
        self.text.get(offset..).and_then(|rest| rest.find('\n')).map_or(self.text.len(), |end| offset + end + 1)
    }

    fn line_break(&self) -> &'static str {
        if self.text.ends_with("\r\n") { "\r\n" } else { "\n" }
    }

    fn add_empty_map(&self, pointer: &Pointer) -> Option<String> {
        if let Some(null) = self.entry(pointer) {
            return self.splice(null.after_colon..null.value.end, " {}");
        }
        // Quote the new key like the document's first key, since JSON requires quotes.
        let key = quoted_like(self.text, &self.entries(Pointer::root()).first()?.key, &pointer.last()?.decoded());
        let field = Field { text: key + ": {}", rest_of_line: self.line_break().into(), ..Field::default() };
        self.paste(pointer.parent()?, &field)
    }

    /// Removes a field that is null or has been emptied, and leaves its comments where they are.
    fn remove(&self, pointer: &Pointer) -> Option<String> {
        let (rest, field) = self.cut(pointer, "")?;
        if field.text.contains('#') {
            return None;
        }
        let mut comments = field.comments_above;
        if !field.rest_of_line.trim().is_empty() {
            comments += &(" ".repeat(field.column) + field.rest_of_line.trim_start());
        }
        let line = self.line_start(self.entry(pointer)?.key.start);
        let at = self.line_start(common_prefix(self.text, &rest).min(line));
        Some([rest.get(..at)?, &comments, rest.get(at..)?].concat())
    }

    /// The text without the field, and the field under a new key.
    fn cut(&self, pointer: &Pointer, new_key: &str) -> Option<(String, Field)> {
        let (entry, siblings) = (self.entry(pointer)?, self.entries(pointer.parent()?));
        let previous = siblings.iter().rfind(|other| other.key.start < entry.key.start);
        let next = siblings.iter().find(|other| other.key.start > entry.key.start);
        let span = entry.key.start..entry.value.end;
        let line = self.line_start(span.start);
        let mut field = Field {
            text: quoted_like(self.text, &entry.key, new_key) + self.text.get(entry.key.end..span.end)?,
            comments_above: String::new(),
            rest_of_line: self.line_break().into(),
            column: span.start - line,
        };
        if entry.is_in_flow {
            let taken = match (previous, next) {
                (_, Some(next)) => span.start..next.key.start,
                (Some(previous), None) => previous.value.end..span.end,
                (None, None) => {
                    self.text.get(..span.start)?.rfind('{')? + 1..span.end + self.text.get(span.end..)?.find('}')?
                }
            };
            let has_comment = self.text.get(taken.start..span.start)?.contains('#')
                || self.text.get(span.end..taken.end)?.contains('#');
            return if has_comment { None } else { Some((self.splice(taken, "")?, field)) };
        }

        let end = self.next_line(span.end);
        self.text.get(span.end..end)?.clone_into(&mut field.rest_of_line);
        if !self.text.get(line..span.start)?.trim().is_empty() {
            // A list dash comes before the key. The next key takes over that dash.
            return match next {
                Some(next) if self.text.get(end..next.key.start)?.trim().is_empty() => {
                    Some((self.splice(span.start..next.key.start, "")?, field))
                }
                Some(_) => Some((self.splice(span.start..end, self.line_break())?, field)),
                None => Some((self.splice(span.start..end, &["{}", self.line_break()].concat())?, field)),
            };
        }
        let earliest = match previous {
            Some(previous) => self.next_line(previous.value.end),
            None if pointer.parent()?.is_root() => line,
            None => 0,
        };
        let start = self.start_of_comments(line, field.column, earliest);
        self.text.get(start..line)?.clone_into(&mut field.comments_above);
        let mut rest = self.splice(start..end, "")?;
        // Without its only field, the parent would be null.
        if siblings.len() == 1 {
            let parent = self.entry(pointer.parent()?).filter(|parent| parent.after_colon <= start)?;
            rest.insert_str(parent.after_colon, " {}");
        }
        Some((rest, field))
    }

    /// The start of the comment lines that are directly above this line and at this column.
    fn start_of_comments(&self, mut line: usize, column: usize, earliest: usize) -> usize {
        let comment = " ".repeat(column) + "#";
        while line > earliest
            && self.text.get(self.line_start(line - 1)..).is_some_and(|above| above.starts_with(&comment))
        {
            line = self.line_start(line - 1);
        }
        line
    }

    /// Adds the field to the end of the map at `pointer`.
    fn paste(&self, pointer: &Pointer, field: &Field) -> Option<String> {
        let has_comment = !field.comments_above.is_empty() || !field.rest_of_line.trim().is_empty();
        let entries = self.entries(pointer);
        let (Some(first), Some(last)) = (entries.first(), entries.last()) else {
            let SpannedMember { key, after_colon, value, is_in_flow } = self.entry(pointer)?;
            if *is_in_flow {
                return if has_comment { None } else { self.splice(value.start + 1..value.start + 1, &field.text) };
            }
            // The map is empty and its parent is in block style, so put the field on new lines below the key.
            let (end, column) = (self.next_line(value.end), key.start - self.line_start(key.start));
            let lines = field.as_lines(&" ".repeat(column + INDENT));
            return self.splice(*after_colon..end, &[self.text.get(value.end..end)?, &lines].concat());
        };
        if !last.is_in_flow {
            let (at, column) = (self.next_line(last.value.end), first.key.start - self.line_start(first.key.start));
            return self.splice(at..at, &field.as_lines(&" ".repeat(column)));
        }
        if has_comment {
            return None;
        }
        // If each entry has its own line, as in JSON, give the new entry its own line too.
        let indent = self.text.get(self.line_start(last.key.start)..last.key.start)?;
        let added = if indent.trim().is_empty() {
            [",", self.line_break(), field.as_lines(indent).trim_end()].concat()
        } else {
            [", ", &field.text].concat()
        };
        self.splice(last.value.end..last.value.end, &added)
    }
}

impl Field {
    /// The field as whole lines, with this indentation before the key.
    fn as_lines(&self, indent: &str) -> String {
        let whole = [&self.comments_above, &" ".repeat(self.column), &self.text, &self.rest_of_line]
            .map(String::as_str)
            .concat();
        let indent_anew = |line: &str| {
            let spaces = line.len() - line.trim_start_matches([' ', '\t']).len();
            let is_blank = line.trim_matches(['\r', '\n']).is_empty();
            if is_blank { line.to_owned() } else { [indent, &line[spaces.min(self.column)..]].concat() }
        };
        whole.split_inclusive('\n').map(indent_anew).collect()
    }
}

fn common_prefix(a: &str, b: &str) -> usize {
    a.floor_char_boundary(a.bytes().zip(b.bytes()).take_while(|(a, b)| a == b).count())
}
