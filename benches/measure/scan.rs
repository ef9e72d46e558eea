//! `scan` on a large cluster, against merely listing its objects.

use std::time::Instant;

use serde_json::{Value, json};

use crate::load::{median, times_and_peak};
use crate::support::*;

const OBJECTS_OF_KIND: usize = 500;

pub fn measure() {
    println!("| objects | kinds | listing | scan | scan ÷ listing | peak memory |\n{}|", "| --- ".repeat(6));
    [20, 200].into_iter().for_each(measure_with);
}

fn measure_with(kinds: usize) {
    let cluster = Cluster::with_crds(&[BINDING_CRD]);
    let text = json!({"type": "string"});
    let parts = json!({"type": "array", "items": {"type": "object", "properties": {"name": text, "image": text, "mode": text}}});
    let group = |kind: usize| format!("group{kind}.example.org");
    for kind in 0..kinds {
        cluster.create(&crd(&group(kind), "Gadget", &json!({"region": text, "parts": parts}))).accepted();
    }
    cluster.wait_for_crds();
    at_once(8, |writer| {
        for kind in (writer..kinds).step_by(8) {
            (0..OBJECTS_OF_KIND)
                .for_each(|number| _ = cluster.create_as(ARGO_CD, &gadget(&group(kind), number)).accepted());
        }
    });

    // As kubectl asks, and with the answers thrown away.
    let client = https().build().unwrap();
    let list = || {
        let started = Instant::now();
        for kind in 0..kinds {
            let url = format!("https://{}/apis/{}/v1/gadgets?limit={OBJECTS_OF_KIND}", cluster.address(), group(kind));
            let bytes = client.get(url).bearer_auth(ADMIN).send().unwrap().copy_to(&mut std::io::sink()).unwrap();
            assert!(bytes > 500_000);
        }
        started.elapsed().as_secs_f64()
    };
    let denials = format!(": {} denials", kinds * OBJECTS_OF_KIND / 100);
    assert_contains(&run(cluster.prunesafe().arg("scan")).stdout, &[&denials]);
    let scan = || times_and_peak(cluster.prunesafe().arg("scan"));
    let rounds: Vec<_> = std::iter::repeat_with(|| (list(), scan())).take(5).collect();
    let [listing, scanning] = [median(rounds.iter().map(|it| it.0)), median(rounds.iter().map(|it| it.1[0]))];
    let peak = rounds.iter().map(|it| it.1[2]).fold(0.0, f64::max);
    println!(
        "| {} | {kinds} | {listing:.1} s | {scanning:.1} s | {:.2} | {peak:.0} MiB |",
        kinds * OBJECTS_OF_KIND,
        scanning / listing
    );
}

/// As Argo CD applies it. One in a hundred has lost a field.
fn gadget(group: &str, number: usize) -> Value {
    let parts =
        ["web", "cache", "proxy"].map(|name| json!({"name": name, "image": "example.com/app:1.2.3", "mode": "fast"}));
    let spec = json!({if number.is_multiple_of(100) { "regoin" } else { "region" }: "eu", "parts": parts});
    let labels = json!({"metadata": {"labels": {"app.kubernetes.io/instance": "shop"}}});
    applied(merged(object(&format!("{group}/v1"), "Gadget", &format!("gadget-{number}"), spec), &labels))
}
