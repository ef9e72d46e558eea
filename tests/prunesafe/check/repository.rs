//! `prunesafe check .` on a repository as it is.

use std::process::Command;

use serde_json::json;
use tempfile::TempDir;

use crate::support::*;

pub(super) const TYPO: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: c}\ndat: {a: b}\n";

pub(super) fn repository(files: &[(&str, &str)]) -> TempDir {
    let dir = tempfile::tempdir().unwrap();
    std::fs::create_dir(dir.path().join(".git")).unwrap();
    for (name, content) in files {
        write(&dir, name, content);
    }
    dir
}

pub(super) fn check_in(dir: &TempDir, arguments: &[&str]) -> Command {
    let mut command = prunesafe();
    command.current_dir(dir).arg("check").args(arguments);
    command
}

fn places(command: &mut Command) -> Vec<String> {
    let report = run(command.arg("-o=json")).json();
    assert_eq!(report["summary"]["errors"], json!([]));
    findings_as(&report, &["file", "namespace", "path"])
}

pub(super) fn overlays() -> TempDir {
    let web =
        merged(deployment("web", &json!({})), &json!({"metadata": {"namespace": null}, "spec": {"selector": null}}));
    let patch = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web}\nspec: {replica: 2}\n";
    let account = "{apiVersion: v1, kind: ServiceAccount, metadata: {name: op}}";
    repository(&[
        ("base/kustomization.yaml", "resources: [web.json, account.yaml, binding.json]\ncommonLabels: {app: web}"),
        ("base/web.json", &web.to_string()),
        ("base/account.yaml", account),
        ("base/binding.json", &role_binding("ClusterRoleBinding", "op", "eu-op", "prod").to_string()),
        (
            "prod/kustomization.yaml",
            "namespace: prod\nnamePrefix: eu-\nresources: [../base]\npatches: [{path: scale.yaml}]\n\
             configMapGenerator: [{name: examples, files: [example.yaml]}]",
        ),
        ("prod/scale.yaml", patch),
        ("prod/example.yaml", TYPO),
    ])
}

#[test]
fn patches_are_partial_and_a_kustomizations_namespace_and_prefix_apply() {
    let dir = overlays();
    assert_eq!(places(&mut check_in(&dir, &["."])), ["prod/scale.yaml  spec.replica"]);
    assert_eq!(places(&mut check_in(&dir, &["prod/scale.yaml"])), ["prod/scale.yaml  spec.replica"]);

    write(&dir, "more/kustomization.yaml", "resources: [../prod]\ntransformers: [transformer.yaml]");
    write(
        &dir,
        "more/transformer.yaml",
        "{apiVersion: builtin, kind: PatchTransformer, path: any.yaml, target: {kind: Deployment}}",
    );
    write(
        &dir,
        "more/any.yaml",
        "{apiVersion: apps/v1, kind: Deployment, metadata: {name: any}, spec: {paused: true}}",
    );
    assert_eq!(places(&mut check_in(&dir, &["more"])), [""; 0]);
    std::fs::remove_dir_all(dir.path().join("more")).unwrap();

    write(&dir, "base/binding.json", role_binding("ClusterRoleBinding", "op", "op", "system").to_string());
    assert_contains(&run(&mut check_in(&dir, &["."])).stdout, &["set the namespace to prod"]);
}

#[test]
fn every_check_that_is_left_to_kustomize_or_to_sops_is_counted() {
    let dir = overlays();
    write(
        &dir,
        "prod/kustomization.yaml",
        "resources: [../base]\nconfigMapGenerator: [{name: a, files: [example.yaml]}]",
    );
    write(&dir, "base/binding.json", role_binding("ClusterRoleBinding", "op", "op", "").to_string());
    let encrypted = role_binding("RoleBinding", "op", "op", "ENC[AES256_GCM,data:a,type:str]");
    write(&dir, "encrypted.json", encrypted.to_string());
    let report = run(&mut check_in(&dir, &["--exclude=scale.yaml"])).succeeded();
    for reason in ["sets the namespace or the selector", "namespace of a subject", "A generator puts", "is encrypted"] {
        assert!(report.lines().any(|line| line.contains(reason) && line.ends_with("(1 time).")), "{reason}: {report}");
    }
}

pub(super) fn chart() -> TempDir {
    let template = format!("{{{{- if true }}}}\n{{{{- /* A comment. */}}}}\n{TYPO}{{{{- end }}}}\n");
    repository(&[
        ("deploy/chart/Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0}"),
        ("deploy/chart/values.yaml", "greeting: hello"),
        ("deploy/chart/templates/settings.yaml", &template),
        ("deploy/chart/charts/db/Chart.yaml", "{apiVersion: v2, name: db, version: 1.0.0}"),
        ("deploy/chart/charts/db/templates/empty.yaml", "{{- if false }}\napiVersion: v1\n{{- end }}"),
    ])
}

#[test]
fn a_chart_that_was_not_rendered_is_mentioned_once() {
    let report = run(&mut check_in(&chart(), &["."])).succeeded();
    assert_eq!(report.matches("not render").count(), 1);
    assert_contains(&report, &["Did not render 1 chart: give --render."]);
}

#[test]
fn a_patch_relaxes_the_checks_only_for_its_own_object_and_the_report_says_so() {
    let broken =
        |name: &str| merged(deployment(name, &json!({"image": null})), &json!({"metadata": {"labels": {"app": name}}}));
    let manifests = ["front", "front-api", "back"].map(|name| broken(name).to_string()).join("\n---\n");
    for (target, unrelaxed) in [
        ("{kind: Deployment, name: front}", &["front-api", "back"][..]),
        ("{name: front-api}", &["front", "back"]),
        ("{name: 'front.*'}", &["back"]),
        ("{labelSelector: app=back}", &["front", "front-api"]),
        ("{group: batch}", &["front", "front-api", "back"]),
    ] {
        let kustomization = format!("resources: [apps.yaml]\npatches: [{{target: {target}, patch: '[]'}}]");
        let dir = repository(&[("kustomization.yaml", &kustomization), ("apps.yaml", &manifests)]);
        let report = run(&mut check_in(&dir, &["-o=json"])).report();
        assert_eq!(findings_as(&report, &["name"]), unrelaxed, "{target}");
        let skipped = report["summary"]["skippedChecks"].as_object().into_iter().flatten();
        let counts: Vec<_> =
            skipped.map(|(reason, count)| (reason.contains("patches the manifest"), count.clone())).collect();
        assert_eq!(counts, Vec::from_iter((unrelaxed.len() < 3).then(|| (true, json!(3 - unrelaxed.len())))));
    }
}

#[test]
fn a_deployers_patch_counts_in_a_large_file_and_in_utf_16() {
    let patches = json!([{"target": {"kind": "Deployment"}, "patch": "[]"}]);
    let deployer = super::rendering::flux("apps", &json!({"path": "app", "patches": patches})).to_string();
    let large = format!("{}---\n{deployer}", "# A comment.\n".repeat(100_000));
    let in_utf_16 = format!("\u{feff}{deployer}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let dir = repository(&[("app/web.yaml", &deployment("web", &json!({"image": null})).to_string())]);
    assert_eq!(places(&mut check_in(&dir, &[])).len(), 1);
    for content in [deployer.into_bytes(), large.into_bytes(), in_utf_16] {
        write(&dir, "apps.yaml", content);
        assert_eq!(places(&mut check_in(&dir, &[])), [""; 0]);
    }
}

#[test]
fn files_can_be_excluded_and_only_a_configured_namespace_is_exempt() {
    let dir = repository(&[("a/one.yaml", TYPO), ("a/vendor/two.yaml", TYPO), ("b/three.gen.yaml", TYPO)]);
    let found = |arguments: &[&str]| places(&mut check_in(&dir, arguments));
    assert_eq!(found(&[".", "--exclude=vendor/", "--exclude=*.gen.yaml", "-n=shop"]), ["a/one.yaml shop dat"]);
    assert_eq!(found(&["a/one.yaml", "b/three.gen.yaml", "--exclude=./a"]), ["b/three.gen.yaml  dat"]);
    let absolute = dir.path().join("b").display().to_string();
    let above = format!("--exclude={}", dir.path().file_name().unwrap().display());
    assert_eq!(found(&[&absolute, &above]).len(), 1);
    assert_eq!(found(&["b", "-n=kube-system"]), ["b/three.gen.yaml kube-system dat"]);
    write(&dir, "config.txt", "exemptNamespaces: [kube-system]");
    assert_eq!(found(&["b", "-n=kube-system", "--config=config.txt"]), [""; 0]);
}

#[test]
fn a_fifo_in_a_folder_and_a_cycle_of_kustomizations_do_not_hang_the_run() {
    let dir = repository(&[
        ("kustomization.yaml", "resources: [a]"),
        ("a/kustomization.yaml", "resources: [../b, typo.yaml]\npatches: [{path: pipe.yaml}]"),
        ("b/kustomization.yaml", "resources: [../a]"),
        ("a/typo.yaml", TYPO),
    ]);
    run(Command::new("mkfifo").arg("a/pipe.yaml").current_dir(&dir)).succeeded();
    for path in [".", "a"] {
        assert_eq!(places(&mut check_in(&dir, &[path])), ["a/typo.yaml  dat"]);
    }
    assert_contains(
        &run(&mut check_in(&dir, &[".", "--fix"])).stdout,
        &["has a cycle", "Skipped fixes in a/typo.yaml"],
    );
    let rendered = format!("# Source: shop/templates/a.yaml\n{TYPO}");
    assert_contains(&run_with_input(&mut check_in(&dir, &["-"]), rendered).stdout, &["shop/templates/a.yaml"]);

    let large = write(&dir, "a/.gitignore", "#".repeat((1 << 20) + 1));
    let ran = run(&mut check_in(&dir, &["."]));
    assert_eq!(ran.code, Some(2), "{ran:?}");
    assert_contains(&ran.stdout, &["a/.gitignore", "it is larger than 1 MiB"]);
    std::fs::remove_file(large).unwrap();
    for name in ["b/.prunesafeignore", "a/.ignore", ".gitignore"] {
        run(Command::new("mkfifo").arg(name).current_dir(&dir)).succeeded();
        let ran = run(&mut check_in(&dir, &["."]));
        assert_eq!(ran.code, Some(2), "{ran:?}");
        assert_contains(&ran.stdout, &[name, "it is not a regular file"]);
    }
}

#[test]
fn ignore_files_count_as_in_git_and_ours_has_the_last_word() {
    let names = ["a/kept", "a/b/kept", "a/b/gone", "a/built/one", "a/forced", "a/local", "a/.hidden", "a/.shown"];
    let dir = repository(&[
        (".gitignore", "kept.yaml\n/a/b/gone.yaml\nbuilt/\n!.shown.yaml"),
        (".git/info/exclude", "local.yaml"),
        ("a/.gitignore", "\u{feff}!/kept.yaml\r\nforced.yaml"),
    ]);
    git(dir.path(), &["init"]);
    write(&dir, ".prunesafeignore", "!forced.yaml");
    for name in names {
        write(&dir, &format!("{name}.yaml"), TYPO);
    }
    for path in [".", "a"] {
        assert_eq!(
            places(&mut check_in(&dir, &[path])),
            ["a/.shown.yaml  dat", "a/forced.yaml  dat", "a/kept.yaml  dat"]
        );
    }
    // As PowerShell's `>` saves it.
    let utf16: Vec<_> = "\u{feff}!forced.yaml".encode_utf16().flat_map(u16::to_le_bytes).collect();
    write(&dir, ".prunesafeignore", utf16);
    for path in [".", "a"] {
        let ran = run(&mut check_in(&dir, &[path]));
        assert_eq!(ran.code, Some(2), "{ran:?}");
        assert_contains(&ran.stdout, &[".prunesafeignore", "it is not saved as UTF-8"]);
    }
}

fn git(folder: &std::path::Path, arguments: &[&str]) {
    let mut git = Command::new("git");
    git.env_remove("GIT_DIR").env_remove("GIT_INDEX_FILE").env_remove("GIT_WORK_TREE");
    run(git.args(arguments).current_dir(folder)).succeeded();
}

#[test]
fn no_gitignore_hides_a_tracked_file_and_none_counts_above_the_root() {
    let home = tempfile::tempdir().unwrap();
    write(&home, ".gitignore", "*");
    let root = home.path().join("shop");
    write(&root, ".gitignore", "built/");
    write(&root, ".prunesafeignore", "vendored.yaml");
    for name in ["new", "built/tracked", "built/untracked", "built/vendored"] {
        write(&root, &format!("{name}.yaml"), TYPO);
    }
    git(&root, &["init"]);
    git(&root, &["add", "--force", "built/tracked.yaml", "built/vendored.yaml"]);
    assert_eq!(places(&mut check_in(&home, &["shop"])), ["shop/built/tracked.yaml  dat", "shop/new.yaml  dat"]);
    assert_eq!(places(check_in(&home, &["shop"]).env("PATH", "")).len(), 3);
}

#[test]
fn a_kustomization_or_a_chart_that_cannot_be_read_is_an_error() {
    let large = format!("name: a\n#{}", "x".repeat(1 << 20));
    for name in ["kustomization.yaml", "Kustomization", "Chart.yaml"] {
        for (content, reason) in [
            (Some(&*large), "the file is larger than 1 MiB"),
            (Some("apiVersion: v2\nresources: [a"), "line 2"),
            (Some("- a"), "it is not a map of settings"),
            (None, "it is not a regular file"),
        ] {
            let dir = repository(&[("app/templates/a.yaml", ""), ("app/a.yaml", TYPO)]);
            match content {
                Some(content) => _ = write(&dir, &format!("app/{name}"), content),
                None => _ = run(Command::new("mkfifo").arg(dir.path().join("app").join(name))).succeeded(),
            }
            for arguments in [&["."][..], &[".", "--render"], &["app/a.yaml", "app/templates/a.yaml"]] {
                let ran = run(&mut check_in(&dir, arguments));
                assert_contains(
                    &ran.stdout,
                    &[&format!("app/{name}"), &format!("cannot read this: {reason}"), "1 input error"],
                );
                assert_eq!(ran.code, Some(2));
            }
            assert_eq!(run(&mut check_in(&dir, &[".", "--exclude", name])).code, Some(1));
        }
    }
}

#[test]
fn a_column_far_into_one_line_counts_characters() {
    let line = widget("v1", "w", json!({"size": "é".repeat(3000), "zzz": 1})).to_string();
    let report = run_with_input(prunesafe().args(["check", "-", "-o=json", "--crds", WIDGET_CRD]), &line).json();
    assert_eq!(report["findings"][0]["column"], line.split("\"zzz").next().unwrap().chars().count() + 1);
}

#[test]
fn what_a_flux_kustomization_supplies_is_not_missed_in_its_files() {
    let web = merged(deployment("web", &json!({"image": null})), &json!({"metadata": {"namespace": "TO_BE_SET"}}));
    let dir = repository(&[
        ("app/web.yaml", &web.to_string()),
        ("app/ns.yaml", "{apiVersion: v1, kind: Namespace, metadata: {name: _}}"),
    ]);
    assert_eq!(places(&mut check_in(&dir, &[])).len(), 3);
    let spec =
        json!({"path": "./app", "targetNamespace": "shop", "patches": [{"target": {"name": "web"}, "patch": "[]"}]});
    write(&dir, "flux.json", object("kustomize.toolkit.fluxcd.io/v1", "Kustomization", "app", spec).to_string());
    assert_eq!(places(&mut check_in(&dir, &[])), [""; 0]);
}
