//! Opens a CRD's schema, so that the API server passes unknown fields on to webhooks, and closes
//! it again.
//!
//! Each node that we open is marked in its own `title`. An annotation could not do this job: a
//! patch may replace `spec.versions` and leave a stale annotation behind.

use json_patch::PatchOperation;

use crate::json::{Json, Path, Step, patch};

const PRESERVE: &str = "x-kubernetes-preserve-unknown-fields";
/// Alone, or followed by `: ` and the author's title.
const MARK: &str = "prunesafe.dev/open";

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct State {
    /// Some node was opened by us.
    pub opened: bool,
    /// Some node could be opened and is not.
    pub prunes: bool,
}

pub(super) fn state(crd: &Json<'_>) -> State {
    let mut state = State::default();
    each_object_node(crd, |_, node| {
        state.opened |= is_marked(node);
        state.prunes |= !node[PRESERVE].is_true();
    });
    state
}

pub(super) fn author_preserves(node: &Json<'_>) -> bool {
    node[PRESERVE].is_true() && !is_marked(node)
}

/// Empty if the CRD is open already.
pub fn open(crd: &Json<'_>) -> Vec<PatchOperation> {
    let mut operations = Vec::new();
    each_object_node(crd, |path, node| {
        if node[PRESERVE].is_true() {
            return;
        }
        operations.push(patch::add(&path.key(PRESERVE), true));
        if !is_marked(node) {
            let title = node["title"].as_str().map_or_else(|| MARK.to_owned(), |title| format!("{MARK}: {title}"));
            operations.push(patch::add(&path.key("title"), title));
        }
    });
    operations
}

/// Gives back the schema exactly as its author wrote it.
pub fn close(crd: &Json<'_>) -> Vec<PatchOperation> {
    let mut operations = Vec::new();
    each_object_node(crd, |path, node| {
        let Some(rest) = node["title"].text().strip_prefix(MARK) else { return };
        if node.get(PRESERVE).is_some() {
            operations.push(patch::remove(&path.key(PRESERVE)));
        }
        operations.push(match rest.strip_prefix(": ") {
            Some(title) => patch::replace(&path.key("title"), title),
            None => patch::remove(&path.key("title")),
        });
    });
    operations
}

fn is_marked(node: &Json<'_>) -> bool {
    node["title"].text().starts_with(MARK)
}

/// Visits the nodes at which the API server accepts the preserve flag.
fn each_object_node<'a>(crd: &'a Json<'a>, mut visit: impl FnMut(&Path<'a>, &'a Json<'a>)) {
    for (index, version) in crd["spec"]["versions"].items().iter().enumerate() {
        let mut path = Path::of(&["spec", "versions"]).index(index).key("schema").key("openAPIV3Schema");
        descend(&version["schema"]["openAPIV3Schema"], true, &mut path, &mut visit);
    }
}

fn descend<'a>(
    node: &'a Json<'a>,
    is_root: bool,
    path: &mut Path<'a>,
    visit: &mut impl FnMut(&Path<'a>, &'a Json<'a>),
) {
    if node["type"].text() == "object" && node["additionalProperties"].is_null() {
        visit(path, node);
    }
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
    use crate::schema::Crd;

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
        assert_eq!(opened.matches(MARK).count(), 4, "the root, titled, the map's values and the list's items");
        let opened = Json::parse(&opened).unwrap();

        assert_eq!(open(&opened), []);
        assert_eq!(state(&opened), State { opened: true, prunes: false });
        assert_eq!(Crd::compile(&opened).unwrap().storage().schema, Crd::compile(&original).unwrap().storage().schema);
        assert_eq!(patched(&opened, &close(&opened)), original.to_value().unwrap());
    }
}
