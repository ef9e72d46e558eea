//! Kubernetes' built-in kinds, for the newest release that `k8s-openapi` describes and for earlier releases.

mod kube_version;
pub(super) mod rules;
pub(super) mod types;

use std::any::TypeId;
use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock, OnceLock};

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions;
use k8s_openapi::kube_aggregator::pkg::apis::apiregistration;
use k8s_openapi::{NamespaceResourceScope, Resource, api};

pub use kube_version::KubeVersion;

use super::Node;
use super::values::{TypeRules, Violation};
use crate::json::Json;
use crate::object::Gvk;

/// The groups that the API server serves without a CRD.
pub static GROUPS: LazyLock<BTreeSet<&str>> = LazyLock::new(|| {
    let without_stable_kinds = ["extensions", "internal.apiserver.k8s.io", "lifecycle.k8s.io"];
    kinds().map(|kind| kind.gvk.group).chain(without_stable_kinds).collect()
});

/// Resources whose applied manifests the webhook never asks for. Secrets are private. The cluster must not depend on us
/// for events, leases and nodes. The rest are written by programs.
pub fn unwatched() -> impl Iterator<Item = &'static str> {
    let plurals = "secrets events leases nodes bindings componentstatuses controllerrevisions localsubjectaccessreviews \
                   selfsubjectaccessreviews selfsubjectreviews selfsubjectrulesreviews subjectaccessreviews tokenreviews";
    plurals.split(' ')
}

pub fn is_group(group: &str) -> bool {
    GROUPS.contains(group)
}

/// Whether a CRD could have this group.
pub fn is_custom_group(group: &str) -> bool {
    group.contains('.') && !is_group(group) && group.split('.').all(crate::text::is_dns_label)
}

/// One built-in kind in one version. Its schemas are compiled when first needed.
pub struct Builtin {
    pub gvk: Gvk<'static>,
    pub plural: &'static str,
    pub namespaced: bool,
    /// Such as `core.v1.Pod`.
    type_name: String,
    /// Calls [`types::load`] for the kind.
    load: fn() -> String,
    schemas: [OnceLock<Arc<Node>>; KubeVersion::COUNT],
    values: [OnceLock<Box<TypeRules>>; KubeVersion::COUNT],
}

impl Builtin {
    fn of<K: Resource<Scope: 'static> + schemars::JsonSchema>() -> Self {
        Self {
            gvk: Gvk { group: K::GROUP, version: K::VERSION, kind: K::KIND },
            plural: K::URL_PATH_SEGMENT,
            namespaced: TypeId::of::<K::Scope>() == TypeId::of::<NamespaceResourceScope>(),
            type_name: types::short_name(&K::schema_name()).into(),
            load: types::load::<K>,
            schemas: Default::default(),
            values: Default::default(),
        }
    }

    pub fn is_in(&self, release: KubeVersion) -> bool {
        release.has_kind(&self.type_name)
    }

    pub fn schema(&self) -> &Arc<Node> {
        self.schema_in(KubeVersion::NEWEST)
    }

    pub fn schema_in(&self, release: KubeVersion) -> &Arc<Node> {
        self.schemas[release.index()].get_or_init(|| types::fields(&(self.load)(), release))
    }

    /// Reports each value of the object that this release of the API server would refuse.
    pub fn check_values(&self, release: KubeVersion, object: &Json<'_>, report: impl FnMut(Violation<'_>)) {
        let rules = self.values[release.index()].get_or_init(|| {
            let mut definition = types::with_rules(&(self.load)(), release);
            rules::add_for_object(&self.type_name, &mut definition, self.namespaced, release);
            TypeRules::of_object(&Json::from(&definition), release).into()
        });
        rules.check(self.schema_in(release), object, report);
    }
}

pub fn kinds() -> impl Iterator<Item = &'static Builtin> {
    KINDS.iter()
}

/// The kinds that people apply, each in its preferred version.
pub fn watched() -> impl Iterator<Item = &'static Builtin> {
    let preferred = kinds().filter(|it| find_kind(it.gvk.group, it.gvk.kind).is_some_and(|first| first.gvk == it.gvk));
    preferred.filter(|it| unwatched().all(|plural| plural != it.plural))
}

pub fn find(gvk: Gvk<'_>) -> Option<&'static Builtin> {
    named(gvk.kind).find(|builtin| builtin.gvk == gvk)
}

/// A built-in kind in its preferred version.
pub fn find_kind(group: &str, kind: &str) -> Option<&'static Builtin> {
    named(kind).find(|builtin| builtin.gvk.group == group)
}

/// The kinds of this name, in the order of preference.
fn named(kind: &str) -> impl Iterator<Item = &'static Builtin> + use<> {
    static BY_NAME: LazyLock<foldhash::HashMap<&str, Vec<&Builtin>>> = LazyLock::new(|| {
        let mut by_name = foldhash::HashMap::<_, Vec<_>>::default();
        for builtin in kinds() {
            by_name.entry(builtin.gvk.kind).or_default().push(builtin);
        }
        by_name
    });
    BY_NAME.get(kind).into_iter().flatten().copied()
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
            Binding ComponentStatus ConfigMap Endpoints Event LimitRange Namespace Node PersistentVolume
            PersistentVolumeClaim Pod PodTemplate ReplicationController ResourceQuota Secret Service ServiceAccount
        }
        api::apps::v1 { ControllerRevision DaemonSet Deployment ReplicaSet StatefulSet }
        api::rbac::v1 { ClusterRole ClusterRoleBinding Role RoleBinding }
        api::admissionregistration::v1 {
            MutatingAdmissionPolicy MutatingAdmissionPolicyBinding MutatingWebhookConfiguration
            ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration
        }
        api::authentication::v1 { SelfSubjectReview TokenReview }
        api::authorization::v1 {
            LocalSubjectAccessReview SelfSubjectAccessReview SelfSubjectRulesReview SubjectAccessReview
        }
        api::autoscaling::v2 { HorizontalPodAutoscaler }
        api::autoscaling::v1 { HorizontalPodAutoscaler }
        api::batch::v1 { CronJob Job }
        api::certificates::v1 { CertificateSigningRequest ClusterTrustBundle PodCertificateRequest }
        api::coordination::v1 { Lease }
        api::discovery::v1 { EndpointSlice }
        api::events::v1 { Event }
        api::flowcontrol::v1 { FlowSchema PriorityLevelConfiguration }
        api::networking::v1 { IPAddress Ingress IngressClass NetworkPolicy ServiceCIDR }
        api::node::v1 { RuntimeClass }
        api::policy::v1 { PodDisruptionBudget }
        api::resource::v1 { DeviceClass DeviceTaintRule ResourceClaim ResourceClaimTemplate ResourceSlice }
        api::scheduling::v1 { PriorityClass }
        api::storage::v1 { CSIDriver CSINode CSIStorageCapacity StorageClass VolumeAttachment VolumeAttributesClass }
        api::storagemigration::v1 { StorageVersionMigration }
        apiextensions::v1 { CustomResourceDefinition }
        apiregistration::v1 { APIService }
    }
});

#[cfg(test)]
mod tests {
    use super::*;

    /// The source files of the newest Kubernetes release in `k8s-openapi`.
    fn upstream_sources() -> Vec<String> {
        let mut cargo = std::process::Command::new(env!("CARGO"));
        let output =
            cargo.args(["metadata", "--format-version=1", "--locked", "--filter-platform=host-tuple"]).output();
        let metadata: serde_json::Value = serde_json::from_slice(&output.unwrap().stdout).unwrap();
        let package = metadata["packages"].as_array().unwrap().iter().find(|it| it["name"] == "k8s-openapi").unwrap();
        let source = std::path::Path::new(package["manifest_path"].as_str().unwrap()).with_file_name("src");
        let releases = std::fs::read_dir(source).unwrap().map(|entry| entry.unwrap().path()).filter(|it| it.is_dir());
        let files = ignore::WalkBuilder::new(releases.max().unwrap()).standard_filters(false).build();
        files.filter_map(|file| std::fs::read_to_string(file.unwrap().path()).ok()).collect()
    }

    #[test]
    fn every_group_and_stable_kind_of_k8s_openapi_is_listed() {
        let mut stable_kinds = 0;
        for source in upstream_sources() {
            let constant = |name| source.split(&format!("const {name}: &'static str = \"")).nth(1)?.split('"').next();
            let (Some(group), Some(version), Some(kind)) = (constant("GROUP"), constant("VERSION"), constant("KIND"))
            else {
                continue;
            };
            assert!(is_group(group), "{group}");
            let is_resource = constant("URL_PATH_SEGMENT") != Some("") && !source.contains("SubResourceScope");
            if is_resource && source.contains("v1::ObjectMeta") && !version.contains(['a', 'b']) {
                assert!(find(Gvk { group, version, kind }).is_some(), "{group}/{version} {kind}");
                stable_kinds += 1;
            }
        }
        assert_eq!(stable_kinds, KINDS.len());
    }

    #[test]
    fn every_kind_has_a_closed_schema() {
        for builtin in KINDS.iter() {
            let metadata = builtin.schema().field("metadata").unwrap();
            assert!(metadata.child("labels").is_some() && metadata.child("lables").is_none(), "{:?}", builtin.gvk);
        }
    }
}
