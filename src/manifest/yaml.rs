//! Builds [`Json`] trees from the YAML parser's events.

use std::borrow::Cow;
use std::collections::HashMap;

use granit_parser::{Event, Parser, ScalarStyle, StrInput, StructureStyle};
use serde_json::value::RawValue;

use super::budget::{Budget, VALUE_BYTES};
use super::error::Error;
use super::kubectl::{self, Checker};
use super::{Spans, cause, plain, scalar};
use crate::json::{Json, Member};

/// The deepest CRDs in use nest about 40 levels.
const MAX_DEPTH: usize = 200;

/// Parses the text, and stops as soon as the budget is spent. The parser reads at most 1,024 characters ahead.
/// With `is_for_kubectl`, it refuses the YAML that kubectl cannot read.
pub fn parse<'a>(
    text: &'a str,
    budget: &Budget,
    is_for_kubectl: bool,
    mut spans: Option<&mut Spans>,
) -> Result<Vec<Json<'a>>, Error> {
    let mut trees = Vec::new();
    budget.start(text).map_err(at(0))?;
    // Use the fast parser only for files. The webhook's budgets are tighter, and only the full parser enforces them.
    if is_for_kubectl
        && spans.is_none()
        && let Some(tree) = plain::parse(text)
    {
        trees.push(tree);
    } else if is_json_stream(text) {
        for (base, part) in json_values(text).flatten() {
            Builder::new(part, base, budget, spans.as_deref_mut()).documents(&mut trees)?;
        }
    } else {
        let mut builder = Builder::new(text, 0, budget, spans);
        if is_for_kubectl {
            kubectl::check_separators(text)?;
            builder.kubectl = Some(Checker::new(text));
        }
        builder.documents(&mut trees).map_err(|error| cause::named(text, error))?;
    }
    trees.retain(|tree| !tree.is_null());
    trees.iter_mut().try_for_each(|tree| super::name_list_items(tree, budget)).map_err(at(0))?;
    Ok(trees)
}

/// Parses some lines of a manifest as one tree. `offset` is where the lines start in the document. `None` if kubectl
/// cannot read these lines on their own.
pub(super) fn parse_part(lines: &str, offset: usize) -> Option<Json<'_>> {
    let (budget, mut trees) = (Budget::default(), Vec::new());
    let mut builder = Builder::new(lines, offset, &budget, None);
    builder.kubectl = Some(Checker::new(lines));
    builder.documents(&mut trees).ok()?;
    trees.pop()
}

/// The members of the document's first mapping as they were written, including repeated keys. This costs no more than
/// [`parse`] did for the same text.
pub fn written_members(text: &str) -> Result<Vec<Member<'_>>, Error> {
    let budget = Budget::default();
    let mut builder = Builder::new(text, 0, &budget, None);
    while !matches!(builder.next()?.0, Event::MappingStart { .. }) {}
    Ok(builder.members(0, false)?.into_iter().map(|(member, _)| member).collect())
}

fn at(offset: usize) -> impl Fn(String) -> Error {
    move |reason| Error { offset, reason }
}

/// Whether the text is a sequence of JSON objects, as `jq` prints them. kubectl accepts such a stream, although it is
/// not valid YAML.
fn is_json_stream(text: &str) -> bool {
    text.trim_start().starts_with('{') && json_values(text).all(|value| value.is_some())
}

/// Each JSON value of the text with its offset, and `None` for what is not JSON.
fn json_values(text: &str) -> impl Iterator<Item = Option<(usize, &str)>> {
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<&RawValue>();
    std::iter::from_fn(move || {
        let value = stream.next()?.ok().map(RawValue::get);
        Some(value.map(|value| (stream.byte_offset() - value.len(), value)))
    })
}

struct Builder<'a, 'm> {
    events: Parser<'a, StrInput<'a>>,
    text: &'a str,
    /// Where `text` starts in the document.
    base: usize,
    anchors: HashMap<usize, Json<'a>>,
    budget: &'m Budget,
    kubectl: Option<Checker<'a>>,
    spans: Option<&'m mut Spans>,
    /// Where the last event ended in `text`.
    event_end: usize,
}

impl<'a, 'm> Builder<'a, 'm> {
    fn new(text: &'a str, base: usize, budget: &'m Budget, spans: Option<&'m mut Spans>) -> Self {
        let events = Parser::new_from_str_with_options(text, granit_parser::options! { emit_anchor_events: true });
        Self { events, text, base, anchors: HashMap::new(), budget, kubectl: None, spans, event_end: 0 }
    }

    fn documents(&mut self, trees: &mut Vec<Json<'a>>) -> Result<(), Error> {
        loop {
            match self.next()? {
                (Event::StreamEnd { .. }, _) => return Ok(()),
                (event, offset) if event.is_node() => trees.push(self.value(event, offset, 0)?),
                _ => {}
            }
        }
    }

    fn next(&mut self) -> Result<(Event<'a>, usize), Error> {
        match self.events.next() {
            Some(Ok((event, span))) => {
                if let Some(kubectl) = &mut self.kubectl {
                    kubectl.event(&event, &span)?;
                }
                // Skip this event, which only names the anchor of the preceding node.
                if matches!(event, Event::Anchor { .. }) {
                    return self.next();
                }
                self.event_end = span.end.byte_offset().unwrap_or_default();
                let start = self.offset(&span.start);
                if let Some(spans) = &mut self.spans {
                    spans.follow(&event, start, self.text.get(start - self.base..self.event_end).unwrap_or_default());
                }
                Ok((event, start))
            }
            Some(Err(error)) => Err(Error { offset: self.offset(error.marker()), reason: error.info() }),
            None => Err(Error { offset: self.base + self.text.len(), reason: "the document ends too early".into() }),
        }
    }

    fn offset(&self, marker: &granit_parser::Marker) -> usize {
        let by_characters =
            || self.text.char_indices().nth(marker.index()).map_or(self.text.len(), |(offset, _)| offset);
        self.base + marker.byte_offset().unwrap_or_else(by_characters)
    }

    /// Reads a node that is not a key, and charges the budget for it. A key is charged together with its value.
    fn value(&mut self, event: Event<'a>, offset: usize, depth: usize) -> Result<Json<'a>, Error> {
        self.budget.build(VALUE_BYTES).map_err(at(offset))?;
        self.node(event, offset, depth)
    }

    fn node(&mut self, event: Event<'a>, offset: usize, depth: usize) -> Result<Json<'a>, Error> {
        if depth > MAX_DEPTH {
            return Err(too_deep(offset));
        }
        let anchor = event.anchor_id();
        let node = match event {
            Event::Scalar { value, style, tag, .. } => {
                if let Cow::Owned(copy) = &value {
                    self.budget.build(copy.len()).map_err(at(offset))?;
                }
                let is_string = match tag {
                    Some(tag) => !matches!(tag.core_suffix(), Some("bool" | "int" | "float" | "null")),
                    None => !matches!(style, ScalarStyle::Plain { .. }),
                };
                if is_string { Json::String(value) } else { scalar::resolve(&value).unwrap_or(Json::String(value)) }
            }
            Event::SequenceStart { .. } => self.sequence(depth)?,
            Event::MappingStart { style, .. } => object(self.members(depth, style == StructureStyle::Flow)?),
            Event::Alias { anchor_id, .. } => {
                let target = self.anchors.get(&anchor_id);
                let target =
                    target.ok_or_else(|| Error { offset, reason: "an alias is used inside its own anchor".into() })?;
                charge(target, depth, offset, self.budget)?;
                target.clone()
            }
            _ => return Err(Error { offset, reason: "expected a value".into() }),
        };
        if let Some(anchor) = anchor {
            charge(&node, depth, offset, self.budget)?;
            self.anchors.insert(anchor, node.clone());
        }
        Ok(node)
    }

    fn sequence(&mut self, depth: usize) -> Result<Json<'a>, Error> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                (Event::SequenceEnd { .. }, _) => return Ok(Json::Array(items.into())),
                (event, offset) => items.push(self.value(event, offset, depth + 1)?),
            }
        }
    }

    /// A mapping's members in their order, each with whether it was written here rather than merged in.
    fn members(&mut self, depth: usize, is_flow: bool) -> Result<Vec<(Member<'a>, bool)>, Error> {
        let mut members = Vec::new();
        loop {
            let (event, offset) = self.next()?;
            if matches!(event, Event::MappingEnd { .. }) {
                return Ok(members);
            }
            let is_merge = matches!(event.scalar(), Some(("<<", ScalarStyle::Plain { .. })));
            let key = key(self.node(event, offset, depth + 1)?, offset)?;
            let rest = self.text.get(self.event_end..).unwrap_or_default().trim_start();
            let has_colon = rest.starts_with(':');
            if let Some(kubectl) = self.kubectl.as_ref().filter(|_| has_colon) {
                kubectl.key(offset - self.base, self.text.len() - rest.len())?;
            }
            let key_end = self.base + self.event_end;
            let (event, value_offset) = self.next()?;
            let value = self.value(event, value_offset, depth + 1)?;
            if let Some(spans) = &mut self.spans {
                let after_colon = if has_colon { self.base + self.text.len() - rest.len() + 1 } else { key_end };
                spans.add(offset..key_end, after_colon, value_offset, is_flow);
            }
            if is_merge {
                // Merges within merges handle the same members again at each level.
                let merged = merged(value, offset)?;
                self.budget.build(VALUE_BYTES * merged.len()).map_err(at(offset))?;
                members.extend(merged.into_iter().map(|member| (member, false)));
            } else {
                let (offset, bare) = (u32::try_from(offset).unwrap_or_default(), !has_colon && value.is_null());
                members.push((Member { offset, bare, ..Member::new(key, value) }, true));
            }
        }
    }
}

fn key(node: Json<'_>, offset: usize) -> Result<Cow<'_, str>, Error> {
    match node {
        Json::String(text) => Ok(text),
        Json::Bool(_) | Json::Number(_) => Ok(node.to_string().into()),
        _ => Err(Error { offset, reason: "a key must be a string, a number or a boolean".into() }),
    }
}

/// The members that `<<` merges in. The members with the highest precedence come last.
fn merged(value: Json<'_>, offset: usize) -> Result<Vec<Member<'_>>, Error> {
    let sources = match value {
        Json::Array(sources) => sources.into_vec(),
        source => vec![source],
    };
    let mut members = Vec::new();
    for source in sources.into_iter().rev() {
        let Json::Object(source) = source else {
            return Err(Error { offset, reason: "<< takes a mapping or a list of mappings".into() });
        };
        members.extend(source);
    }
    Ok(members)
}

/// Makes an object and marks its duplicate keys. Overriding a merged key is what merging is for, so only a key
/// written twice is a duplicate.
fn object(mut members: Vec<(Member<'_>, bool)>) -> Json<'_> {
    members.sort_by(|(a, _), (b, _)| a.key.cmp(&b.key));
    for same_key in members.chunk_by_mut(|(a, _), (b, _)| a.key == b.key) {
        let times_written = same_key.iter().filter(|(_, is_written)| *is_written).count();
        if let Some(((last, _), earlier)) = same_key.split_last_mut() {
            last.duplicate |= times_written > 1;
            last.overrides |= earlier.iter().any(|(member, is_written)| *is_written && member.value != last.value);
        }
    }
    Json::object(members.into_iter().map(|(member, _)| member).collect())
}

/// Accounts for a copy of `node` that will stand at `depth`.
fn charge(node: &Json<'_>, depth: usize, offset: usize, budget: &Budget) -> Result<(), Error> {
    let key_bytes: usize = node.members().iter().map(|member| member.key.len()).sum();
    budget.copy(VALUE_BYTES + node.text().len() + key_bytes).map_err(at(offset))?;
    if depth > MAX_DEPTH {
        return Err(too_deep(offset));
    }
    node.children().try_for_each(|child| charge(child, depth + 1, offset, budget))
}

fn too_deep(offset: usize) -> Error {
    Error { offset, reason: format!("nested more than {MAX_DEPTH} levels deep") }
}
