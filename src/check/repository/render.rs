//! Runs the user's own Helm and kustomize.

use std::fs::File;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, ensure};

pub(super) fn helm(chart: &Path, namespace: &str) -> anyhow::Result<File> {
    let mut helm = Command::new("helm");
    helm.arg("template").arg(Path::new(".").join(chart));
    if !namespace.is_empty() {
        helm.arg(format!("--namespace={namespace}"));
    }
    output_of(&mut helm)
}

pub(super) fn kustomize(folder: &Path) -> anyhow::Result<File> {
    output_of(Command::new("kustomize").arg("build").arg(Path::new(".").join(folder)))
}

/// Runs the command and gives its output in a temporary file. What the program says of a failure may quote
/// values, so it is not passed on.
fn output_of(command: &mut Command) -> anyhow::Result<File> {
    let words = std::iter::once(command.get_program()).chain(command.get_args());
    let line = words.map(|word| word.to_string_lossy().replace("././", "./")).collect::<Vec<_>>().join(" ");
    let output = tempfile::tempfile().context("cannot create a temporary file")?;
    let status = command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(Stdio::null()).status();
    let status = status.with_context(|| format!("cannot run {} from PATH", command.get_program().display()))?;
    ensure!(status.success(), "this could not be rendered. To see why, run: {line}");
    Ok(output)
}
