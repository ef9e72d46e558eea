//! Makes the suggested patches of one manifest work both together and separately.

use std::collections::{HashMap, HashSet};

use json_patch::PatchOperation;
use json_patch::jsonptr::{Pointer, PointerBuf};

use crate::json::patch::ancestors;

/// Changes the patches so that they can all be applied. If two patches write to the same place, the later patch is
/// dropped. Patches that add the same empty parent are merged, because adding the parent again would erase what the
/// first patch has moved there.
pub fn make_compatible(patches: &mut [&mut Vec<PatchOperation>]) {
    let mut written = Written::default();
    for index in 0..patches.len() {
        let Some(mut patch) = patches.get_mut(index).map(|patch| std::mem::take(*patch)) else { continue };
        if patch.iter().any(|operation| written.conflicts_with(operation)) {
            continue;
        }
        let owner = patch.iter().find_map(|operation| written.parents.get(operation.path()).copied()).unwrap_or(index);
        patch.retain(|operation| !written.parents.contains_key(operation.path()));
        for operation in &patch {
            written.note(operation, owner);
        }
        if let Some(joined) = patches.get_mut(owner) {
            joined.append(&mut patch);
        }
    }
}

#[derive(Default)]
struct Written {
    /// The empty parents that were added, each with the patch that adds it.
    parents: HashMap<PointerBuf, usize>,
    /// The places that have got a value, each with the operation that gives it.
    targets: HashMap<PointerBuf, PatchOperation>,
    /// The ancestors of `targets`. No value may replace an ancestor.
    ancestors: HashSet<PointerBuf>,
}

impl Written {
    fn conflicts_with(&self, operation: &PatchOperation) -> bool {
        let path = operation.path();
        let mut places = std::iter::once(path).chain(ancestors(path));
        let is_taken = places.any(|place| self.targets.get(place).is_some_and(|earlier| earlier != operation));
        is_taken || matches!(operation, PatchOperation::Move(_)) && self.ancestors.contains(path)
    }

    fn note(&mut self, operation: &PatchOperation, owner: usize) {
        let path = operation.path();
        match operation {
            PatchOperation::Add(_) => _ = self.parents.insert(path.to_buf(), owner),
            PatchOperation::Move(_) | PatchOperation::Replace(_) => {
                self.targets.insert(path.to_buf(), operation.clone());
                self.ancestors.extend(ancestors(path).map(Pointer::to_buf));
            }
            _ => {}
        }
    }
}
