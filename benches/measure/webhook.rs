//! prunesafe against OPA and against the floor, and against its own larger inputs.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::floor::Floor;
use crate::load::{Measured, attached, measure, median, move_to_second_core, pinned};
use crate::support::*;
use crate::workloads;

const ROUNDS: usize = 7;
/// wrk has no warm-up, so a turn must be long beside its handshakes and its slowest review.
const TURN_SECONDS: u32 = 5;

fn crd_files() -> Vec<PathBuf> {
    let is_needed = |file: &PathBuf| {
        ["servicebindings.services.cloud", "prometheuses."].iter().any(|name| file.to_str().unwrap().contains(name))
    };
    corpus("crds").into_iter().filter(is_needed).collect()
}

fn start_standalone() -> Server {
    Server::start(pinned("0", prunesafe().get_program()), "", |_| {
        crd_files().iter().map(|file| format!("--crds={}", file.display())).collect()
    })
}

/// The path of each field at or below this one, as in `spec/parts/name`.
fn field_paths(path: String, schema: &Value) -> Vec<String> {
    let fields = schema.get("items").unwrap_or(schema)["properties"].as_object().into_iter().flatten();
    let mut paths: Vec<_> = fields.flat_map(|(name, field)| field_paths(format!("{path}/{name}"), field)).collect();
    paths.push(path);
    paths
}

fn start_opa(dir: &tempfile::TempDir, port: u16) -> Process {
    let mut known = json!({});
    let crd = crd_files().into_iter().find(|file| file.to_str().unwrap().contains("servicebindings")).unwrap();
    for version in workloads::as_json(&crd)["spec"]["versions"].as_array().unwrap() {
        let paths = field_paths("spec".into(), &version["schema"]["openAPIV3Schema"]["properties"]["spec"]);
        known[version["name"].as_str().unwrap()] = paths.into_iter().map(|path| (path, true)).collect();
    }
    write(dir, "data.json", json!({"known": known}).to_string());
    write(dir, "policy.rego", read(std::env::var("PRUNESAFE_POLICY").unwrap_or("benches/policy.rego".into())));
    let mut opa = pinned("0", tool("opa").get_program());
    opa.current_dir(dir).args([
        "run",
        "--server",
        "--skip-version-check",
        "--log-level=error",
        &format!("--addr=127.0.0.1:{port}"),
    ]);
    Process::start(
        opa.args(["--tls-cert-file=tls.crt", "--tls-private-key-file=tls.key", "policy.rego", "data.json"]),
        &dir.path().join("opa.log"),
    )
}

pub fn compare() {
    let (dir, opa_port) = (development_certificate(), free_port());
    let cluster = Cluster::with_crds(&crd_files());
    move_to_second_core(&cluster);
    let (ours, standalone, opa) = (attached(&cluster), start_standalone(), start_opa(&dir, opa_port));
    let floor = Floor::start(pinned("0", std::env::current_exe().unwrap()));
    println!(
        "| workload | request size | prunesafe, requests/s | share of the standalone rate | OPA, requests/s | prunesafe ÷ OPA | empty webhook, requests/s | empty webhook ÷ OPA | reads | p99 | OPA's p99 | peak memory | OPA's peak memory |\n{}|",
        "| --- ".repeat(13)
    );
    for workload in workloads::all() {
        let route = workload.route;
        let urls = [ours.url(route), standalone.url(route), format!("https://127.0.0.1:{opa_port}/"), floor.url()];
        let has_opa = workload.expected_of_opa.is_some();
        let expected = [workload.expected, workload.expected, workload.expected_of_opa.unwrap_or_default(), "allowed"];
        for (url, expected) in urls.iter().zip(expected) {
            let post = || ours.client.post(url).body(workload.body.clone()).send();
            eventually("the server is up", || post().is_ok());
            assert_contains(&post().unwrap().text().unwrap(), &[expected]);
        }
        let lookups_before = ours.metric(&["lookups_total"]);
        // In turns, so that a noisy moment does not fall on one server alone.
        let round = || {
            [0, 1, 2, 3].map(|server| {
                (has_opa || server != 2).then(|| measure(&urls[server], &workload.body, 16, TURN_SECONDS))
            })
        };
        let rounds: Vec<_> = std::iter::repeat_with(round).take(ROUNDS).collect();
        let of = |server: usize, figure: fn(&Measured) -> f64| {
            median(rounds.iter().map(|round| round[server].as_ref().map_or(f64::NAN, figure)))
        };
        let ratio = |server: usize, other: usize| {
            let rate = |it: &Option<Measured>| it.as_ref().map_or(f64::NAN, |it| it.per_second);
            median(rounds.iter().map(|round| rate(&round[server]) / rate(&round[other])))
        };
        let [rate, opa_rate, floor_rate] = [0, 2, 3].map(|server| of(server, |it| it.per_second));
        let [p99, opa_p99] = [0, 2].map(|server| of(server, |it| it.p99_ms));
        let row = format!(
            "| {} | {} B | {rate:.0} | {:.0}% | {opa_rate:.0} | {:.1} | {floor_rate:.0} | {:.1} | {} | {p99:.2} ms \
             | {opa_p99:.2} ms | {:.0} MiB | {:.0} MiB |",
            workload.name,
            workload.body.len(),
            ratio(0, 1) * 100.0,
            ratio(0, 2),
            ratio(3, 2),
            ours.metric(&["lookups_total"]) - lookups_before,
            ours.process.memory_mib("VmHWM"),
            if has_opa { opa.memory_mib("VmHWM") } else { f64::NAN },
        );
        println!("{}", row.replace("NaN ms", "-").replace("NaN MiB", "-").replace("NaN", "-"));
    }
    let answered = ours.metric(&["requests_total", "deny"]) + ours.metric(&["requests_total", "patch"]);
    let audited = || ["written", "lost"].map(|fate| ours.metric(&[&format!("audit_records_{fate}_total")]));
    eventually("the audit queue is empty", || audited().iter().sum::<u64>() >= answered);
    println!("\n{answered} denials and patches answered; audit records written and lost: {:?}", audited());
}

pub fn scale() {
    let server = start_standalone();
    let with_unknown_fields = |count| {
        object(
            "monitoring.coreos.com/v1",
            "Prometheus",
            "main",
            (0..count).map(|n| (format!("mistake{n}"), 1)).collect(),
        )
    };
    let series: [(_, &dyn Fn(usize) -> Value); 2] =
        [("containers", &workloads::prometheus), ("unknown fields", &with_unknown_fields)];
    println!("| number of | 1 | 10 | 100 | 1,000 | 10,000 |\n{}|", "| --- ".repeat(6));
    for (name, object) in series {
        let time = |count| {
            let body = review(&object(count), ADMIN).to_string();
            format!(
                "{:.2} ms",
                median((0..3).map(|_| 1000.0 / measure(&server.url("validate"), &body, 1, 3).per_second))
            )
        };
        println!("| {name} | {} |", [1, 10, 100, 1000, 10_000].map(time).join(" | "));
    }
}
