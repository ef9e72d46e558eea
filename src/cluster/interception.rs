//! Opens and closes CRDs that are already installed. Those written later are opened by `/mutate`.

use anyhow::Context;
use serde_json::Value;

use super::Installation;
use super::api::{Api, CLUSTER_ROLE_BINDINGS, CLUSTER_ROLES, CRDS, View};
use crate::json::Json;
use crate::schema::{Crd, intercept};

/// Whether the CRD needs a write to be open, or to be closed.
pub fn is_due(crd: &Crd, open: bool) -> bool {
    if open { crd.interception.prunes } else { crd.interception.opened }
}

pub async fn set(api: &Api, name: &str, open: bool) -> anyhow::Result<()> {
    let verb = if open { "open" } else { "restore" };
    rewrite(api, name, open).await.with_context(|| format!("cannot {verb} the CRD {name}"))
}

/// Closes every open CRD, and gives their names.
pub async fn restore_all(api: &Api) -> anyhow::Result<Vec<String>> {
    let catalog = super::schemas::load(api).await.context("cannot list the CRDs")?;
    let names: Vec<_> = catalog.iter().filter(|crd| is_due(crd, false)).map(|crd| crd.name()).collect();
    let mut outcome = Ok(());
    for name in &names {
        outcome = outcome.and(set(api, name, false).await);
    }
    outcome.map(|()| names)
}

async fn rewrite(api: &Api, name: &str, open: bool) -> anyhow::Result<()> {
    let object = CRDS.named(name);
    let Some(text) = api.read(&object, View::Whole).await? else { return Ok(()) };
    let tree = Json::parse(&text)?;
    let operations = if open { intercept::open(&tree) } else { intercept::close(&tree) };
    if operations.is_empty() {
        return Ok(());
    }
    let mut crd: Value = serde_json::from_str(&text)?;
    json_patch::patch(&mut crd, &operations)?;
    let mut written = api.put(&object, &crd).await?;
    tracing::info!(crd = name, "{}", if open { "opened a CRD for interception" } else { "restored a CRD" });

    // The write made us the manager of spec.versions, which would make the owner's next
    // server-side apply conflict. Hand it back, unless somebody has changed the spec since.
    let generation = written["metadata"]["generation"].clone();
    while generation.is_number() && written["metadata"]["generation"] == generation {
        written["metadata"]["managedFields"] = crd["metadata"]["managedFields"].clone();
        match api.put(&object, &written).await {
            Err(error) if error.is_conflict() => written = api.get(&object).await?.unwrap_or_default(),
            outcome => return Ok(outcome.map(drop)?),
        }
    }
    Ok(())
}

/// Helm is told to keep the right to update CRDs, so that they can still be restored after an
/// upgrade or a rollback has ended interception. This makes it go with the rest at an uninstall.
pub async fn adopt_rights(api: &Api, installation: &Installation) -> anyhow::Result<()> {
    let (name, owners) = (format!("{}-intercept", installation.name), installation.owner_references(api).await?);
    for object in [CLUSTER_ROLES, CLUSTER_ROLE_BINDINGS].map(|collection| collection.named(&name)) {
        if let Some(mut grant) = api.get(&object).await?.filter(|grant| grant["metadata"]["ownerReferences"] != owners)
        {
            grant["metadata"]["ownerReferences"] = owners.clone();
            api.put(&object, &grant).await?;
        }
    }
    Ok(())
}
