//! What a rule is, and how its problems become findings. This module does not depend on any specific rule.

pub mod accept;
mod cause;
mod conclusion;
mod context;
mod decision;
mod exemption;
mod finding;
mod fix;
mod ignoring;
mod incident;
mod interest;
mod lookup;
mod mode;
mod policy;
mod problem;
mod remedy;
mod subject;
mod upgrade;

use schemars::{JsonSchema, SchemaGenerator, json_schema};
use serde::de::DeserializeOwned;

pub use cause::{Cause, Diagnosis};
pub use context::{BuiltinSchema, Context, Pruning};
pub use decision::{Action, Decision};
pub use exemption::Exemption;
pub use finding::{Finding, how_to_learn_more};
pub use fix::Fix;
pub use ignoring::{also_in_syncs, or_ignoring};
pub use incident::Incident;
pub use interest::{Installed, Interest, MAX_LISTED_BYTES, Operations, VERSION_KEY, cel, is_through_any, version_key};
pub use lookup::{
    AccountLookup, DeployerLookup, Lookup, ObjectLookup, Revision, SchemaLookup, Unavailable, View, Visitor,
};
pub use mode::Mode;
pub use policy::{ActiveRule, Policy};
pub use problem::{Affected, AffectedObjects, Confidence, Problem, Repair, Severity};
pub use remedy::{Paste, Remedy};
pub use subject::{Build, Form, Origin, Subject};
pub use upgrade::{CrdUpgrade, UpgradeCheck, UpgradeProblem};

use crate::compare::{Drift, Unexplained};
use crate::gitops::argo_cd::ArgoCd;
use crate::json::Json;
use crate::object::{Write, Writers};
use crate::schema::Crd;

/// A rule. There is one method for each kind of input, and a rule implements those that it cares about.
pub trait Rule: Send + Sync {
    /// A manifest as its author wrote it.
    fn on_manifest(&self, context: &Context<'_>) -> Vec<Problem> {
        self.on_any(context)
    }

    /// A manifest in a Helm release. The manifest is final: no tool will change it.
    fn on_release(&self, context: &Context<'_>) -> Vec<Problem> {
        self.on_manifest(context)
    }

    /// An object that is being created or updated, which the API server may have pruned already.
    fn on_write(&self, context: &Context<'_>, _: &Write<'_>) -> Vec<Problem> {
        self.on_any(context)
    }

    /// An object that was read from the cluster. Any missing field was lost earlier.
    fn on_stored(&self, context: &Context<'_>) -> Vec<Problem> {
        self.on_any(context)
    }

    /// A stored object beside its manifest, for `why`. A rule takes the differences that it can explain, and leaves the
    /// others to the rules after it.
    fn on_drift<'a>(&self, context: &Context<'_>, drift: &Drift<'a>, _: &mut Unexplained<'a>) -> Vec<Diagnosis> {
        if drift.exists { self.on_stored(context).into_iter().map(Diagnosis::from).collect() } else { Vec::new() }
    }

    /// The fallback for manifests, releases, writes and stored objects, if the rule does not implement their own
    /// method.
    fn on_any(&self, _: &Context<'_>) -> Vec<Problem> {
        Vec::new()
    }

    /// A write to the `scale` subresource, whose object is only a Scale.
    fn on_scale_write(&self, _: &Context<'_>) -> Vec<Problem> {
        Vec::new()
    }

    fn on_deletion(&self, _: &Context<'_>) -> Vec<Problem> {
        Vec::new()
    }

    fn on_incident(&self, _: &Context<'_>, _: &Incident<'_>) -> Vec<Problem> {
        Vec::new()
    }

    /// Whether `on_stored` needs more than the metadata. For most built-in kinds, a scan lists only the metadata.
    fn needs_whole_object(&self, _metadata: &Subject<'_>, _deployers: &Writers) -> bool {
        false
    }

    /// A CRD that `scan --crds` tries on the objects of the installed CRD.
    fn on_crd_upgrade<'a>(&self, _installed: &'a Crd, _new: &'a Crd) -> Option<Box<dyn UpgradeCheck<'a> + 'a>> {
        None
    }

    /// Whether telling Argo CD not to prune the object resolves this finding of the rule.
    fn is_settled_by_protection(&self, _: &Finding, _object: &Json<'_>, _: &ArgoCd) -> bool {
        false
    }

    /// The writes that the API server must send for this rule.
    fn interests(&self, _: &Installed<'_>) -> Vec<Interest> {
        Vec::new()
    }

    /// The writes among the rule's interests that the rule can repair.
    fn repair_interests(&self, installed: &Installed<'_>) -> Vec<Interest> {
        self.interests(installed)
    }

    /// The writes that could destroy stored data, and so must not pass while no replica answers.
    fn destructive_interests(&self, _: &Installed<'_>) -> Vec<Interest> {
        Vec::new()
    }

    /// The mode for this subject. An option of the rule may make it weaker than the configured `mode`.
    fn mode_for(&self, _: &Subject<'_>, mode: Mode) -> Mode {
        mode
    }

    /// The writes that must be sent to `/mutate`, because a denial in `/validate` would come too late.
    fn early_interests(&self) -> Vec<Interest> {
        Vec::new()
    }

    /// Whether the subject is a write that must be denied in `/mutate`: see `early_interests`.
    fn denies_early(&self, _: &Subject<'_>, _: Mode, _is_intercepted: bool) -> bool {
        false
    }
}

type OptionsError = serde_path_to_error::Error<serde_json::Error>;

/// The harm that a rule's problems do if the write is admitted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Harm {
    /// A value of the manifest is not stored. A corrected manifest stores it.
    DropsInput,
    /// A stored value is erased, and no later write brings it back.
    ErasesStored,
    Other,
}

/// A rule's entry in the list of rules.
pub struct Descriptor {
    pub id: &'static str,
    pub summary: &'static str,
    pub default_mode: Mode,
    /// The rule has a `patch` mode.
    pub repairs: bool,
    pub harm: Harm,
    /// In a Helm release, the rule's problems show only in the manifest. They are not seen again when Helm writes the
    /// objects.
    pub needs_manifest: bool,
    /// The rule checks what a Helm release does to installed CRDs.
    pub guards_crds: bool,
    pub configure: fn(serde_json::Value) -> Result<Box<dyn Rule>, OptionsError>,
    pub options_schema: fn(&mut SchemaGenerator) -> schemars::Schema,
}

impl Descriptor {
    pub const fn new<R: Rule + Default + 'static>(id: &'static str, default_mode: Mode) -> Self {
        Self {
            id,
            summary: id,
            default_mode,
            repairs: false,
            harm: Harm::Other,
            needs_manifest: false,
            guards_crds: false,
            configure: |_| Ok(Box::new(R::default())),
            options_schema: |_| json_schema!({"type": "object", "additionalProperties": false}),
        }
    }

    pub const fn catching(self, summary: &'static str) -> Self {
        Self { summary, ..self }
    }

    /// The rule's type holds its options, and is read from the configuration.
    pub const fn with_options<R: Rule + DeserializeOwned + JsonSchema + 'static>(self) -> Self {
        let configure = |options| Ok(Box::new(serde_path_to_error::deserialize::<_, R>(options)?) as Box<dyn Rule>);
        Self { configure, options_schema: R::json_schema, ..self }
    }

    pub const fn preventing(self, harm: Harm) -> Self {
        Self { harm, ..self }
    }

    pub const fn guarding_crds(self) -> Self {
        Self { guards_crds: true, ..self }
    }

    pub const fn needing_manifest(self) -> Self {
        Self { needs_manifest: true, ..self }
    }

    pub const fn with_repair(self) -> Self {
        Self { repairs: true, ..self }
    }
}
