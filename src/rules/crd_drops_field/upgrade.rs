//! What would break if a CRD were replaced by another: the answer of `scan --crds`.

use std::collections::BTreeSet;

use super::dropped::DroppedFields;
use crate::engine::{Problem, Severity, Subject, UpgradeCheck, UpgradeProblem};
use crate::json::Path;
use crate::object::{Gvk, Writer, Writers, is_left_by_typed_client, managed_fields};
use crate::rules::usage::{NAMES_IN_SCAN, Shortfall, Usage, Usages};
use crate::schema::{Crd, Version};

const STATUS_FIELD_REMOVED: &str = "A status field is removed, and the operator computes the status again";
const OPERATORS_VERSION_UNSERVED: &str = "A version that an operator has used for writes is no longer served";
const STORED_VERSION_UNSERVED: &str = "A version is no longer served, but the CRD keeps it for stored objects";

/// The fields and the versions that one CRD's upgrade takes away from the stored objects.
pub struct Losses<'a> {
    installed: &'a Crd,
    new: &'a Crd,
    dropped: DroppedFields<'a>,
    /// The objects that were written through a version that the new CRD does not serve. The key is that version, and
    /// whether an operator was the writer.
    written_through_unserved: Usages<'a, (String, bool)>,
}

impl<'a> UpgradeCheck<'a> for Losses<'a> {
    fn more_views(&self) -> Vec<&'a Version> {
        self.dropped.views()
    }

    fn blind_spot(&self) -> Option<&'static str> {
        self.dropped.blind_spot()
    }

    fn consider(&mut self, stored: &Subject<'_>, deployers: &Writers, is_main_view: bool) {
        let counts = |path: &Path<'_>| !is_left_by_typed_client(stored.object, path, deployers);
        self.dropped.look_in(stored.object, stored.gvk.version, counts);
        if !is_main_view {
            return;
        }
        let is_operator = |manager| !Writer::of_manager(manager).is_deployer(stored.object, deployers);
        let written = managed_fields::entries(stored.object).map(|it| (it.version(), is_operator(it.manager())));
        let applied = stored.applied.as_ref().map(|applied| (Gvk::of(&applied.manifest).version, false));
        for (version, is_by_operator) in written.chain(applied).collect::<BTreeSet<_>>() {
            if self.stops_serving(version) {
                self.written_through_unserved.add((version.to_owned(), is_by_operator), stored.object);
            }
        }
    }

    fn problems(&self, caveat: Option<&str>) -> Vec<UpgradeProblem> {
        let shortfall = caveat.map(Shortfall::lasting);
        let mut problems = Vec::new();
        let mut add = |problem, counted_as| problems.push(UpgradeProblem { problem, counted_as });
        for loss in self.dropped.losses(shortfall.is_some()) {
            add(loss.problem(shortfall.as_ref()), loss.is_in_status().then_some(STATUS_FIELD_REMOVED));
        }
        for ((version, is_by_operator), usage) in &self.written_through_unserved.by_topic {
            let problem = usage.attach_to(self.unserved(version, *is_by_operator, usage));
            add(problem, is_by_operator.then_some(OPERATORS_VERSION_UNSERVED));
        }
        for version in &self.installed.stored_versions {
            if let Some(problem) = self.still_stored(version) {
                add(problem, self.new.any_version(version).map(|_| STORED_VERSION_UNSERVED));
            }
        }
        problems
    }
}

impl<'a> Losses<'a> {
    pub fn new(installed: &'a Crd, new: &'a Crd) -> Self {
        Self {
            installed,
            new,
            dropped: DroppedFields::between(installed, new, NAMES_IN_SCAN).in_stored_versions(),
            written_through_unserved: Usages::new(installed, NAMES_IN_SCAN),
        }
    }

    fn stops_serving(&self, version: &str) -> bool {
        self.installed.version(version).is_some() && self.new.version(version).is_none()
    }

    fn unserved(&self, version: &str, is_by_operator: bool, usage: &Usage) -> Problem {
        let use_of_it =
            if is_by_operator { "through which an operator has written" } else { "which was used to apply or write" };
        let message = format!("this update stops serving {version}, {use_of_it} {usage}.");
        let served_by_both = self.new.served().find(|it| self.installed.version(&it.name).is_some());
        let hint = match (served_by_both, self.new.served().next()) {
            _ if is_by_operator => "Upgrade the operator together with its CRD.".into(),
            (Some(other), _) => {
                format!("First set apiVersion to {} in the objects' manifests, and in the clients that write the objects.", other.api_version)
            }
            (None, Some(other)) => {
                format!("Set apiVersion to {} in the objects' manifests. Apply the manifests together with the CRD.", other.api_version)
            }
            (None, None) => "The new CRD serves no version at all, so these objects could no longer be read. Keep one version served, or back up the objects first.".into(),
        };
        // No stored data is lost, and a writer that still uses the version gets an error.
        Problem::new(&Path::of(&["spec", "versions"]), message, hint).advisory()
    }

    fn still_stored(&self, version: &str) -> Option<Problem> {
        let is_kept = self.new.versions().any(|kept| kept.name == version);
        let (change, effect) = match is_kept {
            false => ("removes", ", so the API server will refuse the update"),
            true if self.stops_serving(version) => ("stops serving", ". Objects may still be stored in that version"),
            true => return None,
        };
        let message = format!("this update {change} {version}, which is in status.storedVersions{effect}.");
        let hint = format!(
            "First install a CRD that still has {version}, but stores another version. Write each object once. Then remove {version} from status.storedVersions."
        );
        Some(
            Problem {
                severity: Severity::Irreparable,
                ..Problem::new(&Path::of(&["status", "storedVersions"]), message, hint)
            }
            .advisory_if(is_kept),
        )
    }
}
