//! Tries a new CRD on the stored objects, before that CRD is installed.

use super::accept::acceptance_in;
use super::{Finding, Policy, Problem, Subject};
use crate::object::Writers;
use crate::schema::{Crd, Version};

/// What one rule learns about one CRD's upgrade. The check is shown each stored object, and is then asked for its
/// problems.
pub trait UpgradeCheck<'a> {
    /// The versions through which the objects must be listed, besides the most complete version.
    fn more_views(&self) -> Vec<&'a Version> {
        Vec::new()
    }

    /// Why the listed objects do not show everything that the check needs. `None` if they do.
    fn blind_spot(&self) -> Option<&'static str> {
        None
    }

    /// Looks at one stored object. Called once per object for the main view, and once more for each other view.
    fn consider(&mut self, stored: &Subject<'_>, deployers: &Writers, is_main_view: bool);

    /// The problems found. `caveat` is set if some objects or fields were not seen.
    fn problems(&self, caveat: Option<&str>) -> Vec<UpgradeProblem>;
}

pub struct UpgradeProblem {
    pub problem: Problem,
    /// Set if the problem needs no action. A report may then count the problem under this sentence, instead of listing
    /// it.
    pub counted_as: Option<&'static str>,
}

/// One CRD's upgrade, as all rules see it.
pub struct CrdUpgrade<'a> {
    policy: &'a Policy,
    installed: &'a Crd,
    new: &'a Crd,
    checks: Vec<(&'static str, Box<dyn UpgradeCheck<'a> + 'a>)>,
}

impl<'a> CrdUpgrade<'a> {
    pub fn new(policy: &'a Policy, installed: &'a Crd, new: &'a Crd) -> Self {
        let checks = policy.rules.iter().filter_map(|it| Some((it.id, it.rule.on_crd_upgrade(installed, new)?)));
        Self { policy, installed, new, checks: checks.collect() }
    }

    /// The versions through which the objects are to be listed. The first is the main view.
    pub fn views(&self) -> Vec<&'a Version> {
        let mut views = Vec::from_iter(self.installed.complete_view().or_else(|| self.installed.served().next()));
        for view in self.checks.iter().flat_map(|(_, check)| check.more_views()) {
            if views.iter().all(|known| known.name != view.name) {
                views.push(view);
            }
        }
        views
    }

    pub fn blind_spot(&self) -> Option<&'static str> {
        self.checks.iter().find_map(|(_, check)| check.blind_spot())
    }

    pub fn consider(&mut self, stored: &Subject<'_>, is_main_view: bool) {
        for (_, check) in &mut self.checks {
            check.consider(stored, &self.policy.deployers, is_main_view);
        }
    }

    /// All that would break, each with its [`UpgradeProblem::counted_as`]. The subject is the CRD.
    pub fn findings(&self, subject: &Subject<'_>, caveat: Option<&str>) -> Vec<(Finding, Option<&'static str>)> {
        let mut findings = Vec::new();
        for (rule, check) in &self.checks {
            for UpgradeProblem { problem, counted_as } in check.problems(caveat) {
                let problem = Problem { acceptance: Some(acceptance_in(&[self.installed, self.new])), ..problem };
                findings.extend(self.policy.decide_in_advance(rule, subject, problem).map(|it| (it, counted_as)));
            }
        }
        findings
    }
}
