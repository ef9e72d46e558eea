//! Folders of cases whose `expected.tsv` gives all that `check` must find in each.

use serde_json::{Value, json};

use crate::support::*;

/// A row has a file or folder, a rule, an action, the start of a path, and words of the message or the hint.
fn assert_table(folder: &str, crds: &[&str]) {
    let table = read(format!("{folder}/expected.tsv"));
    let rows: Vec<Vec<_>> = table.lines().skip(1).map(|row| row.split('\t').collect()).collect();
    let fits = |finding: &Value, row: &[&str]| {
        let text = |key: &str| finding[key].as_str().unwrap();
        let [_, rule, action, path, words] = row[..] else { panic!("{row:?}") };
        [text("rule"), text("action")] == [rule, action]
            && text("path").starts_with(path)
            && (words == "-" || text("message").contains(words) || text("hint").contains(words))
    };
    for entry in std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap()) {
        assert!(!entry.contains(".yaml") || rows.iter().any(|row| row[0] == entry), "{entry} has no row");
    }
    for rows in rows.chunk_by(|a, b| a[0] == b[0]) {
        let mut check = prunesafe();
        check.args(["check", "-o=json", &format!("{folder}/{}", rows[0][0])]);
        let report = run(check.args(crds.iter().map(|file| format!("--crds={file}")))).report();
        assert_eq!(report["summary"]["errors"], json!([]));
        let findings = report["findings"].as_array().unwrap();
        for row in rows.iter().filter(|row| row[1] != "-") {
            assert!(findings.iter().any(|finding| fits(finding, row)), "{row:?}: {findings:#?}");
        }
        for finding in findings {
            assert!(rows.iter().any(|row| fits(finding, row)), "{finding:#}");
        }
    }
}

#[test]
fn every_kind() {
    assert_table("tests/every-kind", &[EVERY_KIND_CRDS]);
}

#[test]
fn fights() {
    assert_table("tests/fights", &[FIGHT_CRDS]);
}

#[test]
fn repos() {
    assert_table("tests/repos", &[FIGHT_CRDS]);
}

#[test]
fn refusals() {
    assert_table("tests/refusals", &[]);
}
