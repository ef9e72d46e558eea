//! prunesafe is a Kubernetes admission webhook and a command-line tool. The product is the binary:
//! this library has no stable interface.
#![cfg_attr(not(test), deny(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

mod admission;
mod audit;
mod cli;
mod cluster;
mod config;
mod explain;
mod fix;
#[doc(hidden)]
pub mod harness;
mod json;
mod keys;
mod manifest;
mod metrics;
mod report;
mod repository;
mod rules;
mod schema;
mod server;
mod state;
mod tasks;
mod text;
mod tls;

pub use cli::main;
