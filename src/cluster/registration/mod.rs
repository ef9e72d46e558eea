//! Keeps the two webhook configurations, and the intercepted CRDs, as they should be.

mod trust;
mod webhooks;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::ensure;
use futures_util::StreamExt;
use serde_json::{Value, json};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::api::{Collection, Object};
use super::lease::Lease;
use super::retry::{Failures, PAUSE};
use super::{Cluster, Installation, interception};
use crate::admission::{FIELD_MANAGER, Phase};
use crate::config::Config;
use crate::state::State;
use crate::tls::Identity;
use trust::Trust;

/// The emergency switch. While either configuration has this annotation, both stay empty.
const SWITCHED_OFF: &str = "prunesafe.dev/disabled";
/// Without it AKS rewrites the namespace selector, and we would write it back for ever.
const AKS_HANDS_OFF: &str = "admissions.enforcer/disabled";
const INTERVAL: Duration = Duration::from_secs(5);
const INTERVAL_WHILE_WAITING: Duration = Duration::from_millis(500);
/// Gathers a burst of changes into one write, and bounds our side of a fight with an editor.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);
const PHASES: [Phase; 2] = [Phase::Validate, Phase::Mutate];

/// Where the API server finds us.
pub enum Endpoint {
    Url(String),
    Service { installation: Installation, port: u16 },
}

pub struct Registration {
    name: String,
    endpoint: Endpoint,
    cluster: Arc<Cluster>,
    state: Arc<State>,
    lease: Option<Lease>,
    is_leader: bool,
    is_off: bool,
    has_adopted_rights: bool,
    trust: Trust,
    /// The entries that we last sent, and the same with the API server's defaults.
    written: HashMap<Phase, (Vec<Value>, Value)>,
}

impl Registration {
    pub fn new(name: String, endpoint: Endpoint, cluster: Arc<Cluster>, state: Arc<State>) -> Self {
        let lease = if let Endpoint::Service { installation, .. } = &endpoint {
            Some(Lease::new(installation.clone()))
        } else {
            None
        };
        Self {
            name,
            endpoint,
            cluster,
            state,
            lease,
            is_leader: false,
            has_adopted_rights: false,
            trust: Trust::default(),
            written: HashMap::new(),
            is_off: false,
        }
    }

    /// Runs until `stop`, then hands over to another replica or, outside a cluster, cleans up.
    pub async fn maintain(mut self, stop: CancellationToken) -> anyhow::Result<()> {
        stop.run_until_cancelled(self.keep_reconciling()).await;
        let api = &self.cluster.api;
        if let Some(lease) = &self.lease {
            // After an uninstall our rights are gone before we are, and the lease expires anyway.
            _ = lease.release(api).await;
            return Ok(());
        }
        let live = self.read().await?;
        if live.iter().flatten().any(is_a_charts) {
            return Ok(());
        }
        let mut outcome = Ok(());
        if !self.state.config.load().intercepted_groups.is_empty()
            || self.cluster.schemas.catalog.load().iter().any(|crd| crd.interception.opened)
        {
            outcome = interception::restore_all(api).await.map(drop);
        }
        // If they are switched off they are empty, and are what remembers the switch.
        if !self.is_off {
            for phase in PHASES {
                api.delete(&self.object(phase)).await?;
            }
            tracing::info!("removed the registration");
        }
        outcome
    }

    async fn keep_reconciling(&mut self) {
        let mut changes =
            futures_util::stream::select_all(PHASES.map(|phase| self.cluster.api.changes(&self.object(phase))))
                .ready_chunks(64);
        let mut failures = Failures::new("registration", &self.state);
        let mut interception_failures = Failures::new("interception", &self.state);
        loop {
            let config = self.state.config.load_full();
            let pause = failures.note(self.reconcile(&config).await);
            // Also the API server's time to notice the entries that guard the CRDs opened next.
            sleep(SHORTEST_INTERVAL).await;
            if pause.is_some() && self.is_leader {
                interception_failures.note(self.intercept(&config).await);
            }
            tokio::select! {
                () = sleep(pause.unwrap_or(PAUSE)) => {}
                () = self.state.changed.notified() => {}
                _ = changes.next() => {}
            }
        }
    }

    /// Gives the time until the next round.
    async fn reconcile(&mut self, config: &Config) -> anyhow::Result<Duration> {
        let Some(identity) = self.state.certificates.newest() else { return Ok(INTERVAL) };
        let is_leader = match &mut self.lease {
            Some(lease) => lease.hold(&self.cluster.api).await?,
            None => true,
        };
        let mut live = self.read().await?;
        let is_off = live.iter().flatten().any(|it| it["metadata"]["annotations"][SWITCHED_OFF] == "true");
        if std::mem::replace(&mut self.is_off, is_off) != is_off {
            self.state.metrics.switched_off.set(is_off.into());
            tracing::warn!(annotation = SWITCHED_OFF, "prunesafe was switched {}", if is_off { "off" } else { "on" });
        }
        if !std::mem::replace(&mut self.is_leader, is_leader) && is_leader && self.lease.is_some() {
            tracing::info!("this replica now writes the registration");
            live.iter().flatten().for_each(|configuration| self.trust.inherit(configuration));
        }
        if is_leader {
            for (phase, configuration) in PHASES.into_iter().zip(&mut live) {
                let entries = if is_off { Vec::new() } else { self.entries(phase, config, &identity) };
                *configuration = Some(self.repair(phase, configuration.take(), entries).await?);
            }
        }

        let certificates = &self.state.certificates;
        let is_served = self.trust.advance(&live, &identity, certificates) && certificates.is_serving(&identity);
        if is_served && self.state.registered.reach() {
            tracing::info!(name = self.name, "registered");
        }
        Ok(if is_served { INTERVAL } else { INTERVAL_WHILE_WAITING })
    }

    async fn read(&self) -> anyhow::Result<[Option<Value>; 2]> {
        let [first, second] = PHASES.map(|phase| self.object(phase));
        Ok([self.cluster.api.get(&first).await?, self.cluster.api.get(&second).await?])
    }

    /// Writes the configuration unless it is as we left it, and as we still want it.
    async fn repair(&mut self, phase: Phase, live: Option<Value>, entries: Vec<Value>) -> anyhow::Result<Value> {
        match (live, self.written.get(&phase)) {
            (Some(live), Some((sent, stored)))
                if *sent == entries && live["webhooks"] == *stored && self.has_metadata(&live) =>
            {
                Ok(live)
            }
            (live, _) => {
                let stored = self.write(phase, live, &entries).await?;
                self.written.insert(phase, (entries, stored["webhooks"].clone()));
                Ok(stored)
            }
        }
    }

    fn entries(&mut self, phase: Phase, config: &Config, identity: &Identity) -> Vec<Value> {
        let path = format!("/{}", phase.name());
        let mut client_config = match &self.endpoint {
            Endpoint::Url(url) => json!({"url": format!("{}{path}", url.trim_end_matches('/'))}),
            Endpoint::Service { installation: it, port } => {
                json!({"service": {"namespace": it.namespace, "name": it.name, "port": port, "path": path}})
            }
        };
        let serving = self.state.certificates.serving();
        client_config["caBundle"] =
            self.trust.bundle(serving.as_deref().into_iter().chain([identity]), Instant::now()).into();
        webhooks::webhooks(phase, config, &self.cluster.schemas.catalog.load(), &client_config)
    }

    fn has_metadata(&self, configuration: &Value) -> bool {
        configuration["metadata"]["annotations"][AKS_HANDS_OFF] == "true"
            && is_a_charts(configuration) == self.lease.is_some()
    }

    /// Replaces the entries whole. An apply would leave in place what an editor has added to them.
    async fn write(&self, phase: Phase, live: Option<Value>, entries: &[Value]) -> anyhow::Result<Value> {
        let (api, object, exists) = (&self.cluster.api, self.object(phase), live.is_some());
        let kind =
            if phase == Phase::Mutate { "MutatingWebhookConfiguration" } else { "ValidatingWebhookConfiguration" };
        let mut configuration = live.unwrap_or_else(
            || json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": self.name}}),
        );
        ensure!(
            self.lease.is_some() || !is_a_charts(&configuration),
            "the {kind} {} belongs to an installed chart: uninstall that first",
            self.name
        );
        let metadata = &mut configuration["metadata"];
        if let Endpoint::Service { installation, .. } = &self.endpoint {
            metadata["ownerReferences"] = installation.owner_references(api).await?;
        }
        metadata["labels"]["app.kubernetes.io/managed-by"] = "prunesafe".into();
        metadata["annotations"][AKS_HANDS_OFF] = "true".into();
        configuration["webhooks"] = entries.into();
        let stored = if exists {
            api.put(&object, &configuration).await
        } else {
            api.create(&object, FIELD_MANAGER, &configuration).await
        };
        tracing::debug!(kind, "wrote the registration");
        Ok(stored?)
    }

    async fn intercept(&mut self, config: &Config) -> anyhow::Result<()> {
        let catalog = self.cluster.schemas.catalog.load_full();
        self.has_adopted_rights &= !config.intercepted_groups.is_empty();
        let (started, mut outcome) = (Instant::now(), Ok(()));
        if let Endpoint::Service { installation, .. } = &self.endpoint
            && !config.intercepted_groups.is_empty()
            && !self.has_adopted_rights
        {
            outcome = interception::adopt_rights(&self.cluster.api, installation).await;
            self.has_adopted_rights = outcome.is_ok();
        }
        for crd in catalog.iter() {
            let open = !self.is_off && config.intercepts(&crd.group);
            // The lease must be renewed in time. Each write prompts another round for the rest.
            if interception::is_due(crd, open) && started.elapsed() < INTERVAL {
                outcome = outcome.and(interception::set(&self.cluster.api, &crd.name(), open).await);
            }
        }
        outcome
    }

    fn object(&self, phase: Phase) -> Object<'_> {
        let plural =
            if phase == Phase::Mutate { "mutatingwebhookconfigurations" } else { "validatingwebhookconfigurations" };
        Collection::new("admissionregistration.k8s.io", "v1", plural).named(&self.name)
    }
}

fn is_a_charts(configuration: &Value) -> bool {
    configuration["metadata"]["ownerReferences"].is_array()
}
