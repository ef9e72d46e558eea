//! A CRD update that removes a field which stored objects use. From then on no read shows it, and
//! each object's next write erases it.

mod dropped;
mod upgrade;
mod usage;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Case, Descriptor, Interest, Mode, Operations, Problem, Rule};
use crate::schema::{Catalog, Crd, Detail};
use crate::text::counted;
use dropped::DroppedFields;
pub use upgrade::CrdUpgrade;

pub const RULE: Descriptor = Descriptor::new::<CrdDropsField>(
    "crd-drops-field",
    Mode::Warn,
    "A CRD update that removes a field which stored objects use",
);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct CrdDropsField {}

impl Rule for CrdDropsField {
    fn judge(&self, case: &Case<'_>) -> Vec<Problem> {
        let subject = case.subject;
        let Some(old) = subject.old() else { return Vec::new() };
        if !subject.gvk.is_crd() || old["spec"] == subject.object["spec"] {
            return Vec::new();
        }
        let [Ok(old), Ok(new)] = [old, subject.object].map(|crd| Crd::compile(crd, Detail::Fields)) else {
            return Vec::new();
        };
        let mut dropped = DroppedFields::between(&old, &new);
        if dropped.is_empty() {
            return Vec::new();
        }
        let mut seen = 0;
        let outcome = case.lookup.each_stored(&old, old.complete_view().unwrap_or(old.storage()), &mut |object| {
            seen += 1;
            dropped.look_for_them_in(object);
        });
        let caveat = outcome.err().map(|reason| {
            format!("The look was partial: it ended after {}, because {reason}.", counted(seen, "object"))
        });
        dropped.problems(caveat.as_deref())
    }

    fn interests(&self, _: &Catalog) -> Vec<Interest> {
        vec![Interest::new("apiextensions.k8s.io", "customresourcedefinitions").on(Operations::Update)]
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
