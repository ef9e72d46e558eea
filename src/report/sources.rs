//! Counts how many of the deployers' sources `check --render` has rendered.

use serde::Serialize;

use super::InputError;
use crate::text::counted;

/// The serialized form is public.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SourceCount {
    pub total: usize,
    pub rendered: usize,
    pub not_rendered: Vec<Unrendered>,
}

/// The serialized form is public.
#[derive(Serialize)]
pub struct Unrendered {
    pub file: String,
    /// Such as `HelmRelease "web"`.
    pub source: String,
    /// Why the source was not rendered. The text is printed after "because".
    pub reason: String,
}

impl SourceCount {
    pub(super) fn sentences(&self) -> impl Iterator<Item = String> {
        let each = self
            .not_rendered
            .iter()
            .map(|it| format!("{} in {} was not rendered, because {}.", it.source, it.file, it.reason));
        each.chain([format!("Rendered {} of {}.", self.rendered, counted(self.total, "source"))])
    }
}

impl Unrendered {
    pub fn as_error(&self) -> InputError {
        InputError::new(&self.file, None, format!("{} was not rendered, because {}", self.source, self.reason))
    }
}
