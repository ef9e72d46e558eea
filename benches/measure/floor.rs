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

    /// Has it called for one namespace as these webhooks would be, through prunesafe's Service. The phase is `Validating`
    /// or `Mutating`.
    pub fn register(&self, cluster: &Cluster, namespace: &str, phase: &str, mut webhooks: Value) {
        let service = json!({"name": "prunesafe", "namespace": "prunesafe", "port": self.port});
        let ca = STANDARD.encode(read(self.certificate.path().join("ca.crt")));
        for webhook in webhooks.as_array_mut().unwrap() {
            webhook["name"] = format!("{namespace}-{}", webhook["name"].as_str().unwrap()).into();
            webhook["clientConfig"] = json!({"service": service, "caBundle": ca});
            webhook["namespaceSelector"] = json!({"matchLabels": {"kubernetes.io/metadata.name": namespace}});
            // A failed call must not pass for a fast one.
            webhook["failurePolicy"] = "Fail".into();
        }
        let kind = format!("{phase}WebhookConfiguration");
        let configuration = json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind,
                                   "metadata": {"name": namespace}, "webhooks": webhooks});
        cluster.create(&configuration).accepted();
    }
}
