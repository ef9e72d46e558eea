//! `prunesafe check`: judges the manifests of a repository, and fixes them.

pub mod checker;
pub mod fix;
mod fixing;
pub mod repository;
mod rewrite;
