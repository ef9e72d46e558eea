//! All that a rule may look at.

use std::sync::Arc;

use super::{Lookup, Mode, Revision, Subject, Unavailable};
use crate::compare::{View, show_same_object};
use crate::json::Json;
use crate::object::{Caller, Gvk, Writers};
use crate::schema::intercept::Openness;
use crate::schema::{Crd, Node, Version, builtin, unknown_fields};

/// What one rule is given to check one subject.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub subject: &'a Subject<'a>,
    /// The subject's own CRD.
    pub crd: Option<&'a Crd>,
    pub lookup: &'a dyn Lookup,
    pub mode: Mode,
    /// The deployers that the configuration names.
    pub deployers: &'a Writers,
    pub operators: &'a Writers,
}

/// What the API server has done to the unknown fields of the object in a write.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pruning {
    /// The unknown fields are gone. Only the applied manifest can show them.
    Done,
    /// The object's CRD is open, so unknown fields are kept. The API server may still prune while a CRD is being opened
    /// or closed.
    Intercepted,
    /// Nothing was pruned, because the object is not a write sent by an API server.
    NotDone,
}

/// The best schema that there is for a built-in kind.
pub struct BuiltinSchema {
    pub root: Arc<Node>,
    /// Why the cluster's schema could not be read. `root` is then our bundled schema, and the cluster may be newer or
    /// older.
    pub doubt: Option<Unavailable>,
}

impl<'a> Context<'a> {
    pub fn pruning(&self) -> Pruning {
        match self.subject.write() {
            Some(_) if self.crd.is_some_and(|crd| crd.openness.has_open_nodes()) => Pruning::Intercepted,
            Some(write) if write.caller == Caller::ApiServer => Pruning::Done,
            _ => Pruning::NotDone,
        }
    }

    /// The subject's version of its CRD, if that is served.
    pub fn version(&self) -> Option<&'a Version> {
        self.crd?.version(self.subject.gvk.version)
    }

    /// The subject's schema, without asking the cluster: from its CRD, or our bundled schema for a built-in kind.
    pub fn schema(&self) -> Option<&Arc<Node>> {
        match self.crd {
            Some(_) => self.version().map(|version| version.schema.shared()),
            None => builtin::find(self.subject.gvk).map(builtin::Builtin::schema),
        }
    }

    /// Asks the cluster for a built-in kind's schema.
    pub fn builtin_schema(&self, gvk: Gvk<'_>) -> Option<BuiltinSchema> {
        let doubt = match self.lookup.builtin_schema(gvk) {
            Ok(root) => return Some(BuiltinSchema { root: root?, doubt: None }),
            Err(Unavailable::NoCluster) => None,
            Err(reason) => Some(reason),
        };
        Some(BuiltinSchema { root: builtin::find(gvk)?.schema().clone(), doubt })
    }

    /// Calls `inspect` with the object that this update replaces, including the stored fields that the request's
    /// version hides. `None` if another write has replaced the object since: this update will then conflict, and its
    /// retry brings the newer object.
    ///
    /// Our patch will contain stored values. So the sender of the review must prove that it already has the object. The
    /// proof is the uid, because a resourceVersion can be guessed.
    pub fn with_stored<T>(&self, inspect: impl FnOnce(&Json<'_>) -> T) -> Result<Option<T>, Unavailable> {
        let (Some(crd), Some(version), Some(old)) = (self.crd, self.version(), self.subject.old()) else {
            return Ok(None);
        };
        // Our copy of the CRD and the API server's copy do not change at the same moment. So the only proof that the
        // API server used an open schema is a field that a closed schema would have pruned.
        if crd.openness == Openness::Open && !unknown_fields(&version.schema, old).is_empty() {
            return Ok(Some(inspect(old)));
        }
        let view =
            crd.complete_view().ok_or(Unavailable::Lasting("no served version shows every stored field".into()))?;
        let Subject { namespace, name, .. } = self.subject;
        let revision = Revision { namespace, name, resource_version: old.resource_version() };
        let Some(text) = self.lookup.stored(crd, view, revision)? else { return Ok(None) };
        let stored = Json::parse(&text).map_err(|_| Unavailable::Passing("the stored object is not JSON".into()))?;
        if stored["metadata"]["uid"] != old["metadata"]["uid"] {
            return Ok(None);
        }
        let views = (View { schema: &version.schema, value: old }, View { schema: &view.schema, value: &stored });
        // A Scale has none of the object's other fields, so there is nothing to compare.
        if !self.subject.is_scale_write() && !show_same_object(views.0, views.1) {
            return Err(Unavailable::Passing("the request's old object does not match the stored object".into()));
        }
        Ok(Some(inspect(&stored)))
    }
}
