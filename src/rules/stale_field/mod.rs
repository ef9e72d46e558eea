//! A field that has been removed from the manifest, but stays in the stored object.

mod old_manager;
mod secret_key;

use crate::compare::{Drift, Unexplained};
use crate::engine::{Cause, Context, Descriptor, Diagnosis, Mode, Problem, Rule, Subject};
use crate::json::Json;
use crate::object::{Gvk, Writers};

pub const RULE: Descriptor = Descriptor::new::<StaleField>("stale-field", Mode::Warn)
    .catching("A field that has been removed from the manifest, but stays in the stored object");

/// The limit on stale fields for one object, so that the command which removes them fits into a hint.
const MAX_FIELDS: usize = 8;

#[derive(Default)]
struct StaleField;

impl Rule for StaleField {
    fn on_stored(&self, context: &Context<'_>) -> Vec<Problem> {
        let subject = context.subject;
        problems(context, subject.applied.as_ref().map(|applied| &applied.manifest).or(subject.released))
    }

    fn on_drift<'a>(&self, context: &Context<'_>, drift: &Drift<'a>, _: &mut Unexplained<'a>) -> Vec<Diagnosis> {
        let found =
            if drift.exists { problems(context, Some(drift.manifest).filter(|it| !it.is_null())) } else { Vec::new() };
        found.into_iter().map(|problem| problem.caused_by(Cause::StillStored)).collect()
    }

    fn needs_whole_object(&self, metadata: &Subject<'_>, deployers: &Writers) -> bool {
        metadata.gvk == Gvk::SECRET && secret_key::applies_string_data(metadata.object)
            || old_manager::has_moved(metadata.object, deployers)
    }
}

fn problems(context: &Context<'_>, manifest: Option<&Json<'_>>) -> Vec<Problem> {
    let keys = if context.subject.gvk == Gvk::SECRET { secret_key::problems(context, manifest) } else { Vec::new() };
    keys.into_iter().chain(old_manager::problems(context, manifest)).collect()
}
