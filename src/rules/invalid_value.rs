//! A value that the API server would refuse. The webhook leaves that to the API server.

use serde_json::Value;

use crate::engine::{Context, Descriptor, Form, Mode, Problem, Rule, Subject};
use crate::json::Json;
use crate::schema::builtin;
use crate::schema::values::{Demand, Violation};
use crate::text::is_placeholder;

pub const RULE: Descriptor =
    Descriptor::new::<InvalidValue>("invalid-value", Mode::Deny).catching("A value that the API server would refuse");

#[derive(Default)]
struct InvalidValue;

impl Rule for InvalidValue {
    /// Helm shows the API server's own refusal.
    fn on_release(&self, _: &Context<'_>) -> Vec<Problem> {
        Vec::new()
    }

    fn on_manifest(&self, context: &Context<'_>) -> Vec<Problem> {
        let subject = context.subject;
        let rules = match context.crd {
            Some(_) => context.version().and_then(|version| version.values.as_deref()),
            None => builtin::find(subject.gvk).map(builtin::Builtin::values),
        };
        let mut problems: Vec<Problem> = Vec::new();
        let Some(rules) = rules else { return problems };
        rules.judge(subject.object, |violation| {
            if !has_placeholder(&violation, subject.object) && !kustomize_may_mend(&violation, subject) {
                problems.push(problem(&violation, subject.object));
            }
        });
        // A value of the wrong type breaks the other rules for it too.
        problems.sort_by(|a, b| a.pointer.cmp(&b.pointer).then(b.explains_fields_below.cmp(&a.explains_fields_below)));
        problems.dedup_by(|later, first| later.pointer == first.pointer && first.explains_fields_below);
        problems
    }
}

/// Whether the violation may be gone once a tool has decrypted or substituted the text.
fn has_placeholder(violation: &Violation<'_>, object: &Json<'_>) -> bool {
    if is_placeholder(&violation.path.verbatim()) {
        return true;
    }
    match (&violation.demand, violation.value) {
        // Text around a variable cannot become a list or a map.
        (Demand::Type(types), Value::String(text)) if types.contains(&"array") || types.contains(&"object") => {
            text.starts_with('$') && is_placeholder(text)
        }
        (Demand::Type(_), value) => value.as_str().is_some_and(is_placeholder),
        _ => object.at(&violation.path).is_some_and(|value| value.contains(&|it| is_placeholder(it.text()))),
    }
}

/// Whether the violation may be gone once kustomize has merged the manifest with others.
fn kustomize_may_mend(violation: &Violation<'_>, subject: &Subject<'_>) -> bool {
    match (subject.form, &violation.demand) {
        (Form::Whole, _) | (Form::Patch, Demand::Type(_)) => false,
        (_, Demand::Required | Demand::OfWhole(_)) => true,
        // Text or an empty value may stand in for what a patch supplies.
        (Form::Base, _) => {
            violation.value.is_string() || subject.object.at(&violation.path).is_some_and(Json::is_empty)
        }
        // A patch's list is merged with another.
        (Form::Patch, _) => violation.value.is_array(),
    }
}

fn problem(violation: &Violation<'_>, object: &Json<'_>) -> Problem {
    let path = &violation.path;
    let subject = if path.is_empty() { "the object".into() } else { path.to_string() };
    let hint = match (&violation.demand, violation.value) {
        (Demand::Type(types), value) => hint_for_type(types, value),
        (Demand::Required, _) if object.at(path).is_some() => "Give it a value.",
        (Demand::Required, _) => "Add it, or check its indentation.",
        (Demand::Other(_) | Demand::OfWhole(_), _) => "Change it: the API server would refuse the object.",
    };
    let problem = Problem::new(path, format!("{subject} {}.", demanded(&violation.demand)), hint);
    Problem { explains_fields_below: matches!(violation.demand, Demand::Type(_)), ..problem }
}

/// The words that follow the path.
pub(super) fn demanded(demand: &Demand) -> String {
    let in_words = |name: &&str| match *name {
        "array" => "a list",
        "object" => "a map",
        "integer" => "an integer",
        "number" => "a number",
        "boolean" => "true or false",
        _ => "a string",
    };
    match demand {
        Demand::Type(types) => format!("must be {}", types.iter().map(in_words).collect::<Vec<_>>().join(" or ")),
        Demand::Required => "is required".into(),
        Demand::Other(words) | Demand::OfWhole(words) => words.clone(),
    }
}

fn hint_for_type(types: &[&str], value: &Value) -> &'static str {
    let takes = |name| types.contains(&name);
    match value {
        Value::Bool(_) if takes("string") => "YAML reads this word as true or false: put it in quotes.",
        Value::Number(_) if takes("string") => "YAML reads it as a number: put it in quotes.",
        Value::String(text) if (takes("integer") || takes("number")) && text.parse::<f64>().is_ok() => {
            "Take the quotes off."
        }
        Value::String(text) if takes("boolean") && text.parse::<bool>().is_ok() => "Take the quotes off.",
        Value::Null => "It is empty: give it a value, or remove it.",
        _ if takes("array") => "Write it as a list, with a dash before each item.",
        Value::Array(_) if takes("object") => "Take the dashes off, so that its keys make one map.",
        _ => "Change it: the API server would refuse the object.",
    }
}
