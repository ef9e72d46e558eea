//! Tries new CRDs on the objects that a cluster has.

use anyhow::Context;

use super::{Listed, Released, Scanned, Scanner};
use crate::cluster::schemas;
use crate::engine::{CrdUpgrade, Origin, Subject};
use crate::json::Json;
use crate::object::Gvk;
use crate::schema::{Catalog, Crd};

impl Scanner<'_> {
    /// Reports what would break if these CRDs were installed. A CRD that the cluster does not have yet breaks nothing.
    pub async fn scan_upgrade(&mut self, new_crds: &Catalog) -> anyhow::Result<()> {
        for (done, new) in new_crds.iter().enumerate() {
            let name = new.name();
            self.starts(&name, done, new_crds.iter().count());
            let installed = schemas::current(self.api, &name, None).await;
            let Some(installed) = installed.with_context(|| format!("cannot read the CRD {name}"))? else { continue };
            let mut upgrade = CrdUpgrade::new(&self.config.policy, &installed, new);
            let caveat = self.show_objects(&installed, &mut upgrade).await?;
            let subject = Subject::identified(&Json::Null, Gvk::CRD, "", &name, Origin::Stored);
            self.record(&subject, Vec::new());
            for (finding, counted_as) in upgrade.findings(&subject, caveat) {
                let mut scanned = Scanned::new(finding, &subject);
                scanned.counted_as = counted_as;
                self.report.add(scanned);
            }
        }
        Ok(())
    }

    /// Passes each stored object to `upgrade`. Returns a caveat if some objects or fields could not be seen.
    async fn show_objects(
        &mut self,
        installed: &Crd,
        upgrade: &mut CrdUpgrade<'_>,
    ) -> anyhow::Result<Option<&'static str>> {
        let (name, views, scopes) = (installed.name(), upgrade.views(), self.scopes(installed.namespaced).len());
        // A kind that serves no version cannot be listed. Nor can a cluster-scoped kind under `--namespace`.
        if views.is_empty() || scopes == 0 {
            return Ok(Some("None of the objects was checked."));
        }
        let errors = self.report.summary.errors.len();
        for (index, view) in views.into_iter().enumerate() {
            let mut consider = |stored: &Subject<'_>| {
                upgrade.consider(stored, index == 0);
                Vec::new()
            };
            if self.check_each(Listed::through(installed, view), &Released::default(), &mut consider).await? < scopes {
                if self.report.summary.errors.len() == errors {
                    self.report.add_cluster_error(format!("{name} could not be listed"));
                }
                return Ok(Some("Not all of the objects could be listed."));
            }
        }
        let is_partly_hidden = installed.complete_view().is_none();
        let caveat = is_partly_hidden.then_some("No served version shows every stored field.").or(upgrade.blind_spot());
        if let Some(caveat) = caveat {
            self.report
                .add_cluster_error(format!("{name} could not be checked in full. {}", caveat.trim_end_matches('.')));
        }
        Ok(caveat)
    }
}
