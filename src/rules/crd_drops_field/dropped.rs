//! The fields that a new CRD drops, and the stored objects that use them.

use std::collections::{BTreeMap, BTreeSet};

use super::usage::{self, Usage};
use crate::json::{Json, Path};
use crate::rules::Problem;
use crate::schema::{Crd, Node, dropped_by, only_in};

const HINT: &str =
    "Keep the field in the CRD, or remove it from the objects first. If this is a downgrade, back them up.";

/// The fields that one CRD update drops. Show it the stored objects, and then ask for its problems.
pub struct DroppedFields<'a> {
    before: &'a Node,
    /// The new schemas that a stored object must pass through.
    after: Vec<&'a Node>,
    in_schema: BTreeSet<Path<'a>>,
    in_use: BTreeMap<String, Usage>,
}

impl<'a> DroppedFields<'a> {
    pub fn between(old: &'a Crd, new: &'a Crd) -> Self {
        let before = &*old.storage().schema;
        // Stored objects are read by their own version's schema and, unless a webhook converts
        // them, written back by the new storage version's.
        let after: Vec<&Node> = new
            .versions()
            .filter(|it| it.name == old.storage().name || it.name == new.storage().name && !new.converts)
            .map(|it| &*it.schema)
            .collect();
        let in_schema = after.iter().flat_map(|after| dropped_by(before, after)).collect();
        Self { before, after, in_schema, in_use: BTreeMap::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.in_schema.is_empty()
    }

    pub fn look_for_them_in(&mut self, object: &Json<'_>) {
        let lost = self.after.iter().flat_map(|after| only_in(self.before, after, object));
        for path in lost.map(|field| field.path.without_indexes().to_string()).collect::<BTreeSet<_>>() {
            usage::count(&mut self.in_use, path, object);
        }
    }

    /// One problem for each dropped field that is in use. A caveat says that not all objects were seen, and
    /// then the other dropped fields warn too.
    pub fn problems(&self, caveat: Option<&str>) -> Vec<Problem> {
        let mut problems = Vec::new();
        for (path, usage) in &self.in_use {
            let mut message = format!("this update removes {path}, which is set in {usage}.");
            if let Some(caveat) = caveat {
                message = format!("{message} {caveat}");
            }
            problems.push(Problem { path: path.clone(), ..Problem::new(&Path::default(), message, HINT) });
        }
        if let Some(caveat) = caveat {
            for path in self.in_schema.iter().filter(|path| !self.in_use.contains_key(&path.to_string())) {
                let message = format!("this update removes {path}, which stored objects may use. {caveat}");
                problems.push(Problem::new(path, message, HINT).advisory());
            }
        }
        problems
    }
}
