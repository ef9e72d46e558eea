use std::process::Command;

use reqwest::Version;
use serde_json::{Value, json};

use super::{assert_denies, denial};
use crate::support::*;

#[test]
fn the_printed_request_returns_the_denial() {
    let server = Server::start(prunesafe(), "", |_| vec!["--crds=examples/crds".into()]);
    eventually("the request is printed", || server.process.log().contains("\ncurl "));
    let command = server.process.log().lines().find(|line| line.starts_with("curl ")).unwrap().to_owned();
    let answer = run(Command::new("sh").args(["-c", &command]).env("NO_PROXY", "*")).succeeded();
    assert_contains(
        &answer,
        &[r#""allowed":false"#, "spec.serviceInstanceNamespace", "set apiVersion to services.cloud.sap.com/v1."],
    );
    assert!(!answer.contains("warnings"), "{answer}");
}

#[test]
fn answers_alike_over_http_1_and_2() {
    let server = Server::standalone(&[]);
    let answers = [(https().http1_only(), Version::HTTP_11), (https(), Version::HTTP_2)].map(|(client, version)| {
        let response = client.build().unwrap().post(server.url("validate?timeout=5s")).body(denial()).send().unwrap();
        assert_eq!(
            (response.version(), response.headers()["content-type"].to_str().unwrap()),
            (version, "application/json")
        );
        response.json::<Value>().unwrap()
    });
    assert_eq!(answers[0], answers[1]);
    insta::assert_snapshot!(format!("{:#}", answers[0]));
}

#[test]
fn each_route_reports_only_its_own() {
    let mut server = Server::standalone(&[]);
    let secret = review(&labelled_secret("s"), "system:serviceaccount:kafka:operator");
    let uid = &secret["request"]["uid"];
    assert_eq!(server.check("validate", &secret), json!({"uid": uid, "allowed": true}));
    assert_eq!(server.check("mutate", &secret)["patchType"], "JSONPatch");
    assert_eq!(server.check("mutate", &denial()), json!({"uid": uid, "allowed": true}));
    assert_denies(&server);
    assert_eq!(server.final_audit().iter().map(|record| &record["decision"]).collect::<Vec<_>>(), ["patch", "deny"]);
}

#[test]
fn checks_the_object_itself_and_says_when_it_has_no_schema() {
    let server = Server::standalone(&[]);
    let check = |object: &Value| server.check("validate", &review(object, ADMIN)).to_string();
    assert_contains(&check(&binding("v1alpha1", "b")), &[r#""allowed":false"#, "The field exists in v1"]);
    assert_contains(
        &check(&object("example.org/v1", "Stranger", "s", json!({}))),
        &[r#""allowed":true"#, "no schema is loaded for example.org/v1"],
    );
    let deletion = denial().replace("CREATE", "DELETE");
    assert_eq!(server.check("validate", &deletion)["allowed"], true);
}

#[test]
fn names_what_is_wrong_with_a_body_without_quoting_it() {
    let server = Server::standalone(&[]);
    let review = |request: Value| {
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request})
            .to_string()
            .into_bytes()
    };
    for (body, cause) in [
        (Vec::new(), "not JSON"),
        (b"{\"password\": hunter2}".to_vec(), "not JSON: expected value at line 1 column 14"),
        (b"\"\xff\"".to_vec(), "not UTF-8"),
        (b"\"hunter2\"".to_vec(), "not an AdmissionReview"),
        (denial().replace("admission.k8s.io/v1", "admission.k8s.io/v1beta1").into(), "of admission.k8s.io/v1"),
        (review("hunter2".into()), "has no request"),
        (review(json!({"uid": 7})), "has no request.uid"),
        // The last of two counts, and takes nothing over from the first.
        ([denial().trim_end().strip_suffix('}').unwrap(), r#", "request": {}}"#].concat().into(), "has no request.uid"),
        (review(json!({"uid": "1", "operation": "CREATE", "kind": {"kind": "A"}})), "has no request.object"),
    ] {
        let (status, text) = server.post("validate", body);
        assert!(status == 400 && text.contains(cause) && !text.contains("hunter2"), "{status} {text}");
    }
    assert_eq!(server.post("other", denial()).0, 404);
    assert_eq!(server.client.get(server.url("validate")).send().unwrap().status(), 405);
    assert_eq!(server.metric(&["refused_total", "malformed"]), 9);
}

#[test]
fn a_key_cannot_forge_a_line_or_drive_a_terminal() {
    let hostile = review(&widget("v1", "w\nforged", json!({"a\n\u{1b}[2Jb": 1})), ADMIN);
    let server = Server::standalone(&[]);
    let denied = server.check("validate", &hostile);
    server.reconfigure("mode: warn");
    let warned = server.check("validate", &hostile);
    for (text, lines) in [(&denied["status"]["message"], 4), (&warned["warnings"][0], 1)] {
        assert_contains(text.as_str().unwrap(), &[r"w\nforged", r"spec.a\n\u{1b}[2Jb"]);
        assert_eq!(text.as_str().unwrap().lines().count(), lines);
    }
}

#[test]
fn after_sigterm_it_is_unready_but_keeps_answering_and_sheds_its_connections() {
    let server = Server::standalone(&["--shutdown-delay", "10m"]);
    server.process.signal("TERM");
    let readyz = || server.client.get(format!("http://{}/readyz", server.admin)).send().unwrap();
    eventually("it is unready", || readyz().status() == 503);
    assert_eq!(readyz().text().unwrap(), "shutting down\n");
    let response = https().http1_only().build().unwrap().post(server.url("validate")).body(denial()).send().unwrap();
    assert_eq!((response.status().as_u16(), response.headers()["connection"].to_str().unwrap()), (200, "close"));
}
