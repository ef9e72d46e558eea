//! Reads a file that is to be fixed, and replaces it so that nothing but its text changes.

use std::fs::{File, Metadata};
use std::io::{Read, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};

/// The size is limited because a file is edited in memory.
const MAX_FILE_BYTES: u64 = 64 << 20;

/// The folders in which files may be changed: the folders that the user has named, and the folder of each named file.
pub fn folders(named: &[PathBuf]) -> Vec<PathBuf> {
    let paths = named.iter().filter(|path| path.as_os_str() != "-").map(|path| Path::new(".").join(path));
    paths.filter_map(|path| if path.is_dir() { &path } else { path.parent()? }.canonicalize().ok()).collect()
}

/// A file as it was read.
pub struct Original {
    pub text: String,
    /// The path with links resolved, so that the fix replaces a link's target and not the link.
    path: PathBuf,
    metadata: Metadata,
}

impl Original {
    pub fn read(path: &Path, folders: &[PathBuf]) -> anyhow::Result<Self> {
        let path = path.canonicalize()?;
        ensure!(folders.iter().any(|folder| path.starts_with(folder)), "it is a link that leads out of the folder");
        let (file, mut bytes) = (File::open(&path)?, Vec::new());
        let metadata = file.metadata()?;
        file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
        ensure!(bytes.len() as u64 <= MAX_FILE_BYTES, "it is larger than {} MiB", MAX_FILE_BYTES >> 20);
        Ok(Self { text: String::from_utf8(bytes).ok().context("it is not saved as UTF-8")?, path, metadata })
    }

    /// Writes a temporary file in the same folder, and renames it over the original. So a crash leaves either the old
    /// text or the new text.
    pub fn replace_with(&self, text: &str) -> anyhow::Result<()> {
        let Self { path, metadata, .. } = self;
        ensure!(!metadata.permissions().readonly(), "it is read-only");
        let mut new = tempfile::NamedTempFile::new_in(path.parent().context("it has no folder")?)?;
        new.write_all(text.as_bytes())?;
        let (owner, file) = (|it: &Metadata| (it.uid(), it.gid()), new.as_file());
        if owner(&file.metadata()?) != owner(metadata) {
            fchown(file, Some(metadata.uid()), Some(metadata.gid()))
                .context("the fixed file would get another owner")?;
        }
        file.set_permissions(metadata.permissions())?;
        file.sync_all()?;
        // Check this last, since the file may be saved while the steps above run.
        ensure!(self.is_unchanged()?, "it was changed during the run: run the command again");
        new.persist(path)?;
        Ok(())
    }

    /// Whether the file is still as it was read. Comparing the text detects a save within one clock tick, which leaves
    /// the timestamps unchanged. Comparing the metadata afterwards detects a save that happens while the text is
    /// compared.
    fn is_unchanged(&self) -> anyhow::Result<bool> {
        let stamp = |it: &Metadata| (it.ino(), it.len(), it.ctime(), it.ctime_nsec());
        let now = Self::read(&self.path, std::slice::from_ref(&self.path))?;
        Ok(now.text == self.text && stamp(&self.path.symlink_metadata()?) == stamp(&self.metadata))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_edit_that_is_saved_meanwhile_stays() {
        let dir = tempfile::tempdir().unwrap();
        let (file, other) = (dir.path().join("a.yaml"), dir.path().join("a.yaml~"));
        for is_saved_by_rename in [false, true] {
            std::fs::write(&file, "a: 1").unwrap();
            let original = Original::read(&file, &folders(&[dir.path().into()])).unwrap();
            std::fs::write(if is_saved_by_rename { &other } else { &file }, "a: 2").unwrap();
            if is_saved_by_rename {
                std::fs::rename(&other, &file).unwrap();
            }
            let error = original.replace_with("b: 1").unwrap_err();
            assert_eq!(error.to_string(), "it was changed during the run: run the command again");
            assert_eq!(std::fs::read_to_string(&file).unwrap(), "a: 2");
            assert_eq!(dir.path().read_dir().unwrap().count(), 1);
        }
    }
}
