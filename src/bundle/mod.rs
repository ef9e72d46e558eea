//! Manifests that arrive together, such as the inputs of `check` or a Helm release, and the pipeline that checks them.

mod definitions;
mod kustomized;
mod pipeline;

pub use definitions::Bundle;
pub use kustomized::{Changes, Kustomized, Placement, Transformation};
pub use pipeline::{Outcome, Pipeline};
