//! `prunesafe why`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{bail, ensure};
use clap::{ArgGroup, Args};

use super::{Reporting, connected};
use crate::check::deployed;
use crate::check::repository::RenderOptions;
use crate::cluster::discovery::Discovery;
use crate::cluster::{Api, Connection};
use crate::config::Config;
use crate::inputs::Render;
use crate::json::Json;
use crate::why::{Asker, Question};

#[derive(Args)]
#[command(group = ArgGroup::new("what").required(true).args(["resource", "filename"]))]
pub struct Why {
    /// An object as kubectl names it: application/shop, kustomization/apps, helmrelease/web or deployment/web. If you give only a type, look at every Application, Kustomization or HelmRelease that has a problem
    #[arg(value_name = "TYPE/NAME")]
    resource: Option<String>,
    /// The object's name, as a separate argument
    name: Option<String>,
    /// Compare the manifests in this file or folder with the live objects, and with the result of a dry run. Use - for standard input; may be repeated
    #[arg(long, short, value_name = "FILE")]
    filename: Vec<PathBuf>,
    /// The namespace of the object, or for manifests that name no namespace [default: the context's]
    #[arg(long, short, value_name = "NS")]
    namespace: Option<String>,
    /// With a type and no name, look in all namespaces
    #[arg(long, short = 'A', conflicts_with_all = ["name", "filename", "namespace", "destination_context"])]
    all_namespaces: bool,
    /// The kubeconfig's context for the cluster that is deployed to [default: the context that fits the Application]
    #[arg(long, value_name = "NAME")]
    destination_context: Option<String>,
    /// Render the deployer's source from this checkout of its Git repository, and compare that with the live objects
    #[arg(long, value_name = "DIR", conflicts_with = "filename", help_heading = "Rendering")]
    repo: Option<PathBuf>,
    /// A folder with the charts that the repository does not have, as archives or as folders; may be repeated
    #[arg(long, value_name = "FOLDER", requires = "repo", help_heading = "Rendering")]
    charts: Vec<PathBuf>,
    /// Pull the charts that the repository does not have
    #[arg(long, requires = "repo", help_heading = "Rendering")]
    fetch: bool,
    #[command(flatten)]
    connection: Connection,
    #[command(flatten)]
    reporting: Reporting,
}

impl Why {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let config = Config::load(self.reporting.config.as_deref())?.without_default_exemption();
        let question = match (self.resource.as_deref().map(|it| (it, it.split_once('/'))), &self.name) {
            (None, _) => Question::Files(&self.filename),
            (Some((_, Some((typed, name)))), None) if !name.is_empty() && !self.all_namespaces => {
                Question::Object { typed, name }
            }
            (Some((typed, None)), Some(name)) => Question::Object { typed, name },
            (Some((typed, None)), None) if self.destination_context.is_none() => {
                Question::All { typed, is_in_all_namespaces: self.all_namespaces }
            }
            _ => bail!("give one object as TYPE/NAME, such as deployment/web or application/shop"),
        };
        let report = connected(&self.connection, async |api| {
            let namespace = self.namespace.as_deref().unwrap_or(api.default_namespace());
            let (connection, destination_context) = (&self.connection, self.destination_context.as_deref());
            let (policy, mut render) = (&config.policy, None);
            if let Some(root) = &self.repo {
                ensure!(root.is_dir(), "--repo must name a folder: {} is not a folder", root.display());
                let options = self.render_options(api).await?;
                render = Some(move |deployer: &Json<'_>| deployed::render(root, deployer, &options, policy));
            }
            let render = render.as_ref().map(|render| render as Render<'_>);
            Asker { connection, destination_context, namespace, policy, render }.explain(api, question).await
        })?;
        self.reporting.conclude(&report)
    }

    /// The options for `--repo`. They include the cluster's version and APIs, since a deployer passes those to Helm
    /// too.
    async fn render_options(&self, api: &Api) -> anyhow::Result<RenderOptions> {
        let destination = match &self.destination_context {
            Some(context) => &Api::new(&self.connection.with_context(context)).await?,
            None => api,
        };
        Ok(RenderOptions {
            namespace: String::new(),
            values: Vec::new(),
            api_versions: Discovery::load(destination).await?.api_versions().into_iter().collect(),
            kube_version: Some(destination.version().await?),
            chart_folders: self.charts.clone(),
            fetches: self.fetch,
            is_required: false,
        })
    }
}
