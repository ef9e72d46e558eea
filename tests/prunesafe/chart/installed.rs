use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::node::{Node, Pod};
use crate::support::*;

pub const SECRET: &str = "/api/v1/namespaces/prunesafe/secrets/prunesafe-certificate";

pub fn wait_until_it_calls(cluster: &Cluster, pods: &[Pod]) {
    cluster.wait_until_it_calls(&pods.iter().map(|pod| pod.admin.as_str()).collect::<Vec<_>>());
}

pub fn fails_closed() -> Value {
    json!({"registration": {"failurePolicy": "Fail", "timeoutSeconds": 30}})
}

/// Runs `disruption` while writes go on, each of which both webhooks must answer.
pub fn without_a_failed_write(cluster: &Cluster, disruption: impl FnOnce()) {
    struct StopOnDrop<'a>(&'a AtomicBool);
    impl Drop for StopOnDrop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    let (done, writes) = (AtomicBool::new(false), AtomicUsize::new(0));
    std::thread::scope(|scope| {
        let _stop = StopOnDrop(&done);
        for _ in 0..2 {
            scope.spawn(|| {
                while !done.load(Ordering::Relaxed) {
                    cluster.dry_run(&labelled_secret("steady")).accepted();
                    writes.fetch_add(1, Ordering::Relaxed);
                    // Paces the load, to leave the two cores to the control plane.
                    std::thread::sleep(std::time::Duration::from_millis(10));
                }
            });
        }
        disruption();
    });
    println!("{} writes, none failed", writes.load(Ordering::Relaxed));
    assert!(writes.into_inner() > 0);
}

/// Makes the change and waits until every pod serves a new certificate. A connection that stays
/// open never meets one, so all the while the API server is made to open new ones.
fn with_handshakes(cluster: &Cluster, pods: &[Pod], change: impl FnOnce()) {
    let before: Vec<_> = pods.iter().map(Pod::certificates_served).collect();
    change();
    eventually("every pod serves a new certificate", || {
        let is_done = pods.iter().zip(&before).all(|(pod, before)| pod.certificates_served() > *before);
        force_handshakes(cluster);
        is_done
    });
}

/// The API server keeps a client, with its connections, for each bundle that it has seen. So this
/// registers a copy of the webhook with the published CAs and a new comment, and calls that.
fn force_handshakes(cluster: &Cluster) {
    static COPIES: AtomicUsize = AtomicUsize::new(0);
    let mut webhooks = cluster.registration("validating").accepted()["webhooks"].take();
    let bundle = &mut webhooks[0]["clientConfig"]["caBundle"];
    let pem = String::from_utf8(STANDARD.decode(bundle.as_str().unwrap()).unwrap()).unwrap();
    *bundle = STANDARD.encode(format!("{pem}# {}\n", COPIES.fetch_add(1, Ordering::Relaxed))).into();
    let copy = json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration", "metadata": {"name": "copy"}, "webhooks": webhooks});
    cluster.kubectl_with(&["apply", "--server-side"], &copy).succeeded();
    cluster.dry_run(&labelled_secret("handshake")).accepted();
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn works_with_its_own_rights_fails_open_and_leaves_nothing_behind() {
    let cluster = Cluster::with_crds(&[BINDING_CRD, WIDGET_CRD]);
    let _collector = cluster.start_garbage_collector();
    let node = Node::install(&cluster, "helm4", &json!({}));
    let mut pods = node.start_replicas::<2>();
    wait_until_it_calls(&cluster, &pods);
    assert_eq!(pods.iter().map(|pod| pod.process.log().matches("issued a certificate").count()).sum::<usize>(), 1);

    cluster
        .kubectl(&["apply", "--validate=false", "-f", "tests/cases/binding-old-version.yaml"])
        .failed_with(&["The field exists in v1"]);
    assert_eq!(
        cluster.create_as(OPERATOR, &labelled_secret("s")).accepted()["metadata"]["labels"]["app.kubernetes.io/instance"],
        Value::Null
    );
    cluster.create(&role_binding("RoleBinding", "b", "prunesafe", "system")).warned(&["is in \"prunesafe\""]);
    eventually("the Events are there", || cluster.events().len() == 3);
    for pod in &pods {
        let log = pod.process.log();
        assert!(log.lines().all(|line| serde_json::from_str::<Value>(line).unwrap()["level"] == "INFO"), "{log}");
    }

    for pod in &mut pods {
        pod.process.kill();
    }
    cluster.create(&applied(binding("v1alpha1", "unchecked"))).unchecked();
    cluster.create_as(OPERATOR, &labelled_secret("unchecked")).unchecked();

    let _running = node.start_replicas::<1>();
    run(cluster.client("helm4").args(["uninstall", "prunesafe", "-n=prunesafe"])).succeeded();
    assert_nothing_remains(&cluster);
}

pub fn assert_nothing_remains(cluster: &Cluster) {
    let kinds = "validatingwebhookconfigurations,mutatingwebhookconfigurations,clusterroles,clusterrolebindings,secrets,leases,configmaps,serviceaccounts,roles,jobs,flowschemas,prioritylevelconfigurations,validatingadmissionpolicies,validatingadmissionpolicybindings";
    let mut shown = Vec::new();
    eventually("nothing of prunesafe remains", || {
        let all = cluster.kubectl(&["get", kinds, "-n=prunesafe", "-o=name"]).succeeded();
        let remains: Vec<_> = all.lines().filter(|name| name.contains("prunesafe")).map(str::to_owned).collect();
        if remains != shown {
            println!("still there: {remains:?}");
        }
        shown = remains;
        shown.is_empty()
    });
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn renews_and_rotates_its_certificates_without_a_failed_write() {
    let cluster = Cluster::with_crds(&[WIDGET_CRD]);
    let node = Node::install(
        &cluster,
        "helm3",
        &json!({"config": fails_closed(), "certificates": {"lifetime": "30s", "caLifetime": "54s"}}),
    );
    let pods = node.start_replicas::<2>();
    wait_until_it_calls(&cluster, &pods);
    let ca = || cluster.get(SECRET).body["data"]["ca.crt"].take();
    let first_ca = ca();

    without_a_failed_write(&cluster, || {
        with_handshakes(&cluster, &pods, || {});
        assert_eq!(ca(), first_ca, "the first renewal is of the leaf alone");
        with_handshakes(&cluster, &pods, || {});
        assert_ne!(ca(), first_ca, "the second is of the CA");
        with_handshakes(&cluster, &pods, || _ = cluster.send(ADMIN, "DELETE", SECRET, "").accepted());
        let corrupt = json!({"data": {"ca.crt": "anVuaw==", "tls.key": "anVuaw=="}});
        with_handshakes(&cluster, &pods, || _ = cluster.send(ADMIN, "PATCH", SECRET, corrupt.to_string()).accepted());
    });
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn hands_over_to_replicas_with_other_settings_without_a_fight_or_a_failed_write() {
    let cluster = Cluster::with_crds(&[WIDGET_CRD]);
    let node = Node::install(&cluster, "helm3", &json!({"config": fails_closed()}));
    let mut old = node.start_replicas::<2>();
    wait_until_it_calls(&cluster, &old);
    let registration = || cluster.registration("validating").accepted();
    let renewed = || node.get("apis/coordination.k8s.io/v1", "leases/prunesafe")["spec"]["renewTime"].take();

    without_a_failed_write(&cluster, || {
        let mut config = fails_closed();
        config["exemptNamespaces"] = json!(["legacy"]);
        node.upgrade("helm3", &json!({"config": config}));
        let [mut new] = node.start_replicas();
        eventually("the new settings are registered", || registration().to_string().contains("legacy"));
        // The old replicas have had several rounds by the time the lease is renewed three times.
        let mut generations = Vec::new();
        for _ in 0..4 {
            let before = renewed();
            eventually("the lease is renewed", || renewed() != before);
            generations.push(registration()["metadata"]["generation"].take());
        }
        assert!(generations[1..].iter().all(|generation| *generation == generations[1]), "{generations:?}");

        node.terminate(&mut old[0]);
        // A roll-back: the settings that remain are registered again.
        node.terminate(&mut new);
        eventually("the old settings are back", || !registration().to_string().contains("legacy"));
    });

    // A holder that is killed cannot hand over, so its lease has to expire.
    let [mut crashing] = node.start_replicas();
    eventually("the new settings are registered", || registration().to_string().contains("legacy"));
    crashing.process.kill();
    eventually("the old settings are back", || !registration().to_string().contains("legacy"));

    let mut developers = prunesafe();
    developers.args([
        "serve",
        "--listen=127.0.0.1:0",
        "--admin-listen=127.0.0.1:0",
        "--register-url=https://127.0.0.1",
        "--kubeconfig",
    ]);
    let mut developers = Process::start(developers.arg(cluster.kubeconfig()), &cluster.dir.path().join("beside.log"));
    eventually("a server beside the cluster has backed off", || {
        developers.log().contains("belongs to an installed chart")
    });
    developers.signal("TERM");
    assert!(developers.wait().success() && registration()["webhooks"][0]["clientConfig"]["service"].is_object());
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn reloads_the_users_own_certificate_and_checks_the_api_servers() {
    let mut cluster = Cluster::with_crds(&[WIDGET_CRD]);
    let client = development_certificate();
    let user =
        json!({"client-certificate": client.path().join("tls.crt"), "client-key": client.path().join("tls.key")});
    let kubeconfig = write(
        &client,
        "kubeconfig",
        json!({"apiVersion": "v1", "kind": "Config", "users": [{"name": "*", "user": user}]}).to_string(),
    );
    let plugin = |name| json!({"name": name, "configuration": {"apiVersion": "apiserver.config.k8s.io/v1", "kind": "WebhookAdmissionConfiguration", "kubeConfigFile": kubeconfig}});
    let admission = json!({"apiVersion": "apiserver.config.k8s.io/v1", "kind": "AdmissionConfiguration", "plugins": [plugin("ValidatingAdmissionWebhook"), plugin("MutatingAdmissionWebhook")]});
    cluster.kill_api_server();
    cluster.start_api_server(&[
        "--admission-control-config-file",
        write(&client, "admission.json", admission.to_string()).to_str().unwrap(),
    ]);

    let certificates =
        json!({"source": "secret", "secretName": "mine", "clientCA": read(client.path().join("ca.crt"))});
    let node = Node::install(&cluster, "helm4", &json!({"config": fails_closed(), "certificates": certificates}));
    let store_certificate = |ca: &tempfile::TempDir, leaf: &tempfile::TempDir| {
        let files = [(ca, "ca.crt"), (leaf, "tls.crt"), (leaf, "tls.key")]
            .map(|(folder, name)| (name.to_owned(), read(folder.path().join(name)).into()));
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "mine", "namespace": "prunesafe"}, "stringData": serde_json::Map::from_iter(files)});
        cluster.kubectl_with(&["apply", "--server-side"], &secret).succeeded();
    };
    let store_new_certificate = || {
        let folder = development_certificate();
        store_certificate(&folder, &folder);
    };
    store_new_certificate();
    let pods = node.start_replicas::<2>();
    wait_until_it_calls(&cluster, &pods);
    assert!(https().build().unwrap().post(format!("https://{}/validate", pods[0].webhook)).send().is_err());
    eventually("the stranger is counted", || metric_at(&pods[0].admin, &["refused_total", "tls"]) == 1);

    without_a_failed_write(&cluster, || {
        with_handshakes(&cluster, &pods, || {
            store_new_certificate();
            // The kubelets update their volumes at different times.
            node.refresh_volumes(&pods[0]);
            eventually("one pod has the new files", || pods[0].process.log().contains("reloaded the certificate"));
            node.refresh_volumes(&pods[1]);
        });

        let (other_ca, other_name) = (development_certificate(), tempfile::tempdir().unwrap());
        run(std::process::Command::new("certs/dev-cert.sh").arg(other_name.path()).arg("other.svc")).succeeded();
        let served = pods[0].certificates_served();
        for (ca, leaf, reason) in [
            (&other_ca, &client, "the CA has not signed the certificate"),
            (&other_name, &other_name, "the certificate is not for prunesafe.prunesafe.svc"),
        ] {
            store_certificate(ca, leaf);
            node.refresh_volumes(&pods[0]);
            eventually("the pod has rejected the files", || pods[0].process.log().contains(reason));
            force_handshakes(&cluster);
        }
        assert_eq!(pods[0].certificates_served(), served);
    });
}
