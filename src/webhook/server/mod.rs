//! The two ports: routes, connections, and the limits on both.

pub mod admin;
mod intake;
mod listener;
mod repeats;
mod webhook;

pub use listener::{Limits, Listener};
pub use webhook::{Webhook, json_response};
