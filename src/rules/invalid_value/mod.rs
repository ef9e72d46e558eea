//! A value that the API server would refuse. The webhook does not check this, because the API server does.

mod demand;
mod upgrade;

use crate::engine::{Context, Descriptor, Fix, Form, Incident, Mode, Problem, Rule, Subject, UpgradeCheck};
use crate::gitops::substitution;
use crate::json::{Json, Path, patch};
use crate::schema::Crd;
use crate::schema::builtin::{self, KubeVersion};
use crate::schema::values::{Demand, Violation};
use crate::text::is_placeholder;
use demand::demanded;
use upgrade::InvalidObjects;

pub const RULE: Descriptor =
    Descriptor::new::<InvalidValue>("invalid-value", Mode::Deny).catching("A value that the API server would refuse");

pub const SKIPPED_FOR_PLACEHOLDER: &str = "A value is encrypted or has a variable, and was treated as valid";
const SET_BY_KUSTOMIZE: &str =
    "A kustomization sets the namespace or the selector, which was not checked: give --render";

#[derive(Default)]
struct InvalidValue;

impl Rule for InvalidValue {
    fn on_incident(&self, _: &Context<'_>, incident: &Incident<'_>) -> Vec<Problem> {
        let Incident::RefusedDryRun(refusal) = incident else { return Vec::new() };
        let problem = Problem::new(&Path::default(), format!("in a dry run, {}", refusal.message), &refusal.hint);
        vec![Problem { path: refusal.path.clone(), pointer: refusal.pointer.clone(), ..problem }]
    }

    fn on_crd_upgrade<'a>(&self, installed: &'a Crd, new: &'a Crd) -> Option<Box<dyn UpgradeCheck<'a> + 'a>> {
        Some(Box::new(InvalidObjects::new(installed, new)))
    }

    /// Reports nothing, because Helm shows the API server's own refusal.
    fn on_release(&self, _: &Context<'_>) -> Vec<Problem> {
        Vec::new()
    }

    fn on_manifest(&self, context: &Context<'_>) -> Vec<Problem> {
        let subject = context.subject;
        let mut problems: Vec<Problem> = Vec::new();
        let report = |violation: Violation<'_>| {
            if has_placeholder(&violation, subject.object) {
                subject.note_skipped(SKIPPED_FOR_PLACEHOLDER);
            } else if is_set_by_kustomize(&violation, subject) {
                subject.note_skipped(SET_BY_KUSTOMIZE);
            } else if !patch_may_fix(&violation, subject) && !is_overlooked(&violation, subject) {
                problems.push(problem(&violation, subject));
            }
        };
        if let Some(rules) = context.version().and_then(|version| version.values.as_deref()) {
            rules.check(subject.object, report);
        } else if let (None, Some(kind)) = (context.crd, builtin::find(subject.gvk)) {
            kind.check_values(context.lookup.release().unwrap_or(KubeVersion::NEWEST), subject.object, report);
        }
        // A value of the wrong type also breaks its field's other rules, so report only the wrong type.
        problems.sort_by(|a, b| a.pointer.cmp(&b.pointer).then(b.explains_fields_below.cmp(&a.explains_fields_below)));
        problems.dedup_by(|later, first| {
            later.pointer == first.pointer && (first.explains_fields_below || later.message == first.message)
        });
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
        (Demand::Type(types), Json::String(text)) if types.contains(&"array") || types.contains(&"object") => {
            text.starts_with('$') && is_placeholder(text)
        }
        (Demand::Type(_), value) => value.as_str().is_some_and(is_placeholder),
        _ => object.at(&violation.path).is_some_and(|value| value.contains(&|it| is_placeholder(it.text()))),
    }
}

fn is_set_by_kustomize(violation: &Violation<'_>, subject: &Subject<'_>) -> bool {
    let namespace = Path::of(&["metadata", if subject.gvk.is("", "Namespace") { "name" } else { "namespace" }]);
    let lacks_selector = violation.path == Path::of(&["spec", "selector"])
        && matches!(violation.demand, Demand::Required | Demand::OfWhole(_));
    subject.gets_selector && lacks_selector || subject.gets_namespace && violation.path == namespace
}

/// Whether the API server ignores the violation. A StatefulSet's claim template replaces the volume of the same name,
/// so that volume only has to be decodable.
fn is_overlooked(violation: &Violation<'_>, subject: &Subject<'_>) -> bool {
    let volumes = Path::of(&["spec", "template", "spec", "volumes"]);
    let volume = violation.path.get(..=volumes.len()).filter(|it| it.starts_with(&volumes));
    let Some(volume) = volume.and_then(|path| subject.object.at(path)) else { return false };
    subject.gvk.is("apps", "StatefulSet")
        && !matches!(violation.demand, Demand::Type(_))
        && subject.object["spec"]["volumeClaimTemplates"].items().iter().any(|it| it.name() == volume["name"].text())
}

/// Whether the violation may be gone once kustomize has merged the manifest with others. The pipeline counts such
/// manifests in its notes on skipped checks.
fn patch_may_fix(violation: &Violation<'_>, subject: &Subject<'_>) -> bool {
    match (subject.form, &violation.demand) {
        (Form::Whole, _) | (Form::Patch, Demand::Type(_)) => false,
        (_, Demand::Required | Demand::OfWhole(_)) => true,
        // A string or an empty value may be a placeholder that a patch replaces.
        (Form::Base, _) => {
            violation.value.as_str().is_some() || subject.object.at(&violation.path).is_some_and(Json::is_empty)
        }
        // A list in a patch is merged with the list in the base.
        (Form::Patch, _) => matches!(violation.value, Json::Array(_)),
    }
}

fn problem(violation: &Violation<'_>, of: &Subject<'_>) -> Problem {
    let (path, object) = (&violation.path, of.object);
    // Do not show a Secret's key, which may be part of a value: a generator reads each line of a multi-line value as a
    // key.
    if let (Demand::OfKey(words), true) = (&violation.demand, of.gvk.is("", "Secret") && !path.is_under("metadata")) {
        let data = Path::from(path.parent());
        return Problem::new(
            &data,
            format!("each key of {data} {words}."),
            "The key is not shown, because it may be part of a value.",
        );
    }
    let subject = if path.is_empty() { "the object".into() } else { path.to_string() };
    let hint = match (&violation.demand, violation.value) {
        (Demand::Type(types), Json::Number(_) | Json::Bool(_))
            if *types == ["string"] && of.build.is_some_and(|it| it.variables.is_some()) =>
        {
            substitution::HOW_TO_QUOTE
        }
        (Demand::Type(types), value) => hint_for_type(types, value),
        (Demand::Required, _) if object.at(path).is_some() => "Give it a value.",
        (Demand::Required, _) => "Add the field, or check its indentation.",
        (Demand::Spelling(_), _) => "Upper and lower case matter.",
        (Demand::Other(_) | Demand::OfKey(_) | Demand::OfWhole(_), _) => {
            "Change the value: the API server would refuse the object."
        }
    };
    let problem = Problem::new(path, format!("{subject} {}.", demanded(&violation.demand)), hint);
    let is_scalar = matches!(violation.value, Json::Number(_) | Json::Bool(_));
    let fix = match &violation.demand {
        Demand::Spelling(meant) => Fix::Safe(vec![patch::replace(path, &**meant)]),
        // Add quotes only if the field takes nothing but a string. If it also takes a number, as a port does, the
        // number itself is more likely to be wrong.
        Demand::Type(types) if is_scalar && *types == ["string"] => Fix::Quotes,
        _ => Fix::None,
    };
    Problem { explains_fields_below: matches!(violation.demand, Demand::Type(_)), fix, ..problem }
}

fn hint_for_type(types: &[&str], value: &Json<'_>) -> &'static str {
    let takes = |name| types.contains(&name);
    match value {
        Json::Bool(_) if takes("string") => "YAML reads this word as true or false: put it in quotes.",
        Json::Number(_) if takes("string") => "YAML reads the value as a number: put it in quotes.",
        Json::String(text) if (takes("integer") || takes("number")) && text.parse::<f64>().is_ok() => {
            "Remove the quotes."
        }
        Json::String(text) if takes("boolean") && text.parse::<bool>().is_ok() => "Remove the quotes.",
        Json::Null => "The field is empty: give it a value, or remove it.",
        _ if takes("array") => "Write the value as a list, with a dash before each item.",
        Json::Array(_) if takes("object") => "Remove the dashes, so that the keys form one map.",
        _ => "Change the value: the API server would refuse the object.",
    }
}
