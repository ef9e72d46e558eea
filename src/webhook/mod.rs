//! `prunesafe serve`: a review comes in, and a verdict goes out.

pub mod admission;
pub mod attached;
pub mod audit_log;
mod keys;
pub mod metrics;
pub mod server;
pub mod state;
mod tasks;
pub mod tls;
