//! Lists the files below a folder, except hidden and ignored files.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc;

use ignore::WalkBuilder;

use super::files::MAX_SMALL_FILE_BYTES;

const OWN_IGNORE_FILE: &str = ".prunesafeignore";
const IGNORE_FILES: [&str; 3] = [".gitignore", ".ignore", OWN_IGNORE_FILE];

/// A file that was found, or a path that could not be read.
pub struct Listed {
    pub path: PathBuf,
    pub error: Option<io::Error>,
}

pub fn is_git_root(folder: &Path) -> bool {
    folder.join(".git").exists()
}

/// The files in name order, down to this many levels. Links to folders are not followed.
pub fn files_in(folder: &Path, levels: Option<usize>) -> Vec<Listed> {
    let mut walk = WalkBuilder::new(folder);
    walk.max_depth(levels).add_custom_ignore_filename(OWN_IGNORE_FILE);
    let absolute = match folder.canonicalize() {
        Ok(absolute) => absolute,
        Err(error) => return vec![Listed { path: folder.to_owned(), error: Some(error) }],
    };
    if let Some(blocking) = [folder].into_iter().chain(absolute.ancestors()).find_map(blocking_ignore_file) {
        return vec![blocking];
    }
    let is_in_git = absolute.ancestors().any(is_git_root);
    // In a repository, this option also stops the search for `.gitignore` files at the repository's root.
    walk.require_git(is_in_git);
    let mut files = list(&walk, folder, None);
    if is_in_git {
        // A tracked file is deployed even if Git's ignore files match it. If Git cannot list the tracked files, assume
        // that any file may be tracked.
        walk.git_ignore(false).git_exclude(false).git_global(false);
        let missed = tracked_besides(folder, &files);
        files.extend(list(&walk, folder, missed));
    }
    files.extend(absolute.ancestors().skip(1).filter_map(unusable_ignore_file));
    files.sort_by(|a, b| a.path.cmp(&b.path));
    files.dedup_by(|a, b| a.path == b.path);
    files
}

fn list(walk: &WalkBuilder, folder: &Path, only: Option<HashSet<PathBuf>>) -> Vec<Listed> {
    let (mut files, mut walk, (note_blocking, blocking)) = (Vec::new(), walk.clone(), mpsc::channel());
    walk.filter_entry(move |entry| {
        let is_wanted = only.as_ref().is_none_or(|only| only.contains(entry.path()));
        let is_folder = entry.file_type().is_some_and(|it| it.is_dir());
        let blocking = if is_wanted && is_folder { blocking_ignore_file(entry.path()) } else { None };
        let is_safe = blocking.is_none();
        _ = blocking.map(|file| note_blocking.send(file));
        is_wanted && is_safe
    });
    for entry in walk.build() {
        match entry {
            Ok(entry) if entry.path().is_dir() => files.extend(unusable_ignore_file(entry.path())),
            Ok(entry) => files.push(Listed { path: entry.into_path(), error: None }),
            Err(error) => files.extend(unreadable(&error, folder)),
        }
    }
    files.extend(blocking.try_iter());
    files
}

/// Finds an ignore file that the walk must not open. The walk would wait for ever on a FIFO, and would read a
/// large file or a device without a limit.
fn blocking_ignore_file(folder: &Path) -> Option<Listed> {
    IGNORE_FILES.into_iter().map(|name| folder.join(name)).find_map(|path| {
        let reason = match path.metadata().ok()? {
            it if it.is_dir() => return None,
            it if !it.is_file() => "it is not a regular file".into(),
            it if it.len() > MAX_SMALL_FILE_BYTES => format!("it is larger than {} MiB", MAX_SMALL_FILE_BYTES >> 20),
            _ => return None,
        };
        Some(Listed {
            path,
            error: Some(io::Error::other(format!("{reason}, so the files below it were not checked"))),
        })
    })
}

/// An error if the folder's `.prunesafeignore` cannot be read. The walk would skip the file silently.
fn unusable_ignore_file(folder: &Path) -> Option<Listed> {
    let path = Some(folder.join(OWN_IGNORE_FILE)).filter(|path| path.is_file())?;
    let error = match std::fs::read_to_string(&path).err()? {
        error if error.kind() == io::ErrorKind::InvalidData => io::Error::other("it is not saved as UTF-8"),
        error => error,
    };
    Some(Listed { path, error: Some(error) })
}

/// The entry for an error of the walk. `None` for an ignore pattern that cannot be parsed, which Git skips too.
fn unreadable(error: &ignore::Error, path: &Path) -> Option<Listed> {
    match error {
        ignore::Error::WithPath { path, err } => unreadable(err, path),
        ignore::Error::WithDepth { err, .. } => unreadable(err, path),
        ignore::Error::Io(error) => {
            Some(Listed { path: path.to_owned(), error: Some(io::Error::other(error.to_string())) })
        }
        _ => None,
    }
}

/// The files that Git tracks below the folder and that are not listed yet, with the folders that lead to them.
fn tracked_besides(folder: &Path, listed: &[Listed]) -> Option<HashSet<PathBuf>> {
    let output = git(folder, &["ls-files", "-z", "--recurse-submodules"])?;
    let listed: HashSet<_> = listed.iter().map(|file| &file.path).collect();
    let tracked = output.split(|byte| *byte == 0).map(|name| folder.join(OsStr::from_bytes(name)));
    let mut missed = HashSet::new();
    for file in tracked.filter(|file| !listed.contains(file)) {
        missed.extend(file.ancestors().map(Path::to_owned));
    }
    Some(missed)
}

/// What Git prints for these arguments in the folder. `None` if Git fails, or is not installed.
pub fn git(folder: &Path, arguments: &[&str]) -> Option<Vec<u8>> {
    let mut git = Command::new("git");
    git.args(["-c", "core.fsmonitor=false"]).args(arguments).current_dir(folder);
    // A Git hook sets these for the root of its own repository.
    git.env_remove("GIT_DIR").env_remove("GIT_INDEX_FILE").env_remove("GIT_WORK_TREE");
    git.stdin(Stdio::null()).output().ok().filter(|output| output.status.success()).map(|output| output.stdout)
}
