//! Turns an OpenAPI or JSON schema into [`Node`]s.

use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, LazyLock};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;

use super::{Node, Shape, intercept};
use crate::json::Json;

/// The API server checks a resource's `metadata` as ObjectMeta, whatever the CRD says of it.
pub(super) static OBJECT_META: LazyLock<Arc<Node>> = LazyLock::new(compile_json_schema::<ObjectMeta>);

/// The schema of a Rust type.
pub fn compile_json_schema<T: JsonSchema>() -> Arc<Node> {
    let generator = SchemaSettings::default().with(|settings| settings.inline_subschemas = true).into_generator();
    let text = generator.into_root_schema_for::<T>().to_value().to_string();
    let mut compiler = Compiler { is_crd: false, seen: HashSet::new() };
    compiler.node(&Json::parse(&text).unwrap_or_default(), false, false)
}

pub(super) struct Compiler {
    is_crd: bool,
    /// Equal nodes are shared. Versions of a CRD are mostly alike, and each repeats its selectors
    /// and Secret references many times.
    seen: HashSet<Arc<Node>>,
}

impl Compiler {
    pub fn for_crd() -> Self {
        Self { is_crd: true, seen: HashSet::new() }
    }

    pub fn resource(&mut self, schema: &Json<'_>) -> Arc<Node> {
        self.node(schema, true, false)
    }

    fn node(&mut self, schema: &Json<'_>, is_root: bool, in_preserving_list: bool) -> Arc<Node> {
        let mut fields = BTreeMap::new();
        for property in schema["properties"].members() {
            fields.insert(&*property.key, self.node(&property.value, false, false));
        }
        if is_root || schema["x-kubernetes-embedded-resource"].is_true() {
            let string = self.share(Node { shape: Shape::String, ..Node::default() });
            fields.extend([("apiVersion", string.clone()), ("kind", string), ("metadata", OBJECT_META.clone())]);
        }
        let values = match &schema["additionalProperties"] {
            values @ (Json::Object(_) | Json::Raw(_)) => Some(self.node(values, false, false)),
            // The API server keeps such keys, yet prunes the keys of objects below them.
            Json::Bool(_) if self.is_crd => Some(self.share(Node::default())),
            _ => None,
        };
        let keeps_unknown = if self.is_crd {
            in_preserving_list || !schema.is_object() || intercept::author_preserves(schema)
        } else {
            fields.is_empty()
                && values.is_none()
                && schema["items"].is_null()
                && schema["additionalProperties"].is_null()
        };
        let node = Node {
            shape: shape(schema),
            fields: fields.into_iter().map(|(name, node)| (name.into(), node)).collect(),
            values,
            items: schema.get("items").map(|items| self.node(items, false, keeps_unknown)),
            keeps_unknown,
            list_keys: schema["x-kubernetes-list-map-keys"].items().iter().map(|key| key.text().into()).collect(),
            default: schema.get("default").map(|default| default.to_string().into()),
        };
        self.share(node)
    }

    fn share(&mut self, node: Node) -> Arc<Node> {
        if let Some(shared) = self.seen.get(&node) {
            return shared.clone();
        }
        let node = Arc::new(node);
        self.seen.insert(node.clone());
        node
    }
}

fn shape(schema: &Json<'_>) -> Shape {
    match schema["type"].text() {
        "object" => Shape::Object,
        "array" => Shape::List,
        "string" => Shape::String,
        "integer" | "number" => Shape::Number,
        "boolean" => Shape::Bool,
        _ => Shape::Any,
    }
}
