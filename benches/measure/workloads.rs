//! The reviews that are posted.

use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use crate::support::*;

pub struct Workload {
    pub name: &'static str,
    pub route: &'static str,
    pub body: String,
    /// prunesafe must answer with this, or it is not doing the work.
    pub expected: &'static str,
    /// `None` if the policy cannot do it.
    pub expected_of_opa: Option<&'static str>,
}

pub fn all() -> [Workload; 5] {
    let workload =
        |name, route, body, expected, expected_of_opa| Workload { name, route, body, expected, expected_of_opa };
    let (allowed, secret) = (r#""allowed":true"#, read("benches/operator-secret.json"));
    let [large, release] = [applied(prometheus(100)), release()].map(|object| review(&object, ADMIN).to_string());
    [
        workload("denial", "validate", denial(), "The field exists in v1", Some("spec/serviceInstanceNamespace")),
        workload("clean resource", "validate", clean(), allowed, Some(allowed)),
        workload("label patch", "mutate", secret.trim().into(), "JSONPatch", Some("JSONPatch")),
        workload("large Prometheus", "validate", large, allowed, None),
        workload("Helm release", "validate", release, "The field exists in v1", None),
    ]
}

/// A captured review, without its indentation. A `Value` would sort its keys, and so spare the server some work.
fn denial() -> String {
    read("tests/fixtures/review.json").lines().map(|line| line.trim().replacen("\": ", "\":", 1)).collect()
}

/// The same review, as it would be for v1.
pub fn clean() -> String {
    let kept = r#""serviceInstanceName":"credstore""#;
    denial().replace("v1alpha1", "v1").replace(kept, &format!(r#"{kept},"serviceInstanceNamespace":"integration""#))
}

fn container(index: usize) -> Value {
    json!({"name": format!("sidecar-{index}"), "image": "example.com/sidecar:1.2.3", "args": ["--port=8080", "--verbose"],
           "env": [{"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}],
           "ports": [{"containerPort": 8080, "name": "http"}], "resources": {"limits": {"memory": "64Mi"}}})
}

pub fn prometheus(containers: usize) -> Value {
    object(
        "monitoring.coreos.com/v1",
        "Prometheus",
        "main",
        json!({"replicas": 2, "containers": (0..containers).map(container).collect::<Vec<_>>()}),
    )
}

/// A Deployment, a Service, a ConfigMap, a RoleBinding and a custom resource, as YAML.
pub fn application(index: usize) -> String {
    read("benches/application.yaml").replace("NAME", &format!("shop-{index}"))
}

/// A hundred good manifests and a bad one.
fn release() -> Value {
    let manifest = (0..20)
        .map(application)
        .chain([read("tests/cases/binding-old-version.yaml")])
        .collect::<Vec<_>>()
        .join("---\n");
    let template = json!({"name": "templates/application.yaml", "data": STANDARD.encode(&manifest)});
    pending_release("shop", &json!({"chart": {"templates": [template]}, "manifest": manifest}))
}

pub fn as_json(yaml: &Path) -> Value {
    run(tool("opa").args(["eval", "--format=raw", "input", "--input"]).arg(yaml)).json()
}
