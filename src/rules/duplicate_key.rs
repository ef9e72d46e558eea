//! A key that a YAML mapping has more than once. All but its last value are lost in the client, so
//! only a file can show it.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Case, Descriptor, Interest, Mode, Origin, Problem, Rule};
use crate::json::Path;
use crate::manifest::duplicate_keys;
use crate::schema::Catalog;
use crate::text::HIDDEN_KEY;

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
        let object = case.subject.object;
        let problem = |path: Path<'_>| {
            let is_bare = object.member_at(&path).is_some_and(|member| member.bare);
            let shown = if is_bare { Path::from(path.parent()).key(HIDDEN_KEY) } else { path.clone() };
            let message = format!("{shown} is given more than once, and only this last value would count.");
            Problem { path: shown.to_string(), ..Problem::new(&path, message, "Merge them, or remove one.") }
        };
        duplicate_keys(object).into_iter().map(problem).collect()
    }

    fn interests(&self, _: &Catalog) -> Vec<Interest> {
        Vec::new()
    }
}
