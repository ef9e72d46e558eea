//! Writes the audit log.

mod file;
mod record;
mod sink;

pub use file::RotatingFile;
pub use record::{FORMAT_VERSION, Record};
pub use sink::{Sink, Totals};
