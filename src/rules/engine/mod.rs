//! What a rule is, and how its problems become findings.

mod bundle;
mod exemption;
mod finding;
mod interest;
mod lookup;
mod policy;
mod subject;
#[cfg(test)]
pub mod testing;

use schemars::{JsonSchema, SchemaGenerator};
use serde::de::DeserializeOwned;

pub use bundle::Bundle;
pub use exemption::{Exemption, Globs};
pub use finding::{Action, Finding, Gravity, Problem, Repair};
pub use interest::{Interest, cel};
pub use lookup::{Lookup, Unavailable};
pub use policy::{ActiveRule, Mode, Policy};
pub use subject::{LAST_APPLIED, Origin, Subject, Write};

use crate::schema::{Catalog, Crd};

/// The type that implements this holds the rule's options, and is read from the configuration.
pub trait Rule: Send + Sync {
    fn judge(&self, case: &Case<'_>) -> Vec<Problem>;

    /// The writes that the API server must send for this rule.
    fn interests(&self, catalog: &Catalog) -> Vec<Interest>;
}

/// All that a rule may look at.
pub struct Case<'a> {
    pub subject: &'a Subject<'a>,
    /// The subject's own CRD.
    pub crd: Option<&'a Crd>,
    /// The cluster may have a newer CRD than `crd`, and could not be asked.
    pub crd_may_be_stale: bool,
    pub lookup: &'a dyn Lookup,
    pub mode: Mode,
}

type OptionsError = serde_path_to_error::Error<serde_json::Error>;

/// A rule's entry in [`super::RULES`].
pub struct Descriptor {
    pub id: &'static str,
    pub summary: &'static str,
    pub default_mode: Mode,
    /// It has a `patch` mode.
    pub repairs: bool,
    pub configure: fn(serde_json::Value) -> Result<Box<dyn Rule>, OptionsError>,
    pub options_schema: fn(&mut SchemaGenerator) -> schemars::Schema,
}

impl Descriptor {
    pub const fn new<R>(id: &'static str, default_mode: Mode, summary: &'static str) -> Self
    where
        R: Rule + DeserializeOwned + JsonSchema + 'static,
    {
        Self {
            id,
            summary,
            default_mode,
            repairs: false,
            configure: |options| Ok(Box::new(serde_path_to_error::deserialize::<_, R>(options)?)),
            options_schema: R::json_schema,
        }
    }

    pub const fn with_repair(self) -> Self {
        Self { repairs: true, ..self }
    }
}
