//! The configuration file's keys. Their doc comments become the JSON Schema's descriptions.

use std::collections::BTreeMap;

use clap::ValueEnum;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::CheckOptions;
use crate::engine::{Exemption, Mode};
use crate::rules::RULES;

/// prunesafe's configuration. Every key is optional.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[schemars(title = "prunesafe configuration")]
pub struct File {
    /// A name for this cluster, which every audit record carries.
    pub cluster_name: Option<String>,
    /// An upper limit for the modes of all rules. A rule with its own mode ignores this limit.
    pub mode: Option<Mode>,
    /// Each rule's mode and options.
    #[schemars(schema_with = "rules_schema")]
    pub rules: BTreeMap<String, Map<String, Value>>,
    /// Globs of namespaces that are not checked. The default is kube-system.
    pub exempt_namespaces: Option<Vec<String>>,
    /// Findings to ignore.
    pub exemptions: Vec<Exemption>,
    /// Let an author accept a finding with `prunesafe.dev/accept`, so that it is only recorded.
    pub accept: Switch,
    /// Check the manifests of a Helm release before Helm applies them.
    pub helm: Switch,
    /// CRDs to open, so that unknown fields from every client reach the webhook.
    pub intercept: Intercept,
    /// How the API server calls the webhook.
    pub registration: Registration,
    /// The options of `prunesafe check`. The other commands skip them.
    pub check: CheckOptions,
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Switch {
    pub enabled: bool,
}

impl Default for Switch {
    fn default() -> Self {
        Self { enabled: true }
    }
}

#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Intercept {
    /// API groups, by their exact names.
    pub groups: Vec<String>,
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Registration {
    /// What happens to a write when the webhook does not answer. By default, a write fails only if it could erase stored
    /// data. Writes to intercepted groups always fail.
    pub failure_policy: Option<FailurePolicy>,
    /// How long the API server waits for each answer. By default, the calls for one write share 5 s.
    #[schemars(range(min = 1, max = 30))]
    pub timeout_seconds: Option<u8>,
    /// Match all API groups with a wildcard, so that a new CRD is covered at once. If false, name each installed kind.
    pub wildcard_rules: bool,
}

impl Default for Registration {
    fn default() -> Self {
        Self { failure_policy: None, timeout_seconds: None, wildcard_rules: true }
    }
}

/// In seconds. A write waits for `/mutate` and then for `/validate`, or else only for `/validate`.
pub struct Timeouts {
    pub mutate: u8,
    pub validate: u8,
    pub validate_alone: u8,
}

impl Registration {
    pub fn timeouts(&self) -> Timeouts {
        match self.timeout_seconds {
            Some(each) => Timeouts { mutate: each, validate: each, validate_alone: each },
            None => Timeouts { mutate: 2, validate: 3, validate_alone: 5 },
        }
    }
}

#[derive(Clone, Copy, PartialEq, Deserialize, Serialize, JsonSchema)]
pub enum FailurePolicy {
    Ignore,
    Fail,
}

fn rules_schema(generator: &mut SchemaGenerator) -> Schema {
    let rule_schema = |rule: &crate::engine::Descriptor| {
        let modes = Mode::value_variants().iter().rev().filter(|mode| rule.repairs || **mode != Mode::Patch);
        let names = modes.filter_map(Mode::to_possible_value).map(|mode| json!(mode.get_name()));
        let modes: Vec<_> = names.chain([json!(false)]).collect();
        let mut schema = (rule.options_schema)(generator);
        schema.insert("description".into(), rule.summary.into());
        if let Value::Object(properties) = schema.ensure_object().entry("properties").or_insert(json!({})) {
            properties.insert("mode".into(), json!({"description": "What to do with a finding.", "enum": modes}));
        }
        (rule.id.to_owned(), schema.to_value())
    };
    json_schema!({"type": "object", "additionalProperties": false, "properties": RULES.iter().map(rule_schema).collect::<Map<_, _>>()})
}
