//! Keeps the manual in step with the code.

use crate::support::*;

#[test]
fn the_metrics_page_the_alerts_and_the_dashboard_name_real_metrics() {
    let server = Server::standalone(&[]);
    for body in [read("tests/fixtures/review.json"), read("tests/fixtures/review.json"), String::new()] {
        server.post("validate", body);
    }
    let names = |text: &str| -> std::collections::BTreeSet<String> {
        let words =
            text.split(|c: char| !c.is_ascii_lowercase() && c != '_').filter(|word| word.starts_with("prunesafe_"));
        words
            .map(|name| name.trim_end_matches("_bucket").trim_end_matches("_sum").trim_end_matches("_count").to_owned())
            .collect()
    };
    let mut real =
        names(&server.client.get(format!("http://{}/metrics", server.admin)).send().unwrap().text().unwrap());
    // It has no series until there is a cluster.
    real.insert("prunesafe_cluster_errors_total".into());
    assert_eq!(names(&read("docs/metrics.md")), real);
    for file in ["alerts.yaml", "dashboard.json"] {
        assert!(names(&read(format!("charts/prunesafe/files/{file}"))).is_subset(&real), "{file}");
    }
}

#[test]
fn the_example_configuration_is_valid() {
    assert_eq!(
        run(prunesafe().args(["check", "examples", "--config=examples/config.yaml", "-o=json"])).json()["summary"]["deny"],
        1
    );
}

#[test]
fn the_chart_has_the_crates_version() {
    let version = env!("CARGO_PKG_VERSION");
    assert_contains(
        &read("charts/prunesafe/Chart.yaml"),
        &[&format!("\nversion: {version}\n"), &format!("\nappVersion: {version}\n")],
    );
}

#[test]
#[ignore = "needs a control plane and Argo CD: run scripts/test"]
fn the_tour_shows_both_loops_and_their_end() {
    let tour = run(std::process::Command::new("scripts/tour").env("PRUNESAFE", prunesafe().get_program())).succeeded();
    println!("{tour}");
    let (without, with) = tour.split_once("With prunesafe").unwrap();
    assert_eq!(["OutOfSync again", "Argo CD has deleted it"].map(|line| without.matches(line).count()), [3, 3]);
    assert!(without.contains("serviceInstanceName") && !without.contains("platform\""));
    assert_contains(
        with,
        &[
            "The sync has failed",
            "It exists in v1",
            r#""serviceInstanceNamespace":"platform""#,
            r#"{"prunesafe.dev/removed-labels":"#,
            " deny, 1 patch",
        ],
    );
}
