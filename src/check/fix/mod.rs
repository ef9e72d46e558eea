//! Applies the mechanical fixes to the text of a file, and leaves every other byte as it is.

mod diff;
mod edit;

mod overlays;
#[cfg(test)]
mod tests;

use granit_parser::Parser;
use json_patch::PatchOperation;
use json_patch::jsonptr::PointerBuf;
use serde_json::Value;

pub use diff::diff;

use super::repository::Reference;
use crate::bundle::{Outcome, Pipeline};
use crate::engine::Finding;
use crate::json::Json;
use crate::manifest::{self, Document};

/// The most fixes in one document, since each parses it again.
const MAX_FIXES_IN_DOCUMENT: usize = 1000;

type Patch = Vec<PatchOperation>;

/// A text after its fixes, and how many there were.
#[derive(Default)]
pub struct Fixed {
    pub text: String,
    pub fixes: usize,
    /// Why fixes were left out, in words that follow "because".
    pub obstacle: Option<String>,
}

/// Whether `--fix` would try its patch.
pub fn is_fixable(finding: &Finding) -> bool {
    finding.is_patch_safe && !finding.patch.is_empty()
}

/// Applies every safe fix to the text of a file. The references are those of the kustomizations that include it.
pub fn fix(original: &str, pipeline: &Pipeline<'_>, references: &[Reference]) -> Fixed {
    let documents: Vec<_> = manifest::split(original.as_bytes()).flatten().collect();
    if let Some(obstacle) = documents.iter().find_map(why_not_to_edit) {
        return Fixed { text: original.into(), fixes: 0, obstacle: Some(obstacle.into()) };
    }
    let line_starts: Vec<_> = [0].into_iter().chain(original.match_indices('\n').map(|(end, _)| end + 1)).collect();
    let (mut fixed, mut copied) = (Fixed::default(), 0);
    for document in &documents {
        let start = line_starts.get(document.first_line - 1).copied().unwrap_or(original.len());
        // Reading takes off a byte order mark, and puts a space into `---#`.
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

fn why_not_to_edit(document: &Document) -> Option<&'static str> {
    if document.helm_source().is_some() {
        return Some("Helm has rendered it: fix the template");
    }
    let is_encrypted = document.text.contains("sops") && document.parse().iter().flatten().any(manifest::is_sops_file);
    is_encrypted.then_some("it is encrypted, and an edit would break its checksum: use sops to edit it")
}

/// Applies a document's fixes one at a time, since one may bring another mistake to light, or make another fix
/// wrong.
fn fix_document(original: &str, pipeline: &Pipeline<'_>, references: &[Reference]) -> Fixed {
    let mut fixed = Fixed { text: original.into(), ..Fixed::default() };
    let mut failed = Vec::new();
    loop {
        let document = Document::new(&*fixed.text).for_kubectl();
        let (patches, conflict) = patches_for(&document, pipeline, references);
        let may_edit = fixed.fixes < MAX_FIXES_IN_DOCUMENT && !has_duplicate_keys(&document);
        if may_edit && let Some(text) = first_safe_edit(&document, &patches, &mut failed) {
            fixed.text = text;
            fixed.fixes += 1;
            continue;
        }
        fixed.obstacle = conflict.or_else(|| (!patches.is_empty()).then(|| obstacle_in(&document, fixed.fixes).into()));
        return fixed;
    }
}

/// The text after the first patch that can be applied safely. Those that cannot are added to `failed`, and are
/// not tried again.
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
fn obstacle_in(document: &Document, fixes: usize) -> &'static str {
    if fixes >= MAX_FIXES_IN_DOCUMENT {
        "one document has too many for one run"
    } else if has_duplicate_keys(document) {
        "it has a key twice"
    } else if Parser::new_from_str(&document.text).flatten().any(|(event, _)| event.anchor_id().is_some()) {
        "an anchor may share the text with other places"
    } else {
        "its layout allows no safe edit"
    }
}

/// Whether a key is given twice. The parsed object lacks the earlier value of such a key, so it cannot prove
/// that value kept.
fn has_duplicate_keys(document: &Document) -> bool {
    document.parse().iter().flatten().any(|tree| !manifest::duplicate_keys(tree).is_empty())
}

/// The patches for the document's objects, with pointers from the document's root. Those that a kustomization
/// stands in the way of are left out, and the reason for the first is given.
fn patches_for(document: &Document, pipeline: &Pipeline<'_>, references: &[Reference]) -> (Vec<Patch>, Option<String>) {
    let trees = document.parse().unwrap_or_default();
    let (mut patches, mut conflict) = (Vec::new(), None);
    for tree in &trees {
        for object in manifest::objects(tree) {
            let Outcome::Judged { findings, .. } = pipeline.judge_object(document, object) else { continue };
            let prefix = pointer_to(object, tree).unwrap_or_default();
            for Finding { patch, .. } in findings.into_iter().map(|(_, finding)| finding).filter(is_fixable) {
                match overlays::conflict(&overlays::Fix::new(object, &patch), references, pipeline.lookup) {
                    Some(reason) => conflict = conflict.or(Some(reason)),
                    None => patches.push(patch.into_iter().map(|it| within(&prefix, it)).collect()),
                }
            }
        }
    }
    (patches, conflict)
}

/// Where an item of a `List` is.
fn pointer_to(object: &Json<'_>, tree: &Json<'_>) -> Option<PointerBuf> {
    if std::ptr::eq(object, tree) {
        return Some(PointerBuf::new());
    }
    let (items, list) = if tree.is_object() { (tree["items"].items(), "/items") } else { (tree.items(), "") };
    let (index, inner) = items.iter().enumerate().find_map(|(index, item)| Some((index, pointer_to(object, item)?)))?;
    PointerBuf::parse(format!("{list}/{index}{inner}")).ok()
}

fn within(prefix: &PointerBuf, mut operation: PatchOperation) -> PatchOperation {
    match &mut operation {
        PatchOperation::Add(add) => add.path = prefix.concat(&add.path),
        PatchOperation::Remove(remove) => remove.path = prefix.concat(&remove.path),
        PatchOperation::Replace(replace) => replace.path = prefix.concat(&replace.path),
        PatchOperation::Move(step) => (step.from, step.path) = (prefix.concat(&step.from), prefix.concat(&step.path)),
        PatchOperation::Copy(_) | PatchOperation::Test(_) => {}
    }
    operation
}

/// The new text, if each step loses no value and parses to exactly the patched object.
fn edited(document: &Document, patch: &[PatchOperation]) -> Option<String> {
    let (mut text, mut expected) = (document.text.clone(), value_of(&document.text)?);
    for operation in patch {
        let overwritten = expected.pointer(operation.path().as_str());
        let holds_nothing =
            overwritten.is_none_or(|value| value.is_null() || value.as_object().is_some_and(serde_json::Map::is_empty));
        if !holds_nothing && !operation.path().as_str().ends_with("/apiVersion") {
            return None;
        }
        json_patch::patch(&mut expected, std::slice::from_ref(operation)).ok()?;
        text = edit::apply(&text, operation)?;
        if value_of(&text)? != expected {
            return None;
        }
    }
    Some(text)
}

/// The text as a value. `None` unless the text is one tree, which kubectl reads as we do.
fn value_of(text: &str) -> Option<Value> {
    let document = Document::new(text).for_kubectl();
    let [tree] = &document.parse().ok()?[..] else { return None };
    tree.to_value()
}
