//! Where a tree's members are in the text. The tree has only the start of each key, since only an edit needs full
//! spans.

use std::collections::BTreeMap;
use std::ops::Range;

use granit_parser::Event;

use crate::json::Member;

#[derive(Default)]
pub struct Spans {
    /// By the offset of the key.
    pub entries: BTreeMap<usize, SpannedMember>,
    /// The spans of all scalars, both keys and values.
    pub scalars: Vec<Range<usize>>,
    /// Where the last scalar, alias or bracket has ended.
    pub(super) end: usize,
}

/// A key of a map, with its value.
pub struct SpannedMember {
    pub key: Range<usize>,
    pub after_colon: usize,
    /// The value, up to the end of its last scalar or bracket. For an omitted value, an empty span after the colon.
    pub value: Range<usize>,
    /// The map is written in braces.
    pub is_in_flow: bool,
}

impl Spans {
    pub fn of(&self, member: &Member<'_>) -> Option<&SpannedMember> {
        self.entries.get(&(member.offset as usize))
    }

    /// Records an event. The parser's span may include the line breaks after a scalar, or the colon before an omitted
    /// scalar.
    pub(super) fn follow(&mut self, event: &Event<'_>, start: usize, written: &str) {
        let written = written.trim_end();
        match event {
            Event::Scalar { value, .. }
                if matches!(&**value, "" | "~") && !written.starts_with(['"', '\'', '~', '|', '>']) => {}
            Event::Scalar { .. } | Event::Alias { .. } => {
                self.end = start + written.len();
                self.scalars.push(start..self.end);
            }
            Event::MappingEnd { .. } | Event::SequenceEnd { .. } if written.starts_with(['}', ']']) => {
                self.end = start + 1
            }
            _ => {}
        }
    }

    /// Takes note of an entry whose value has just ended.
    pub(super) fn add(&mut self, key: Range<usize>, after_colon: usize, value_start: usize, is_in_flow: bool) {
        let start = if self.end > after_colon { value_start } else { after_colon };
        self.end = self.end.max(after_colon);
        self.entries.insert(key.start, SpannedMember { key, after_colon, value: start..self.end, is_in_flow });
    }
}
