//! Explains an Argo CD Application: first its own status and its last sync, and then each of its resources.

use std::collections::HashSet;

use super::explained::{Explained, Report, out_of_sync};
use super::health::{END_RUNNING_SYNC, FOR_CIRCLE, later_steps};
use super::session::Session;
use super::target::{Source, Target};
use super::words::{find, has, repeated};
use super::{awaited, deletion, refusal, repository, stalled};
use crate::engine::{Cause, Diagnosis, Origin, Problem, Subject};
use crate::gitops::{Application, Listing};
use crate::inputs::Render;
use crate::json::{Json, Path};
use crate::object::{Gvk, ObjectRef};

/// This many self-heals in a row count as a loop. A single self-heal has only undone one edit.
const LOOPING_SELF_HEALS: u64 = 3;
const CONFIRMATION: &str = "pruning confirmation";

pub async fn explain(session: &Session<'_>, application: Application<'_>, render: Option<Render<'_>>) -> Report {
    let (name, mut report) = (application.name(), Report::default());
    let (mut resources, rendered) = repository::explain(session, application.0, render, &[]).await;
    let unrendered = application.listings().filter(|listing| !rendered.contains(listing.object()));
    let targets = unrendered.map(|listing| Target { id: listing.object(), source: Source::Listing(listing) });
    resources.append(session.explain(targets).await);
    if application.0.is_being_deleted() {
        return being_deleted(application, resources);
    }
    report.add_all(own_findings(application));
    report.append(resources);
    let operation = application.operation();
    let has_failed = matches!(operation["phase"].text(), "Failed" | "Error");
    if has_failed
        && !report.has_stopped_sync()
        && application.status() != "Synced"
        && !application.results().any(|it| it.was_refused())
    {
        let subject = Subject::new(application.0, Origin::Stored);
        for problem in refusal::explain(&subject, None, operation["message"].text()) {
            report.add(out_of_sync(&subject, problem));
        }
    }
    if report.has_stopped_sync() || awaited(application).is_some() {
        report.drop_unreached();
    }
    awaited::look_behind(session.reader, &mut report, Some(application)).await;
    let notices = &mut report.summary.notices;
    if has_failed && application.is_operation_current() && !report.findings.is_empty() {
        let command = format!("argocd app sync {}/{name}", application.0.namespace());
        notices.insert(format!("Argo CD does not repeat a failed sync. If your fix is not a commit, run: {command}"));
    }
    if !application.is_healthy() && report.findings.is_empty() {
        notices.insert(format!(
            "Argo CD reports {name} as {}, but none of its objects shows a fault. If this does not change, check that the objects' controllers run. Also look for a custom health check in argocd-cm.",
            application.health()
        ));
    }
    if has_failed
        && !operation["syncResult"]["resources"].is_empty()
        && !application.is_operation_current()
        && !report.findings.is_empty()
    {
        notices.insert(format!(
            "The last sync of {name} used an earlier revision. If the cause has been fixed since, sync again."
        ));
    }
    if application.is_syncing() && !operation["syncResult"].is_null() && !application.is_operation_current() {
        notices.insert(format!(
            "The running sync of {name} uses an earlier revision, and blocks the sync of the newer revision. If the cause has been fixed \
             since, run: argocd app terminate-op {}/{name}",
            application.0.namespace()
        ));
    }
    if has_failed && application.is_operation_current() && report.findings.is_empty() {
        // A policy that refuses a Secret may put one of the Secret's values into its message, as ordinary text.
        let error = if application.results().any(|it| it.was_refused() && it.object().gvk.is("", "Secret")) {
            "The error is about a Secret, so it is not shown.".into()
        } else {
            format!("The error was: {}", repeated(operation["message"].text()))
        };
        notices.insert(format!(
            "The last sync of {name} has failed, though nothing differs now. Sync again to clear the failure. {error}"
        ));
    }
    if report.findings.is_empty() && application.self_heals() >= LOOPING_SELF_HEALS {
        let (count, time) = (application.self_heals(), operation["startedAt"].text());
        notices.insert(format!("Self-healing has synced {name} {count} times in a row, last at {time}. If that continues, run why again while the Application is OutOfSync."));
    }
    if application.status().is_empty() && report.findings.is_empty() {
        report.add_unexamined(format!("Argo CD has not compared the Application {name} yet: check that Argo CD's controller runs, and watches this namespace"));
    }
    report
}

/// Explains an Application that is being deleted. Argo CD deletes the resources first, and says nothing while it waits.
fn being_deleted(application: Application<'_>, mut report: Report) -> Report {
    let (subject, name) = (Subject::new(application.0, Origin::Stored), application.name());
    let since = application.0["metadata"]["deletionTimestamp"].text();
    let problem = |message: String, remedy: &str| {
        out_of_sync(&subject, Problem::new(&Path::default(), message, remedy).caused_by(Cause::StuckDeleting))
    };
    let error = application.0.condition("DeletionError")["message"].as_str();
    report.add_all(Vec::from_iter(error.map(|words| match refusal::of_webhook(&subject, words) {
        Some(known) => out_of_sync(&subject, known),
        None => problem(
            format!("it was deleted at {since}, and Argo CD cannot delete its resources: {}", repeated(words)),
            "Fix the cause of that error. If the project or the cluster has been removed, add it again. To delete only the Application and keep its resources, remove the Application's finalizer.",
        ),
    })));
    if report.keep_obstacles_to_deletion() {
        report.summary.notices.insert(format!(
            "{name} was deleted at {since}. Argo CD removes the Application once its resources are gone."
        ));
    } else {
        report.add(problem(
            format!("it was deleted at {since}, and Argo CD deletes its resources first. No resource seems to be stuck."),
            "If this does not change, check that Argo CD's controller runs. To stop the deletion of the resources, remove the \
             Application's finalizer.",
        ));
    }
    report
}

/// The findings that need no access to the destination: the Application's conditions, and how far its last sync has come.
pub fn own_findings(application: Application<'_>) -> Vec<Explained> {
    if application.0.is_being_deleted() {
        return being_deleted(application, Report::default()).findings;
    }
    let subject = Subject::new(application.0, Origin::Stored);
    let (of_objects, conditions): (Vec<_>, Vec<_>) = application.0["status"]["conditions"]
        .items()
        .iter()
        .partition(|condition| refused_in_diff(application, condition["message"].text()).is_some());

    let as_deployer = Subject::new(application.0, Origin::Stored).deployed_as(application.identity());
    let mut problems: Vec<_> = conditions
        .iter()
        .filter_map(|it| of_condition(&as_deployer, it["type"].text(), it["message"].text()))
        .collect();
    // One fault in Argo CD's view of the cluster shows in several conditions.
    let mut seen = HashSet::new();
    problems.retain(|problem| seen.insert(problem.message.clone()));
    let problems = problems.into_iter().chain(blocked(application));
    let mut findings: Vec<_> = problems.map(|problem| out_of_sync(&subject, problem)).collect();
    let about = |id: ObjectRef<'_>, problems: &dyn Fn(&Subject<'_>) -> Vec<Diagnosis>| {
        let subject = Subject::identified(&Json::Null, id.gvk, id.namespace, id.name, Origin::Stored)
            .deployed_as(application.identity());
        problems(&subject).into_iter().map(|problem| out_of_sync(&subject, problem)).collect::<Vec<_>>()
    };
    for (id, words) in of_objects.iter().filter_map(|it| refused_in_diff(application, it["message"].text())) {
        findings.extend(about(id, &|subject| refusal::explain(subject, None, words)));
    }
    if application.operation()["phase"].text() != "Succeeded" {
        for result in application.results() {
            findings.extend(
                about(result.object(), &|subject| of_result(subject, result)).into_iter().map(Explained::into_awaited),
            );
        }
    }
    if let Some((what, id)) = awaited(application) {
        let waits = about(id, &|subject| Vec::from_iter(waiting(subject, application, what))).into_iter();
        findings.extend(waits.map(|wait| if what == CONFIRMATION { wait } else { wait.into_awaited() }));
    }
    findings
}

/// The object whose dry run has failed in a server-side diff, and the API server's error message.
fn refused_in_diff<'a>(application: Application<'a>, words: &'a str) -> Option<(ObjectRef<'a>, &'a str)> {
    let [kind, name, reason] = find(r"(?s)in dryrun mode for resource (\w+)/(\S+): (.*)", words)?;
    let id = application.listings().map(|it| it.object()).find(|it| it.gvk.kind == kind && it.name == name)?;
    Some((id, reason))
}

fn of_condition(subject: &Subject<'_>, of_type: &str, words: &str) -> Option<Diagnosis> {
    // Errors from the repo server come wrapped in a gRPC error.
    let reason = words.rsplit("desc = ").next().unwrap_or(words);
    let problem = |cause, lead: &str, remedy: &str| {
        Some(Problem::new(&Path::default(), format!("{lead}: {}", repeated(reason)), remedy).caused_by(cause))
    };
    // Argo CD lists every kind of a cluster, so the conversion webhook of any kind can stop all of its Applications.
    if matches!(of_type, "ComparisonError" | "UnknownError")
        && let Some(mut problem) = refusal::of_webhook(subject, words)
    {
        problem.message = format!("Argo CD cannot compare it: {}", problem.message);
        return Some(problem);
    }
    match of_type {
        "ComparisonError" if words.starts_with("Failed to load target state") => {
            Some(stalled::without_manifests(reason))
        }
        "ComparisonError" if has("Failed to load live state|Failed to compare desired state", words) => {
            refusal::explain(subject, None, words).pop()
        }
        "ComparisonError" | "UnknownError" => problem(Cause::Failed, "Argo CD says", "Fix the cause of that error."),
        "InvalidSpecError" if has("not permitted|do not match any of the allowed", words) => problem(
            Cause::Misconfigured,
            "its AppProject does not allow it",
            "Change the AppProject: allow the repository in sourceRepos, or allow the cluster and the namespace in destinations.",
        ),
        "InvalidSpecError" => problem(
            Cause::Misconfigured,
            "Argo CD finds its spec invalid",
            "Correct the Application's spec. If the spec is right, create the missing project, or register the missing cluster.",
        ),
        "SyncError" if words.contains("wipe out all resources") => problem(
            Cause::Misconfigured,
            "its source has no manifests",
            "Correct the source's path, or set directory.recurse. Set automated.allowEmpty only if you want to delete all of the Application's resources.",
        ),
        "ExcludedResourceWarning" => problem(
            Cause::NotApplied,
            "Argo CD does not apply one of its manifests",
            "Remove that kind from resource.exclusions in argocd-cm, or deploy the object in another way.",
        ),
        "RepeatedResourceWarning" => {
            let [resource, times] = find(r"^Resource (\S+) appeared (\d+) times", words)?;
            let message = format!("its sources contain {resource} {times} times, and only the last copy counts.");
            Some(Problem::new(&Path::default(), message, "Keep only one copy.").caused_by(Cause::SharedObject))
                .filter(|_| Application(subject.object).status() != "Synced")
        }
        _ => None,
    }
}

fn blocked(application: Application<'_>) -> Option<Diagnosis> {
    let operation = application.operation();
    let is_blocked =
        operation["phase"].text() == "Running" && operation["message"].text().contains("blocked by sync window");
    let remedy = "Wait for the window to open, or change the AppProject's syncWindows.";
    is_blocked.then(|| {
        Problem::new(&Path::default(), "a sync window blocks its sync.".into(), remedy).caused_by(Cause::Suspended)
    })
}

/// The problems in one result of a sync. The refusal of a listed resource is skipped here: it is reported with that
/// resource, where the stored object is available.
fn of_result(subject: &Subject<'_>, result: Listing<'_>) -> Vec<Diagnosis> {
    let is_listed =
        || result.application.listings().any(|it| it.result().is_some_and(|own| own.object() == result.object()));
    if result.was_refused() {
        return if is_listed() { Vec::new() } else { refusal::explain(subject, None, result.message()) };
    }
    match (result.has_failed(), result.is_hook()) {
        (false, _) => Vec::new(),
        (true, true) => vec![stalled::hook_failed(subject, result.message())],
        (true, false) => vec![stalled::not_ready(
            subject,
            format!("the sync has failed because this object is Degraded: {}", repeated(result.message())),
            "",
        )],
    }
}

/// What a running sync waits for, such as a healthy state or a deletion, and the object that it waits on.
fn awaited(application: Application<'_>) -> Option<(&str, ObjectRef<'_>)> {
    let operation = application.operation();
    let pattern = r"^waiting for (healthy state|completion of hook|deletion|pruning confirmation)(?: of)?(?: hook)? ([^/\s]*)/(\w+)/(\S+)";
    let [what, group, kind, name] =
        find(pattern, operation["message"].text()).filter(|_| operation["phase"].text() == "Running")?;
    let mut known = application.results().chain(application.listings()).map(|it| it.object());
    let unlisted = ObjectRef { gvk: Gvk { group, version: "", kind }, namespace: "", name };
    Some((what, known.find(|it| it.gvk.is(group, kind) && it.name == name).unwrap_or(unlisted)))
}

fn waiting(subject: &Subject<'_>, application: Application<'_>, what: &str) -> Option<Diagnosis> {
    let since = application.operation()["startedAt"].text();
    let message = format!("the sync that began at {since} waits for its {}.", what.trim_end_matches(" of hook"));
    if what == CONFIRMATION {
        let cost = deletion::cost_of(subject.gvk)
            .map(|cost| format!(" Deleting the object deletes {cost}."))
            .unwrap_or_default();
        // There is nothing to paste, since the command confirms every deletion of this sync.
        let remedy = "Put the object back into Git. Run argocd app confirm-deletion only if you want to delete everything that this sync prunes.";
        return Some(Problem::new(&Path::default(), message + &cost, remedy).caused_by(Cause::Waiting));
    }
    // A listed resource's finalizers are reported with that resource.
    let is_told = what == "deletion" && application.listings().any(|it| it.object().key() == subject.id().key());
    let (message, rest) =
        match later_steps(application).filter(|_| subject.gvk.kind == "Job" || subject.gvk.kind == "Pod") {
            Some(later) => (format!("{message} {later}"), [FOR_CIRCLE, END_RUNNING_SYNC].join(" ")),
            None => (message, END_RUNNING_SYNC.into()),
        };
    (!is_told).then(|| stalled::not_ready(subject, message, &rest))
}
