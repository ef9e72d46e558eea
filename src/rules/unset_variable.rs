//! A `${VARIABLE}` for which a Flux Kustomization has no value, or that Flux cannot read.

use crate::engine::{Context, Descriptor, Incident, Mode, Problem, Rule};
use crate::gitops::substitution::{self, Form, Variable};
use crate::json::Path;

pub const RULE: Descriptor = Descriptor::new::<UnsetVariable>("unset-variable", Mode::Deny)
    .catching("A Flux variable that has no value, or that Flux cannot read");

const MAX_PROBLEMS: usize = 100;
const OR_DISABLE: &str = "Or annotate the object with kustomize.toolkit.fluxcd.io/substitute: disabled.";

#[derive(Default)]
struct UnsetVariable;

impl Rule for UnsetVariable {
    fn on_manifest(&self, context: &Context<'_>) -> Vec<Problem> {
        let (subject, mut problems) = (context.subject, Vec::<Problem>::new());
        let known = subject.build.and_then(|build| build.variables.as_ref());
        let Some(known) = known.filter(|_| !substitution::is_disabled(subject.object)) else { return problems };
        subject.object.walk(|path, value| {
            for variable in substitution::variables(value.text()) {
                let is_filled_in = known.contains(variable.name) || matches!(variable.form, Form::WithDefault(_));
                if problems.len() < MAX_PROBLEMS && (!is_filled_in || variable.form == Form::Unreadable) {
                    let problem = problem(path, &variable, subject.gvk.is("", "Secret"));
                    if problems.iter().all(|it| it.message != problem.message) {
                        problems.push(problem);
                    }
                }
            }
            true
        });
        problems
    }

    fn on_incident(&self, _: &Context<'_>, incident: &Incident<'_>) -> Vec<Problem> {
        let Incident::BadVariableName { name } = *incident else { return Vec::new() };
        let message =
            format!("spec.postBuild has the variable {name}, whose name Flux refuses, so the build would fail.");
        let hint = "A name may contain only letters, digits and underscores, and must not start with a digit. Every key of a ConfigMap or a \
                    Secret in substituteFrom is a variable.";
        vec![Problem::new(&Path::of(&["spec", "postBuild"]), message, hint)]
    }
}

/// The problem of one variable. `is_private` hides the name: in a Secret, text that looks like a variable may be part
/// of a password.
fn problem(path: &Path<'_>, variable: &Variable<'_>, is_private: bool) -> Problem {
    if variable.form == Form::Unreadable {
        let message = format!("{path} has a ${{ that Flux cannot read as a variable, so the build would fail.");
        let hint = format!(
            "A name may contain only letters, digits and underscores. If the text is not meant for Flux, double its dollar sign. {OR_DISABLE}"
        );
        return Problem::new(path, message, hint);
    }
    let name = if is_private { "..." } else { variable.name };
    // An unset variable fails the build only in its plain form. For any other form, Flux uses an empty string as the
    // variable's value.
    let is_plain = variable.form == Form::Plain;
    let outcome = if is_plain { "so the build would fail" } else { "and would be replaced by an empty string" };
    let message = format!("{path} has ${{{name}}}, which has no value in Flux, {outcome}.");
    let hint = format!(
        "Give the variable a value in postBuild. If the variable is not meant for Flux, write $${{{name}}}. {OR_DISABLE}"
    );
    Problem::new(path, message, hint).advisory_if(!is_plain)
}
