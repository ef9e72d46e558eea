//! What any Kubernetes object says of itself: its kind, its metadata and its writers.

mod gvk;
pub mod known_writers;
pub mod labels;
pub mod managed_fields;
mod metadata;
pub mod quantity;
mod writer;

pub use gvk::{Gvk, ObjectRef, RBAC_GROUP};
pub use known_writers::is_left_by_typed_client;
pub use writer::{Caller, GARBAGE_COLLECTORS, Write, Writer, Writers};
