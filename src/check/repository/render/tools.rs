//! Runs the user's own Helm and kustomize.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs::File;
use std::io::{Read, Seek};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, bail};
use wait_timeout::ChildExt;

use crate::check::repository::each_tree;
use crate::manifest::files::shown;
use crate::redaction::without_secrets;
use crate::report::InputError;

/// The limit for one run of a tool. The largest charts take seconds, and a remote base must be cloned.
const TIME_LIMIT: Duration = Duration::from_mins(2);
const MAX_ERROR_BYTES: u64 = 64 << 10;

/// What replaces a file in a [`shadow`] folder.
#[derive(Clone)]
pub(super) enum Content {
    Text(Vec<u8>),
    Link(PathBuf),
}

pub(super) type Files = BTreeMap<PathBuf, Content>;

/// Why there is no output.
#[derive(Clone)]
pub struct Failure {
    reason: String,
    /// The lines of the program's error output.
    output: Vec<String>,
}

impl<E: Into<anyhow::Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self { reason: format!("cannot render this: {:#}", error.into()), output: Vec::new() }
    }
}

impl Failure {
    /// Replaces the reason, but only if the failure came from the program itself.
    pub fn because(self, reason: &str) -> Self {
        if self.output.is_empty() { self } else { Self { reason: reason.into(), ..self } }
    }

    pub fn at(self, file: &Path) -> InputError {
        InputError { output: self.output, ..InputError::new(&shown(file), None, self.reason) }
    }
}

/// Runs the program, and gives its output in a temporary file.
pub(super) fn run(program: &str, arguments: &[OsString]) -> Result<File, Failure> {
    let (output, mut errors) = (tempfile::tempfile()?, tempfile::tempfile()?);
    let mut command = Command::new(program);
    command.args(arguments).stdin(Stdio::null()).stdout(output.try_clone()?).stderr(errors.try_clone()?);
    if run_within(TIME_LIMIT, &mut command, program)?.success() {
        return Ok(output);
    }
    let mut said = Vec::new();
    errors.rewind()?;
    errors.take(MAX_ERROR_BYTES).read_to_end(&mut said)?;
    // Helm prints a notice for each link in a shadow folder. Drop those lines.
    let is_news = |line: &&str| !line.trim().is_empty() && !line.contains("found symbolic link in path");
    let output = without_secrets(&String::from_utf8_lossy(&said)).lines().filter(is_news).map(String::from).collect();
    Err(Failure { reason: format!("{program} could not render this"), output })
}

fn run_within(limit: Duration, command: &mut Command, program: &str) -> anyhow::Result<ExitStatus> {
    let mut child = command.spawn().with_context(|| format!("cannot run {program} from PATH"))?;
    if let Some(status) = child.wait_timeout(limit)? {
        return Ok(status);
    }
    child.kill()?;
    child.wait()?;
    bail!("{program} did not finish in {} s. It may be waiting for a remote base or chart", limit.as_secs())
}

/// A temporary folder of links that looks like `root`, but in which these files have these contents.
pub(super) fn shadow(root: &Path, files: &Files) -> anyhow::Result<tempfile::TempDir> {
    let shadow = tempfile::tempdir()?;
    let copy_of = |path: &Path| path.strip_prefix(root).map(|inner| shadow.path().join(inner));
    let folders: BTreeSet<_> =
        files.keys().flat_map(|file| file.ancestors().skip(1)).filter(|it| it.starts_with(root)).collect();
    for folder in &folders {
        std::fs::create_dir_all(copy_of(folder)?)?;
        for entry in folder.exists().then(|| folder.read_dir()).transpose()?.into_iter().flatten() {
            let real = entry?.path();
            if !folders.contains(&*real) && !files.contains_key(&real) {
                std::os::unix::fs::symlink(&real, copy_of(&real)?)?;
            }
        }
    }
    for (file, content) in files {
        match content {
            Content::Text(text) => std::fs::write(copy_of(file)?, text)?,
            Content::Link(target) => std::os::unix::fs::symlink(target, copy_of(file)?)?,
        }
    }
    Ok(shadow)
}

/// Builds the folder as if these files had these contents.
pub(super) fn build_in_shadow(root: &Path, folder: &Path, files: &Files, flags: &[String]) -> Result<File, Failure> {
    let shadow = shadow(root, files)?;
    let folder = shadow.path().join(folder.strip_prefix(root)?);
    let arguments = ["build".into(), "--load-restrictor=LoadRestrictionsNone".into(), folder.into()];
    run("kustomize", &arguments.into_iter().chain(flags.iter().map(OsString::from)).collect::<Vec<_>>())
}

/// Calls `inspect` with each object of an output.
pub(super) fn each_object(mut output: &File, inspect: impl FnMut(&crate::json::Json<'_>)) {
    // Ignore a read error. It is reported when the output is checked.
    _ = output.rewind().map_err(anyhow::Error::from).and_then(|()| each_tree(output, inspect));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_that_hangs_is_ended_with_an_error() {
        let mut waiting = Command::new("tail");
        let error = run_within(Duration::from_secs(1), waiting.args(["-f", "/dev/null"]), "helm");
        assert!(error.unwrap_err().to_string().starts_with("helm did not finish in 1 s"));
    }
}
