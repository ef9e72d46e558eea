//! An audit file that is appended to and rotated by size.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::PathBuf;

use super::sink::{Output, whole_lines};

/// `audit.log` becomes `audit.log.1`, that one `audit.log.2`, and so on.
pub struct RotatingFile {
    path: PathBuf,
    file: File,
    max_bytes: u64,
    backups: u32,
}

impl RotatingFile {
    pub fn open(path: PathBuf, max_bytes: u64, backups: u32) -> io::Result<Self> {
        Ok(Self { file: append_to(&path)?, path, max_bytes, backups })
    }

    fn rotate(&mut self) -> io::Result<()> {
        let numbered = |number| match number {
            0 => self.path.clone(),
            _ => self.path.with_added_extension(u32::to_string(&number)),
        };
        // A failed rotation may have moved the file already, and must not push out more backups.
        if self.path.exists() {
            for number in (0..self.backups).rev().filter(|&number| numbered(number).exists()) {
                fs::rename(numbered(number), numbered(number + 1))?;
            }
        }
        self.file = append_to(&self.path)?;
        Ok(())
    }
}

fn append_to(path: &std::path::Path) -> io::Result<File> {
    let mut file = OpenOptions::new().read(true).append(true).create(true).mode(0o600).open(path)?;
    let mut last = [b'\n'];
    if let Some(offset) = file.metadata()?.len().checked_sub(1) {
        file.read_exact_at(&mut last, offset)?;
    }
    // A crash may have torn the last record. It must not swallow the next one.
    if last != [b'\n'] {
        file.write_all(b"\n")?;
    }
    Ok(file)
}

impl Output for RotatingFile {
    fn prepare(&mut self, lines: &[u8]) -> io::Result<usize> {
        let size = self.file.metadata()?.len();
        let room = usize::try_from(self.max_bytes.saturating_sub(size)).unwrap_or(usize::MAX);
        let length = whole_lines(lines, room);
        if length <= room || size == 0 {
            return Ok(length);
        }
        self.rotate()?;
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
