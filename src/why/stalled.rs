//! What blocks a deployer before or after it applies the manifests. This is shared by all deployers.

use super::health::{FOR_INGRESS, FOR_SERVICE, WITH_ITS_POD};
use super::words::{find, has, repeated};
use crate::engine::{Cause, Diagnosis, Problem, Remedy, Subject};
use crate::gitops::Deployer;
use crate::json::Path;
use crate::schema::builtin;

/// The problem of a deployer that cannot fetch its source, or cannot render manifests from that source.
pub fn without_manifests(words: &str) -> Diagnosis {
    let remedies = [
        (
            Cause::SourceNotReady,
            "(?i)authentication (required|failed)|authorization failed|unauthorized|permission denied \\(publickey|handshake failed|repository not found",
            "Correct the repository's URL, or its credentials.",
        ),
        (
            Cause::SourceNotReady,
            "unable to resolve .* to a commit|couldn't find remote ref|no chart (name|version) found|no '.*' chart with version|not found in .* repository",
            "Name a branch, tag or chart version that exists.",
        ),
        (
            Cause::SourceNotReady,
            "(?i)dial tcp|no such host|x509|i/o timeout|failed to list refs",
            "Check that the deployer can reach the repository, and trusts its certificate.",
        ),
        (
            Cause::CannotRender,
            "path does not exist|path not found",
            "Correct the path in the deployer's spec, or add that folder to Git.",
        ),
        (
            Cause::CannotRender,
            "path is absolute|outside (the )?(repository )?root",
            "Write a relative path that stays inside the repository. Write the repository's root as a dot.",
        ),
        (
            Cause::CannotRender,
            "already registered id",
            "The source has the same object twice. Keep one copy, or list the folder's files in a kustomization.yaml.",
        ),
        (
            Cause::CannotRender,
            "(?i)sops|decrypt",
            "Give the Kustomization spec.decryption, with a key that decrypts the file.",
        ),
        (
            Cause::CannotRender,
            "missing closing brace|bad substitution|unable to parse variable|var name is invalid",
            "Use only letters, digits and underscores in a variable's name. If a $ does not start a variable, write $$ instead.",
        ),
        (
            Cause::CannotRender,
            "variable not set",
            "Give that variable a value in postBuild, or a default as in ${NAME:=default}. If the variable is not meant for Flux, write its $ as $$.",
        ),
        (
            Cause::CannotRender,
            "no such file or directory",
            "Correct the reference to that file, or add the file to Git.",
        ),
        (
            Cause::CannotRender,
            "substitut|envsubst",
            "Create the ConfigMap or Secret that substituteFrom names. If a $ does not start a variable, write $$ instead.",
        ),
    ];
    let known = remedies.into_iter().find(|(_, pattern, _)| has(pattern, words));
    let fallback = "Fix that error in Git. To try the fix on your own machine, run prunesafe check --render.";
    let (cause, remedy) = known.map_or((Cause::CannotRender, fallback), |(cause, _, remedy)| (cause, remedy));
    // If the manifest is a Secret, all quoted text is removed from the message. So add the variable's name again.
    let reason = find(r#"variable not set \(strict mode\): "(\w+)""#, words).map(|[name]| name);
    let reason = match (repeated(words), reason) {
        (words, Some(name)) if !words.contains(name) => format!("{words} The variable is {name}."),
        (words, _) => words,
    };
    Problem::new(&Path::default(), format!("it has no manifests to apply: {reason}"), remedy).caused_by(cause)
}

/// The problem of an object that does not become ready.
pub fn not_ready(subject: &Subject<'_>, message: String, rest_of_remedy: &str) -> Diagnosis {
    let words = match (subject.gvk.group, subject.gvk.kind) {
        ("", "PersistentVolumeClaim") => WITH_ITS_POD,
        ("", "Service") => FOR_SERVICE,
        ("networking.k8s.io", "Ingress") => FOR_INGRESS,
        (group, _) if subject.deployer() == Deployer::Kustomization && !builtin::is_group(group) => {
            "The object's status and Events show no fault. Check that the object's controller runs. If the object is healthy, Flux misreads its status. In that case, define the health check in healthCheckExprs."
        }
        _ => {
            "The object's status and Events show no fault. If waiting does not help, check that the object's controller runs."
        }
    };
    let remedy = Remedy::new([words, rest_of_remedy].join(" ").trim_end()).with_kubectl("describe", subject, &[]);
    Problem::with_remedy(&Path::default(), message, remedy).caused_by(Cause::Waiting)
}

pub fn hook_failed(hook: &Subject<'_>, words: &str) -> Diagnosis {
    let remedy = Remedy::new(
        "Look for the cause in the hook's log. A deletion policy may have removed the hook and its log. Fix the cause, and run the hook again.",
    );
    let message = format!("this hook has failed: {}", repeated(words));
    let has_log = matches!(hook.gvk.kind, "Job" | "Pod");
    let remedy = remedy.with_kubectl(if has_log { "logs" } else { "describe" }, hook, &[]);
    Problem::with_remedy(&Path::default(), message, remedy).caused_by(Cause::HookFailed)
}
