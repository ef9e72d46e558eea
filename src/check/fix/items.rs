//! Applies many fixes to one document in a single pass. Applied one at a time, each fix would parse the whole document
//! again.

use std::collections::BTreeMap;
use std::ops::Range;

use json_patch::PatchOperation;
use json_patch::jsonptr::{Pointer, PointerBuf};

use super::{Patch, edit, edited, patched, rebased, value_of};
use crate::json::Json;
use crate::json::patch::ancestors;
use crate::manifest::{Document, Spans};

/// Applies the patches that do not overlap. Returns the new text and the number of patches applied, or `None` if none
/// was.
pub(super) fn edit_each(document: &Document, patches: &[Patch], failed: &[Patch]) -> Option<(String, usize)> {
    let (tree, spans) = document.parse_for_editing()?;
    // A new kind or version changes what else counts as a mistake, so such patches go first.
    let changes_type = |patch: &&Patch| {
        patch.iter().any(|step| step.path().last().is_some_and(|key| matches!(&*key.decoded(), "apiVersion" | "kind")))
    };
    let open = || patches.iter().filter(|patch| !failed.contains(patch));
    let has_type_change = open().any(|patch| changes_type(&patch));

    let (mut edits, mut applied) = (BTreeMap::<usize, (usize, String)>::new(), 0);
    let mut expected = tree.to_value()?;
    for patch in open().filter(|patch| !has_type_change || changes_type(patch)) {
        let is_free =
            |span: &Range<usize>| edits.range(..span.end).next_back().is_none_or(|(_, (end, _))| *end <= span.start);
        let in_place = if let [step] = &patch[..] { edit::in_place(&document.text, &tree, &spans, step) } else { None };
        let edit = match in_place {
            Some(edit) => Some(edit).filter(|(span, _)| is_free(span)),
            None => in_item(&document.text, &tree, &spans, patch, is_free),
        };
        // An earlier patch of this round may have renamed a parent. The current patch then waits for the next round.
        if let Some((span, new)) = edit
            && can_apply(&expected, patch)
        {
            patch.iter().try_for_each(|step| patched(&mut expected, step))?;
            edits.insert(span.start, (span.end, new));
            applied += 1;
        }
    }
    let (mut text, mut copied) = (String::new(), 0);
    for (start, (end, new)) in edits {
        text.extend([document.text.get(copied..start)?, &new]);
        copied = end;
    }
    text += document.text.get(copied..)?;
    // Check the result, since an anchor may share the edited text with another place.
    (applied > 0 && value_of(&text)? == expected).then_some((text, applied))
}

fn can_apply(object: &serde_json::Value, patch: &Patch) -> bool {
    patch.iter().all(|step| match step {
        PatchOperation::Move(step) => object.pointer(step.from.as_str()).is_some(),
        PatchOperation::Replace(step) => object.pointer(step.path.as_str()).is_some(),
        _ => true,
    })
}

/// Edits the innermost list item that holds all of the patch, as if that item were a document of its own.
fn in_item(
    text: &str,
    tree: &Json<'_>,
    spans: &Spans,
    patch: &Patch,
    is_free: impl Fn(&Range<usize>) -> bool,
) -> Option<(Range<usize>, String)> {
    let places: Vec<&Pointer> = patch
        .iter()
        .flat_map(|step| {
            [Some(step.path()), if let PatchOperation::Move(step) = step { Some(&*step.from) } else { None }]
        })
        .flatten()
        .collect();
    let is_item = |place: &&Pointer| {
        let is_in_list = place.parent().and_then(|list| tree.pointed_at(list)).is_some_and(|it| !it.items().is_empty());
        is_in_list && places.iter().all(|inner| inner.starts_with(place) && inner != place)
    };
    let prefix: PointerBuf = ancestors(places.first()?).find(is_item)?.to_buf();
    let (span, is_in_flow) = span_of(tree.pointed_at(&prefix)?, spans, text).filter(|(span, _)| is_free(span))?;
    let (open, close) = if is_in_flow { ("[", "]") } else { ("", "") };
    let alone = Document::new([open, text.get(span.clone())?, close].concat());
    let local = |place: &Pointer| Pointer::from_static("/0").concat(place.strip_prefix(&prefix).unwrap_or(place));
    let local: Vec<PatchOperation> = patch.iter().map(|step| rebased(step.clone(), local)).collect();
    Some((span, edited(&alone, &local)?.strip_prefix(open)?.strip_suffix(close)?.to_owned()))
}

/// The span of a list item: its lines from the dash on, or its braces in flow style. The flag is true for flow style.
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
