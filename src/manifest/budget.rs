//! Limits on the size of parsed YAML. A tree can be thirty times as large as its text, and far more with aliases.

use std::cell::Cell;

use crate::json::{Json, Member};

/// What one value counts as: its place in a map, or in a list that has room to grow.
pub(super) const VALUE_BYTES: usize = 64;
const _: () = assert!(size_of::<Member<'_>>() <= VALUE_BYTES && 2 * size_of::<Json<'_>>() <= VALUE_BYTES);

/// Four million values. The largest CRDs have under 100,000, and 64 MiB from `kubectl get` about two million.
const DEFAULT_TREE_BYTES: usize = 256 << 20;
/// What anchors and aliases may copy in one document, which defuses alias bombs.
const MAX_COPIED_BYTES: usize = 32 << 20;
/// A ConfigMap full of compact JSON takes about half of this.
const MAX_EMBEDDED_TREE_BYTES: usize = 8 << 20;

/// How much may be parsed. A value counts as 64 bytes, and a string that has to be copied as its length too.
#[derive(Debug)]
pub struct Budget {
    tree_bytes: usize,
    copied_bytes: usize,
    total_bytes: usize,
    spent: Cell<usize>,
    /// By the parse at hand.
    tree: Cell<usize>,
    copied: Cell<usize>,
    is_exceeded: Cell<bool>,
}

impl Budget {
    /// `tree_bytes` limits one document's tree. `total_bytes` limits the work of all parses together: their text
    /// and their trees, also of those that fail.
    pub fn new(tree_bytes: usize, total_bytes: usize) -> Self {
        let (spent, tree, copied, is_exceeded) = Default::default();
        Self { tree_bytes, copied_bytes: MAX_COPIED_BYTES, total_bytes, spent, tree, copied, is_exceeded }
    }

    /// For YAML in a string field. An object may have many, so aliases may copy only a multiple of each one's length.
    pub(super) fn for_embedded(text: &str) -> Self {
        Self { copied_bytes: VALUE_BYTES * text.len(), ..Self::new(MAX_EMBEDDED_TREE_BYTES, usize::MAX) }
    }

    /// Whether any parse has failed for a limit, as opposed to a mistake in its text.
    pub fn is_exceeded(&self) -> bool {
        self.is_exceeded.get()
    }

    /// Begins a parse. Like the next two, it fails with the limit that has been passed, in words.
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
