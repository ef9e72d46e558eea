//! Turns an OpenAPI or JSON schema into [`Node`]s.

use std::collections::{BTreeMap, HashMap};
use std::hash::{Hash, Hasher};
use std::sync::{Arc, LazyLock};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;

use super::list_keys::list_keys;
use super::marks::Title;
use super::marks::author_preserves;
use super::{Node, Shape};
use crate::json::Json;
use crate::object::Gvk;

const JOINT_RULES: [&str; 6] = ["x-kubernetes-validations", "allOf", "anyOf", "oneOf", "not", "maxProperties"];

/// The API server checks a resource's `metadata` as ObjectMeta, whatever the CRD says of it.
pub(super) static OBJECT_META: LazyLock<Arc<Node>> = LazyLock::new(compile_json_schema::<ObjectMeta>);

/// The schema of a Rust type.
pub fn compile_json_schema<T: JsonSchema>() -> Arc<Node> {
    let generator = SchemaSettings::default().with(|settings| settings.inline_subschemas = true).into_generator();
    Compiler::new(Dialect::RustType).field(&Json::from(generator.into_root_schema_for::<T>().as_value()))
}

/// The Rust type that a schema from `schemars` refers to.
pub(super) fn type_named_by<'a>(schema: &'a Json<'_>) -> Option<&'a str> {
    schema["$ref"].as_str()?.strip_prefix("#/$defs/")
}

/// The schemas of one built-in API version's kinds, by kind.
pub type Kinds = HashMap<String, Arc<Node>>;

/// Compiles what a cluster serves at `/openapi/v3/apis/GROUP/VERSION`.
pub fn compile_openapi(document: &Json<'_>, group: &str, version: &str) -> Kinds {
    let definitions = &document["components"]["schemas"];
    let mut compiler = Compiler::new(Dialect::OpenApi(definitions));
    let mut kinds = Kinds::new();
    for definition in definitions.members() {
        for named in definition.value["x-kubernetes-group-version-kind"].items() {
            let gvk =
                Gvk { group: named["group"].text(), version: named["version"].text(), kind: named["kind"].text() };
            if (gvk.group, gvk.version) == (group, version) {
                kinds.insert(gvk.kind.to_owned(), compiler.definition(definitions, &definition.key));
            }
        }
    }
    kinds
}

/// Where a schema comes from, which decides what its keywords mean.
#[derive(Clone, Copy)]
pub(super) enum Dialect<'a> {
    Crd,
    /// The schema that `schemars` generates for a Rust type.
    RustType,
    /// A built-in kind, with the definitions that its `$ref`s name.
    OpenApi(&'a Json<'a>),
}

pub(super) struct Compiler<'a> {
    dialect: Dialect<'a>,
    definitions: HashMap<String, Arc<Node>>,
    /// Equal nodes are shared. Versions of a CRD are mostly alike, and each repeats its selectors
    /// and Secret references many times.
    seen: foldhash::HashSet<Shared>,
}

impl<'a> Compiler<'a> {
    pub fn new(dialect: Dialect<'a>) -> Self {
        Self { dialect, definitions: HashMap::new(), seen: foldhash::HashSet::default() }
    }

    pub fn resource(&mut self, schema: &Json<'_>) -> Arc<Node> {
        self.node(schema, true, false)
    }

    pub fn field(&mut self, schema: &Json<'_>) -> Arc<Node> {
        self.node(schema, false, false)
    }

    /// Compiles a Rust type, to which later schemas may then refer.
    pub fn define(&mut self, name: &str, schema: &Json<'_>) -> Arc<Node> {
        let node = self.field(schema);
        self.definitions.insert(name.to_owned(), node.clone());
        node
    }

    pub fn defined(&self, name: &str) -> Option<Arc<Node>> {
        self.definitions.get(name).cloned()
    }

    fn node(&mut self, schema: &Json<'_>, is_root: bool, in_preserving_list: bool) -> Arc<Node> {
        // A reference stands alone, or in an `allOf` beside a description.
        if let Dialect::OpenApi(definitions) = self.dialect
            && let Some(reference) = schema["allOf"].items().first().unwrap_or(schema)["$ref"].as_str()
        {
            return self.definition(definitions, reference.trim_start_matches("#/components/schemas/"));
        }
        if let Dialect::RustType = self.dialect
            && let Some(defined) = type_named_by(schema).and_then(|name| self.defined(name))
        {
            return defined;
        }
        let is_crd = matches!(self.dialect, Dialect::Crd);
        let mut fields = BTreeMap::new();
        for property in schema["properties"].members() {
            let node = self.node(&property.value, false, false);
            fields.insert(&*property.key, self.completed(&property.key, node));
        }
        if is_root || schema["x-kubernetes-embedded-resource"].is_true() {
            let string = self.share(Node { shape: Shape::String, ..Node::default() });
            fields.extend([("apiVersion", string.clone()), ("kind", string), ("metadata", OBJECT_META.clone())]);
        }
        let values = match &schema["additionalProperties"] {
            values @ (Json::Object(_) | Json::Raw(_)) => Some(self.node(values, false, false)),
            // The API server keeps such keys, yet prunes the keys of objects below them.
            Json::Bool(_) if is_crd => Some(self.share(Node::default())),
            _ => None,
        };
        let keeps_unknown = if is_crd {
            in_preserving_list || !schema.is_object() || author_preserves(schema)
        } else {
            let declares_nothing =
                fields.is_empty() && schema["items"].is_null() && schema["additionalProperties"].is_null();
            declares_nothing || schema["x-kubernetes-preserve-unknown-fields"].is_true()
        };
        let title = Title::of(schema);
        let node = Node {
            shape: shape(schema),
            fields: fields.into_iter().map(|(name, node)| (name.into(), node)).collect(),
            values,
            items: schema.get("items").map(|items| self.node(items, false, keeps_unknown)),
            keeps_unknown,
            is_kept_field: title.is_kept_field,
            keeps_keys_for_us: title.has_kept_keys,
            is_atomic_map: schema["x-kubernetes-map-type"].text() == "atomic",
            is_immutable: schema["x-kubernetes-validations"].items().iter().any(|it| forbids_change(it["rule"].text())),
            max_fields: match &schema["maxProperties"] {
                Json::Number(limit) => limit.as_u64().and_then(|limit| limit.try_into().ok()),
                _ => None,
            },
            is_nullable: schema["nullable"].is_true(),
            is_enum: schema.get("enum").is_some(),
            checks_fields_together: is_crd && JOINT_RULES.iter().any(|keyword| schema.get(keyword).is_some()),
            list_keys: schema["x-kubernetes-list-map-keys"].items().iter().map(|key| key.text().into()).collect(),
            default: (!schema["default"].is_null()).then(|| schema["default"].to_string().into()),
        };
        self.share(node)
    }

    fn definition(&mut self, definitions: &Json<'_>, name: &str) -> Arc<Node> {
        if let Some(known) = self.defined(name) {
            return known;
        }
        // Where a definition refers to itself, as a CRD's schema does, the inner value may be anything.
        self.definitions.insert(name.to_owned(), Arc::new(Node::free_form()));
        self.define(name, &definitions[name])
    }

    /// Adds what `k8s-openapi`'s types leave out: the keys of a list, and the default of `protocol`. No other list key
    /// has a default.
    fn completed(&mut self, name: &str, node: Arc<Node>) -> Arc<Node> {
        if !matches!(self.dialect, Dialect::RustType) {
            return node;
        }
        match list_keys(name, node.item()) {
            [] if name == "protocol" => self.share(Node { default: Some(r#""TCP""#.into()), ..Node::clone(&node) }),
            [] => node,
            keys => self.share(Node { list_keys: keys.iter().map(|&key| key.into()).collect(), ..Node::clone(&node) }),
        }
    }

    fn share(&mut self, node: Node) -> Arc<Node> {
        let node = Shared(Arc::new(node));
        if let Some(shared) = self.seen.get(&node) {
            return shared.0.clone();
        }
        self.seen.insert(node.clone());
        node.0
    }
}

/// A node whose children are shared already. Equal children have the same address, so the hash need not descend.
#[derive(Clone, PartialEq, Eq)]
struct Shared(Arc<Node>);

impl Hash for Shared {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let Node { shape, fields, values, items, default, list_keys, max_fields, .. } = &*self.0;
        fields.iter().for_each(|(name, field)| (name, Arc::as_ptr(field)).hash(state));
        [values, items].map(|child| child.as_ref().map(Arc::as_ptr)).hash(state);
        (shape, default, list_keys, max_fields).hash(state);
    }
}

/// Whether a CEL rule demands that the whole value stays as it is.
fn forbids_change(rule: &str) -> bool {
    ["self==oldSelf", "oldSelf==self"].contains(&&*rule.split_whitespace().collect::<String>())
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
