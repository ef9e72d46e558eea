//! The ways in which a CRD update takes fields from the schemas that stored objects pass through.

use crate::json::{Path, Step};
use crate::schema::{Crd, Version, dropped_by};

/// How stored objects depend on a version. The later the variant, the more certain it is that dropping a field from the
/// version erases data.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// Objects may be written through this version. That erases nothing as long as `version-loss` knows the new schema.
    Served,
    /// Any object may still be stored in this version, and we cannot find out which objects are.
    EarlierStorage,
    Storage,
}

/// The fields that a version of the old CRD has, and that a version of the new CRD lacks.
pub struct Narrowing<'a> {
    pub before: &'a Version,
    pub after: &'a Version,
    pub role: Role,
    /// The version of the old CRD through which a list shows these fields, if there is one.
    pub view: Option<&'a Version>,
    pub patterns: Vec<Path<'a>>,
}

impl<'a> Narrowing<'a> {
    pub fn all_between(old: &'a Crd, new: &'a Crd) -> Vec<Self> {
        let mut all = Vec::new();
        for before in old.versions() {
            let role = match &before.name {
                name if *name == old.storage().name => Role::Storage,
                name if old.stored_versions.contains(name) => Role::EarlierStorage,
                _ if before.served && new.version(&before.name).is_some() && !old.converts && !new.converts => {
                    Role::Served
                }
                _ => continue,
            };
            // An object is read by the schema of the version that it is stored in. Unless a webhook converts it, its
            // next write goes through the schema of the new storage version.
            let meets_new_storage = !new.converts && (role == Role::Storage || old.converts);
            let is_met = |it: &&Version| it.name == before.name || meets_new_storage && it.name == new.storage().name;
            for after in new.versions().filter(is_met) {
                let mut patterns = dropped_by(&before.schema, &after.schema);
                patterns.retain(|pattern| role != Role::Served || old.stores(pattern));
                if !patterns.is_empty() {
                    all.push(Self { before, after, role, view: view_of(old, before, role), patterns });
                }
            }
        }
        all
    }

    /// The index of the pattern that stands for a field of an object.
    pub fn pattern_of(&self, path: &Path<'_>) -> Option<usize> {
        let fits = |(wanted, step): (&Step<'_>, &Step<'_>)| {
            wanted == step || matches!((wanted, step), (Step::Key("*"), Step::Key(_)) | (Step::Each, Step::Index(_)))
        };
        self.patterns
            .iter()
            .position(|pattern| pattern.len() == path.len() && pattern.iter().zip(path.iter()).all(fits))
    }
}

fn view_of<'a>(crd: &'a Crd, version: &'a Version, role: Role) -> Option<&'a Version> {
    let has_fields_of_its_own = role == Role::EarlierStorage && version.overflows;
    if version.served && (crd.converts || has_fields_of_its_own) {
        return Some(version);
    }
    crd.complete_view().filter(|_| !crd.converts)
}
