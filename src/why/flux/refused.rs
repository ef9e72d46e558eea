//! Finds the objects that a Flux object's failure is about.

use crate::cluster::discovery::Discovery;
use crate::gitops::FluxObject;
use crate::object::ObjectRef;
use crate::why::words::{find, has};

pub struct Finder<'a> {
    pub owner: FluxObject<'a>,
    pub discovery: &'a Discovery,
    /// The objects that `owner` has applied before.
    pub known: &'a [ObjectRef<'a>],
}

impl<'a> Finder<'a> {
    /// Each object whose write was refused, with its part of the error message.
    pub fn refusals(&self) -> Vec<(ObjectRef<'a>, &'a str)> {
        let Some(failure) = self.owner.failure().filter(|_| !self.owner.is_suspended()) else { return Vec::new() };
        let is_of_write = ["ReconciliationFailed", "PruneFailed", "InstallFailed", "UpgradeFailed"]
            .contains(&failure["reason"].text());
        let words = failure["message"].text();
        // Helm joins its errors with this separator.
        let parts = words.split(" && ").filter(|_| {
            is_of_write && !has("is SOPS encrypted|timeout waiting for|failed to create: admission webhook", words)
        });
        parts.filter_map(|part| Some((self.refused_in(part)?, part))).collect()
    }

    fn refused_in(&self, words: &'a str) -> Option<ObjectRef<'a>> {
        let by_kustomization = find(
            r"^(\w+)/(?:([a-z0-9-]+)/)?(\S+) (?:dry-run failed|apply failed|not found|namespace not|delete failed|immutable field)",
            words,
        );
        let by_helm_4 = || {
            find(r"for object ([a-z0-9-]*)/(\S+) \S+ Kind=(\w+)", words)
                .map(|[namespace, name, kind]| [kind, namespace, name])
        };
        let by_helm_3 =
            || find(r#"cannot patch "([^"]+)" with kind (\w+)"#, words).map(|[name, kind]| [kind, "", name]);
        let by_api_server = || {
            find(r#"([\w.]+) "([^"]+)" (?:is invalid|is forbidden|in namespace "[^"]*" exists)"#, words)
                .map(|[kind, name]| [kind, "", name])
        };
        let [kind, namespace, name] = by_kustomization.or_else(by_helm_4).or_else(by_helm_3).or_else(by_api_server)?;
        self.object(kind, namespace, name)
    }

    /// The object that a message refers to. Messages give no API group, and may give no namespace.
    pub fn object(&self, kind: &str, namespace: &'a str, name: &'a str) -> Option<ObjectRef<'a>> {
        let kinds = self.discovery.resolve(kind);
        let is_meant = |id: &&ObjectRef<'_>| {
            id.name == name
                && ["", id.namespace].contains(&namespace)
                && kinds.iter().any(|it| it.gvk().is(id.gvk.group, id.gvk.kind))
        };
        let namespace = if namespace.is_empty() { self.owner.target_namespace() } else { namespace };
        self.known
            .iter()
            .find(is_meant)
            .copied()
            .or_else(|| Some(ObjectRef { gvk: kinds.first()?.gvk(), namespace, name }))
    }
}
