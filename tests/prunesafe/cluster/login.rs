//! Logins that expire.

use std::net::TcpListener;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::{Value, json};

use crate::support::*;

fn kubeconfig_with(cluster: &Cluster, user: Value) -> PathBuf {
    let mut config: Value = read(cluster.kubeconfig()).parse().unwrap();
    config["users"][0]["user"] = user;
    write(&cluster.dir, "user.kubeconfig", config.to_string())
}

/// Its URL. Like many a real one, it takes each refresh token only once.
fn start_provider(id_token: String) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let discovery = json!({"token_endpoint": format!("{url}/token")});
    std::thread::spawn(move || {
        let mut issued = 0;
        for connection in listener.incoming().flatten() {
            let request = PlainRequest::read(&connection).unwrap();
            let (status, body) = if request.method == "GET" {
                (200, discovery.clone())
            } else if request.body.contains(&format!("refresh_token=refresh-{issued}")) {
                issued += 1;
                (200, json!({"access_token": "a", "id_token": id_token, "refresh_token": format!("refresh-{issued}")}))
            } else {
                (400, json!({"error": "invalid_grant", "error_description": "hunter2"}))
            };
            PlainRequest::answer(&connection, status, &body.to_string());
        }
    });
    url
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn an_expired_oidc_token_is_renewed_and_kubectl_stays_logged_in() {
    let cluster = Cluster::with_crds(&[BINDING_CRD]);
    cluster.kubectl(&["create", "serviceaccount", "person"]).succeeded();
    cluster.grant("system:serviceaccount:shop:person", &["*.*"]);
    let provider = start_provider(cluster.kubectl(&["create", "token", "person"]).succeeded().trim().into());
    let expired = format!("e30.{}.c2ln", URL_SAFE_NO_PAD.encode(r#"{"exp":1}"#));
    let oidc = |refresh_token: &str| {
        let config = json!({"idp-issuer-url": provider, "client-id": "kubectl", "id-token": expired, "refresh-token": refresh_token});
        kubeconfig_with(&cluster, json!({"auth-provider": {"name": "oidc", "config": config}}))
    };
    let kubectl = PathBuf::from(tool("kubectl").get_program());
    let scan = |file: &Path, path: &Path| {
        run(prunesafe().args(["scan", "--kubeconfig"]).arg(file).env("PATH", path).env("HOME", cluster.dir.path()))
    };

    let file = oidc("refresh-0");
    scan(&file, Path::new("")).failed_with(&["kubectl cannot be run to renew the token"]);
    assert_contains(&scan(&file, kubectl.parent().unwrap()).succeeded(), &["no findings"]);
    assert_contains(&read(&file), &["refresh-1"]);
    let revoked = scan(&oidc("refresh-0"), kubectl.parent().unwrap());
    revoked.failed_with(&["the OIDC token has expired, and kubectl could not renew the token"]);
    assert!(!revoked.stderr.contains("hunter2"));
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn a_plugin_is_asked_again_when_its_token_is_refused() {
    let cluster = Cluster::with_crds(&[BINDING_CRD]);
    cluster.grant("system:serviceaccount:shop:person", &["*.*"]);
    let log_in = || {
        cluster.kubectl(&["create", "serviceaccount", "person"]).succeeded();
        let token = cluster.kubectl(&["create", "token", "person"]).succeeded();
        let credential = json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": token.trim()}});
        write(&cluster.dir, "credential.json", credential.to_string())
    };
    let exec = json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "cat", "args": [log_in()], "interactiveMode": "Never"});
    let server = Server::attached(prunesafe(), &cluster, &kubeconfig_with(&cluster, json!({"exec": exec})), "");
    let first = read(cluster.dir.path().join("credential.json")).parse::<Value>().unwrap()["status"]["token"].take();
    cluster.kubectl(&["delete", "serviceaccount", "person"]).succeeded();
    log_in();
    eventually("the first token is refused", || cluster.send(first.as_str().unwrap(), "GET", "/api", "").status == 401);
    cluster
        .send(ADMIN, "DELETE", "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/prunesafe", "")
        .accepted();
    eventually("it has registered again", || cluster.registration("validating").status == 200);
    assert_eq!(server.metric(&["schemas_loaded"]), 1);
}
