//! Limits on the size of parsed YAML. A tree can be thirty times as large as its text, and far more with aliases.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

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
    spent: AtomicUsize,
    is_exceeded: AtomicBool,
}

impl Budget {
    /// `tree_bytes` limits one document's tree. `total_bytes` limits the work of all parses together: their text
    /// and their trees, also of those that fail.
    pub fn new(tree_bytes: usize, total_bytes: usize) -> Self {
        let (spent, is_exceeded) = Default::default();
        Self { tree_bytes, copied_bytes: MAX_COPIED_BYTES, total_bytes, spent, is_exceeded }
    }

    /// For YAML in a string field. An object may have many, so aliases may copy only a multiple of each one's length.
    pub(super) fn for_embedded(text: &str) -> Self {
        Self { copied_bytes: VALUE_BYTES * text.len(), ..Self::new(MAX_EMBEDDED_TREE_BYTES, usize::MAX) }
    }

    /// Whether any parse has failed for a limit, as opposed to a mistake in its text.
    pub fn is_exceeded(&self) -> bool {
        self.is_exceeded.load(Ordering::Relaxed)
    }

    pub(super) fn meter(&self) -> Meter<'_> {
        Meter { budget: self, earlier: self.spent.load(Ordering::Relaxed), text: 0, tree: 0, copied: 0 }
    }
}

impl Default for Budget {
    fn default() -> Self {
        Self::new(DEFAULT_TREE_BYTES, usize::MAX)
    }
}

/// Counts what one parse takes, and adds that to the budget's total when it is dropped. Each method fails with the
/// limit that has been passed, in words.
pub(super) struct Meter<'a> {
    budget: &'a Budget,
    /// What other parses had spent when this one began.
    earlier: usize,
    text: usize,
    tree: usize,
    copied: usize,
}

impl Meter<'_> {
    pub fn read(&mut self, bytes: usize) -> Result<(), String> {
        self.text += bytes;
        self.build(0)
    }

    pub fn build(&mut self, bytes: usize) -> Result<(), String> {
        self.tree += bytes;
        let Budget { tree_bytes, total_bytes, .. } = *self.budget;
        if self.earlier.saturating_add(self.text + self.tree) > total_bytes {
            return self.fail(format!("the documents together take more than {} MiB when parsed", total_bytes >> 20));
        }
        if self.tree > tree_bytes {
            return self
                .fail(format!("the document has too many values: parsed, it takes over {} MiB", tree_bytes >> 20));
        }
        Ok(())
    }

    fn fail(&self, reason: String) -> Result<(), String> {
        self.budget.is_exceeded.store(true, Ordering::Relaxed);
        Err(reason)
    }

    /// Counts what an anchor or an alias copies.
    pub fn copy(&mut self, bytes: usize) -> Result<(), String> {
        self.copied += bytes;
        self.build(bytes)?;
        if self.copied > self.budget.copied_bytes {
            return self.fail(format!("aliases expand to more than {} MiB", self.budget.copied_bytes >> 20));
        }
        Ok(())
    }
}

impl Drop for Meter<'_> {
    fn drop(&mut self) {
        self.budget.spent.fetch_add(self.text + self.tree, Ordering::Relaxed);
    }
}
