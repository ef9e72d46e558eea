//! Checks values as the API server does: by types, required fields, enums, patterns, formats,
//! bounds, list keys and CEL rules, after pruning and defaulting.
//!
//! `jsonschema` and `kube-cel` do the checking, except for the [`relations`] in built-in kinds. The defaults of
//! built-in kinds are not filled in. A rule that those crates cannot evaluate is counted, and the value passes.

mod built_in;
mod cel;
mod cost;
mod demand;
mod formats;
mod go_regex;
mod instance;
mod metadata;
mod names;
mod pattern;
mod relations;
mod schedule;

#[cfg(test)]
mod tests;
mod translate;
mod validator;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use jsonschema::ValidationError;
use serde_json::Value;

pub use built_in::TypeRules;
pub use demand::Demand;
pub use names::is_label_key;
#[cfg(test)]
pub use relations::is_relation;

use translate::Source;
use validator::Validator;

use super::lazy::WithoutDescriptions;
use super::stored::{Unstorable, defaulted};
use super::{Node, RepeatedItem, pruned, repeated_items};
use crate::json::{Json, Member, Path, Step};

pub(super) const CEL_RULES: &str = "x-kubernetes-validations";
/// Our own keywords, for the rules of built-in kinds.
pub(super) const CONSTRAINTS: &str = "x-constraints";
pub(super) const RELATIONS: &str = "x-relations";

/// The most violations of each kind that are reported for one object.
const MAX_VIOLATIONS: usize = 1000;

/// The rules for the values of one version of a CRD. They are compiled when first needed.
#[derive(Debug)]
pub struct ValueRules {
    source: Source,
    fields: Arc<Node>,
    /// The schema is kept as text, because text takes little memory and most kinds never need to be compiled. The text
    /// is OpenAPI for a CRD. For [`Source::WrittenThrough`] it is already translated to JSON Schema.
    schema: Box<str>,
    compiled: OnceLock<Compiled>,
    unevaluated: Unevaluated,
    /// Why objects were too costly to check. Each reason maps to the alphabetically first name among its objects.
    refusals: Mutex<BTreeMap<String, String>>,
}

/// The patterns and CEL rules that could not be evaluated.
#[derive(Debug, Default, Clone)]
struct Unevaluated(Arc<Mutex<BTreeSet<String>>>);

impl Unevaluated {
    fn note(&self, rule: &str) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).insert(rule.to_owned());
    }
}

#[derive(Debug)]
struct Compiled {
    validator: Validator,
    cel: Option<cel::Rules>,
}

/// A value that the API server would refuse.
pub struct Violation<'a> {
    pub path: Path<'a>,
    /// Null for a missing field. It must never be shown.
    pub value: &'a Json<'a>,
    pub demand: Demand,
}

impl ValueRules {
    pub(super) fn new(openapi: &Json<'_>, fields: Arc<Node>, has_status: bool) -> Self {
        let text = serde_json::to_string(&WithoutDescriptions(openapi)).unwrap_or_default();
        Self::of_text(&text, fields, Source::Crd { has_status })
    }

    /// The storage version's rules for only those fields that another version lacks.
    pub(super) fn of_lacked_fields(openapi: &Json<'_>, storage: Arc<Node>, lacking: &Node) -> Self {
        let schema = translate::lacked_fields(openapi, &storage, lacking);
        Self::of_text(&schema.to_string(), storage, Source::WrittenThrough)
    }

    fn of_text(schema: &str, fields: Arc<Node>, source: Source) -> Self {
        let (compiled, unevaluated, refusals) = Default::default();
        Self { source, fields, schema: schema.into(), compiled, unevaluated, refusals }
    }

    /// Reports each violation. As in the API server, CEL rules run only if the object has no other violation.
    pub fn check(&self, object: &Json<'_>, mut report: impl FnMut(Violation<'_>)) {
        let Compiled { validator, cel } = self.compiled.get_or_init(|| self.compile());
        let is_crd = matches!(self.source, Source::Crd { .. });
        let decoded = if is_crd { defaulted(&self.fields, object) } else { pruned(&self.fields, object) };
        let mut stored = match decoded {
            Ok(stored) => stored,
            Err(Unstorable::TooDeep) => return,
            Err(error @ Unstorable::TooManyDefaults) => return self.refuse(object, error.to_string()),
        };
        let discards_status = self.source == Source::Crd { has_status: true };
        if discards_status {
            stored = stored.without("status");
        }
        let errors = validator.errors(&stored, |error| !(is_crd && is_overlooked(error, &validator.schema)));
        for error in &errors {
            report(demand::violation(error, &validator.schema, &stored));
        }

        let mut repeated = repeated_items(&self.fields, object);
        repeated.retain(|item| !(discards_status && item.path.is_under("status")));
        let is_valid_so_far = errors.is_empty() && repeated.is_empty();
        for RepeatedItem { path, keys, .. } in repeated {
            let demand = Demand::Other(format!("must differ from every other item in {}", keys.join(" or ")));
            report(Violation { path, value: &Json::Null, demand });
        }
        if is_valid_so_far
            && let Some(cel) = cel
            && let Err(reason) = cel.check(&stored, &self.unevaluated, report)
        {
            self.refuse(object, reason);
        }
    }

    /// Whether the value is certain to be valid at this path, and no part of it would be pruned.
    pub(super) fn allow(&self, path: &[Step<'_>], value: &Json<'_>) -> bool {
        let object = path.iter().rev().fold(value.clone(), |inner, step| match *step {
            Step::Key(key) => Json::object(vec![Member::new(key.into(), inner)]),
            Step::Index(_) | Step::Each => Json::Array([inner].into()),
        });
        let mut is_valid = pruned(&self.fields, &object).is_ok_and(|kept| kept == object);
        self.check(&object, |_| is_valid = false);
        is_valid && self.unevaluated() == 0
    }

    fn refuse(&self, object: &Json<'_>, reason: String) {
        let name = object.name();
        let mut refusals = self.refusals.lock().unwrap_or_else(PoisonError::into_inner);
        let first = refusals.entry(reason).or_insert_with(|| name.into());
        *first = name.min(first).into();
    }

    /// The objects so far that were too costly to check, as pairs of a name and a reason. Each reason has one pair.
    pub fn refusals(&self) -> Vec<(String, String)> {
        let refusals = self.refusals.lock().unwrap_or_else(PoisonError::into_inner);
        refusals.iter().map(|(reason, name)| (name.clone(), reason.clone())).collect()
    }

    /// How many patterns and CEL rules have been skipped so far.
    pub fn unevaluated(&self) -> usize {
        self.unevaluated.0.lock().unwrap_or_else(PoisonError::into_inner).len()
    }

    fn compile(&self) -> Compiled {
        let schema = if self.source == Source::WrittenThrough {
            serde_json::from_str(&self.schema).unwrap_or_default()
        } else {
            translate::schema(&Json::parse(&self.schema).unwrap_or_default(), self.source)
        };
        let cel = cel::Rules::compile(&schema, &self.unevaluated);
        Compiled { validator: Validator::new(schema, &self.unevaluated), cel }
    }
}

/// Whether the error is about a list in a field that should be a string with a format. The API server accepts such a
/// list.
fn is_overlooked(error: &ValidationError<'_>, schema: &Value) -> bool {
    let Some(field) = error.schema_path().as_str().strip_suffix("/type") else { return false };
    error.instance().is_array() && schema.pointer(&format!("{field}/format")).is_some()
}

/// The child of a value at a key or an index that is given as text.
fn step_into<'a>(value: &'a Json<'a>, token: &str) -> Option<(Step<'a>, &'a Json<'a>)> {
    match value {
        Json::Object(_) => value.member(token).map(|member| (Step::Key(&member.key), &member.value)),
        Json::Array(items) => token.parse().ok().and_then(|index| Some((Step::Index(index), items.get(index)?))),
        _ => None,
    }
}
