//! The installed chart under many writers.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::crd_changes::{GrowingCrd, lease_holder};
use super::node::Node;
use crate::support::*;
use crate::writers::Writers;

const GROUP: &str = "services.cloud.sap.com";

fn values(intercepted: &[&str]) -> Value {
    if intercepted.is_empty() { json!({}) } else { json!({"config": {"intercept": {"groups": intercepted}}}) }
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn its_reads_do_not_queue_behind_the_writes_that_wait_for_them() {
    let cluster =
        Cluster::with_flags(&[BINDING_CRD], &["--max-requests-inflight=100", "--max-mutating-requests-inflight=50"]);
    cluster.grant("system:serviceaccount:shop:writer", &["servicebindings"]);
    let (_node, pods) = Node::with_defaults::<1>(&cluster);
    let stored: Vec<_> =
        (0..100).map(|index| cluster.create(&binding("v1", &format!("b{index}"))).accepted()).collect();

    at_once(100, |index| {
        let path = Cluster::path_of(&binding("v1alpha1", &format!("b{index}")));
        let label = json!({"metadata": {"labels": {"a": "b"}}}).to_string();
        with_retries(|| cluster.send(WRITER, "PATCH", &path, &label)).warned(&["The field was restored."]);
    });
    assert!(stored.iter().all(|object| cluster.fetch(object)["spec"] == object["spec"]));
    let series =
        r#"apiserver_flowcontrol_dispatched_requests_total{flow_schema="prunesafe",priority_level="prunesafe"} "#;
    let dispatched: usize = cluster.metrics().lines().find_map(|line| line.strip_prefix(series)?.parse().ok()).unwrap();
    println!("writes asked to retry: {}", metric_at(&pods[0].admin, &["requests_total", "retry"]));
    assert!(dispatched >= 100, "only {dispatched} of our requests had seats of their own");
}

/// One round of every disruption, or as many as start within `PRUNESAFE_SOAK_SECONDS`.
#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn soak() {
    let seconds = std::env::var("PRUNESAFE_SOAK_SECONDS").map_or(0, |text| text.parse().unwrap());
    let cluster = Cluster::with_crds(&[BINDING_CRD]);
    let (node, mut pods) = Node::with_defaults::<2>(&cluster);
    let is_open = || cluster.crd(&format!("servicebindings.{GROUP}")).to_string().contains("prunesafe.dev/open");

    let deadline = Instant::now() + Duration::from_secs(seconds);
    Writers::survive(&cluster, 50, |writers| {
        for round in 0.. {
            for (groups, delay) in [(&[GROUP][..], 200), (&[], 400)] {
                node.link.delay(Duration::from_millis(delay));
                node.upgrade_with("helm4", &["--reset-values"], &values(groups));
                // The kubelets bring the new configuration at different times.
                for pod in &pods {
                    node.refresh_volumes(pod);
                    writers.progress(50);
                    node.link.reset();
                }
                eventually("interception is switched", || is_open() != groups.is_empty());
                writers.progress(50);
            }
            node.link.delay(Duration::from_millis(1600));
            writers.progress(50);
            node.link.reset();
            writers.progress(25);

            node.link.delay(Duration::from_millis(50));
            let [new] = node.start_replicas();
            node.terminate(&mut std::mem::replace(&mut pods[round % 2], new));
            writers.progress(100);

            let mut growing = GrowingCrd::create(&cluster);
            growing.wait_until_registered();
            let holder = lease_holder(&node, &pods);
            std::thread::scope(|scope| {
                scope.spawn(|| (0..3).for_each(|_| growing.gain_field()));
                node.kill(&mut pods[holder..=holder]);
            });
            writers.progress(50);

            node.kill(&mut pods);
            writers.meet_outage();
            pods = node.start_replicas();
            writers.progress(100);
            if Instant::now() >= deadline {
                break;
            }
        }
    });
}
