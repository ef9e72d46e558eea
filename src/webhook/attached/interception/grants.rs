//! Makes sure that an uninstall removes the chart's two grants of the right to update CRDs.
//!
//! Each grant is a ClusterRole with a binding, which Helm and Argo CD are told to keep:
//!
//! - `-intercept` is the server's. It must outlive an upgrade or a rollback that ends interception,
//!   or the CRDs could not be restored.
//! - `-restore-crds` is for the Job that runs after an uninstall, and has a ServiceAccount too. None
//!   of these three objects can be a hook: Argo CD before 3.4 never finishes a deletion that has a
//!   cluster-scoped hook, and 3.4 sometimes leaves its hooks behind.

use k8s_openapi::api::rbac::v1::ClusterRoleBinding;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde_json::Value;

use crate::cluster::api::{Api, CLUSTER_ROLE_BINDINGS, CLUSTER_ROLES, Collection, Error, SERVICE_ACCOUNTS};
use crate::webhook::attached::{Installation, owned_by_role};

/// Sets the grants' owners, so that the garbage collector removes the grants at an uninstall. While a group is intercepted,
/// the Job's grant gets no owner, because the Job will need it.
pub(super) async fn settle_owners(api: &Api, installation: &Installation, is_intercepting: bool) -> anyhow::Result<()> {
    let chart = installation.owner_references(api).await?;
    let jobs_owners = if is_intercepting { &[] } else { &chart[..] };
    let dependents = [
        (CLUSTER_ROLES, "intercept", &chart[..]),
        (CLUSTER_ROLE_BINDINGS, "intercept", &chart[..]),
        (CLUSTER_ROLES, "restore-crds", jobs_owners),
        (CLUSTER_ROLE_BINDINGS, "restore-crds", jobs_owners),
        (SERVICE_ACCOUNTS.within(&installation.namespace), "restore-crds", jobs_owners),
    ];
    for (collection, suffix, owners) in dependents {
        match set_owners(api, collection, &format!("{}-{suffix}", installation.name), owners).await {
            // If interception was never on there are no grants, and so no right to look for them.
            Err(error) if error.code() == Some(403) && !is_intercepting => return Ok(()),
            outcome => outcome?,
        }
    }
    Ok(())
}

/// Deletes the ClusterRole of this name, with the binding and the ServiceAccount of the same name. Deleting any of the
/// three would end our right to delete the others. So the ClusterRole becomes the owner of the other two, and the
/// garbage collector deletes them.
pub async fn give_up(api: &Api, name: &str) -> anyhow::Result<()> {
    let role = owned_by_role(api, name).await?;
    let binding: Option<ClusterRoleBinding> = api.get(&CLUSTER_ROLE_BINDINGS.named(name)).await?;
    for subject in binding.and_then(|binding| binding.subjects).unwrap_or_default() {
        if let Some(namespace) = &subject.namespace
            && subject.name == name
        {
            set_owners(api, SERVICE_ACCOUNTS.within(namespace), name, &role).await?;
        }
    }
    set_owners(api, CLUSTER_ROLE_BINDINGS, name, &role).await?;
    Ok(api.delete(&CLUSTER_ROLES.named(name)).await?)
}

async fn set_owners(api: &Api, collection: Collection<'_>, name: &str, owners: &[OwnerReference]) -> Result<(), Error> {
    let object = collection.named(name);
    let Some(mut grant) = api.get::<Value>(&object).await? else { return Ok(()) };
    let owners = if owners.is_empty() { Value::Null } else { serde_json::json!(owners) };
    if grant["metadata"]["ownerReferences"] != owners {
        grant["metadata"]["ownerReferences"] = owners.clone();
        match api.put(&object, &grant).await {
            // Another replica has just done the same.
            Err(error)
                if error.is_conflict()
                    && api
                        .get::<Value>(&object)
                        .await?
                        .is_none_or(|it| it["metadata"]["ownerReferences"] == owners) => {}
            outcome => _ = outcome?,
        }
    }
    Ok(())
}
