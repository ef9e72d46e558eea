//! A bare `prunesafe check`, in a shell and under pre-commit, with the options that the repository keeps.

use std::path::Path;
use std::process::Command;

use serde_json::json;

use super::repository::{TYPO, check_in, repository};
use crate::support::*;

#[test]
fn the_configuration_at_the_root_counts_from_any_folder_and_a_flag_wins() {
    let options = "rules: {unknown-field: {mode: warn}}\n\
                   check: {paths: [apps], exclude: [/apps/old], crds: [crds.yaml], kubeVersion: 1.30, failOn: warn, namespace: shop}";
    let new_field = merged(deployment("d", &json!({})), &json!({"spec": {"template": {"spec": {"resources": {}}}}}));
    let dir = repository(&[
        (".prunesafe.yaml", options),
        ("crds.yaml", &read(WIDGET_CRD)),
        ("apps/a.yaml", &widget("v1", "w", json!({"typo": 1})).to_string()),
        ("apps/b.yaml", &new_field.to_string()),
        ("apps/old/c.yaml", TYPO),
        ("docs/example.yaml", TYPO),
    ]);
    for folder in ["", "apps/old", "docs"] {
        let ran = run(check_in(&dir, &["-o=json"]).current_dir(dir.path().join(folder)));
        assert_eq!(
            findings_as(&ran.json(), &["action", "path"]),
            ["warn spec.typo", "warn spec.template.spec.resources"]
        );
        assert_eq!(ran.code, Some(1));
    }
    let report =
        run(&mut check_in(&dir, &["apps/b.yaml", "docs", "-o=json", "--kube-version=1.32", "--fail-on=deny"])).report();
    assert_eq!(findings_as(&report, &["namespace", "path"]), ["shop dat"]);

    write(&dir, ".prunesafe.yaml", "check: {kubeVersion: 1.20}");
    assert_contains(&run(&mut check_in(&dir, &[])).stderr, &[".prunesafe.yaml: line 1", "from 1.30 to"]);
}

#[test]
#[ignore = "needs other programs: run scripts/test"]
fn the_hook_gives_what_check_gives() {
    let commit_all = |folder: &Path| {
        let git = |arguments: &[&str]| {
            run(Command::new("git")
                .args(["-c", "user.name=t", "-c", "user.email=t@example.com"])
                .args(arguments)
                .current_dir(folder))
            .succeeded()
        };
        for arguments in [&["init"][..], &["add", "--all"], &["commit", "--message=Start"]] {
            git(arguments);
        }
        git(&["rev-parse", "HEAD"]).trim().to_owned()
    };
    let (hooks, dir) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    write(&hooks, ".pre-commit-hooks.yaml", read(".pre-commit-hooks.yaml"));
    // So that it takes the binary under test, and builds none.
    let hook = json!({"id": "prunesafe", "language": "system"});
    let repo = json!({"repo": hooks.path(), "rev": commit_all(hooks.path()), "hooks": [hook]});
    write(&dir, ".pre-commit-config.yaml", json!({"repos": [repo]}).to_string());
    write(&dir, ".prunesafeignore", "vendor/\n");
    write(&dir, "vendor/a.yaml", TYPO);
    write(&dir, "templates/a.yaml.j2", "apiVersion: v1\n{% if a %}\nkind: {{ kind }}\n{% endif %}\n");
    write(&dir, "a.yaml", TYPO.replace("dat:", "data:"));
    commit_all(dir.path());

    // The binary under test may have another name.
    std::os::unix::fs::symlink(prunesafe().get_program(), hooks.path().join("prunesafe")).unwrap();
    let path = format!("{}:{}", hooks.path().display(), std::env::var("PATH").unwrap());
    for code in [0, 1] {
        let mut pre_commit = tool("pre-commit");
        pre_commit.args(["run", "--all-files", "--verbose"]).current_dir(&dir);
        let hooked = run(pre_commit.env("PATH", &path).env("PRE_COMMIT_HOME", hooks.path().join("cache")));
        let bare = run(&mut check_in(&dir, &[]));
        assert_eq!([hooked.code, bare.code], [Some(code); 2], "{hooked:?}");
        assert_contains(&hooked.stdout, &[bare.stdout.trim()]);
        write(&dir, "a.yaml", TYPO);
    }
}
