//! Reads an Argo CD Application: its own state, its resources and its last sync.

use super::DeployedBy;
use crate::json::Json;
use crate::object::{Gvk, ObjectRef};

/// An Argo CD Application, as the cluster has it.
#[derive(Clone, Copy)]
pub struct Application<'a>(pub &'a Json<'a>);

/// One of an Application's resources: in `status.resources`, or in the result of its last sync.
#[derive(Clone, Copy)]
pub struct Listing<'a> {
    pub application: Application<'a>,
    entry: &'a Json<'a>,
}

impl<'a> Application<'a> {
    pub const GROUP: &'static str = "argoproj.io";

    pub fn name(self) -> &'a str {
        self.0.name()
    }

    pub fn identity(self) -> Option<DeployedBy> {
        DeployedBy::new(DeployedBy::APPLICATION, self.0.namespace(), self.name())
    }

    /// Whether the Application deploys to its own cluster, by the address or the name that Argo CD uses for that
    /// cluster.
    pub fn deploys_in_cluster(self) -> bool {
        let destination = &self.0["spec"]["destination"];
        match destination["server"].text() {
            "" => matches!(destination["name"].text(), "" | "in-cluster"),
            server => is_same_server(server, "https://kubernetes.default.svc"),
        }
    }

    /// The namespace in which the Application's Argo CD runs and keeps its settings.
    pub fn controller_namespace(self) -> &'a str {
        self.0["status"]["controllerNamespace"].as_str().unwrap_or(self.0.namespace())
    }

    /// `Synced`, `OutOfSync` or `Unknown`. Empty until Argo CD has reconciled the Application.
    pub fn status(self) -> &'a str {
        self.0["status"]["sync"]["status"].text()
    }

    /// Such as `Healthy`, `Progressing` or `Degraded`. Empty until Argo CD has reconciled the Application.
    pub fn health(self) -> &'a str {
        self.0["status"]["health"]["status"].text()
    }

    pub fn is_healthy(self) -> bool {
        matches!(self.health(), "Healthy" | "Suspended" | "")
    }

    pub fn is_syncing(self) -> bool {
        self.operation()["phase"].text() == "Running"
    }

    /// The resources that Argo CD lists for the Application. Hooks are left out, since Argo CD does not compare them.
    pub fn listings(self) -> impl Iterator<Item = Listing<'a>> {
        let entries = self.0["status"]["resources"].items().iter();
        entries.filter(|entry| !entry["hook"].is_true()).map(move |entry| Listing { application: self, entry })
    }

    pub fn has_sync_option(self, option: &str) -> bool {
        self.0["spec"]["syncPolicy"]["syncOptions"].items().iter().any(|it| it.text() == option)
    }

    pub fn applies_server_side(self) -> bool {
        self.has_sync_option("ServerSideApply=true")
    }

    /// Whether Helm, kustomize or a plugin renders its manifests. The same revision may then give different manifests.
    pub fn is_rendered(self) -> bool {
        let status = &self.0["status"];
        let mut types = status["sourceTypes"].items().iter().chain([&status["sourceType"]]);
        types.any(|it| matches!(it.text(), "Helm" | "Kustomize" | "Plugin"))
    }

    /// The Application's running sync, or else its last sync.
    pub fn operation(self) -> &'a Json<'a> {
        &self.0["status"]["operationState"]
    }

    /// What the running or last sync has done to each resource and hook so far.
    pub fn results(self) -> impl Iterator<Item = Listing<'a>> {
        self.operation()["syncResult"]["resources"]
            .items()
            .iter()
            .map(move |entry| Listing { application: self, entry })
    }

    /// The resources that differ from Git, and that a running or a failed sync has not reached.
    pub fn unreached(self) -> impl Iterator<Item = ObjectRef<'a>> {
        let is_stopped = !matches!(self.operation()["phase"].text(), "Succeeded" | "");
        let is_unreached = move |it: &Listing<'_>| {
            is_stopped && it.status() != "Synced" && it.result().is_none() && !it.is_extraneous()
        };
        self.listings().filter(is_unreached).map(|it| it.object())
    }

    /// Whether the running or last sync used the revision and the parameters that Argo CD compares with now.
    pub fn is_operation_current(self) -> bool {
        let (compared, synced) = (&self.0["status"]["sync"], &self.operation()["syncResult"]);
        let (revision, source) =
            if compared["revisions"].is_empty() { ("revision", "source") } else { ("revisions", "sources") };
        !synced.is_null() && compared[revision] == synced[revision] && compared["comparedTo"][source] == synced[source]
    }

    /// How many times in a row self-healing has synced the Application.
    pub fn self_heals(self) -> u64 {
        self.operation()["operation"]["sync"]["autoHealAttemptsCount"].as_count()
    }
}

impl<'a> Listing<'a> {
    pub fn object(&self) -> ObjectRef<'a> {
        let [group, version, kind, namespace, name] =
            ["group", "version", "kind", "namespace", "name"].map(|key| self.entry[key].text());
        ObjectRef { gvk: Gvk { group, version, kind }, namespace, name }
    }

    pub fn status(&self) -> &'a str {
        self.entry["status"].text()
    }

    pub fn message(&self) -> &'a str {
        self.entry["message"].text()
    }

    /// Whether the object is tracked as the Application's, but is not in Git.
    pub fn is_extraneous(&self) -> bool {
        self.entry["requiresPruning"].is_true()
    }

    pub fn is_hook(&self) -> bool {
        !self.entry["hookType"].is_empty()
    }

    /// Whether a hook has failed, or a resource that the sync has waited for has become degraded.
    pub fn has_failed(&self) -> bool {
        matches!(self.entry["hookPhase"].text(), "Failed" | "Error")
    }

    pub fn was_refused(&self) -> bool {
        self.status() == "SyncFailed"
    }

    /// The resource's result in the last sync. A result has a namespace even if the kind is cluster-scoped.
    pub fn result(&self) -> Option<Self> {
        let own = self.object();
        self.application.results().find(|result| {
            let namespace = if own.namespace.is_empty() { "" } else { result.object().namespace };
            ObjectRef { namespace, ..result.object() }.key() == own.key()
        })
    }

    /// Whether a sync has applied the resource from the current revision and parameters. Another sync would then change
    /// nothing.
    pub fn is_just_synced(&self) -> bool {
        let (application, operation) = (self.application, self.application.operation());
        if !application.is_operation_current() || operation["operation"]["sync"]["dryRun"].is_true() {
            return false;
        }
        let has_succeeded = operation["phase"].text() == "Succeeded";
        // Self-healing comes after a full sync, and applies only the resources that differ.
        application.self_heals() > 0 && (has_succeeded || operation["phase"].text() == "Running")
            || has_succeeded && self.result().is_some_and(|result| result.status() == "Synced")
    }
}

pub fn is_same_server(a: &str, b: &str) -> bool {
    let [a, b] =
        [a, b].map(|url| url.trim_end_matches('/').trim_end_matches(":443").trim_end_matches(".cluster.local"));
    !a.is_empty() && a.eq_ignore_ascii_case(b)
}
