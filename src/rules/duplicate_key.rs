//! A key that a YAML mapping has more than once, or that several items of a list share.
//!
//! The client keeps only the last value of a repeated key in a mapping. So only a file or a Helm release can show the
//! repetition.

use crate::engine::{Context, Descriptor, Incident, Installed, Interest, Mode, Origin, Problem, Rule, Subject};
use crate::json::{Json, Path};
use crate::manifest::duplicate_keys;
use crate::object::Write;
use crate::schema::{RepeatedItem, repeated_items};
use crate::text::HIDDEN_KEY;

pub const RULE: Descriptor = Descriptor::new::<DuplicateKey>("duplicate-key", Mode::Deny)
    .catching("A key that a manifest gives more than once")
    .needing_manifest();

#[derive(Default)]
struct DuplicateKey;

impl Rule for DuplicateKey {
    fn on_manifest(&self, context: &Context<'_>) -> Vec<Problem> {
        let subject = context.subject;
        if !subject.overwritten.is_empty() {
            return vec![missing_separator(subject)];
        }
        let mut problems = repeated_keys(subject);
        problems.extend(in_lists(context, subject.object));
        problems
    }

    fn on_incident(&self, _: &Context<'_>, incident: &Incident<'_>) -> Vec<Problem> {
        let Incident::RepeatedValue { path, overrides } = *incident else { return Vec::new() };
        vec![repeated(path, path, overrides).advisory_if(!overrides)]
    }

    fn on_write(&self, context: &Context<'_>, _: &Write<'_>) -> Vec<Problem> {
        context.subject.new_manifest().map(|manifest| in_lists(context, manifest)).unwrap_or_default()
    }

    /// Asks only for built-in kinds. The API server itself refuses repeated items in a custom resource.
    fn interests(&self, _: &Installed<'_>) -> Vec<Interest> {
        vec![Interest::in_builtin_applies()]
    }
}

fn missing_separator(subject: &Subject<'_>) -> Problem {
    let first_key = subject.object.members().iter().filter(|it| it.duplicate).min_by_key(|it| it.offset);
    let path = Path::of(&[first_key.map_or("apiVersion", |member| &member.key)]);
    let message = format!(
        "there is no --- before this manifest, so {} would never be created.",
        subject.overwritten.join(" and ")
    );
    Problem::new(&path, message, "Put a line with --- between the manifests.").losing_data()
}

fn repeated_keys(subject: &Subject<'_>) -> Vec<Problem> {
    let mut problems = Vec::new();
    for path in duplicate_keys(subject.object) {
        let Some(member) = subject.object.member_at(&path) else { continue };
        // A chart's helpers often repeat a label with the same value. Nothing is lost, and the chart's users cannot fix
        // it.
        let is_of_chart = subject.build.is_some_and(|build| build.is_helm_alone);
        if !member.overrides && (is_of_chart || matches!(subject.origin, Origin::Release { .. })) {
            continue;
        }
        let shown = if member.bare { Path::from(path.parent()).key(HIDDEN_KEY) } else { path.clone() };
        // kustomize fails on any repeated key, and Flux passes all manifests through kustomize. kubectl and Argo CD do
        // not.
        let fails_its_build = subject.is_kustomized || subject.build.is_some();
        problems.push(repeated(&path, &shown, member.overrides).advisory_if(!member.overrides && !fails_its_build));
    }
    problems
}

fn repeated(path: &Path<'_>, shown: &Path<'_>, overrides: bool) -> Problem {
    let message = format!("{shown} is given more than once, and only this last value would count.");
    Problem {
        path: shown.to_string(),
        loses_data: overrides,
        ..Problem::new(path, message, "Merge the repeated keys, or remove one.")
    }
}

fn in_lists(context: &Context<'_>, manifest: &Json<'_>) -> Vec<Problem> {
    let problem = |RepeatedItem { path, earlier, keys }| {
        let message =
            format!("{path} has the same {} as {earlier}, so a merge treats the two items as one.", keys.join(" and "));
        let hint =
            "Merge the two items if you can. A client-side apply that changes or removes one item may lose both.";
        Problem::new(&path, message, hint).advisory()
    };
    context.schema().into_iter().flat_map(|schema| repeated_items(schema, manifest)).map(problem).collect()
}
