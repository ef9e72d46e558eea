//! `--fix` and `--diff`.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::Arc;

use super::checker::Checker;
use super::fix;
use super::repository::{Dependents, Tool, from_working_folder, identity};
use super::rewrite::{self, Original};
use crate::engine::Fix;
use crate::report::{InputError, Report};
use crate::text::counted;

const ONLY_IN_OUTPUT: &str = "the mistakes show only in piped or rendered output";

impl Checker<'_> {
    /// Fixes the mechanical mistakes in `found`, and notes in `report` what was fixed and what was left alone. `named`
    /// has the paths that the user gave. With `preview`, changes no file and returns unified diffs.
    pub fn fix(&self, named: &[PathBuf], found: &Report, preview: bool, report: &mut Report) -> String {
        let skipped_fixes = |name: &str, reason: &str| format!("Skipped fixes in {name}, because {reason}.");
        let mut fixable = BTreeMap::<_, Vec<_>>::new();
        for finding in found.findings.iter().filter(|finding| fix::is_fixable(finding)) {
            fixable.entry(finding.file.as_deref().unwrap_or_default()).or_default().push(finding);
        }
        let files = self.repository.files.iter().filter_map(|input| Some((identity(input.path()?), input)));
        let files: HashMap<_, _> = files.collect();
        let (folders, mut dependents) = (rewrite::folders(named), Dependents::new(&self.repository.excluded));
        let (summary, mut diffs) = (&mut report.summary, String::new());
        for (name, findings) in fixable {
            let path = identity(name.as_ref());
            let (runs, input) = (self.repository.runs_with(&path), files.get(&path));
            let (as_written, findings): (Vec<_>, Vec<_>) =
                findings.into_iter().partition(|it| matches!(it.fix, Fix::AsWritten(_)));
            if runs.is_empty() && input.is_none() && as_written.is_empty() {
                summary.notices.insert(skipped_fixes(name, ONLY_IN_OUTPUT));
                continue;
            }
            let read = Original::read(&path, &folders).and_then(|original| Ok((original, dependents.of(&path)?)));
            summary.notices.extend(read.as_ref().err().map(|error| skipped_fixes(name, &format!("{error:#}"))));
            let Ok((original, references)) = read else { continue };
            let as_manifests = input.map(|input| fix::fix(&original.text, &self.pipeline(input), &references));
            let mut fixed = match as_manifests {
                _ if findings.is_empty() => fix::Fixed { text: original.text.clone(), ..fix::Fixed::default() },
                Some(fixed) if runs.is_empty() || fixed.fixes > 0 || fixed.obstacle.is_some() => fixed,
                _ => match user_outside(&runs, &dependents.users_of_patches(&path).unwrap_or_default()) {
                    None => fix::fix_source(&path, &original.text, &findings, &runs),
                    Some(user) => {
                        let obstacle = Some(format!("{user} also uses the file, and was not rendered"));
                        fix::Fixed { obstacle, ..fix::Fixed::default() }
                    }
                },
            };
            if !as_written.is_empty() {
                let more = fix::fix_as_written(&fixed.text, &as_written);
                fixed = fix::Fixed {
                    fixes: fixed.fixes + more.fixes,
                    obstacle: fixed.obstacle.or(more.obstacle),
                    text: more.text,
                };
            }
            summary.notices.extend(fixed.obstacle.as_ref().map(|reason| skipped_fixes(name, reason)));
            if fixed.fixes == 0 {
                summary.notices.extend(fixed.obstacle.is_none().then(|| skipped_fixes(name, ONLY_IN_OUTPUT)));
            } else if preview {
                diffs += &fix::diff(name, &original.text, &fixed.text);
            } else if let Err(error) = original.replace_with(&fixed.text) {
                summary.errors.push(InputError::new(name, None, format!("cannot fix this: {error:#}")));
            } else {
                summary.notices.insert(format!("Fixed {} in {name}.", counted(fixed.fixes, "mistake")));
            }
        }

        diffs
    }
}

/// Finds a user of a patch that none of these runs has built. An edit of the patch cannot be verified for such a user.
fn user_outside(runs: &[&Tool], users: &[Arc<PathBuf>]) -> Option<String> {
    let is_built = |user: &PathBuf| {
        runs.iter().any(|run| matches!(run, Tool::Kustomize(call) if call.files_with_patches().any(|it| it == user)))
    };
    users.iter().find(|user| !is_built(user)).map(|user| from_working_folder(user))
}
