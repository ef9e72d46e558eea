//! The marks that prunesafe leaves on the schema nodes that it has changed in a CRD.
//!
//! Each node is marked in its own `title`. An annotation could not do this job: a patch may replace `spec.versions` and
//! leave a stale annotation behind.

use json_patch::PatchOperation;

use crate::json::{Json, Path, patch};

pub const PRESERVE: &str = "x-kubernetes-preserve-unknown-fields";
const OPEN: &str = "prunesafe.dev/open";
const KEPT_FIELD: &str = "prunesafe.dev/kept";
const KEPT_KEYS: &str = "prunesafe.dev/kept-keys";
const SEPARATOR: &str = ": ";

/// A node's title: our marks, and then the author's title.
#[derive(Clone, Copy)]
pub struct Title<'a> {
    /// The node preserves unknown fields for [interception](super::intercept).
    pub is_open: bool,
    /// The author has dropped this field, and we have [kept](super::kept) it.
    pub is_kept_field: bool,
    /// The author has stopped allowing arbitrary keys here, and we still allow them.
    pub has_kept_keys: bool,
    authors: Option<&'a str>,
}

impl<'a> Title<'a> {
    pub fn of(node: &'a Json<'_>) -> Self {
        let mut authors = node["title"].as_str();
        let [is_open, is_kept_field, has_kept_keys] = [OPEN, KEPT_FIELD, KEPT_KEYS].map(|mark| {
            let Some(rest) = authors.and_then(|title| title.strip_prefix(mark)) else { return false };
            let is_marked = rest.is_empty() || rest.starts_with(SEPARATOR);
            if is_marked {
                authors = rest.strip_prefix(SEPARATOR);
            }
            is_marked
        });
        Self { is_open, is_kept_field, has_kept_keys, authors }
    }

    /// `None` if the node is to have no title.
    pub fn text(self) -> Option<String> {
        let marks = [(self.is_open, OPEN), (self.is_kept_field, KEPT_FIELD), (self.has_kept_keys, KEPT_KEYS)];
        let marks = marks.into_iter().filter_map(|(is_set, mark)| is_set.then_some(mark));
        let parts: Vec<_> = marks.chain(self.authors).collect();
        (!parts.is_empty()).then(|| parts.join(SEPARATOR))
    }

    /// The operation that gives the node at this path this title.
    pub fn patch(self, node: &Path<'_>) -> PatchOperation {
        let path = node.key("title");
        self.text().map_or_else(|| patch::remove(&path), |text| patch::add(&path, text))
    }
}

/// Each of a CRD's versions: its name, the place of its schema in the CRD, and that schema.
pub fn schema_roots<'a>(crd: &'a Json<'a>) -> impl Iterator<Item = (&'a str, Path<'a>, &'a Json<'a>)> {
    crd["spec"]["versions"].items().iter().enumerate().map(|(index, version)| {
        let place = Path::of(&["spec", "versions"]).index(index).key("schema").key("openAPIV3Schema");
        (version["name"].text(), place, &version["schema"]["openAPIV3Schema"])
    })
}

/// Whether the node keeps unknown fields because its author said so, and not because we have opened it.
pub(super) fn author_preserves(node: &Json<'_>) -> bool {
    node[PRESERVE].is_true() && !Title::of(node).is_open
}
