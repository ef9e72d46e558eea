//! `--fix` and `--diff`. The unit tests of `fix` have the edits themselves.

use std::os::unix::fs::{PermissionsExt, symlink};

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
            "encrypted.yaml alone, because it is encrypted",
            "utf-16.yaml alone, because it is not saved as UTF-8",
            "<stdin> alone, because they were found in piped or rendered output",
            "4 denials",
        ],
    );
    assert_eq!(paths.map(|path| std::fs::read(path).unwrap()), files.map(|(_, content)| content));
}
