//! A CRD update that removes a field which stored objects use. From then on no read shows it, and
//! each object's next write erases it.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Case, Descriptor, Interest, Mode, Operations, Problem, Rule};
use crate::json::{Json, Path};
use crate::schema::{Catalog, Crd, Node, dropped_by, only_in};
use crate::text::counted;

pub const RULE: Descriptor = Descriptor::new::<CrdDropsField>(
    "crd-drops-field",
    Mode::Warn,
    "A CRD update that removes a field which stored objects use",
);

const MAX_EXAMPLES: usize = 3;
/// Closing a free-form object can drop any number of distinct keys.
const MAX_FIELDS: usize = 1000;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct CrdDropsField {}

#[derive(Default)]
struct Usage {
    objects: usize,
    examples: Vec<String>,
}

impl Rule for CrdDropsField {
    fn judge(&self, case: &Case<'_>) -> Vec<Problem> {
        let Some(old) =
            case.subject.old().filter(|old| case.subject.gvk.is_crd() && old["spec"] != case.subject.object["spec"])
        else {
            return Vec::new();
        };
        let (Ok(old), Ok(new)) = (Crd::compile(old), Crd::compile(case.subject.object)) else { return Vec::new() };
        let before = &old.storage().schema;
        // Stored objects are read by their own version's schema and, unless a webhook converts
        // them, written back by the new storage version's.
        let after: Vec<&Node> = new
            .versions()
            .filter(|it| it.name == old.storage().name || it.name == new.storage().name && !new.converts)
            .map(|it| &*it.schema)
            .collect();
        let removed: BTreeSet<_> = after.iter().flat_map(|after| dropped_by(before, after)).collect();
        if removed.is_empty() {
            return Vec::new();
        }

        let (mut usages, mut seen) = (BTreeMap::new(), 0);
        let outcome = case.lookup.each_stored(&old, old.complete_view().unwrap_or(old.storage()), &mut |object| {
            seen += 1;
            tally(object, before, &after, &mut usages);
        });
        let caveat = outcome.err().map(|reason| {
            format!("The look was partial: it ended after {}, because {reason}.", counted(seen, "object"))
        });
        let hint =
            "Keep the field in the CRD, or remove it from the objects first. If this is a downgrade, back them up.";
        let used = |(path, usage): (&String, &Usage)| {
            let more = if usage.objects > usage.examples.len() { ", ..." } else { "" };
            let mut message = format!(
                "this update removes {path}, which is set in {} ({}{more}).",
                counted(usage.objects, "stored object"),
                usage.examples.join(", ")
            );
            message.extend(caveat.iter().flat_map(|caveat| [" ", caveat]));
            Problem { path: path.clone(), ..Problem::new(&Path::default(), message, hint) }
        };
        let mut problems: Vec<_> = usages.iter().map(used).collect();
        if let Some(caveat) = &caveat {
            let unseen = removed.iter().filter(|path| !usages.contains_key(&path.to_string()));
            problems.extend(unseen.map(|path| {
                Problem::new(path, format!("this update removes {path}, which stored objects may use. {caveat}"), hint)
                    .advisory()
            }));
        }
        problems
    }

    fn interests(&self, _: &Catalog) -> Vec<Interest> {
        vec![Interest::new("apiextensions.k8s.io", "customresourcedefinitions").on(Operations::Update)]
    }
}

fn tally(object: &Json<'_>, before: &Node, after: &[&Node], usages: &mut BTreeMap<String, Usage>) {
    let lost = after.iter().flat_map(|after| only_in(before, after, object));
    for path in lost.map(|field| field.path.without_indexes().to_string()).collect::<BTreeSet<_>>() {
        if usages.len() < MAX_FIELDS || usages.contains_key(&path) {
            let usage = usages.entry(path).or_default();
            usage.objects += 1;
            if usage.examples.len() < MAX_EXAMPLES {
                let [namespace, name] = ["namespace", "name"].map(|key| object["metadata"][key].text());
                usage.examples.push(if namespace.is_empty() { name.to_owned() } else { format!("{namespace}/{name}") });
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::rules::testing::{World, widget, widget_crd};

    fn without(fields: &[&str]) -> Value {
        let mut crd = widget_crd();
        let properties = crd.pointer_mut("/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties").unwrap();
        properties.as_object_mut().unwrap().retain(|name, _| !fields.contains(&name.as_str()));
        crd
    }

    #[test]
    fn only_fields_that_somebody_set_are_reported() {
        let world = World::new("rules: {crd-drops-field: {mode: deny}}")
            .storing([widget("v1", json!({"region": "eu", "tier": "basic"}))]);
        assert_eq!(world.update(&widget_crd(), &without(&["region", "tier", "steps"])), ["deny spec.region"]);
        assert_eq!(world.update(&without(&["region"]), &widget_crd()), [""; 0]);
    }

    #[test]
    fn a_new_storage_version_drops_what_it_lacks() {
        let mut downgraded = widget_crd();
        downgraded["spec"]["versions"][0]["storage"] = json!(false);
        downgraded["spec"]["versions"][1]["storage"] = json!(true);
        let world = World::new("").storing([widget("v1", json!({"parts": [{"name": "a", "weight": 1}]}))]);
        assert_eq!(world.update(&widget_crd(), &downgraded), ["warn spec.parts[].weight"]);
        downgraded["spec"]["conversion"] = json!({"strategy": "Webhook"});
        assert_eq!(world.update(&widget_crd(), &downgraded), [""; 0]);
    }

    #[test]
    fn what_could_not_be_looked_at_is_never_denied() {
        assert_eq!(
            World::new("rules: {crd-drops-field: {mode: deny}}").update(&widget_crd(), &without(&["region"])),
            ["warn spec.region"]
        );
    }
}
