//! What any Kubernetes object says of itself: its kind, its writers, its applied manifest and its deployer.

mod application;
pub mod applied;
pub mod argo_cd;
mod deployed_by;
mod gvk;
pub mod helm;
pub mod known_writers;
pub mod managed_fields;
mod metadata;
mod writer;

pub use application::{Application, Listing};
pub use applied::{Applied, Delivery, LAST_APPLIED};
pub use deployed_by::DeployedBy;
pub use gvk::Gvk;
pub use writer::{Caller, Write, Writer, Writers, is_left_by_typed_client};
