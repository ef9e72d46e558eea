//! Keeps the manual in step with the code.

use serde_json::{Value, json};

use crate::differential::as_kubectl_reads;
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
    // They have no series until there is a cluster.
    real.extend(["prunesafe_cluster_errors_total", "prunesafe_scan_findings"].map(String::from));
    assert_eq!(names(&read("docs/metrics.md")), real);
    for file in ["alerts.yaml", "dashboard.json"] {
        assert!(names(&read(format!("charts/prunesafe/files/{file}"))).is_subset(&real), "{file}");
    }
}

#[test]
fn the_example_configuration_is_valid() {
    assert_eq!(
        run(prunesafe().args([
            "check",
            "examples/manifests",
            "examples/crds",
            "--config=examples/config.yaml",
            "-o=json"
        ]))
        .report()["summary"]["deny"],
        1
    );
}

#[test]
fn the_chart_and_the_manual_have_the_crates_version() {
    let version = env!("CARGO_PKG_VERSION");
    assert_contains(&read("docs/guides/ci.md"), &[&format!("rev: v{version}\n"), &format!("/prunesafe@v{version}\n")]);
    assert_contains(&read("docs/guides/first-install.md"), &[&format!("prunesafe:{version} ")]);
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
            "Warned: ServiceBinding \"vault-binding\"",
            "fail: unknown-field in vault-binding",
            "The Application has no Event of prunesafe left, and the report no dropped field.",
            "The sync has failed",
            "The field exists in v1",
            r#""serviceInstanceNamespace":"platform""#,
            r#"{"prunesafe.dev/removed-labels":"#,
            " deny, 1 patch",
        ],
    );
}

#[test]
fn the_readmes_picture_is_the_real_output() {
    let command = "check examples/manifests --crds examples/crds";
    let output = run(prunesafe().args(command.split(' ')).env("CLICOLOR_FORCE", "1")).stdout;
    let picture = anstyle_svg::Term::new().render_svg(&format!("$ prunesafe {command}\n{output}"));
    if updates_docs() {
        std::fs::write("docs/check.svg", &picture).unwrap();
    }
    assert!(read("docs/check.svg") == picture, "docs/check.svg is out of date: run scripts/update-docs");
}

#[test]
fn explain_prints_one_part_of_the_manual() {
    let explain = |topics: &[&str]| run(prunesafe().arg("explain").args(topics).current_dir("/"));
    let rule = explain(&["reserved-label"]).succeeded();
    assert!(rule.starts_with("## The rule reserved-label\n") && !rule.contains("version-loss"), "{rule}");
    assert_contains(&explain(&["immutable-field"]).succeeded(), &["## The cause immutable-field", "Remedy"]);
    assert_contains(
        &explain(&["unknown-field"]).succeeded(),
        &["## The rule unknown-field", "## The cause unknown-field"],
    );
    assert_contains(
        &explain(&["quota", "docs/rules.md#duplicate-key"]).succeeded(),
        &["ResourceQuota", "repeated key"],
    );
    let section = explain(&["../operations.md#while-no-replica-answers"]).succeeded();
    assert!(section.contains("### A replica that hangs") && !section.contains("## Other failures"), "{section}");

    let contents = explain(&[]).succeeded();
    let topics: Vec<_> = contents.lines().filter_map(|line| line.strip_prefix("  ")?.split(' ').next()).collect();
    assert!(topics.contains(&"out-of-sync") && topics.contains(&"outage.md"), "{contents}");
    explain(&topics).succeeded();

    explain(&["unknown-feild"]).failed_with(&["no rule, cause or page named", "Did you mean unknown-field?"]);
    explain(&["crds.md#nothing"]).failed_with(&["the page crds.md has no section nothing"]);
}

/// A rule's example in `docs/rules.md`.
struct Example {
    rule: String,
    mistaken: String,
    fixed: String,
    message: String,
}

fn examples() -> Vec<Example> {
    let page = read("docs/rules.md");
    let example = |section: &str| {
        let block =
            |language: &str| section.split(&format!("```{language}\n")).nth(1).unwrap().split("\n```").next().unwrap();
        let without = |sign| {
            block("diff").lines().filter(|line| !line.starts_with(sign)).map(|line| &line[1..]).collect::<Vec<_>>()
        };
        let rule = section.lines().next().unwrap().into();
        Example {
            rule,
            mistaken: without('+').join("\n"),
            fixed: without('-').join("\n"),
            message: block("text").into(),
        }
    };
    page.split("\n## ").skip(1).filter(|section| section.contains("```diff")).map(example).collect()
}

/// The rule and the words of each finding in a report or an audit record.
fn as_shown(report: &Value) -> Vec<(String, String)> {
    let shown = |finding: &Value| {
        let [rule, kind, name, message, hint] =
            ["rule", "kind", "name", "message", "hint"].map(|key| finding[key].as_str().unwrap());
        (rule.to_owned(), format!("{kind} \"{name}\": {message}\n{hint}"))
    };
    report["findings"].as_array().unwrap().iter().map(shown).collect()
}

const NEED_A_CLUSTER: [&str; 4] = ["reserved-label", "version-loss", "crd-drops-field", "cleared-field"];

#[test]
fn each_rules_example_gets_its_message_and_its_fix_passes() {
    let check = |manifest| {
        as_shown(&run_with_input(prunesafe().args(["check", "-", "-o=json", "--crds", BINDING_CRD]), manifest).report())
    };
    assert_contains(&read("README.md"), &[&examples()[0].message]);
    for Example { rule, mistaken, fixed, message } in
        examples().into_iter().filter(|it| !NEED_A_CLUSTER.contains(&&*it.rule))
    {
        assert_eq!(check(mistaken), [(rule, message)]);
        assert_eq!(check(fixed), []);
    }
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn so_do_the_examples_that_need_a_cluster() {
    let cluster = Cluster::with_flags(&[BINDING_CRD], &["--feature-gates=MaxUnavailableStatefulSet=false"]);
    cluster.create(&binding("v1", "stored-binding")).accepted();
    let mut server = Server::beside(&cluster, "");
    let mut expected = Vec::new();
    for Example { rule, mistaken, fixed, message } in
        examples().into_iter().filter(|it| NEED_A_CLUSTER.contains(&&*it.rule))
    {
        let [mistaken, fixed] = [mistaken, fixed]
            .map(|text| as_kubectl_reads(&cluster, &write(&cluster.dir, "example.yaml", text)).remove(0));
        if rule == "crd-drops-field" {
            cluster.create(&fixed).accepted();
            cluster.wait_for_crds();
            cluster.create(&object("example.com/v1", "Gadget", "lamp", json!({"region": "eu"}))).accepted();
        }
        let try_out = |manifest: &Value| match &*rule {
            "version-loss" | "crd-drops-field" => cluster.patch(manifest, "?dryRun=All", manifest),
            "reserved-label" => cluster.send(
                OPERATOR,
                "POST",
                &format!("{}?dryRun=All", Cluster::collection_of(manifest)),
                manifest.to_string(),
            ),
            _ => cluster.dry_run(&applied(manifest.clone())),
        };
        try_out(&mistaken).accepted();
        try_out(&fixed).untouched();
        expected.push((rule, message));
    }
    assert_eq!(server.final_audit().iter().flat_map(as_shown).collect::<Vec<_>>(), expected);
}
