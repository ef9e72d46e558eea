//! A reference to a generated ConfigMap or Secret that kustomize has left without its hash.

use crate::engine::{Context, Descriptor, Mode, Problem, Rule};
use crate::json::{Json, Path, Step};

pub const RULE: Descriptor = Descriptor::new::<StaleReference>("stale-reference", Mode::Warn)
    .catching("A reference to a generated ConfigMap or Secret by its old name, without the hash that kustomize added");

const HINT: &str = "kustomize updates only the references that it knows, and only within one namespace. In kustomization.yaml, list this field in a nameReference under configurations. Or set options.disableNameSuffixHash on the generator.";

#[derive(Default)]
struct StaleReference;

impl Rule for StaleReference {
    fn on_manifest(&self, context: &Context<'_>) -> Vec<Problem> {
        let (subject, mut problems) = (context.subject, Vec::new());
        let Some(build) = subject.build.filter(|build| !build.hashed.is_empty()) else { return problems };
        subject.object.walk(|path, value| {
            let mut named = build.hashed.iter().filter(|(_, name)| value.text() == name);
            if let Some((kind, name)) = named.find(|(kind, _)| refers_to(kind, path, subject.object)) {
                let message = format!("{path} names the {kind} \"{name}\", which kustomize has renamed with a hash.");
                problems.push(Problem::new(path, message, HINT));
            }
            !["metadata", "data", "stringData"].iter().any(|key| path.is_under(key))
        });
        problems
    }
}

/// Whether the field holds the name of an object of this kind. The evidence is the field's key, its parent's key, or
/// the `kind` beside it.
fn refers_to(kind: &str, path: &Path<'_>, object: &Json<'_>) -> bool {
    let mut keys =
        path.iter().rev().filter_map(|step| if let Step::Key(key) = step { Some(key.to_lowercase()) } else { None });
    let (key, lowered) = (keys.next().unwrap_or_default(), kind.to_lowercase());
    if key != "name" {
        return key.contains(&lowered) && !key.ends_with("key");
    }
    match object.at(path.parent()).and_then(|reference| reference["kind"].as_str()) {
        Some(named) => named == kind,
        None => keys.next().is_some_and(|parent| parent.contains(&lowered) && !parent.contains("store")),
    }
}
