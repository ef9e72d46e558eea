//! A Helm value that its chart never reads. Helm ignores such a value without a warning.

use crate::chart_values::{Keys, Meant};
use crate::engine::{Context, Descriptor, Fix, Incident, Mode, Problem, Rule};
use crate::json::{Path, Step};

pub const RULE: Descriptor =
    Descriptor::new::<UnusedValue>("unused-value", Mode::Deny).catching("A Helm value that the chart never reads");

const MAX_GUESSES: usize = 3;

/// No manifest shows an unused value, so `check --render` and the review of a release report it as an incident.
#[derive(Default)]
struct UnusedValue;

impl Rule for UnusedValue {
    fn on_incident(&self, _: &Context<'_>, incident: &Incident<'_>) -> Vec<Problem> {
        let Incident::UnreadValue { value, chart, is_proved, patch } = *incident else { return Vec::new() };
        let shown = |keys: &Keys| keys.iter().map(|key| Step::Key(key)).collect::<Path<'_>>().to_string();
        let hint = match &value.meant {
            Meant::Key(keys) => format!("Did you mean {}?", shown(keys)),
            Meant::TakenKey(keys) => format!("Did you mean {}? That value is set too: merge the two.", shown(keys)),
            Meant::Contents => "The chart reads these keys one level higher: move the keys up one level.".into(),
            Meant::Guesses(places) if places.is_empty() => {
                "Look for the right name in the values.yaml of this chart version, or remove the value.".into()
            }
            Meant::Guesses(places) => {
                let places: Vec<_> = places.iter().take(MAX_GUESSES).map(shown).collect();
                format!("The value may belong at {}.", places.join(" or at "))
            }
        };
        let path = value.path();
        let message = format!("the chart {chart} never reads the value {path}, so it has no effect.");
        let fix = if patch.is_empty() { Fix::None } else { Fix::AsWritten(patch.to_vec()) };
        let problem = Problem { fix, ..Problem::new(&path, message, hint) };
        vec![problem.advisory_if(!is_proved || !value.is_typo() || value.is_empty)]
    }
}
