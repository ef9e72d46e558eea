//! Opens and closes CRDs that are already installed. CRDs that are written later are opened by `/mutate`.

pub mod grants;
mod hand_back;
pub mod uninstall;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use serde_json::Value;
use tokio::sync::watch;
use tokio::time::sleep;

use super::Cluster;
use super::retry::Failures;
use crate::cluster::api::{Api, CRDS, View};
use crate::cluster::schemas;
use crate::json::Json;
use crate::schema::intercept;
use crate::schema::{Catalog, Crd, Detail};
use uninstall::ChartState;

/// The pause before CRDs are opened, so that the API server can notice the webhook entries that guard them.
const SETTLING: Duration = Duration::from_millis(100);
const INTERVAL: Duration = Duration::from_secs(5);
/// A CRD's status changes a few times after each write, and each change can cause a conflict.
const MAX_WRITES: usize = 10;

/// The groups whose CRDs are to be open, once the registration guards them. `None` while this
/// replica does not write the registration, and so must not touch any CRD.
pub type GroupsToOpen = Option<Vec<String>>;

/// Keeps the CRDs of the groups in `groups_to_open` open, and all other CRDs closed. It never returns.
pub async fn maintain(cluster: Arc<Cluster>, mut groups_to_open: watch::Receiver<GroupsToOpen>) {
    let mut failures = Failures::new("interception", &cluster.state);
    // Whether any group was intercepted when the grants were last given their owners.
    let mut grants_settled_for = None;
    loop {
        _ = tokio::time::timeout(failures.pause_or(INTERVAL), groups_to_open.changed()).await;
        let Some(groups) = groups_to_open.borrow_and_update().clone() else { continue };
        sleep(SETTLING).await;

        // Load the catalog before reading the chart's state, so that a CRD which an uninstall has restored is not opened
        // again.
        let catalog = cluster.schemas.catalog.load_full();
        // The emergency switch empties `groups`, but an uninstall still runs the Job.
        let mut is_intercepting = !cluster.state.config.load().intercepted_groups.is_empty();
        if let Some(installation) = cluster.installation.as_ref().filter(|_| is_intercepting) {
            match uninstall::chart_state(&cluster.api, installation).await {
                Ok(ChartState::Intercepting) => {}
                Ok(ChartState::NotIntercepting) => is_intercepting = false,
                Ok(ChartState::Gone) => continue,
                Err(error) => {
                    failures.note(Err::<(), _>(error));
                    continue;
                }
            }
        }
        let mut outcome = Ok(());
        if let Some(installation) = &cluster.installation
            && grants_settled_for != Some(is_intercepting)
        {
            outcome = grants::settle_owners(&cluster.api, installation, is_intercepting).await;
            grants_settled_for = outcome.is_ok().then_some(is_intercepting);
        }
        for (crd, open) in due(&catalog, if is_intercepting { &groups } else { &[] }) {
            if groups_to_open.borrow().as_ref() != Some(&groups) {
                break;
            }
            outcome = outcome.and(set(&cluster.api, crd, open).await);
        }
        failures.note(outcome);
    }
}

/// The CRDs that need a write, each with whether it is to be open.
pub(super) fn due<'a>(catalog: &'a Catalog, groups: &[String]) -> Vec<(&'a Crd, bool)> {
    let mut due = Vec::new();
    for crd in catalog.iter_with_unaccepted() {
        let open = groups.contains(&crd.group);
        let is_switching = if open { crd.openness.has_closed_nodes() } else { crd.openness.has_open_nodes() };
        if is_switching || crd.is_managed_by_us {
            due.push((&**crd, open));
        }
    }
    due
}

/// Closes every open CRD and hands it back to its owner. Returns the names of the CRDs that needed a write.
pub async fn restore_all(api: &Api) -> anyhow::Result<Vec<String>> {
    let catalog = schemas::load(api, Detail::Fields).await.context("cannot list the CRDs")?;
    let (mut names, mut outcome) = (Vec::new(), Ok(()));
    for (crd, open) in due(&catalog, &[]) {
        outcome = outcome.and(set(api, crd, open).await);
        names.push(crd.name());
    }
    outcome.map(|()| names)
}

async fn set(api: &Api, crd: &Crd, open: bool) -> anyhow::Result<()> {
    let (name, verb) = (crd.name(), if open { "open" } else { "restore" });
    reconcile(api, &name, open).await.with_context(|| format!("cannot {verb} the CRD {name}"))
}

/// Takes the CRD from any state to the wanted one, so it does not matter where an earlier try ended.
async fn reconcile(api: &Api, name: &str, open: bool) -> anyhow::Result<()> {
    let object = CRDS.named(name);
    let mut earlier_owners = Vec::new();
    for _ in 0..MAX_WRITES {
        let Some(text) = api.read(&object, View::Whole).await? else { return Ok(()) };
        let (tree, mut crd) = (Json::parse(&text)?, serde_json::from_str::<Value>(&text)?);
        let schema_changes = if open { intercept::open(&tree) } else { intercept::close(&tree) };
        if !schema_changes.is_empty() {
            earlier_owners = hand_back::owners(&tree);
            json_patch::patch(&mut crd, &schema_changes)?;
        } else if intercept::is_managed_by_us(&tree) {
            crd["metadata"]["managedFields"] = hand_back::handed_back(&tree, &earlier_owners);
        } else {
            return Ok(());
        }
        match api.put(&object, &crd).await {
            Ok(_) if schema_changes.is_empty() => return Ok(()),
            Ok(_) if open => tracing::info!(crd = name, "opened a CRD for interception"),
            Ok(_) => tracing::info!(crd = name, "restored a CRD"),
            Err(error) if error.is_conflict() => {}
            Err(error) => return Err(error.into()),
        }
    }
    anyhow::bail!("somebody else keeps changing it")
}
