//! A bounded memory of the objects that were written lately.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hash};
use std::sync::{Mutex, PoisonError};

use foldhash::quality::RandomState;

use super::Request;

const MAX_TRACKED: usize = 10_000;

/// A value for each object that was written recently. When the map is full, it is cleared.
pub struct Recent<T>(Mutex<HashMap<u64, T, RandomState>>);

impl<T> Default for Recent<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Recent<T> {
    /// Calls `update` with the value for the request's object. An object has a separate value for each `detail`. A new
    /// value starts as `initial`.
    pub fn with<R>(&self, request: &Request<'_>, detail: impl Hash, initial: T, update: impl FnOnce(&mut T) -> R) -> R {
        let mut values = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if values.len() >= MAX_TRACKED {
            values.clear();
        }
        let object = (request.gvk.group, request.gvk.kind, request.namespace, request.name);
        // A hash bounds the memory that long names take. The hasher's key is random, so nobody can cause a collision on
        // purpose.
        let key = values.hasher().hash_one((object, detail));
        update(values.entry(key).or_insert(initial))
    }
}
