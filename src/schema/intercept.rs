//! Opens a CRD's schema, so that the API server passes unknown fields on to webhooks, and closes
//! it again.
//! Each node that we open gets a [mark](super::marks).

use json_patch::PatchOperation;

use super::compile::{Compiler, Dialect};
use super::marks::author_preserves;
use super::marks::{PRESERVE, Title, schema_roots};
use super::unknown_fields;
use crate::json::{Json, Path, Step, patch};
use crate::object::managed_fields;

/// Our own name as a field manager. A write to a CRD with this manager means that prunesafe is opening or closing the
/// CRD.
pub const FIELD_MANAGER: &str = "prunesafe";

/// How far we have opened a CRD's schema.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Openness {
    /// It is as its author wrote it.
    Closed,
    /// An upgrade has added nodes that are not open yet.
    Partial,
    Open,
    /// Its author already preserves unknown fields everywhere.
    NothingToOpen,
}

impl Openness {
    pub(super) fn of(crd: &Json<'_>) -> Self {
        let (mut has_open_node, mut has_closed_node) = (false, false);
        each_object_node(crd, |_, node| {
            has_open_node |= is_marked(node);
            has_closed_node |= !node[PRESERVE].is_true();
        });
        match (has_open_node, has_closed_node) {
            (false, true) => Self::Closed,
            (true, true) => Self::Partial,
            (true, false) => Self::Open,
            (false, false) => Self::NothingToOpen,
        }
    }

    pub fn has_open_nodes(self) -> bool {
        matches!(self, Self::Partial | Self::Open)
    }

    pub fn has_closed_nodes(self) -> bool {
        matches!(self, Self::Partial | Self::Closed)
    }
}

/// Whether a write of ours has made us one of the CRD's field managers.
pub fn is_managed_by_us(crd: &Json<'_>) -> bool {
    managed_fields::entries(crd).any(|entry| entry.manager() == FIELD_MANAGER)
}

/// The patch that opens a CRD. Empty if the CRD is open already.
pub fn open(crd: &Json<'_>) -> Vec<PatchOperation> {
    let mut operations = Vec::new();
    each_object_node(crd, |path, node| {
        if !node[PRESERVE].is_true() {
            let mut title = Title::of(node);
            title.is_open = true;
            operations.extend([patch::add(&path.key(PRESERVE), true), title.patch(path)]);
        }
    });
    operations
}

/// The patch for a CRD that somebody is writing in an intercepted group. A CRD that would be valid only while it is
/// open is closed instead, so that the API server refuses it as it would without interception.
pub fn open_if_valid(crd: &Json<'_>) -> Vec<PatchOperation> {
    let mut is_valid = invalid_defaults(crd).is_empty();
    each_object_node(crd, |_, node| is_valid &= author_preserves(node) || !needs_preserving(node));
    if is_valid { open(crd) } else { unmark(crd, |_| false) }
}

/// Gives back the schema as its author wrote it. If the API server would refuse that schema, the patch also makes the
/// smallest change that avoids the refusal.
pub fn close(crd: &Json<'_>) -> Vec<PatchOperation> {
    let mut operations = unmark(crd, needs_preserving);
    if !operations.is_empty() {
        operations.extend(invalid_defaults(crd).iter().map(patch::remove));
    }
    operations
}

fn unmark(crd: &Json<'_>, stays_preserving: fn(&Json<'_>) -> bool) -> Vec<PatchOperation> {
    let mut operations = Vec::new();
    each_object_node(crd, |path, node| {
        let mut title = Title::of(node);
        if !std::mem::take(&mut title.is_open) {
            return;
        }
        if node.get(PRESERVE).is_some() && !stays_preserving(node) {
            operations.push(patch::remove(&path.key(PRESERVE)));
        }
        operations.push(title.patch(path));
    });
    operations
}

/// The API server refuses an embedded resource that neither has properties nor preserves unknown fields.
fn needs_preserving(node: &Json<'_>) -> bool {
    node["x-kubernetes-embedded-resource"].is_true() && node["properties"].members().is_empty()
}

/// The paths of the unknown fields in the schema's defaults. The API server refuses such a default, unless the node is
/// open.
fn invalid_defaults<'a>(crd: &'a Json<'a>) -> Vec<Path<'a>> {
    let mut found = Vec::new();
    each_node(crd, &mut |path, node| {
        if node["default"].children().next().is_some() {
            let schema = Compiler::new(Dialect::Crd).field(node);
            let unknown = unknown_fields(&schema, &node["default"]);
            found.extend(unknown.iter().map(|field| path.key("default").join(&field.path)));
        }
    });
    found
}

fn is_marked(node: &Json<'_>) -> bool {
    Title::of(node).is_open
}

/// Visits the nodes at which the API server accepts the preserve flag.
fn each_object_node<'a>(crd: &'a Json<'a>, mut visit: impl FnMut(&Path<'a>, &'a Json<'a>)) {
    each_node(crd, &mut |path, node| {
        if node["type"].text() == "object" && node["additionalProperties"].is_null() {
            visit(path, node);
        }
    });
}

/// Visits every node of every version's schema, outside `metadata`.
fn each_node<'a>(crd: &'a Json<'a>, visit: &mut impl FnMut(&Path<'a>, &'a Json<'a>)) {
    for (_, mut path, root) in schema_roots(crd) {
        descend(root, true, &mut path, visit);
    }
}

fn descend<'a>(
    node: &'a Json<'a>,
    is_root: bool,
    path: &mut Path<'a>,
    visit: &mut impl FnMut(&Path<'a>, &'a Json<'a>),
) {
    visit(path, node);
    let is_resource = is_root || node["x-kubernetes-embedded-resource"].is_true();
    let depth = path.len();
    for property in node["properties"].members().iter().filter(|property| !is_resource || property.key != "metadata") {
        path.extend([Step::Key("properties"), Step::Key(&property.key)]);
        descend(&property.value, false, path, visit);
        path.truncate(depth);
    }
    for key in ["items", "additionalProperties"].into_iter().filter(|key| node[key].is_object()) {
        path.push(Step::Key(key));
        descend(&node[key], false, path, visit);
        path.truncate(depth);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::manifest::yaml;
    use crate::schema::{Crd, Detail};

    const CRD: &str = "
spec:
  group: example.com
  names: {kind: Widget, plural: widgets}
  versions:
    - name: v1
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            metadata: {type: object}
            titled: {type: object, title: Mine}
            free: {type: object, x-kubernetes-preserve-unknown-fields: true}
            map: {type: object, additionalProperties: {type: object}}
            list: {type: array, items: {type: object}}
";

    fn patched(crd: &Json<'_>, operations: &[PatchOperation]) -> Value {
        let mut value = crd.to_value().unwrap();
        json_patch::patch(&mut value, operations).unwrap();
        value
    }

    #[test]
    fn opening_is_idempotent_invisible_to_the_compiler_and_exactly_reversible() {
        let original = yaml(CRD);
        let opened = patched(&original, &open(&original)).to_string();
        assert_eq!(
            opened.matches("prunesafe.dev/open").count(),
            4,
            "the root, titled, the map's values and the list's items"
        );
        let opened = Json::parse(&opened).unwrap();

        assert_eq!(open(&opened), []);
        assert_eq!([&original, &opened].map(Openness::of), [Openness::Closed, Openness::Open]);
        let schema_of = |crd| Crd::compile(crd, Detail::Fields).unwrap().storage().schema.shared().clone();
        assert_eq!(schema_of(&opened), schema_of(&original));
        assert_eq!(patched(&opened, &close(&opened)), original.to_value().unwrap());
    }

    #[test]
    fn a_crd_that_is_valid_only_while_open_is_not_opened_and_is_made_valid_when_it_is_closed() {
        let embedded = "{type: object, x-kubernetes-embedded-resource: true";
        for (invalid, valid) in [
            (
                "{type: array, default: [{typo: 1}], items: {type: object}}",
                "{type: array, default: [{}], items: {type: object}}",
            ),
            (&format!("{embedded}}}"), &format!("{embedded}, {PRESERVE}: true}}")),
        ] {
            let [invalid, valid] = [invalid, valid].map(|node| format!("{CRD}            added: {node}\n"));
            let (invalid, valid) = (yaml(&invalid), yaml(&valid));
            assert_eq!(open_if_valid(&invalid), []);
            assert_eq!(open_if_valid(&valid), open(&valid));

            let opened = patched(&invalid, &open(&invalid)).to_string();
            let opened = Json::parse(&opened).unwrap();
            assert_eq!(patched(&opened, &open_if_valid(&opened)), invalid.to_value().unwrap());
            assert_eq!(patched(&opened, &close(&opened)), valid.to_value().unwrap());
        }
    }
}
