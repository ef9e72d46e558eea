//! The threads that answer reviews, and run their look-ups.
//!
//! Background work runs on other threads. So no review waits while a page of the CRD list is parsed. The list also does
//! not spread the review threads' heaps over more memory than fits in the processor's cache.

use std::num::NonZero;

use tokio::runtime::{Builder, Runtime};

/// Each thread has a heap of its own, and two threads can answer far more reviews than an API server can send.
const MAX_THREADS: usize = 2;

pub fn runtime_for_reviews() -> std::io::Result<Runtime> {
    let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
    Builder::new_multi_thread().worker_threads(cores.min(MAX_THREADS)).thread_name("reviews").enable_all().build()
}
