//! Predicts a client-side apply: kubectl's, Argo CD's by default, and Helm 3's.

use serde_json::{Map, Value};

use super::partners::Matcher;
use crate::json::Json;
use crate::schema::Node;

/// In these fields, an apply keeps only the keys that the manifest gives, since their keys are mutually exclusive.
const RETAINING_KEYS: [&str; 3] = ["strategy", "volumes", "resourceClaims"];

/// The JSON merge patch that has the same effect on the live object as applying `new` after `old`. Lists are merged by
/// their keys only for a built-in kind.
pub fn client_side_patch(schema: &Node, is_built_in: bool, [old, new, live]: [&Json<'_>; 3]) -> Value {
    Merge { is_built_in, matcher: Matcher::default() }.patch(schema, "", [old, new, live])
}

struct Merge {
    is_built_in: bool,
    matcher: Matcher,
}

impl Merge {
    fn patch(&mut self, schema: &Node, key: &str, [old, new, live]: [&Json<'_>; 3]) -> Value {
        match new {
            Json::Object(members) => {
                let removable =
                    if self.is_built_in && RETAINING_KEYS.contains(&key) && !new.is_empty() { live } else { old };
                let mut patch: Map<_, _> =
                    removable.members().iter().map(|it| (it.key.to_string(), Value::Null)).collect();
                for member in members {
                    let (key, sides) = (&*member.key, [&old[&member.key], &member.value, &live[&member.key]]);
                    patch.insert(key.into(), schema.child(key).map_or(Value::Null, |it| self.patch(it, key, sides)));
                }
                patch.into()
            }
            Json::Array(_) if self.is_built_in && !schema.list_keys.is_empty() => {
                self.list(schema, key, [old, new, live])
            }
            _ => new.to_value().unwrap_or_default(),
        }
    }

    /// The manifest's items, each merged with the matching live item. The items that other writers have added come
    /// last.
    fn list(&mut self, schema: &Node, key: &str, sides: [&Json<'_>; 3]) -> Value {
        let [old, new, live] = sides.map(Json::items);
        let mut partners = |of, among| self.matcher.partners(schema, of, among).unwrap_or_default();
        let (new_in_old, new_in_live, old_in_live) = (partners(new, old), partners(new, live), partners(old, live));
        let mut items = Vec::new();
        for (index, item) in new.iter().enumerate() {
            let [old, live] = [(old, &new_in_old), (live, &new_in_live)].map(|(items, partners)| {
                partners.get(index).and_then(|partner| items.get((*partner)?)).unwrap_or(&Json::Null)
            });
            let mut merged = live.to_value().unwrap_or_default();
            json_patch::merge(&mut merged, &self.patch(schema.item(), key, [old, item, live]));
            items.push(merged);
        }
        let is_foreign = |index| !new_in_live.contains(&Some(index)) && !old_in_live.contains(&Some(index));
        items.extend(
            live.iter().enumerate().filter(|(index, _)| is_foreign(*index)).filter_map(|(_, it)| it.to_value()),
        );
        items.into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::manifest::yaml;
    use crate::schema::builtin;

    #[test]
    fn what_has_left_the_manifest_goes_and_what_others_have_set_stays() {
        let schema =
            builtin::find_kind("apps", "Deployment").unwrap().schema().at(&crate::json::Path::of(&["spec"])).unwrap();
        let pod = |containers: &str| format!("template: {{spec: {{containers: {containers}}}}}");
        for sides in [
            ["paused: true", "minReadySeconds: 1", "{paused: true, replicas: 3}", "{minReadySeconds: 1, replicas: 3}"]
                .map(String::from),
            ["{}", "strategy: {type: Recreate}", "strategy: {rollingUpdate: {}}", "strategy: {type: Recreate}"]
                .map(String::from),
            [
                "[{name: a, env: [{name: E, value: v}]}, {name: gone}]",
                "[{name: a, env: [{name: E, valueFrom: {}}]}]",
                "[{name: a, tty: true, env: [{name: E, value: v}]}, {name: gone}, {name: injected}]",
                "[{name: a, tty: true, env: [{name: E, valueFrom: {}}]}, {name: injected}]",
            ]
            .map(pod),
        ] {
            let [old, new, live, expected] = sides.each_ref().map(|text| yaml(text));
            let mut stored = live.to_value().unwrap();
            json_patch::merge(&mut stored, &client_side_patch(schema, true, [&old, &new, &live]));
            assert_eq!(stored, expected.to_value().unwrap());
        }
    }
}
