//! `--fix` and `--diff`.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::checker::Checker;
use super::fix::{self, Fixed};
use super::repository::Dependents;
use super::rewrite::{self, Original};
use crate::manifest::files::Input;
use crate::report::{InputError, Report, Summary};
use crate::text::counted;

/// Rewrites the files that have mechanical fixes. `named` are the paths that the user gave. Gives whether
/// it has changed any.
pub fn fix_files(checker: &Checker<'_>, named: &[PathBuf], found: &Report, summary: &mut Summary) -> bool {
    let mut has_changed_any = false;
    each_fixed(checker, named, found, summary, |input, original, fixed, summary| {
        if let Err(error) = original.replace_with(&fixed.text) {
            summary.errors.push(InputError::new(&input.name, None, format!("cannot fix this: {error:#}")));
        } else {
            summary.notices.insert(format!("Fixed {} in {}.", counted(fixed.fixes, "mistake"), input.name));
            has_changed_any = true;
        }
    });
    has_changed_any
}

/// What [`fix_files`] would change, as unified diffs.
pub fn diffs(checker: &Checker<'_>, named: &[PathBuf], found: &Report, summary: &mut Summary) -> String {
    let mut diffs = String::new();
    each_fixed(checker, named, found, summary, |input, original, fixed, _| {
        diffs += &fix::diff(&input.name, &original.text, &fixed.text);
    });
    diffs
}

/// Visits each file that a fix changes, with its text before and after. The summary is told of the others.
fn each_fixed(
    checker: &Checker<'_>,
    named: &[PathBuf],
    found: &Report,
    summary: &mut Summary,
    mut visit: impl FnMut(&Input, &Original, &Fixed, &mut Summary),
) {
    let left_alone = |name: &str, reason: &str| format!("Left mistakes in {name} alone, because {reason}.");
    let fixable = found.findings.iter().filter(|finding| fix::is_fixable(finding));
    let mut fixable: BTreeSet<_> = fixable.filter_map(|finding| finding.file.as_deref()).collect();
    let (folders, mut dependents) = (rewrite::folders(named), Dependents::new(&checker.repository.excluded));
    for input in &checker.repository.inputs {
        let Some(path) = input.path() else { continue };
        if !fixable.remove(&*input.name) {
            continue;
        }
        let (original, references) = match Original::read(path, &folders).and_then(|it| Ok((it, dependents.of(path)?)))
        {
            Ok(both) => both,
            Err(error) => {
                summary.notices.insert(left_alone(&input.name, &format!("{error:#}")));
                continue;
            }
        };
        let fixed = fix::fix(&original.text, &checker.pipeline(input), &references);
        summary.notices.extend(fixed.obstacle.as_ref().map(|reason| left_alone(&input.name, reason)));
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
