//! `prunesafe why`: works out which objects the user means, and has each explained.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, bail, ensure};
use clap::{ArgGroup, Args};
use json_patch::jsonptr::Pointer;

use super::{Reporting, connected};
use crate::cluster::discovery::{Discovery, Served};
use crate::cluster::{Api, Connection};
use crate::config::Config;
use crate::inputs::documents::documents;
use crate::json::Json;
use crate::manifest::{self, files};
use crate::object::Gvk;
use crate::report::{InputError, Report};
use crate::why::inspection::{Inspector, Target};
use crate::why::session::Session;
use crate::why::{Application, stands_in};

#[derive(Args)]
#[command(group = ArgGroup::new("what").required(true).args(["resource", "filename"]))]
pub struct Why {
    /// An object as kubectl names it, such as deployment/web. For application/NAME, all that Argo CD lists for it
    #[arg(value_name = "TYPE/NAME")]
    resource: Option<String>,
    /// The name, if it is given apart from the type
    name: Option<String>,
    /// Compare the manifests in this file or folder, or - for standard input, with a dry run and with the live
    /// objects; may be repeated
    #[arg(long, short, value_name = "FILE")]
    filename: Vec<PathBuf>,
    /// The namespace of the object, or of manifests that name none [default: the context's]
    #[arg(long, short, value_name = "NS")]
    namespace: Option<String>,
    #[command(flatten)]
    connection: Connection,
    #[command(flatten)]
    reporting: Reporting,
}

impl Why {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let config = Config::load(self.reporting.config.as_deref())?.without_default_exemption();
        let report = connected(&self.connection, async |api| self.explain(api, &config).await)?;
        self.reporting.conclude(&report)
    }

    async fn explain(&self, api: &Api, config: &Config) -> anyhow::Result<Report> {
        let namespace = self.namespace.as_deref().unwrap_or(api.default_namespace());
        let discovery = Discovery::load(api).await?;
        let inspector = Inspector::new(api, &discovery, &config.policy.deployers);
        let texts = inspector.applications(namespace).await;
        let trees: Vec<_> = texts.iter().filter_map(|text| Json::parse(text).ok()).collect();
        let applications = trees.iter().map(Application).filter(|it| it.other_cluster(api.url()).is_none());
        let session = Session::new(&inspector, &discovery, &config.policy, applications);

        let Some(resource) = &self.resource else { return explain_files(&session, &self.filename, namespace).await };
        let (kind, name) = self.resolve(resource, &discovery)?;
        let place = if kind.namespaced { format!(" in the namespace {namespace}") } else { String::new() };
        let object = inspector.read(kind, namespace, name).await?;
        let object = object.with_context(|| format!("there is no {} {name}{place}", kind.gvk().kind))?;
        if kind.gvk().is(Application::GROUP, "Application") {
            return explain_application(&session, Application(&Json::parse(&object)?), api.url()).await;
        }
        let mut report = Report::default();
        let targets = [Target { gvk: kind.gvk(), namespace, name, manifest: None }];
        for finding in session.explain(&targets, None, &mut report).await.into_iter().flatten() {
            report.add(finding, None);
        }
        Ok(report)
    }

    fn resolve<'a>(&'a self, resource: &'a str, discovery: &'a Discovery) -> anyhow::Result<(&'a Served, &'a str)> {
        let (typed, name) = match (resource.split_once('/'), &self.name) {
            (Some((typed, name)), None) if !name.is_empty() => (typed, name),
            (None, Some(name)) => (resource, name.as_str()),
            _ => bail!("give one object as TYPE/NAME, such as deployment/web or application/shop"),
        };
        let candidates = discovery.resolve(typed);
        // Other projects have a kind of that name too.
        let argo_cd_application = candidates.iter().find(|served| served.gvk().is(Application::GROUP, "Application"));
        let Some(kind) = argo_cd_application.or(candidates.first()) else {
            let hint = discovery.suggestion(typed).map(|kind| format!(": did you mean {kind}?")).unwrap_or_default();
            bail!("this cluster has no resource type {typed}{hint}");
        };
        Ok((kind, name))
    }
}

async fn explain_application(session: &Session<'_>, application: Application<'_>, url: &str) -> anyhow::Result<Report> {
    let name = application.name();
    if let Some(cluster) = application.other_cluster(url) {
        bail!(
            "the Application {name} deploys to another cluster, {cluster}. With a context for that one, run: \
             argocd app manifests {name} | prunesafe why -f - --context CONTEXT"
        );
    }
    ensure!(
        application.is_compared(),
        "Argo CD has not compared the Application {name} with Git yet, or could not: see its status.conditions"
    );
    let targets: Vec<_> = application
        .listings()
        .map(|listing| Target {
            gvk: listing.gvk(),
            namespace: listing.namespace(),
            name: listing.name(),
            manifest: None,
        })
        .collect();
    let mut report = Report::default();
    for finding in session.explain(&targets, Some(application), &mut report).await.into_iter().flatten() {
        report.add(finding, None);
    }
    Ok(report)
}

async fn explain_files(session: &Session<'_>, paths: &[PathBuf], default_namespace: &str) -> anyhow::Result<Report> {
    let inputs = files::find(paths);
    let mut report = Report::default();
    report.summary.files = inputs.len();
    let mut readable = Vec::new();
    for (input, document) in documents(&inputs) {
        match document {
            Ok(document) => readable.push((&input.name, document)),
            Err(error) => report.summary.errors.push(error),
        }
    }
    let mut parsed = Vec::new();
    for (file, document) in &readable {
        match document.parse() {
            Ok(trees) => parsed.push((file, document, trees)),
            Err(error) => report.summary.errors.push(InputError::unreadable(file, error)),
        }
    }

    let (mut targets, mut sources) = (Vec::new(), Vec::new());
    for (file, document, trees) in &parsed {
        for object in trees.iter().flat_map(manifest::objects) {
            let (gvk, metadata) = (Gvk::of(object), &object["metadata"]);
            // A hook exists only while it runs.
            let is_hook = ["helm.sh/hook", "argocd.argoproj.io/hook"]
                .iter()
                .any(|key| metadata["annotations"].get(key).is_some());
            if is_hook || gvk.version.is_empty() || gvk.kind.is_empty() || metadata["name"].text().is_empty() {
                report.summary.skipped += 1;
                continue;
            }
            let namespace =
                if metadata["namespace"].is_empty() { default_namespace } else { metadata["namespace"].text() };
            if [gvk.group, gvk.version, gvk.kind, namespace, metadata["name"].text()].into_iter().any(stands_in) {
                let position = document.spot(object, Pointer::root()).position;
                let message = "this manifest's kind, name or namespace is encrypted or a variable, so its object cannot \
                               be found: give the output of the tool that fills it in";
                report.summary.errors.push(InputError::new(file, Some(position), message.into()));
                continue;
            }
            targets.push(Target { gvk, namespace, name: metadata["name"].text(), manifest: Some(object) });
            sources.push((file, document, object));
        }
    }
    ensure!(!targets.is_empty() || !report.summary.errors.is_empty(), "the input has no manifest");
    for (findings, (file, document, object)) in
        session.explain(&targets, None, &mut report).await.into_iter().zip(sources)
    {
        for finding in findings {
            let spot = document.spot(object, &finding.pointer);
            report.add_at(finding, file, spot);
        }
    }
    Ok(report)
}
