//! `prunesafe check`.

mod deployers;
mod fixing;
mod helm_values;
mod kubectl;
mod limits;
mod options;
mod overlays;
mod render_cache;
mod rendering;
mod repository;
mod schemas;
mod values;

use serde_json::{Value, json};

use crate::support::*;

fn check(input: impl AsRef<[u8]>, flags: &[&str]) -> Ran {
    run_with_input(prunesafe().args(["check", "-", "--crds", BINDING_CRD]).args(flags), input)
}

fn brief(report: &Ran) -> Vec<String> {
    let brief = |it: &Value| {
        format!("{}:{} {} {}", it["line"], it["column"], it["rule"].as_str().unwrap(), it["path"].as_str().unwrap())
    };
    report.report()["findings"].as_array().unwrap().iter().map(brief).collect()
}

/// Each row of the table gives a case's only finding.
pub fn assert_cases(check: fn() -> std::process::Command) {
    let report = run(check().arg("tests/cases")).report();
    let table = read("tests/cases/expected.tsv");
    let rows: Vec<Vec<_>> = table.lines().skip(1).map(|row| row.split('\t').collect()).collect();
    assert_eq!((&report["summary"]["files"], &report["summary"]["withoutSchema"]), (&rows.len().into(), &json!({})));
    for row in rows {
        let [file, rule, path, hint] = row[..] else { panic!("{row:?}") };
        let findings = run(check().arg(format!("tests/cases/{file}"))).report()["findings"].take();
        let found: Vec<_> = findings.as_array().unwrap().iter().map(|it| [&it["rule"], &it["path"]]).collect();
        assert_eq!(found, if rule == "-" { vec![] } else { vec![[rule, path]] }, "{file}");
        assert!(hint == "-" || findings[0]["hint"].as_str().unwrap().contains(hint), "{findings}");
    }
}

#[test]
fn each_case_has_its_expected_finding_and_no_other() {
    assert_cases(|| {
        let mut check = prunesafe();
        check.args(["check", "-o=json", "--crds", BINDING_CRD, "--crds=tests/fixtures/case-crds.yaml"]);
        check
    });
}

#[test]
fn each_format_holds_its_shape_and_no_value() {
    for format in ["text", "json", "sarif", "junit", "github"] {
        let report =
            run(prunesafe().args(["check", "tests/fixtures/report", "--crds", BINDING_CRD, "--output", format]));
        assert!(
            report.code == Some(2) && !report.stdout.contains("hunter2") && !report.stdout.contains('\u{1b}'),
            "{report:?}"
        );
        insta::assert_snapshot!(format, report.stdout.replace(env!("CARGO_PKG_VERSION"), "VERSION"));
    }
}

#[test]
fn exit_codes_follow_the_threshold_and_the_configuration() {
    let dir = tempfile::tempdir().unwrap();
    let lenient = write(&dir, "config.yaml", "mode: warn").display().to_string();
    let (bad, good) = (binding("v1alpha1", "b").to_string(), binding("v1", "b").to_string());
    assert_eq!(check(&good, &["--fail-on=warn"]).code, Some(0));
    assert_eq!(check(&bad, &[]).code, Some(1));
    assert_eq!(check(&bad, &["--config", &lenient]).code, Some(0));
    assert_eq!(check(&bad, &["--config", &lenient, "--fail-on=warn"]).code, Some(1));
    let missing = check(&good, &["absent.yaml"]);
    assert_eq!(missing.code, Some(2));
    assert_contains(&missing.stdout, &["absent.yaml", "No such file", "Checked 1 object"]);
}

#[test]
fn colour_is_for_those_who_want_it() {
    let coloured = |variables: &[&str]| {
        let mut command = prunesafe();
        run(command
            .args(["check", "examples/manifests", "examples/crds"])
            .envs(variables.iter().map(|name| (name, "1"))))
        .stdout
        .contains('\u{1b}')
    };
    assert_eq!(
        [coloured(&[]), coloured(&["CLICOLOR_FORCE"]), coloured(&["CLICOLOR_FORCE", "NO_COLOR"])],
        [false, true, false]
    );
}

#[test]
fn a_kind_without_a_schema_is_named_and_can_be_an_error() {
    let stranger = object("example.org/v1", "Stranger", "s", json!({})).to_string();
    assert_contains(
        &check(&stranger, &[]).succeeded(),
        &["No schema for example.org/v1 Stranger (1 object)", "1 of them with no schema: no findings."],
    );
    let required = check(&stranger, &["--require-schemas"]);
    assert_eq!(required.code, Some(2));
    assert_contains(&required.stdout, &["there is no schema for example.org/v1 Stranger"]);
}

#[test]
fn a_crd_may_come_after_its_resources_and_overrides_the_flag() {
    let wider = read(BINDING_CRD).replace("parameters: *free-form", "serviceInstanceNamespace: {type: string}");
    let input = format!(
        "{}\n---\n{}\n---\n{wider}\n---\n{}",
        binding("v1alpha1", "b"),
        widget("v2", "w", json!({})),
        read(WIDGET_CRD)
    );
    assert_eq!(brief(&check(input, &["-o=json"])), ["3:2 unknown-field apiVersion"]);
}

#[test]
fn built_in_kinds_are_checked_with_the_same_hints() {
    let deployment = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: d}\nspec:\n  replica: 2\n  template:\n    spec:\n      \
                      imagePullPolicy: Always\n      containers:\n        - {name: a, resources: {limits: {cpu: 1}}}\n";
    assert_contains(
        &check(deployment, &[]).stdout,
        &["Did you mean spec.replicas?", "The field belongs at spec.template.spec.containers[0].imagePullPolicy"],
    );
}

#[test]
fn a_file_as_people_save_it_gives_the_same_findings() {
    let clean = read("tests/cases/binding-old-version.yaml");
    let utf16 = format!("\u{feff}{}", clean.replace('\n', "\r\n")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    for saved in [
        clean.clone().into(),
        format!("\u{feff}{clean}").into(),
        clean.replace('\n', "  \r\n").into(),
        clean.trim().into(),
        utf16,
    ] {
        let saved: Vec<u8> = saved;
        assert_eq!(brief(&check(saved, &["-o=json"])), ["6:3 unknown-field spec.serviceInstanceNamespace"]);
    }
}

#[test]
fn folders_honour_ignore_files_and_skip_what_is_no_manifest() {
    let dir = tempfile::tempdir().unwrap();
    let bad = read("tests/cases/binding-old-version.yaml");
    for (name, content) in [
        (".gitignore", "build/"),
        (".prunesafeignore", "templates/"),
        ("build/a.yaml", &bad),
        ("chart/templates/a.yaml", "{{ broken"),
        (".hidden/a.yaml", &bad),
        ("notes.txt", &bad),
        ("chart/Chart.yaml", "apiVersion: v2\nname: shop"),
        ("chart/values.yaml", "replicas: 1\nkind: Deployment"),
        ("kustomization.yaml", "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization"),
        ("tsconfig.json", "{ // a comment\n\"a\": [}"),
        ("apps/shop.YML", &bad),
    ] {
        write(&dir, name, content);
    }
    let report = run(prunesafe().args(["check", "-o=json", "--crds", BINDING_CRD]).arg(dir.path())).json();
    assert!(report["findings"][0]["file"].as_str().unwrap().ends_with("apps/shop.YML"));
    assert_eq!(["files", "objects", "deny", "skipped"].map(|key| &report["summary"][key]), [5, 1, 1, 4]);
}

#[test]
fn what_would_hide_a_finding_is_an_error() {
    for (input, reason) in [
        ("{apiVersion: v1, kind: List, items: {kind: Pod}}", "is a dash missing?"),
        ("{apiVersion: v1, kind: List, items: [], items: []}", "items is given more than once"),
        ("{apiversion: v1, kind: Pod, metadata: {name: p}}", "has no apiVersion"),
        ("{apiVersion: v1, kind: Pod, metadata: {name: 'p-{{ .Values.env }}'}}", "unrendered template"),
        (&read(WIDGET_CRD).replace("storage: true", "storage: false"), "it has no version with storage: true"),
    ] {
        let report = check(input, &[]);
        assert!(report.code == Some(2) && report.stdout.contains(reason), "{report:?}");
    }
    check("", &["--crds=-"]).failed_with(&["standard input can be read only once"]);
}

#[test]
fn completions_know_the_flags() {
    for shell in ["bash", "zsh", "fish"] {
        assert_contains(&run(prunesafe().args(["completions", shell])).succeeded(), &["require-schemas"]);
    }
}

#[test]
#[ignore = "needs other programs: run scripts/test"]
fn finds_what_real_kustomize_leaves_behind() {
    let dir = tempfile::tempdir().unwrap();
    let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "importer"}});
    write(&dir, "account.yaml", account.to_string());
    write(&dir, "binding.yaml", role_binding("ClusterRoleBinding", "left", "importer", "system").to_string());
    write(&dir, "variable.yaml", role_binding("RoleBinding", "variable", "other", "$(NAMESPACE)").to_string());
    write(&dir, "kustomization.yaml", "namespace: shop\nresources: [account.yaml, binding.yaml, variable.yaml]");
    let report = check(run(tool("kustomize").arg("build").arg(dir.path())).succeeded(), &["-o=json"]).report();
    let findings: Vec<_> = report["findings"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| json!([it["name"], it["action"], it["patch"][0]["value"]]))
        .collect();
    assert_eq!(findings, [json!(["variable", "deny", null]), json!(["left", "warn", "shop"])]);
}
