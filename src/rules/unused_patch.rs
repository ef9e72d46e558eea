//! A patch whose target matches nothing. kustomize passes over it in silence.

use crate::engine::{Descriptor, Mode, Problem, Rule};
use crate::json::Path;

pub const RULE: Descriptor = Descriptor::new::<UnusedPatch>("unused-patch", Mode::Warn)
    .catching("A kustomize patch whose target matches nothing");

/// No single object shows it, so `check --render` finds it among all of its builds.
#[derive(Default)]
struct UnusedPatch;

impl Rule for UnusedPatch {}

pub fn problem_of_unused_patch(target: &Path<'_>) -> Problem {
    let message = format!("{target} matches no object, so the patch does nothing.");
    Problem::new(target, message, "Correct its group, version, kind, name or selector, or remove the patch.")
}
