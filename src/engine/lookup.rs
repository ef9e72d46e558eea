//! What rules may ask about the world beyond their subject.

use std::sync::Arc;

use crate::gitops::argo_cd::ArgoCd;
use crate::json::Json;
use crate::object::{Gvk, ObjectRef};
use crate::schema::builtin::KubeVersion;
use crate::schema::{Catalog, Crd, Node, Version};

/// Why a question went unanswered, in words that follow "because".
#[derive(Debug, Clone, thiserror::Error)]
pub enum Unavailable {
    #[error("there is no cluster to ask")]
    NoCluster,
    /// Asking again would not help, as when a right is missing.
    #[error("{0}")]
    Lasting(String),
    /// A temporary failure: a retry may succeed.
    #[error("{0}")]
    Passing(String),
}

/// How much of an object to read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum View {
    Whole,
    Metadata,
}

/// One object at one resourceVersion.
#[derive(Clone, Copy)]
pub struct Revision<'a> {
    pub namespace: &'a str,
    pub name: &'a str,
    pub resource_version: &'a str,
}

pub type Visitor<'a> = &'a mut dyn FnMut(&Json<'_>);

/// Answers the rules' questions, and changes nothing. Calls may block. The default methods answer as if there were no
/// cluster.
pub trait Lookup: SchemaLookup + ObjectLookup + DeployerLookup + AccountLookup {}

impl<T: SchemaLookup + ObjectLookup + DeployerLookup + AccountLookup> Lookup for T {}

/// CRDs and built-in schemas.
pub trait SchemaLookup {
    /// The CRD from memory, which may lag behind the cluster.
    fn crd(&self, group: &str, kind: &str) -> Option<Arc<Crd>>;

    /// All CRDs, if this lookup has a fixed set of them.
    fn catalog(&self) -> Option<&Catalog> {
        None
    }

    /// The installed CRDs that Helm has marked as part of a release of this name.
    fn crds_of_release(&self, _name: &str) -> Result<Vec<Arc<Crd>>, Unavailable> {
        Ok(Vec::new())
    }

    /// The CRD as the cluster has it at this moment.
    fn current_crd(&self, _: Gvk<'_>) -> Result<Option<Arc<Crd>>, Unavailable> {
        Err(Unavailable::NoCluster)
    }

    /// A built-in kind's schema in the cluster, if the cluster serves the kind.
    fn builtin_schema(&self, _: Gvk<'_>) -> Result<Option<Arc<Node>>, Unavailable> {
        Err(Unavailable::NoCluster)
    }

    /// The Kubernetes that manifests are meant for, if that is known.
    fn release(&self) -> Option<KubeVersion> {
        None
    }

    /// Whether our CRD for this kind lacks this version, although the version may exist.
    fn lacks_schema(&self, _: Gvk<'_>) -> bool {
        false
    }
}

/// Stored custom resources.
pub trait ObjectLookup {
    /// The revision as JSON, read through this version. `None` if the stored object is no longer at this revision.
    fn stored(&self, _: &Crd, _: &Version, _: Revision<'_>) -> Result<Option<Arc<str>>, Unavailable> {
        Err(Unavailable::NoCluster)
    }

    /// Visits every object of the kind. If the call fails, some objects may have been visited already.
    fn each_stored(&self, _: &Crd, _: &Version, _: View, _: Visitor<'_>) -> Result<(), Unavailable> {
        Err(Unavailable::NoCluster)
    }
}

/// What Argo CD, Helm and autoscalers do with an object.
pub trait DeployerLookup {
    /// Whether Helm may be deleting this CRD: its uninstall was recorded, or we cannot see its release.
    fn may_helm_be_deleting(&self, _: &Crd) -> Result<bool, Unavailable> {
        Ok(true)
    }

    /// What is known of the cluster's Argo CDs, from memory.
    fn argo_cd(&self) -> Arc<ArgoCd> {
        Arc::default()
    }

    /// The autoscaler that targets this workload, as `Kind "name"`.
    fn autoscaler_of(&self, _: Gvk<'_>, _namespace: &str, _name: &str) -> Option<String> {
        None
    }

    /// What Argo CD ignores for the Application that lists the object, as a JSON list of `ignoreDifferences` entries.
    fn ignore_differences(&self, _: ObjectRef<'_>) -> Option<&str> {
        None
    }
}

/// Namespaces and ServiceAccounts.
pub trait AccountLookup {
    fn has_namespace(&self, _name: &str) -> Result<bool, Unavailable> {
        Err(Unavailable::NoCluster)
    }

    /// The namespaces that have a ServiceAccount of this name. If `expected` is one of them, the
    /// others may be left out.
    fn service_account_homes(&self, _name: &str, _expected: &str) -> Result<Vec<String>, Unavailable> {
        Err(Unavailable::NoCluster)
    }
}
