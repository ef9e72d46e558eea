//! Whole operations on a chart that has a CRD. Each step is refused with nothing applied, or it finishes.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::node::Node;
use crate::cluster::helm::{chart, deploy};
use crate::support::*;

const CHARTS: &str = "tests/operations/helm-rollback";
const KETTLES: &str = "kettles.example.com";

/// What is asked of the deployer. The numbers are versions of the chart, of which only 2 has `spec.colour`.
#[derive(Clone, Copy, Debug)]
pub enum Step {
    Install(u8),
    Upgrade(u8),
    /// To the first revision.
    RollBack,
    Uninstall,
}

/// Does the step. `Err` has the words of a refusal.
pub type Deployer<'a> = &'a mut dyn FnMut(Step) -> Result<(), String>;

pub fn chart_folder(version: u8) -> PathBuf {
    Path::new(CHARTS).join(format!("v{version}"))
}

/// Takes the chart through its life, while somebody else's Kettle uses `spec.colour`. Only Helm can be refused before
/// it starts.
pub fn go_through_life(cluster: &Cluster, is_helm: bool, deployer: Deployer<'_>) {
    let kettle = object("example.com/v1", "Kettle", "tea", json!({"colour": "red"}));
    let operator = || cluster.get("/api/v1/namespaces/shop/configmaps/kettle-operator").body["data"]["version"].take();
    for step in [Step::Install(1), Step::Upgrade(2)] {
        deployer(step).unwrap();
    }
    eventually("the new field is served", || cluster.dry_run(&kettle).body["spec"] == kettle["spec"]);
    let stored = cluster.create(&kettle).accepted();

    // Each with whether Helm is refused, and the version of the operator once the step has finished.
    for (step, is_refused_in_helm, version) in [
        (Step::Upgrade(1), true, json!("1")),
        (Step::RollBack, false, json!("1")),
        (Step::Upgrade(1), false, json!("1")),
        (Step::Upgrade(2), false, json!("2")),
        (Step::Uninstall, false, Value::Null),
        (Step::Install(1), true, json!("1")),
        (Step::Install(2), false, json!("2")),
        (Step::Uninstall, false, Value::Null),
    ] {
        let before = (operator(), cluster.crd(KETTLES));
        let outcome = deployer(step);
        if is_refused_in_helm && is_helm {
            assert_contains(
                &outcome.unwrap_err(),
                &["removes spec.colour, which is set in 1 stored object (shop/tea)"],
            );
            assert_eq!((operator(), cluster.crd(KETTLES)), before, "{step:?}");
        } else {
            assert_eq!((outcome, operator()), (Ok(()), version), "{step:?}");
        }
        let label = json!({"metadata": {"labels": {"written": free_port().to_string()}}});
        let written = cluster.patch(&stored, "", &label).accepted();
        assert_eq!(
            (&written["spec"], &written["metadata"]["uid"]),
            (&stored["spec"], &stored["metadata"]["uid"]),
            "{step:?}"
        );
    }
    cluster.send(ADMIN, "DELETE", &Cluster::path_of(&stored), "").accepted();
    cluster.kubectl(&["delete", "crd", KETTLES]).succeeded();
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn under_helm_each_step_is_refused_up_front_or_finishes() {
    let cluster = Cluster::with_crds(&[BINDING_CRD]);
    let (_node, _pods) = Node::with_defaults::<2>(&cluster);
    for program in ["helm3", "helm4"] {
        let helm = |arguments: &[&str]| run(cluster.client(program).args(arguments));
        let statuses = || {
            let history: Value = helm(&["history", "kettle", "-o=json"]).stdout.parse().unwrap_or(json!([]));
            history.as_array().unwrap().iter().map(|it| it["status"].clone()).collect::<Vec<_>>()
        };
        go_through_life(&cluster, true, &mut |step| {
            let before = statuses();
            let ran = match step {
                Step::Install(version) => helm(&["install", "kettle", chart_folder(version).to_str().unwrap()]),
                Step::Upgrade(version) => helm(&["upgrade", "kettle", chart_folder(version).to_str().unwrap()]),
                Step::RollBack => helm(&["rollback", "kettle", "1"]),
                Step::Uninstall => helm(&["uninstall", "kettle"]),
            };
            if ran.code != Some(0) {
                assert_eq!(statuses(), before, "{program} {step:?}: {}", ran.stderr);
                return Err(ran.stderr);
            }
            match step {
                Step::RollBack => assert_contains(&ran.stderr, &["The field was kept in the CRD"]),
                Step::Uninstall => assert_contains(&ran.stderr, &["(shop/tea)", "The CRD and its objects stay"]),
                _ => {}
            }
            assert_eq!(statuses().pop(), (!matches!(step, Step::Uninstall)).then(|| "deployed".into()));
            Ok(())
        });
    }
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn each_refusal_names_a_way_out_that_its_writer_has() {
    let cluster = Cluster::with_crds(&[BINDING_CRD]);
    let (_node, _pods) = Node::with_defaults::<1>(&cluster);
    let (bad, acceptance) = (binding("v1alpha1", "b"), format!("unknown-field=spec.{FIELD}"));
    let annotation = format!("prunesafe.dev/accept={acceptance}");
    let release = |manifest: &Value| pending_release("shop", &json!({"manifest": manifest.to_string()}));
    let as_flux = |secret: &Value| {
        cluster.send(FLUX, "POST", &format!("{}?dryRun=All", Cluster::collection_of(secret)), secret.to_string())
    };
    let refused = as_flux(&release(&bad));
    refused.denied(&[&format!("annotate ServiceBinding \"b\" with {annotation}"), "spec.postRenderers"]);
    assert!(!refused.message().contains("--labels"), "{refused:?}");
    as_flux(&release(&merged(bad.clone(), &accepting(&acceptance)))).accepted();
    let too_large = json!({"manifest": format!("x: [{}]", "1,".repeat(2_000_000))});
    with_retries(|| as_flux(&pending_release("shop", &too_large))).denied(&["to exempt the path data.release"]);

    let query = format!("{}?fieldManager={ARGO_CD}", Cluster::collection_of(&bad));
    cluster
        .send(ARGO_CD, "POST", &query, applied(bad).to_string())
        .denied(&[&format!("manifest in Git with {annotation}")]);

    // A label on the release would not reach Helm's write to the CRD.
    let [wide, narrow] = [&["colour"][..], &[]].map(super::crds::gadgets);
    deploy(&cluster, "shop", &[("templates/crd.yaml", &wide)]).succeeded();
    cluster.wait_for_crds();
    cluster.create(&super::crds::gadget("g", json!({"colour": "red"}))).accepted();
    let narrow = chart(&cluster, &[("templates/crd.yaml", &narrow)]);
    let upgrade = || run(cluster.client("helm3").args(["upgrade", "shop"]).arg(&narrow));
    eventually("it may list the objects", || {
        cluster.kubectl(&["auth", "can-i", "--as", ACCOUNT, "list", "gadgets"]).code == Some(0)
    });
    let refused = upgrade();
    refused.failed_with(&["removes spec.colour", "annotate the CRD: "]);
    cluster.shell(refused.stderr.split_once("annotate the CRD: ").unwrap().1).succeeded();
    eventually("the way out has worked", || upgrade().code == Some(0));
}
