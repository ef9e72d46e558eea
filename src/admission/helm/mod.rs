//! Judges the manifests of a Helm release. Helm stores the release before it applies anything, so
//! refusing that Secret fails the command with nothing half done.

mod release;
#[cfg(test)]
pub mod tests;

use std::sync::Arc;

use release::Release;

use super::Request;
use crate::json::{Json, Path};
use crate::manifest::{self, Document};
use crate::rules::{
    Action, Bundle, DUPLICATE_KEY, Finding, Interest, Lookup, Mode, Operations, Origin, Outcome, Pipeline, Placement,
    Policy, Problem, Subject, UNKNOWN_FIELD, Unavailable, Write, accept, cel,
};
use crate::schema::{Crd, Gvk, Node, builtin};
use crate::text::shortened;

pub const SECRET_TYPE: &str = "helm.sh/release.v1";
/// The states in which a release is judged. `pending-rollback` is not one, since the way back must stay open.
const JUDGED_STATUSES: [&str; 2] = ["pending-install", UPGRADE];
const UPGRADE: &str = "pending-upgrade";
/// The API server refuses a larger object, and its tree would be many times that.
const MAX_DOCUMENT_BYTES: usize = 4 << 20;
const MAX_FINDINGS: usize = 10_000;
const MAX_TEMPLATE_NAME_BYTES: usize = 512;

/// The writes that the API server must send: creates of a pending release's Secret.
pub fn interest() -> Interest {
    Interest::new("", "secrets").on(Operations::Create).when(format!(
        "has(object.type) && object.type == {} && has(object.metadata.labels) \
         && 'status' in object.metadata.labels && object.metadata.labels['status'] in {}",
        cel(SECRET_TYPE),
        cel(JUDGED_STATUSES)
    ))
}

/// The packed release, if the request creates one that is to be judged.
fn pending_release<'a>(secret: &Subject<'a>) -> Option<&'a str> {
    let object = secret.object;
    let is_pending = secret.gvk.is("", "Secret")
        && secret.old().is_none()
        && object["type"].text() == SECRET_TYPE
        && JUDGED_STATUSES.contains(&object["metadata"]["labels"]["status"].text());
    is_pending.then(|| object["data"]["release"].text())
}

/// Whether the request stores a release that is to be judged.
pub fn is_pending_release(request: &Request<'_>) -> bool {
    request.gvk.is("", "Secret") && pending_release(&request.subject()).is_some()
}

/// Whether a label on the release is enough to get past the finding. Other rules see their problem again when Helm
/// writes the object, which does not carry that label.
pub(super) fn is_settled_by_label(finding: &Finding) -> bool {
    [UNKNOWN_FIELD, DUPLICATE_KEY].contains(&finding.rule)
}

/// The memory that judging the request's release may take, if it has one. A release is compressed,
/// so the size of the request says little.
pub fn working_memory(request: &Request<'_>) -> Option<usize> {
    if !request.gvk.is("", "Secret") {
        return None;
    }
    // The text of the manifests as it grows, and then one document's tree.
    Some(3 * Release::unpacked_bytes(pending_release(&request.subject())?))
}

/// Judges the manifests in the Secret, if it holds a pending release.
pub(super) fn judge(secret: &Subject<'_>, policy: &Policy, lookup: &dyn Lookup) -> Vec<Finding> {
    let (Some(write), Some(_)) = (secret.write(), pending_release(secret)) else { return Vec::new() };
    if secret.is_deleting_or_restored() {
        return Vec::new();
    }
    let is_upgrade = secret.object["metadata"]["labels"]["status"].text() == UPGRADE;
    judge_release(secret, write, is_upgrade, policy, lookup)
}

/// What an upgrade that changes nothing would be told, given the Secret of a deployed release.
pub fn judge_deployed(secret: &Subject<'_>, policy: &Policy, lookup: &dyn Lookup) -> Vec<Finding> {
    judge_release(secret, &Write::default(), true, policy, lookup)
}

fn judge_release(
    secret: &Subject<'_>,
    write: &Write<'_>,
    is_upgrade: bool,
    policy: &Policy,
    lookup: &dyn Lookup,
) -> Vec<Finding> {
    let release = match Release::decode(secret.object["data"]["release"].text()) {
        Ok(release) => release,
        Err(_) if policy.exempts_namespace(secret.namespace) => return Vec::new(),
        Err(reason) => {
            return vec![unchecked(secret, policy, format!("the Helm release was not checked, because {reason}."))];
        }
    };

    let namespace = release.namespace.as_deref().filter(|name| !name.is_empty()).unwrap_or(secret.namespace);
    if policy.exempts_namespace(namespace) {
        return Vec::new();
    }
    let mut lookup = ReleaseLookup { bundle: Bundle::default(), cluster: lookup };
    for document in documents(&release).filter_map(|(_, document)| document) {
        // The API server will say what is wrong with a CRD that we cannot use.
        lookup.bundle.learn_from(&document, Placement::within(namespace));
    }
    let name = secret.object["metadata"]["labels"]["name"].text();
    let acceptance = &accept::from_label(secret.object["metadata"]["labels"][accept::ACCEPT].text());
    let origin = Origin::Release { write, name, namespace, is_upgrade, acceptance };
    let pipeline = Pipeline { policy, lookup: &lookup, origin, placement: Placement::within(namespace) };
    let mut findings = Vec::new();
    for (template, document) in documents(&release) {
        let found = document.and_then(|document| findings_in(&document, &pipeline)).unwrap_or_else(|| {
            let message = "a manifest in the Helm release was not checked, because it cannot be read.";
            vec![unchecked(secret, policy, message.into())]
        });
        findings.extend(found.into_iter().map(|finding| Finding { file: template.clone(), ..finding }));
        if findings.len() > MAX_FINDINGS {
            break;
        }
    }
    if has_crd_upgrade_job(&release) {
        for finding in &mut findings {
            if finding.action == Action::Deny && is_about_custom_resource(finding) {
                finding.action = Action::Warn;
            }
        }
    }
    findings
}

fn is_about_custom_resource(finding: &Finding) -> bool {
    finding.api_version.split_once('/').is_some_and(|(group, _)| !builtin::is_group(group))
}

/// The finding for a release, or a part of one, that could not be judged.
fn unchecked(secret: &Subject<'_>, policy: &Policy, message: String) -> Finding {
    let hint = "Run `helm template` through `prunesafe check -` instead.";
    let only_audits = policy.rules.iter().all(|rule| rule.mode == Mode::Audit);
    let action = if only_audits { Action::Audit } else { Action::Warn };
    Finding::new(UNKNOWN_FIELD, action, secret, Problem::new(&Path::of(&["data", "release"]), message, hint))
}

/// Calls `inspect` with the object's manifest in the release that the Secret holds, if it has one.
pub fn with_manifest_of<T>(secret: &Json<'_>, object: &Json<'_>, inspect: impl FnOnce(&Json<'_>) -> T) -> Option<T> {
    let release = Release::decode(secret["data"]["release"].text()).ok()?;
    for document in documents(&release).filter_map(|(_, document)| document) {
        let trees = document.parse().unwrap_or_default();
        for manifest in trees.iter().flat_map(manifest::objects) {
            if is_manifest_of(manifest, object) {
                return Some(inspect(manifest));
            }
        }
    }
    None
}

fn is_manifest_of(manifest: &Json<'_>, object: &Json<'_>) -> bool {
    let (gvk, namespace) = (Gvk::of(object), manifest["metadata"]["namespace"].text());
    Gvk::of(manifest).is(gvk.group, gvk.kind)
        && manifest["metadata"]["name"] == object["metadata"]["name"]
        && (namespace.is_empty() || namespace == object["metadata"]["namespace"].text())
}

/// Each document with the template that it came from. `None` for one that cannot be read.
fn documents(release: &Release) -> impl Iterator<Item = (Option<String>, Option<Document>)> {
    let hooks = release.hooks().iter().map(|hook| (Some(hook.path.as_str()), &hook.manifest));
    std::iter::once((None, &release.manifest)).chain(hooks).flat_map(|(hook_path, text)| {
        manifest::split(text.as_bytes()).map(move |document| {
            let document = document.ok();
            let template = template_of(hook_path, document.as_ref());
            (template, document.filter(|document| document.text.len() <= MAX_DOCUMENT_BYTES))
        })
    })
}

/// The name of a document's template. Helm keeps a hook's beside it, and the others' in a comment.
fn template_of(hook_path: Option<&str>, document: Option<&Document>) -> Option<String> {
    let name = match hook_path {
        Some(path) => path,
        None => document?.helm_source()?.0,
    };
    Some(shortened(name, MAX_TEMPLATE_NAME_BYTES).into_owned())
}

/// The findings of one document, up to the limit. `None` if it cannot be parsed. Helm and the API server deal
/// with a malformed manifest themselves, and a place in the rendered text would mean nothing to the chart's author.
fn findings_in(document: &Document, pipeline: &Pipeline<'_>) -> Option<Vec<Finding>> {
    let mut all = Vec::new();
    for object in document.parse().ok()?.iter().flat_map(manifest::objects) {
        if let Outcome::Judged { findings, .. } = pipeline.judge_object(document, object) {
            all.extend(findings.into_iter().map(|(finding, _)| finding));
        }
        if all.len() > MAX_FINDINGS {
            break;
        }
    }
    Some(all)
}

/// Whether a Job that runs first seems to upgrade CRDs, which Helm never does for those in `crds/`. We then
/// cannot tell what the schemas will be.
fn has_crd_upgrade_job(release: &Release) -> bool {
    release.hooks().iter().any(|hook| {
        let runs_first =
            hook.events.iter().flatten().any(|event| matches!(event.as_str(), "pre-install" | "pre-upgrade"));
        hook.kind == "Job" && runs_first && (hook.name.contains("crd") || hook.path.contains("crd"))
    })
}

/// The cluster as it will be once the release's own CRDs, namespaces and ServiceAccounts exist.
struct ReleaseLookup<'a> {
    bundle: Bundle,
    cluster: &'a dyn Lookup,
}

impl Lookup for ReleaseLookup<'_> {
    fn crd(&self, group: &str, kind: &str) -> Option<Arc<Crd>> {
        self.bundle.crd(group, kind).or_else(|| self.cluster.crd(group, kind))
    }

    fn current_crd(&self, gvk: Gvk<'_>) -> Result<Option<Arc<Crd>>, Unavailable> {
        match self.bundle.crd(gvk.group, gvk.kind) {
            Some(own) => Ok(Some(own)),
            None => self.cluster.current_crd(gvk),
        }
    }

    fn builtin_schema(&self, gvk: Gvk<'_>) -> Result<Option<Arc<Node>>, Unavailable> {
        self.cluster.builtin_schema(gvk)
    }

    fn has_namespace(&self, name: &str) -> Result<bool, Unavailable> {
        self.bundle.has_namespace(name).or_else(|_| self.cluster.has_namespace(name))
    }

    fn service_account_homes(&self, name: &str, expected: &str) -> Result<Vec<String>, Unavailable> {
        let own = self.bundle.service_account_homes(name, expected)?;
        if own.iter().any(|home| home == expected) {
            return Ok(own);
        }
        match self.cluster.service_account_homes(name, expected) {
            Ok(homes) if own.is_empty() || homes.iter().any(|home| home == expected) => Ok(homes),
            Ok(_) | Err(Unavailable::NoCluster) => Ok(own),
            Err(reason) => Err(reason),
        }
    }
}
