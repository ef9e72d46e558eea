use serde_json::{Value, json};

use crate::support::*;

const RESPECT: &str = "RespectIgnoreDifferences=true";
const SERVER_SIDE: &str = "ServerSideApply=true";

/// An Application that holds one CRD of an intercepted group.
struct Operator<'a> {
    cluster: &'a Cluster,
    app: App<'a>,
    crd: Value,
    options: &'a [&'a str],
}

impl<'a> Operator<'a> {
    /// The CRD has one field with this schema. `options` are the sync options.
    fn install(cluster: &'a Cluster, argo: &ArgoCd<'a>, kind: &str, field: &Value, options: &'a [&'a str]) -> Self {
        let crd = crd("example.com", kind, &json!({"options": field}));
        let app = argo.application(&kind.to_lowercase(), &[&crd]);
        app.change(&json!({"spec": {"syncPolicy": {"syncOptions": options}}}));
        app.sync_with(options).succeeded();
        Self { cluster, app, crd, options }
    }

    /// Adds a field in Git and syncs. Says whether the cluster has it afterwards.
    fn upgrade_arrives(&mut self, field: &str, more_options: &[&str]) -> bool {
        let schema = &mut self.crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
        schema["properties"]["spec"]["properties"][field] = json!({"type": "string"});
        self.app.commit(&[&self.crd]);
        self.app.wait_until("OutOfSync");
        self.app.sync_with(&[self.options, more_options].concat()).succeeded();
        let live = self.cluster.crd(self.crd["metadata"]["name"].as_str().unwrap()).to_string();
        assert_contains(&live, &["prunesafe.dev/open"]);
        live.contains(field)
    }

    /// Waits until Argo CD has seen the CRD, and gives the Application's status.
    fn status(&self) -> String {
        eventually("Argo CD has seen the CRD", || {
            self.app.compare();
            self.app.get()["status"]["health"]["status"] != "Missing"
        });
        self.app.compare()
    }
}

/// What follows `start` on a line of the manual.
fn advised(start: &str) -> String {
    read("docs/argocd.md").lines().find_map(|line| Some(line.trim().strip_prefix(start)?.to_owned())).unwrap()
}

#[test]
#[ignore = "needs a control plane and Argo CD: run scripts/test"]
fn an_intercepted_crd_is_upgraded_from_git_under_our_advice() {
    let cluster = Cluster::with_crds(&[BINDING_CRD]);
    let (argo, _server) = (ArgoCd::start(&cluster), Server::beside(&cluster, "intercept: {groups: [example.com]}"));
    let (untitled, titled) = (json!({"type": "object"}), json!({"type": "object", "title": "Options"}));

    let mut plain = Operator::install(&cluster, &argo, "Plain", &untitled, &[]);
    plain.app.wait_until("Synced");
    assert!(plain.upgrade_arrives("weight", &[RESPECT]));

    for (kind, field, options) in [("Titled", &titled, &[][..]), ("Large", &untitled, &[SERVER_SIDE])] {
        let mut operator = Operator::install(&cluster, &argo, kind, field, options);
        assert_eq!(operator.status(), "OutOfSync", "{kind}");
        let key = "argocd.argoproj.io/compare-options";
        operator.app.change(&json!({"metadata": {"annotations": {key: advised(&format!("{key}: "))}}}));
        operator.app.wait_until("Synced");
        assert!(operator.upgrade_arrives("weight", &[RESPECT]), "{kind}");
        operator.app.wait_until("Synced");
        cluster.create(&object("example.com/v1", kind, "one", json!({"typo": 1}))).denied(&["spec.typo"]);
    }

    let mut ignoring = Operator::install(&cluster, &argo, "Ignoring", &titled, &[]);
    let expression = format!(".spec.versions{}", advised("- .spec.versions"));
    let ignored =
        json!({"group": "apiextensions.k8s.io", "kind": "CustomResourceDefinition", "jqPathExpressions": [expression]});
    ignoring.app.change(&json!({"spec": {"ignoreDifferences": [ignored]}}));
    ignoring.app.wait_until("Synced");
    assert!(!ignoring.upgrade_arrives("weight", &[RESPECT]), "the trap that the manual warns of is gone");
    assert!(ignoring.upgrade_arrives("height", &[]));
    ignoring.app.wait_until("Synced");
}
