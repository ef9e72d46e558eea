//! The audit log: one JSON line for each request with findings.

mod file;
pub mod reader;
mod record;
mod sink;
pub mod summary;

pub use file::RotatingFile;
pub use record::Record;
pub use sink::{Sink, Totals};
