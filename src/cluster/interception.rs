//! Opens and closes CRDs that are already installed. Those written later are opened by `/mutate`.

use anyhow::Context;
use serde_json::Value;

use super::api::{Api, CRDS, View};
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
    // server-side apply conflict. Hand it back.
    written["metadata"]["managedFields"] = crd["metadata"]["managedFields"].take();
    api.put(&object, &written).await?;
    Ok(())
}
