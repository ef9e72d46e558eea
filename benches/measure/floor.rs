//! A webhook that does nothing, on prunesafe's own HTTP and TLS stack.

use std::process::Command;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::*;

pub struct Floor {
    _process: Process,
    port: u16,
    certificate: TempDir,
}

impl Floor {
    /// The command runs this benchmark's own program.
    pub fn start(mut command: Command) -> Self {
        let (certificate, port) = (development_certificate(), free_port());
        let address = format!("127.0.0.1:{port}");
        command.args(["floor", &address]).arg(certificate.path());
        let mut process = Process::start(&mut command, &certificate.path().join("floor.log"));
        process.wait_until("the floor listens", || std::net::TcpStream::connect(&address).is_ok());
        Self { _process: process, port, certificate }
    }

    pub fn url(&self) -> String {
        format!("https://127.0.0.1:{}/", self.port)
    }

    /// Registers the floor as a validating webhook, through prunesafe's Service. `selection` has the webhook's rules,
    /// selectors and conditions.
    pub fn register(&self, cluster: &Cluster, name: &str, selection: &Value) {
        let service = json!({"name": "prunesafe", "namespace": "prunesafe", "port": self.port});
        let ca = STANDARD.encode(read(self.certificate.path().join("ca.crt")));
        // A failed call must not pass for a fast call.
        let webhook = json!({"name": format!("{name}.example.com"), "admissionReviewVersions": ["v1"], "sideEffects": "None",
                             "failurePolicy": "Fail", "clientConfig": {"service": service, "caBundle": ca}});
        let configuration = json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration",
                                   "metadata": {"name": name}, "webhooks": [merged(webhook, selection)]});
        cluster.create(&configuration).accepted();
    }
}

/// The cheapest condition that there is: a constant.
pub fn constant_condition(value: bool) -> Value {
    json!([{"name": "constant", "expression": value.to_string()}])
}
