//! `prunesafe why`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::bail;
use clap::{ArgGroup, Args};

use super::{Reporting, connected};
use crate::cluster::Connection;
use crate::config::Config;
use crate::why::{Asker, Question};

#[derive(Args)]
#[command(group = ArgGroup::new("what").required(true).args(["resource", "filename"]))]
pub struct Why {
    /// An object as kubectl names it: application/shop, kustomization/apps, helmrelease/web or deployment/web. Without a
    /// name, each Application that is not Synced, or each Kustomization or HelmRelease that is not Ready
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
    /// With a type and no name, look in all namespaces
    #[arg(long, short = 'A', conflicts_with_all = ["name", "filename", "namespace", "destination_context"])]
    all_namespaces: bool,
    /// The kubeconfig's context for the cluster that is deployed to [default: the one that fits the Application]
    #[arg(long, value_name = "NAME")]
    destination_context: Option<String>,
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
            Asker { connection, destination_context, namespace, policy: &config.policy }.explain(api, question).await
        })?;
        self.reporting.conclude(&report)
    }
}
