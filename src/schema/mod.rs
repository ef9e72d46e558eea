//! What the API server keeps and what it prunes: compiled schemas, the pruning walk, and hints.
//! Nothing here does I/O.

pub mod builtin;
mod catalog;
mod compile;
mod crd;
mod diff;
pub mod hint;
pub mod intercept;
pub mod kept;
mod lazy;
mod list_keys;
mod marks;
mod obstacles;
mod owners;
mod prune;
mod stored;
mod tables;
pub mod values;
pub mod versions;

use std::sync::{Arc, LazyLock};

pub use catalog::Catalog;
pub use compile::{Kinds, compile_json_schema, compile_openapi};
pub use crd::{Crd, Detail, InvalidCrd, Version};
pub use diff::dropped_by;
pub use obstacles::Obstacles;
pub use owners::move_to_complete_version;
pub use prune::{Unknown, may_be_cut_short, only_in, unknown_fields, unknown_fields_where, walk};
pub use stored::{RepeatedItem, pruned, repeated_items};

use crate::json::{Json, Path, Step, find_by_key};

/// One node of a schema, with only what pruning and hints need.
#[derive(Debug, Default, Clone, PartialEq, Eq)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent keywords")]
pub struct Node {
    pub shape: Shape,
    /// Sorted by name.
    fields: Box<[(Box<str>, Arc<Node>)]>,
    /// `additionalProperties`.
    values: Option<Arc<Node>>,
    items: Option<Arc<Node>>,
    pub keeps_unknown: bool,
    /// The CRD's author has dropped this field, and we have [`kept`] it.
    is_kept_field: bool,
    /// The node keeps unknown fields only because we have [`kept`] its keys.
    keeps_keys_for_us: bool,
    /// `x-kubernetes-map-type: atomic`.
    is_atomic_map: bool,
    /// A CEL rule forbids any change to it.
    is_immutable: bool,
    /// `maxProperties`.
    max_fields: Option<u32>,
    is_nullable: bool,
    /// Its values are from a fixed set.
    pub is_enum: bool,
    /// A CEL rule, or a keyword such as `oneOf`, checks its fields together.
    pub checks_fields_together: bool,
    /// `x-kubernetes-list-map-keys`.
    pub list_keys: Box<[Box<str>]>,
    /// The default value, as compact JSON.
    default: Option<Box<str>>,
}

/// The type that a schema asks for.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Shape {
    #[default]
    Any,
    Object,
    List,
    String,
    Number,
    Bool,
}

/// The schema of every object's `metadata`.
pub fn object_meta() -> &'static Node {
    &compile::OBJECT_META
}

static KEEPS_ALL: LazyLock<Node> = LazyLock::new(Node::free_form);
static KEEPS_NO_KEY: LazyLock<Node> = LazyLock::new(Node::default);

impl Node {
    /// A schema that prunes nothing.
    pub fn free_form() -> Self {
        Self { keeps_unknown: true, is_nullable: true, ..Self::default() }
    }

    /// Whether nothing at or below this node is ever pruned.
    pub fn is_free_form(&self) -> bool {
        self.keeps_unknown && self.fields.is_empty() && self.values.is_none() && self.items.is_none()
    }

    pub fn fields(&self) -> impl Iterator<Item = (&str, &Node)> {
        self.fields.iter().map(|(name, node)| (&**name, &**node))
    }

    /// The field that the schema declares by this name.
    pub fn field(&self, key: &str) -> Option<&Node> {
        find_by_key(&self.fields, key, |(name, _)| name).map(|(_, node)| &**node)
    }

    /// The schema of the value at this key, or `None` if the key is pruned.
    pub fn child(&self, key: &str) -> Option<&Node> {
        self.field(key).or_else(|| self.undeclared_child())
    }

    fn undeclared_child(&self) -> Option<&Node> {
        self.values.as_deref().or_else(|| self.keeps_unknown.then(|| &*KEEPS_ALL))
    }

    pub fn item(&self) -> &Node {
        self.items.as_deref().unwrap_or_else(|| if self.keeps_unknown { &KEEPS_ALL } else { &KEEPS_NO_KEY })
    }

    /// The schema of the value at this path, or `None` if it is pruned.
    pub fn at(&self, path: &[Step<'_>]) -> Option<&Node> {
        path.iter().try_fold(self, |node, step| match step {
            Step::Key(key) => node.child(key),
            Step::Index(_) | Step::Each => Some(node.item()),
        })
    }

    /// Whether the schema names the field at this path, as opposed to keeping any key there.
    pub fn declares(&self, path: &[Step<'_>]) -> bool {
        let Some((Step::Key(key), parent)) = path.split_last() else { return false };
        self.at(parent).is_some_and(|parent| parent.field(key).is_some())
    }

    /// The outermost list without keys that the path leads through. Such a list is applied and owned as a whole.
    pub fn list_without_keys_around<'a>(&self, path: &[Step<'a>]) -> Option<Path<'a>> {
        let items = path.iter().enumerate().filter(|(_, step)| matches!(step, Step::Index(_) | Step::Each));
        let mut lists = items.filter_map(|(depth, _)| path.get(..depth));
        lists.find(|list| self.at(list).is_some_and(|it| it.list_keys.is_empty())).map(Path::from)
    }

    /// The outermost ancestor of the path that `managedFields` lists only as a whole: a list without keys, or an atomic
    /// map.
    pub fn atomic_value_around<'a>(&self, path: &[Step<'a>]) -> Option<Path<'a>> {
        let is_atomic = |(depth, step): &(usize, &Step<'a>)| {
            path.get(..*depth).and_then(|parent| self.at(parent)).is_some_and(|parent| match step {
                Step::Key(_) => parent.is_atomic_map,
                Step::Index(_) | Step::Each => parent.list_keys.is_empty(),
            })
        };
        path.iter().enumerate().find(is_atomic).and_then(|(depth, _)| path.get(..depth)).map(Path::from)
    }

    /// The path of an unknown field as the API server's strict decoder spells it. The decoder puts map keys in
    /// brackets, but only in a path that leads to an embedded resource's `metadata`.
    pub fn spell(&self, path: &Path<'_>) -> String {
        let nodes = || (0..path.len()).filter_map(|depth| self.at(path.get(..depth)?));
        if !path.contains(&Step::Key("metadata")) || !nodes().any(|node| std::ptr::eq(node, object_meta())) {
            return path.verbatim();
        }
        let spell = |(step, parent): (&Step<'_>, &Node)| match step {
            Step::Key(key) if parent.values.is_some() => format!("[{key}]"),
            Step::Key(key) => format!(".{key}"),
            index => Path::from(&[*index][..]).to_string(),
        };
        path.iter().zip(nodes()).map(spell).collect::<String>().trim_start_matches('.').to_owned()
    }

    fn has_shape_of(&self, value: &Json<'_>) -> bool {
        let shape = match value {
            Json::Null | Json::Raw(_) => return true,
            Json::Object(_) => Shape::Object,
            Json::Array(_) => Shape::List,
            Json::String(_) => Shape::String,
            Json::Number(_) => Shape::Number,
            Json::Bool(_) => Shape::Bool,
        };
        [shape, Shape::Any].contains(&self.shape)
    }

    /// The values of an item's keys in this list, as JSON. `None` if the list has no keys, or if the item lacks a key
    /// that has no default.
    pub fn identity_of(&self, item: &Json<'_>) -> Option<Vec<String>> {
        let value = |key: &str| match &item[key] {
            Json::Null => self.item().field(key)?.default.as_deref().map(String::from),
            value => Some(value.to_string()),
        };
        if self.list_keys.is_empty() { None } else { self.list_keys.iter().map(|key| value(key)).collect() }
    }

    /// Whether this list has keys, and the arrived item has the same keys as the written item. An omitted key counts as
    /// its default.
    pub fn has_kept_keys(&self, written: &Json<'_>, arrived: &Json<'_>) -> bool {
        let is_kept = |key: &str| match &written[key] {
            Json::Null => self.item().field(key).is_some_and(|field| field.defaults_to(&arrived[key])),
            value => *value == arrived[key],
        };
        !self.list_keys.is_empty() && self.list_keys.iter().all(|key| is_kept(key))
    }

    /// Whether the API server would fill in exactly this value if the field were absent.
    pub fn defaults_to(&self, value: &Json<'_>) -> bool {
        let Some(Ok(default)) = self.default.as_deref().map(Json::parse) else { return false };
        if default == *value {
            return true;
        }
        // Defaults cascade: `{}` is filled in turn with the defaults of its fields.
        value.is_object()
            && default.members().iter().all(|member| value.get(&member.key).is_some())
            && value.members().iter().all(|member| match default.get(&member.key) {
                Some(expected) => *expected == member.value,
                None => self.field(&member.key).is_some_and(|field| field.defaults_to(&member.value)),
            })
    }
}

#[cfg(test)]
pub fn schema(yaml: &str) -> Arc<Node> {
    compile::Compiler::new(compile::Dialect::Crd).resource(&crate::manifest::yaml(yaml))
}
