//! `--fix` and `--diff`.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::checker::Checker;
use super::fix;
use super::repository::Dependents;
use super::rewrite::{self, Original};
use crate::report::{InputError, Report};
use crate::text::counted;

impl Checker<'_> {
    /// Fixes the files in which the report has found mechanical mistakes, and tells it of the others. `named` are the
    /// paths that the user gave. If it is only a `preview`, it changes nothing and gives unified diffs.
    pub fn fix(&self, named: &[PathBuf], found: &Report, preview: bool, report: &mut Report) -> String {
        let left_alone = |name: &str, reason: &str| format!("Left mistakes in {name} alone, because {reason}.");
        let fixable = found.findings.iter().filter(|finding| fix::is_fixable(finding));
        let mut fixable: BTreeSet<_> = fixable.filter_map(|finding| finding.file.as_deref()).collect();
        let (folders, mut dependents) = (rewrite::folders(named), Dependents::new(&self.repository.excluded));
        let (summary, mut diffs) = (&mut report.summary, String::new());
        for input in &self.repository.inputs {
            let Some(path) = input.path().filter(|_| fixable.remove(&*input.name)) else { continue };
            let read = Original::read(path, &folders).and_then(|original| Ok((original, dependents.of(path)?)));
            summary.notices.extend(read.as_ref().err().map(|error| left_alone(&input.name, &format!("{error:#}"))));
            let Ok((original, references)) = read else { continue };
            let fixed = fix::fix(&original.text, &self.pipeline(input), &references);
            summary.notices.extend(fixed.obstacle.as_ref().map(|reason| left_alone(&input.name, reason)));
            if fixed.fixes == 0 {
                // With no obstacle it is a kustomization, which lends its name to its output.
                fixable.extend(fixed.obstacle.is_none().then_some(&*input.name));
            } else if preview {
                diffs += &fix::diff(&input.name, &original.text, &fixed.text);
            } else if let Err(error) = original.replace_with(&fixed.text) {
                summary.errors.push(InputError::new(&input.name, None, format!("cannot fix this: {error:#}")));
            } else {
                summary.notices.insert(format!("Fixed {} in {}.", counted(fixed.fixes, "mistake"), input.name));
            }
        }
        let rendered = fixable.into_iter().map(|name| left_alone(name, "they were found in piped or rendered output"));
        summary.notices.extend(rendered);
        diffs
    }
}
