//! Works out what the author of an unknown field meant. A wrong hint is worse than none, so each
//! guess gives up when it is not clearly the best.

mod level;
mod patches;
mod spelling;
#[cfg(test)]
mod tests;

use std::cell::{Cell, OnceCell};
use std::collections::HashSet;

use json_patch::PatchOperation;

use super::{Crd, Node, Shape, Unknown, Version, object_meta, unknown_fields_where};
use crate::json::{Json, Path, Step, patch};
use crate::object::Gvk;
use level::Reach;

pub use level::is_common;
pub use patches::make_compatible;
pub use spelling::{closest, is_same_word, words};

/// The limit on far searches. Each may walk the whole schema, and a manifest may have thousands of unknown fields.
const MAX_FAR_SEARCHES: usize = 100;

/// What to do about an unknown field.
#[derive(Debug, Default)]
pub struct Hint {
    pub text: String,
    /// Applies to the manifest and holds none of its values. Empty unless the fix is mechanical.
    pub patch: Vec<PatchOperation>,
}

impl From<String> for Hint {
    fn from(text: String) -> Self {
        Self { text, patch: Vec::new() }
    }
}

/// Gives hints for the unknown fields of one manifest.
pub struct Advisor<'a> {
    manifest: &'a Json<'a>,
    schema: &'a Node,
    crd: Option<&'a Crd>,
    /// For each served version, a field of this manifest that switching to it would lose.
    lost_fields: OnceCell<Vec<Option<Path<'a>>>>,
    /// The name of every field anywhere in the schema.
    names: OnceCell<HashSet<&'a str>>,
    far_searches: Cell<usize>,
}

impl<'a> Advisor<'a> {
    pub fn new(manifest: &'a Json<'a>, schema: &'a Node, crd: Option<&'a Crd>) -> Self {
        Self { manifest, schema, crd, lost_fields: OnceCell::new(), names: OnceCell::new(), far_searches: Cell::new(0) }
    }

    pub fn hint(&self, unknown: &Unknown<'a>) -> Option<Hint> {
        let (Step::Key(key), parent_path) = unknown.path.split_last()? else { return None };
        let (Self { manifest, schema, .. }, Unknown { path, value }) = (self, unknown);
        let (siblings, parent) = (manifest.at(parent_path)?, schema.at(parent_path)?);
        let field = Field { manifest, schema, key, path, value, siblings, parent };
        let hint = self
            .other_version(&field)
            .or_else(|| spelling::hint(&field))
            .or_else(|| self.crd.and_then(|_| crd_at_fault(&field)))
            .or_else(|| level::hint(&field, Reach::Near))
            .or_else(|| misplaced_label(&field))
            .or_else(|| self.unusable_version(&field))
            .or_else(|| self.far_place(&field))?;
        Some(spelling::switched_off(&field, &hint).unwrap_or(hint))
    }

    /// The hint for a field that another version has, when switching to that version would not keep the field.
    fn unusable_version(&self, field: &Field<'_>) -> Option<Hint> {
        let crd = self.crd?;
        let age = |name: &str| kube::core::Version::parse(name).generation();
        let declaring = crd.versions().filter(|version| version.schema.declares(field.path));
        let other = &declaring.max_by_key(|version| age(&version.name))?.name;
        let own = Gvk::of(self.manifest).version;
        Some(Hint::from(if age(other) < age(own) {
            format!(
                "Only the older {other} has the field. Look for the field's replacement in {own}, or remove the field."
            )
        } else {
            format!(
                "The field exists in {other}, but this CRD does not serve that version or would not store the field."
            )
        }))
    }

    fn far_place(&self, field: &Field<'_>) -> Option<Hint> {
        let names = self.names.get_or_init(|| {
            let mut names = HashSet::new();
            collect_names(self.schema, &mut HashSet::new(), &mut names);
            names
        });
        if !names.contains(field.key) || self.far_searches.replace(self.far_searches.get() + 1) >= MAX_FAR_SEARCHES {
            return None;
        }
        level::hint(field, Reach::Far)
    }

    fn other_version(&self, field: &Field<'_>) -> Option<Hint> {
        let crd = self.crd?;
        if !crd.converts && crd.storage().schema.at(field.path).is_none() {
            return None;
        }
        // Require a declared field. A version that is only free-form at this path would accept any typo.
        let mut candidates = crd.served().enumerate().filter(|(_, it)| it.schema.declares(field.path)).peekable();
        candidates.peek()?;
        let lost_fields =
            self.lost_fields.get_or_init(|| crd.served().map(|version| self.lost_field(version)).collect());
        let (version, lost_field) = candidates
            .filter_map(|(index, version)| Some((version, lost_fields.get(index)?)))
            .min_by_key(|(_, lost_field)| lost_field.is_some())?;
        let (name, api_version) = (&version.name, &*version.api_version);
        Some(match lost_field {
            // A schema catalog also has the schemas of versions that were removed long ago.
            None if crd.may_be_outdated => {
                format!("The field exists in {name}: if your CRD serves that version, set apiVersion to {api_version}.")
                    .into()
            }
            None => Hint {
                text: format!("The field exists in {name}: set apiVersion to {api_version}."),
                patch: vec![patch::replace(&Path::of(&["apiVersion"]), api_version)],
            },
            Some(lost) => format!(
                "The field exists in {api_version}, but that version lacks {lost}: use only the fields of one version."
            )
            .into(),
        })
    }

    fn lost_field(&self, version: &Version) -> Option<Path<'a>> {
        if std::ptr::eq(&raw const *version.schema, self.schema) {
            return None;
        }
        let lost = unknown_fields_where(&version.schema, self.manifest, |path, _| self.schema.at(path).is_some());
        lost.into_iter().next().map(|field| field.path)
    }
}

fn collect_names<'a>(node: &'a Node, seen: &mut HashSet<*const Node>, names: &mut HashSet<&'a str>) {
    if !seen.insert(node) {
        return;
    }
    for (name, field) in node.fields() {
        names.insert(name);
        collect_names(field, seen, names);
    }
    collect_names(node.item(), seen, names);
}

/// An unknown field and its surroundings.
struct Field<'a> {
    manifest: &'a Json<'a>,
    schema: &'a Node,
    key: &'a str,
    path: &'a Path<'a>,
    value: &'a Json<'a>,
    siblings: &'a Json<'a>,
    parent: &'a Node,
}

fn crd_at_fault(field: &Field<'_>) -> Option<Hint> {
    let parent = Path::from(field.path.parent());
    if parent.last() == Some(&Step::Key("metadata")) && object_meta().field(field.key).is_some() {
        if field.value.is_null() {
            let text = "The field is null, and was probably left behind by a generator: remove it.".into();
            return Some(Hint { text, patch: vec![patch::remove(field.path)] });
        }
        return Some(Hint::from(format!(
            "The CRD is at fault: it does not declare {} in {parent}. Upgrade the CRD, or ask its authors to generate it \
             with controller-gen's crd:generateEmbeddedObjectMeta=true.",
            field.key
        )));
    }
    (field.parent.shape == Shape::Object && field.parent.fields.is_empty()).then(|| {
        Hint::from(format!(
            "The CRD declares no fields in {parent}, so every field there is dropped. If that object should hold fields, the CRD is at fault. The CRD needs x-kubernetes-preserve-unknown-fields: true there."
        ))
    })
}

/// The hint for a stray key in `metadata` or in a label selector, which no CRD upgrade would make valid.
fn misplaced_label(field: &Field<'_>) -> Option<Hint> {
    let is_metadata = ["generateName", "ownerReferences"].iter().all(|name| field.parent.field(name).is_some());
    let is_selector = field.parent.fields().map(|(name, _)| name).eq(["matchExpressions", "matchLabels"]);
    let labels = Path::from(field.path.parent()).key(if is_metadata { "labels" } else { "matchLabels" });
    match field.value {
        Json::String(_) if is_metadata || is_selector => {
            Some(format!("If the key is a label, it belongs under {labels}.").into())
        }
        _ => is_metadata
            .then(|| String::from("metadata has no such field: remove the field, or check its indentation.").into()),
    }
}

/// Whether the value could be meant for this schema. The value may still contain other mistakes.
fn fits(value: &Json<'_>, schema: &Node) -> bool {
    schema.has_shape_of(value)
        && (value.members().is_empty() || value.members().iter().any(|member| schema.child(&member.key).is_some()))
        && value.items().first().is_none_or(|item| fits(item, schema.item()))
}
