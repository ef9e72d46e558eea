//! Reads the files that a command is given. Each error names its file, and its position if known.

pub mod crd_files;
mod rendered;

pub use rendered::{Render, RenderedDocument, RenderedSource};

use crate::manifest::files::Input;
use crate::manifest::{self, Document};
use crate::report::InputError;

/// Each document with its file. Only one document is in memory at a time.
pub fn documents<'a>(
    inputs: impl IntoIterator<Item = &'a Input>,
) -> impl Iterator<Item = (&'a Input, Result<Document, InputError>)> {
    inputs.into_iter().flat_map(|input| {
        let (file, failure) = match input.open() {
            Ok(file) => (Some(file), None),
            Err(reason) => (None, Some(Err(InputError::new(&input.name, None, format!("cannot read this: {reason}"))))),
        };
        let read = file.into_iter().flat_map(manifest::split);
        let read = read
            .map(|document| document.map(Document::for_kubectl).map_err(|it| InputError::unreadable(&input.name, it)));
        read.chain(failure).map(move |document| (input, document))
    })
}
