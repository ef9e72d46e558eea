//! The Helm chart, rendered and really installed.

pub mod installed;
mod load;
pub mod node;
pub mod rendered;
