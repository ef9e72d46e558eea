//! What rules may ask about the world beyond their subject.

use std::sync::Arc;

use crate::json::Json;
use crate::schema::{Crd, Gvk, Version};

/// Why a question went unanswered, in words that follow "because".
#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub struct Unavailable(pub String);

fn no_cluster<T>() -> Result<T, Unavailable> {
    Err(Unavailable("there is no cluster to ask".into()))
}

/// Calls may block. The defaults are those of a world with no cluster.
pub trait Lookup {
    /// From memory.
    fn crd(&self, group: &str, kind: &str) -> Option<Arc<Crd>>;

    /// There is a cluster, and [`Lookup::crd`] may lag behind it.
    fn is_live(&self) -> bool {
        false
    }

    /// As the cluster has it at this moment.
    fn current_crd(&self, gvk: Gvk<'_>) -> Result<Option<Arc<Crd>>, Unavailable> {
        Ok(self.crd(gvk.group, gvk.kind))
    }

    /// The object as JSON, if it exists.
    fn stored(&self, _: &Crd, _: &Version, _namespace: &str, _name: &str) -> Result<Option<String>, Unavailable> {
        no_cluster()
    }

    /// Some objects may have been visited when this fails.
    fn each_stored(&self, _: &Crd, _: &Version, _visit: &mut dyn FnMut(&Json<'_>)) -> Result<(), Unavailable> {
        no_cluster()
    }

    fn has_namespace(&self, _name: &str) -> Result<bool, Unavailable> {
        no_cluster()
    }

    /// The namespaces that have a ServiceAccount of this name. If `expected` is one of them, the
    /// others may be left out.
    fn service_account_homes(&self, _name: &str, _expected: &str) -> Result<Vec<String>, Unavailable> {
        no_cluster()
    }
}
