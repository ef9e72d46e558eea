//! A kustomize patch that replaces a list of a custom resource, where its author meant to merge into it.

use crate::engine::{Context, Descriptor, Incident, Mode, Problem, Rule};

pub const RULE: Descriptor = Descriptor::new::<ReplacedList>("replaced-list", Mode::Deny)
    .catching("A kustomize patch that replaces a custom resource's list, and drops fields of the base");

const MAX_NAMED: usize = 8;

/// `check --render` finds a replaced list by comparing a patch with its base and with the output.
#[derive(Default)]
struct ReplacedList;

impl Rule for ReplacedList {
    fn on_incident(&self, context: &Context<'_>, incident: &Incident<'_>) -> Vec<Problem> {
        let Incident::ReplacedList { list, lost, additions, is_surely_unmeant } = *incident else { return Vec::new() };
        let more = lost.len().checked_sub(MAX_NAMED + 1).map(|more| format!(" and {} more", more + 1));
        let lost = lost.iter().take(MAX_NAMED).map(String::as_str).collect::<Vec<_>>().join(", ");
        let message =
            format!("the patch replaces all of {list}, so the base loses {lost}{}.", more.unwrap_or_default());
        let steps: Vec<_> = additions
            .iter()
            .map(|path| format!(r#"{{"op": "add", "path": {}, "value": ...}}"#, serde_json::json!(path)))
            .collect();
        let hint = format!(
            "kustomize knows no merge keys for a custom resource. Give the patch the target {{kind: {}, name: {}}}, and write \
             it as [{}]. To replace the list on purpose, use a JSON patch with op: replace.",
            context.subject.gvk.kind,
            context.subject.name,
            steps.join(", ")
        );
        vec![Problem::new(list, message, hint).losing_data().advisory_if(!is_surely_unmeant)]
    }
}
