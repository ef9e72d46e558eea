//! Short ways to write RFC 6902 operations.

use json_patch::jsonptr::{Pointer, PointerBuf};
use json_patch::{AddOperation, MoveOperation, PatchOperation, RemoveOperation, ReplaceOperation, TestOperation};
use serde_json::Value;

use super::{Json, Path, Step};

pub fn add(path: &Path<'_>, value: impl Into<Value>) -> PatchOperation {
    PatchOperation::Add(AddOperation { path: path.pointer(), value: value.into() })
}

pub fn replace(path: &Path<'_>, value: impl Into<Value>) -> PatchOperation {
    PatchOperation::Replace(ReplaceOperation { path: path.pointer(), value: value.into() })
}

/// In the API server, a test for null passes if the key is absent.
pub fn test(path: &Path<'_>, value: impl Into<Value>) -> PatchOperation {
    PatchOperation::Test(TestOperation { path: path.pointer(), value: value.into() })
}

pub fn remove(path: &Path<'_>) -> PatchOperation {
    PatchOperation::Remove(RemoveOperation { path: path.pointer() })
}

pub fn relocate(from: &Path<'_>, to: &Path<'_>) -> PatchOperation {
    PatchOperation::Move(MoveOperation { from: from.pointer(), path: to.pointer() })
}

/// The value as JSON text, with the patch applied. `None` if the patch does not fit.
pub fn applied(value: &Json<'_>, operations: &[PatchOperation]) -> Option<String> {
    let mut value = value.to_value()?;
    json_patch::patch(&mut value, operations).ok()?;
    Some(value.to_string())
}

/// The ancestors of the pointer, from its parent to the root.
pub fn ancestors(pointer: &Pointer) -> impl Iterator<Item = &Pointer> {
    std::iter::successors(pointer.parent(), |place| place.parent())
}

/// Creates the missing parents, and then moves the field. Empty if a list item would have to be made or chosen.
pub fn relocation(tree: &Json<'_>, from: &Path<'_>, to: &Path<'_>) -> Vec<PatchOperation> {
    let mut operations = Vec::new();
    for (depth, next) in to.iter().enumerate().skip(1) {
        let parent: Path<'_> = to.iter().take(depth).copied().collect();
        match (tree.at(&parent), next) {
            (Some(Json::Object(_)), Step::Key(_)) | (Some(Json::Array(_)), Step::Index(_)) => {}
            (None | Some(Json::Null), Step::Key(_)) => operations.push(add(&parent, serde_json::Map::new())),
            _ => return Vec::new(),
        }
    }
    operations.push(relocate(from, to));
    operations
}

pub fn rebased(mut operation: PatchOperation, rebase: impl Fn(&Pointer) -> PointerBuf) -> PatchOperation {
    match &mut operation {
        PatchOperation::Add(add) => add.path = rebase(&add.path),
        PatchOperation::Remove(remove) => remove.path = rebase(&remove.path),
        PatchOperation::Replace(replace) => replace.path = rebase(&replace.path),
        PatchOperation::Move(step) => (step.from, step.path) = (rebase(&step.from), rebase(&step.path)),
        PatchOperation::Copy(_) | PatchOperation::Test(_) => {}
    }
    operation
}
