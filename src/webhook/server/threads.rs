//! The threads that answer reviews, and run their look-ups.
//!
//! Background work has others. So no review waits while a page of the CRD list is parsed, and that list does not spread
//! their heaps over more memory than the processor caches.

use std::num::NonZero;

use tokio::runtime::{Builder, Runtime};

/// Each has a heap of its own, and two answer far more than an API server can ask.
const MAX_THREADS: usize = 2;

pub fn runtime_for_reviews() -> std::io::Result<Runtime> {
    let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
    Builder::new_multi_thread().worker_threads(cores.min(MAX_THREADS)).thread_name("reviews").enable_all().build()
}
