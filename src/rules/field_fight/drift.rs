//! The differences that another manager has made, or that come from how a value is spelt.

use std::collections::BTreeMap;

use super::actor::{actor, autoscaler, is_person};
use super::foreseen::{AGGREGATION_HINT, is_aggregated, over_replicas};
use super::{REMEDY, REMEDY_FOR_EMPTY};
use crate::compare::spelling::has_same_meaning;
use crate::compare::{Change, Difference, Drift, Unexplained};
use crate::engine::{Cause, Context, Diagnosis, Problem, or_ignoring};
use crate::gitops::Deployer;
use crate::json::{Path, Step};
use crate::object::managed_fields::Entry;

const FOR_REMOVED: &str = "If kubectl get shows the setting in another field, use that field in Git. Otherwise upgrade the operator. If you do not need the field, remove it from Git.";

/// Takes all differences in a list that another manager has rewritten, and makes one problem of them.
pub fn rewritten_lists<'a>(context: &Context<'_>, drift: &Drift<'a>, open: &mut Unexplained<'a>) -> Vec<Diagnosis> {
    let mut lists = BTreeMap::new();
    for difference in &open.0 {
        let list = drift.schema.list_without_keys_around(&difference.path);
        let moves_items = matches!(difference.change, Change::AddedItem | Change::Reordered)
            || difference.change == Change::Missing && matches!(difference.path.last(), Some(Step::Index(_)));
        // A Kustomization applies the whole list, so it cannot omit a part of the list.
        let is_whole = moves_items || context.subject.deployer() == Deployer::Kustomization && list.is_some();
        let list = list.unwrap_or_else(|| difference.path.clone());
        let has_no_keys = drift.schema.at(&list).is_some_and(|it| it.list_keys.is_empty());
        if is_whole
            && has_no_keys
            && let Some(owner) = drift.other_owner(difference)
        {
            lists.insert(list, owner);
        }
    }
    open.0.retain(|difference| !lists.keys().any(|list| difference.path.starts_with(list)));
    lists.into_iter().map(|(list, owner)| by_other_manager(context, &list, "was rewritten", owner)).collect()
}

fn by_other_manager(context: &Context<'_>, path: &Path<'_>, what_happened: &str, owner: Entry<'_>) -> Diagnosis {
    let (subject, message) = (context.subject, format!("{path} {what_happened} by {}.", actor(context, owner, path)));
    let problem = if is_person(owner) {
        or_ignoring(
            subject,
            path,
            message,
            "To keep that change, put it into Git. To undo the change, apply the manifest again.",
        )
    } else if autoscaler(context, owner, path).is_some() {
        over_replicas(subject, path, message)
    } else if is_aggregated(subject, subject.object) && path.is_under("rules") {
        or_ignoring(subject, path, message, AGGREGATION_HINT)
    } else {
        or_ignoring(subject, path, message, REMEDY)
    };
    problem.caused_by(Cause::OtherManager)
}

/// Explains a workload that was scaled to zero. Such a write to `scale` leaves no entry in `managedFields`.
fn scaled_to_zero(context: &Context<'_>, Difference { path, found, .. }: &Difference<'_>) -> Option<Diagnosis> {
    if found.as_count() > 0 {
        return None;
    }
    let subject = context.subject;
    let problem = if let Some(autoscaler) = context.lookup.autoscaler_of(subject.gvk, subject.namespace, subject.name) {
        let message = format!("{path} was scaled to zero, most likely by the controller that manages {autoscaler}.");
        over_replicas(subject, path, message)
    } else {
        let message = format!(
            "{path} was scaled to zero, for example by kubectl scale or a downscaler. Kubernetes does not record who did that."
        );
        let remedy = "To undo the scaling, apply the manifest again. To keep the scaling, remove the field from Git.";
        or_ignoring(subject, path, message, remedy)
    };
    Some(problem.caused_by(Cause::OtherManager))
}

pub fn explain(context: &Context<'_>, drift: &Drift<'_>, difference: &Difference<'_>) -> Option<Diagnosis> {
    let Difference { change, path, declared, found, .. } = difference;
    let owner = drift.other_owner(difference);
    // Kubernetes normalises only quantities, so in a built-in kind another writer has really changed the value.
    let may_be_respelt =
        if owner.is_some() { !drift.is_typed() } else { drift.is_in_dry_run(difference) != Some(false) };
    let last_writer =
        drift.last_other_writer().map(|entry| format!(" Apart from the deployer, the last writer was {entry}."));
    let (cause, words, first) = match (change, owner) {
        (Change::Unknown | Change::Extraneous, _) => return None,
        (Change::Missing, _) if drift.is_new(difference) || drift.may_be_new(difference) => return None,
        (Change::Missing, _) if !drift.is_lost(difference) => {
            let words = format!("is in the manifest, but is no longer stored.{}", last_writer.unwrap_or_default());
            (Cause::EmptyValue, words, REMEDY_FOR_EMPTY)
        }
        (Change::Missing, None) => {
            (Cause::OtherManager, format!("is in the manifest, but has been removed.{}", last_writer?), FOR_REMOVED)
        }
        // Argo CD predicts a plain default, but not an allocated value such as a clusterIP.
        (Change::Changed, None) if drift.asks_for_default(difference) => {
            let message = format!("{path} is empty in the manifest, and the API server fills it in.");
            return Some(Problem::new(path, message, "Remove the field from Git.").caused_by(Cause::EmptyValue));
        }
        (Change::Changed, _) if may_be_respelt && !declared.is_null() && has_same_meaning(declared, found) => {
            let by = owner.map(|entry| format!(", by {entry}")).unwrap_or_default();
            let words = format!("is stored in a different spelling{by}.");
            (Cause::NormalisedValue, words, "Write the value in Git as kubectl get shows it.")
        }
        (Change::Changed, None) if *path == Path::of(&["spec", "replicas"]) && !drift.was_sent(difference) => {
            return scaled_to_zero(context, difference);
        }
        _ if drift.is_default(difference) => return None,
        _ => return Some(by_other_manager(context, path, change.in_words(), owner?)),
    };
    Some(or_ignoring(context.subject, path, format!("{path} {words}"), first).caused_by(cause))
}
