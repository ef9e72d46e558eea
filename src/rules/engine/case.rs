//! All that a rule may look at.

use super::{Evidence, Lookup, Mode, Revision, Subject, Unavailable};
use crate::json::Json;
use crate::schema::intercept::Openness;
use crate::schema::{Crd, Version, unknown_fields};

pub struct Case<'a> {
    pub subject: &'a Subject<'a>,
    pub evidence: Evidence<'a>,
    /// The subject's own CRD.
    pub crd: Option<&'a Crd>,
    pub lookup: &'a dyn Lookup,
    pub mode: Mode,
}

impl Case<'_> {
    /// Calls `inspect` with the object that this update replaces, including the stored fields that
    /// the request's version hides. `None` if another write has replaced it since: this one is then
    /// bound to conflict, and comes back with the newer object.
    pub fn with_stored<T>(
        &self,
        (crd, version): (&Crd, &Version),
        old: &Json<'_>,
        inspect: impl FnOnce(&Json<'_>) -> T,
    ) -> Result<Option<T>, Unavailable> {
        // Our copy of the CRD and the API server's do not change at the same moment. So only a
        // field that would have been pruned proves that the request was served with an open schema.
        if crd.openness == Openness::Open && !unknown_fields(&version.schema, old).is_empty() {
            return Ok(Some(inspect(old)));
        }
        let Some(view) = crd.complete_view() else {
            return Err(Unavailable::Lasting("no served version shows every stored field".into()));
        };
        let Subject { namespace, name, .. } = self.subject;
        let revision = Revision { namespace, name, resource_version: old["metadata"]["resourceVersion"].text() };
        let Some(text) = self.lookup.stored(crd, view, revision)? else { return Ok(None) };
        let stored = Json::parse(&text).map_err(|_| Unavailable::Passing("the stored object is not JSON".into()))?;
        Ok(Some(inspect(&stored)))
    }
}
