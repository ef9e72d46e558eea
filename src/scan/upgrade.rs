//! Tries new CRDs on the objects that a cluster has.

use anyhow::Context;

use super::{Listed, Released, Scanner};
use crate::cluster::schemas;
use crate::engine::{Origin, Subject};
use crate::json::Json;
use crate::object::Gvk;
use crate::rules::CrdUpgrade;
use crate::schema::Catalog;

impl Scanner<'_> {
    /// Reports what would break if these CRDs were installed. One that the cluster lacks breaks nothing.
    pub async fn scan_upgrade(&mut self, new_crds: &Catalog) -> anyhow::Result<()> {
        for (done, new) in new_crds.iter().enumerate() {
            let name = new.name();
            self.starts(&name, done, new_crds.iter().count());
            let installed = schemas::current(self.api, &name, None).await;
            let Some(installed) = installed.with_context(|| format!("cannot read the CRD {name}"))? else { continue };
            let mut upgrade = CrdUpgrade::new(&installed, new);
            // A kind that serves no version cannot be listed, nor can one without a namespace under `--namespace`.
            let mut caveat = Some("None of them was looked at.");
            if let Some(kind) = Listed::custom(&installed)
                && !self.scopes(kind.namespaced).is_empty()
            {
                caveat = None;
                let deployers = &self.config.policy.deployers;
                let mut consider = |stored: &Subject<'_>| {
                    upgrade.consider(stored, deployers);
                    Vec::new()
                };
                let listed = self.judge_each(kind, &Released::default(), &mut consider).await?;
                if listed < self.scopes(kind.namespaced).len() {
                    self.report.falls_short(format!("{name} could not be listed"));
                    caveat = Some("Not all of them could be listed.");
                }
            }
            let subject = Subject::identified(&Json::Null, Gvk::CRD, "", &name, Origin::Stored);
            let problems = upgrade.problems(caveat).into_iter();
            let findings = problems.filter_map(|(rule, problem)| self.config.policy.finding(rule, &subject, problem));
            self.record(&subject, findings.collect());
        }
        Ok(())
    }
}
