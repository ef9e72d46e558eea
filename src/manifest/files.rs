//! Finds the files that the user named, and opens them as often as needed.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};

/// As much as a ConfigMap or a Secret holds.
const MAX_SMALL_FILE_BYTES: u64 = 1 << 20;

/// A file, or standard input.
#[derive(Debug)]
pub struct Input {
    /// As shown to the user.
    pub name: String,
    /// It was found in a folder, rather than named.
    pub discovered: bool,
    /// It is the output of Helm or kustomize, whose lines are not those of the file that `name` gives.
    pub is_rendered: bool,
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

    /// What a program has printed into a temporary file, under the name of the file that it was run on.
    pub fn printed(name: &Path, output: File) -> Self {
        Self { is_rendered: true, ..Self::at(name, false, Ok(Content::Spooled(output))) }
    }

    fn at(path: &Path, discovered: bool, content: io::Result<Content>) -> Self {
        Self { name: shown(path), discovered, is_rendered: false, content }
    }
}

/// Turns the paths that the user gave into inputs. Folders give their YAML and JSON files in name order, less
/// hidden and ignored ones. A path that cannot be read is an input that fails to open.
pub fn find(paths: &[PathBuf]) -> Vec<Input> {
    let mut inputs = Vec::new();
    for path in paths {
        if path == Path::new("-") {
            inputs.push(Input::at(Path::new("<stdin>"), false, spool(io::stdin().lock())));
        } else if path.is_dir() {
            inputs.extend(walk(path));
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

/// Reads a file that has no reason to be large: a configuration, a certificate or a key.
pub fn read_small(path: &Path) -> anyhow::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_SMALL_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    anyhow::ensure!(
        bytes.len() as u64 <= MAX_SMALL_FILE_BYTES,
        "the file is larger than {} MiB",
        MAX_SMALL_FILE_BYTES >> 20
    );
    Ok(bytes)
}

fn walk(folder: &Path) -> impl Iterator<Item = Input> {
    let entries = ignore::WalkBuilder::new(folder)
        .require_git(false)
        .add_custom_ignore_filename(".prunesafeignore")
        .sort_by_file_name(Ord::cmp)
        .build();
    entries.filter_map(move |entry| match entry {
        Ok(entry) => {
            let extension = entry.path().extension()?.to_ascii_lowercase();
            // Opening a FIFO would wait for a writer. A link that leads nowhere fails to open, and is reported.
            let is_file = entry.path().is_file() || !entry.path().exists();
            let is_wanted = matches!(extension.to_str()?, "yaml" | "yml" | "json") && is_file;
            is_wanted.then(|| Input::at(entry.path(), true, Ok(Content::File(entry.path().to_owned()))))
        }
        Err(error) => Some(Input::at(folder, true, Err(io::Error::other(error)))),
    })
}

fn spool(mut pipe: impl Read) -> io::Result<Content> {
    let mut file =
        tempfile::tempfile().map_err(|error| io::Error::other(format!("cannot create a temporary file: {error}")))?;
    io::copy(&mut pipe, &mut file)?;
    Ok(Content::Spooled(file))
}
