//! `--fix` and `--diff`. The unit tests of `fix` have the edits themselves.

use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};

use crate::support::*;

#[test]
fn diff_shows_what_fix_then_does_and_a_second_run_changes_nothing() {
    let dir = tempfile::tempdir().unwrap();
    let before = read("examples/manifests/binding-old-version.yaml");
    let file = write(&dir, "real/binding.yaml", &before);
    std::fs::set_permissions(&file, PermissionsExt::from_mode(0o640)).unwrap();
    symlink(&file, dir.path().join("link.yaml")).unwrap();
    let crds = std::fs::canonicalize(BINDING_CRD).unwrap();
    let check = |flag| run(prunesafe().current_dir(&dir).args(["check", "link.yaml", flag, "--crds"]).arg(&crds));

    let diff = check("--diff");
    assert_contains(
        &diff.stdout,
        &[
            "--- link.yaml\n",
            "\n-apiVersion: services.cloud.sap.com/v1alpha1\n+apiVersion: services.cloud.sap.com/v1\n",
        ],
    );
    assert_eq!((diff.code, read(&file)), (Some(1), before.clone()));

    assert_contains(&check("--fix").succeeded(), &["Fixed 1 mistake in link.yaml.", "no findings"]);
    assert_eq!(read(&file), before.replace("com/v1alpha1", "com/v1"));
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o640);
    assert!(dir.path().join("link.yaml").is_symlink());
    assert!(!check("--fix").succeeded().contains("Fixed"));
    assert_eq!(check("--diff").succeeded(), "");
}

#[test]
fn fix_says_what_it_leaves_alone_and_changes_no_privilege() {
    let dir = tempfile::tempdir().unwrap();
    let typo = read("tests/repos/kube-system-typo.yaml");
    let account = "{apiVersion: v1, kind: ServiceAccount, metadata: {name: a, namespace: shop}}";
    let files: [(_, Vec<u8>); 3] = [
        ("encrypted.yaml", read("tests/repos/sops-secret.yaml").replace("stringData:", "stringdata:").into()),
        ("utf-16.yaml", format!("\u{feff}{typo}").encode_utf16().flat_map(u16::to_le_bytes).collect()),
        ("binding.yaml", format!("{account}\n---\n{}", role_binding("RoleBinding", "b", "a", "$(NS)")).into()),
    ];
    let paths = files.each_ref().map(|(name, content)| write(&dir, name, content));

    let ran = run_with_input(prunesafe().current_dir(&dir).args(["check", ".", "-", "--fix"]), typo);
    assert_contains(
        &ran.stdout,
        &[
            "encrypted.yaml, because it is encrypted",
            "utf-16.yaml, because it is not saved as UTF-8",
            "<stdin>, because the mistakes show only in piped or rendered output",
            "4 denials",
        ],
    );
    assert_eq!(paths.map(|path| std::fs::read(path).unwrap()), files.map(|(_, content)| content));
}

#[test]
fn a_fix_that_would_grant_a_right_is_only_suggested() {
    let binding = role_binding("RoleBinding", "b", "a", "other").to_string();
    let role = r#"{"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "r"},
                   "rules": [{"apiGroups": [""], "resources": ["secrets"], "verbs": ["get"]}]}"#;
    for (manifest, right, wrong, has_patch) in [
        (&*binding, r#""namespace":"other""#, r#""namspace":"other""#, true),
        (&binding, "subjects", "subject", true),
        (&binding, r#""ServiceAccount""#, r#""serviceAccount""#, true),
        (&binding, r#""name":"a""#, r#""name":1"#, false),
        (&binding, r#""namespace":"shop""#, r#""namspace":"shop""#, true),
        (role, "rules", "rule", true),
    ] {
        let (dir, broken) = (tempfile::tempdir().unwrap(), manifest.replace(right, wrong));
        let file = write(&dir, "rbac.json", &broken);
        let report = run(prunesafe().current_dir(&dir).args(["check", ".", "--fix", "-o=json"])).report();
        assert_eq!(read(&file), broken);
        assert_eq!(report["summary"]["deny"], 1, "{wrong}: {report}");
        assert_eq!(report["findings"][0]["patch"].is_array(), has_patch, "{wrong}: {report}");
    }
}

const TYPO: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: c}\ndat: {a: b}\n";

#[test]
fn fix_follows_no_link_out_of_the_folder() {
    let dir = tempfile::tempdir().unwrap();
    let outside = write(&dir, "outside/c.yaml", TYPO);
    write(&dir, "given/own.yaml", TYPO);
    symlink("../outside/c.yaml", dir.path().join("given/link.yaml")).unwrap();
    symlink("../outside", dir.path().join("given/folder")).unwrap();
    for path in ["given", "given/link.yaml"] {
        let ran = run(prunesafe().current_dir(&dir).args(["check", "--fix", path]));
        assert_contains(&ran.stdout, &["given/link.yaml, because it is a link that leads out of the folder"]);
        assert_eq!((ran.code, &*read(&outside)), (Some(1), TYPO));
    }
    assert_contains(&read(dir.path().join("given/own.yaml")), &["data:"]);
}

#[test]
fn a_fixed_file_keeps_its_owner_and_its_group() {
    let dir = tempfile::tempdir().unwrap();
    let file = write(&dir, "c.yaml", TYPO);
    // Only root can give a file away. Others can give it to another of their groups.
    let groups = run(std::process::Command::new("id").arg("-G")).succeeded();
    let group = groups.split_whitespace().last().unwrap().parse().ok();
    chown(&file, Some(4711), Some(4712)).or_else(|_| chown(&file, None, group)).unwrap();
    let owner = || file.metadata().map(|it| (it.uid(), it.gid())).unwrap();
    let before = owner();
    assert_contains(&run(prunesafe().args(["check", "--fix"]).arg(&file)).succeeded(), &["Fixed 1 mistake"]);
    assert_eq!(owner(), before);
}

#[test]
fn a_switched_off_key_and_a_value_that_would_need_quotes_are_reported_and_left() {
    for (name, words) in [
        ("switched-off-by-underscore.yaml", &["The key looks like privileged, switched off on purpose", "2 denials"]),
        ("into-flow-map.yaml", &[", because its layout allows no safe edit", "1 denial"]),
    ] {
        let (dir, before) = (tempfile::tempdir().unwrap(), read(format!("tests/fixtures/unfixable/{name}")));
        let file = write(&dir, name, &before);
        assert_contains(&run(prunesafe().args(["check", "--fix"]).arg(&file)).stdout, words);
        assert_eq!(read(file), before);
    }
}
