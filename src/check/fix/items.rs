//! Fixes the items of a `List` side by side. One at a time, each fix would read the whole list again.

use std::ops::Range;

use json_patch::PatchOperation;
use json_patch::jsonptr::{Pointer, PointerBuf};

use super::{Patch, edited, rebased, value_of};
use crate::json::Json;
use crate::manifest::{Document, Spans};

/// The text after the first safe patch of each item, and how many those were. `None` if no item can be edited apart.
pub(super) fn edit_each(document: &Document, patches: &[Patch], failed: &[Patch]) -> Option<(String, usize)> {
    let (tree, spans) = document.parse_for_editing()?;
    let (list, items) = if tree.is_object() { ("/items", tree["items"].items()) } else { ("", tree.items()) };
    let index_of =
        |patch: &Patch| patch.first()?.path().as_str().strip_prefix(list)?.split('/').nth(1)?.parse::<usize>().ok();
    let (mut text, mut copied, mut applied) = (String::new(), 0, Vec::<&Patch>::new());
    for of_item in patches.chunk_by(|a, b| index_of(a) == index_of(b)) {
        let Some(index) = of_item.first().and_then(index_of) else { continue };
        let Some((span, is_in_flow)) = span_of(items.get(index)?, &spans, &document.text) else { continue };
        let (own, (open, close)) = (document.text.get(span.clone())?, if is_in_flow { ("[", "]") } else { ("", "") });
        let (alone, prefix) =
            (Document::new([open, own, close].concat()), PointerBuf::parse(format!("{list}/{index}")).ok()?);
        let edit = |patch: &Patch| {
            let local =
                |pointer: &Pointer| Pointer::from_static("/0").concat(pointer.strip_prefix(&prefix).unwrap_or(pointer));
            let local: Vec<PatchOperation> = patch.iter().map(|step| rebased(step.clone(), local)).collect();
            Some(edited(&alone, &local)?.strip_prefix(open)?.strip_suffix(close)?.to_owned())
        };
        if let Some((patch, new)) =
            of_item.iter().filter(|it| !failed.contains(it)).find_map(|it| Some((it, edit(it)?)))
        {
            text.extend([document.text.get(copied..span.start)?, &new]);
            copied = span.end;
            applied.push(patch);
        }
    }
    text += document.text.get(copied..)?;
    // An anchor may share an item's text with another.
    let mut expected = tree.to_value()?;
    applied.iter().try_for_each(|patch| json_patch::patch(&mut expected, patch)).ok()?;
    (!applied.is_empty() && value_of(&text)? == expected).then_some((text, applied.len()))
}

/// An item's lines with its dash, or else its braces. The flag says that it is the braces.
fn span_of(item: &Json<'_>, spans: &Spans, text: &str) -> Option<(Range<usize>, bool)> {
    let entries = || item.members().iter().filter_map(|member| spans.of(member));
    let (first, end) = (entries().min_by_key(|it| it.key.start)?, entries().map(|it| it.value.end).max()?);
    let (before, after) = (text.get(..first.key.start)?, text.get(end..)?);
    if first.is_in_flow {
        return Some((before.rfind('{')?..end + after.find('}')? + 1, true));
    }
    let dash = before.trim_end().strip_suffix('-')?;
    Some((dash.rfind('\n').map_or(0, |end| end + 1)..end + after.find('\n').map_or(after.len(), |end| end + 1), false))
}
