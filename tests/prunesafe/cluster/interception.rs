use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use crate::support::*;
use crate::writers::Writers;

const INTERCEPT: &str = "intercept: {groups: [example.com]}";
const WIDGETS: &str = "widgets.example.com";

fn is_open(cluster: &Cluster, name: &str) -> bool {
    cluster.crd(name).to_string().contains("prunesafe.dev/open")
}

fn wait_until_intercepted(cluster: &Cluster) {
    eventually("a raw POST is checked", || cluster.dry_run(&widget("v1", "probe", json!({"typo": 1}))).status == 400);
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn opens_crds_of_any_age_and_restores_them_exactly() {
    let cluster = Cluster::with_crds(&[BINDING_CRD]);
    let apply_widgets = || cluster.kubectl(&["apply", "--server-side", "-f", WIDGET_CRD]).succeeded();
    apply_widgets();
    let original = cluster.crd(WIDGETS);
    let mut server = Server::beside(&cluster, INTERCEPT);
    wait_until_intercepted(&cluster);
    assert!(!is_open(&cluster, "servicebindings.services.cloud.sap.com"));

    // The owner's next apply neither conflicts with us nor closes the CRD.
    eventually("the schema is its owner's again", || {
        cluster.kubectl(&["apply", "--server-side", "-f", WIDGET_CRD]).code == Some(0)
    });
    assert!(is_open(&cluster, WIDGETS));
    let later = crd("example.com", "Gadget", &json!({"options": {"type": "object", "title": "Options"}}));
    assert!(cluster.create(&later).quietly_patched().to_string().contains("prunesafe.dev/open: Options"));

    server.reconfigure("");
    eventually("the CRDs are restored", || !is_open(&cluster, WIDGETS) && !is_open(&cluster, "gadgets.example.com"));
    assert_eq!(cluster.crd(WIDGETS), original);
    assert_eq!(cluster.crd("gadgets.example.com")["spec"]["versions"], later["spec"]["versions"]);

    server.reconfigure(INTERCEPT);
    wait_until_intercepted(&cluster);
    let switch =
        |annotation| cluster.kubectl(&["annotate", "mutatingwebhookconfiguration/prunesafe", annotation]).succeeded();
    switch("prunesafe.dev/disabled=true");
    eventually("the emergency switch has restored the CRD", || cluster.crd(WIDGETS) == original);
    switch("prunesafe.dev/disabled-");
    wait_until_intercepted(&cluster);
    server.stop();
    assert_eq!(cluster.crd(WIDGETS), original);
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn leaves_unchanged_fields_alone_and_fails_closed() {
    let cluster = Cluster::with_crds(&[WIDGET_CRD]);
    let mut server = Server::beside(&cluster, INTERCEPT);
    wait_until_intercepted(&cluster);
    let stored =
        cluster.create(&widget("v1", "w", json!({"region": "eu", "parts": [{"name": "a", "weight": 1}]}))).untouched();
    let old = widget("v1alpha1", "w", Value::Null);

    cluster.patch(&old, "", &json!({"spec": {"size": "l"}})).untouched();
    cluster.patch(&old, "/status", &json!({"status": {"phase": "up"}})).untouched();
    cluster.patch(&old, "", &json!({"spec": {"region": "us"}})).denied(&["spec.region is not in example.com/v1alpha1"]);
    cluster
        .patch(&old, "", &json!({"spec": {"parts": [{"name": "first"}, {"name": "a"}]}}))
        .warned(&["The field was restored."]);
    assert_eq!(cluster.fetch(&stored)["spec"]["parts"][1], json!({"name": "a", "weight": 1}));
    cluster
        .patch(&stored, "/status", &json!({"status": {"fromANewerOperator": 1}}))
        .warned(&["status.fromANewerOperator"]);

    cluster.dry_run(&widget("v1", "typed", json!({"newSwitch": false}))).warned(&["spec.newSwitch"]);
    cluster.dry_run(&applied(widget("v1", "authored", json!({"enabeld": false})))).denied(&["spec.enabeld"]);

    server.reconfigure(&format!("{INTERCEPT}\nrules: {{unknown-field: {{mode: patch}}}}"));
    let kept = cluster.create(&widget("v1", "kept", json!({"typo": 1}))).warned(&["spec.typo"]);
    assert_eq!(
        (&kept["spec"]["typo"], &kept["metadata"]["annotations"]["prunesafe.dev/dropped-fields"]),
        (&Value::Null, &json!(r#"{"spec.typo":1}"#))
    );

    let through = |region: Value| {
        cluster.dry_run(&widget("v1alpha1", "through", json!({"region": region}))).warned(&["spec.region"])["spec"]["region"].take()
    };
    assert_eq!([through(json!("eu")), through(json!({"wrong": "type"}))], [json!("eu"), Value::Null]);

    server.process.kill();
    assert_contains(
        cluster.create(&widget("v1", "unchecked", json!({}))).message(),
        &["failed calling webhook", "intercepted-gate.prunesafe.dev"],
    );
    cluster.create_as(OPERATOR, &labelled_secret("other-groups-fail-open")).accepted();
    let restored = run(prunesafe().args(["restore-crds", "--kubeconfig"]).arg(cluster.kubeconfig())).succeeded();
    assert_eq!((restored.trim(), is_open(&cluster, WIDGETS)), ("Restored widgets.example.com.", false));
}

/// Stands in for an operator's typed webhook, which drops what its structs do not have.
fn serve_typed_webhook(certificate: &std::path::Path) -> u16 {
    use rustls::pki_types::pem::PemObject;
    let chain = vec![rustls::pki_types::CertificateDer::from_pem_file(certificate.join("tls.crt")).unwrap()];
    let key = rustls::pki_types::PrivateKeyDer::from_pem_file(certificate.join("tls.key")).unwrap();
    let tls = rustls::ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
    let tls =
        tls.with_safe_default_protocol_versions().unwrap().with_no_client_auth().with_single_cert(chain, key).unwrap();
    let answer = async |call: hyper::Request<hyper::body::Incoming>| {
        let body = http_body_util::BodyExt::collect(call).await.unwrap().to_bytes();
        let request = serde_json::from_slice::<Value>(&body).unwrap()["request"].take();
        let patch = STANDARD.encode(json!([{"op": "replace", "path": "/spec", "value": {}}]).to_string());
        let response = json!({"uid": request["uid"], "allowed": true, "patchType": "JSONPatch", "patch": patch});
        let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response});
        hyper::Response::builder().header("content-type", "application/json").body(review.to_string())
    };
    let port = free_port();
    std::thread::spawn(move || {
        tokio::runtime::Runtime::new().unwrap().block_on(async {
            let listener = tokio::net::TcpListener::bind(("127.0.0.1", port)).await.unwrap();
            let acceptor = tokio_rustls::TlsAcceptor::from(std::sync::Arc::new(tls));
            while let Ok((stream, _)) = listener.accept().await {
                let stream = hyper_util::rt::TokioIo::new(acceptor.accept(stream).await.unwrap());
                let service = hyper::service::service_fn(answer);
                tokio::spawn(hyper::server::conn::http1::Builder::new().serve_connection(stream, service));
            }
        });
    });
    port
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn sees_a_field_that_the_operators_own_webhook_would_remove() {
    let cluster = Cluster::with_crds(&[WIDGET_CRD]);
    let certificate = development_certificate();
    let url = format!("https://127.0.0.1:{}/", serve_typed_webhook(certificate.path()));
    let webhook = json!({"name": "typed.example.com", "sideEffects": "None", "admissionReviewVersions": ["v1"],
        "clientConfig": {"url": url, "caBundle": STANDARD.encode(read(certificate.path().join("ca.crt")))},
        "rules": [{"apiGroups": ["example.com"], "apiVersions": ["*"], "resources": ["widgets"], "operations": ["CREATE"]}]});
    cluster
        .create(&json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration",
                           "metadata": {"name": "widget-operator"}, "webhooks": [webhook]}))
        .accepted();
    eventually("it removes fields", || {
        cluster.dry_run(&widget("v1", "w", json!({"size": "l"}))).body["spec"] == json!({"tier": "basic"})
    });

    let mut server = Server::beside(&cluster, INTERCEPT);
    wait_until_intercepted(&cluster);
    cluster.create(&widget("v1", "w", json!({"typo": 1}))).denied(&["spec.typo"]);
    assert_eq!(server.final_audit().iter().filter(|record| record["dryRun"] == false).count(), 1);
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn switching_it_on_and_off_costs_no_field_and_no_valid_write() {
    let cluster = Cluster::with_crds(&[BINDING_CRD]);
    let link = cluster.link();
    let server = Server::linked(&cluster, &link, WEBHOOK, "");
    // It widens the moment in which our copy of the CRD and the API server's differ.
    link.delay(std::time::Duration::from_millis(150));
    Writers::survive(&cluster, 6, |writers| {
        for groups in ["services.cloud.sap.com", ""].repeat(3) {
            server.reconfigure(&format!("intercept: {{groups: [{groups}]}}"));
            eventually("it is switched", || {
                is_open(&cluster, "servicebindings.services.cloud.sap.com") != groups.is_empty()
            });
            writers.progress(20);
        }
    });
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn a_clean_exit_restores_crds_and_removes_the_registration_however_long_that_takes() {
    let cluster = Cluster::with_crds(&[WIDGET_CRD]);
    let (original, link) = (cluster.crd(WIDGETS), cluster.link());
    let mut server = Server::linked(&cluster, &link, WEBHOOK, INTERCEPT);
    wait_until_intercepted(&cluster);

    // Its requests then take longer than a pod may clean up.
    link.delay(std::time::Duration::from_millis(1500));
    server.stop();
    assert_eq!(cluster.crd(WIDGETS), original);
    assert_eq!(["validating", "mutating"].map(|phase| cluster.registration(phase).status), [404, 404]);
}
