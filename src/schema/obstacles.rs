//! What would make the API server refuse an update, if a patch added a field that the update's version lacks.
//!
//! The API server allows an invalid value if an update leaves the value unchanged. Kubernetes calls this ratcheting.
//! The old object in that comparison lacks the added field, so every ancestor of that field counts as changed.

use super::values::Demand;
use super::{Node, Version};
use crate::json::{Json, Path};

/// The obstacles to adding a field, for one update through one version.
pub struct Obstacles<'a> {
    schema: &'a Node,
    object: &'a Json<'a>,
    excused: Vec<Excused>,
}

/// A violation that the API server allows because of ratcheting.
struct Excused {
    /// The violation is allowed only while nothing changes below this JSON pointer.
    scope: String,
    reason: String,
}

impl<'a> Obstacles<'a> {
    pub fn of(version: &'a Version, old: &Json<'_>, object: &'a Json<'a>) -> Self {
        let mut excused = Vec::new();
        if let Some(rules) = &version.values {
            rules.check(object, |violation| {
                let is_missing = violation.demand == Demand::Required;
                let path = &violation.path;
                // Items without keys cannot be matched with the old ones, so their list is compared as a whole.
                let scope = version.schema.list_without_keys_around(path);
                let scope = scope.unwrap_or_else(|| if is_missing { path.parent().into() } else { path.clone() });
                // Record only unchanged values. The API server refuses a changed invalid value even without our patch.
                if old.at(&scope) == object.at(&scope) {
                    let name = &version.name;
                    let reason = if is_missing {
                        format!("{name} requires {path}, which the object lacks")
                    } else {
                        format!("{path} is not valid in {name}")
                    };
                    excused.push(Excused { scope: format!("{}/", scope.pointer()), reason });
                }
            });
        }
        Self { schema: &version.schema, object, excused }
    }

    /// Why no field may be added at this path, in words that follow "because".
    pub fn to_adding(&self, path: &Path<'_>) -> Option<String> {
        let pointer = path.pointer();
        if let Some(excused) = self.excused.iter().find(|it| pointer.as_str().starts_with(&it.scope)) {
            return Some(excused.reason.clone());
        }
        let mut around = (0..path.len()).filter_map(|depth| path.get(..depth));
        if let Some(immutable) = around.find(|it| self.schema.at(it).is_some_and(|node| node.is_immutable)) {
            return Some(format!("the CRD forbids any change to {}", Path::from(immutable)));
        }
        let (parent, limit) = (path.parent(), self.schema.at(path.parent())?.max_fields?);
        let is_full = self.object.at(parent)?.members().len() >= limit as usize;
        is_full.then(|| format!("the CRD allows no more fields in {}", Path::from(parent)))
    }
}
