//! Notices that an object has a field which the CRD in memory does not have yet.
//!
//! A replica learns of a changed CRD a moment after the API server does, or much later over a slow link. A write through
//! another version would meanwhile erase the new field, and nothing in its review would show that.

use jiff::Timestamp;

use crate::engine::{Lookup, Revision, Unavailable};
use crate::json::Json;
use crate::object::managed_fields;
use crate::schema::{Crd, unknown_fields};
use crate::webhook::admission::Request;

/// Whether the stored object has a field that the `cached` CRD lacks, which shows that the CRD is out of date. Only a
/// write through another version can have stored such a field, and only after `current_until`. So most updates need no
/// read.
pub fn has_unknown_fields(
    cached: &Crd,
    old: &Json<'_>,
    request: &Request<'_>,
    current_until: Timestamp,
    lookup: &dyn Lookup,
) -> Result<bool, Unavailable> {
    if cached.converts || cached.openness.has_open_nodes() {
        return Ok(false);
    }
    // Status writes are skipped: an operator recomputes its status, and may write it every second.
    let mut recent: Vec<_> = managed_fields::entries(old).filter(|entry| entry.subresource().is_empty()).collect();
    recent.retain(|it| {
        it.version() != request.gvk.version && it.time().parse().is_ok_and(|time: Timestamp| time > current_until)
    });
    let Some(latest) = recent.into_iter().max_by_key(|entry| entry.time()) else { return Ok(false) };
    let Some(version) = cached.version(latest.version()) else { return Ok(true) };
    let revision =
        Revision { namespace: request.namespace, name: request.name, resource_version: old.resource_version() };
    // If another write has replaced the object in the meantime, this write will get a conflict anyway.
    let Some(text) = lookup.stored(cached, version, revision)? else { return Ok(false) };
    let stored = Json::parse(&text).map_err(|_| Unavailable::Passing("the stored object is not JSON".into()))?;
    Ok(!unknown_fields(&version.schema, &stored).is_empty())
}
