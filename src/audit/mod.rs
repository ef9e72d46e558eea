//! `prunesafe audit`: reads audit logs, and sums them up.

pub mod reader;
pub mod summary;
pub mod text;
