//! A set of CRDs, by group and kind.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Crd;

#[derive(Debug, Default, Clone)]
pub struct Catalog {
    groups: BTreeMap<Arc<str>, BTreeMap<Arc<str>, Arc<Crd>>>,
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

    pub fn remove(&mut self, crd: &Crd) {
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
}
