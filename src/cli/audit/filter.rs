//! Chooses the records that `prunesafe audit` shows.

use anyhow::Context;

use super::Audit;
use crate::audit::reader::Entry;
use crate::globs::Globs;
use crate::object::DeployedBy;

/// The flags that choose records. One that is not given passes every record.
pub struct Filter<'a> {
    flags: &'a Audit,
    namespaces: Globs,
    users: Globs,
    deployers: Globs,
    clusters: Globs,
}

impl<'a> Filter<'a> {
    pub fn of(flags: &'a Audit) -> anyhow::Result<Self> {
        Ok(Self {
            flags,
            namespaces: flags.namespace.clone().try_into().context("bad --namespace")?,
            users: flags.user.clone().try_into().context("bad --user")?,
            deployers: flags.deployed_by.clone().try_into().context("bad --deployed-by")?,
            clusters: flags.cluster.clone().try_into().context("bad --cluster")?,
        })
    }

    pub fn passes(&self, entry: &Entry) -> bool {
        let Self { flags, namespaces, users, deployers, clusters } = self;
        // A Helm release may put objects in other namespaces than its own.
        let mut its_namespaces =
            entry.findings.iter().map(|finding| &finding.namespace).chain([&entry.object.namespace]);
        flags.since.is_none_or(|since| entry.time >= since)
            && flags.until.is_none_or(|until| entry.time < until)
            && (namespaces.is_empty() || its_namespaces.any(|namespace| namespaces.matches(namespace)))
            && (deployers.is_empty() || entry.deployed_by.as_ref().is_some_and(|it| is_among(it, deployers)))
            && (clusters.is_empty() || clusters.matches(&entry.cluster))
            && (users.is_empty() || users.matches(&entry.user))
            && (flags.rule.is_empty() || entry.findings.iter().any(|finding| flags.rule.contains(&finding.rule)))
            && (flags.decision.is_empty() || flags.decision.iter().any(|name| name == entry.decision.name()))
    }
}

fn is_among(DeployedBy { kind, namespace, name }: &DeployedBy, globs: &Globs) -> bool {
    globs.matches(name)
        || [namespace, kind, &kind.to_lowercase()].iter().any(|it| globs.matches(&format!("{it}/{name}")))
}
