//! The client for the API server, and the reads that several commands need.

pub mod accounts;
pub mod api;
pub mod argo_cd;
mod connection;
pub mod discovery;
mod proxy;
pub mod releases;
pub mod schemas;
pub mod shared_reads;
mod tunnel;

pub use api::Api;
pub use connection::Connection;
