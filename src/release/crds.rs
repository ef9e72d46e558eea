//! What an install or an upgrade would do to the objects of the release's CRDs. Also finds the CRDs that earlier
//! upgrades have left out of date.
//!
//! Helm's own writes to those CRDs are checked too. But by then the upgrade is half done, and Helm 3 does not report a
//! refused deletion.

use std::collections::HashSet;

use super::Checked;
use super::packed;
use crate::engine::{Action, AffectedObjects, Finding, Incident, Lookup, Mode, Origin, Policy, Subject, Unavailable};
use crate::gitops::helm::{ReleaseId, is_kept};
use crate::json::Json;
use crate::manifest;
use crate::object::{Gvk, Write};
use crate::rules::descriptor;
use crate::schema::{Catalog, Crd, Detail};

/// The CRDs and the kinds in the new revision's manifests, not counting hooks.
#[derive(Default)]
pub struct Contents {
    crd_names: HashSet<String>,
    /// Groups and kinds.
    kinds: HashSet<(String, String)>,
}

impl Contents {
    pub fn add(&mut self, manifest: &Json<'_>) {
        let gvk = Gvk::of(manifest);
        self.kinds.insert((gvk.group.into(), gvk.kind.into()));
        if gvk.is_crd() {
            self.crd_names.insert(manifest.name().into());
        }
    }
}

pub struct Upgrade<'a> {
    pub release: ReleaseId<'a>,
    pub write: &'a Write<'a>,
    pub contents: &'a Contents,
    pub new_crds: &'a Catalog,
    /// An install deletes nothing, but it may adopt CRDs.
    pub is_install: bool,
    /// A Job runs before the manifests are applied, and may migrate the objects so that nothing is lost.
    pub may_migrate: bool,
}

impl Upgrade<'_> {
    pub fn check(&self, policy: &Policy, cluster: &dyn Lookup) -> Result<Checked, Unavailable> {
        if !policy.rules.iter().any(|it| it.mode != Mode::Off && descriptor(it.id).is_some_and(|it| it.guards_crds)) {
            return Ok(Checked { findings: Vec::new(), expected_deletions: Vec::new() });
        }
        let mut crds = if self.is_install { Vec::new() } else { cluster.crds_of_release(self.release.name)? };
        crds.retain(|crd| ReleaseId::in_annotations(&crd.annotations) == Some(self.release));
        // Helm adopts a CRD that an earlier install has left, or any CRD if it is told to take ownership.
        let mut adopted: Vec<_> = self.new_crds.iter().filter_map(|new| cluster.crd(&new.group, &new.kind)).collect();
        adopted
            .retain(|crd| self.contents.crd_names.contains(&crd.name()) && crds.iter().all(|own| own.uid != crd.uid));
        crds.extend(adopted);
        let mut findings = Vec::new();
        for installed in &crds {
            if let Some(incident) = self.incident(installed) {
                findings.extend(check_crd(&incident, &installed.name(), self.release, self.write, policy, cluster));
            }
        }
        if findings.iter().any(|finding| finding.action() == Action::Deny) {
            return Ok(Checked { findings, expected_deletions: Vec::new() });
        }
        // The data is lost only in Helm's later write to the CRD, and that write gets its own audit record.
        for finding in &mut findings {
            finding.loses_data = false;
            finding.affected = AffectedObjects::default();
        }
        crds.retain(|crd| !is_kept(&crd.annotations) && !self.contents.crd_names.contains(&crd.name()));
        Ok(Checked { findings, expected_deletions: crds })
    }

    /// What the upgrade does to an installed CRD. `None` if the chart's own CRD cannot be used.
    fn incident<'a>(&'a self, installed: &'a Crd) -> Option<Incident<'a>> {
        if !self.contents.crd_names.contains(&installed.name()) {
            let drops_objects = !self.contents.kinds.contains(&(installed.group.clone(), installed.kind.clone()));
            return Some(Incident::CrdLeftChart { installed, drops_objects });
        }
        let new = self.new_crds.get(&installed.group, &installed.kind)?;
        Some(Incident::CrdReplacedByRelease { installed, new, release: self.release, may_migrate: self.may_migrate })
    }
}

fn check_crd(
    incident: &Incident<'_>,
    crd_name: &str,
    ReleaseId { namespace, name }: ReleaseId<'_>,
    write: &Write<'_>,
    policy: &Policy,
    cluster: &dyn Lookup,
) -> Vec<Finding> {
    // The release's label cannot accept a loss here, because Helm's writes to the CRD would not have that label.
    let origin = Origin::Release {
        write,
        name,
        namespace,
        acceptance: "",
        is_install: false,
        is_test: false,
        crds_may_change: false,
    };
    policy.check_incident(incident, &Subject::identified(&Json::Null, Gvk::CRD, "", crd_name, origin), cluster)
}

/// The installed CRDs that lack what the chart of a deployed release has in its `crds/` folder.
pub fn outdated_crds(secret: &Subject<'_>, policy: &Policy, cluster: &dyn Lookup) -> Vec<Finding> {
    let release = ReleaseId { namespace: secret.namespace, name: secret.object.labels()["name"].text() };
    let check = |manifest: &Json<'_>| {
        let in_chart = &Crd::compile(manifest, Detail::Fields).ok()?;
        let installed = &*cluster.crd(&in_chart.group, &in_chart.kind)?;
        let incident = Incident::CrdInChartFolder { installed, in_chart };
        Some(check_crd(&incident, &in_chart.name(), release, &Write::default(), policy, cluster))
    };
    let mut findings = Vec::new();
    // If the release cannot be unpacked, the check of the release itself reports that.
    for file in packed::crd_files(secret.object["data"]["release"].text()).unwrap_or_default() {
        for document in manifest::split(&file[..]).flatten() {
            findings.extend(document.parse().iter().flatten().flat_map(manifest::objects).filter_map(check).flatten());
        }
    }
    findings
}
