//! Finds the files that the user named, and opens them as often as needed.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};

use anyhow::ensure;

pub use super::folder::is_git_root;
use super::folder::{Listed, files_in};

/// The same as the size limit of a ConfigMap or a Secret.
pub(super) const MAX_SMALL_FILE_BYTES: u64 = 1 << 20;
/// The limit for a pipe, which is copied to disk and may never end.
const MAX_PIPED_BYTES: u64 = 1 << 30;

/// A file, or standard input.
#[derive(Debug)]
pub struct Input {
    /// As shown to the user.
    pub name: String,
    /// The file was found in a folder, rather than named by the user.
    pub discovered: bool,
    /// The index of the rendering, if this is output of Helm or kustomize. Its lines then differ from those of the file
    /// `name`.
    pub rendering: Option<usize>,
    content: io::Result<Content>,
}

#[derive(Debug)]
enum Content {
    File(PathBuf),
    /// A pipe can be read only once, so it is copied to a temporary file that has no name.
    Spooled(File),
}

impl Input {
    pub fn open(&self) -> Result<File, String> {
        match self.content.as_ref().map_err(ToString::to_string)? {
            Content::File(path) => File::open(path),
            Content::Spooled(file) => file.try_clone().and_then(|mut file| file.rewind().map(|()| file)),
        }
        .map_err(|error| error.to_string())
    }

    /// The file's path. `None` for a pipe, or for what a program has printed.
    pub fn path(&self) -> Option<&Path> {
        if let Ok(Content::File(path)) = &self.content { Some(path) } else { None }
    }

    /// An input for a program's output, which is in a temporary file. `name` is the file that the program was run on.
    pub fn printed(name: &Path, output: File, rendering: usize) -> Self {
        Self { rendering: Some(rendering), ..Self::at(name, false, Ok(Content::Spooled(output))) }
    }

    fn at(path: &Path, discovered: bool, content: io::Result<Content>) -> Self {
        Self { name: shown(path), discovered, rendering: None, content }
    }
}

/// Turns the paths that the user gave into inputs. A folder gives its YAML and JSON files in name order, except hidden
/// and ignored files. An unreadable path becomes an input that fails to open.
pub fn find(paths: &[PathBuf]) -> Vec<Input> {
    let mut inputs = Vec::new();
    for path in paths {
        if path == Path::new("-") {
            inputs.push(Input::at(Path::new("<stdin>"), false, spool(io::stdin().lock())));
        } else if path.is_dir() {
            inputs.extend(in_folder(path));
        } else if path.is_file() {
            inputs.push(Input::at(path, false, Ok(Content::File(path.clone()))));
        } else {
            inputs.push(Input::at(path, false, File::open(path).and_then(spool)));
        }
    }
    let mut seen = std::collections::HashSet::new();
    inputs.retain(|input| seen.insert(input.name.clone()));
    inputs
}

/// The path as it is shown to the user, without a leading `./`.
pub fn shown(path: &Path) -> String {
    match path.strip_prefix(".") {
        Ok(rest) if !rest.as_os_str().is_empty() => rest.display().to_string(),
        _ => path.display().to_string(),
    }
}

/// Reads a file that has no reason to be large, such as a configuration, a kustomization or a certificate.
pub fn read_small(path: &Path) -> anyhow::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let length = File::open(path)?.take(MAX_SMALL_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(length as u64 <= MAX_SMALL_FILE_BYTES, "the file is larger than {} MiB", MAX_SMALL_FILE_BYTES >> 20);
    Ok(bytes)
}

/// Whether the name is that of a YAML or JSON file.
pub fn may_hold_manifests(path: &Path) -> bool {
    path.extension().is_some_and(|it| ["yaml", "yml", "json"].iter().any(|known| it.eq_ignore_ascii_case(known)))
}

fn in_folder(folder: &Path) -> impl Iterator<Item = Input> {
    files_in(folder, None).into_iter().filter_map(|Listed { path, error }| match error {
        // Opening a FIFO would wait for a writer. A link that leads nowhere fails to open, and is reported.
        None => (may_hold_manifests(&path) && (path.is_file() || !path.exists()))
            .then(|| Input::at(&path, true, Ok(Content::File(path.clone())))),
        Some(error) => Some(Input::at(&path, true, Err(error))),
    })
}

fn spool(pipe: impl Read) -> io::Result<Content> {
    let mut file =
        tempfile::tempfile().map_err(|error| io::Error::other(format!("cannot create a temporary file: {error}")))?;
    if io::copy(&mut pipe.take(MAX_PIPED_BYTES + 1), &mut file)? > MAX_PIPED_BYTES {
        return Err(io::Error::other(format!(
            "piped input is limited to {} GiB: save the input to a file, and give the file's path",
            MAX_PIPED_BYTES >> 30
        )));
    }
    Ok(Content::Spooled(file))
}
