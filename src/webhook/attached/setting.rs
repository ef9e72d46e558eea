//! The webhook's setting when it is attached to a cluster.

use std::sync::Arc;

use super::Cluster;
use super::interception::uninstall;
use super::lookup::Live;
use crate::config::Config;
use crate::engine::Action;
use crate::gitops::DeployedBy;
use crate::gitops::argo_cd::{self};
use crate::object::Caller;
use crate::schema::Crd;
use crate::text::printable;
use crate::webhook::admission::{self, Access, Call, Phase, Request, Setting, Verdict};

impl Cluster {
    /// The object's deployer, found in the same way as for a finding. Falls back to a custom tracking label of this
    /// cluster's Argo CD.
    fn deployer_of(&self, request: &Request<'_>) -> Option<DeployedBy> {
        DeployedBy::of(request.object, request.gvk, request.name).or_else(|| {
            let argo_cd = argo_cd::is_manager(request.write.field_manager).then(|| self.argo_cd.load())?;
            DeployedBy::application(argo_cd.custom_labels().iter().find_map(|it| request.object.labels()[it].as_str())?)
        })
    }
}

impl Setting for Cluster {
    fn caller(&self) -> Caller {
        Caller::ApiServer
    }

    fn cached_crd(&self, group: &str, plural: &str) -> Option<Arc<Crd>> {
        self.schemas.catalog.load().by_resource(group, plural).cloned()
    }

    fn admit(&self, call: &Call, request: &Request<'_>, config: &Config) -> Verdict {
        uninstall::restore_first(self, call, request);
        let lookup = Live::new(self, call, request, config);
        let settled = lookup.settle_crd();
        let verdict = admission::admit(call, request, config, &lookup);
        // A denial based on the cached CRD is kept: it names the field, so it says more than a request to retry.
        if verdict.decision() != Some(Action::Deny)
            && let Some(postponed) =
                settled.err().and_then(|reason| Verdict::without_crd(request, config, &lookup, &reason))
        {
            return postponed;
        }
        lookup.record_expected_deletions(&verdict.expected_deletions);
        // A gate never repairs a write, so it cannot cause a loop that the pacer must slow down.
        if call.access == Access::Gate && call.phase == Phase::Mutate {
            return verdict;
        }
        self.pacer.review(call.phase, request, verdict, call.arrived)
    }

    fn announce(&self, request: &Request<'_>, verdict: &Verdict, occurrences: usize) {
        self.events.announce(request, verdict, occurrences, self.deployer_of(request).as_ref());
    }

    fn announce_fixed(&self, request: &Request<'_>) {
        if let Some(deployer) = self.deployer_of(request) {
            self.events.withdraw(request, deployer);
        }
    }

    fn announce_recreation(&self, request: &Request<'_>, advice: &str, occurrences: usize) {
        let message = format!("The user \"{}\" keeps creating this object. {advice}", printable(request.write.user));
        self.events.send(request, "Recreated", &message, occurrences);
    }
}
