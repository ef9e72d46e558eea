//! The writes that a gate must never block, whatever the failure policy.

use k8s_openapi::api::authentication::v1::SelfSubjectReview;

use super::selection::all_of;
use crate::cluster::api::{Api, Collection, Error, LEASES};
use crate::engine::cel;
use crate::gitops::{Application, FluxObject};
use crate::release;
use crate::schema::builtin;
use crate::webhook::attached::Installation;

/// Why a write has a gate, and so fails closed.
#[derive(Clone, Copy, PartialEq)]
pub enum Gate {
    /// The write could destroy stored data, or store an unknown field.
    OfData,
    /// `registration.failurePolicy` is `Fail`.
    OfPolicy,
}

/// The condition of a gate for the `selected` writes. `name` is what the chart's objects are named after.
pub fn condition(selected: String, gate: Gate, name: &str, is_installed: Option<&str>) -> String {
    let flux_groups = [FluxObject::KUSTOMIZE_GROUP, FluxObject::HELM_GROUP, FluxObject::SOURCE_GROUP];
    let is_of_deployer = format!(
        "request.resource.group in {} || request.resource.group == {} \
         && request.resource.resource in ['applications', 'applicationsets', 'appprojects']",
        cel(flux_groups),
        cel(Application::GROUP)
    );
    // An upgrade or a rollback of prunesafe may be the fix for an outage, so its writes must pass. It writes the
    // chart's cluster-scoped objects. Under Argo CD or Flux it also writes the deployer's objects, and a release's
    // Secret in another namespace.
    let is_our_own = format!(
        "has(request.name) && request.name.contains({}) && (request.resource.group in {} || {is_of_deployer})",
        cel(name),
        cel(&*builtin::GROUPS)
    );
    let is_way_back = format!("has(object.metadata.deletionTimestamp) || {}", release::is_retreat_in_cel());
    let mut terms = vec![selected, format!("object == null || !({is_way_back})"), format!("!({is_our_own})")];
    if gate == Gate::OfPolicy {
        terms.push(format!("!({is_of_deployer})"));
    }
    terms.extend(is_installed.map(String::from));
    all_of(terms)
}

/// CEL that holds for as long as we are installed: while our ServiceAccount has its right to our Lease.
///
/// Deleting our namespace leaves the registration behind, because the registration's owner is cluster-scoped. But the
/// Role that gives this right is deleted with the namespace, and so the gates stop blocking writes.
pub async fn is_installed_in_cel(api: &Api, installation: &Installation) -> Result<String, Error> {
    let review = api.post(Collection::of_type::<SelfSubjectReview>(), &SelfSubjectReview::default()).await?;
    let user = review.status.and_then(|status| status.user_info?.username).ok_or(Error::Garbled)?;
    let Some((namespace, account)) = user.strip_prefix("system:serviceaccount:").and_then(|it| it.split_once(':'))
    else {
        return Ok("true".into());
    };
    Ok(format!(
        "authorizer.serviceAccount({}, {}).group({}).resource({}).namespace({}).name({}).check('update').allowed()",
        cel(namespace),
        cel(account),
        cel(LEASES.group),
        cel(LEASES.plural),
        cel(&installation.namespace),
        cel(&installation.name)
    ))
}
