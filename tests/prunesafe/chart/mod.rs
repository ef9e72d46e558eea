//! The Helm chart, rendered and really installed.

mod installed;
mod node;
pub mod rendered;
