//! Finds the Application or the Flux object that an object's labels or annotations name, so that an Event can be put on
//! that deployer.

use k8s_openapi::api::core::v1::ObjectReference;

use crate::cluster::api::{Api, Collection, Error, View};
use crate::gitops::{Application, DeployedBy, FluxObject};
use crate::json::Json;
use crate::schema::Catalog;

/// Several Argo CDs may each have an Application of one name.
const MAX_NAMESAKES: u32 = 10;

/// Whether the deployer is a Kubernetes object. A plain Helm release is not.
pub fn has_object(deployer: &DeployedBy) -> bool {
    group_of(deployer).is_some()
}

fn group_of(deployer: &DeployedBy) -> Option<&'static str> {
    FluxObject::group_of(&deployer.kind).or((deployer.kind == DeployedBy::APPLICATION).then_some(Application::GROUP))
}

/// Finds the deployer's object. `None` if it is in another cluster, or cannot be identified. `deployed` is the kind and the
/// name of an object that it deploys.
pub async fn find(
    api: &Api,
    crds: &Catalog,
    deployer: &DeployedBy,
    deployed: [&str; 2],
) -> Result<Option<ObjectReference>, Error> {
    let Some(crd) = group_of(deployer).and_then(|group| crds.get(group, &deployer.kind)) else { return Ok(None) };
    // The name goes into a selector, and comes from a label or an annotation that anybody can write.
    let is_name = deployer.name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-.".contains(&byte));
    let Some(version) = crd.served().next().filter(|_| is_name) else { return Ok(None) };
    let mut candidates = Vec::new();
    let visit = |object: &Json<'_>| {
        let application = Application(object);
        // Argo CD leaves out the namespace only for an Application in Argo CD's own namespace.
        if !deployer.namespace.is_empty() || application.controller_namespace() == object.namespace() {
            let mut listed = application.listings().chain(application.results()).map(|it| it.object());
            let lists_it = listed.any(|it| [it.gvk.kind, it.name] == deployed);
            // Argo CD lists an Application's Events by its name, its namespace and its uid.
            let reference = ObjectReference {
                api_version: Some(version.api_version.clone()),
                kind: Some(crd.kind.clone()),
                namespace: Some(object.namespace().into()),
                name: Some(object.name().into()),
                uid: object["metadata"]["uid"].as_str().map(String::from),
                ..ObjectReference::default()
            };
            candidates.push((lists_it, reference));
        }
    };
    let list = Collection::of(crd, version).within(&deployer.namespace).in_pages_of(MAX_NAMESAKES, View::Whole);
    match api.list(list.matching(&format!("metadata.name={}", deployer.name), ""), visit).await {
        // `rbac.readGroups` does not include the deployer's API group.
        Err(error) if error.code() == Some(403) => return Ok(None),
        outcome => outcome?,
    };
    if candidates.len() > 1 {
        candidates.retain(|(lists_it, _)| *lists_it);
    }
    Ok(candidates.pop().filter(|_| candidates.is_empty()).map(|(_, reference)| reference))
}
