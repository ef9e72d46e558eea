//! `--kube-version`, `--schema-location` and `--fetch`.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::check;
use super::repository::{check_in, repository};
use crate::support::*;

const TYPO_AND_RANGE: [&str; 2] = ["spec.colour", "spec.size"];

/// As the public catalog has them.
fn schema() -> String {
    let fields = json!({"size": {"type": "integer", "maximum": 9}, "settings": {"type": "object"}, "shared": {"$ref": "other.json"},
        "port": {"oneOf": [{"type": "string"}, {"type": "integer"}]}});
    json!({"type": "object", "properties": {"spec": {"type": "object", "additionalProperties": false, "properties": fields}}}).to_string()
}

fn gadget(version: &str) -> String {
    let spec = json!({"size": 10, "colour": "red", "settings": {"any": 1}, "shared": {"any": 1}, "port": 80});
    object(&format!("example.org/{version}"), "Gadget", "g", spec).to_string()
}

fn report(dir: &TempDir, flags: &[&str]) -> Ran {
    let mut check = check_in(dir, &["app.yaml", "-o=json"]);
    run(check.args(flags).env("XDG_CACHE_HOME", dir.path().join("cache")).env("NO_PROXY", "*"))
}

fn paths(dir: &TempDir, flags: &[&str]) -> Vec<String> {
    findings_as(&report(dir, flags).report(), &["path"])
}

/// A server on loopback. Gives its URL, and the paths that it has been asked for.
fn serve(answer: impl Fn(&str) -> (u16, String) + Send + 'static) -> (String, Arc<Mutex<Vec<String>>>) {
    let (listener, asked) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<Mutex<Vec<_>>>::default());
    let (url, log) = (format!("http://{}", listener.local_addr().unwrap()), asked.clone());
    std::thread::spawn(move || {
        let mut hanging = Vec::new();
        for mut stream in listener.incoming().flatten() {
            let head: Vec<_> =
                BufReader::new(&stream).lines().map_while(Result::ok).take_while(|it| !it.is_empty()).collect();
            let path = head[0].split(' ').nth(1).unwrap();
            log.lock().unwrap().push(path.to_owned());
            match answer(path) {
                (0, _) => hanging.push(stream),
                (status, body) => _ = write!(stream, "HTTP/1.1 {status} X\r\nConnection: close\r\n\r\n{body}"),
            }
        }
    });
    (url, asked)
}

#[test]
fn a_kube_version_decides_which_kinds_fields_and_values_there_are() {
    let pod = |spec: Value| merged(deployment("d", &json!({})), &json!({"spec": {"template": {"spec": spec}}}));
    for (manifest, refusing, taking, words) in [
        (pod(json!({"hostnameOverride": "a"})), "1.33", "1.34", "A later Kubernetes has the field"),
        (
            pod(json!({"resourceClaims": [{"name": "a", "source": {"resourceClaimName": "a"}}]})),
            "1.31",
            "v1.30.2",
            "source",
        ),
        (deployment("d", &json!({"env": [{"name": "1st"}]})), "1.31", "1.32", "not start with a digit"),
        (object("resource.k8s.io/v1", "DeviceClass", "d", json!({})), "1.33", "1.34", "does not serve DeviceClass"),
        (object("flowcontrol.apiserver.k8s.io/v1beta3", "FlowSchema", "f", json!({})), "1.32", "1.31", "has removed"),
    ] {
        let told = |version| {
            findings_as(
                &check(manifest.to_string(), &["-o=json", "--kube-version", version]).report(),
                &["message", "hint"],
            )
        };
        assert_contains(&told(refusing).concat(), &[words]);
        assert_eq!(told(taking), [""; 0]);
    }
    assert_contains(&check("", &["--kube-version=1.29"]).stderr, &["from 1.30 to"]);
    assert_contains(&read("charts/prunesafe/Chart.yaml"), &["kubeVersion: \">=1.30."]);
}

#[test]
fn a_folder_is_read_in_the_catalogs_layout_or_by_a_template() {
    let dir = repository(&[
        ("app.yaml", &[gadget("v1"), gadget("v2")].join("\n---\n")),
        ("catalog/example.org/gadget_v1.json", &schema()),
        ("own/v1.33.0-standalone-strict/gadget-example-v1.json", &schema()),
    ]);
    assert_contains(
        &run(&mut check_in(&dir, &["app.yaml"])).succeeded(),
        &["--crds or --cluster", "--schema-location https"],
    );
    for location in ["catalog", "catalog/{{.Group}}/{{ .ResourceKind }}_{{.ResourceAPIVersion}}.json", "own/"] {
        let flags = ["--schema-location=default", "--schema-location", location, "--kube-version=1.33"];
        assert_eq!(paths(&dir, &flags), TYPO_AND_RANGE, "{location}");
        assert_eq!(report(&dir, &flags).json()["summary"]["withoutSchema"], json!({"example.org/v2 Gadget": 1}));
    }
    for (location, words) in
        [("catalogue/{{.Group}}.json", "catalogue does not exist"), ("{{.Kind}}.json", "may only have {{.Group}}")]
    {
        assert_contains(&report(&dir, &["--schema-location", location]).stderr, &[words]);
    }
    // Only a field that looks like a typo is surely no newer one.
    write(&dir, "app.yaml", gadget("v1").replace("settings", "setings"));
    let found = report(&dir, &["--schema-location=catalog"]).report();
    assert_eq!(findings_as(&found, &["action", "path"]), ["warn spec.colour", "deny spec.setings", "deny spec.size"]);
    write(&dir, "crd.json", crd("example.org", "Gadget", &json!({"size": {"type": "integer"}})).to_string());
    assert!(!paths(&dir, &["--schema-location=catalog", "--crds=crd.json"]).contains(&"spec.size".into()));
}

#[test]
fn a_url_is_fetched_only_if_asked_for_and_then_once_a_day() {
    let is_up = Arc::new(Mutex::new(true));
    let (url, asked) = serve({
        let is_up = is_up.clone();
        move |path| match (*is_up.lock().unwrap(), path.ends_with("gadget_v1.json")) {
            (false, _) => (503, String::new()),
            (true, has_it) => {
                if has_it {
                    (200, schema())
                } else {
                    (404, "no".into())
                }
            }
        }
    });
    let named = |file: &str| format!("# yaml-language-server: $schema={url}/{file}\n---\n{}", gadget("v1"));
    let dir = repository(&[("app.yaml", &named("copied-along.json"))]);
    assert_eq!(paths(&dir, &["--fetch"]), [""; 0]);
    write(&dir, "app.yaml", named("gadget_v1.json"));
    assert_eq!((paths(&dir, &[]).len(), asked.lock().unwrap().len()), (0, 0));
    assert_eq!(paths(&dir, &["--fetch"]), TYPO_AND_RANGE);

    write(&dir, "app.yaml", [gadget("v1"), gadget("v2")].join("\n---\n"));
    for _ in 0..2 {
        assert_eq!(paths(&dir, &["--schema-location", &url]), TYPO_AND_RANGE);
        assert_eq!(asked.lock().unwrap().len(), 4);
    }
    *is_up.lock().unwrap() = false;
    for file in dir.path().join("cache/prunesafe/schemas").read_dir().unwrap() {
        std::fs::File::open(file.unwrap().path())
            .unwrap()
            .set_modified(SystemTime::now() - Duration::from_hours(25))
            .unwrap();
    }
    assert_eq!(paths(&dir, &["--schema-location", &url]), TYPO_AND_RANGE);
    assert_contains(&report(&dir, &["--schema-location", &url]).stdout, &["more than a day old"]);
}

#[test]
fn a_fetch_that_fails_is_an_error_that_names_its_cause_and_no_credential() {
    let (url, _) = serve(|path| match path.split('/').nth(1) {
        Some("large") => (200, " ".repeat(17 << 20)),
        Some("page") => (200, "<html>".into()),
        Some("hanging") => (0, String::new()),
        _ => (500, String::new()),
    });
    let dir = repository(&[("app.yaml", &gadget("v1"))]);
    for (path, words) in
        [("large", "larger than 16 MiB"), ("page", "not JSON"), ("broken", "answered 500"), ("hanging", "timed out")]
    {
        let ran = report(&dir, &["--schema-location", &format!("{}/{path}", url.replace("//", "//me:hunter2@"))]);
        assert!(ran.code == Some(2) && !ran.stdout.contains("hunter2"), "{ran:?}");
        assert_contains(&ran.stdout, &["cannot get its schema", words]);
    }
}
