//! `prunesafe why`: says why an object in a cluster is not what its manifest says. Only `inspection` does I/O.

mod application;
mod attribution;
pub mod inspection;
mod loss;
mod manifest;
mod placeholder;
pub mod session;
mod tracking;
mod without_manifest;

pub use application::{Application, Listing};
pub use manifest::{comparable, dry_run_body};
pub use placeholder::{filled_in, has_placeholder, stands_in};

use crate::engine::{Action, Finding, Origin, Policy, Problem, Subject};
use crate::json::{Json, Path};
use crate::manifest::is_directive;
use crate::object::managed_fields::Entry;
use crate::object::{Gvk, Writers, applied};
use crate::rules::{CLEARED_FIELD, Describer, FIELD_FIGHT, RESERVED_LABEL, UNKNOWN_FIELD, VERSION_LOSS};
use crate::schema::{Crd, Node, unknown_fields_where};

/// The rule of the findings whose cause no rule of the webhook covers. They always warn.
pub const OUT_OF_SYNC: &str = "out-of-sync";
const PLACEHOLDER_WARNING: &str =
    "This text has masks, encrypted values or variables, which must not reach the cluster as they stand.";

/// All that is known of one object.
pub struct Resource<'a> {
    pub gvk: Gvk<'a>,
    pub namespace: &'a str,
    pub name: &'a str,
    /// Read through the manifest's version if that is served. `None` if it does not exist.
    pub live: Option<&'a Json<'a>>,
    /// As [`comparable`] gives it.
    pub manifest: Option<&'a Json<'a>>,
    /// The manifest was given with text that a tool replaces.
    pub has_placeholder: bool,
    pub dry_run: DryRun<&'a Json<'a>>,
    pub schema: &'a Node,
    pub crd: Option<&'a Crd>,
    /// The versions of its kind that the cluster serves, the preferred one first.
    pub served: &'a [&'a str],
    /// The Applications that list it. One that the user has asked about comes first.
    pub listings: Vec<Listing<'a>>,
    pub deployers: &'a Writers,
}

/// What the API server would store if the manifest were applied now.
#[derive(Clone, Copy)]
pub enum DryRun<T> {
    NotTried,
    WouldStore(T),
    /// With this status. The API server's words may quote a value, so they are not kept.
    Refused(u16),
}

impl<T> DryRun<T> {
    pub fn object(&self) -> Option<&T> {
        if let Self::WouldStore(object) = self { Some(object) } else { None }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Cause {
    UnknownField,
    ClearedField,
    OldVersion,
    OtherManager,
    EmptyValue,
    NormalisedValue,
    DefaultInList,
    ChangedOnAdmission,
    CopiedLabel,
    SharedObject,
    NotApplied,
    NotInGit,
    Unexplained,
}

impl Cause {
    /// Its public name, and the rule whose mode and exemptions hold for it.
    fn name_and_rule(self) -> (&'static str, &'static str) {
        match self {
            Self::UnknownField => ("unknown-field", UNKNOWN_FIELD),
            Self::ClearedField => ("cleared-field", CLEARED_FIELD),
            Self::OldVersion => ("old-version", VERSION_LOSS),
            Self::OtherManager => ("other-manager", FIELD_FIGHT),
            Self::EmptyValue => ("empty-value", FIELD_FIGHT),
            Self::NormalisedValue => ("normalised-value", FIELD_FIGHT),
            Self::DefaultInList => ("default-in-list", OUT_OF_SYNC),
            Self::ChangedOnAdmission => ("changed-on-admission", OUT_OF_SYNC),
            Self::CopiedLabel => ("copied-label", RESERVED_LABEL),
            Self::SharedObject => ("shared-object", OUT_OF_SYNC),
            Self::NotApplied => ("not-applied", OUT_OF_SYNC),
            Self::NotInGit => ("not-in-git", OUT_OF_SYNC),
            Self::Unexplained => ("unexplained", OUT_OF_SYNC),
        }
    }
}

struct Explanation {
    cause: Cause,
    rule: &'static str,
    problem: Problem,
}

impl Explanation {
    fn new(cause: Cause, path: &Path<'_>, message: String, hint: impl Into<String>) -> Self {
        Self { cause, rule: cause.name_and_rule().1, problem: Problem::new(path, message, hint).advisory() }
    }
}

impl<'a> Resource<'a> {
    /// The findings for the object. `None` if nothing records what was applied, and no Application says how it
    /// stands.
    pub fn explain(&self, policy: &Policy) -> Option<Vec<Finding>> {
        let object = self.live.or(self.manifest).unwrap_or(&Json::Null);
        let subject = Subject::identified(object, self.gvk, self.namespace, self.name, Origin::Stored);
        let mut explanations = tracking::explain(self, &subject);
        match self.manifest {
            Some(manifest) if !self.served.contains(&Gvk::of(manifest).version) => {
                explanations.push(self.unserved(manifest))
            }
            Some(manifest) => {
                explanations.extend(self.unknown_fields(manifest));
                explanations.extend(attribution::explain(self, &subject, manifest));
            }
            None if self.listings.is_empty() && explanations.is_empty() => return None,
            None => {}
        }
        if self.live.is_none() && !self.served.is_empty() {
            explanations.push(Self::absent());
        }
        if explanations.is_empty() && self.is_out_of_sync() && !self.listings.iter().any(Listing::is_extraneous) {
            explanations = without_manifest::explain(self);
        }
        Some(explanations.into_iter().filter_map(|it| self.finding(it, &subject, policy)).collect())
    }

    fn finding(&self, explanation: Explanation, subject: &Subject<'_>, policy: &Policy) -> Option<Finding> {
        let Explanation { cause, rule, mut problem } = explanation;
        if self.has_placeholder
            && let Some(rest) = problem.hint.strip_prefix("Apply it")
        {
            let rest = rest.trim_start_matches(", or sync");
            problem.hint = format!("Have its deployer apply it{rest} {PLACEHOLDER_WARNING}");
        }
        let finding = if rule == OUT_OF_SYNC {
            Finding::new(rule, Action::Warn, subject, problem)
        } else {
            policy.finding(rule, subject, problem)?
        };
        let deployed_by = self.listings.first().and_then(|listing| listing.application.identity());
        Some(Finding {
            cause: Some(cause.name_and_rule().0),
            deployed_by: deployed_by.or(finding.deployed_by),
            ..finding
        })
    }

    fn applier(&self) -> Option<Entry<'a>> {
        applied::applier(self.live?, self.deployers)
    }

    fn is_out_of_sync(&self) -> bool {
        self.listings.first().is_some_and(|listing| listing.status() == "OutOfSync")
    }

    fn is_synced(&self) -> bool {
        self.listings.first().is_some_and(|listing| listing.status() == "Synced")
    }

    fn unknown_fields(&self, manifest: &Json<'_>) -> Vec<Explanation> {
        // An intercepted CRD stores unknown fields, and a key such as `$patch` is meant for the client.
        let fields = unknown_fields_where(self.schema, manifest, |path, value| {
            !value.is_null() && !is_directive(path.last_key()) && self.live.is_none_or(|live| live.at(path).is_none())
        });
        let describer = Describer::new(manifest, Origin::Stored, Gvk::of(manifest), self.schema, self.crd);
        let mut explanations = Vec::new();
        for field in &fields {
            let is_in_other_version =
                self.crd.is_some_and(|crd| crd.served().any(|it| it.schema.declares(&field.path)));
            let cause = if is_in_other_version { Cause::OldVersion } else { Cause::UnknownField };
            explanations.push(Explanation {
                cause,
                rule: UNKNOWN_FIELD,
                problem: describer.describe(field, "is dropped"),
            });
        }
        explanations
    }

    fn unserved(&self, manifest: &Json<'_>) -> Explanation {
        let gvk = Gvk::of(manifest);
        let message = format!("this cluster does not serve {} in {}.", gvk.kind, gvk.api_version());
        let (cause, hint) = match self.served.first() {
            Some(version) => {
                (Cause::OldVersion, format!("Set apiVersion to {}.", Gvk { version, ..gvk }.api_version()))
            }
            None => (Cause::UnknownField, "Correct apiVersion or kind, or install its CRD.".into()),
        };
        Explanation { cause, rule: UNKNOWN_FIELD, problem: Problem::new(&Path::of(&["apiVersion"]), message, hint) }
    }

    fn absent() -> Explanation {
        let hint = "Apply it. If that was tried, the deployer has the error: Argo CD in the result of its last sync.";
        Explanation::new(Cause::NotApplied, &Path::default(), "it does not exist in the cluster.".into(), hint)
    }
}
