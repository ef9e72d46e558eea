//! What the parts of a running server share.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arc_swap::ArcSwap;
use tokio::sync::Notify;

use super::keys::Routes;
use super::metrics::Metrics;
use super::tasks::Tasks;
use super::tls::{Certificates, Identity};
use crate::config::Config;

pub struct State {
    pub config: ArcSwap<Config>,
    pub certificates: Arc<Certificates>,
    pub routes: Routes,
    pub metrics: Metrics,
    pub tasks: Tasks,
    /// Notified when the configuration, the CRDs, Argo CD's settings or the certificate change. The registration may then
    /// need an update.
    pub changed: Notify,
    pub schemas_loaded: Milestone,
    /// The registration has been written. A replica that later cannot reach the API server can still check writes, so
    /// it stays ready.
    pub registered: Milestone,
    pub stopping: Milestone,
}

/// Something that happens once.
#[derive(Default)]
pub struct Milestone(AtomicBool);

impl Milestone {
    /// Notes that it has happened, and says whether this is the first time.
    pub fn reach(&self) -> bool {
        !self.0.swap(true, Ordering::Relaxed)
    }

    pub fn is_reached(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

impl State {
    pub fn new(config: Config) -> Arc<Self> {
        let metrics = Metrics::default();
        Arc::new(Self {
            config: ArcSwap::from_pointee(config),
            certificates: Arc::new(Certificates::new(metrics.certificate_expiry.clone())),
            routes: Routes::default(),
            metrics,
            tasks: Tasks::default(),
            changed: Notify::new(),
            schemas_loaded: Milestone::default(),
            registered: Milestone::default(),
            stopping: Milestone::default(),
        })
    }

    pub fn offer_certificate(&self, identity: Identity) {
        if self.certificates.offer(identity) {
            self.changed.notify_one();
        }
    }

    pub fn why_not_ready(&self) -> Option<&'static str> {
        let reasons = [
            (self.stopping.is_reached(), "shutting down"),
            (!self.schemas_loaded.is_reached(), "the schemas are not loaded yet"),
            (!self.certificates.is_usable(), "there is no valid certificate"),
            (!self.registered.is_reached(), "the registration is not written yet"),
        ];
        reasons.into_iter().find_map(|(applies, reason)| applies.then_some(reason))
    }
}
