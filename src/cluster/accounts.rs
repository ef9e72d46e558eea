//! Reads ServiceAccounts and namespaces, for advice on bindings.

use kube::api::ListParams;

use super::api::{Api, Error, NAMESPACES, SERVICE_ACCOUNTS, View, pages_of};
use crate::bundle::Bundle;

const PAGE_SIZE: u32 = 4000;
/// With one page of namespaces, a release costs five reads at most.
const MAX_ACCOUNT_PAGES: usize = 4;

/// All ServiceAccounts and namespaces, for a release that may ask about hundreds. `None` if there are too many accounts.
pub async fn read_all(api: Api) -> Result<Option<Bundle>, Error> {
    let (mut all, mut names) = (Bundle::default(), Vec::new());

    let accounts = api.list_some(SERVICE_ACCOUNTS, View::Metadata, pages_of(PAGE_SIZE), MAX_ACCOUNT_PAGES, |account| {
        all.add_service_account(account.name(), account.namespace());
    });
    let namespaces = api.list_some(NAMESPACES, View::Metadata, pages_of(PAGE_SIZE), 1, |namespace| {
        names.push(namespace.name().to_owned());
    });
    let (accounts, namespaces) = tokio::try_join!(accounts, namespaces)?;
    all.namespaces.extend(names);
    all.has_all_namespaces = namespaces.is_some();
    Ok(accounts.map(|_| all))
}

/// Finds the namespaces that have a ServiceAccount of this name, but looks no further if `expected` has one.
pub async fn read_homes(api: Api, name: String, expected: String) -> Result<Vec<String>, Error> {
    // A namespace that is no valid name is an error here, and the list below is the answer.
    if !expected.is_empty()
        && matches!(api.read(&SERVICE_ACCOUNTS.within(&expected).named(&name), View::Metadata).await, Ok(Some(_)))
    {
        return Ok(vec![expected]);
    }
    let mut homes = Vec::new();
    let namesakes = ListParams::default().fields(&format!("metadata.name={name}"));
    api.list(SERVICE_ACCOUNTS, View::Metadata, namesakes, |account| homes.push(account.namespace().to_owned())).await?;
    Ok(homes)
}
