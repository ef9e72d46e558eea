//! The API server copies a Secret's `stringData` into `data`. An apply that removes a key from `stringData` leaves the
//! copy.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use super::MAX_FIELDS;
use crate::engine::{Context, Problem, Remedy};
use crate::gitops::applied::applier;
use crate::json::{Json, Path};
use crate::object::managed_fields::{self, Entry};

/// Whether a server-side apply writes `stringData`. No manager then owns the keys in `data`, so we must read the
/// Secret's data to see them.
pub fn applies_string_data(secret: &Json<'_>) -> bool {
    managed_fields::entries(secret).any(|entry| entry.is_apply() && entry.owns(&Path::of(&["stringData"]), secret))
}

pub fn problems(context: &Context<'_>, manifest: Option<&Json<'_>>) -> Vec<Problem> {
    let (subject, secret) = (context.subject, context.subject.object);
    let Some(applier) = applier(secret, context.deployers) else { return Vec::new() };
    let set = applier.field_set();
    let owned = set["f:data"].members().iter().filter_map(|it| it.key.strip_prefix("f:"));
    let stored: BTreeSet<_> = secret["data"].members().iter().map(|it| &*it.key).chain(owned).collect();
    let is_in =
        |manifest: &Json<'_>, key: &str| ["data", "stringData"].iter().any(|it| manifest[it].get(key).is_some());
    let owns = |entry: Entry<'_>, map: &str, key: &str| entry.owns(&Path::of(&[map, key]), secret);
    let is_stale = |key: &&str| {
        let others = managed_fields::entries(secret).filter(|entry| entry.manager() != applier.manager());
        if others.into_iter().any(|entry| owns(entry, "data", key) || owns(entry, "stringData", key)) {
            return false;
        }
        if applier.is_apply() {
            // The next apply removes a key that the manager owns in `data`.
            let is_declared = manifest.map_or_else(|| owns(applier, "stringData", key), |it| is_in(it, key));
            return applies_string_data(secret) && !is_declared && !owns(applier, "data", key);
        }
        // The next apply also removes a key that the last applied manifest has in `data`.
        let is_removed = subject.applied.as_ref().is_some_and(|it| it.manifest["data"].get(key).is_some());
        manifest.is_some_and(|it| !is_in(it, key)) && owns(applier, "data", key) && !is_removed
    };
    let stale: Vec<_> = stored.into_iter().filter(is_stale).take(MAX_FIELDS).collect();
    let removal = json!({"data": stale.iter().map(|key| ((*key).to_owned(), Value::Null)).collect::<Map<_, _>>()});
    let problem = |key: &&str| {
        let path = Path::of(&["data", key]);
        let message = format!(
            "{path} is not in the manifest, but is still stored. Removing a key from stringData does not remove the key from the stored Secret."
        );
        let remedy =
            Remedy::new("If you do not need the key, remove it by hand. In future, use data instead of stringData.");
        Problem::with_remedy(
            &path,
            message,
            remedy.with_kubectl("patch", subject, &["--type=merge", "-p", &removal.to_string()]),
        )
        .advisory()
    };
    stale.iter().map(problem).collect()
}
