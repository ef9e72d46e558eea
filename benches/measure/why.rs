//! `prunesafe why` on a large Application that a real Argo CD has synced.

use std::time::Instant;

use serde_json::json;

use crate::load::median;
use crate::support::*;
use crate::workloads::application;

pub fn measure() {
    println!("| command | resources | time |\n{}|", "| --- ".repeat(3));
    [200, 2000].into_iter().for_each(measure_with);
}

fn measure_with(resources: usize) {
    let cluster = Cluster::with_crds(&[BINDING_CRD]);
    let argo = ArgoCd::start(&cluster);
    let app = argo.empty_application("shop");
    // The cluster's service range has too few addresses for this many Services.
    let headless = |index| {
        application(index).replace("spec:\n  selector:\n    app", "spec:\n  clusterIP: None\n  selector:\n    app")
    };
    write(&app.repository, "manifests.yaml", (0..resources / 5).map(headless).collect::<Vec<_>>().join("---\n"));
    app.create(&json!({}));
    app.commit_files();
    app.sync().succeeded();
    app.wait_until("Synced");

    let repository = format!("-f={}", app.repository.display());
    for (name, arguments) in
        [("why application/NAME", &["application/shop", "-n=argocd"][..]), ("why -f", &[&repository])]
    {
        let seconds = median((0..5).map(|_| {
            let started = Instant::now();
            let report = run(cluster.prunesafe().arg("why").args(arguments)).succeeded();
            assert_contains(&report, &[&format!("Checked {resources} objects"), "no findings"]);
            started.elapsed().as_secs_f64()
        }));
        println!("| `{name}` | {resources} | {seconds:.2} s |");
    }
}
