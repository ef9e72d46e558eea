//! A set of CRDs, by group and kind.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Crd, Version};

#[derive(Debug, Default, Clone)]
pub struct Catalog {
    groups: BTreeMap<Arc<str>, BTreeMap<Arc<str>, Arc<Crd>>>,
    /// A cluster's CRDs whose kind the API server has not accepted. No object is checked against them.
    unaccepted: Vec<Arc<Crd>>,
}

impl Catalog {
    pub fn get(&self, group: &str, kind: &str) -> Option<&Arc<Crd>> {
        self.groups.get(group)?.get(kind)
    }

    pub fn by_resource(&self, group: &str, plural: &str) -> Option<&Arc<Crd>> {
        self.groups.get(group)?.values().find(|crd| crd.plural == plural)
    }

    /// Replaces any CRD of that group and kind.
    pub fn insert(&mut self, crd: Arc<Crd>) {
        self.groups.entry(crd.group.as_str().into()).or_default().insert(crd.kind.as_str().into(), crd);
    }

    /// Adds a CRD from a cluster, in place of its earlier revision.
    pub fn insert_live(&mut self, crd: Arc<Crd>) {
        self.remove(&crd);
        // If two CRDs claim the same kind, the API server serves only the CRD whose names it has accepted.
        if crd.has_its_kind { self.insert(crd) } else { self.unaccepted.push(crd) }
    }

    pub fn remove(&mut self, crd: &Crd) {
        self.unaccepted.retain(|known| known.uid != crd.uid);
        if let Some(kinds) = self.groups.get_mut(crd.group.as_str()) {
            kinds.retain(|_, known| known.uid != crd.uid);
            if kinds.is_empty() {
                self.groups.remove(crd.group.as_str());
            }
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<Crd>> {
        self.groups.values().flat_map(BTreeMap::values)
    }

    /// Every served version, with its CRD.
    pub fn served(&self) -> impl Iterator<Item = (&Crd, &Version)> {
        self.iter().flat_map(|crd| crd.served().map(move |version| (&**crd, version)))
    }

    /// All CRDs, including those whose kind the API server has not accepted, or not yet.
    pub fn iter_with_unaccepted(&self) -> impl Iterator<Item = &Arc<Crd>> {
        self.iter().chain(&self.unaccepted)
    }
}
