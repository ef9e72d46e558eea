//! `prunesafe why`: works out which objects the user means, and explains why each object differs from its manifest.

mod answers;
mod argo_cd;
mod awaited;
mod deletion;
mod differences;
mod dry_run;
mod explained;
mod files;
mod findings;
mod fleet;
mod flux;
mod health;
mod manifest;
mod reader;
mod refusal;
mod repository;
mod session;
mod stalled;
mod suspects;
mod target;
mod trial;
mod values;
mod whole_object;
mod words;

use std::path::PathBuf;

use anyhow::{Context, bail, ensure};

use crate::cluster::api::View;
use crate::cluster::discovery::Served;
use crate::cluster::hub::{Destination, Hub};
use crate::cluster::{Api, Connection};
use crate::engine::Policy;
use crate::gitops::{Application, FluxObject};
use crate::inputs::Render;
use crate::json::Json;
use crate::object::ObjectRef;
use crate::text::counted;
use explained::Report;
use reader::ClusterReader;
use session::Session;
use target::{Source, Target};
pub use trial::Trial;

const PAGE_SIZE: u32 = 100;
const UNREADABLE_HUB: &str = "cannot read Argo CD's Applications and settings";

/// What the user asks about. `typed` is a resource type, in any form that kubectl accepts.
#[derive(Clone, Copy)]
pub enum Question<'a> {
    Object {
        typed: &'a str,
        name: &'a str,
    },
    /// Each Application that is not Synced or not Healthy, or each Kustomization or HelmRelease that is not Ready.
    All {
        typed: &'a str,
        is_in_all_namespaces: bool,
    },
    Files(&'a [PathBuf]),
}

/// The user's settings.
pub struct Asker<'a> {
    pub connection: &'a Connection,
    pub destination_context: Option<&'a str>,
    pub namespace: &'a str,
    pub policy: &'a Policy,
    /// Given with `--repo`.
    pub render: Option<Render<'a>>,
}

impl Asker<'_> {
    pub async fn explain(&self, api: &Api, question: Question<'_>) -> anyhow::Result<Report> {
        let home = ClusterReader::new(api.clone()).await?;
        match question {
            Question::Object { typed, .. } | Question::All { typed, .. } => match deployer_kind(&home, typed) {
                Some(kind) => self.explain_deployers(&home, kind, question).await,
                None => self.explain_objects(&home, question).await,
            },
            Question::Files(_) => self.explain_objects(&home, question).await,
        }
    }

    async fn explain_deployers(
        &self,
        home: &ClusterReader,
        kind: &Served,
        question: Question<'_>,
    ) -> anyhow::Result<Report> {
        let texts = match question {
            Question::Object { name, .. } => vec![existing(home, kind, self.namespace, name).await?],
            Question::All { is_in_all_namespaces: true, .. } => {
                home.api.list_texts(kind.within("").in_pages_of(PAGE_SIZE, View::Whole)).await?
            }
            _ => home.api.list_texts(kind.within(self.namespace).in_pages_of(PAGE_SIZE, View::Whole)).await?,
        };
        let mut objects = texts.iter().map(|text| Json::parse(text)).collect::<Result<Vec<_>, _>>()?;
        let (is_argo_cd, mut report) = (kind.gvk().group == Application::GROUP, Report::default());
        if matches!(question, Question::All { .. }) {
            let is_well = |object: &Json<'_>| {
                if is_argo_cd {
                    Application(object).status() == "Synced" && Application(object).is_healthy()
                } else {
                    FluxObject(object).is_ready() && !FluxObject(object).is_suspended()
                }
            };
            objects.retain(|object| !is_well(object) || object.is_being_deleted());
            let (all, state) =
                (counted(texts.len(), kind.gvk().kind), if is_argo_cd { "Synced or not Healthy" } else { "Ready" });
            report.summary.notices.insert(format!("Not {state}: {} of {all}.", objects.len()));
        }
        if is_argo_cd {
            report.append(fleet::explain(self, home, &objects.iter().map(Application).collect::<Vec<_>>()).await?);
            return Ok(report);
        }
        let (remote, hub) = (self.destination().await?, Hub::default());
        let session = Session::new(remote.as_ref().unwrap_or(home), self.policy, &hub, std::iter::empty());
        for owner in objects.iter().map(FluxObject) {
            if owner.is_remote() && remote.is_none() {
                report.add_unexamined(format!(
                    "the {} {} deploys to another cluster: give --destination-context",
                    owner.kind(),
                    owner.0.name()
                ));
            } else {
                report.append(flux::explain(home, &session, owner, self.render).await);
            }
        }
        Ok(report)
    }

    async fn explain_objects(&self, home: &ClusterReader, question: Question<'_>) -> anyhow::Result<Report> {
        ensure!(self.render.is_none(), "--repo needs an Application, a Kustomization or a HelmRelease to render");
        let (remote, hub) =
            (self.destination().await?, Hub::load(&home.api, self.namespace, &[]).await.context(UNREADABLE_HUB)?);
        let (reader, all) = (remote.as_ref().unwrap_or(home), hub.applications());
        let contexts = if remote.is_some() { self.connection.contexts()? } else { Vec::new() };
        let deploys_there = |application: &Application<'_>| match hub.destination(*application) {
            Destination::Local => remote.is_none(),
            elsewhere @ Destination::Remote { .. } => {
                elsewhere.among(&contexts).is_some_and(|context| Some(&*context.name) == self.destination_context)
            }
        };
        let session = Session::new(reader, self.policy, &hub, all.iter().map(Application).filter(deploys_there));
        let completed = |mut report: Report| {
            report.summary.unreadable.extend(hub.unreadable());
            report
        };
        let (typed, name) = match question {
            Question::Files(paths) => return files::explain(&session, paths, self.namespace).await.map(completed),
            Question::All { .. } => bail!("give one object as TYPE/NAME, such as deployment/web or application/shop"),
            Question::Object { typed, name } => (typed, name),
        };
        let Some(kind) = reader.discovery.resolve(typed).first().copied() else {
            let hint =
                reader.discovery.suggestion(typed).map(|kind| format!(": did you mean {kind}?")).unwrap_or_default();
            bail!("this cluster has no resource type {typed}{hint}");
        };
        existing(reader, kind, self.namespace, name).await?;
        let id = ObjectRef { gvk: kind.gvk(), namespace: self.namespace, name };
        Ok(completed(session.explain([Target { id, source: Source::Name }]).await))
    }

    /// The cluster that `--destination-context` names.
    async fn destination(&self) -> anyhow::Result<Option<ClusterReader>> {
        let Some(context) = self.destination_context else { return Ok(None) };
        Ok(Some(ClusterReader::new(Api::new(&self.connection.with_context(context)).await?).await?))
    }
}

/// Argo CD's or Flux's kind, if `typed` names one of them. Other projects have kinds of the same names.
fn deployer_kind<'a>(home: &'a ClusterReader, typed: &str) -> Option<&'a Served> {
    let is_deployer = |kind: &&Served| {
        kind.gvk().is(Application::GROUP, "Application")
            || FluxObject::group_of(kind.gvk().kind) == Some(kind.gvk().group)
    };
    home.discovery.resolve(typed).into_iter().find(is_deployer)
}

async fn existing(reader: &ClusterReader, kind: &Served, namespace: &str, name: &str) -> anyhow::Result<String> {
    let place = if kind.namespaced { format!(" in the namespace {namespace}") } else { String::new() };
    let object = reader.object(ObjectRef { gvk: kind.gvk(), namespace, name }).await?;
    object.with_context(|| format!("there is no {} {name}{place}", kind.gvk().kind))
}
