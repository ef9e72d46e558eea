//! How to tell each deployer to ignore a field that another writer manages.

use serde_json::{Value, json};

use super::{Fix, Problem, Remedy, Subject};
use crate::gitops::Deployer;
use crate::json::Path;

/// Builds a problem with two remedies: do as `first` says, or make the deployer ignore the field.
pub fn or_ignoring(subject: &Subject<'_>, path: &Path<'_>, message: String, first: &str) -> Problem {
    let pointer = path.before_fused_key().pointer();
    let [group, name, pointer] = [subject.gvk.group, subject.name, pointer.as_str()].map(Value::from);
    let kind = subject.gvk.kind;
    let target =
        format!("target: {{kind: {kind}, name: {}}}", Value::from(regex::escape(subject.name).replace(r"\-", "-")));
    let or = |second: &str| Remedy::new(format!("{first} The other remedy is to tell {second}."));
    let (remedy, in_one_line) = match subject.deployer() {
        Deployer::ArgoCd | Deployer::Unknown => {
            let entry = format!("- group: {group}\n  kind: {kind}\n  name: {name}\n  jsonPointers:");
            // A sync would still write the same key from `stringData`.
            let as_text =
                pointer.as_str().and_then(|it| it.strip_prefix("/data")).filter(|_| subject.gvk.is("", "Secret"));
            let as_text = as_text.map(|key| Value::from(format!("/stringData{key}")));
            let pointers: Vec<_> = [pointer].into_iter().chain(as_text).map(|it| it.to_string()).collect();
            let remedy = pointers.iter().fold(or("Argo CD to ignore the field"), |remedy, pointer| {
                remedy.in_deployer(subject, &["spec:", "ignoreDifferences:", &entry, &format!("- {pointer}")])
            });
            let entry =
                format!("{{group: {group}, kind: {kind}, name: {name}, jsonPointers: [{}]}}", pointers.join(", "));
            (remedy, format!("Application: ignoreDifferences: [{entry}]"))
        }
        // If a server-side apply omits a field, the field belongs to its other writers.
        Deployer::Kustomization => {
            let patch = format!("'{}'", json!([{"op": "remove", "path": pointer}]).to_string().replace('\'', "''"));
            let entry = format!("- {target}\n  patch: {patch}");
            let remedy = or("Flux to leave out the field").in_deployer(subject, &["spec:", "patches:", &entry]);
            (remedy, format!("Kustomization: patches: [{{{target}, patch: {patch}}}]"))
        }
        Deployer::HelmRelease => {
            let lines =
                ["spec:", "driftDetection:", "ignore:", &format!("- {target}\n  paths:"), &format!("- {pointer}")];
            let remedy = or("Flux to ignore the field").in_deployer(subject, &lines);
            (remedy, format!("HelmRelease: driftDetection: {{ignore: [{{{target}, paths: [{pointer}]}}]}}"))
        }
        Deployer::Helm => return Problem::new(path, message, first),
    };
    let hint = format!("{} Add this to the {in_one_line}.", remedy.words);
    Problem { hint, ..Problem::with_remedy(path, message, remedy) }
}

/// Adds the sync option that stops Argo CD from writing an ignored field. By default a sync still writes such a field.
/// Use this function where each of those writes does harm.
pub fn also_in_syncs(subject: &Subject<'_>, mut problem: Problem) -> Problem {
    const OPTION: &str = " For that, also add the sync option RespectIgnoreDifferences=true. Do not use this remedy if the Application already ignores fields of a CustomResourceDefinition, because the option would then block upgrades of that CRD.";
    if matches!(subject.deployer(), Deployer::ArgoCd | Deployer::Unknown)
        && let Fix::Steps(remedy) = problem.fix
    {
        let remedy = Remedy { words: remedy.words + OPTION, ..*remedy };
        problem.fix = Fix::Steps(remedy.with_sync_option(subject, "RespectIgnoreDifferences=true").into());
        problem.hint.push_str(OPTION);
    }
    problem
}
