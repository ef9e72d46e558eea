//! A CRD update that removes a field which stored objects use, or the deletion of a CRD that has objects.
//!
//! After such an update no read shows the field, and each object's next write erases it. Deleting a CRD deletes all its
//! objects. Usually the update or the deletion is only one step of a rollback, a sync or an uninstall. So the default
//! is to keep the field or the CRD, and to let the rest of that operation finish.

mod deletion;
mod dropped;
mod narrowing;
mod outdated;
#[cfg(test)]
mod tests;
mod update;
mod upgrade;

use crate::engine::accept::{ACCEPT, acceptance_in};
use crate::engine::{
    Context, Descriptor, Harm, Incident, Installed, Interest, Mode, Operations, Problem, Rule, Subject, UpgradeCheck,
    cel,
};
use crate::gitops::helm::{self, ReleaseId};
use crate::object::{GARBAGE_COLLECTORS, Write};
use crate::schema::{Crd, Detail, kept};
use deletion::{problem_of_deletion, problem_of_leaving_chart};
use outdated::problem_of_outdated_crd;
use update::{Revision, problems_of_kept_fields, problems_of_release, problems_of_write};
use upgrade::Losses;

pub const RULE: Descriptor = Descriptor::new::<CrdDropsField>("crd-drops-field", Mode::Patch)
    .catching("A CRD update or deletion that would erase stored data")
    .preventing(Harm::ErasesStored)
    .with_repair()
    .guarding_crds();

#[derive(Default)]
struct CrdDropsField;

impl Rule for CrdDropsField {
    fn on_write(&self, context: &Context<'_>, write: &Write<'_>) -> Vec<Problem> {
        let (new, Some(old)) = (context.subject.object, write.old) else { return Vec::new() };
        if !context.subject.gvk.is_crd() || old["spec"] == new["spec"] && !kept::has_any(new) {
            return Vec::new();
        }
        let [Ok(old_crd), Ok(new_crd)] = [old, new].map(|crd| Crd::compile(crd, Detail::Fields)) else {
            return Vec::new();
        };
        let release = if helm::is_manager(write.field_manager) { ReleaseId::of(new) } else { None };
        let revisions = (Revision { tree: old, crd: &old_crd }, Revision { tree: new, crd: &new_crd });
        let mut problems = problems_of_write(revisions.0, revisions.1, release, context);
        // Read the acceptance from the old CRD. Flux and OLM replace a CRD with the vendor's copy, which lacks the
        // annotation.
        for problem in &mut problems {
            problem.acceptance = old.annotations()[ACCEPT].as_str().map(String::from);
        }
        problems
    }

    fn on_deletion(&self, context: &Context<'_>) -> Vec<Problem> {
        let subject = context.subject;
        if !subject.gvk.is_crd() || subject.object.is_being_deleted() {
            return Vec::new();
        }
        let Ok(crd) = Crd::compile(subject.object, Detail::Fields) else { return Vec::new() };
        // The CRD's owner has been deleted already, and may be waiting with a finalizer.
        let is_collected = subject.object.has_owner() && subject.write().is_some_and(Write::is_by_garbage_collector);
        Vec::from_iter(problem_of_deletion(&crd, context.lookup).map(|problem| problem.advisory_if(is_collected)))
    }

    fn on_stored(&self, context: &Context<'_>) -> Vec<Problem> {
        let Subject { gvk, name, .. } = context.subject;
        let Some((plural, group)) = name.split_once('.').filter(|_| gvk.is_crd()) else { return Vec::new() };
        // In a scan, the subject has only the CRD's metadata. So take the schemas from the catalog.
        let crd = context.lookup.catalog().and_then(|catalog| catalog.by_resource(group, plural));
        crd.map_or_else(Vec::new, |crd| problems_of_kept_fields(crd))
    }

    fn on_incident(&self, context: &Context<'_>, incident: &Incident<'_>) -> Vec<Problem> {
        let (mut problems, crds) = match *incident {
            // A Job that runs first may migrate the objects before any field is lost.
            Incident::CrdReplacedByRelease { installed, new, release, may_migrate: false } => {
                (problems_of_release(installed, new, release, context), vec![installed, new])
            }
            Incident::CrdLeftChart { installed, drops_objects } => {
                (Vec::from_iter(problem_of_leaving_chart(installed, drops_objects, context.lookup)), vec![installed])
            }
            Incident::CrdInChartFolder { installed, in_chart } => {
                (Vec::from_iter(problem_of_outdated_crd(installed, in_chart)), vec![installed])
            }
            _ => return Vec::new(),
        };
        for problem in &mut problems {
            problem.acceptance = Some(acceptance_in(&crds));
        }
        problems
    }

    fn on_crd_upgrade<'a>(&self, installed: &'a Crd, new: &'a Crd) -> Option<Box<dyn UpgradeCheck<'a> + 'a>> {
        Some(Box::new(Losses::new(installed, new)))
    }

    fn interests(&self, installed: &Installed<'_>) -> Vec<Interest> {
        [self.repair_interests(installed), self.early_interests()].concat()
    }

    fn repair_interests(&self, _: &Installed<'_>) -> Vec<Interest> {
        let has_kept_fields = format!(
            "has(oldObject.metadata.annotations) && {} in oldObject.metadata.annotations",
            cel(kept::ANNOTATION)
        );
        vec![crds().on(Operations::Update).when(format!("object.spec != oldObject.spec || {has_kept_fields}"))]
    }

    /// Selects only deletions. An update must not wait for a prunesafe replica: a network plugin may need the update
    /// before any pod can start.
    fn destructive_interests(&self, _: &Installed<'_>) -> Vec<Interest> {
        vec![crds().on(Operations::Delete).when(format!(
            "!has(oldObject.metadata.deletionTimestamp) \
             && !(has(oldObject.metadata.ownerReferences) && request.userInfo.username in {})",
            cel(GARBAGE_COLLECTORS)
        ))]
    }

    fn early_interests(&self) -> Vec<Interest> {
        vec![crds().on(Operations::Delete)]
    }

    /// The API server calls `/validate` and the deletion gate in parallel, and shows the writer the first refusal. The
    /// gate's refusal names no object, so `/mutate` refuses before both.
    fn denies_early(&self, subject: &Subject<'_>, _: Mode, _: bool) -> bool {
        subject.gvk.is_crd() && subject.write().is_some_and(|write| write.is_deletion)
    }
}

fn crds() -> Interest {
    Interest::new("apiextensions.k8s.io", "customresourcedefinitions")
}
