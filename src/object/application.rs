//! What an Argo CD Application says of itself and of its resources.

use json_patch::jsonptr::Pointer;

use super::argo_cd::{self, COMPARE_OPTIONS};
use super::{DeployedBy, Gvk};
use crate::globs::Globs;
use crate::json::Json;

/// An Argo CD Application, as the cluster has it.
#[derive(Clone, Copy)]
pub struct Application<'a>(pub &'a Json<'a>);

/// One of an Application's `status.resources`.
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

    /// The name or the URL of the cluster that it deploys to, unless that is the one which it is in.
    pub fn other_cluster(self, own_url: &str) -> Option<&'a str> {
        let destination = &self.0["spec"]["destination"];
        let cluster =
            if destination["server"].is_empty() { destination["name"].text() } else { destination["server"].text() };
        let own = ["", "in-cluster", "https://kubernetes.default.svc", own_url.trim_end_matches('/')];
        (!own.contains(&cluster.trim_end_matches('/'))).then_some(cluster)
    }

    /// Whether Argo CD has compared it with Git and got a result.
    pub fn is_compared(self) -> bool {
        matches!(self.0["status"]["sync"]["status"].text(), "Synced" | "OutOfSync") || self.listings().next().is_some()
    }

    /// The resources that Argo CD lists for it. Hooks are left out, since Argo CD does not compare them.
    pub fn listings(self) -> impl Iterator<Item = Listing<'a>> {
        let entries = self.0["status"]["resources"].items().iter();
        entries.filter(|entry| !entry["hook"].is_true()).map(move |entry| Listing { application: self, entry })
    }

    pub fn applies_server_side(self) -> bool {
        self.0["spec"]["syncPolicy"]["syncOptions"].items().iter().any(|option| option.text() == "ServerSideApply=true")
    }

    /// Whether it compares with a dry run, which has the defaults filled in.
    pub fn diffs_server_side(self) -> bool {
        argo_cd::options(self.0, COMPARE_OPTIONS).any(|option| option == "ServerSideDiff=true")
    }
}

impl<'a> Listing<'a> {
    pub fn gvk(&self) -> Gvk<'a> {
        let [group, version, kind] = ["group", "version", "kind"].map(|key| self.entry[key].text());
        Gvk { group, version, kind }
    }

    pub fn namespace(&self) -> &'a str {
        self.entry["namespace"].text()
    }

    pub fn name(&self) -> &'a str {
        self.entry["name"].text()
    }

    pub fn status(&self) -> &'a str {
        self.entry["status"].text()
    }

    /// Whether the object is tracked as the Application's, but is not in Git.
    pub fn is_extraneous(&self) -> bool {
        self.entry["requiresPruning"].is_true()
    }

    /// Whether `ignoreDifferences` covers the field by its pointer or by its manager. We do not evaluate jq.
    pub fn ignores(&self, field: &Pointer, manager: Option<&str>) -> bool {
        let rules = self.application.0["spec"]["ignoreDifferences"].items();
        rules.iter().any(|rule| covers(rule, field, manager) && self.is_selected_by(rule))
    }

    fn is_selected_by(&self, rule: &Json<'_>) -> bool {
        Globs::of(&[rule["group"].text()]).matches(self.gvk().group)
            && Globs::of(&[rule["kind"].text()]).matches(self.gvk().kind)
            && ["", self.name()].contains(&rule["name"].text())
            && ["", self.namespace()].contains(&rule["namespace"].text())
    }
}

fn covers(rule: &Json<'_>, field: &Pointer, manager: Option<&str>) -> bool {
    let mut pointers = rule["jsonPointers"].items().iter().filter_map(|pointer| Pointer::parse(pointer.text()).ok());
    pointers.any(|ignored| field.starts_with(ignored))
        || rule["managedFieldsManagers"].items().iter().any(|ignored| Some(ignored.text()) == manager)
}
