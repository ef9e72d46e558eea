//! The Helm chart, rendered and really installed.

mod installed;
mod load;
mod node;
pub mod rendered;
