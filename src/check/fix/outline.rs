//! Where each key and value of a YAML document stands in its text.

use std::ops::Range;

use granit_parser::{Event, Parser, StrInput, StructureStyle};
use json_patch::jsonptr::Pointer;

/// A value, with the bytes that it takes up.
pub(super) struct Node {
    /// For a block collection, up to the end of its last scalar. Empty for a value that is left out.
    pub span: Range<usize>,
    pub content: Content,
}

pub(super) enum Content {
    Scalar,
    List(Vec<Node>),
    Map { is_flow: bool, entries: Vec<Entry> },
}

/// A key of a map, with its value.
pub(super) struct Entry {
    pub key: String,
    pub key_span: Range<usize>,
    pub value: Node,
}

/// Outlines the text, or gives `None` if it is not well-formed. The text must have passed the limits of
/// `manifest`.
pub(super) fn outline(text: &str) -> Option<Node> {
    let mut reader = Reader { events: Parser::new_from_str(text), text };
    loop {
        let (event, span) = reader.next()?;
        if event.is_node() {
            return reader.node(&event, span);
        }
    }
}

impl Node {
    pub fn at(&self, pointer: &Pointer) -> Option<&Self> {
        pointer.tokens().try_fold(self, |node, token| match &node.content {
            Content::Map { .. } => Some(&node.entry(&token.decoded())?.value),
            Content::List(items) => items.get(token.decoded().parse::<usize>().ok()?),
            Content::Scalar => None,
        })
    }

    pub fn entries(&self) -> &[Entry] {
        if let Content::Map { entries, .. } = &self.content { entries } else { &[] }
    }

    pub fn entry(&self, key: &str) -> Option<&Entry> {
        self.entries().iter().find(|entry| entry.key == key)
    }

    pub fn is_flow_map(&self) -> bool {
        matches!(self.content, Content::Map { is_flow: true, .. })
    }
}

impl Entry {
    /// The entry's text: from the start of the key to the end of the value, or of the colon if there is no
    /// value.
    pub fn span(&self, text: &str) -> Option<Range<usize>> {
        Some(
            self.key_span.start..if self.value.span.is_empty() { self.after_colon(text)? } else { self.value.span.end },
        )
    }

    pub fn after_colon(&self, text: &str) -> Option<usize> {
        let rest = text.get(self.key_span.end..)?.trim_start_matches([' ', '\t']).strip_prefix(':')?;
        Some(text.len() - rest.len())
    }
}

struct Reader<'a> {
    events: Parser<'a, StrInput<'a>>,
    text: &'a str,
}

impl<'a> Reader<'a> {
    fn next(&mut self) -> Option<(Event<'a>, Range<usize>)> {
        let (event, span) = self.events.next()?.ok()?;
        Some((event, span.start.byte_offset()?..span.end.byte_offset()?))
    }

    fn node(&mut self, event: &Event<'a>, span: Range<usize>) -> Option<Node> {
        let (is_map, is_flow) = match event {
            Event::MappingStart { style, .. } => (true, *style == StructureStyle::Flow),
            Event::SequenceStart { style, .. } => (false, *style == StructureStyle::Flow),
            _ => return self.scalar(event, span),
        };
        let (mut items, mut entries, mut end) = (Vec::new(), Vec::new(), span.start);
        loop {
            let (event, child_span) = self.next()?;
            if matches!(event, Event::MappingEnd { .. } | Event::SequenceEnd { .. }) {
                let content = if is_map { Content::Map { is_flow, entries } } else { Content::List(items) };
                return Some(Node { span: span.start..if is_flow { child_span.start + 1 } else { end }, content });
            }
            let child = self.node(&event, child_span)?;
            end = end.max(child.span.end);
            if is_map {
                let key = event.scalar().map_or_else(String::new, |(text, _)| text.to_owned());
                let (event, value_span) = self.next()?;
                let entry = Entry { key, key_span: child.span, value: self.node(&event, value_span)? };
                end = entry.span(self.text).map_or(end, |span| span.end);
                entries.push(entry);
            } else {
                items.push(child);
            }
        }
    }

    /// Makes the node of a scalar. The parser's span may take in the line breaks after a scalar, or the colon
    /// before an absent one.
    fn scalar(&self, event: &Event<'a>, span: Range<usize>) -> Option<Node> {
        let written = self.text.get(span.clone())?.trim_end();
        let is_absent = event
            .scalar()
            .is_some_and(|(value, _)| matches!(value, "" | "~") && !written.starts_with(['"', '\'', '~', '|', '>']));
        Some(Node {
            span: span.start..span.start + if is_absent { 0 } else { written.len() },
            content: Content::Scalar,
        })
    }
}
