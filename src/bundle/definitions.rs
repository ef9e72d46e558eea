//! The CRDs, namespaces, ServiceAccounts and autoscalers that a set of manifests defines.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::BuildHasher;
use std::sync::Arc;

use json_patch::jsonptr::Pointer;

use super::{Placement, Transformation};
use crate::engine::{AccountLookup, DeployerLookup, ObjectLookup, SchemaLookup, Unavailable};
use crate::gitops::Application;
use crate::gitops::argo_cd::ArgoCd;
use crate::json::Json;
use crate::manifest::{self, Budget, Document, Unreadable};
use crate::object::{Gvk, ObjectRef};
use crate::schema::builtin::{self, KubeVersion};
use crate::schema::{Catalog, Crd, Detail, InvalidCrd, Kinds, Node};

/// The kinds that a bundle learns from.
const DEFINING_KINDS: [&str; 6] = [
    "Application",
    "CustomResourceDefinition",
    "ServiceAccount",
    "Namespace",
    "HorizontalPodAutoscaler",
    "ScaledObject",
];

/// What a set of manifests defines. Each manifest in the set may rely on these definitions.
#[derive(Debug, Default)]
pub struct Bundle {
    pub catalog: Catalog,
    pub argo_cd: Arc<ArgoCd>,
    detail: Detail,
    /// The hash of each CRD's spec, by CRD name. A name that has had more than one hash goes into `conflicting_crds`.
    crd_fingerprints: BTreeMap<String, u64>,
    pub conflicting_crds: BTreeSet<String>,
    /// A cluster's built-in kinds by `apiVersion`. Only the versions that have been requested are here.
    pub builtins: BTreeMap<String, Result<Kinds, Unavailable>>,
    pub release: Option<KubeVersion>,
    /// Each `apiVersion Kind` that was looked up in schema files, and has no schema there. A kind with a CRD is never
    /// listed.
    pub versions_without_schema: BTreeSet<String>,
    pub namespaces: BTreeSet<String>,
    /// The namespaces that Argo CD creates for an Application with `CreateNamespace=true`.
    created_namespaces: BTreeSet<String>,
    /// Whether `namespaces` is complete, as for a cluster. Files define only some of the namespaces.
    pub has_all_namespaces: bool,
    /// The namespaces of each ServiceAccount name. An empty namespace is decided at apply time.
    service_accounts: BTreeMap<String, BTreeSet<String>>,
    /// Autoscalers as `Kind "name"`, by the group, kind, namespace and name of their target.
    autoscalers: BTreeMap<[String; 4], String>,
    /// Argo CD's `ignoreDifferences` as JSON, by the group, kind, namespace and name of each object that it lists.
    pub ignore_differences: BTreeMap<[String; 4], Arc<str>>,
}

impl Bundle {
    pub fn new(detail: Detail) -> Self {
        Self { detail, ..Self::default() }
    }

    /// Learns what the document defines. Returns an error for each CRD in the document that cannot be used. If the
    /// document cannot be parsed, the pipeline reports that later.
    pub fn learn_from(&mut self, document: &Document, placement: Placement<'_>, budget: &Budget) -> Vec<Unreadable> {
        let mut unusable = Vec::new();
        if placement.kustomized.is_patch || !document.may_have_kind(&DEFINING_KINDS) {
            return unusable;
        }
        for object in document.parse_within(budget).iter().flatten().flat_map(manifest::objects) {
            // A CRD in a removed API version is reported as a finding, not here.
            if let Err(reason @ InvalidCrd::Missing(_)) = self.learn(object, placement)
                && !Crd::is_patch(object)
            {
                let reason = format!("this CRD cannot be used, because {reason}");
                unusable.push(document.mistake(object, Pointer::root(), reason));
            }
        }
        unusable
    }

    fn learn(&mut self, object: &Json<'_>, placement: Placement<'_>) -> Result<(), InvalidCrd> {
        let (gvk, name) = (Gvk::of(object), object.name());
        if gvk.is_crd() {
            self.add_crd(object)?;
        } else if gvk.is("", "Namespace") {
            self.namespaces.insert(name.to_owned());
        } else if gvk.is(Application::GROUP, "Application")
            && Application(object).has_sync_option("CreateNamespace=true")
        {
            self.created_namespaces.insert(object["spec"]["destination"]["namespace"].text().to_owned());
        } else if gvk.is("", "ServiceAccount") {
            self.add_kustomized_account(object, placement);
        } else if gvk.is("autoscaling", "HorizontalPodAutoscaler") || gvk.is("keda.sh", "ScaledObject") {
            self.add_autoscaler(gvk.kind, object, placement.namespace_of(object));
        }
        Ok(())
    }

    /// Compiles a CRD into the catalog. If two CRDs define the same kind, the later CRD wins.
    pub fn add_crd(&mut self, object: &Json<'_>) -> Result<(), InvalidCrd> {
        let crd = Crd::compile(object, self.detail)?;
        if self.detail == Detail::Values {
            let fingerprint = foldhash::quality::FixedState::default().hash_one(&object["spec"]);
            if self.crd_fingerprints.insert(crd.name(), fingerprint).is_some_and(|earlier| earlier != fingerprint) {
                self.conflicting_crds.insert(crd.name());
            }
        }
        self.catalog.insert(Arc::new(crd));
        Ok(())
    }

    /// Adds a ServiceAccount under each name and namespace that kustomize gives it. The original name and namespace are
    /// added too, because kustomize rewrites a subject that uses them.
    fn add_kustomized_account(&mut self, account: &Json<'_>, placement: Placement<'_>) {
        let (name, written) = (account.name(), account.namespace());
        let namespace = placement.namespace_of(account);
        self.add_service_account(name, namespace);
        if !written.is_empty() {
            self.add_service_account(name, written);
        }
        for Transformation { namespace: given, prefix, suffix } in &placement.kustomized.transformations {
            for name in [name, &format!("{prefix}{name}{suffix}")] {
                self.add_service_account(name, given.as_deref().unwrap_or(namespace));
            }
        }
    }

    pub fn add_autoscaler(&mut self, kind: &str, autoscaler: &Json<'_>, namespace: &str) {
        let (metadata, target) = (&autoscaler["metadata"], &autoscaler["spec"]["scaleTargetRef"]);
        // KEDA lets a reference to a Deployment leave out its apiVersion and its kind.
        let group = if target["apiVersion"].is_null() { "apps" } else { Gvk::of(target).group };
        let key = [group, target["kind"].as_str().unwrap_or("Deployment"), namespace, target["name"].text()];
        // KEDA makes a HorizontalPodAutoscaler for each ScaledObject. Users know only the ScaledObject, so name the
        // owner too.
        let owner = metadata["ownerReferences"].items().iter().find(|owner| owner["controller"].is_true());
        let of_owner =
            owner.map(|it| format!(" of {} \"{}\"", it["kind"].text(), it["name"].text())).unwrap_or_default();
        self.autoscalers.insert(key.map(String::from), format!("{kind} \"{}\"{of_owner}", autoscaler.name()));
    }

    /// Whether the kind's CRD came from a file. Such a CRD may be newer than the cluster's.
    pub fn has_own_crd(&self, gvk: Gvk<'_>) -> bool {
        self.catalog.get(gvk.group, gvk.kind).is_some_and(|crd| self.crd_fingerprints.contains_key(&crd.name()))
    }

    /// Whether the manifests define the namespace, or an Application among them has Argo CD create it.
    pub fn may_create_namespace(&self, name: &str) -> bool {
        self.namespaces.contains(name) || self.created_namespaces.contains(name)
    }

    /// Every served `apiVersion` and `apiVersion/Kind`, in the form that Helm passes to a chart.
    pub fn api_versions(&self) -> BTreeSet<String> {
        let is_served = |kind: &&builtin::Builtin| !matches!(self.builtin_schema(kind.gvk), Ok(None));
        let built_in = builtin::kinds().filter(is_served).map(|kind| (kind.gvk.api_version(), kind.gvk.kind));
        let custom = self.catalog.iter().flat_map(|crd| crd.served().map(|it| (it.api_version.clone(), &*crd.kind)));
        built_in.chain(custom).flat_map(|(version, kind)| [format!("{version}/{kind}"), version]).collect()
    }

    pub fn add_service_account(&mut self, name: &str, namespace: &str) {
        self.service_accounts.entry(name.to_owned()).or_default().insert(namespace.to_owned());
    }
}

impl SchemaLookup for Bundle {
    fn crd(&self, group: &str, kind: &str) -> Option<Arc<Crd>> {
        self.catalog.get(group, kind).cloned()
    }

    fn catalog(&self) -> Option<&Catalog> {
        Some(&self.catalog)
    }

    fn builtin_schema(&self, gvk: Gvk<'_>) -> Result<Option<Arc<Node>>, Unavailable> {
        if self.builtins.is_empty() {
            let (release, kind) = self.release.zip(builtin::find(gvk)).ok_or(Unavailable::NoCluster)?;
            return Ok(kind.is_in(release).then(|| kind.schema_in(release).clone()));
        }
        let kinds = self.builtins.get(&gvk.api_version()).ok_or(Unavailable::NoCluster)?;
        Ok(kinds.as_ref().map_err(Clone::clone)?.get(gvk.kind).cloned())
    }

    fn release(&self) -> Option<KubeVersion> {
        self.release
    }

    fn lacks_schema(&self, gvk: Gvk<'_>) -> bool {
        self.versions_without_schema.iter().any(|it| *it == format!("{} {}", gvk.api_version(), gvk.kind))
    }
}

impl ObjectLookup for Bundle {}

impl DeployerLookup for Bundle {
    fn argo_cd(&self) -> Arc<ArgoCd> {
        self.argo_cd.clone()
    }

    fn autoscaler_of(&self, gvk: Gvk<'_>, namespace: &str, name: &str) -> Option<String> {
        self.autoscalers.get(&[gvk.group, gvk.kind, namespace, name].map(String::from)).cloned()
    }

    fn ignore_differences(&self, object: ObjectRef<'_>) -> Option<&str> {
        self.ignore_differences.get(&object.key().map(String::from)).map(|entries| &**entries)
    }
}

impl AccountLookup for Bundle {
    fn has_namespace(&self, name: &str) -> Result<bool, Unavailable> {
        match self.namespaces.contains(name) {
            false if !self.has_all_namespaces => Err(Unavailable::NoCluster),
            known => Ok(known),
        }
    }

    fn service_account_homes(&self, name: &str, expected: &str) -> Result<Vec<String>, Unavailable> {
        let Some(homes) = self.service_accounts.get(name) else { return Ok(Vec::new()) };
        if !expected.is_empty() && homes.contains(expected) {
            return Ok(vec![expected.to_owned()]);
        }
        if homes.contains("") {
            return Err(Unavailable::Lasting("its namespace is decided when it is applied".into()));
        }
        Ok(homes.iter().cloned().collect())
    }
}
