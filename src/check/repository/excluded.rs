//! The files that `--exclude` names.

use std::path::{Component, Path, PathBuf};

use ignore::gitignore::{Gitignore, GitignoreBuilder};

pub struct Excluded {
    patterns: Gitignore,
    /// The patterns are matched against the path relative to each of these folders. So the name of a folder above all
    /// roots never matches.
    roots: Vec<PathBuf>,
}

impl Excluded {
    /// The roots are the working folder, the configuration file's folder, and the paths that the user has named.
    pub(super) fn new(patterns: &[String], named: &[PathBuf], configured: &Path) -> anyhow::Result<Self> {
        let mut builder = GitignoreBuilder::new("");
        for pattern in patterns {
            builder.add_line(None, pattern.strip_prefix("./").unwrap_or(pattern))?;
        }
        let folders = named.iter().filter_map(|path| if path.is_dir() { Some(&**path) } else { path.parent() });
        let mut roots: Vec<_> = folders.chain([Path::new(".")]).flat_map(std::path::absolute).collect();
        roots
            .extend(roots.clone().iter().map(|root| super::identity(root)).chain([super::folder_identity(configured)]));
        roots.sort();
        roots.dedup();
        Ok(Self { patterns: builder.build()?, roots })
    }

    pub fn matches(&self, file: &Path) -> bool {
        if self.patterns.is_empty() {
            return false;
        }
        let Ok(written) = std::path::absolute(file) else { return false };
        // Resolve `..`: in `a/../b.yaml`, the folder `a` does not contain the file, and must not match.
        let file =
            if written.components().any(|it| it == Component::ParentDir) { super::identity(file) } else { written };
        let mut places = self.roots.iter().filter_map(|root| file.strip_prefix(root).ok());
        places.any(|place| self.patterns.matched_path_or_any_parents(place, false).is_ignore())
    }
}
