//! The API server's CPU time for the writes of controllers, on which no rule acts.
//!
//! Two control planes take the same writes in short turns, and the webhook is registered in only one of them. Two API
//! servers never cost quite the same, so they then swap their roles.

use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use crate::floor::{Floor, constant_condition};
use crate::load::median;
use crate::support::*;
use crate::workloads;

const MANY_CRDS: usize = 1000;
const TURNS: usize = 61;
const WRITES_IN_TURN: u32 = 10;

/// An object, and the merge patch that stores a number in the object.
struct Write {
    name: &'static str,
    object: Value,
    subresource: &'static str,
    /// `None` for a create, which is a dry run.
    patch: Option<fn(usize) -> Value>,
}

pub fn measure() {
    let clusters = [(); 2].map(|()| Cluster::with_crds(&corpus("crds")));
    let writes = writes(&clusters[0]);
    for cluster in &clusters {
        for write in writes.iter().filter(|write| write.patch.is_some()) {
            cluster.create_as(OPERATOR, &write.object).accepted();
        }
    }
    let with_constant = in_both_roles(|own| costs_of_constant(&writes, &clusters, own));
    let with_few = in_both_roles(|own| costs_of_prunesafe(&writes, &clusters, own, "services.cloud.sap.com"));
    let installed = clusters[0].kubectl(&["get", "crds", "-o=name"]).succeeded().lines().count();
    at_once(2, |index| add_crds(&clusters[index], installed..MANY_CRDS));
    let last_group = format!("copy{}.", MANY_CRDS - 1);
    let with_many = in_both_roles(|own| costs_of_prunesafe(&writes, &clusters, own, &last_group));
    println!(
        "| a controller's write | without prunesafe | extra, with 25 CRDs | extra, with 1,000 CRDs | for comparison: extra, with a dummy webhook |\n{}|",
        "| --- ".repeat(5)
    );
    for (row, write) in writes.iter().enumerate() {
        let [few, many, constant] = [&with_few, &with_many, &with_constant].map(|it| (it[row].ratio - 1.0) * 100.0);
        println!("| {} | {:.2} ms | {few:.0}% | {many:.0}% | {constant:.0}% |", write.name, with_few[row].without);
    }
}

/// What one write costs.
struct Cost {
    /// In milliseconds.
    without: f64,
    ratio: f64,
}

/// Measures with the webhook in each cluster in turn. In the geometric mean, the difference between the clusters cancels out.
fn in_both_roles(measure: impl Fn(usize) -> Vec<Cost>) -> Vec<Cost> {
    let mean =
        |(a, b): (Cost, Cost)| Cost { without: a.without.midpoint(b.without), ratio: (a.ratio * b.ratio).sqrt() };
    measure(0).into_iter().zip(measure(1)).map(mean).collect()
}

fn costs_of_prunesafe(writes: &[Write], clusters: &[Cluster; 2], own: usize, awaited_group: &str) -> Vec<Cost> {
    let mut server = Server::beside(&clusters[own], "");
    eventually("all CRDs are registered", || {
        clusters[own].registration("mutating").body.to_string().contains(awaited_group)
    });
    let reviews = server.metric(&["requests_total"]);
    let costs = costs(writes, clusters, own);
    assert_eq!(server.metric(&["requests_total"]), reviews, "a write has caused a call");
    // The server removes its registration.
    server.stop();
    costs
}

/// The least that any webhook costs which needs a condition: one entry for all writes, whose condition is `false`.
fn costs_of_constant(writes: &[Write], clusters: &[Cluster; 2], own: usize) -> Vec<Cost> {
    let floor = Floor::start(Command::new(std::env::current_exe().unwrap()));
    let rule =
        json!({"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["CREATE", "UPDATE"], "resources": ["*/*"]});
    floor.register(&clusters[own], "constant", &json!({"rules": [rule], "matchConditions": constant_condition(false)}));
    let costs = costs(writes, clusters, own);
    assert_contains(&clusters[own].metrics(), &["match_condition_exclusions_total{kind=\"webhook\",name=\"constant."]);
    clusters[own].kubectl(&["delete", "validatingwebhookconfiguration", "constant"]).succeeded();
    costs
}

/// `own` is the index of the cluster that has the webhook.
fn costs(writes: &[Write], clusters: &[Cluster; 2], own: usize) -> Vec<Cost> {
    // A patch that stores the number which is there already would cost less.
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    // With 1,000 CRDs, an API server collects its garbage only about once in a measurement. Its costs depend on where it
    // is in that cycle, by up to a quarter. So both API servers start a new cycle now.
    for cluster in clusters {
        cluster.get("/debug/pprof/heap?gc=1").accepted();
    }
    let time = |write: &Write, cluster: &Cluster| {
        let before = cpu_milliseconds(cluster);
        (0..WRITES_IN_TURN).for_each(|_| write.send(cluster, COUNT.fetch_add(1, Ordering::Relaxed)));
        (cpu_milliseconds(cluster) - before) / f64::from(WRITES_IN_TURN)
    };
    // Each turn has every write, so that an API server's background work does not fall on one row.
    let turn = |_| writes.iter().map(|write| clusters.each_ref().map(|cluster| time(write, cluster))).collect();
    let turns: Vec<Vec<_>> = (0..TURNS).map(turn).collect();
    let cost = |row: usize| Cost {
        without: median(turns.iter().map(|turn| turn[row][1 - own])),
        ratio: median(turns.iter().map(|turn| turn[row][own] / turn[row][1 - own])),
    };
    (0..writes.len()).map(cost).collect()
}

/// Each is in a group of its own and has a version that loses a field, which is the worst case for the registration.
fn add_crds(cluster: &Cluster, numbers: std::ops::Range<usize>) {
    let mut crd = workloads::as_json(BINDING_CRD.as_ref());
    for index in numbers {
        let group = format!("copy{index}.example.com");
        crd["metadata"] = json!({"name": format!("servicebindings.{group}")});
        crd["spec"]["group"] = group.into();
        cluster.create(&crd).accepted();
    }
    cluster.wait_for_crds();
    eventually("the API server has come to rest", || {
        let before = cpu_milliseconds(cluster);
        std::thread::sleep(std::time::Duration::from_secs(1));
        cpu_milliseconds(cluster) - before < 100.0
    });
}

impl Write {
    fn send(&self, cluster: &Cluster, number: usize) {
        let (method, path, body) = match self.patch {
            Some(patch) => ("PATCH", Cluster::path_of(&self.object) + self.subresource, patch(number)),
            None => ("POST", Cluster::collection_of(&self.object) + "?dryRun=All", self.object.clone()),
        };
        cluster.send(OPERATOR, method, &path, body.to_string()).accepted();
    }
}

fn writes(cluster: &Cluster) -> Vec<Write> {
    let first_manifest = workloads::application(0).split("---").next().unwrap().to_owned();
    let mut deployment = workloads::as_json(&write(&cluster.dir, "deployment.yaml", first_manifest));
    let template = deployment["spec"]["template"].take();
    // Nearly every chart gives its objects Argo CD's tracking label, and their children get it too.
    let child = |object, label: &str, value: &str| {
        let labels = json!({"metadata": {"labels": {"app.kubernetes.io/instance": "shop", label: value}}});
        with_owner(merged(object, &labels), "apps/v1")
    };
    let pod = |name| child(core("Pod", name, &template), "pod-template-hash", "5d8f7c");
    let slice = core("EndpointSlice", "a", &json!({"apiVersion": "discovery.k8s.io/v1", "addressType": "IPv4"}));
    let slice = child(slice, "endpointslice.kubernetes.io/managed-by", "endpointslice-controller.k8s.io");
    let endpoint =
        |n: usize| json!({"endpoints": [{"addresses": [format!("10.0.{}.{}", n / 250 % 250, n % 250 + 1)]}]});
    let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "a"}});
    let lease = object("coordination.k8s.io/v1", "Lease", "a", json!({}));
    let of_node = merged(lease.clone(), &json!({"metadata": {"namespace": "kube-node-lease"}}));
    let renewal = |n: usize| json!({"spec": {"leaseTransitions": n}});
    let map = |name| core("ConfigMap", name, &json!({}));
    let data = |n: usize| json!({"data": {"count": n.to_string()}});
    let update = |name, object, subresource, patch| Write { name, object, subresource, patch: Some(patch) };
    vec![
        update("a Pod", pod("a"), "", |n| json!({"metadata": {"annotations": {"count": n.to_string()}}})),
        update("a Pod's status", pod("b"), "/status", |n| json!({"status": {"message": n.to_string()}})),
        update("a Node's status", node, "/status", |n| json!({"status": {"nodeInfo": {"bootID": n.to_string()}}})),
        update("a Node's Lease", of_node, "", renewal),
        update("a leader's Lease", lease, "", renewal),
        update("an EndpointSlice", slice, "", endpoint),
        update("a ConfigMap", map("a"), "", data),
        update("a ConfigMap with a tracking label and an owner", child(map("b"), "tier", "cache"), "", data),
        update(
            "a custom resource's status",
            binding("v1", "a"),
            "/status",
            |n| json!({"status": {"bindingID": n.to_string(), "conditions": []}}),
        ),
        Write { name: "a new Pod", object: pod("c"), subresource: "", patch: None },
    ]
}

/// The time that all threads of the API server have run. It is finer than the process's own count of ticks.
fn cpu_milliseconds(cluster: &Cluster) -> f64 {
    let threads = std::fs::read_dir(format!("/proc/{}/task", cluster.api_server.as_ref().unwrap().id())).unwrap();
    let nanoseconds = |line: String| line.split(' ').next().unwrap().parse::<f64>().unwrap();
    threads.map(|thread| nanoseconds(read(thread.unwrap().path().join("schedstat")))).sum::<f64>() / 1e6
}
