//! An audit file that is appended to and rotated by size.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::PathBuf;

use super::sink::{Output, whole_lines};

/// A log file that is rotated when it is full: `audit.log` becomes `audit.log.1`, `audit.log.1` becomes `audit.log.2`,
/// and so on.
pub struct RotatingFile {
    path: PathBuf,
    file: File,
    max_bytes: u64,
    backups: u32,
    is_overgrown: bool,
}

impl RotatingFile {
    pub fn open(path: PathBuf, max_bytes: u64, backups: u32) -> io::Result<Self> {
        Ok(Self { file: append_to(&path)?, path, max_bytes, backups, is_overgrown: false })
    }

    fn rotate(&mut self) -> io::Result<()> {
        let moved = self.path.with_added_extension("rotating");
        // This file holds records that a crash or a failed rename has left behind.
        if moved.is_file() {
            self.make_newest_backup(&moved)?;
        }
        // Move the live file first: if that fails, no backup has been dropped for nothing.
        fs::rename(&self.path, &moved)?;
        self.file = append_to(&self.path)?;
        self.make_newest_backup(&moved)
    }

    /// Makes `file` backup number 1. Older backups are renumbered only up to the first free number, so that a retry after a
    /// failure drops no backup.
    fn make_newest_backup(&self, file: &std::path::Path) -> io::Result<()> {
        let numbered = |number: u32| self.path.with_added_extension(number.to_string());
        let free = (1..self.backups).find(|&number| !numbered(number).exists()).unwrap_or(self.backups);
        for number in (1..free).rev() {
            fs::rename(numbered(number), numbered(number + 1))?;
        }
        fs::rename(file, numbered(1))
    }

    /// The size of the file that is at the path now. If somebody has moved or deleted our open file, this opens the
    /// path again. Otherwise further records would be lost.
    fn size_at_path(&mut self) -> io::Result<u64> {
        let open = self.file.metadata()?;
        if fs::metadata(&self.path).is_ok_and(|named| named.ino() == open.ino()) {
            return Ok(open.len());
        }
        self.file = append_to(&self.path)?;
        Ok(self.file.metadata()?.len())
    }
}

fn append_to(path: &std::path::Path) -> io::Result<File> {
    let mut file = OpenOptions::new().read(true).append(true).create(true).mode(0o600).open(path)?;
    let mut last = [b'\n'];
    if let Some(offset) = file.metadata()?.len().checked_sub(1) {
        file.read_exact_at(&mut last, offset)?;
    }
    // A crash may have cut off the last record. End its line, so that the next record stays readable.
    if last != [b'\n'] {
        file.write_all(b"\n")?;
    }
    Ok(file)
}

impl Output for RotatingFile {
    fn prepare(&mut self, lines: &[u8]) -> io::Result<usize> {
        let size = self.size_at_path()?;
        let room = usize::try_from(self.max_bytes.saturating_sub(size)).unwrap_or(usize::MAX);
        let length = whole_lines(lines, room);
        if length <= room || size == 0 {
            return Ok(length);
        }
        let failure = self.rotate().err();
        if !self.is_overgrown
            && let Some(error) = &failure
        {
            tracing::error!(%error, "cannot rotate the audit log, so it grows past its limit");
        }
        self.is_overgrown = failure.is_some();
        Ok(whole_lines(lines, usize::try_from(self.max_bytes).unwrap_or(usize::MAX)))
    }
}

impl Write for RotatingFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rotation_that_fails_halfway_loses_no_record() {
        let dir = tempfile::tempdir().unwrap();
        let named = |name: &str| dir.path().join(name);
        let mut log = RotatingFile::open(named("audit.log"), 2, 2).unwrap();
        let mut write = |record: &str| {
            let line = format!("{record}\n");
            log.prepare(line.as_bytes()).unwrap();
            log.write_all(line.as_bytes()).unwrap();
        };
        ["1", "2"].into_iter().for_each(&mut write);
        // No file can be renamed to this.
        fs::create_dir_all(named("audit.log.2/taken")).unwrap();
        ["3", "4", "5"].into_iter().for_each(&mut write);
        let read = |name| fs::read_to_string(named(name)).unwrap();
        assert_eq!(["audit.log.1", "audit.log.rotating", "audit.log"].map(read), ["1\n", "2\n", "3\n4\n5\n"]);

        fs::remove_dir_all(named("audit.log.2")).unwrap();
        write("6");
        assert_eq!(["audit.log.2", "audit.log.1", "audit.log"].map(read), ["2\n", "3\n4\n5\n", "6\n"]);
    }
}
