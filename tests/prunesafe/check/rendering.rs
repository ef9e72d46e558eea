//! `--render`, with the real Helm and kustomize.

use serde_json::{Value, json};
use tempfile::TempDir;

use super::repository::{TYPO, chart, check_in, overlays, repository};
use crate::support::*;

pub(super) fn render(dir: &TempDir, flags: &[&str]) -> Ran {
    with_tools(check_in(dir, flags))
}

/// Each finding as `file:line rule path`.
pub(super) fn places(dir: &TempDir, flags: &[&str]) -> Vec<String> {
    let report = render(dir, &[flags, &["-o=json"]].concat()).report();
    let text = |finding: &Value, key: &str| finding[key].as_str().unwrap().to_owned();
    let brief = |it: &Value| format!("{}:{} {} {}", text(it, "file"), it["line"], text(it, "rule"), text(it, "path"));
    let mut places: Vec<_> = report["findings"].as_array().unwrap().iter().map(brief).collect();
    places.sort();
    places
}

pub(super) fn flux(name: &str, spec: &Value) -> Value {
    let source =
        json!({"interval": "1h", "prune": true, "sourceRef": {"kind": "GitRepository", "name": "flux-system"}});
    object("kustomize.toolkit.fluxcd.io/v1", "Kustomization", name, merged(source, spec))
}

#[test]
#[ignore = "needs other programs: run scripts/test"]
fn a_finding_is_traced_to_its_template_its_values_or_its_patch_and_fixed_there() {
    let dir = chart();
    let output = run(tool("helm3").args(["template", "deploy/chart"]).current_dir(&dir)).succeeded();
    let piped = run_with_input(&mut check_in(&dir, &["-", "-o=github"]), output);
    assert_contains(&piped.stdout, &["file=deploy/chart/templates/settings.yaml,line=6,"]);
    assert_contains(&render(&dir, &["--exclude=settings.yaml"]).succeeded(), &["Excluded 1 file.", "no findings"]);
    let pod = "apiVersion: v1\nkind: Pod\nmetadata: {name: p}\nspec:\n  containers:\n    - name: a\n      image: a\n      \
               ports: {{ toJson .Values.ports }}\n      env:\n        - name: A\n          value: 1.10\n      \
               livenessProbe:\n        tcpSocket:\n          port: 80\n";
    write(&dir, "deploy/chart/templates/pod.yaml", pod);
    let values = write(&dir, "deploy/chart/values.yaml", "level: 3\nports:\n  - port: 80 # web\n");
    assert_eq!(
        places(&dir, &[]),
        [
            "deploy/chart/templates/pod.yaml:11 invalid-value spec.containers[0].env[0].value",
            "deploy/chart/templates/settings.yaml:6 unknown-field dat",
            "deploy/chart/values.yaml:3 unknown-field spec.containers[0].ports[0].port",
        ]
    );
    assert_eq!(places(&dir, &["--fix"]), [""; 0]);
    assert_eq!(read(values), "level: 3\nports:\n  - containerPort: 80 # web\n");
    let quoted = pod.replace("1.10", "\"1.10\"");
    assert_eq!(read(dir.path().join("deploy/chart/templates/pod.yaml")), quoted);

    let dir = overlays();
    let account = "apiVersion: v1\nkind: ServiceAccount\nmetadata: {name: op}\nimagePullSecret: [{name: a}]\n";
    write(&dir, "base/account.yaml", account);
    write(
        &dir,
        "test/kustomization.yaml",
        "resources: [../prod]\npatches:\n- target: {kind: Deployment}\n  patch: |\n    - {op: add, path: /spec/pausd, value: true}",
    );
    let inline = "test/kustomization.yaml:5 unknown-field spec.pausd";
    assert_eq!(
        places(&dir, &[]),
        ["base/account.yaml:4 unknown-field imagePullSecret", "prod/scale.yaml:4 unknown-field spec.replica", inline]
    );
    write(&dir, "prod/kustomization.yaml", "namespace: prod\nresources: [../base]\npatches: [{path: scale.yaml}]");
    write(&dir, "base/binding.json", role_binding("ClusterRoleBinding", "op", "op", "prod").to_string());
    assert_eq!(places(&dir, &["--fix"]), [""; 0]);
    assert_contains(&read(dir.path().join("test/kustomization.yaml")), &["path: /spec/paused, value: true"]);
    assert_contains(&read(dir.path().join("prod/scale.yaml")), &["spec: {replicas: 2}"]);
}

#[test]
#[ignore = "needs other programs: run scripts/test"]
fn a_field_is_moved_in_a_template_or_in_values_but_never_across_a_branch() {
    let pod = |rest: &str| {
        format!(
            "{{{{- if true }}}}\napiVersion: v1\nkind: Pod\nmetadata:\n  name: {{{{ .Release.Name }}}}\nspec:\n  containers:\n    \
             - name: a\n      image: a\n{rest}{{{{- end }}}}\n"
        )
    };
    let (limits, resources) =
        ("      limits:\n        cpu: {{ .Values.cpu }}\n", "      resources:\n        requests: {cpu: 1}\n");
    let moved = pod(&format!("{resources}        limits:\n          cpu: {{{{ .Values.cpu }}}}\n"));
    let in_branch = pod(&format!("{resources}      {{{{- if .Values.cpu }}}}\n{limits}      {{{{- end }}}}\n"));
    let from_values = pod("      {{- toYaml .Values.web | nindent 6 }}\n");
    let values = format!("cpu: 2\nweb:\n{}", [resources, "      limits: {cpu: 2} # most\n"].concat());
    let moved_in_values = values.replace("  limits", "    limits");
    for (template, expected, expected_values) in [
        (&pod(&[limits, resources].concat()), &moved, &values),
        (&in_branch, &in_branch, &values),
        (&from_values, &from_values, &moved_in_values),
    ] {
        let dir = chart();
        let files = [("templates/settings.yaml", template), ("values.yaml", &values)];
        let files = files.map(|(name, text)| write(&dir, &format!("deploy/chart/{name}"), text));
        let ran = render(&dir, &["--fix"]);
        assert_eq!(files.map(read), [&**expected, expected_values], "{ran:?}");
        assert_eq!(ran.code, Some((*template == in_branch).into()));
    }
}

#[test]
#[ignore = "needs other programs: run scripts/test"]
fn a_patch_is_fixed_inside_its_kustomization_or_its_flux_object() {
    let merge = "patch: |\n      kind: Deployment\n      metadata: {name: web}\n      spec:\n        template:\n          spec:\n            \
                 hostname: h\n          hostPID: true\n";
    let operation = "patch: |\n      - op: add\n        path: /spec/template/spec/dnsPolicy\n        value: default\n";
    let flux =
        "apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nmetadata: {name: f}\nspec:\n  path: ./live\n";
    for (patch, old, new) in [(merge, "hostPID", "  hostPID"), (operation, "default", "Default")] {
        let patches = format!("  patches:\n  - target: {{kind: Deployment}}\n    {patch}");
        for (name, start) in [("middle/kustomization.yaml", "  resources: [../base]\n"), ("flux.yaml", flux)] {
            let dir = repository(&[
                ("base/kustomization.yaml", "resources: [web.json]"),
                ("base/web.json", &deployment("web", &json!({})).to_string()),
                ("middle/kustomization.yaml", "resources: [../base]"),
                ("live/kustomization.yaml", "resources: [../middle]"),
            ]);
            let text = [start, &patches].concat();
            let file = write(&dir, name, &text);
            if name != "flux.yaml" {
                write(&dir, "other/kustomization.yaml", "resources: [../middle]");
                let part = render(&dir, &["--fix", "live", "middle"]).stdout;
                assert_contains(&part, &["other/kustomization.yaml also uses the file, and was not rendered"]);
            }
            assert_contains(&render(&dir, &["--fix"]).succeeded(), &[&format!("Fixed 1 mistake in {name}")]);
            assert_eq!(read(file), text.replace(old, new));
        }
    }
}

#[test]
#[ignore = "needs other programs: run scripts/test"]
fn the_end_of_a_long_chain_of_flux_kustomizations_is_counted() {
    let dir = repository(&[("level-23/c.yaml", TYPO)]);
    for level in 0..23 {
        let next = format!("level-{}", level + 1);
        write(&dir, &format!("level-{level}/flux.yaml"), flux(&next, &json!({"path": next})).to_string());
    }
    assert_contains(&render(&dir, &[]).stdout, &["because too many levels of Kustomizations lead to it."]);
}

#[test]
#[ignore = "needs other programs: run scripts/test"]
fn a_chart_is_left_alone_if_a_fix_would_change_more() {
    let dir = chart();
    let template = "apiVersion: v1\nkind: Pod\nmetadata: {name: 'p{{ .Values.web.port }}'}\nspec:\n  containers:\n    \
                    - {name: a, image: a, ports: [{{ toJson .Values.web }}]}\n";
    write(&dir, "deploy/chart/templates/settings.yaml", template);
    let values = write(&dir, "deploy/chart/values.yaml", "web:\n  port: 80\n");
    assert_contains(
        &render(&dir, &["--fix"]).stdout,
        &["values.yaml, because an edit of this file would not fix the rendered output"],
    );
    assert_eq!(read(values), "web:\n  port: 80\n");

    // In quotes it would be 1.1.
    let template = TYPO.replace("dat: {a: b}", "data:\n  version: {{ .Values.release }}");
    let file = write(&dir, "deploy/chart/templates/settings.yaml", &template);
    write(&dir, "deploy/chart/values.yaml", "release: 1.10");
    assert_eq!((render(&dir, &["--fix"]).code, read(file)), (Some(1), template));
}

#[test]
#[ignore = "needs other programs: run scripts/test"]
fn a_tools_error_is_shown_whole_but_for_the_input_that_it_echoes() {
    let dir = chart();
    write(&dir, "deploy/chart/templates/broken.yaml", r#"{{ fail "give a host\nand a port" }}"#);
    let broken = render(&dir, &[]);
    assert_eq!(broken.code, Some(2));
    assert_contains(&broken.stdout, &["helm could not render this", "give a host\n", "and a port\n"]);
    assert_contains(&run(check_in(&dir, &["--render"]).env("PATH", "")).stdout, &["cannot run helm from PATH"]);

    for kustomization in
        ["secretGenerator: [{name: a, literals: [hunter2]}]", "patches: [{patch: 'stringData: {a: hunter2'}]"]
    {
        let broken = render(&repository(&[("kustomization.yaml", kustomization)]), &[]);
        assert!(broken.code == Some(2) && !broken.stdout.contains("hunter2"), "{broken:?}");
        assert_contains(&broken.stdout, &["kustomize could not render this", " ..."]);
    }
}

#[test]
#[ignore = "needs other programs: run scripts/test"]
fn helm_gets_the_values_and_versions_of_the_flags_or_of_the_charts_deployer() {
    let dir = chart();
    // The finding's name shows what the chart was given.
    let name = r#"{{ .Release.Name }}.{{ .Release.Namespace }}.{{ .Values.a }}.{{ .Values.b }}.{{ .Capabilities.KubeVersion.Minor }}.{{ .Capabilities.APIVersions.Has "example.org/v1" }}"#;
    let adapter =
        r#"{{ if not (.Capabilities.APIVersions.Has "apiregistration.k8s.io/v1") }}{{ fail "too old" }}{{ end }}"#;
    write(
        &dir,
        "deploy/chart/templates/settings.yaml",
        TYPO.replace("{name: c}", &format!("{{name: '{name}'}}")) + adapter,
    );
    write(&dir, "deploy/chart/values.yaml", "{a: default, b: default}");
    write(&dir, "live.yaml", "a: live");
    let names = |flags: &[&str]| findings_as(&render(&dir, &[flags, &["-o=json"]].concat()).report(), &["name"]);
    assert_eq!(
        names(&["--values=live.yaml", "--api-versions=example.org/v1", "--kube-version=1.31", "-n=shop"]),
        ["release-name.shop.live.default.31.true"]
    );

    let helm =
        json!({"valueFiles": ["/live.yaml"], "parameters": [{"name": "b", "value": "set"}], "kubeVersion": "1.32.0"});
    let spec = json!({"destination": {"namespace": "web"}, "source": {"repoURL": "any", "path": "deploy/chart", "helm": helm}});
    write(&dir, "deployer.yaml", object("argoproj.io/v1alpha1", "Application", "app", spec).to_string());
    assert_eq!(names(&[]), ["app.web.live.set.32.false"]);

    let source = json!({"chart": "./deploy/chart", "sourceRef": {"kind": "GitRepository", "name": "flux-system"}});
    let spec = json!({"chart": {"spec": source}, "valuesFrom": [{"kind": "ConfigMap", "name": "v"}], "values": {"b": "inline"}});
    write(&dir, "deployer.yaml", object("helm.toolkit.fluxcd.io/v2", "HelmRelease", "flux", spec).to_string());
    write(
        &dir,
        "values.json",
        core("ConfigMap", "v", &json!({"data": {"values.yaml": "{a: mapped, b: mapped}"}})).to_string(),
    );
    assert_eq!(names(&["--kube-version=1.33"]), ["flux.shop.mapped.inline.33.false"]);
    assert_eq!(names(&["deployer.yaml", "values.json"]).len(), 1);
    assert_contains(
        &render(&dir, &["--exclude=values.json"]).succeeded(),
        &["or from a ConfigMap that is not in the repository."],
    );
}

#[test]
#[ignore = "needs other programs and Flux's command line: run scripts/test"]
fn a_flux_kustomization_is_built_as_flux_builds_it() {
    let container = json!({"image": null, "env": [{"name": "A", "value": "${PORT}"}, {"name": "B", "value": "${KEY} ${GONE} $${OWN} ${C:=c}"}]});
    let web = merged(
        deployment("web", &container),
        &json!({"metadata": {"namespace": "WRONG"}, "spec": {"replicas": "${COUNT}"}}),
    );
    let image = json!([{"op": "add", "path": "/spec/template/spec/containers/0/image", "value": "a"}]).to_string();
    let patches = json!([{"target": {"name": "web"}, "patch": image}, {"target": {"name": "wbe"}, "patch": image}]);
    let child = flux(
        "web",
        &json!({"path": "./apps/web", "targetNamespace": "shop", "components": ["../../extra"], "patches": patches}),
    );
    let post_build = json!({"substitute": {"COUNT": "2"}, "substituteFrom": [{"kind": "ConfigMap", "name": "vars"}, {"kind": "Secret", "name": "vars"}]});
    let for_children = json!([{"op": "add", "path": "/spec/postBuild", "value": post_build}]).to_string();
    let parent = flux(
        "all",
        &json!({"path": "./deployers", "patches": [{"target": {"kind": "Kustomization"}, "patch": for_children}]}),
    );
    let dir = repository(&[
        ("a-cluster.yaml", &flux("absent", &json!({"path": "./elsewhere"})).to_string()),
        ("z-cluster.yaml", &parent.to_string()),
        ("deployers/web.yaml", &child.to_string()),
        ("deployers/more/vars.yaml", &core("ConfigMap", "vars", &json!({"data": {"PORT": "80"}})).to_string()),
        ("deployers/more/key.yaml", &core("Secret", "vars", &json!({"stringData": {"KEY": "hunter2"}})).to_string()),
        ("apps/web/kustomization.yaml", "resources: [../../shared/web.json]\npatches: [{path: fix.yaml}]"),
        ("apps/web/fix.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, dat: null}"),
        ("shared/web.json", &web.to_string()),
        (
            "extra/kustomization.yaml",
            "{apiVersion: kustomize.config.k8s.io/v1alpha1, kind: Component, resources: [c.yaml]}",
        ),
        ("extra/c.yaml", TYPO),
    ]);
    let env = "spec.template.spec.containers[0].env";
    assert_eq!(
        places(&dir, &[]),
        [
            "deployers/web.yaml:1 unused-patch spec.patches[1].target".to_owned(),
            format!("shared/web.json:1 invalid-value {env}[0].value"),
            format!("shared/web.json:1 unset-variable {env}[1].value"),
        ]
    );
    let report = render(&dir, &[]).stdout;
    assert_contains(
        &report,
        &["has ${GONE}, which", "\"absent\" in a-cluster.yaml was not rendered, because its path is not in"],
    );
    assert!(!report.contains("hunter2"));

    // Flux's own build agrees on each of those.
    let own = merged(child, &json!({"spec": {"postBuild": {"substitute": {"COUNT": "2", "PORT": "80", "KEY": "k"}}}}));
    let mut build = tool("flux");
    build.args(["build", "kustomization", "web", "-n=shop", "--dry-run", "--path=apps/web", "--kustomization-file"]);
    let built = run(build.arg(write(&dir, "own.txt", own.to_string())).current_dir(&dir)).succeeded();
    assert_contains(&built, &["replicas: 2", "value: 80\n", "value: k  ${OWN} c", "image: a"]);
    assert!(!built.contains("dat:") && !built.contains("WRONG"));

    std::fs::remove_file(dir.path().join("deployers/more/key.yaml")).unwrap();
    let report = render(&dir, &[]).stdout;
    assert!(
        !report.contains("GONE") && report.contains("the check for unset variables was skipped (1 time)"),
        "{report}"
    );
}

#[test]
#[ignore = "needs other programs and Flux's command line: run scripts/test"]
fn a_variable_is_reported_exactly_if_flux_would_fail_or_blank_it() {
    let owner = flux("all", &json!({"path": "./app", "postBuild": {"substitute": {"A": "a"}}})).to_string();
    for text in [
        "${A}", "${B}", "$B", "$${B}", "$$${B}", "${B:=b}", "${B:-b}", "${B=b}", "${B-b}", "${A^^}", "${B/x/y}",
        "${#B}", "${1}", "${@}", "${A.b}", "${A",
    ] {
        let settings = core("ConfigMap", "c", &json!({"data": {"a": format!("x {text}")}}));
        let dir = repository(&[("flux.yaml", &owner), ("app/c.yaml", &settings.to_string())]);
        let envsubst = |set: &[&str]| {
            run_with_input(tool("flux").args(["envsubst", "--strict"]).envs(set.iter().map(|name| (name, "b"))), text)
        };
        let (unset, set) = (envsubst(&["A"]), envsubst(&["A", "B", "1"]));
        let expected = if unset.code != Some(0) {
            &["deny"][..]
        } else if unset.stdout == set.stdout {
            &[][..]
        } else {
            &["warn"]
        };
        assert_eq!(findings_as(&render(&dir, &["-o=json"]).report(), &["action"]), expected, "{text}");
    }
}

#[test]
#[ignore = "needs other programs: run scripts/test"]
fn a_blanked_variable_a_hash_left_behind_and_a_patch_for_nothing() {
    let found = |case: &str| {
        let mut check = prunesafe();
        check.args(["check", "-o=json", case]);
        let report = with_tools(check).report();
        let [words] = findings_as(&report, &["message", "hint"]).try_into().unwrap();
        assert_contains(&read("docs/rules.md").replace('\n', " "), &[&words]);
        findings_as(&report, &["rule", "action", "file"]).concat()
    };
    assert_eq!(
        found("tests/builds/flux-blanks-shell-var"),
        "unset-variable deny tests/builds/flux-blanks-shell-var/jobs/tidy.yaml"
    );
    assert_eq!(found("tests/builds/hash-left-behind"), "stale-reference warn tests/builds/hash-left-behind/app.yaml");

    let web = deployment("web", &json!({"envFrom": [{"secretRef": {"name": "web"}}]})).to_string();
    let patch = |target: &str, patch: &str| format!("- target: {target}\n  patch: '{patch}'\n");
    let pause = r#"[{"op": "add", "path": "/spec/paused", "value": true}]"#;
    let patches = [
        patch("{name: eu-web, kind: Deployment}", pause),
        patch("{version: v1beta1, kind: Deployment}", pause),
        patch("{kind: Deployment, labelSelector: tier=back}", pause),
        patch("{kind: ConfigMap}", "{$patch: delete, kind: ConfigMap, metadata: {name: c}}"),
    ];
    let dir = repository(&[
        (
            "base/kustomization.yaml",
            "{namespace: shop, namePrefix: eu-, resources: [web.json, c.yaml], secretGenerator: [{name: web}]}",
        ),
        ("base/web.json", &web),
        ("base/c.yaml", TYPO),
        (
            "live/kustomization.yaml",
            &format!("resources: [../base]\nnameSuffix: -1\npatches:\n{}", patches.concat()).replace("-1", "-a"),
        ),
    ]);
    assert_eq!(
        places(&dir, &[]),
        [
            "live/kustomization.yaml:6 unused-patch patches[1].target",
            "live/kustomization.yaml:8 unused-patch patches[2].target"
        ]
    );
}

#[test]
#[ignore = "needs other programs: run scripts/test"]
fn each_clusters_overlay_gives_a_shared_kustomization_its_own_variables() {
    let patch = json!([{"op": "add", "path": "/spec/postBuild", "value": {"substituteFrom": [{"kind": "ConfigMap", "name": "vars"}]}}]);
    let overlay = |variable: &str| {
        let generator = json!({"name": "vars", "literals": [variable], "options": {"disableNameSuffixHash": true}});
        let patches = json!([{"target": {"kind": "Kustomization"}, "patch": patch.to_string()}]);
        json!({"resources": ["../base"], "configMapGenerator": [generator], "patches": patches}).to_string()
    };
    let dir = repository(&[
        ("base/kustomization.yaml", "resources: [flux.yaml]"),
        ("base/flux.yaml", &flux("app", &json!({"path": "./app"})).to_string()),
        ("app/.hidden/c.yaml", &TYPO.replace("dat: {a: b}", "data: {a: 'at ${DOMAIN}'}")),
        ("app/values.yaml", "no: manifest"),
        (".sourceignore", "values.yaml"),
        ("early/kustomization.yaml", &overlay("DOMAIN=a")),
        ("late/kustomization.yaml", &overlay("DOMAIN=b")),
    ]);
    assert_eq!(places(&dir, &[]), [""; 0]);
    write(&dir, "late/kustomization.yaml", overlay("OTHER=b"));
    assert_eq!(places(&dir, &[]), ["app/.hidden/c.yaml:4 unset-variable data.a"]);
}
