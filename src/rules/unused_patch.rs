//! A patch whose target matches nothing. kustomize skips such a patch without a warning.

use crate::engine::{Context, Descriptor, Incident, Mode, Problem, Rule};

pub const RULE: Descriptor = Descriptor::new::<UnusedPatch>("unused-patch", Mode::Warn)
    .catching("A kustomize patch whose target matches nothing");

/// No single object shows an unused patch, so `check --render` finds it by looking at all of its builds.
#[derive(Default)]
struct UnusedPatch;

impl Rule for UnusedPatch {
    fn on_incident(&self, _: &Context<'_>, incident: &Incident<'_>) -> Vec<Problem> {
        let Incident::UnmatchedPatch { target } = incident else { return Vec::new() };
        let message = format!("{target} matches no object, so the patch does nothing.");
        vec![Problem::new(
            target,
            message,
            "Correct the target's group, version, kind, name or selector, or remove the patch.",
        )]
    }
}
