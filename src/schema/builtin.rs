//! Kubernetes' own kinds, from the newest release that `k8s-openapi` describes.

use std::any::TypeId;
use std::sync::{Arc, LazyLock, OnceLock};

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions;
use k8s_openapi::kube_aggregator::pkg::apis::apiregistration;
use k8s_openapi::{NamespaceResourceScope, Resource, api};

use super::{Gvk, Node, compile_json_schema};

/// The groups that the API server serves without a CRD.
pub const GROUPS: [&str; 23] = [
    "",
    "admissionregistration.k8s.io",
    "apiextensions.k8s.io",
    "apiregistration.k8s.io",
    "apps",
    "authentication.k8s.io",
    "authorization.k8s.io",
    "autoscaling",
    "batch",
    "certificates.k8s.io",
    "coordination.k8s.io",
    "discovery.k8s.io",
    "events.k8s.io",
    "extensions",
    "flowcontrol.apiserver.k8s.io",
    "internal.apiserver.k8s.io",
    "networking.k8s.io",
    "node.k8s.io",
    "policy",
    "rbac.authorization.k8s.io",
    "resource.k8s.io",
    "scheduling.k8s.io",
    "storage.k8s.io",
];

pub fn is_group(group: &str) -> bool {
    GROUPS.contains(&group)
}

/// Whether a CRD could have this group.
pub fn is_custom_group(group: &str) -> bool {
    group.contains('.') && !is_group(group) && group.split('.').all(crate::text::is_dns_label)
}

pub struct Builtin {
    pub gvk: Gvk<'static>,
    pub plural: &'static str,
    pub namespaced: bool,
    compile: fn() -> Arc<Node>,
    schema: OnceLock<Arc<Node>>,
}

impl Builtin {
    fn of<K: Resource<Scope: 'static> + schemars::JsonSchema>() -> Self {
        Self {
            gvk: Gvk { group: K::GROUP, version: K::VERSION, kind: K::KIND },
            plural: K::URL_PATH_SEGMENT,
            namespaced: TypeId::of::<K::Scope>() == TypeId::of::<NamespaceResourceScope>(),
            compile: compile_json_schema::<K>,
            schema: OnceLock::new(),
        }
    }

    pub fn schema(&self) -> &Node {
        self.schema.get_or_init(self.compile)
    }
}

pub fn kinds() -> impl Iterator<Item = &'static Builtin> {
    KINDS.iter()
}

pub fn find(gvk: Gvk<'_>) -> Option<&'static Builtin> {
    KINDS.iter().find(|builtin| builtin.gvk == gvk)
}

/// In its preferred version.
pub fn find_kind(group: &str, kind: &str) -> Option<&'static Builtin> {
    KINDS.iter().find(|builtin| builtin.gvk.is(group, kind))
}

pub fn find_resource(group: &str, plural: &str) -> Option<&'static Builtin> {
    KINDS.iter().find(|builtin| builtin.gvk.group == group && builtin.plural == plural)
}

macro_rules! kinds {
    ($($($module:ident)::+ { $($kind:ident)+ })+) => {
        [$({ use $($module)::+ as module; vec![$(Builtin::of::<module::$kind>()),+] }),+].into_iter().flatten().collect()
    };
}

static KINDS: LazyLock<Vec<Builtin>> = LazyLock::new(|| {
    kinds! {
        api::core::v1 {
            ConfigMap Endpoints LimitRange Namespace Node PersistentVolume PersistentVolumeClaim Pod
            PodTemplate ReplicationController ResourceQuota Secret Service ServiceAccount
        }
        api::apps::v1 { ControllerRevision DaemonSet Deployment ReplicaSet StatefulSet }
        api::rbac::v1 { ClusterRole ClusterRoleBinding Role RoleBinding }
        api::admissionregistration::v1 {
            MutatingAdmissionPolicy MutatingAdmissionPolicyBinding MutatingWebhookConfiguration
            ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration
        }
        api::autoscaling::v2 { HorizontalPodAutoscaler }
        api::autoscaling::v1 { HorizontalPodAutoscaler }
        api::batch::v1 { CronJob Job }
        api::certificates::v1 { CertificateSigningRequest ClusterTrustBundle }
        api::coordination::v1 { Lease }
        api::discovery::v1 { EndpointSlice }
        api::flowcontrol::v1 { FlowSchema PriorityLevelConfiguration }
        api::networking::v1 { IPAddress Ingress IngressClass NetworkPolicy ServiceCIDR }
        api::node::v1 { RuntimeClass }
        api::policy::v1 { PodDisruptionBudget }
        api::resource::v1 { DeviceClass ResourceClaim ResourceClaimTemplate ResourceSlice }
        api::scheduling::v1 { PriorityClass }
        api::storage::v1 { CSIDriver CSINode CSIStorageCapacity StorageClass VolumeAttachment VolumeAttributesClass }
        apiextensions::v1 { CustomResourceDefinition }
        apiregistration::v1 { APIService }
    }
});

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_is_in_a_built_in_group_and_has_a_closed_schema() {
        for builtin in KINDS.iter() {
            assert!(is_group(builtin.gvk.group), "{:?}", builtin.gvk);
            let metadata = builtin.schema().field("metadata").unwrap();
            assert!(metadata.child("labels").is_some() && metadata.child("lables").is_none(), "{:?}", builtin.gvk);
        }
    }
}
