//! The webhook rules and match conditions that select the writes which can lose a field between two versions.
//!
//! A CRD can gain a field or a version before a changed registration takes effect. So the writes that could erase that
//! field are selected by the object's own `managedFields`, whatever its CRD says. In addition, writes are selected by
//! the names of the versions that are known to differ.

use crate::engine::{Interest, Operations, is_through_any};
use crate::schema::Catalog;

pub const HAS_RECORD: &str = "has(oldObject.metadata.managedFields)";
pub const IS_OF_ANOTHER_VERSION: &str =
    "(!has(entry.apiVersion) || entry.apiVersion != request.resource.group + '/' + request.resource.version)";

/// The writes that we can repair by patching their object.
pub fn repairable(catalog: &Catalog) -> Vec<Interest> {
    let lossy = is_through_any(catalog.served().filter(|(_, version)| version.erases || version.overflows));
    let updates = Interest::in_custom_resources().on(Operations::Update).when(or_written_through_another(&lossy));
    vec![updates.clone(), updates.through("status")]
}

/// The repairable writes, and the writes that can only be refused.
pub fn lossy(catalog: &Catalog) -> Vec<Interest> {
    let custom = Interest::in_custom_resources;
    let overflowing = is_through_any(catalog.served().filter(|(_, version)| version.overflows));
    let erasing = is_through_any(catalog.served().filter(|(_, version)| version.erases));
    let is_rewritten = format!("has(oldObject.metadata.finalizers) && ({})", or_written_through_another(&erasing));
    let mut interests = repairable(catalog);
    interests.extend([
        custom().on(Operations::Create).when(overflowing),
        // A Scale has none of its object's fields, so no condition can narrow these writes.
        custom().on(Operations::Update).through("scale"),
        custom().on(Operations::Delete).when(is_rewritten),
    ]);
    interests
}

/// Widens the condition to objects that were written through another version. Only such a write can have stored a field
/// that this version lacks.
fn or_written_through_another(condition: &str) -> String {
    format!("{HAS_RECORD} && oldObject.metadata.managedFields.exists(entry, {IS_OF_ANOTHER_VERSION}) || {condition}")
}
