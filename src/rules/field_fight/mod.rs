//! A controller that undoes a field of the manifest. The deployer puts it back, and so on for ever.

mod actor;
mod drift;
mod foreseen;
#[cfg(test)]
mod tests;
mod write;

use crate::compare::{Drift, Unexplained};
use crate::engine::{Context, Descriptor, Diagnosis, Installed, Interest, Mode, Problem, Rule};
use crate::object::Write;

pub const RULE: Descriptor = Descriptor::new::<FieldFight>("field-fight", Mode::Warn)
    .catching("A controller that undoes a field of the manifest")
    .with_repair();

#[derive(Default)]
struct FieldFight;

impl Rule for FieldFight {
    fn on_manifest(&self, context: &Context<'_>) -> Vec<Problem> {
        foreseen::check(context, context.subject.object)
    }

    /// Reports nothing, because Helm restores a field only when somebody runs Helm.
    fn on_release(&self, _: &Context<'_>) -> Vec<Problem> {
        Vec::new()
    }

    fn on_write(&self, context: &Context<'_>, write: &Write<'_>) -> Vec<Problem> {
        context.subject.applied.as_ref().map(|applied| write::check(context, write, applied)).unwrap_or_default()
    }

    fn on_stored(&self, context: &Context<'_>) -> Vec<Problem> {
        context.subject.applied.as_ref().map(|applied| foreseen::check(context, &applied.manifest)).unwrap_or_default()
    }

    fn on_drift<'a>(&self, context: &Context<'_>, drift: &Drift<'a>, open: &mut Unexplained<'a>) -> Vec<Diagnosis> {
        let mut problems = drift::rewritten_lists(context, drift, open);
        problems.extend(open.explain(|difference| drift::explain(context, drift, difference)));
        if drift.is_synced() { Vec::new() } else { problems }
    }

    fn interests(&self, _: &Installed<'_>) -> Vec<Interest> {
        vec![Interest::in_applied_custom_resources()]
    }
}

const REMEDY: &str = "Remove the field from Git. If you need the field, upgrade the operator instead.";
/// For a `false`, `0`, `""`, `[]` or `{}` that has vanished.
const REMEDY_FOR_EMPTY: &str = "The value is empty or false, and operators in Go leave out such values. If that value is the default, remove the field from Git.";
