//! `--fix` leaves every kustomization building the same objects, but for the fix.

use std::path::Path;

use serde_json::{Value, json};

use crate::support::*;

const BINDING: &str = "apiVersion: services.cloud.sap.com/v1alpha1\nkind: ServiceBinding\nmetadata: {name: b}\n\
                       spec:\n  serviceInstanceName: vault\n  serviceInstanceNamespace: platform\n";
const POD: &str = "apiVersion: v1\nkind: Pod\nmetadata:\n  name: p\n  lables: {tier: web}\n\
                   spec:\n  containers:\n  - name: a\n    image: a\n";
const PINNED: &str = "patches: [{target: {version: v1alpha1, kind: ServiceBinding}, path: add.yaml}]";

/// A base's manifest, an overlay's settings, and whether they keep the manifest from being fixed.
fn cases() -> Vec<(String, String, bool)> {
    let json_patch =
        |target: &str, operation: &str| format!("patches: [{{target: {{{target}}}, patch: '[{operation}]'}}]");
    let replacement =
        |source: &str, target: &str| format!("replacements: [{{source: {{{source}}}, targets: [{{{target}}}]}}]");
    let into_name = "select: {kind: ServiceBinding}, fieldPaths: [spec.serviceInstanceName]";
    let annotate = r#"{"op": "add", "path": "/metadata/annotations", "value": {"a": "b"}}"#;
    let of_binding = [
        (PINNED.into(), true),
        (PINNED.replace("v1alpha1", "v1"), true),
        (PINNED.replace("v1alpha1", "v1alpha.*"), true),
        (PINNED.replace("v1alpha1", "v1.*"), false),
        (PINNED.replace("version: v1alpha1, ", ""), false),
        (PINNED.replace("ServiceBinding", "Other"), false),
        (PINNED.replace("kind:", "name: other, kind:"), false),
        (PINNED.replace("patches", "patchesJson6902").replace("kind:", "name: b, kind:"), true),
        ("patches: [{path: merge.yaml}]".into(), true),
        ("patchesStrategicMerge: [merge.yaml]".into(), true),
        ("components: [../component]".into(), true),
        ("transformers: [transformer.yaml]".into(), true),
        (replacement("kind: ServiceBinding, version: v1alpha1", into_name), true),
        (replacement("kind: ServiceBinding, fieldPath: apiVersion", into_name), true),
        (replacement("kind: ServiceBinding", &into_name.replace("kind: ServiceBinding", "version: v1alpha1")), true),
        (replacement("kind: ServiceBinding", &format!("{into_name}, reject: [{{version: v1alpha1}}]")), true),
        (replacement("kind: ServiceBinding", into_name), false),
        ("commonAnnotations: {a: b}\nconfigurations: [fields.yaml]".into(), true),
        ("configMapGenerator: [{name: c, files: [../../base/object.yaml]}]".into(), true),
        ("namespace: live\nnamePrefix: eu-".into(), false),
    ];
    let of_pod = [
        (json_patch("kind: Pod", r#"{"op": "add", "path": "/metadata/lables/a", "value": "b"}"#), true),
        (json_patch("kind: Pod", r#"{"op": "add", "path": "/metadata/labels", "value": {"a": "b"}}"#), true),
        (json_patch("kind: Pod", r#"{"op": "copy", "from": "/metadata/lables", "path": "/spec/nodeSelector"}"#), true),
        (json_patch("labelSelector: tier=web", annotate), true),
        (json_patch("kind: Pod", annotate), false),
        ("patches: [{patch: '{apiVersion: v1, kind: Pod, metadata: {name: p, lables: {a: b}}}'}]".into(), true),
        ("patches: [{patch: '{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {hostname: h}}'}]".into(), false),
        (replacement("kind: Pod", "select: {kind: Pod}, fieldPaths: [metadata.lables.tier]"), true),
        ("labels: [{pairs: {tier: live}}]".into(), true),
        ("images: [{name: a, newTag: '2'}]".into(), false),
    ];
    let with = |manifest: &str, (settings, is_held): (String, bool)| (manifest.to_owned(), settings, is_held);
    let mut cases: Vec<_> =
        of_binding.map(|case| with(BINDING, case)).into_iter().chain(of_pod.map(|case| with(POD, case))).collect();
    let pod = POD.replace("  lables: {tier: web}\n", "");
    let limits = r#"{"op": "add", "path": "/spec/containers/0/resources", "value": {"requests": {"cpu": "1"}}}"#;
    let sidecar =
        "patches: [{target: {kind: Pod}, patch: '{kind: Pod, metadata: {name: p}, spec: {containers: [{name: b}]}}'}]";
    cases.extend([
        (pod.replace("v1", "core/v1"), sidecar.into(), true),
        (pod.replace("v1", "core/v1"), String::new(), false),
        (pod.replace("image", "imag"), "images: [{name: a, newTag: '2'}]".into(), true),
        (pod.clone() + "    limits: {cpu: '2'}\n", json_patch("kind: Pod", limits), true),
        (
            pod.clone() + "    arg: [$(A)]\n",
            "vars: [{name: A, objref: {apiVersion: v1, kind: Pod, name: p}}]".into(),
            true,
        ),
    ]);
    for (settings, is_held) in [
        ("configMapGenerator: [{name: c}]", true),
        ("configMapGenerator: [{name: other}]", false),
        ("generators: ['{apiVersion: builtin, kind: ConfigMapGenerator, metadata: {name: c}}']", true),
        ("bases: [../sibling]", true),
    ] {
        cases.push((pod.clone() + "    envfrom: [{configMapRef: {name: c}}]\n", settings.into(), is_held));
    }
    cases
}

/// Has the overlay `overlays/live`, which Git ignores.
fn repository(manifest: &str, settings: &str) -> tempfile::TempDir {
    let dir = tempfile::tempdir().unwrap();
    let add = "- {op: add, path: /spec/secretName, value: live}";
    let merge = "{apiVersion: services.cloud.sap.com/v1alpha1, kind: ServiceBinding, metadata: {name: b}, spec: {secretName: s}}";
    let transformer = "{apiVersion: builtin, kind: PatchTransformer, metadata: {name: t}, path: merge.yaml}";
    let fields = "commonAnnotations: [{version: v1alpha1, kind: ServiceBinding, path: spec/parameters, create: true}]";
    for (name, content) in [
        (".git/HEAD", ""),
        (".gitignore", "overlays"),
        ("base/kustomization.yaml", "resources: [object.yaml]"),
        ("base/object.yaml", manifest),
        ("overlays/middle/kustomization.yaml", "resources: [../../base]"),
        ("overlays/live/kustomization.yaml", &format!("resources: [../middle]\n{settings}")),
        ("overlays/live/add.yaml", add),
        ("overlays/live/merge.yaml", merge),
        ("overlays/live/transformer.yaml", transformer),
        ("overlays/live/fields.yaml", fields),
        ("overlays/sibling/kustomization.yaml", "configMapGenerator: [{name: c}]"),
        ("overlays/component/kustomization.yaml", &format!("kind: Component\n{PINNED}")),
        ("overlays/component/add.yaml", add),
    ] {
        write(&dir, name, content);
    }
    dir
}

fn check(folder: impl AsRef<Path>, arguments: &[&str]) -> Ran {
    let crds = std::fs::canonicalize(BINDING_CRD).unwrap();
    run(prunesafe().current_dir(folder).args(["check", "--crds"]).arg(crds).args(arguments))
}

#[test]
fn a_fix_that_an_overlay_depends_on_is_only_suggested() {
    for (manifest, settings, is_held) in cases() {
        let dir = repository(&manifest, &settings);
        let ran = check(dir.path().join("base"), &[".", "--fix"]);
        let words = if is_held { ", because the fix could change what" } else { "Fixed 1 mistake" };
        assert!(ran.stdout.contains(words) && ran.code == Some(is_held.into()), "{settings}: {ran:?}");
        assert_eq!(read(dir.path().join("base/object.yaml")) == manifest, is_held, "{settings}");
    }
}

/// The overlay's objects as kustomize builds them. `None` if it cannot.
fn built(dir: &tempfile::TempDir) -> Option<Vec<Value>> {
    let build = ["build", "--load-restrictor=LoadRestrictionsNone", "overlays/live"];
    let ran = run(tool("kustomize").args(build).current_dir(dir));
    let as_json = ["patch", "--local", "--type=merge", "-p={}", "-o=json", "-f=-"];
    let text = (ran.code == Some(0)).then(|| run_with_input(tool("kubectl").args(as_json), ran.stdout).succeeded())?;
    serde_json::Deserializer::from_str(&text).into_iter().collect::<Result<_, _>>().ok()
}

#[test]
#[ignore = "needs other programs: run scripts/test"]
fn kustomize_agrees_on_which_fixes_change_more_than_their_field() {
    for (manifest, settings, is_held) in cases() {
        let dir = repository(&manifest, &settings);
        let patch = check(&dir, &["base", "-o=json"]).report()["findings"][0]["patch"].take();
        let mut expected = built(&dir).unwrap_or_else(|| panic!("{settings}"));
        let object = expected.iter_mut().find(|object| object["kind"] != "ConfigMap").unwrap();
        // The overlay may have built a parent that the patch adds.
        let steps = patch
            .as_array()
            .unwrap()
            .iter()
            .filter(|step| step["op"] != "add" || object.pointer(step["path"].as_str().unwrap()).is_none());
        let patch: json_patch::Patch = serde_json::from_value(steps.cloned().collect()).unwrap();
        let had_labels = object.pointer("/metadata/labels").is_some() && manifest.contains("lables");
        json_patch::patch(object, &patch).unwrap();

        let alone = tempfile::tempdir().unwrap();
        let file = write(&alone, "object.yaml", &manifest);
        check(&alone, &[".", "--fix"]).succeeded();
        write(&dir, "base/object.yaml", read(file));
        let is_same = built(&dir) == Some(expected) && !had_labels;
        // A patch that spells the key as the base does is only stranded: it adds the misspelt key again.
        assert_eq!(!is_same, is_held, "{settings}");
    }
}

#[test]
fn overlays_are_found_outside_git_around_a_submodule_and_in_flux_and_argo_cd() {
    let is_held_by = |dir: &tempfile::TempDir, file: &str| {
        assert_contains(&check(dir, &["base/object.yaml", "--fix"]).stdout, &[file, "1 denial"]);
        assert_eq!(check(dir.path().join("base"), &[".", "--diff"]).stdout, "");
        assert_eq!(read(dir.path().join("base/object.yaml")), BINDING);
    };
    let dir = repository(BINDING, PINNED);
    std::fs::remove_dir_all(dir.path().join(".git")).unwrap();
    is_held_by(&dir, "the fix could change what overlays/live/add.yaml does");

    let dir = repository(BINDING, PINNED);
    write(&dir, ".gitmodules", "");
    write(&dir, "base/.git", "gitdir: ../.git/modules/base");
    is_held_by(&dir, "the fix could change what overlays/live/add.yaml does");

    let patches =
        json!([{"target": {"version": "v1alpha1"}, "patch": "- {op: add, path: /spec/secretName, value: s}"}]);
    for deployer in [
        object("kustomize.toolkit.fluxcd.io/v1", "Kustomization", "k", json!({"path": "./base", "patches": patches})),
        object(
            "argoproj.io/v1alpha1",
            "Application",
            "a",
            json!({"source": {"path": "base", "kustomize": {"patches": patches}}}),
        ),
    ] {
        let dir = repository(BINDING, "");
        // Neither a broken document before it nor the size of its file hides it.
        write(&dir, "clusters/live.yaml", format!("[{}\n---\n{deployer}", " ".repeat(1 << 20)));
        is_held_by(&dir, "the fix could change what clusters/live.yaml does");
    }

    let dir = repository(BINDING, "patches: [");
    is_held_by(&dir, "overlays/live/kustomization.yaml cannot be read, and may patch this file");
    check(&dir, &["base", "--fix", "--exclude=overlays"]).succeeded();
}

#[test]
fn a_patch_is_fixed_unless_it_would_lose_its_base() {
    let pod = |rest: &str| format!("apiVersion: v1\nkind: Pod\nmetadata:\n  name: p\n{rest}");
    for (base, patch, is_fixed) in [
        (POD, pod("spec: {hostnam: a}\n"), true),
        (POD, pod("  lables: {a: b}\n"), false),
        (POD, pod("spec: {hostnam: null}\n"), false),
        (BINDING, BINDING.into(), false),
    ] {
        let dir = repository(base, "patches: [{path: patch.yaml}]");
        let file = write(&dir, "overlays/live/patch.yaml", &patch);
        let ran = check(&dir, &["overlays/live/patch.yaml", "--fix"]);
        assert_contains(&ran.stdout, &[if is_fixed { "Fixed 1 mistake" } else { "the fix could change what" }]);
        assert_eq!(read(file) != patch, is_fixed, "{patch}");
    }
}
