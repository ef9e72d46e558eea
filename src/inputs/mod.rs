//! The files that a command is given, with errors that name their places.

pub mod crd_files;
pub mod documents;
