use super::{assert_denies, denial};
use crate::support::*;

#[test]
fn refuses_to_start_with_a_reason() {
    let dir = tempfile::tempdir().unwrap();
    let file = |name, content: &str| write(&dir, name, content).display().to_string();
    let (one, other) = (development_certificate(), development_certificate());
    let [cert, foreign_key] =
        [one.path().join("tls.crt"), other.path().join("tls.key")].map(|path| path.display().to_string());
    for (flags, reasons) in [
        (
            vec!["--crds", BINDING_CRD, "--config", &file("c.yaml", "rules:\n  unknown-field: {mdoe: warn}")],
            &["c.yaml: line 2, column 19", "Did you mean rules.unknown-field.mode?"][..],
        ),
        (vec!["--crds", "examples/manifests"], &["there is no CustomResourceDefinition in examples/manifests"]),
        (vec!["--crds", "absent"], &["cannot read CRDs from absent", "No such file"]),
        (
            vec![
                "--crds",
                &file("old.yaml", "{apiVersion: apiextensions.k8s.io/v1beta1, kind: CustomResourceDefinition}"),
            ],
            &["not apiextensions.k8s.io/v1"],
        ),
        (
            vec!["--crds", BINDING_CRD, "--audit-log", "absent/audit.log"],
            &["cannot open the audit log absent/audit.log"],
        ),
        (
            vec!["--crds", BINDING_CRD, "--tls-cert", &cert, "--tls-key", &foreign_key],
            &["the key does not match the certificate"],
        ),
        (vec!["--register-url", "http://127.0.0.1"], &["expected an https URL"]),
        (
            vec!["--register-url", "https://127.0.0.1", "--kubeconfig", &file("k", "users: [token: hunter2")],
            &["not a valid kubeconfig"],
        ),
        (vec![], &["--crds", "--register-url"]),
    ] {
        let ran = run(prunesafe().args(["serve", "--listen=127.0.0.1:0", "--admin-listen=127.0.0.1:0"]).args(flags));
        ran.failed_with(reasons);
        assert!(ran.code == Some(2) && !ran.stderr.contains("hunter2"));
    }
}

#[test]
fn reloads_through_a_symlink_swap_and_keeps_the_last_good_configuration() {
    let volume = tempfile::tempdir().unwrap();
    let update = |config: &str| project(volume.path(), [("config.yaml", config.into())]);
    update("");
    let server = Server::standalone(&["--config", volume.path().join("config.yaml").to_str().unwrap()]);
    let response = || server.check("validate", &denial());
    assert_denies(&server);

    update("mode: warn");
    eventually("it only warns", || response()["warnings"].is_array());
    update("mode: wran");
    eventually("it has complained", || server.process.log().contains("keeping the last good config"));
    assert_contains(&server.process.log(), &["line 1, column 1", "is not a mode"]);
    assert!(response()["warnings"].is_array() && server.metric(&["reload_failures_total", "config"]) == 1);

    update("mode: audit");
    eventually("it only records", || response()["warnings"].is_null());
    assert_eq!(response()["auditAnnotations"]["decision"], "audit");
}

#[test]
fn serves_the_users_certificate_and_its_successor() {
    let (volume, first, second) = (tempfile::tempdir().unwrap(), development_certificate(), development_certificate());
    let install = |from: &tempfile::TempDir| {
        project(volume.path(), ["tls.crt", "tls.key"].map(|name| (name, read(from.path().join(name)).into())))
    };
    install(&first);
    let [cert, key] = ["tls.crt", "tls.key"].map(|name| volume.path().join(name).display().to_string());
    let server = Server::standalone(&["--tls-cert", &cert, "--tls-key", &key]);
    let is_trusted_by = |issuer: &tempfile::TempDir| {
        let ca = reqwest::Certificate::from_pem(read(issuer.path().join("ca.crt")).as_bytes()).unwrap();
        https()
            .tls_danger_accept_invalid_certs(false)
            .tls_certs_only([ca])
            .build()
            .unwrap()
            .post(server.url("validate"))
            .send()
            .is_ok()
    };
    assert!(is_trusted_by(&first) && !is_trusted_by(&second));

    write(&volume, "tls.key", "junk");
    eventually("the bad key is counted", || server.metric(&["reload_failures_total", "certificate"]) == 1);
    assert!(is_trusted_by(&first));
    install(&second);
    eventually("the new certificate is served", || is_trusted_by(&second));
}
