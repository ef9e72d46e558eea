//! Reads a Flux Kustomization or HelmRelease: its own state, and the objects that it deploys.

use std::fmt::Write;

use aws_lc_rs::digest::{SHA256, digest};

use super::flux;
use super::{DeployedBy, IgnoredFields};
use crate::json::Json;
use crate::object::{Gvk, ObjectRef};

const MAX_RELEASE_NAME_BYTES: usize = 53;

/// A Kustomization or a HelmRelease, as the cluster has it.
#[derive(Clone, Copy)]
pub struct FluxObject<'a>(pub &'a Json<'a>);

/// An object in a Kustomization's inventory.
pub struct Inventoried<'a> {
    gvk: Gvk<'a>,
    namespace: &'a str,
    name: String,
}

impl Inventoried<'_> {
    pub fn object(&self) -> ObjectRef<'_> {
        ObjectRef { gvk: self.gvk, namespace: self.namespace, name: &self.name }
    }
}

impl<'a> FluxObject<'a> {
    pub const KUSTOMIZE_GROUP: &'static str = "kustomize.toolkit.fluxcd.io";
    pub const HELM_GROUP: &'static str = "helm.toolkit.fluxcd.io";
    pub const SOURCE_GROUP: &'static str = "source.toolkit.fluxcd.io";

    /// The API group of the kind `Kustomization` or `HelmRelease`. `None` for any other kind.
    pub fn group_of(kind: &str) -> Option<&'static str> {
        match kind {
            DeployedBy::KUSTOMIZATION => Some(Self::KUSTOMIZE_GROUP),
            DeployedBy::HELM_RELEASE => Some(Self::HELM_GROUP),
            _ => None,
        }
    }

    pub fn kind(self) -> &'a str {
        Gvk::of(self.0).kind
    }

    pub fn is_helm_release(self) -> bool {
        self.kind() == DeployedBy::HELM_RELEASE
    }

    pub fn identity(self) -> Option<DeployedBy> {
        DeployedBy::new(self.kind(), self.0.namespace(), self.0.name())
    }

    /// Whether Helm cannot read the release's last revision, because the revision uses an API version that was removed.
    pub fn has_outdated_release(self) -> bool {
        self.failure().is_some_and(|it| it["message"].text().contains("current release manifest"))
    }

    pub fn is_suspended(self) -> bool {
        self.0["spec"]["suspend"].is_true()
    }

    pub fn is_ready(self) -> bool {
        self.0.condition("Ready")["status"].text() == "True"
    }

    /// Whether the Flux object deploys to a cluster other than its own.
    pub fn is_remote(self) -> bool {
        self.0["spec"]["kubeConfig"].is_object()
    }

    /// The namespace of the manifests that name none.
    pub fn target_namespace(self) -> &'a str {
        self.0["spec"]["targetNamespace"].as_str().unwrap_or(self.0.namespace())
    }

    /// The condition that says what has gone wrong. After a rollback, `Ready` describes only the rollback.
    pub fn failure(self) -> Option<&'a Json<'a>> {
        let ready = self.0.condition("Ready");
        let is_about_release =
            ["Rollback", "Uninstall", "Progressing"].iter().any(|it| ready["reason"].text().starts_with(it));
        let candidates: &[_] = if is_about_release { &["Released", "TestSuccess", "Ready"] } else { &["Ready"] };
        candidates.iter().map(|it| self.0.condition(it)).find(|it| it["status"].text() == "False")
    }

    /// The objects that the Kustomization wrote in its last complete apply.
    pub fn inventory(self) -> impl Iterator<Item = Inventoried<'a>> {
        self.0["status"]["inventory"]["entries"].items().iter().filter_map(|entry| {
            // `NAMESPACE_NAME_GROUP_KIND`, where a colon in the name is written as two underscores.
            let (namespace, rest) = entry["id"].text().split_once('_')?;
            let (rest, kind) = rest.rsplit_once('_')?;
            let (name, group) = rest.rsplit_once('_')?;
            let gvk = Gvk { group, version: entry["v"].text(), kind };
            Some(Inventoried { gvk, namespace, name: name.replace("__", ":") })
        })
    }

    /// The namespace and the name under which Helm stores its release.
    pub fn release(self) -> (&'a str, String) {
        let (spec, status) = (&self.0["spec"], &self.0["status"]);
        let namespace = status["storageNamespace"].as_str().or(spec["storageNamespace"].as_str());
        let latest = status["history"].items().first().and_then(|release| release["name"].as_str());
        let name = match (latest.or(spec["releaseName"].as_str()), spec["targetNamespace"].as_str()) {
            (Some(name), _) => name.to_owned(),
            (None, Some(target)) => format!("{target}-{}", self.0.name()),
            (None, None) => self.0.name().to_owned(),
        };
        (namespace.unwrap_or(self.0.namespace()), within_helms_limit(name))
    }

    /// The fields that Flux ignores in one of the objects that it deploys.
    pub fn ignored_in(self, id: ObjectRef<'_>, object: &Json<'_>) -> IgnoredFields {
        let is_marked = |key, value| flux::is_marked(object, key, value);
        let is_left_alone = is_marked("kustomize.toolkit.fluxcd.io/ssa", "IfNotPresent")
            || is_marked("kustomize.toolkit.fluxcd.io/ssa", "Ignore")
            || is_marked("kustomize.toolkit.fluxcd.io/reconcile", "disabled")
            || is_marked("helm.toolkit.fluxcd.io/driftDetection", "disabled");
        let spec = &self.0["spec"];
        let entries = if self.is_helm_release() { &spec["driftDetection"]["ignore"] } else { &spec["ignore"] };
        if is_left_alone { IgnoredFields::everything() } else { IgnoredFields::by_flux(entries, id) }
    }
}

/// Shortens a release name that is too long for Helm. As in Flux, the result ends with twelve digits of the name's
/// hash.
fn within_helms_limit(name: String) -> String {
    let Some(start) = name.get(..MAX_RELEASE_NAME_BYTES - 13).filter(|_| name.len() > MAX_RELEASE_NAME_BYTES) else {
        return name;
    };
    let mut short = format!("{start}-");
    digest(&SHA256, name.as_bytes()).as_ref().iter().take(6).for_each(|byte| _ = write!(short, "{byte:02x}"));
    short
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::manifest::yaml;

    #[test]
    fn the_release_is_found_where_flux_stores_it() {
        let long = "a".repeat(54);
        for (rest, namespace, name) in [
            ("spec: {}", "flux", "web"),
            ("spec: {targetNamespace: shop}", "flux", "shop-web"),
            ("spec: {targetNamespace: shop, storageNamespace: vault, releaseName: r}", "vault", "r"),
            ("spec: {storageNamespace: new}, status: {storageNamespace: old, history: [{name: h}]}", "old", "h"),
            (&format!("spec: {{releaseName: {long}}}"), "flux", &format!("{}-a3f01b693925", &long[..40])),
        ] {
            let text = format!("{{metadata: {{namespace: flux, name: web}}, {rest}}}");
            assert_eq!(FluxObject(&yaml(&text)).release(), (namespace, name.to_owned()));
        }
    }

    #[test]
    fn the_inventory_names_objects_of_any_name() {
        let object =
            yaml("status: {inventory: {entries: [{id: shop_web__Service, v: v1}, {id: _a__b_c_rbac.io_Role, v: v1}]}}");
        let keys: Vec<_> = FluxObject(&object).inventory().map(|it| it.object().key().join(" ")).collect();
        assert_eq!(keys, [" Service shop web", "rbac.io Role  a:b_c"]);
    }
}
