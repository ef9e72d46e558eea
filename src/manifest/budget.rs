//! Limits on the size of parsed YAML. A tree can be thirty times as large as its text, and far more with aliases.

use std::cell::Cell;

use crate::json::{Json, Member};

/// The bytes that are charged for one value. This covers its slot in a map, or its slot in a list with spare capacity.
pub(super) const VALUE_BYTES: usize = 64;
const _: () = assert!(size_of::<Member<'_>>() <= VALUE_BYTES && 2 * size_of::<Json<'_>>() <= VALUE_BYTES);

/// Enough for four million values. The largest CRDs have under 100,000 values, and 64 MiB of output from `kubectl get`
/// has about two million.
const DEFAULT_TREE_BYTES: usize = 256 << 20;
/// The most bytes that anchors and aliases may copy in one document. This stops alias bombs.
const MAX_COPIED_BYTES: usize = 32 << 20;
/// A ConfigMap full of compact JSON takes about half of this.
const MAX_EMBEDDED_TREE_BYTES: usize = 8 << 20;

/// The limits for parsing. Each value counts as 64 bytes. If a string has to be copied, its length counts too.
#[derive(Debug)]
pub struct Budget {
    tree_bytes: usize,
    copied_bytes: usize,
    total_bytes: usize,
    spent: Cell<usize>,
    /// `tree` and `copied` count only the bytes of the current parse.
    tree: Cell<usize>,
    copied: Cell<usize>,
    is_exceeded: Cell<bool>,
}

impl Budget {
    /// `tree_bytes` limits one document's tree. `total_bytes` limits the texts and the trees of all parses together,
    /// including the parses that fail.
    pub fn new(tree_bytes: usize, total_bytes: usize) -> Self {
        let (spent, tree, copied, is_exceeded) = Default::default();
        Self { tree_bytes, copied_bytes: MAX_COPIED_BYTES, total_bytes, spent, tree, copied, is_exceeded }
    }

    /// A budget for YAML in a string field. An object may have many such fields, so aliases may copy only a multiple of
    /// the field's length.
    pub(super) fn for_embedded(text: &str) -> Self {
        Self { copied_bytes: VALUE_BYTES * text.len(), ..Self::new(MAX_EMBEDDED_TREE_BYTES, usize::MAX) }
    }

    /// Whether any parse has failed for a limit, as opposed to a mistake in its text.
    pub fn is_exceeded(&self) -> bool {
        self.is_exceeded.get()
    }

    /// Begins a parse. Like `copy` and `build`, this fails with a message that names the exceeded limit.
    pub(super) fn start(&self, text: &str) -> Result<(), String> {
        self.tree.set(0);
        self.copied.set(0);
        self.spent.update(|spent| spent + text.len());
        self.build(0)
    }

    /// Counts what an anchor or an alias copies.
    pub(super) fn copy(&self, bytes: usize) -> Result<(), String> {
        self.copied.update(|copied| copied + bytes);
        self.build(bytes)
    }

    pub(super) fn build(&self, bytes: usize) -> Result<(), String> {
        self.tree.update(|tree| tree + bytes);
        self.spent.update(|spent| spent + bytes);
        let reason = if self.spent.get() > self.total_bytes {
            format!("the documents together take more than {} MiB when parsed", self.total_bytes >> 20)
        } else if self.tree.get() > self.tree_bytes {
            format!("the document has too many values: parsed, it takes over {} MiB", self.tree_bytes >> 20)
        } else if self.copied.get() > self.copied_bytes {
            format!("aliases expand to more than {} MiB", self.copied_bytes >> 20)
        } else {
            return Ok(());
        };
        self.is_exceeded.set(true);
        Err(reason)
    }
}

impl Default for Budget {
    fn default() -> Self {
        Self::new(DEFAULT_TREE_BYTES, usize::MAX)
    }
}
