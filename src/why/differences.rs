//! The differences that the deployer causes, and those that no rule can explain.

use super::deletion;
use crate::compare::{Change, Difference, Drift, differences};
use crate::engine::{Cause, Diagnosis, Problem, Remedy, Subject, also_in_syncs, or_ignoring};
use crate::gitops::Deployer;
use crate::gitops::argo_cd::{self, COMPARE_OPTIONS, SYNC_OPTIONS};
use crate::json::Path;

const STEADY_RENDERING: &str = "Give the chart a fixed value or an existing Secret. The chart then does not generate the value with randAlphaNum, genCA or now. Helm's function lookup does not help, because it finds nothing under Argo CD.";

pub fn problems(subject: &Subject<'_>, drift: &Drift<'_>, open: &[Difference<'_>]) -> Vec<Diagnosis> {
    let mut problems = left_behind(subject, drift);
    let explained = open.iter().map(|difference| explain(subject, drift, difference));
    problems.extend(explained.filter(|problem| !drift.is_synced() || problem.cause == Some(Cause::NotApplied)));
    problems
}

fn explain(subject: &Subject<'_>, drift: &Drift<'_>, difference: &Difference<'_>) -> Diagnosis {
    let (path, what_happened) = (&difference.path, difference.change.in_words());
    let is_missing = difference.change == Change::Missing;
    let is_looping = drift.is_just_synced() && drift.is_out_of_sync();
    match drift.is_in_dry_run(difference) {
        _ if difference.change == Change::Extraneous => not_in_git(subject, drift),
        _ if drift.is_default(difference) => default_in_list(subject, path, "The field is not in the manifest, so"),
        Some(true) => {
            let message = format!(
                "{path} {what_happened} by a mutating webhook or by the API server, before the object is stored."
            );
            or_ignoring(subject, path, message, "Change the field in Git to the value that the cluster stores.")
                .caused_by(Cause::ChangedOnAdmission)
        }
        Some(false) if is_looping && !is_missing && drift.is_rendered() => unstable_render(
            subject,
            path,
            format!(
                "{path} differs, although this revision has been synced. Nobody has written the field since the sync."
            ),
        ),
        Some(false) if is_missing && drift.may_be_new(difference) && !is_looping => {
            let writer = drift
                .last_other_writer()
                .map(|it| format!(" Apart from the deployer, the last writer was {it}."))
                .unwrap_or_default();
            let message = format!(
                "{path} is not stored. Either it has not been applied yet, or somebody has removed it.{writer}"
            );
            let rest = " If the field disappears again, an operator is removing it. Upgrade that operator, or remove the field from Git.";
            not_applied(subject, drift, path, message, rest)
        }
        Some(false) if !is_missing || drift.recorded.is_none() && !is_looping || drift.is_new(difference) => {
            let message =
                format!("{path} differs. A dry run shows that applying this manifest would remove the difference.");
            not_applied(subject, drift, path, message, "")
        }
        _ => {
            let state = if is_missing { "is in the manifest, but not in the object" } else { what_happened };
            let message = format!(
                "{path} {state}. The cause is not known: metadata.managedFields names no other writer of this field."
            );
            let hint = "Kubernetes does not record mutating webhooks, or writes that only remove a field. To look for a mutating webhook, give the manifest to prunesafe why -f. If prunesafe's webhook is installed, its audit log names the writer next time.";
            Problem::new(path, message, hint).caused_by(Cause::Unexplained)
        }
    }
}

/// The problem of a change that has not been applied. Its hint never advises a step that has just been done.
pub fn not_applied(
    subject: &Subject<'_>,
    drift: &Drift<'_>,
    path: &Path<'_>,
    message: String,
    rest_of_hint: &str,
) -> Diagnosis {
    const OR_UNSTABLE: &str = " If nothing has changed, the chart generates a new value each time, for example with randAlphaNum, genCA or now. Give the chart a fixed value instead.";
    let (hint, is_rendered) = match subject.deployer() {
        _ if drift.has_placeholder => (
            "Let the deployer apply the object. Do not apply this manifest yourself, because it has hidden values, encrypted values or variables.",
            false,
        ),
        _ if drift.is_just_synced() => (
            "The manifests in Git have been synced. If you have changed this manifest, commit it.",
            drift.is_rendered(),
        ),
        Deployer::Kustomization => (
            "If you have changed this manifest, commit it. If the manifest is already in Git, run prunesafe why on its Kustomization.",
            false,
        ),
        Deployer::HelmRelease => (
            "If you have changed this manifest, commit it. If the manifest is already in Git, run prunesafe why on its HelmRelease.",
            true,
        ),
        Deployer::Helm => ("If the chart or its values have changed, upgrade the release.", true),
        Deployer::ArgoCd | Deployer::Unknown => ("Apply the manifest, or sync.", false),
    };
    let unstable = if is_rendered && drift.object.at(path).is_some() && !path.is_empty() { OR_UNSTABLE } else { "" };
    Problem::new(path, message, [hint, unstable, rest_of_hint].concat()).caused_by(Cause::NotApplied)
}

pub fn unstable_render(subject: &Subject<'_>, path: &Path<'_>, message: String) -> Diagnosis {
    let problem = if path.is_empty() {
        Problem::new(
            path,
            message,
            format!("{STEADY_RENDERING} To find the field, pipe argocd app manifests into prunesafe why -f -."),
        )
    } else {
        also_in_syncs(subject, or_ignoring(subject, path, message, STEADY_RENDERING))
    };
    problem.caused_by(Cause::UnstableRender)
}

pub fn default_in_list(subject: &Subject<'_>, path: &Path<'_>, condition: &str) -> Diagnosis {
    let message = format!(
        "{path} is filled in by the API server, inside a list that is applied as a whole. {condition} Argo CD sees a \
         difference after every server-side apply."
    );
    let option = format!("{COMPARE_OPTIONS}: ServerSideDiff=true");
    let remedy = Remedy::new(format!("Write the defaults into Git, or annotate the Application with {option}."));
    let remedy = remedy.in_deployer(subject, &["metadata:", "annotations:", &option]);
    Problem::with_remedy(path, message, remedy).caused_by(Cause::DefaultInList)
}

fn not_in_git(subject: &Subject<'_>, drift: &Drift<'_>) -> Diagnosis {
    let name = drift.listings.first().map_or("", |listing| listing.application.name());
    let mut message = format!("the Application \"{name}\" has deployed it, but it is no longer in Git.");
    let overlooking =
        |remedy: Remedy| remedy.with_kubectl("annotate", subject, &[&format!("{COMPARE_OPTIONS}=IgnoreExtraneous")]);
    let cost = deletion::cost_of(subject.gvk);
    if let Some(cost) = cost {
        message = format!("{message} Deleting the object deletes {cost}.");
    }
    let automated = drift.listings.first().map(|listing| &listing.application.0["spec"]["syncPolicy"]["automated"]);
    if automated.is_some_and(|automated| automated.is_object() && !automated["prune"].is_true()) {
        message += " The Application's automated sync does not prune, since automated.prune is not set.";
    }
    if let Some(other) = drift.listings.iter().find(|listing| !listing.is_extraneous()) {
        let other = other.application;
        let message = format!("{message} The object has moved to the Application \"{}\".", other.name());
        let remedy = Remedy::new(
            "Sync the Application that now has the object in Git. That sync takes over the object. Do not prune before that sync.",
        );
        let remedy = remedy.running(&["argocd", "app", "sync", &format!("{}/{}", other.0.namespace(), other.name())]);
        return Problem::with_remedy(&Path::default(), message, remedy).caused_by(Cause::NotInGit);
    }
    let remedy = if argo_cd::options(drift.object, SYNC_OPTIONS).any(|option| option == "Prune=false") {
        overlooking(Remedy::new(
            "The object has Prune=false, so no sync removes it. Put the object back into Git, or tell Argo CD to ignore the object. Delete the object only if you no longer need it.",
        ))
    } else if cost.is_some() {
        let words = "Put the object back into Git, or keep it outside Git with the annotations below. Sync with pruning only if you want to delete the object and its data.";
        overlooking(deletion::with_protection(Remedy::new(words), subject))
    } else {
        Remedy::new(
            "Put the object back into Git. If you want to delete the object instead, sync only this resource, with pruning.",
        )
    };
    Problem::with_remedy(&Path::default(), message, remedy).caused_by(Cause::NotInGit)
}

/// The fields that were applied last time and are still stored, but have left the manifest since.
fn left_behind(subject: &Subject<'_>, drift: &Drift<'_>) -> Vec<Diagnosis> {
    // A Secret's `stringData` has become `data`.
    let is_comparable = !drift.manifest.is_null() && !drift.is_unserved() && !drift.gvk.is("", "Secret");
    let Some(recorded) = drift.recorded.as_ref().filter(|_| is_comparable) else { return Vec::new() };
    let mut problems = Vec::new();
    for Difference { change, path, declared, .. } in differences(drift.schema, recorded, drift.manifest) {
        // Skip `metadata`, since Argo CD adds its tracking labels and annotations there.
        let has_left = change == Change::Missing && !path.is_under("metadata") && !declared.is_empty();
        if has_left && drift.object.at(&path).is_some() {
            let message =
                format!("{path} has been removed from the manifest since the last apply, but is still stored.");
            problems.push(not_applied(subject, drift, &path, message, ""));
        }
    }
    problems
}
