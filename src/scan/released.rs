//! The manifests in deployed Helm releases, which can show that a field of a stored object has been erased.

use std::collections::HashMap;

use crate::json::Json;
use crate::object::Gvk;
use crate::release;
use crate::schema::Catalog;

/// The manifests of deployed releases as JSON, by group, kind, namespace and name.
#[derive(Default)]
pub(super) struct Released(HashMap<[String; 4], String>);

impl Released {
    /// Keeps the manifests of those kinds that have a version which erases fields.
    pub fn add(&mut self, secret: &Json<'_>, catalog: &Catalog) {
        // The check of the release itself reports what cannot be read.
        _ = release::each_manifest(secret, |manifest, release_namespace| {
            let Gvk { group, kind, .. } = Gvk::of(manifest);
            let Some(crd) = catalog.get(group, kind).filter(|crd| crd.versions().any(|it| it.erases)) else { return };
            let namespace = match manifest.namespace() {
                _ if !crd.namespaced => "",
                "" => release_namespace,
                namespace => namespace,
            };
            self.0.insert([group, kind, namespace, manifest.name()].map(String::from), manifest.to_string());
        });
    }

    pub fn manifest_of(&self, gvk: Gvk<'_>, stored: &Json<'_>) -> Option<Json<'_>> {
        let key = [gvk.group, gvk.kind, stored.namespace(), stored.name()].map(String::from);
        Json::parse(self.0.get(&key)?).ok()
    }
}
