//! `--fix` and `--diff`.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, ensure};

use super::checker::Checker;
use crate::fix::{self, Fixed};
use crate::manifest::files::Input;
use crate::report::{InputError, Report, Summary};
use crate::text::counted;

/// A file is edited in memory.
const MAX_FILE_BYTES: u64 = 64 << 20;

/// Rewrites the files that have mechanical fixes. Gives whether it has changed any.
pub fn fix_files(checker: &Checker<'_>, found: &Report, summary: &mut Summary) -> bool {
    let mut has_changed_any = false;
    each_fixed(checker, found, summary, |input, _, fixed, summary| {
        if let Some(Err(error)) = input.path().map(|path| replace(path, &fixed.text)) {
            summary.errors.push(InputError::new(&input.name, None, format!("cannot fix this: {error:#}")));
        } else {
            summary.notices.insert(format!("Fixed {} in {}.", counted(fixed.fixes, "mistake"), input.name));
            has_changed_any = true;
        }
    });
    has_changed_any
}

/// What [`fix_files`] would change, as unified diffs.
pub fn diffs(checker: &Checker<'_>, found: &Report, summary: &mut Summary) -> String {
    let mut diffs = String::new();
    each_fixed(checker, found, summary, |input, original, fixed, _| {
        diffs += &fix::diff(&input.name, original, &fixed.text);
    });
    diffs
}

/// Visits each file that a fix changes, with its text before and after. The summary is told of the others.
fn each_fixed(
    checker: &Checker<'_>,
    found: &Report,
    summary: &mut Summary,
    mut visit: impl FnMut(&Input, &str, &Fixed, &mut Summary),
) {
    let left_alone = |name: &str, reason: &str| format!("Left mistakes in {name} alone, because {reason}.");
    let fixable = found.findings().filter(|finding| fix::is_fixable(finding));
    let mut fixable: BTreeSet<_> = fixable.filter_map(|finding| finding.file.as_deref()).collect();
    for input in &checker.repository.inputs {
        let Some(path) = input.path() else { continue };
        if !fixable.remove(&*input.name) {
            continue;
        }
        let original = match read(path) {
            Ok(original) => original,
            Err(error) => {
                summary.notices.insert(left_alone(&input.name, &format!("{error:#}")));
                continue;
            }
        };
        let fixed = fix::fix(&original, &checker.pipeline(input));
        summary.notices.extend(fixed.obstacle.map(|reason| left_alone(&input.name, reason)));
        if fixed.fixes > 0 {
            visit(input, &original, &fixed, summary);
        } else if fixed.obstacle.is_none() {
            // It is a kustomization, which lends its name to its output.
            fixable.insert(&input.name);
        }
    }
    summary
        .notices
        .extend(fixable.into_iter().map(|name| left_alone(name, "they were found in piped or rendered output")));
}

fn read(path: &Path) -> anyhow::Result<String> {
    ensure!(path.metadata()?.len() <= MAX_FILE_BYTES, "it is larger than {} MiB", MAX_FILE_BYTES >> 20);
    String::from_utf8(std::fs::read(path)?).ok().context("it is not saved as UTF-8")
}

/// Writes a file beside it and renames that, so that a crash leaves either the old text or the new.
fn replace(path: &Path, text: &str) -> anyhow::Result<()> {
    // A link must stay a link.
    let target = path.canonicalize()?;
    let permissions = target.metadata()?.permissions();
    ensure!(!permissions.readonly(), "it is read-only");
    let mut file = tempfile::NamedTempFile::new_in(target.parent().context("it has no folder")?)?;
    file.write_all(text.as_bytes())?;
    file.as_file().set_permissions(permissions)?;
    file.as_file().sync_all()?;
    file.persist(&target)?;
    Ok(())
}
