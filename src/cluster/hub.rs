//! The Argo CDs in a cluster: their Applications, their settings, and the clusters that they deploy to.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::api::{Api, CONFIG_MAPS, Collection, Error, SECRETS, View, unless_forbidden};
use super::connection::KubeContext;
use super::reads::ARGO_CD_CONFIG_MAP;
use crate::gitops::argo_cd::ArgoCd;
use crate::gitops::{Application, ArgoCdSettings, is_same_server};
use crate::json::Json;

pub const APPLICATIONS: Collection<'_> = Collection::new(Application::GROUP, "v1alpha1", "applications");
const PAGE_SIZE: u32 = 100;

/// What is known of a cluster's Argo CD installations. Whatever the user may not read is left out.
#[derive(Default)]
pub struct Hub {
    url: String,
    /// As JSON text.
    applications: Vec<String>,
    /// Whether `applications` covers all namespaces.
    is_complete: bool,
    pub tracking: Arc<ArgoCd>,
    /// By the namespace of their Argo CD.
    settings: BTreeMap<String, ArgoCdSettings>,
    /// The ConfigMaps with Argo CD's settings that the user has no right to read, as `NAMESPACE/NAME`.
    forbidden_settings: Vec<String>,
    /// The URLs of the registered clusters, by the namespace of their Argo CD and their name.
    servers: BTreeMap<(String, String), String>,
}

/// The cluster that an Application deploys to.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Destination<'a> {
    Local,
    /// Either `name` or `server` may be unknown, and is then empty.
    Remote {
        name: &'a str,
        server: &'a str,
    },
}

impl Hub {
    /// Reads the Applications of all namespaces. If that list is forbidden, reads only the Applications in `namespace`.
    /// Also reads the Argo CD settings that decide how these Applications, and the Applications in `also`, are
    /// compared.
    pub async fn load(api: &Api, namespace: &str, also: &[Application<'_>]) -> Result<Self, Error> {
        let mut applications = unless_forbidden(Self::list(api, "").await)?;
        let is_complete = applications.is_some();
        if !is_complete {
            applications = unless_forbidden(Self::list(api, namespace).await)?;
        }
        let applications: Vec<_> = applications.into_iter().flatten().collect();
        let mut hub = Self { url: api.url().into(), ..Self::default() };
        let parsed: Vec<_> = applications.iter().filter_map(|text| Json::parse(text).ok()).collect();
        let all = || parsed.iter().map(Application).chain(also.iter().copied());
        let mut tracking = ArgoCd::default();
        for namespace in all().map(Application::controller_namespace).collect::<BTreeSet<_>>() {
            for name in [ARGO_CD_CONFIG_MAP, "argocd-cmd-params-cm"] {
                let read = api.read(&CONFIG_MAPS.within(namespace).named(name), View::Whole).await;
                let answer = unless_forbidden(read)?;
                hub.forbidden_settings.extend(answer.is_none().then(|| format!("{namespace}/{name}")));
                let Some(text) = answer.flatten() else { continue };
                let config_map = Json::parse(&text).map_err(|_| Error::Garbled)?;
                hub.settings.entry(namespace.into()).or_default().learn(&config_map);
                if name == ARGO_CD_CONFIG_MAP {
                    tracking.learn(&config_map);
                }
            }
        }
        let is_by_name = |it: &Application<'_>| matches!(hub.destination(*it), Destination::Remote { server: "", .. });
        for namespace in all().filter(is_by_name).map(Application::controller_namespace).collect::<BTreeSet<_>>() {
            unless_forbidden(hub.learn_clusters(api, namespace).await)?;
        }
        drop(parsed);
        Ok(Self { applications, is_complete, tracking: tracking.into(), ..hub })
    }

    /// The Applications in a namespace, or in all, as JSON text.
    async fn list(api: &Api, namespace: &str) -> Result<Vec<String>, Error> {
        match api.list_texts(APPLICATIONS.within(namespace).in_pages_of(PAGE_SIZE, View::Whole)).await {
            // The cluster has no Argo CD.
            Err(error) if error.code() == Some(404) => Ok(Vec::new()),
            outcome => outcome,
        }
    }

    /// Reads the Secrets that register clusters with Argo CD. Keeps only each cluster's name and URL.
    async fn learn_clusters(&mut self, api: &Api, namespace: &str) -> Result<(), Error> {
        let list = SECRETS.within(namespace).in_pages_of(PAGE_SIZE, View::Whole);
        let learn = |secret: &Json<'_>| {
            let [name, server] =
                ["name", "server"].map(|key| STANDARD.decode(secret["data"][key].text()).unwrap_or_default());
            let [name, server] = [name, server].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
            self.servers.insert((namespace.into(), name), server);
        };
        api.list(list.matching("", "argocd.argoproj.io/secret-type=cluster"), learn).await.map(drop)
    }

    /// Each setting that could not be read, with the reason, for a report's summary.
    pub fn unreadable(&self) -> impl Iterator<Item = (String, String)> {
        let reason = "reading it is forbidden, so the fields that Argo CD ignores may be reported";
        self.forbidden_settings.iter().map(move |name| (format!("the ConfigMap {name}"), reason.into()))
    }

    pub fn applications(&self) -> Vec<Json<'_>> {
        self.applications.iter().filter_map(|text| Json::parse(text).ok()).collect()
    }

    /// Whether the cluster has an Argo CD, and no Application of this name.
    pub fn surely_lacks(&self, name: &str) -> bool {
        let all = self.applications();
        self.is_complete && !all.is_empty() && all.iter().all(|application| application.name() != name)
    }

    pub fn settings_of(&self, application: Application<'_>) -> &ArgoCdSettings {
        static DEFAULTS: LazyLock<ArgoCdSettings> = LazyLock::new(ArgoCdSettings::default);
        self.settings.get(application.controller_namespace()).unwrap_or(&DEFAULTS)
    }

    pub fn destination<'a>(&'a self, application: Application<'a>) -> Destination<'a> {
        let destination = &application.0["spec"]["destination"];
        let name = destination["name"].text();
        let registered = self.servers.get(&(application.controller_namespace().into(), name.into()));
        let server = destination["server"].as_str().filter(|it| !it.is_empty()).or(registered.map(String::as_str));
        let is_local = match server {
            Some(server) => ["https://kubernetes.default.svc", &self.url].iter().any(|own| is_same_server(server, own)),
            None => application.deploys_in_cluster(),
        };
        if is_local { Destination::Local } else { Destination::Remote { name, server: server.unwrap_or_default() } }
    }
}

impl Destination<'_> {
    /// Finds the kubeconfig context for this destination by URL, or else by name: Argo CD and the user may reach the same
    /// cluster at different URLs.
    pub fn among(self, contexts: &[KubeContext]) -> Option<&KubeContext> {
        let Self::Remote { name, server } = self else { return None };
        let fit = |it: &KubeContext| (is_same_server(&it.server, server), it.name == name, it.cluster == name);
        contexts.iter().rev().filter(|it| fit(it) != (false, false, false)).max_by_key(|it| fit(it))
    }
}
