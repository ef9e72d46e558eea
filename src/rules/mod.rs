//! The rules, one to a file or folder. What a rule needs to know about the cluster comes through
//! [`Lookup`](crate::engine::Lookup).

mod broken_reference;
mod cleared_field;
mod crd_drops_field;
mod duplicate_key;
mod field_fight;
mod inline_secret;
mod invalid_value;
mod kind_collision;
mod misleading;
mod rbac_subject;
mod replaced_list;
mod reserved_label;
mod shared_namespace;
mod stale_field;
mod stale_reference;
#[cfg(test)]
pub mod testing;
mod unknown_field;
mod unset_variable;
mod unused_patch;
mod unused_value;
mod usage;
mod version_loss;

pub use misleading::drop_misleading;

use crate::engine::{Descriptor, Harm};

/// All rules. Findings are reported in this order. If two rules repair or explain the same field, the earlier rule
/// wins.
pub const RULES: &[Descriptor] = &[
    unknown_field::RULE,
    reserved_label::RULE,
    version_loss::RULE,
    crd_drops_field::RULE,
    rbac_subject::RULE,
    kind_collision::RULE,
    inline_secret::RULE,
    duplicate_key::RULE,
    cleared_field::RULE,
    field_fight::RULE,
    shared_namespace::RULE,
    stale_field::RULE,
    invalid_value::RULE,
    unset_variable::RULE,
    stale_reference::RULE,
    unused_patch::RULE,
    unused_value::RULE,
    replaced_list::RULE,
    broken_reference::RULE,
];

/// `None` for an id that no rule of this release has.
pub fn descriptor(id: &str) -> Option<&'static Descriptor> {
    RULES.iter().find(|rule| rule.id == id)
}

pub fn harm_of(id: &str) -> Harm {
    descriptor(id).map_or(Harm::Other, |rule| rule.harm)
}
