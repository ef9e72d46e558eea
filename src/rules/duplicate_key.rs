//! A key that a YAML mapping has more than once. All but its last value are lost in the client, so
//! only a file can show it.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Case, Descriptor, Interest, Mode, Origin, Problem, Rule};
use crate::manifest::duplicate_keys;
use crate::schema::Catalog;

pub const RULE: Descriptor =
    Descriptor::new::<DuplicateKey>("duplicate-key", Mode::Deny, "A key that a file gives more than once");

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct DuplicateKey {}

impl Rule for DuplicateKey {
    fn judge(&self, case: &Case<'_>) -> Vec<Problem> {
        if !matches!(case.subject.origin, Origin::File) {
            return Vec::new();
        }
        let problem = |path| {
            Problem::new(
                &path,
                format!("{path} is given more than once, and only this last value would count."),
                "Merge them, or remove one.",
            )
        };
        duplicate_keys(case.subject.object).into_iter().map(problem).collect()
    }

    fn interests(&self, _: &Catalog) -> Vec<Interest> {
        Vec::new()
    }
}
