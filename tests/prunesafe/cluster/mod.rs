//! The webhook beside a real API server.

mod helm;
mod interception;
mod operation;
mod reserved_label;
mod rules;
mod scan;
mod twelve_ways;
mod unknown_field;
mod version_loss;
