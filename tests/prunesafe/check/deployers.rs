//! `--render` makes what Argo CD and Flux would make, and says what it could not.

use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::rendering::{flux, places, render};
use super::repository::{TYPO, check_in, repository};
use crate::support::*;

pub(super) fn application(name: &str, source: &Value) -> Value {
    let source = merged(json!({"repoURL": "https://git.invalid/shop/fleet"}), source);
    object("argoproj.io/v1alpha1", "Application", name, json!({"destination": {"namespace": "shop"}, "source": source}))
}

pub(super) fn helm_release(name: &str, spec: Value) -> Value {
    object("helm.toolkit.fluxcd.io/v2", "HelmRelease", name, spec)
}

fn names(dir: &TempDir, flags: &[&str]) -> Vec<String> {
    let mut names = findings_as(&render(dir, &[flags, &["-o=json"]].concat()).report(), &["name"]);
    names.sort();
    names
}

#[test]
#[ignore = "needs other programs: run scripts/test"]
fn each_small_repository_gets_its_finding_or_none() {
    for row in read("tests/renders/expected.tsv").lines().skip(1) {
        let [case, action, rule, place, word] = row.split('\t').collect::<Vec<_>>()[..] else { panic!("{row}") };
        let dir = repository(&[]);
        run(std::process::Command::new("cp").arg("-R").arg(format!("tests/renders/{case}/.")).arg(dir.path()))
            .succeeded();
        let report = render(&dir, &["-o=json"]).report();
        let findings = report["findings"].as_array().unwrap();
        let is_expected = |it: &Value| {
            let words = format!("{} {}", it["message"], it["hint"]);
            (action == "any" || it["action"] == action)
                && it["rule"] == rule
                && format!("{}:{}:", it["file"].as_str().unwrap(), it["line"]).starts_with(&format!("{place}:"))
                && (word == "-" || words.contains(word))
        };
        let holds = match action {
            "-" => findings.is_empty(),
            "no-denial" => report["summary"]["deny"] == 0,
            _ => findings.len() == 1 && is_expected(&findings[0]),
        };
        assert!(holds, "{case}: {report:#}");
    }
}

/// Packs the chart `web`. Its one manifest has a mistake, and a name that shows the release and the chart's version.
fn pack(folder: &Path, version: &str) -> PathBuf {
    let source = tempfile::tempdir().unwrap();
    write(&source, "Chart.yaml", format!("{{apiVersion: v2, name: web, version: {version}}}"));
    write(&source, "templates/c.yaml", TYPO.replace("{name: c}", "{name: '{{ .Release.Name }}-{{ .Chart.Version }}'}"));
    write(&source, "values.yaml", "{}");
    write(&source, "crds/widgets.yaml", read(WIDGET_CRD));
    run(tool("helm3").arg("package").arg(source.path()).arg("--destination").arg(folder)).succeeded();
    folder.join(format!("web-{version}.tgz"))
}

/// A repository that needs the chart in each way, from this Helm repository.
fn needing_chart(url: &str) -> TempDir {
    let source = json!({"chart": "web", "version": "1.x", "sourceRef": {"kind": "HelmRepository", "name": "shop"}});
    let dependency = json!({"name": "web", "version": ">=1.0.0, <1.2.0", "repository": url});
    let inflated =
        json!({"helmCharts": [{"name": "web", "version": "1.0.0", "repo": url, "releaseName": "kustomized"}]});
    repository(&[
        (
            "argo.yaml",
            &application("argo", &json!({"repoURL": url, "chart": "web", "targetRevision": "2.0.0"})).to_string(),
        ),
        ("flux.yaml", &helm_release("flux", json!({"chart": {"spec": source}})).to_string()),
        (
            "source.yaml",
            &object("source.toolkit.fluxcd.io/v1", "HelmRepository", "shop", json!({"url": url})).to_string(),
        ),
        (
            "outer/Chart.yaml",
            &json!({"apiVersion": "v2", "name": "outer", "version": "1.0.0", "dependencies": [dependency]}).to_string(),
        ),
        ("base/kustomization.yaml", &inflated.to_string()),
        ("live/kustomization.yaml", "resources: [../base]"),
        ("widget.yaml", &widget("v1", "w", json!({"sizee": "s"})).to_string()),
    ])
}

const RENDERED: [&str; 5] = ["argo-2.0.0", "flux-1.2.0", "kustomized-1.0.0", "release-name-1.0.0", "w"];

fn listing(dir: &TempDir) -> String {
    run(std::process::Command::new("find").arg(".").current_dir(dir)).succeeded()
}

#[test]
#[ignore = "needs other programs: run scripts/test"]
fn charts_come_from_a_folder_and_each_that_is_missing_is_named() {
    let (dir, charts) = (needing_chart("https://charts.invalid"), tempfile::tempdir().unwrap());
    assert_contains(
        &render(&dir, &[]).succeeded(),
        &[
            "HelmRelease \"flux\" in flux.yaml was not rendered, because it needs the chart web 1.x: give --fetch, or give the chart's folder with --charts",
            "Application \"argo\" in argo.yaml was not",
            "Chart \"outer\" in outer/Chart.yaml was not",
            "The kustomization in live/kustomization.yaml was not",
            "Rendered 0 of 4 sources.",
        ],
    );
    assert_eq!(render(&dir, &["--require-rendering"]).code, Some(2));

    for version in ["1.0.0", "1.2.0", "2.0.0"] {
        pack(charts.path(), version);
    }
    let before = listing(&dir);
    assert_eq!(names(&dir, &["--require-rendering", "--charts", charts.path().to_str().unwrap()]), RENDERED);
    assert_eq!(listing(&dir), before);
    let report = render(&dir, &["--charts", charts.path().to_str().unwrap()]).stdout;
    assert_contains(&report, &["The field comes from web/templates/c.yaml, which is not in this repository."]);
}

/// Serves the folder's files to whoever logs in.
fn serve(folder: PathBuf) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut connection in listener.incoming().flatten() {
            let Some(request) = PlainRequest::read(&connection) else { continue };
            let file = std::fs::read(folder.join(&request.path[1..])).ok().filter(|_| request.has_login);
            let (status, body) = file.map_or((401, Vec::new()), |body| (200, body));
            let head = format!("HTTP/1.1 {status} -\r\ncontent-length: {}\r\nconnection: close\r\n\r\n", body.len());
            _ = std::io::Write::write_all(&mut connection, &[head.as_bytes(), &body].concat());
        }
    });
    url
}

#[test]
#[ignore = "needs other programs: run scripts/test"]
fn helm_pulls_charts_with_the_users_login_and_a_pinned_one_only_once() {
    let (home, charts) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let at_home = |mut command: std::process::Command| {
        command.env("HOME", home.path()).env("XDG_CACHE_HOME", home.path()).env("XDG_CONFIG_HOME", home.path());
        command
    };
    let archives = ["1.0.0", "1.2.0", "2.0.0"].map(|version| pack(charts.path(), version));
    run(tool("helm3").args(["repo", "index"]).arg(charts.path())).succeeded();
    let url = serve(charts.path().into());
    let dir = needing_chart(&url);
    let fetch = |paths: &[&str]| with_tools(at_home(check_in(&dir, &[paths, &["--fetch", "-o=json"]].concat())));
    let refused = fetch(&["argo.yaml"]);
    assert!(refused.code == Some(2) && refused.stdout.contains("helm could not pull a chart"), "{refused:?}");

    run(at_home(tool("helm3")).args(["repo", "add", "shop", &url, "--username=a", "--password=b"])).succeeded();
    let address = format!("127.0.0.1:{}", free_port());
    let mut registry =
        Process::start(tool("crane").args(["registry", "serve", "--address", &address]), &home.path().join("log"));
    registry.wait_until("the registry listens", || TcpStream::connect(&address).is_ok());
    for archive in &archives {
        run(at_home(tool("helm3")).arg("push").arg(archive).args([&format!("oci://{address}/shop"), "--plain-http"]))
            .succeeded();
    }
    let source = json!({"url": format!("oci://{address}/shop/web"), "insecure": true, "ref": {"semver": "<2.0.0"}});
    let release = helm_release("oci", json!({"chartRef": {"kind": "OCIRepository", "name": "web"}}));
    write(
        &dir,
        "oci.yaml",
        format!("{release}\n---\n{}", object("source.toolkit.fluxcd.io/v1", "OCIRepository", "web", source)),
    );
    let (before, mut found) = (listing(&dir), findings_as(&fetch(&[]).report(), &["name"]));
    found.sort_by_key(|name| (name.starts_with("oci"), name.clone()));
    assert_eq!(found, [&RENDERED[..], &["oci-1.2.0"]].concat());
    assert_eq!(listing(&dir), before);

    std::fs::remove_file(&archives[2]).unwrap();
    assert_eq!(findings_as(&fetch(&["argo.yaml"]).report(), &["name"]), ["argo-2.0.0"]);
}

#[test]
#[ignore = "needs other programs: run scripts/test"]
fn an_applications_kustomize_settings_are_applied() {
    let web = merged(deployment("web", &json!({"image": "web"})), &json!({"spec": {"selector": null}})).to_string();
    let dir = repository(&[
        ("app/kustomization.yaml", "resources: [web.json, c.yaml]"),
        ("app/web.json", &web),
        ("app/c.yaml", TYPO),
    ]);
    assert_eq!(names(&dir, &[]), ["c", "web"]);
    let settings = json!({"namePrefix": "eu-", "commonLabels": {"app": "web"}, "images": ["web=registry:5000/web:2"], "replicas": [{"name": "web", "count": "2"}]});
    write(&dir, "app.yaml", application("shop", &json!({"path": "app", "kustomize": settings})).to_string());
    assert_eq!(names(&dir, &[]), ["eu-c"]);
}

#[test]
#[ignore = "needs other programs: run scripts/test"]
fn an_application_without_settings_is_built_beside_a_deployer_that_patches_the_same_folder() {
    let patches = json!([{"target": {"kind": "ConfigMap"}, "patch": r#"[{"op": "remove", "path": "/dat"}]"#}]);
    let of_argo_cd = application("patching", &json!({"path": "app", "kustomize": {"patches": patches}}));
    let of_flux = flux("patching", &json!({"path": "app", "patches": patches}));
    // The files' names decide which deployer is rendered first.
    for (file, patching) in [("a.yaml", &of_argo_cd), ("z.yaml", &of_argo_cd), ("a.yaml", &of_flux)] {
        let dir = repository(&[("app/kustomization.yaml", "resources: [c.yaml]"), ("app/c.yaml", TYPO)]);
        write(&dir, file, patching.to_string());
        assert_eq!(names(&dir, &[]), [""; 0]);
        write(&dir, "b.yaml", application("plain", &json!({"path": "app"})).to_string());
        assert_eq!(names(&dir, &[]), ["c"], "{file}: {patching}");
    }
}

#[test]
#[ignore = "needs other programs: run scripts/test"]
fn an_application_set_makes_its_applications_from_the_repository() {
    let dir = repository(&[
        ("chart/Chart.yaml", "{apiVersion: v2, name: web, version: 1.0.0}"),
        ("chart/templates/c.yaml", &TYPO.replace("{name: c}", "{name: '{{ .Release.Name }}'}")),
        ("zones/North_1/zone.json", r#"{"zone": {"size": "big"}}"#),
        ("zones/south/zone.json", r#"{"zone": {"size": "small"}}"#),
    ]);
    let list = json!({"list": {"elements": [{"tier": "a", "size": "s"}, {"tier": "b", "size": "s"}]}});
    let folders = json!({"git": {"directories": [{"path": "zones/*"}, {"path": "zones/south", "exclude": true}]}});
    let files = json!({"git": {"files": [{"path": "zones/**/zone.json"}]}});
    let larger = json!({"list": {"elements": [{"tier": "b", "size": "l"}]}});
    for (is_go, generator, name, expected) in [
        (
            false,
            json!({"matrix": {"generators": [folders, list]}}),
            "{{path.basenameNormalized}}-{{ tier }}",
            ["north-1-a", "north-1-b"],
        ),
        (false, files.clone(), "{{path[0]}}-{{zone.size}}", ["zones-big", "zones-small"]),
        (true, files, "{{ index .path.segments 0 }}-{{ .zone.size | trunc 2 }}", ["zones-bi", "zones-sm"]),
        (
            true,
            json!({"merge": {"mergeKeys": ["tier"], "generators": [list, larger]}}),
            "{{ .tier }}-{{ .size }}",
            ["a-s", "b-l"],
        ),
    ] {
        let spec = json!({"goTemplate": is_go, "generators": [generator, {"clusters": {}}], "template": application(name, &json!({"path": "chart"}))});
        write(&dir, "set.yaml", object("argoproj.io/v1alpha1", "ApplicationSet", "all", spec).to_string());
        assert_eq!(names(&dir, &[]), expected);
    }
    assert_contains(
        &render(&dir, &[]).stdout,
        &["its clusters generator needs data from outside the repository", "Rendered 2 of 3 sources."],
    );
}

#[test]
#[ignore = "needs other programs: run scripts/test"]
fn a_name_that_does_not_exist_is_denied_only_if_it_cannot_be_elsewhere() {
    let dir = repository(&[
        (".git/config", "[remote \"origin\"]\n\turl = git@git.invalid:shop/fleet.git\n"),
        ("chart/Chart.yaml", "{apiVersion: v2, name: web, version: 1.0.0}"),
        ("chart/values-prod.yaml", "{}"),
        ("base/ks.yaml", &flux("infrastructure", &json!({"path": "./base"})).to_string()),
    ]);
    let after = |name: &str| flux("apps", &json!({"path": "./base", "dependsOn": [{"name": name}]}));
    let with_option = |option: &str| {
        merged(application("a", &json!({"path": "base"})), &json!({"spec": {"syncPolicy": {"syncOptions": [option]}}}))
    };
    for (deployer, expected) in [
        (application("a", &json!({"path": "gone"})), "deny Correct the name, or add the missing file or object."),
        (application("a", &json!({"path": "gone", "targetRevision": "v1"})), ""),
        (application("a", &json!({"path": "charts", "repoURL": "https://git.invalid/shop/other"})), ""),
        (
            application("a", &json!({"path": "chart", "helm": {"valueFiles": ["values-prod.yml"]}})),
            "deny Did you mean values-prod.yaml?",
        ),
        (
            application(
                "a",
                &json!({"path": "chart", "helm": {"valueFiles": ["a.yaml"], "ignoreMissingValueFiles": true}}),
            ),
            "",
        ),
        (
            object(
                "argoproj.io/v1alpha1",
                "ApplicationSet",
                "a",
                json!({"generators": [{"git": {"directories": [{"path": "chrat/*"}]}}]}),
            ),
            "deny Did you mean chart/*?",
        ),
        (after("infrastructure"), ""),
        (after("infrastucture"), "deny Did you mean infrastructure?"),
        (after("another-teams"), "warn Correct the name, or add the missing file or object."),
        (with_option("CreateNamespace=true"), ""),
        (with_option("CreateNamespaces=true"), "deny Did you mean CreateNamespace=true?"),
        (with_option("Prune=False"), "deny Did you mean Prune=false?"),
    ] {
        write(&dir, "deployer.yaml", deployer.to_string());
        let report = render(&dir, &["deployer.yaml", "-o=json"]).report();
        assert_eq!(findings_as(&report, &["action", "hint"]).concat(), expected, "{deployer}");
    }
}

#[test]
#[ignore = "needs other programs: run scripts/test"]
fn the_patch_in_the_hint_for_a_replaced_list_works() {
    let dir = repository(&[]);
    run(std::process::Command::new("cp").args(["-R", "tests/renders/patch-replaces-list/."]).arg(dir.path()))
        .succeeded();
    let [words] = findings_as(&render(&dir, &["-o=json"]).report(), &["message", "hint"]).try_into().unwrap();
    assert_contains(&read("docs/rules.md").replace('\n', " "), &[&words]);
    let steps = words.split_once("write it as ").unwrap().1.split_once("]. ").unwrap().0;
    write(&dir, "prod/memory.yaml", steps.replace("...", r#"{"requests": {"memory": "256Mi"}}"#) + "]");
    write(
        &dir,
        "prod/kustomization.yaml",
        "resources: [../base]\npatches: [{path: memory.yaml, target: {kind: Rollout, name: pantry}}]",
    );
    assert_eq!(places(&dir, &[]), [""; 0]);
    assert_contains(
        &run(tool("kustomize").args(["build", "prod"]).current_dir(&dir)).succeeded(),
        &["image: pantry:1", "memory: 256Mi"],
    );
}

#[test]
#[ignore = "needs other programs: run scripts/test"]
fn common_metadata_counts_and_a_harmless_repeat_fails_only_under_flux() {
    let token = "apiVersion: v1\nkind: Secret\nmetadata:\n  name: t\n  labels: {a: b, a: b}\ntype: kubernetes.io/service-account-token\n";
    let dir = repository(&[
        ("chart/Chart.yaml", "{apiVersion: v2, name: web, version: 1.0.0}"),
        ("chart/templates/t.yaml", token),
    ]);
    let rules = |deployer: Value| {
        write(&dir, "deployer.yaml", deployer.to_string());
        findings_as(&render(&dir, &["-o=json"]).report(), &["rule", "action"])
    };
    let hydrated = json!({"spec": {"source": null, "sourceHydrator": {"drySource": {"path": "chart"}}}});
    assert_eq!(rules(merged(application("a", &json!({})), &hydrated)), ["invalid-value deny"]);
    let chart = json!({"spec": {"chart": "chart", "sourceRef": {"kind": "GitRepository", "name": "flux-system"}}});
    let common = json!({"annotations": {"kubernetes.io/service-account.name": "a"}});
    assert_eq!(rules(helm_release("a", json!({"chart": chart, "commonMetadata": common}))), ["duplicate-key deny"]);
}

#[test]
fn a_baseline_covers_its_findings_in_their_own_files() {
    let dir = repository(&[("old.yaml", TYPO)]);
    write(&dir, ".baseline.json", run(&mut check_in(&dir, &["-o=json"])).stdout);
    write(&dir, "old.yaml", format!("# moved down\n{TYPO}"));
    let check = || run(&mut check_in(&dir, &["--baseline=.baseline.json"]));
    assert_contains(&check().succeeded(), &["Already in the baseline: 1 finding. Only new findings can fail the run."]);
    write(&dir, "new.yaml", TYPO);
    let ran = check();
    assert!(ran.code == Some(1) && ran.stdout.contains("new.yaml") && !ran.stdout.contains("old.yaml"), "{ran:?}");
}

#[test]
#[ignore = "needs other programs: run scripts/test"]
fn a_generated_artifact_is_followed_if_it_keeps_the_layout() {
    let owner = flux(
        "apps",
        &json!({"path": "./live", "namePrefix": "eu-", "sourceRef": {"kind": "ExternalArtifact", "name": "apps"}}),
    );
    let dir = repository(&[("flux.yaml", &owner.to_string()), ("apps/live/c.yaml", TYPO)]);
    for (from, name) in [("@all/apps/live/**", "eu-c"), ("@all/apps/other/**", "c")] {
        let spec = json!({"sources": [{"alias": "all", "kind": "GitRepository", "name": "flux-system"}],
                          "artifacts": [{"name": "apps", "copy": [{"from": from, "to": "@artifact/live/"}]}]});
        write(
            &dir,
            "cut.yaml",
            object("source.extensions.fluxcd.io/v1beta1", "ArtifactGenerator", "all", spec).to_string(),
        );
        assert_eq!(names(&dir, &[]), [name]);
    }
}

#[test]
#[ignore = "needs other programs: run scripts/test"]
fn a_packed_chart_in_git_is_rendered_and_a_chart_home_is_never_written_to() {
    let chart = json!({"spec": {"chart": "./packed/web-1.0.0.tgz", "sourceRef": {"kind": "GitRepository", "name": "flux-system"}}});
    let inflated = json!({"helmGlobals": {"chartHome": "../absent/../packed"},
                          "helmCharts": [{"name": "web", "version": "1.0.0", "repo": "https://charts.invalid", "releaseName": "built"}]});
    let release = helm_release("flux", json!({"chart": chart}));
    let dir = repository(&[("flux.yaml", &release.to_string()), ("live/kustomization.yaml", &inflated.to_string())]);
    pack(&dir.path().join("packed"), "1.0.0");
    let before = listing(&dir);
    assert_eq!(names(&dir, &["--charts=packed"]), ["built-1.0.0", "flux-1.0.0"]);
    assert_eq!(listing(&dir), before);
}

#[test]
#[ignore = "needs other programs: run scripts/test"]
fn values_from_are_merged_in_fluxs_order() {
    let shown = r#"{name: '{{ .Values.a.b }}-{{ .Values.top }}-{{ index .Values.a "c.d" | default "" | len }}'}"#;
    let data = json!({"file": "{a: {b: file}, top: file}", "one": "one", "odd": r"{x,y}\"});
    let dir = repository(&[
        ("chart/Chart.yaml", "{apiVersion: v2, name: web, version: 1.0.0}"),
        ("chart/values.yaml", "{a: {b: own}, top: own}"),
        ("chart/templates/c.yaml", &TYPO.replace("{name: c}", shown)),
        ("values.json", &core("ConfigMap", "v", &json!({"data": data})).to_string()),
    ]);
    let file = json!({"kind": "ConfigMap", "name": "v", "valuesKey": "file"});
    let one = |path: &str| json!({"kind": "ConfigMap", "name": "v", "valuesKey": "one", "targetPath": path});
    let literal = merged(one(r"a.c\.d"), &json!({"valuesKey": "odd", "literal": true}));
    let inline = json!({"a": {"b": "inline"}, "top": "inline"});
    for (references, values, expected) in [
        (json!([file, one("a.b")]), json!({}), "one-file-0"),
        (json!([one("a.b"), file]), json!({}), "file-file-0"),
        (json!([one("a.b")]), inline.clone(), "one-inline-0"),
        (json!([one("top")]), inline.clone(), "inline-inline-0"),
        (json!([file, one("a.b")]), inline, "inline-inline-0"),
        (json!([literal]), json!({}), "own-own-6"),
    ] {
        let chart = json!({"spec": {"chart": "chart", "sourceRef": {"kind": "GitRepository", "name": "flux-system"}}});
        let release = helm_release("a", json!({"chart": chart, "valuesFrom": references, "values": values}));
        write(&dir, "release.yaml", release.to_string());
        assert_eq!(names(&dir, &[]), [expected], "{release}");
    }
}

#[test]
#[ignore = "needs other programs: run scripts/test"]
fn progress_is_shown_only_on_a_terminal() {
    let (dir, charts) = (needing_chart("https://charts.invalid"), tempfile::tempdir().unwrap());
    pack(charts.path(), "2.0.0");
    let flags = ["argo.yaml", "--charts", charts.path().to_str().unwrap()];
    assert_eq!(render(&dir, &flags).stderr, "");
    let mut terminal = std::process::Command::new("script");
    let line = format!("PATH=$TOOLS $PRUNESAFE check --render {}", flags.join(" "));
    terminal.args(["--quiet", "--command", &line, "/dev/null"]).current_dir(&dir).env("TERM", "xterm");
    terminal.env("TOOLS", path_with_tools()).env("PRUNESAFE", prunesafe().get_program());
    assert_contains(&run(&mut terminal).stdout, &["rendering Application \"argo\""]);
}
