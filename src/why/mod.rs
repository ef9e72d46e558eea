//! `prunesafe why`: works out which objects the user means, and says why each is not what its manifest says.

mod manifest;
mod out_of_sync;
mod session;

use std::path::PathBuf;

use anyhow::{Context, bail, ensure};
use json_patch::jsonptr::Pointer;

use crate::cluster::api::{Api, View};
use crate::cluster::discovery::Discovery;
use crate::compare::placeholder::stands_in;
use crate::engine::Policy;
use crate::inputs::documents;
use crate::json::Json;
use crate::manifest::{files, objects};
use crate::object::{Application, Gvk};
use crate::report::{InputError, Report};
use session::{Session, Source, Target};

/// A hook exists only while it runs.
const HOOK_ANNOTATIONS: [&str; 2] = ["helm.sh/hook", "argocd.argoproj.io/hook"];

/// What the user asks about.
pub enum Question<'a> {
    /// The type is as kubectl takes it.
    Object {
        typed: &'a str,
        name: &'a str,
    },
    Files(&'a [PathBuf]),
}

pub async fn explain(api: &Api, policy: &Policy, question: Question<'_>, namespace: &str) -> anyhow::Result<Report> {
    let (discovery, mut report) = (Discovery::load(api).await?, Report::default());
    let applications = applications(api, &discovery, namespace).await;
    let applications: Vec<_> = applications.iter().filter_map(|text| Json::parse(text).ok()).collect();
    let session = Session::new(api, &discovery, policy, &applications);
    let (typed, name) = match question {
        Question::Object { typed, name } => (typed, name),
        Question::Files(paths) => return explain_files(&session, paths, namespace).await,
    };

    let candidates = discovery.resolve(typed);
    // Other projects have a kind of that name too.
    let argo_cd_application = candidates.iter().find(|served| served.gvk().is(Application::GROUP, "Application"));
    let Some(kind) = argo_cd_application.or(candidates.first()) else {
        let hint = discovery.suggestion(typed).map(|kind| format!(": did you mean {kind}?")).unwrap_or_default();
        bail!("this cluster has no resource type {typed}{hint}");
    };
    let place = if kind.namespaced { format!(" in the namespace {namespace}") } else { String::new() };
    let object = api.read(&kind.within(namespace).named(name), View::Whole).await?;
    let object = object.with_context(|| format!("there is no {} {name}{place}", kind.gvk().kind))?;
    if argo_cd_application.is_none() {
        session.explain([Target { gvk: kind.gvk(), namespace, name, source: Source::Name }], &mut report).await;
        return Ok(report);
    }

    let object = Json::parse(&object)?;
    let application = Application(&object);
    if let Some(cluster) = application.other_cluster(api.url()) {
        bail!(
            "the Application {name} deploys to another cluster, {cluster}. With a context for that one, run: \
             argocd app manifests {name} | prunesafe why -f - --context CONTEXT"
        );
    }
    ensure!(application.is_compared(), "Argo CD has not compared the Application {name}: see its status.conditions");
    let targets = application.listings().map(|it| Target {
        gvk: it.gvk(),
        namespace: it.namespace(),
        name: it.name(),
        source: Source::Listing(it),
    });
    session.explain(targets, &mut report).await;
    Ok(report)
}

/// The Argo CD Applications that the user may list, as JSON text: all, or else those in this namespace.
async fn applications(api: &Api, discovery: &Discovery, namespace: &str) -> Vec<String> {
    let Some(kind) = discovery.versions(Application::GROUP, "Application").next() else { return Vec::new() };
    for scope in ["", namespace] {
        let (mut applications, list) = (Vec::new(), kind.within(scope).in_pages_of(100, View::Whole));
        if api.list(list, |it| applications.push(it.to_string())).await.is_ok() {
            return applications;
        }
    }
    Vec::new()
}

async fn explain_files(session: &Session<'_>, paths: &[PathBuf], default_namespace: &str) -> anyhow::Result<Report> {
    let (inputs, mut report) = (files::find(paths), Report::default());
    let summary = &mut report.summary;
    summary.files = inputs.len();
    let (mut readable, mut parsed, mut targets) = (Vec::new(), Vec::new(), Vec::new());
    for (input, document) in documents(&inputs) {
        match document {
            Ok(document) => readable.push((&input.name, document)),
            Err(error) => summary.errors.push(error),
        }
    }
    for (file, document) in &readable {
        match document.parse() {
            Ok(trees) => parsed.push((file, document, trees)),
            Err(error) => summary.errors.push(InputError::unreadable(file, error)),
        }
    }
    for (file, document, trees) in &parsed {
        for manifest in trees.iter().flat_map(objects) {
            let (gvk, name) = (Gvk::of(manifest), manifest.name());
            let namespace = if manifest.namespace().is_empty() { default_namespace } else { manifest.namespace() };
            let is_hook = HOOK_ANNOTATIONS.iter().any(|key| manifest.annotations().get(key).is_some());
            if is_hook || [gvk.version, gvk.kind, name].contains(&"") {
                summary.skipped += 1;
            } else if [gvk.group, gvk.version, gvk.kind, namespace, name].into_iter().any(stands_in) {
                let message = "this manifest's kind, name or namespace is encrypted or a variable, so its object cannot \
                               be found: give the output of the tool that fills it in";
                summary.errors.push(InputError::unreadable(file, document.mistake(manifest, Pointer::root(), message)));
            } else {
                targets.push(Target { gvk, namespace, name, source: Source::File { name: file, document, manifest } });
            }
        }
    }
    ensure!(!targets.is_empty() || !summary.errors.is_empty(), "the input has no manifest");
    session.explain(targets, &mut report).await;
    Ok(report)
}
