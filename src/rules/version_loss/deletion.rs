//! A deletion through a version that lacks stored fields.
//!
//! If the object has finalizers, the API server only marks it as deleted. That is an update like any other, but no
//! webhook may patch it. It erases the fields just before the object's operator reads them to clean up.

use super::erasure::Update;
use crate::engine::{Problem, Severity, Unavailable};
use crate::gitops::helm::ReleaseId;
use crate::json::{Json, Path};
use crate::object::{Write, is_left_by_typed_client};
use crate::schema::intercept::Openness;
use crate::schema::only_in;

impl Update<'_> {
    pub fn check_deletion(&self) -> Vec<Problem> {
        if !self.old.has_finalizers() || self.crd.openness == Openness::Open || self.erasable().is_empty() {
            return Vec::new();
        }
        let Self { crd, version, context, .. } = self;
        // kubectl, the garbage collector and the namespace controller use the preferred version, and cannot choose.
        let has_no_choice = crd.preferred().is_some_and(|preferred| preferred.name == version.name)
            || context.subject.write().is_some_and(Write::is_by_garbage_collector);
        let safe = crd.complete_view();
        let hint = safe.map_or("Set served: true on the CRD's storage version.".into(), |safe| {
            format!(
                "Delete through {}, for example with `kubectl delete {}.{}.{} NAME`.",
                safe.api_version, crd.plural, safe.name, crd.group
            )
        });
        // An uninstall that has begun must finish. The object then stays, with its fields.
        let is_skippable = ReleaseId::of(self.old).is_some();
        let problem = |path: &Path<'_>, message, severity| {
            Problem { severity, is_skippable, ..Problem::new(path, message, &hint) }
                .advisory_if(has_no_choice || safe.is_none())
        };
        let erased = |stored: &Json<'_>, path: &Path<'_>| {
            let message = format!(
                "{path} is stored but is not in {}, so this deletion erases it before the object's finalizers have run.",
                version.api_version
            );
            let erased =
                problem(path, message, Severity::Irreparable).losing_data().advisory_if(path.is_under("status"));
            erased.harmless_if(is_left_by_typed_client(stored, path, context.deployers))
        };
        let (storage, visible) = (&crd.storage().schema, &version.schema);
        match context
            .with_stored(|it| only_in(storage, visible, it).iter().map(|field| erased(it, &field.path)).collect())
        {
            Ok(problems) => problems.unwrap_or_default(),
            Err(reason) => {
                let message =
                    format!("prunesafe cannot tell whether this deletion erases a stored field, because {reason}.");
                let may_be_known_soon = matches!(reason, Unavailable::Passing(_));
                vec![problem(&Path::default(), message, Severity::Undecided).advisory_if(!may_be_known_soon)]
            }
        }
    }
}
