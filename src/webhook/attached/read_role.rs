//! Keeps the ClusterRole that lets us read custom resources up to date with the installed CRDs.
//!
//! RBAC cannot say "every group but the core one", and a wildcard would include Secrets. So the chart lets us write
//! this one role, and an admission policy keeps all other rights out of the role. The role is not in the chart and has
//! no labels, so that neither Helm nor Argo CD treats the role as its own.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::rbac::v1::{ClusterRole, PolicyRule};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use tokio::time::{sleep, timeout};

use super::retry::Failures;
use super::{Cluster, Installation};
use crate::cluster::api::{Api, CLUSTER_ROLES, CRDS, View};
use crate::schema::{Catalog, builtin};

/// How long it may take to notice that somebody has changed or deleted the role.
const INTERVAL: Duration = Duration::from_secs(5);
/// The shortest pause between rounds, so that the many CRDs of one chart cause only a few writes.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);

/// A group and a plural.
type Resource = (String, String);

/// Runs for ever, in every replica. So a new right never has to wait for a leader that has died.
pub async fn maintain(cluster: Arc<Cluster>) {
    let Some(installation @ Installation { read_role: Some(name), .. }) = &cluster.installation else {
        return std::future::pending().await;
    };
    cluster.schemas.first_list.cancelled().await;
    let mut failures = Failures::new("read-role", &cluster.state);
    let mut changes = cluster.schemas.changes.subscribe();
    loop {
        // A change of `rbac.readGroups` grants or removes the right to write the role, before the pods are replaced. So
        // check the right in every round.
        let is_settled = if cluster.rights.may_write_read_role() {
            failures.note(reconcile(&cluster.api, installation, name, &cluster.schemas.catalog.load_full()).await)
        } else {
            Some(true)
        };
        sleep(SHORTEST_INTERVAL).await;
        if is_settled != Some(false) {
            _ = timeout(failures.pause_or(INTERVAL), changes.changed()).await;
        }
    }
}

/// Brings the role up to date. Returns `false` if another replica has written the role first.
async fn reconcile(api: &Api, installation: &Installation, name: &str, catalog: &Catalog) -> anyhow::Result<bool> {
    let object = CLUSTER_ROLES.named(name);
    let live: Option<ClusterRole> = api.get(&object).await?;
    let live_rules = live.as_ref().and_then(|role| role.rules.clone()).unwrap_or_default();

    let grantable = catalog.iter().filter(|crd| builtin::is_custom_group(&crd.group));
    let mut wanted: BTreeSet<Resource> = grantable.map(|crd| (crd.group.clone(), crd.plural.clone())).collect();
    // Another replica may know of a CRD that this replica has not seen yet.
    for (group, plural) in &resources_in(&live_rules) - &wanted {
        if api.read(&CRDS.named(&format!("{plural}.{group}")), View::Metadata).await?.is_some() {
            wanted.insert((group, plural));
        }
    }

    let rules = rules_for(wanted);
    let written = match live {
        Some(_) if rules == live_rules => return Ok(true),
        Some(role) => api.put(&object, &ClusterRole { rules: Some(rules), ..role }).await,
        None => {
            let owner_references = Some(installation.owner_references(api).await?);
            let metadata = ObjectMeta { name: Some(name.into()), owner_references, ..ObjectMeta::default() };
            let role = ClusterRole { metadata, rules: Some(rules), aggregation_rule: None };
            api.create(&object, &installation.replica, &role).await
        }
    };
    match written {
        Ok(_) => Ok(true),
        Err(error) if error.is_conflict() => Ok(false),
        Err(error) => Err(anyhow::Error::new(error).context(format!("cannot write the ClusterRole {name}"))),
    }
}

fn resources_in(rules: &[PolicyRule]) -> BTreeSet<Resource> {
    let mut resources = BTreeSet::new();
    for rule in rules {
        for group in rule.api_groups.iter().flatten() {
            resources.extend(rule.resources.iter().flatten().map(|plural| (group.clone(), plural.clone())));
        }
    }
    resources
}

fn rules_for(resources: BTreeSet<Resource>) -> Vec<PolicyRule> {
    let mut plurals_by_group = BTreeMap::<_, Vec<_>>::new();
    for (group, plural) in resources {
        plurals_by_group.entry(group).or_default().push(plural);
    }
    let rule = |(group, plurals)| PolicyRule {
        api_groups: Some(vec![group]),
        resources: Some(plurals),
        verbs: vec!["get".into(), "list".into()],
        ..PolicyRule::default()
    };
    plurals_by_group.into_iter().map(rule).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::manifest::yaml;

    #[test]
    fn the_charts_policy_keeps_every_built_in_group_out_of_the_role() {
        let listed = yaml(include_str!("../../../charts/prunesafe/files/built-in-groups.yaml"));
        let with_dots: Vec<_> = builtin::GROUPS.iter().copied().filter(|group| group.contains('.')).collect();
        assert_eq!(listed.items().iter().map(crate::json::Json::text).collect::<Vec<_>>(), with_dots);
    }
}
