//! All that the manual says of Argo CD, with a real one.

mod chart;
mod interception;
mod pruning;
mod syncing;
mod why;
