//! The documents of a release, and how much of them may be parsed.

use super::packed::{Hook, UnpackedRelease};
use crate::json::Json;
use crate::manifest::{self, Budget, Document};
use crate::text::shortened;

const MAX_TEMPLATE_NAME_BYTES: usize = 512;
/// A chart's YAML takes two to six times its size when it is parsed.
const PARSED_BYTES_PER_BYTE: usize = 16;
/// The upper limit for one parsed document: four times the memory that the largest CRDs take.
const MAX_TREE_BYTES: usize = 24 << 20;
const MAX_TOTAL_BYTES: usize = 96 << 20;

/// One document of a release.
pub struct Rendered<'a> {
    /// The name of the template that it came from.
    pub template: Option<String>,
    /// `None` if it cannot be read.
    pub document: Option<Document>,
    pub hook: Option<&'a Hook>,
}

pub fn documents(release: &UnpackedRelease) -> impl Iterator<Item = Rendered<'_>> {
    let hooks = release.hooks().iter().map(|hook| (Some(hook), &hook.manifest));
    std::iter::once((None, &release.manifest)).chain(hooks).flat_map(|(hook, text)| {
        manifest::split(text.as_bytes()).map(move |document| {
            let document = document.ok();
            let template = template_of(hook, document.as_ref());
            Rendered { template, document, hook }
        })
    })
}

/// The name of a document's template. Helm stores it in a field for a hook, and in a comment for other documents.
fn template_of(hook: Option<&Hook>, document: Option<&Document>) -> Option<String> {
    let name = match hook {
        Some(hook) => &hook.path,
        None => document?.helm_source()?.0,
    };
    Some(shortened(name, MAX_TEMPLATE_NAME_BYTES).into_owned())
}

/// The memory limit for one parsed document. It grows with the release's size, so that many small releases fit in memory at
/// once.
pub fn tree_bytes(unpacked_bytes: usize) -> usize {
    (PARSED_BYTES_PER_BYTE * unpacked_bytes).clamp(1 << 20, MAX_TREE_BYTES)
}

/// The limits for one reading of a release's documents.
pub fn budget(release: &UnpackedRelease) -> Budget {
    let total_bytes = (PARSED_BYTES_PER_BYTE * release.unpacked_bytes).clamp(16 << 20, MAX_TOTAL_BYTES);
    Budget::new(tree_bytes(release.unpacked_bytes), total_bytes)
}

/// Visits each manifest of the release that the Secret holds, with the release's namespace. The error says why some or
/// all were not visited.
pub fn each_manifest(secret: &Json<'_>, mut visit: impl FnMut(&Json<'_>, &str)) -> Result<(), String> {
    let release = UnpackedRelease::decode(secret["data"]["release"].text()).map_err(|error| error.to_string())?;
    let (budget, namespace) = (budget(&release), release.namespace_or(secret.namespace()));
    let mut outcome = Ok(());
    for Rendered { document, .. } in documents(&release) {
        match document.as_ref().and_then(|document| document.parse_within(&budget).ok()) {
            Some(trees) => trees.iter().flat_map(manifest::objects).for_each(|manifest| visit(manifest, namespace)),
            None => outcome = Err("one of its manifests is too large, or is not valid YAML".into()),
        }
    }
    outcome
}
