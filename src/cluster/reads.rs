//! The lists that several commands need: of Argo CD's settings, Helm's releases, ServiceAccounts and namespaces.

use super::api::{Api, CONFIG_MAPS, Error, List, NAMESPACES, SECRETS, SERVICE_ACCOUNTS, View};
use crate::bundle::Bundle;
use crate::gitops::argo_cd::ArgoCd;
use crate::release::SECRET_TYPE;

pub const ARGO_CD_CONFIG_MAP: &str = "argocd-cm";
/// The page size for ConfigMaps and Secrets, each of which may be a megabyte.
const LARGE_OBJECTS_IN_PAGE: u32 = 10;
const NAMES_IN_PAGE: u32 = 4000;
/// These pages and one page of namespaces make at most five reads for a release.
const MAX_ACCOUNT_PAGES: usize = 4;

/// The settings of the cluster's Argo CDs, in all namespaces. The result is empty if the list is forbidden.
pub async fn argo_cd(api: &Api) -> Result<ArgoCd, Error> {
    let (mut argo_cd, list) = (ArgoCd::default(), CONFIG_MAPS.in_pages_of(LARGE_OBJECTS_IN_PAGE, View::Whole));
    // Argo CD does not see a ConfigMap without that label.
    let list = list.matching(&format!("metadata.name={ARGO_CD_CONFIG_MAP}"), "app.kubernetes.io/part-of=argocd");
    match api.list(list, |config_map| argo_cd.learn(config_map)).await {
        Err(error) if error.code() != Some(403) => Err(error),
        _ => Ok(argo_cd),
    }
}

/// The Secrets of the deployed Helm releases that match the label `selector`, which may be empty.
pub fn deployed_releases<'a>(namespace: &'a str, selector: &str) -> List<'a> {
    let (fields, labels) = (format!("type={SECRET_TYPE}"), format!("owner=helm,status=deployed,{selector}"));
    SECRETS
        .within(namespace)
        .in_pages_of(LARGE_OBJECTS_IN_PAGE, View::Whole)
        .matching(&fields, labels.trim_end_matches(','))
}

/// Lists all ServiceAccounts and namespaces, since the check of a release may look up hundreds of them. `None` if there
/// are too many ServiceAccounts.
pub async fn all_accounts(api: Api) -> Result<Option<Bundle>, Error> {
    let (mut all, mut names) = (Bundle::default(), Vec::new());
    let [accounts, namespaces] = [SERVICE_ACCOUNTS, NAMESPACES].map(|it| it.in_pages_of(NAMES_IN_PAGE, View::Metadata));
    let accounts =
        api.list(accounts.at_most(MAX_ACCOUNT_PAGES), |it| all.add_service_account(it.name(), it.namespace()));
    let namespaces = api.list(namespaces.at_most(1), |namespace| names.push(namespace.name().to_owned()));
    let (accounts, namespaces) = tokio::try_join!(accounts, namespaces)?;
    all.namespaces.extend(names);
    all.has_all_namespaces = namespaces.is_some();
    Ok(accounts.map(|_| all))
}

/// Finds the namespaces that have a ServiceAccount of this name. If the namespace `expected` has the ServiceAccount,
/// returns only `expected`.
pub async fn account_homes(api: Api, name: String, expected: String) -> Result<Vec<String>, Error> {
    // An error is ignored here, since `expected` may be an invalid name. The list below then gives the answer.
    let account = SERVICE_ACCOUNTS.within(&expected).named(&name);
    if !expected.is_empty() && matches!(api.read(&account, View::Metadata).await, Ok(Some(_))) {
        return Ok(vec![expected]);
    }
    let (mut homes, list) = (Vec::new(), SERVICE_ACCOUNTS.in_pages_of(NAMES_IN_PAGE, View::Metadata));
    api.list(list.matching(&format!("metadata.name={name}"), ""), |it| homes.push(it.namespace().to_owned())).await?;
    Ok(homes)
}
