//! The two ports: routes, connections, and the limits on both.

mod admin;
mod intake;
mod listener;
mod repeats;
pub mod reply;
mod threads;
mod turns;
mod webhook;

pub use admin::Admin;
pub use listener::{Handler, Limits, Listener};
pub use threads::runtime_for_reviews;
pub use webhook::Webhook;
