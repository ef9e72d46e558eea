//! Keeps the two webhook configurations as they should be: reads them, asks [`plan`] what to do,
//! and does it.

mod classes;
mod configuration;
mod gates;
mod key;
mod overdue;
mod plan;
mod selection;
mod trust;
mod webhooks;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use futures_util::StreamExt;
use hyper::Uri;
use k8s_openapi::api::admissionregistration::v1::{ServiceReference, WebhookClientConfig};
use tokio::sync::watch;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::interception::{self, GroupsToOpen};
use super::lease::Election;
use super::retry::Failures;
use super::{Cluster, Installation};
use crate::cluster::api;
use crate::config::Config;
use crate::engine::Installed;
use crate::webhook::admission::{Access, Phase};
use crate::webhook::state::State;
use crate::webhook::tls::Identity;
use configuration::{Configuration, Webhook};
use key::SharedKey;
use overdue::MissingGroups;
use plan::{LastWrite, SWITCHED_OFF, Step, Wanted};
use trust::Trust;
use webhooks::Callee;

const INTERVAL: Duration = Duration::from_secs(5);
const INTERVAL_WHILE_WAITING: Duration = Duration::from_millis(500);
/// The shortest pause between rounds. It merges a burst of changes into one write, and limits our write rate if somebody
/// keeps editing the configurations.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);
/// The time for every API server and every replica to notice a change of the configurations.
const SETTLING: Duration = Duration::from_secs(3);
const PHASES: [Phase; 2] = [Phase::Validate, Phase::Mutate];

/// Where the API server finds us.
pub enum Endpoint {
    Url(Uri),
    Service { installation: Installation, port: u16 },
}

impl Endpoint {
    pub fn installation(&self) -> Option<&Installation> {
        match self {
            Self::Url(_) => None,
            Self::Service { installation, .. } => Some(installation),
        }
    }

    /// The name that the API server expects in our certificate.
    pub fn host(&self) -> String {
        match self {
            Self::Url(url) => url.host().unwrap_or_default().trim_matches(['[', ']']).to_owned(),
            Self::Service { installation, .. } => installation.host(),
        }
    }

    fn client_config(&self, phase: Phase, key: &str) -> WebhookClientConfig {
        let path = format!("/{}/{key}", phase.name());
        match self {
            Self::Url(url) => WebhookClientConfig {
                url: Some(format!("{}{path}", url.to_string().trim_end_matches('/'))),
                ..Default::default()
            },
            Self::Service { installation, port } => {
                let Installation { name, namespace, .. } = installation.clone();
                let service = ServiceReference { name, namespace, path: Some(path), port: Some((*port).into()) };
                WebhookClientConfig { service: Some(service), ..Default::default() }
            }
        }
    }
}

/// The task that maintains the webhook configurations, and that says when CRDs may be opened.
pub struct Registration {
    name: String,
    endpoint: Endpoint,
    cluster: Arc<Cluster>,
    state: Arc<State>,
    /// `None` outside a cluster, where there is one server.
    election: Option<Election>,
    is_leader: bool,
    is_off: bool,
    trust: Trust,
    key: SharedKey,
    missing_groups: MissingGroups,
    /// See [`gates::is_installed_in_cel`]. It is worked out in the first round.
    is_installed_in_cel: Option<String>,
    last_writes: HashMap<Phase, LastWrite>,
}

impl Registration {
    pub fn new(name: String, endpoint: Endpoint, cluster: Arc<Cluster>) -> Result<Self> {
        Ok(Self {
            name,
            election: endpoint.installation().cloned().map(Election::new),
            endpoint,
            state: cluster.state.clone(),
            cluster,
            is_leader: false,
            is_off: false,
            trust: Trust::default(),
            key: SharedKey::generate()?,
            missing_groups: MissingGroups::default(),
            is_installed_in_cel: None,
            last_writes: HashMap::new(),
        })
    }

    /// Runs until `stop`, then hands over to another replica or, outside a cluster, cleans up.
    pub async fn maintain(mut self, stop: CancellationToken) -> Result<()> {
        let groups_to_open = watch::Sender::new(None);
        let intercepting = interception::maintain(self.cluster.clone(), groups_to_open.subscribe());
        let intercepting = self.state.tasks.spawn("interception", stop.clone().run_until_cancelled_owned(intercepting));
        stop.run_until_cancelled(self.keep_reconciling(&groups_to_open)).await;
        _ = intercepting.await;

        let Some(election) = &self.election else { return self.clean_up().await };
        // Ignore a failure: an uninstall removes our rights before it stops this pod, and the lease expires anyway.
        _ = election.release(&self.cluster.api).await;
        Ok(())
    }

    async fn keep_reconciling(&mut self, groups_to_open: &watch::Sender<GroupsToOpen>) {
        let changes = PHASES.map(|phase| self.cluster.api.changes(&Configuration::object(phase, &self.name)));
        let mut changes = futures_util::stream::select_all(changes).ready_chunks(64);
        let mut failures = Failures::new("registration", &self.state);
        loop {
            let config = self.state.config.load_full();
            let knew_crds = self.cluster.schemas.is_loaded();
            let pause = failures.note(self.reconcile(&config).await);
            groups_to_open.send_replace(if pause.is_none() || !self.is_leader || !knew_crds {
                None
            } else if self.is_off {
                Some(Vec::new())
            } else {
                Some(config.intercepted_groups.clone())
            });
            // With many API groups, a round frees several MiB, which the allocator would keep.
            mimalloc::collect(true);
            sleep(SHORTEST_INTERVAL).await;
            tokio::select! {
                () = sleep(failures.pause_or(pause.unwrap_or(INTERVAL))) => {}
                () = self.state.changed.notified() => {}
                _ = changes.next() => {}
            }
        }
    }

    /// Brings both configurations up to date, and gives the time until the next round.
    async fn reconcile(&mut self, config: &Config) -> Result<Duration> {
        let Some(identity) = self.state.certificates.newest() else { return Ok(INTERVAL) };
        let mut live = self.read().await?;
        self.key.follow(&live, &self.state.routes, Instant::now());
        if let (Some(installation), None) = (self.endpoint.installation(), &self.is_installed_in_cel) {
            self.is_installed_in_cel = Some(gates::is_installed_in_cel(&self.cluster.api, installation).await?);
        }
        let is_overdue = self.missing_groups.are_overdue(&self.cluster.schemas.catalog.load(), &live, Instant::now());
        let is_leader = match &mut self.election {
            Some(election) => {
                if is_overdue && !self.is_leader {
                    tracing::warn!(
                        "the holder of the Lease has not registered a new API group, so this replica takes over"
                    );
                    election.take_over();
                }
                election.hold(&self.cluster.api).await?
            }
            None => true,
        };
        self.note_switch(plan::is_switched_off(&live));
        if is_leader && !self.is_leader && self.election.is_some() {
            tracing::info!("this replica now writes the registration");
            live.iter().flatten().for_each(|configuration| self.trust.inherit(configuration));
        }
        self.is_leader = is_leader;
        // A server outside the cluster has no other replica to wait for.
        let awaits_others = self.election.is_some() && !self.key.may_be_registered(&live, Instant::now());
        if is_leader {
            for (phase, live) in PHASES.into_iter().zip(&mut live) {
                let webhooks = match live {
                    _ if self.is_off => Vec::new(),
                    Some(live) if awaits_others => live.webhooks.clone(),
                    // Until the CRDs are loaded, our entries would select fewer writes than the live ones.
                    Some(live) if !self.cluster.schemas.is_loaded() && !live.webhooks.is_empty() => {
                        live.webhooks.clone()
                    }
                    _ => self.webhooks(phase, config, &identity),
                };
                match self.execute(phase, webhooks, live).await {
                    // A replica that started at the same moment has created the configuration. The next round adopts that
                    // replica's key.
                    Err(error) if live.is_none() && error.downcast_ref().is_some_and(api::Error::is_conflict) => {
                        self.is_leader = false;
                        return Ok(SHORTEST_INTERVAL);
                    }
                    outcome => outcome?,
                }
            }
        }

        let is_trusted = trust::is_trusted(&live, &identity);
        self.trust.advance(is_trusted, &identity, &self.state.certificates);
        let is_served = is_trusted && self.state.certificates.is_serving(&identity);
        if is_served && self.state.registered.reach() {
            tracing::info!(name = self.name, "registered");
        }
        let is_waiting = !is_served || awaits_others || self.missing_groups.is_waiting();
        Ok(if is_waiting { INTERVAL_WHILE_WAITING } else { INTERVAL })
    }

    async fn read(&self) -> Result<[Option<Configuration>; 2]> {
        let [first, second] = PHASES.map(|phase| Configuration::object(phase, &self.name));
        Ok(tokio::try_join!(self.cluster.api.get(&first), self.cluster.api.get(&second))?.into())
    }

    fn note_switch(&mut self, is_off: bool) {
        if is_off != self.is_off {
            self.is_off = is_off;
            self.state.metrics.switched_off.set(is_off.into());
            tracing::warn!(annotation = SWITCHED_OFF, "prunesafe was switched {}", if is_off { "off" } else { "on" });
        }
    }

    fn webhooks(&mut self, phase: Phase, config: &Config, identity: &Identity) -> Vec<Webhook> {
        let serving = self.state.certificates.serving();
        let ca_bundle = self.trust.bundle(serving.as_deref().into_iter().chain([identity]), Instant::now());
        let [keyed, gate] = [Access::Full, Access::Gate].map(|access| WebhookClientConfig {
            ca_bundle: Some(ca_bundle.clone()),
            ..self.endpoint.client_config(phase, &self.key.path_segment(access))
        });
        let has_listed_crds = self.cluster.schemas.is_loaded();
        let installed = Installed { crds: &self.cluster.schemas.catalog.load(), argo_cd: &self.cluster.argo_cd.load() };
        let is_installed = self.is_installed_in_cel.as_deref();
        let callee = Callee { keyed, gate, name: &self.name, is_installed, has_listed_crds };
        webhooks::derive(phase, config, &installed, &callee)
    }

    /// Carries out the plan for one configuration, and leaves in `live` what is stored afterwards.
    async fn execute(&mut self, phase: Phase, webhooks: Vec<Webhook>, live: &mut Option<Configuration>) -> Result<()> {
        let (api, installation) = (&self.cluster.api, self.endpoint.installation());
        let key = &self.key.current.segment(Access::Full);
        let wanted = Wanted { name: &self.name, webhooks: &webhooks, key, is_owned_by_chart: installation.is_some() };
        match plan::step(&wanted, live.as_ref(), self.last_writes.get(&phase)) {
            Step::Keep => {}
            Step::LeaveToChart => {
                bail!("the webhook configuration {} belongs to an installed chart: uninstall that first", self.name)
            }
            Step::Write(mut configuration) => {
                if let Some(installation) = installation {
                    configuration.metadata.owner_references = Some(installation.owner_references(api).await?);
                }
                let stored = configuration.write(api, phase, &self.name, installation.map(|it| &*it.replica)).await?;
                tracing::debug!(phase = phase.name(), "wrote the registration");
                self.last_writes.insert(phase, LastWrite { sent: webhooks, stored: stored.webhooks.clone() });
                *live = Some(stored);
            }
        }
        Ok(())
    }

    async fn clean_up(&self) -> Result<()> {
        let api = &self.cluster.api;
        if self.read().await?.iter().flatten().any(Configuration::is_owned_by_chart) {
            return Ok(());
        }
        let mut outcome = Ok(());
        if !self.state.config.load().intercepted_groups.is_empty()
            || !self.cluster.schemas.is_loaded()
            || !interception::due(&self.cluster.schemas.catalog.load(), &[]).is_empty()
        {
            tracing::info!("looking for CRDs to restore");
            outcome = interception::restore_all(api).await.map(drop);
        }
        // Switched-off configurations are kept: they have no entries, and they record that the switch is off.
        if !self.is_off {
            for phase in PHASES {
                api.delete(&Configuration::object(phase, &self.name)).await?;
            }
            tracing::info!("removed the registration");
        }
        outcome
    }
}
