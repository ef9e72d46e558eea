//! Lists a folder as a deployer sees it in a checkout. Ignore files are not applied.

use std::path::{Path, PathBuf};

/// Every file and folder below this one, in the order of their names. The paths start from the folder.
pub(super) fn entries_in(folder: &Path) -> anyhow::Result<Vec<PathBuf>> {
    let mut walk = ignore::WalkBuilder::new(folder);
    walk.standard_filters(false)
        .follow_links(true)
        .sort_by_file_name(Ord::cmp)
        .filter_entry(|entry| entry.file_name() != ".git");
    let mut entries = Vec::new();
    for entry in walk.build().skip(1) {
        match entry {
            Ok(entry) => entries.push(entry.path().strip_prefix(folder)?.to_owned()),
            Err(error) if error.io_error().is_some_and(|it| it.kind() == std::io::ErrorKind::PermissionDenied) => {
                return Err(error.into());
            }
            // Skip a broken link, or a link that forms a loop.
            Err(_) => {}
        }
    }
    Ok(entries)
}
