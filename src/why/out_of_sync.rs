//! The causes that lie with the deployer, and the differences that no rule can explain. They always warn.

use crate::compare::{Change, Difference, Drift, differences};
use crate::engine::{Problem, Subject};
use crate::json::Path;
use crate::object::argo_cd::{TRACKING_ANNOTATION, TRACKING_LABELS};
use crate::object::{DeployedBy, Listing, managed_fields};
use crate::rules::how_to_ignore;
use crate::schema::walk;

pub const RULE: &str = "out-of-sync";
const NOT_APPLIED: &str = "not-applied";
const MAX_SUSPECTS: usize = 100;
const DEFAULT_HINT: &str = "Write the default into Git, or annotate the Application with \
                            argocd.argoproj.io/compare-options=ServerSideDiff=true.";

pub fn problems(subject: &Subject<'_>, drift: &Drift<'_>, open: &[Difference<'_>]) -> Vec<Problem> {
    let mut problems = Vec::from_iter(shared(subject, drift));
    if let Some(status) = drift.refusal {
        let message = format!("the API server refuses to apply it, with status {status}.");
        let hint = "For its reason, run: kubectl apply --server-side --force-conflicts --dry-run=server";
        problems.push(Problem::new(&Path::default(), message, hint).caused_by(NOT_APPLIED));
    }
    problems.extend(left_behind(drift));
    let explained = open.iter().map(|difference| explain(subject, drift, difference));
    problems.extend(explained.filter(|problem| !drift.is_synced() || problem.cause == Some(NOT_APPLIED)));
    if !drift.exists && !drift.served.is_empty() {
        let rest = " If that was tried, the deployer has the error: Argo CD in the result of its last sync.";
        problems.push(not_applied(drift, &Path::default(), "it does not exist in the cluster.".into(), rest));
    }
    problems
}

fn explain(subject: &Subject<'_>, drift: &Drift<'_>, difference: &Difference<'_>) -> Problem {
    let (path, what_happened) = (&difference.path, difference.change.in_words());
    let is_missing = difference.change == Change::Missing;
    match drift.is_in_dry_run(difference) {
        _ if difference.change == Change::Extraneous => {
            let name = drift.listings.first().map_or("", |listing| listing.application.name());
            let message = format!("the Application \"{name}\" has deployed it, but it is no longer in Git.");
            let hint = "Put it back into Git. Or, if it is meant to go, sync with pruning, which deletes it.";
            Problem::new(path, message, hint).caused_by("not-in-git")
        }
        _ if drift.is_default(difference) => default_in_list(path, "It is not in the manifest, so", DEFAULT_HINT),
        Some(true) => {
            let message = format!("{path} {what_happened} on the way in, by a mutating webhook or by the API server.");
            let hint = format!("Write it in Git as it is stored. Or {}", how_to_ignore(subject, path));
            Problem::new(path, message, hint).caused_by("changed-on-admission")
        }
        Some(false) if is_missing && drift.may_be_new(difference) => {
            let writer =
                drift.last_other_writer().map(|it| format!(" The last other writer is {it}.")).unwrap_or_default();
            let message = format!(
                "{path} is not stored. Either it has not been applied yet, or somebody has removed it.{writer}"
            );
            let rest = " If it goes again, an operator removes it: upgrade that, or take the field out of Git.";
            not_applied(drift, path, message, rest)
        }
        Some(false) if !is_missing || drift.recorded.is_none() || drift.is_new(difference) => {
            let message = format!("{path} differs, and a dry run shows that applying this manifest would mend that.");
            not_applied(drift, path, message, "")
        }
        _ => {
            let state = if is_missing { "is in the manifest, but not in the object" } else { what_happened };
            let message = format!("{path} {state}. That is not explained: no other writer is on record.");
            let hint = "A write that only removes a field leaves no record, and neither does a mutating webhook. prunesafe \
                        why -f tries a dry run, and prunesafe's webhook names the writer the next time.";
            Problem::new(path, message, hint).caused_by("unexplained")
        }
    }
}

fn not_applied(drift: &Drift<'_>, path: &Path<'_>, message: String, rest_of_hint: &str) -> Problem {
    let hint = if drift.has_placeholder {
        "Have its deployer apply it. This text has masks, encrypted values or variables, which must not reach the cluster \
         as they stand."
    } else {
        "Apply it, or sync."
    };
    Problem::new(path, message, [hint, rest_of_hint].concat()).caused_by(NOT_APPLIED)
}

fn default_in_list(path: &Path<'_>, condition: &str, hint: &str) -> Problem {
    let message = format!(
        "{path} has the CRD's default, inside a list that is applied as a whole. {condition} Argo CD sees a difference \
         after every server-side apply."
    );
    Problem::new(path, message, hint).caused_by("default-in-list")
}

/// The fields that were applied last time and are still stored, but have left the manifest since.
fn left_behind(drift: &Drift<'_>) -> Vec<Problem> {
    // A Secret's `stringData` has become `data`.
    let is_comparable = !drift.manifest.is_null() && !drift.is_unserved() && !drift.gvk.is("", "Secret");
    let Some(recorded) = drift.recorded.as_ref().filter(|_| is_comparable) else { return Vec::new() };
    let mut problems = Vec::new();
    for Difference { change, path, declared, .. } in differences(drift.schema, recorded, drift.manifest) {
        // Argo CD adds its marks to `metadata`.
        let has_left = change == Change::Missing && !path.is_under("metadata") && !declared.is_empty();
        if has_left && drift.object.at(&path).is_some() {
            let message = format!("{path} has left the manifest since it was applied, and is still stored.");
            problems.push(not_applied(drift, &path, message, ""));
        }
    }
    problems
}

/// The problem of an object that two Applications claim.
fn shared(subject: &Subject<'_>, drift: &Drift<'_>) -> Option<Problem> {
    let (first, rest) = drift.listings.split_first().filter(|(first, _)| drift.exists && !first.is_extraneous())?;
    let first = first.application.name();
    let mut others: Vec<_> = rest.iter().filter(|it| !it.is_extraneous()).map(|it| it.application.name()).collect();
    // The user may have no right to list the other Application.
    if rest.is_empty() {
        let tracked_by = subject.deployed_by().filter(|it| it.kind == DeployedBy::APPLICATION && it.name != first);
        others.extend(tracked_by.map(|it| it.name.as_str()));
    }
    if others.is_empty() {
        return None;
    }
    let mut marks = [Path::annotation(TRACKING_ANNOTATION)].into_iter().chain(TRACKING_LABELS.map(Path::label));
    let path =
        marks.find(|mark| drift.object.at(mark).is_some()).unwrap_or_else(|| Path::annotation(TRACKING_ANNOTATION));
    let others = others.join("\" and \"");
    let message = format!(
        "the Applications \"{first}\" and \"{others}\" both claim it, and each sync takes {path} from the other."
    );
    Some(Problem::new(&path, message, "Keep it in the Git source of only one of them.").caused_by("shared-object"))
}

/// What can still be said when Argo CD sees a difference and we see none, as we lack the manifest in Git. It names the
/// list defaults that may be the cause, or else the writers.
pub fn suspects(drift: &Drift<'_>) -> Vec<Problem> {
    let is_puzzling = drift.exists && drift.is_out_of_sync() && !drift.listings.iter().any(Listing::is_extraneous);
    let Some(name) = drift.listings.first().filter(|_| is_puzzling).map(|it| it.application.name()) else {
        return Vec::new();
    };
    let command = format!("argocd app manifests {name} | prunesafe why -f -");
    let mut problems = Vec::new();
    if drift.manifest.is_null() && drift.compares_without_defaults() {
        let hint = format!("{DEFAULT_HINT} To be sure, run: {command}");
        walk(drift.schema, drift.object, |path, node, value| {
            let is_default = node.is_some_and(|it| it.defaults_to(value)) && drift.schema.is_in_list_without_keys(path);
            if is_default
                && problems.len() < MAX_SUSPECTS
                && drift.applier.is_some_and(|it| it.owns(path, drift.object))
            {
                problems.push(default_in_list(path, "If Git leaves it out,", &hint));
            }
            !is_default
        });
    }
    if !problems.is_empty() {
        return problems;
    }
    let evidence = if drift.manifest.is_null() {
        "no manifest is recorded to compare it with"
    } else {
        "it agrees with its manifest"
    };
    let writers = managed_fields::entries(drift.object).filter(|entry| entry.subresource() != "status");
    let writers = writers.map(|entry| entry.to_string()).collect::<Vec<_>>().join(", and by ");
    let writers = if writers.is_empty() { writers } else { format!(" It was written by {writers}.") };
    let message = format!("Argo CD sees a difference that is not explained: {evidence}.{writers}");
    let hint = match drift.after_dry_run {
        None => format!("Git may have changed since the last sync. To compare with Git, run: {command}"),
        Some(_) => format!("A field may have left Git since the last sync. See: argocd app diff {name}"),
    };
    vec![Problem::new(&Path::default(), message, hint).caused_by("unexplained")]
}
