//! `prunesafe audit`. The fixture is in format version 1, which every later release must read.

use crate::support::*;

const LOG: &str = "tests/fixtures/audit-v1.log";

#[test]
fn text_folds_repeats_and_sums_up() {
    insta::assert_snapshot!(run(prunesafe().args(["audit", LOG])).succeeded());
    assert_eq!(run(prunesafe().args(["audit", LOG, "--repeats"])).succeeded().matches(" patch Secret").count(), 3 + 1);
}

#[test]
fn json_has_the_records_as_they_were_written() {
    insta::assert_snapshot!(run(prunesafe().args(["audit", LOG, "--decision=deny", "-o=json"])).succeeded());
}

#[test]
fn filters_combine() {
    for (filters, expected) in [
        (&["--since=2026-03-02"][..], 3),
        (&["--until=2026-03-02T08:00:01Z"], 2),
        (&["--since=2026-03-02T09:00:02+01:00", "--until=1s"], 2),
        (&["--since=90m"], 0),
        (&["--namespace=sh*"], 1),
        (&["--user=*:kafka:*", "--user=admin"], 4),
        (&["--rule=reserved-label"], 3),
        (&["--rule=reserved-label", "--decision=deny"], 0),
    ] {
        let answer = run_with_input(prunesafe().args(["audit", "-", "-o=json"]).args(filters), read(LOG)).json();
        assert_eq!(answer["records"].as_array().unwrap().len(), expected, "{filters:?}");
    }
    run(prunesafe().args(["audit", LOG, "--since=yesterday"])).failed_with(&["an age such as 90m"]);
    run_with_input(prunesafe().args(["audit", "-"]), [0x1f, 0x8b, 8, 0]).failed_with(&["pipe it through zcat"]);
    run(prunesafe().args(["audit", "absent.log"])).failed_with(&["cannot read absent.log"]);
}

#[test]
fn the_server_still_writes_every_key_of_the_fixture() {
    let mut server = Server::standalone(&[]);
    server.check("validate", &read("tests/fixtures/review.json"));
    let (mut written, mut stored) =
        (server.final_audit().remove(0), run(prunesafe().args(["audit", LOG, "-o=json"])).json()["records"][0].take());
    for record in [&mut written, &mut stored] {
        record["time"].take();
        record["object"]["namespace"].take();
        record["findings"][0]["namespace"].take();
        // The wording of a hint is no part of the format.
        assert_contains(record["findings"][0]["hint"].take().as_str().unwrap(), &["exists in v1"]);
    }
    stored["findings"][0]["docs"] = "docs/rules.md#unknown-field".into();
    stored["findings"][0]["losesData"] = true.into();
    assert_eq!(written, stored);
}

#[test]
fn a_record_that_does_not_say_so_is_a_loss_by_its_rule() {
    let admitted = read(LOG).lines().nth(1).unwrap().replace("\"deny\"", "\"warn\"");
    let summary =
        |record: &str| run_with_input(prunesafe().args(["audit", "-", "-o=json"]), record).json()["summary"].take();
    assert_eq!(summary(&admitted)["losses"][0]["object"], "ServiceBinding default/keep2");
    for harmless in [
        admitted.replace("\"dryRun\":false", "\"dryRun\":true"),
        admitted.replace("\"hint\"", "\"losesData\":false,\"hint\""),
    ] {
        assert_eq!(summary(&harmless)["teams"][0]["outcome"], "warned");
    }
}

#[test]
fn only_the_same_write_to_a_revision_is_a_retry() {
    let record = |path: &str| {
        let object = serde_json::json!({"kind": "Widget", "namespace": "shop", "name": "w"});
        let finding = serde_json::json!({"rule": "version-loss", "action": "warn", "path": path, "message": "", "hint": "", "losesData": true});
        let record = serde_json::json!({"formatVersion": 1, "time": "2026-03-02T08:00:00Z", "user": "admin", "dryRun": false,
            "object": object, "decision": "warn", "findings": [merged(finding, &object)], "replaces": "7"});
        format!("{record}\n")
    };
    let log = ["spec.a", "spec.a", "spec.b"].map(record).concat();
    let summary = run_with_input(prunesafe().args(["audit", "-", "-o=json"]), log).json()["summary"].take();
    assert_eq!(summary["retries"], 1);
    assert_eq!(findings_as(&serde_json::json!({"findings": summary["losses"]}), &["path"]), ["spec.a", "spec.b"]);
}
