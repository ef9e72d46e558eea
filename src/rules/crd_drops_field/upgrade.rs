//! What would break if a CRD were replaced by another: the answer of `scan --crds`.

use std::collections::{BTreeMap, BTreeSet};

use super::dropped::DroppedFields;
use super::usage::{self, Shortfall, Usage};
use crate::engine::{Problem, Subject};
use crate::json::Path;
use crate::object::{Gvk, Writers, is_left_by_typed_client, managed_fields};
use crate::rules::{CRD_DROPS_FIELD, INVALID_VALUE, invalid_value};
use crate::schema::Crd;

/// One CRD's upgrade. Have it consider the stored objects, and then ask for its problems.
pub struct CrdUpgrade<'a> {
    installed: &'a Crd,
    new: &'a Crd,
    dropped: DroppedFields<'a>,
    /// By the version that they were written through, if the new CRD does not serve it.
    written_through_unserved: BTreeMap<String, Usage>,
    /// By path and by what the new CRD demands there.
    invalid: BTreeMap<(String, String), Usage>,
}

impl<'a> CrdUpgrade<'a> {
    pub fn new(installed: &'a Crd, new: &'a Crd) -> Self {
        let dropped = DroppedFields::between(installed, new);
        Self { installed, new, dropped, written_through_unserved: BTreeMap::new(), invalid: BTreeMap::new() }
    }

    pub fn consider(&mut self, stored: &Subject<'_>, deployers: &Writers) {
        self.dropped.look_in(stored.object, |path| !is_left_by_typed_client(stored.object, path, deployers));
        self.judge_values(stored);
        let applied = stored.applied.as_ref().map(|applied| &applied.manifest);
        let writes = managed_fields::entries(stored.object).map(|entry| entry.0).chain(applied);
        for version in writes.map(|write| Gvk::of(write).version).collect::<BTreeSet<_>>() {
            if self.stops_serving(version) {
                usage::count(&mut self.written_through_unserved, version.to_owned(), stored.object);
            }
        }
    }

    fn judge_values(&mut self, stored: &Subject<'_>) {
        // Unless a webhook converts, an object reads the same in every version.
        let same_version = self.new.versions().find(|version| version.name == stored.gvk.version);
        let version = same_version.or_else(|| (!self.new.converts).then(|| self.new.storage()));
        let Some(rules) = version.and_then(|version| version.values.as_ref()) else { return };
        let mut violated = BTreeSet::new();
        rules.judge(stored.object, |violation| {
            violated.insert((violation.path.without_indexes().to_string(), invalid_value::demanded(&violation.demand)));
        });
        for topic in violated {
            usage::count(&mut self.invalid, topic, stored.object);
        }
    }

    fn stops_serving(&self, version: &str) -> bool {
        self.installed.version(version).is_some() && self.new.version(version).is_none()
    }

    /// All that would break, each with the id of its rule. A caveat says that not all objects were seen.
    pub fn problems(&self, caveat: Option<&str>) -> Vec<(&'static str, Problem)> {
        let mut problems = self.dropped.problems(caveat.map(Shortfall::lasting).as_ref());
        problems.extend(self.written_through_unserved.iter().map(|(version, usage)| self.unserved(version, usage)));
        problems.extend(self.installed.stored_versions.iter().filter_map(|version| self.still_stored(version)));
        let mut problems: Vec<_> = problems.into_iter().map(|problem| (CRD_DROPS_FIELD, problem)).collect();
        for ((path, demand), usage) in &self.invalid {
            let message = format!("after this update {path} {demand}, which does not hold for {usage}.");
            let hint = "Change those objects and their manifests first: they could not be created again, and updates may fail.";
            problems
                .push((INVALID_VALUE, Problem { path: path.clone(), ..Problem::new(&Path::default(), message, hint) }));
        }
        problems
    }

    fn unserved(&self, version: &str, usage: &Usage) -> Problem {
        let message = format!("this update stops serving {version}, which was used to apply or write {usage}.");
        let served = &self.new.served().next().unwrap_or(self.new.storage()).api_version;
        let hint = format!("First set apiVersion to {served} in their manifests and in their writers.");
        // No stored data is lost, and a writer that still uses the version gets an error.
        Problem::new(&Path::of(&["spec", "versions"]), message, hint).advisory()
    }

    fn still_stored(&self, version: &str) -> Option<Problem> {
        let is_kept = self.new.versions().any(|kept| kept.name == version);
        let (change, effect) = match is_kept {
            false => ("removes", ", so the API server will refuse it"),
            true if self.stops_serving(version) => ("stops serving", ": objects may still be stored in it"),
            true => return None,
        };
        let message = format!("this update {change} {version}, which is in status.storedVersions{effect}.");
        let hint = format!(
            "Under a CRD that has {version} and stores another version, write each object once. Then take {version} out of \
             status.storedVersions."
        );
        Some(Problem::new(&Path::of(&["status", "storedVersions"]), message, hint).advisory_if(is_kept))
    }
}
