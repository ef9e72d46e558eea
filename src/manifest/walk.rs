//! Lists the files below a folder, less hidden and ignored ones.
//!
//! The `ignore` crate's own walk opens whatever has an ignore file's name, and waits forever if that is a FIFO.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use ignore::Match;
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::files::read_small;

/// An earlier one overrules a later one, in whichever folders they are.
const IGNORE_FILES: [&str; 4] = [".prunesafeignore", ".ignore", ".gitignore", ".git/info/exclude"];

/// A file's path, or the path of what could not be read.
pub type Entry = Result<PathBuf, (PathBuf, io::Error)>;

/// The files in name order, down to this many levels. Links to folders are not followed.
pub fn walk(folder: &Path, levels: usize) -> Vec<Entry> {
    let absolute = match folder.canonicalize() {
        Ok(absolute) => absolute,
        Err(error) => return vec![Err((folder.to_owned(), error))],
    };
    let mut walk = Walk { patterns: Vec::new(), global: Gitignore::global().0, entries: Vec::new() };
    for ancestor in absolute.ancestors().skip(1).collect::<Vec<_>>().into_iter().rev() {
        walk.read_patterns(ancestor, ancestor);
    }
    walk.visit(folder, &absolute, levels);
    walk.entries
}

struct Walk {
    /// Those of each folder from the root down, each with its place in [`IGNORE_FILES`].
    patterns: Vec<(usize, Gitignore)>,
    global: Gitignore,
    entries: Vec<Entry>,
}

impl Walk {
    fn visit(&mut self, folder: &Path, absolute: &Path, levels: usize) {
        let named = |entry: io::Result<std::fs::DirEntry>| {
            entry.and_then(|entry| Ok((entry.file_name(), entry.file_type()?.is_dir())))
        };
        let mut children: Vec<_> = match folder.read_dir().and_then(|entries| entries.map(named).collect()) {
            Ok(children) => children,
            Err(error) => return self.entries.push(Err((folder.to_owned(), error))),
        };
        children.sort();
        let inherited = self.patterns.len();
        self.read_patterns(folder, absolute);
        for (name, is_folder) in children {
            let (path, absolute) = (folder.join(&name), absolute.join(&name));
            let is_wanted = match self.matched(&absolute, is_folder) {
                Match::None => !name.as_encoded_bytes().starts_with(b"."),
                matched => matched.is_whitelist(),
            };
            if is_wanted && !is_folder {
                self.entries.push(Ok(path));
            } else if is_wanted && levels > 1 {
                self.visit(&path, &absolute, levels - 1);
            }
        }
        self.patterns.truncate(inherited);
    }

    fn read_patterns(&mut self, folder: &Path, absolute: &Path) {
        for (rank, name) in IGNORE_FILES.into_iter().enumerate().filter(|(_, name)| folder.join(name).is_file()) {
            let mut builder = GitignoreBuilder::new(absolute);
            match read_text(&folder.join(name)) {
                // Git passes over a pattern that it cannot parse too.
                Ok(text) => text.lines().for_each(|line| _ = builder.add_line(None, line)),
                Err(error) => self.entries.push(Err((folder.join(name), io::Error::other(error)))),
            }
            self.patterns.extend(builder.build().ok().map(|patterns| (rank, patterns)));
        }
    }

    fn matched(&self, path: &Path, is_folder: bool) -> Match<()> {
        let matches = self.patterns.iter().rev().map(|(rank, patterns)| (rank, patterns.matched(path, is_folder)));
        let best = matches.filter(|(_, matched)| !matched.is_none()).min_by_key(|(rank, _)| *rank);
        best.map_or_else(|| self.global.matched(path, is_folder), |(_, matched)| matched).map(drop)
    }
}

fn read_text(file: &Path) -> anyhow::Result<String> {
    let mut bytes = Vec::new();
    super::decoded(&read_small(file)?[..]).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned())
}
