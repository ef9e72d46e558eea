//! The stored objects whose values a new CRD would refuse.

use std::collections::BTreeSet;

use super::demand::demanded;
use crate::engine::{Problem, Subject, UpgradeCheck, UpgradeProblem};
use crate::json::Path;
use crate::object::Writers;
use crate::rules::usage::{NAMES_IN_SCAN, Usages};
use crate::schema::Crd;

pub struct InvalidObjects<'a> {
    new: &'a Crd,
    /// The invalid objects, by path and by what the new CRD demands there.
    invalid: Usages<'a, (String, String)>,
}

impl<'a> InvalidObjects<'a> {
    pub fn new(installed: &'a Crd, new: &'a Crd) -> Self {
        Self { new, invalid: Usages::new(installed, NAMES_IN_SCAN) }
    }
}

impl<'a> UpgradeCheck<'a> for InvalidObjects<'a> {
    fn consider(&mut self, stored: &Subject<'_>, _: &Writers, is_main_view: bool) {
        // Unless a webhook converts, an object reads the same in every version.
        let same_version = self.new.versions().find(|version| version.name == stored.gvk.version);
        let version = same_version.or_else(|| (!self.new.converts).then(|| self.new.storage()));
        let Some(rules) = version.and_then(|version| version.values.as_ref()).filter(|_| is_main_view) else { return };
        let mut violated = BTreeSet::new();
        rules.check(stored.object, |violation| {
            violated.insert((violation.path.without_indexes().to_string(), demanded(&violation.demand)));
        });
        for topic in violated {
            self.invalid.add(topic, stored.object);
        }
    }

    fn problems(&self, _: Option<&str>) -> Vec<UpgradeProblem> {
        let mut problems = Vec::new();
        for ((path, demand), usage) in &self.invalid.by_topic {
            let message = format!("after this update, {path} {demand}. That rule is broken by {usage}.");
            let hint = "Change those objects and their manifests first. Otherwise the objects cannot be created again, and their updates may fail.";
            let problem = Problem { path: path.clone(), ..Problem::new(&Path::default(), message, hint) };
            problems.push(UpgradeProblem { problem: usage.attach_to(problem), counted_as: None });
        }
        problems
    }
}
