//! The artifacts that Flux's ArtifactGenerator builds from parts of a repository.

use std::collections::BTreeMap;

use crate::json::Json;

pub(super) const GENERATOR_GROUP: &str = "source.extensions.fluxcd.io";
pub(super) const KIND: &str = "ExternalArtifact";
/// The keys of an artifact's entries: the GitRepository that the artifact comes from, and the folder that becomes the
/// artifact's root.
pub(super) const SOURCE: &str = "source";
pub(super) const FOLDER: &str = "folder";

/// The name and entries of each artifact that has the same layout as one folder of its source. Other artifacts are
/// skipped, since building them would need a copy of their files.
pub(super) fn of_generator<'a>(
    generator: &'a Json<'a>,
) -> impl Iterator<Item = (&'a str, BTreeMap<String, Option<String>>)> {
    generator["spec"]["artifacts"].items().iter().filter_map(|artifact| {
        let mut origins = artifact["copy"].items().iter().map(origin_of);
        let (alias, folder) = origins.next()??;
        let source = generator["spec"]["sources"].items().iter().find(|it| it["alias"].text() == alias)?;
        let entries =
            [(SOURCE, source["name"].text()), (FOLDER, folder)].map(|(key, value)| (key.into(), Some(value.into())));
        let keeps_layout = source["kind"].text() == "GitRepository" && origins.all(|it| it == Some((alias, folder)));
        keeps_layout.then(|| (artifact["name"].text(), entries.into()))
    })
}

/// For one `copy` entry: the source's alias, and the source's folder that becomes the artifact's root.
fn origin_of<'a>(copy: &'a Json<'_>) -> Option<(&'a str, &'a str)> {
    let (alias, from) = copy["from"].text().strip_prefix('@')?.split_once('/')?;
    let folder = from.strip_suffix("**")?.strip_suffix(copy["to"].text().strip_prefix("@artifact/")?)?;
    (copy["exclude"].is_empty() && (folder.is_empty() || folder.ends_with('/'))).then_some((alias, folder))
}
