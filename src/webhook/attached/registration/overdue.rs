//! Notices when the Lease's holder has died, and so does not register the API group of a new CRD.
//!
//! The Lease would expire only after 15 seconds. Status writes in the new group would be unguarded until then.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use super::configuration::Configuration;
use super::webhooks::BY_GROUP;
use crate::schema::{Catalog, builtin};

/// How long the Lease holder has to register a new group. A healthy holder needs a fifth of this time.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct MissingGroups {
    groups: BTreeSet<String>,
    /// Since when these have been missing. `None` once they have been reported.
    since: Option<Instant>,
}

impl MissingGroups {
    /// Whether groups have stayed unregistered for too long. Returns `true` only once for the same groups, so two replicas
    /// that disagree about the CRDs do not fight over the Lease.
    pub fn are_overdue(&mut self, catalog: &Catalog, live: &[Option<Configuration>], now: Instant) -> bool {
        let webhooks = || live.iter().flatten().flat_map(|configuration| &configuration.webhooks);
        let rules = webhooks().flat_map(|webhook| webhook.rules.iter().flatten());
        let registered: BTreeSet<_> = rules.flat_map(|rule| rule.api_groups.iter().flatten()).collect();
        let names_groups = webhooks().any(|webhook| webhook.name.contains(BY_GROUP));
        let groups = catalog.iter().map(|crd| &crd.group).filter(|group| names_groups && !builtin::is_group(group));
        let missing: BTreeSet<_> = groups.filter(|group| !registered.contains(group)).cloned().collect();
        if missing != self.groups {
            self.since = (!missing.is_empty()).then_some(now);
            self.groups = missing;
        }
        self.since.take_if(|since| now.saturating_duration_since(*since) >= PATIENCE).is_some()
    }

    pub fn is_waiting(&self) -> bool {
        self.since.is_some()
    }
}
