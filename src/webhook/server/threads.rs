//! The threads that answer reviews.
//!
//! They do nothing else. So no review waits while a page of CRDs is read, and their heaps stay small enough for the
//! processor's cache.

use std::num::NonZero;

use tokio::runtime::{Builder, Runtime};

/// Each has a heap of its own, and two answer far more than an API server can ask.
const MAX_THREADS: usize = 2;

pub fn runtime_for_reviews() -> std::io::Result<Runtime> {
    let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
    Builder::new_multi_thread().worker_threads(cores.min(MAX_THREADS)).thread_name("reviews").enable_all().build()
}
