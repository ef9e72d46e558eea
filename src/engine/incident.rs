//! Incidents: things that a command notices and that no single object shows. Each rule may report problems for them.

use json_patch::PatchOperation;

use super::{Finding, Severity, Unavailable};
use crate::chart_values::Unread;
use crate::gitops::helm::ReleaseId;
use crate::json::Path;
use crate::schema::Crd;

pub enum Incident<'a> {
    /// The CRD of the updated subject could not be read.
    UnreadableCrd(&'a Unavailable),
    /// A gate has found that the subject, a CRD, lacks the patch that `/mutate` should have made.
    UnpatchedCrd,
    /// The Helm release in the subject, or a part of it, could not be checked.
    UncheckedRelease {
        message: &'a str,
        severity: Severity,
        /// What the release's label accepts, in the syntax of the annotation.
        acceptance: &'a str,
    },
    /// A Helm release is about to replace the subject, an installed CRD.
    CrdReplacedByRelease { installed: &'a Crd, new: &'a Crd, release: ReleaseId<'a>, may_migrate: bool },
    /// The chart of an upgrade no longer has the subject, an installed CRD of its release.
    CrdLeftChart {
        installed: &'a Crd,
        /// The release's own objects of that kind leave the chart too.
        drops_objects: bool,
    },
    /// The chart of a deployed release has a CRD for the subject in its `crds/` folder, which Helm never upgrades.
    CrdInChartFolder { installed: &'a Crd, in_chart: &'a Crd },
    /// The API server has refused a dry run of the subject, for the reason that this finding gives.
    RefusedDryRun(&'a Finding),
    /// The `target` of one of the subject's kustomize patches has matched no object in any build.
    UnmatchedPatch { target: &'a Path<'a> },
    /// The subject gives a chart a value that the chart never reads.
    UnreadValue {
        value: &'a Unread,
        chart: &'a str,
        /// A rendering without the value has given the same output.
        is_proved: bool,
        /// Moves the value to its intended place, in the document that sets the value. May be empty.
        patch: &'a [PatchOperation],
    },
    /// The subject gives a chart values that have this key more than once.
    RepeatedValue { path: &'a Path<'a>, overrides: bool },
    /// A kustomize patch has replaced this list of the subject.
    ReplacedList {
        list: &'a Path<'a>,
        /// The items and the fields that only the base has.
        lost: &'a [String],
        /// The JSON pointers at which a JSON patch would add the contents of the kustomize patch.
        additions: &'a [String],
        /// An item has lost so much that the patch's author cannot have intended the loss.
        is_surely_unmeant: bool,
    },
    /// This field of the subject, a deployer, names something that the repository lacks.
    BrokenReference {
        field: &'a Path<'a>,
        /// Such as "a folder".
        what: &'a str,
        nearest: Option<&'a str>,
        /// The missing thing is very unlikely to be in another repository or on another branch.
        is_certain: bool,
    },
    /// The subject, a Flux Kustomization, is given a variable whose name Flux refuses.
    BadVariableName { name: &'a str },
    /// The subject is a stored object in an API group that the configuration intercepts.
    Interception,
}

impl Incident<'_> {
    /// Whether this incident ignores modes and exemptions. Interception ignores them, because opening a CRD affects
    /// every namespace.
    pub(super) fn concerns_whole_cluster(&self) -> bool {
        matches!(self, Self::Interception | Self::UnpatchedCrd)
    }
}
