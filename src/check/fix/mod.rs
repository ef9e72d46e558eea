//! Applies the mechanical fixes to the text of a file, and leaves every other byte as it is.

mod diff;
mod edit;
mod embedded;
mod items;
mod overlays;
mod quotes;
mod source;
mod source_edits;
#[cfg(test)]
mod tests;

use std::cell::OnceCell;

use granit_parser::Parser;
use json_patch::jsonptr::PointerBuf;
use json_patch::{PatchOperation, ReplaceOperation};
use serde_json::Value;

pub use diff::diff;
pub use source::fix_source;

use super::repository::Reference;
use crate::bundle::{Outcome, Pipeline};
use crate::engine::Finding;
use crate::json::Json;
use crate::json::patch::rebased;
use crate::manifest::{self, Document};

/// The most rounds of fixes in one document, since each parses the document again.
const MAX_ROUNDS: usize = 1000;

type Patch = Vec<PatchOperation>;

/// The fixed text, and the number of fixes that were applied.
#[derive(Default)]
pub struct Fixed {
    pub text: String,
    pub fixes: usize,
    /// Why some fixes were skipped. The text is printed after "because".
    pub obstacle: Option<String>,
}

/// Whether `--fix` would try to fix the finding.
pub fn is_fixable(finding: &Finding) -> bool {
    finding.fix.is_automatic()
}

/// Applies every safe fix to the text of a file. `references` come from the kustomizations that include the file.
pub fn fix(original: &str, pipeline: &Pipeline<'_>, references: &[Reference]) -> Fixed {
    let documents: Vec<_> = manifest::split(original.as_bytes()).flatten().collect();
    if let Some(obstacle) = documents.iter().find_map(why_not_to_edit) {
        return Fixed { text: original.into(), fixes: 0, obstacle: Some(obstacle.into()) };
    }
    let line_starts: Vec<_> = [0].into_iter().chain(original.match_indices('\n').map(|(end, _)| end + 1)).collect();
    let (mut fixed, mut copied) = (Fixed::default(), 0);
    for document in &documents {
        let start = line_starts.get(document.first_line - 1).copied().unwrap_or(original.len());
        // `manifest::split` removes a byte order mark and puts a space into `---#`, so its text may differ from the
        // original.
        let body = document.text.strip_prefix("--- #").unwrap_or(&document.text);
        let lead = original[start..].find(body).filter(|lead| *lead <= "\u{feff}--- #".len());
        let result = fix_document(&document.text, pipeline, references);
        fixed.obstacle = fixed.obstacle.or(result.obstacle);
        match (lead, result.text.get(document.text.len() - body.len()..)) {
            _ if result.fixes == 0 => {}
            (Some(lead), Some(new_body)) => {
                fixed.text.extend([&original[copied..start + lead], new_body]);
                fixed.fixes += result.fixes;
                copied = start + lead + body.len();
            }
            _ => fixed.obstacle = Some("it has a byte order mark inside a document".into()),
        }
    }
    fixed.text.push_str(&original[copied..]);
    fixed
}

/// Applies each finding's patch to the document that contains the finding's line. If the line is in embedded YAML, the
/// patch is applied to that YAML instead.
pub fn fix_as_written(original: &str, findings: &[&Finding]) -> Fixed {
    let mut fixed = Fixed { text: original.into(), ..Fixed::default() };
    let line_of = |finding: &Finding| finding.position().map_or(0, |it| it.line);
    // An edit shifts lines, but leaves the documents in their order.
    let starts: Vec<_> = manifest::split(original.as_bytes()).flatten().map(|it| it.first_line).collect();
    let blocks = embedded::blocks(original);
    for finding in findings {
        let index = starts.iter().rposition(|start| *start <= line_of(finding)).unwrap_or_default();
        let document = manifest::split(fixed.text.as_bytes()).flatten().nth(index).unwrap_or_default();
        let start: usize =
            fixed.text.split_inclusive('\n').take(document.first_line.saturating_sub(1)).map(str::len).sum();
        let at = fixed.text[start..].find(&document.text).map(|lead| start + lead);
        let obstacle = why_not_to_edit(&document);
        let block = embedded::index_around(&blocks, line_of(finding))
            .and_then(|index| embedded::blocks(&fixed.text).into_iter().nth(index));
        let (at, document) = match block {
            Some(block) => (Some(block.bytes.start), Document::new(&fixed.text[block.bytes])),
            None => (at, document),
        };
        let obstacle = obstacle.or(has_duplicate_keys(&document).then_some("it has a key twice"));
        match at.filter(|_| obstacle.is_none()).and_then(|at| Some((at, edited(&document, finding.fix.patch())?))) {
            Some((at, text)) => {
                fixed.text.replace_range(at..at + document.text.len(), &text);
                fixed.fixes += 1;
            }
            None => fixed.obstacle = Some(obstacle.unwrap_or_else(|| obstacle_in(&document, 0)).into()),
        }
    }
    fixed
}

fn why_not_to_edit(document: &Document) -> Option<&'static str> {
    if document.helm_source().is_some() {
        return Some("Helm has rendered it: fix the template");
    }
    let is_encrypted = document.text.contains("sops") && document.parse().iter().flatten().any(manifest::is_sops_file);
    is_encrypted.then_some("it is encrypted, and an edit would break its checksum: use sops to edit it")
}

/// Applies the fixes in rounds, since a fix may reveal another mistake, or make another fix wrong.
fn fix_document(original: &str, pipeline: &Pipeline<'_>, references: &[Reference]) -> Fixed {
    let mut fixed = Fixed { text: original.into(), ..Fixed::default() };
    let (mut failed, mut rounds) = (Vec::new(), 0);
    loop {
        let document = Document::new(&*fixed.text).for_kubectl();
        let (patches, conflict) = patches_for(&document, pipeline, references);
        let may_edit = rounds < MAX_ROUNDS && !has_duplicate_keys(&document);
        let side_by_side =
            if may_edit && patches.len() > 1 { items::edit_each(&document, &patches, &failed) } else { None };
        if may_edit
            && let Some((text, fixes)) =
                side_by_side.or_else(|| Some((first_safe_edit(&document, &patches, &mut failed)?, 1)))
        {
            (fixed.text, fixed.fixes, rounds) = (text, fixed.fixes + fixes, rounds + 1);
            continue;
        }
        fixed.obstacle = conflict.or_else(|| (!patches.is_empty()).then(|| obstacle_in(&document, rounds).into()));
        return fixed;
    }
}

/// The text after the first patch that can be applied safely. Patches that cannot be applied are added to `failed`, and
/// are not tried again.
fn first_safe_edit(document: &Document, patches: &[Patch], failed: &mut Vec<Patch>) -> Option<String> {
    for patch in patches {
        if failed.contains(patch) {
            continue;
        }
        match edited(document, patch) {
            Some(text) => return Some(text),
            None => failed.push(patch.clone()),
        }
    }
    None
}

/// Why the document's remaining fixes cannot be applied.
fn obstacle_in(document: &Document, rounds: usize) -> &'static str {
    if rounds >= MAX_ROUNDS {
        "one object has too many mistakes for one run"
    } else if has_duplicate_keys(document) {
        "it has a key twice"
    } else if Parser::new_from_str(&document.text).flatten().any(|(event, _)| event.anchor_id().is_some()) {
        "a YAML alias may reuse the text in another place"
    } else {
        "its layout allows no safe edit"
    }
}

/// Whether a key is given twice. The parsed object lacks the earlier value of such a key, so we cannot check that an
/// edit keeps that value.
fn has_duplicate_keys(document: &Document) -> bool {
    document.parse().iter().flatten().any(|tree| !manifest::duplicate_keys(tree).is_empty())
}

/// The patches for the document's objects, with pointers from the document's root. A patch that conflicts with a
/// kustomization is left out. Also returns the reason for the first conflict.
fn patches_for(document: &Document, pipeline: &Pipeline<'_>, references: &[Reference]) -> (Vec<Patch>, Option<String>) {
    let trees = document.parse().unwrap_or_default();
    let (mut patches, mut conflict, for_editing) = (Vec::new(), None, OnceCell::new());
    for (prefix, object) in trees.iter().flat_map(|tree| placed_objects(tree, PointerBuf::new())) {
        let Outcome::Checked { findings, .. } = pipeline.check_object(document, object) else { continue };
        for Finding { fix, pointer, .. } in findings.into_iter().map(|it| it.1).filter(is_fixable) {
            let mut patch = fix.patch().to_vec();
            if fix.needs_quotes() {
                let Some((tree, spans)) = for_editing.get_or_init(|| document.parse_for_editing()) else { continue };
                // For an alias, `written` is `None`. The edit then fails, and the reason is reported.
                let written = quotes::written(&document.text, tree, spans, &prefix.concat(&pointer));
                patch.push(PatchOperation::Replace(ReplaceOperation { path: pointer, value: written.into() }));
            }
            match overlays::conflict(&overlays::Fix::new(object, &patch), references, pipeline.lookup) {
                Some(reason) => conflict = conflict.or(Some(reason)),
                None => patches.push(patch.into_iter().map(|it| rebased(it, |place| prefix.concat(place))).collect()),
            }
        }
    }
    (patches, conflict)
}

/// The tree itself or the items of a list, each with its place.
fn placed_objects<'t, 'a>(tree: &'t Json<'a>, place: PointerBuf) -> Vec<(PointerBuf, &'t Json<'a>)> {
    let (place, items) = match tree {
        Json::Array(items) => (place, &items[..]),
        _ if manifest::is_list(tree) => (place.with_trailing_token("items"), tree["items"].items()),
        _ => return vec![(place, tree)],
    };
    items.iter().enumerate().flat_map(|(index, item)| placed_objects(item, place.with_trailing_token(index))).collect()
}

/// Applies the patch to the text. `None` if a step would lose a value, or if its result does not parse to the patched
/// object.
fn edited(document: &Document, patch: &[PatchOperation]) -> Option<String> {
    let (mut text, mut expected) = (document.text.clone(), value_of(&document.text)?);
    for operation in patch {
        patched(&mut expected, operation)?;
        text = edit::apply(&text, operation)?;
        if value_of(&text)? != expected {
            return None;
        }
    }
    Some(text)
}

/// Applies the step. `None` if it does not apply, or would overwrite a value.
fn patched(object: &mut Value, step: &PatchOperation) -> Option<()> {
    let overwritten = object.pointer(step.path().as_str());
    let holds_nothing =
        overwritten.is_none_or(|value| value.is_null() || value.as_object().is_some_and(serde_json::Map::is_empty));
    // A `Replace` may overwrite, since it only changes how the value is spelled.
    if !holds_nothing && !matches!(step, PatchOperation::Replace(_)) {
        return None;
    }
    json_patch::patch(object, std::slice::from_ref(step)).ok()
}

/// Parses the text. `None` if the text is not exactly one tree, or if kubectl would read it differently.
fn value_of(text: &str) -> Option<Value> {
    let document = Document::new(text).for_kubectl();
    let [tree] = &document.parse().ok()?[..] else { return None };
    tree.to_value()
}
