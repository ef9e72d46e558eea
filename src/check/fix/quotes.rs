//! Finds a number or a boolean as it is written, since quoting must keep exactly that text.

use std::ops::Range;

use json_patch::jsonptr::Pointer;

use crate::json::Json;
use crate::manifest::{SpannedMember, Spans};

/// Where the key and the value of the field at this place are written.
pub(super) fn entry_at<'a>(tree: &Json<'_>, spans: &'a Spans, pointer: &Pointer) -> Option<&'a SpannedMember> {
    spans.of(tree.pointed_at(pointer.parent()?)?.member(&pointer.last()?.decoded())?)
}

/// Where the scalar at `pointer` is written. The scalar may be a field's value, or an item in a field's list of
/// scalars.
pub(super) fn span_of(tree: &Json<'_>, spans: &Spans, pointer: &Pointer) -> Option<Range<usize>> {
    let entry = |pointer: &Pointer| entry_at(tree, spans, pointer);
    if let Some(entry) = entry(pointer) {
        return Some(entry.value.clone());
    }
    let (list, index) = (pointer.parent()?, pointer.last()?.decoded().parse::<usize>().ok()?);
    let within = &entry(list)?.value;
    let first = spans.scalars.partition_point(|scalar| scalar.start < within.start);
    let items = tree.pointed_at(list)?.items().get(..index)?;
    let are_scalars = items.iter().all(|item| !item.is_null() && item.children().next().is_none());
    spans.scalars.get(first + index).filter(|scalar| are_scalars && scalar.end <= within.end).cloned()
}

/// The text of the number or boolean at `pointer`. `None` for an alias, whose text is elsewhere.
pub(super) fn written<'a>(text: &'a str, tree: &Json<'_>, spans: &Spans, pointer: &Pointer) -> Option<&'a str> {
    text.get(span_of(tree, spans, pointer)?).filter(|it| is_plain(it))
}

/// Whether the text has only the characters of a number or a boolean, and so needs no escapes.
pub(super) fn is_plain(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+-._".contains(&byte))
}
