//! Applications that are not healthy: `why` follows them down to the cause, and its remedy makes them healthy.

use serde_json::{Value, json};

use super::why::{explained, synced};
use crate::support::*;

struct Site<'a> {
    cluster: &'a Cluster,
    argo: ArgoCd<'a>,
    nodes: Nodes<'a>,
}

impl<'a> Site<'a> {
    fn start(cluster: &'a Cluster) -> Self {
        Self { cluster, nodes: Nodes::start(cluster), argo: ArgoCd::tracking_by(cluster, "annotation") }
    }

    /// Waits until the controllers have met the trouble.
    #[track_caller]
    fn shows(&self, app: &App<'_>, cause_and_path: &str, words: &[&str]) -> Explained {
        let mut shown = Vec::new();
        eventually(&format!("why says {cause_and_path}"), || {
            let causes = explained(self.cluster, app).causes();
            if causes != shown {
                println!("{}: {causes:?}", app.name());
            }
            shown = causes;
            !shown.is_empty() && shown.iter().all(|cause| cause == cause_and_path)
        });
        explained(self.cluster, app).is(cause_and_path, words)
    }

    #[track_caller]
    fn recovers_with(&self, app: &App<'_>, manifests: &[&Value]) {
        app.commit(manifests);
        app.start_sync(&[]);
        eventually("the Application is healthy", || {
            self.nodes.run_pods();
            let (is_synced, state) = (app.compare() == "Synced", app.get());
            is_synced && state["operation"].is_null() && state["status"]["health"]["status"] == "Healthy"
        });
        assert_eq!(explained(self.cluster, app).causes(), [""; 0]);
    }
}

fn with_pod(workload: &Value, spec: &Value) -> Value {
    merged(workload.clone(), &json!({"spec": {"template": {"spec": spec}}}))
}

fn requesting(name: &str, resource: &str, amount: &str) -> Value {
    deployment(name, &json!({"resources": {"requests": {resource: amount}}}))
}

#[test]
#[ignore = "needs a control plane and Argo CD: run scripts/test"]
fn pods_that_are_refused_or_get_no_node() {
    let cluster = Cluster::with_crds(&[""; 0]);
    let site = Site::start(&cluster);
    let within = |namespace: &str, object| merged(object, &json!({"metadata": {"namespace": namespace}}));

    cluster.create_namespace("tight");
    let quota = within("tight", core("ResourceQuota", "team", &json!({"spec": {"hard": {"requests.memory": "1Gi"}}})));
    cluster.create(&quota).accepted();
    eventually("the quota counts", || cluster.fetch(&quota)["status"]["used"].is_object());
    let big = |amount| within("tight", requesting("big", "memory", amount));
    let app = synced(&site.argo, "quota", &[&big("8Gi")]);
    site.shows(&app, "quota ", &["cannot create a pod", "requests.memory=8Gi", "\"team\""]);
    app.wait_until("Synced");
    assert_eq!(Explained::by(&cluster, &["applications", "-A"]).causes(), ["quota "]);
    assert_eq!(Explained::by(&cluster, &["deployment/big", "-n=tight"]).causes(), ["quota "]);
    site.recovers_with(&app, &[&big("512Mi")]);

    let labels = json!({"pod-security.kubernetes.io/enforce": "baseline"});
    cluster
        .create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "strict", "labels": labels}}))
        .accepted();
    let plain =
        within("strict", merged(stateful_set("agent", "1Gi"), &json!({"spec": {"volumeClaimTemplates": null}})));
    let app = synced(&site.argo, "security", &[&with_pod(&plain, &json!({"hostNetwork": true}))]);
    site.shows(&app, "denied ", &["baseline", "hostNetwork=true"]);
    site.recovers_with(&app, &[&plain]);

    let app = synced(&site.argo, "room", &[&requesting("wide", "cpu", "64")]);
    site.shows(&app, "unschedulable ", &["Insufficient cpu", "Lower the pod's requests"]);
    site.recovers_with(&app, &[&requesting("wide", "cpu", "1")]);

    let web = deployment("picky", &json!({}));
    let app = synced(&site.argo, "selector", &[&with_pod(&web, &json!({"nodeSelector": {"disk": "fast"}}))]);
    site.shows(&app, "unschedulable ", &["node affinity/selector", "Correct the pod's nodeSelector"]);
    site.recovers_with(&app, &[&web]);
}

#[test]
#[ignore = "needs a control plane and Argo CD: run scripts/test"]
fn pods_that_need_an_object_which_does_not_exist() {
    let cluster = Cluster::with_crds(&[""; 0]);
    let site = Site::start(&cluster);
    let class = json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "needed"}, "value": 1});
    let optional = json!({"name": "b", "secret": {"secretName": "absent", "optional": true}});
    for (kind, spec) in [
        ("ConfigMap", json!({"volumes": [{"name": "a", "configMap": {"name": "needed"}}, optional]})),
        (
            "Secret",
            json!({"containers": [{"name": "app", "image": "a", "envFrom": [{"secretRef": {"name": "needed"}}]}]}),
        ),
        ("ServiceAccount", json!({"serviceAccountName": "needed"})),
        ("PriorityClass", json!({"priorityClassName": "needed"})),
    ] {
        let web = with_pod(&deployment(&kind.to_lowercase(), &json!({})), &spec);
        let app = synced(&site.argo, &kind.to_lowercase(), &[&web]);
        site.shows(&app, "missing-object ", &[&format!("needs the {kind} \"needed\"")]);
        site.recovers_with(
            &app,
            &[&web, &if kind == "PriorityClass" { class.clone() } else { core(kind, "needed", &json!({})) }],
        );
    }

    let mut ledger = stateful_set("ledger", "1Gi");
    ledger["spec"]["volumeClaimTemplates"][0]["spec"]["storageClassName"] = "fast".into();
    let app = synced(&site.argo, "storage", &[&ledger]);
    site.shows(&app, "missing-object ", &["PersistentVolumeClaim \"data-ledger-0\" needs the StorageClass \"fast\""]);
    let class = json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": "fast"}, "provisioner": "example.com/disks"});
    cluster.create(&class).accepted();
    let spec = json!({"storageClassName": "fast", "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}, "hostPath": {"path": "/a"},
                      "claimRef": {"namespace": "shop", "name": "data-ledger-0"}});
    cluster
        .create(&json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "a"}, "spec": spec}))
        .accepted();
    site.recovers_with(&app, &[&ledger]);

    let volume = |name: &str, size: &str| {
        let spec = json!({"storageClassName": "local", "accessModes": ["ReadWriteOnce"], "capacity": {"storage": size}, "hostPath": {"path": "/a"}});
        cluster
            .create(&json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": spec}))
            .accepted()
    };
    volume("small", "900Mi");
    let claim = merged(
        labelled("PersistentVolumeClaim", "large"),
        &json!({"metadata": {"labels": null}, "spec": {"storageClassName": "local"}}),
    );
    let app = synced(&site.argo, "static", &[&claim]);
    let answer = site.shows(&app, "no-volume ", &["\"small\" has 900Mi, and the claim asks for 1Gi"]);
    assert!(!answer.0.to_string().contains("claimRef"));
    volume("fitting", "1Gi");
    // The controller would look at the claim again only after 15 seconds.
    cluster.patch(&claim, "", &json!({"metadata": {"annotations": {"changed": "now"}}})).accepted();
    site.recovers_with(&app, &[&claim]);

    let single = merged(stateful_set("single", "1Gi"), &json!({"spec": {"volumeClaimTemplates": null}}));
    let app = synced(&site.argo, "leftover", &[&single]);
    site.nodes.report("app=single", "Running", &json!({}));
    cluster.kubectl(&["delete", "statefulset/single"]).succeeded();
    app.sync().succeeded();
    site.shows(&app, "stuck-deleting ", &["\"single-0\" must end before", "certainly off"]);
    site.recovers_with(&app, &[&single]);

    cluster.kubectl(&["delete", "statefulset/single", "--cascade=orphan"]).succeeded();
    let labels = json!({"tier": "data"});
    let relabelled = merged(
        single,
        &json!({"spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}}}),
    );
    app.commit(&[&relabelled]);
    app.sync().succeeded();
    site.shows(&app, "conflict ", &["an earlier pod has that name", "selector's tier"]).follow(&cluster);
    site.recovers_with(&app, &[&relabelled]);

    let settings = core("ConfigMap", "database", &json!({}));
    let hook = |annotations: Value| {
        let container = json!({"name": "a", "image": "a", "envFrom": [{"configMapRef": {"name": "database"}}]});
        merged(
            with_pod(&job("migrate", "a"), &json!({"containers": [container]})),
            &json!({"metadata": {"annotations": annotations}}),
        )
    };
    let app = site.argo.application("hook", &[&hook(json!({"argocd.argoproj.io/hook": "PreSync"})), &settings]);
    app.start_sync(&[]);
    site.shows(&app, "applied-too-late ", &["ConfigMap \"database\"", "only later", "hook: Sync", "terminate-op"]);
    let later = hook(json!({"argocd.argoproj.io/hook": "Sync", "argocd.argoproj.io/sync-wave": "1"}));
    app.commit(&[&later, &settings]);
    assert_contains(
        &explained(&cluster, &app).0["summary"].to_string(),
        &["earlier revision", "terminate-op argocd/hook"],
    );
    app.change(&json!({"status": {"operationState": {"phase": "Terminating"}}}));
    eventually("the sync has ended", || app.get()["operation"].is_null());
    let waiting =
        merged(job("wait", "a"), &json!({"metadata": {"annotations": {"argocd.argoproj.io/hook": "PreSync"}}}));
    let circle = site.argo.application("circle", &[&waiting, &deployment("database", &json!({}))]);
    circle.start_sync(&[]);
    site.shows(&circle, "waiting ", &["only later: Deployment \"database\"", "remove its hook annotation"]);
    site.recovers_with(&app, &[&later, &settings]);
}

#[test]
#[ignore = "needs a control plane and Argo CD: run scripts/test"]
fn containers_that_do_not_start_or_do_not_keep_running() {
    let cluster = Cluster::with_crds(&[""; 0]);
    let site = Site::start(&cluster);
    let waiting = |reason: &str, message: &str| json!({"state": {"waiting": {"reason": reason, "message": message}}});
    let ended = |reason: &str, code: u8| {
        let last = json!({"lastState": {"terminated": {"reason": reason, "exitCode": code, "message": "hunter2"}}});
        merged(waiting("CrashLoopBackOff", "back-off 10s restarting failed container"), &last)
    };
    let not_found =
        "Failed to pull image \"app:v1a\": rpc error: code = NotFound desc = failed to resolve reference: not found";
    let refused = "probe failed: Get \"http://127.0.0.9:81/\": dial tcp 127.0.0.9:81: connect: connection refused";
    let cases = [
        (
            "Pending",
            waiting("ImagePullBackOff", "Back-off pulling image"),
            not_found.to_owned(),
            "image-pull ",
            ["\"app:v1a\"", "name or tag"],
        ),
        (
            "Pending",
            waiting("CreateContainerConfigError", "couldn't find key url in Secret shop/db"),
            String::new(),
            "missing-object ",
            ["\"url\"", "\"db\""],
        ),
        (
            "Running",
            ended("Error", 1),
            format!("Liveness {refused}"),
            "crashing ",
            ["exit code 1", "-c app --previous"],
        ),
        ("Running", ended("Error", 127), String::new(), "crashing ", ["exit code 127", "a command was not found"]),
        ("Running", ended("OOMKilled", 137), String::new(), "crashing ", ["out of memory", "memory limit"]),
        ("Running", ended("Error", 143), format!("Liveness {refused}"), "crashing ", [":81", "probe's port"]),
        (
            "Running",
            json!({"state": {"running": {}}}),
            format!("Readiness {refused}"),
            "not-ready ",
            [":81", "probe's port"],
        ),
    ];
    for (index, (phase, container, warning, cause, words)) in cases.into_iter().enumerate() {
        let name = format!("web{index}");
        let app = synced(&site.argo, &name, &[&deployment(&name, &json!({}))]);
        let pod = site.nodes.report(&format!("app={name}"), phase, &container);
        if !warning.is_empty() {
            site.nodes.warn(&pod, "Failed", &warning);
        }
        site.shows(&app, cause, &words);
        site.recovers_with(&app, &[&deployment(&name, &json!({"image": "fixed"}))]);
    }

    let probing = |port: Value| deployment("probing", &json!({"readinessProbe": {"tcpSocket": {"port": port}}}));
    let app = synced(&site.argo, "probing", &[&probing("admin".into())]);
    site.nodes.report("app=probing", "Running", &json!({"state": {"running": {}}}));
    site.shows(&app, "not-ready ", &["probe for the port \"admin\"", "a port number"]);
    site.recovers_with(&app, &[&probing(80.into())]);

    let ledger = |image| {
        let set = merged(stateful_set("ledger", "1Gi"), &json!({"spec": {"volumeClaimTemplates": null}}));
        with_pod(&set, &json!({"containers": [{"name": "app", "image": image}]}))
    };
    let app = synced(&site.argo, "stateful", &[&ledger("bad")]);
    site.nodes.report("app=ledger", "Running", &ended("Error", 1));
    site.shows(&app, "crashing ", &["delete the old pod if it still exists"]);
    app.commit(&[&ledger("good")]);
    app.sync().succeeded();
    site.shows(&app, "not-ready ", &["an earlier template"]).follow(&cluster);
    site.recovers_with(&app, &[&ledger("good")]);

    let bare = |policy| {
        core(
            "Pod",
            "bare",
            &json!({"metadata": {"labels": {"app": "bare"}}, "spec": {"restartPolicy": policy, "containers": [{"name": "a", "image": "a"}]}}),
        )
    };
    let app = synced(&site.argo, "bare", &[&bare("Never")]);
    site.nodes.report("app=bare", "Running", &json!({"ready": true}));
    app.compare();
    site.shows(&app, "waiting ", &["restartPolicy: Never"]);
    cluster.kubectl(&["delete", "pod/bare", "--force"]).succeeded();
    site.recovers_with(&app, &[&bare("Always")]);

    let app = synced(&site.argo, "job", &[&job("once", "a")]);
    let as_root = waiting("CreateContainerConfigError", "container has runAsNonRoot and image will run as root");
    site.nodes.report("job-name=once", "Pending", &as_root);
    site.shows(&app, "crashing ", &["runAsUser", "after the fix, delete the Job"]);
    cluster.kubectl(&["delete", "job/once"]).succeeded();
    site.recovers_with(&app, &[&with_pod(&job("once", "a"), &json!({"securityContext": {"runAsUser": 1}}))]);
}

#[test]
#[ignore = "needs a control plane and Argo CD: run scripts/test"]
fn a_custom_resource_that_is_not_ready_and_a_field_that_a_pod_has_lost() {
    let cluster = Cluster::with_crds(&[""; 0]);
    let site = Site::start(&cluster);
    let mut definition = crd("example.com", "Cache", &json!({"licenceSecretName": {"type": "string"}}));
    let status = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["status"] = status;
    cluster.create(&definition).accepted();
    cluster.wait_for_crds();
    let cache = object("example.com/v1", "Cache", "main", json!({"licenceSecretName": "licence"}));
    let app = synced(&site.argo, "cache", &[&cache]);
    let report = |status: &str, message: &str| {
        let conditions = json!([{"type": "Ready", "status": status, "reason": "Reconciled", "message": message}]);
        cluster.operator_patches(&cache, &json!({"status": {"conditions": conditions}})).accepted()
    };
    let stored = report("False", "waiting for replicas");
    site.shows(&app, "not-ready ", &["names objects that do not exist: the Secret \"licence\""]);
    site.nodes.warn(&stored, "Failed", "secret \"licence\" not found");
    site.shows(
        &app,
        "not-ready ",
        &["Ready=False", "waiting for replicas", "secret \"licence\" not found", "Create the missing object"],
    );
    let success = json!({"involvedObject": {"kind": "Cache", "namespace": "shop", "uid": stored["metadata"]["uid"]}, "type": "Normal",
                         "message": "synced successfully", "lastTimestamp": "2999-01-01T00:00:00Z"});
    cluster.create(&core("Event", "success", &success)).accepted();
    site.shows(&app, "not-ready ", &["A newer Event says: synced successfully", "already fixed"]);
    let owner =
        json!([{"apiVersion": "example.com/v1", "kind": "Cache", "name": "main", "uid": stored["metadata"]["uid"]}]);
    let child = merged(requesting("replicas", "cpu", "64"), &json!({"metadata": {"ownerReferences": owner}}));
    cluster.create_as(OPERATOR, &child).accepted();
    site.shows(&app, "unschedulable ", &["its Pod \"replicas-", "Insufficient cpu"]);
    report("True", "");
    site.recovers_with(&app, &[&cache]);

    let web = with_pod(&deployment("web", &json!({})), &json!({"hostname": "hunter2"}));
    let example = core("Pod", "example", &json!({"spec": web["spec"]["template"]["spec"]}));
    register_other_webhook(&cluster, &example, &json!([{"op": "add", "path": "/spec/hostname", "value": ""}]));
    let app = synced(&site.argo, "stripped", &[&web]);
    site.shows(&app, "cleared-field spec.template.spec.hostname", &["its Pod \"web-", "mutating webhook"]);
    cluster.kubectl(&["delete", "mutatingwebhookconfigurations", "--all"]).succeeded();
    eventually("the webhook is gone", || cluster.dry_run(&example).body["spec"]["hostname"].is_string());
    site.recovers_with(&app, &[&with_pod(&web, &json!({"subdomain": "restarted"}))]);
}

#[test]
#[ignore = "needs a control plane and Argo CD: run scripts/test"]
fn a_rolling_update_whose_old_pod_holds_the_only_volume() {
    let cluster = Cluster::with_crds(&[""; 0]);
    let site = Site::start(&cluster);
    let spec = json!({"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}, "hostPath": {"path": "/a"}});
    cluster
        .create(&json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "a"}, "spec": spec}))
        .accepted();
    let claim = merged(labelled("PersistentVolumeClaim", "books"), &json!({"metadata": {"labels": null}}));
    let volumes = json!({"volumes": [{"name": "a", "persistentVolumeClaim": {"claimName": "books"}}]});
    let web = |image| with_pod(&deployment("web", &json!({"image": image})), &volumes);
    let app = site.argo.empty_application("rolling");
    app.create(&json!({}));
    site.recovers_with(&app, &[&claim, &web("old")]);

    let labelled_anew = merged(web("new"), &json!({"spec": {"template": {"metadata": {"labels": {"age": "new"}}}}}));
    app.commit(&[&claim, &labelled_anew]);
    app.sync().succeeded();
    site.nodes.report("age=new", "Running", &json!({"state": {"running": {}}}));
    site.shows(&app, "no-volume ", &["ReadWriteOnce claim \"books\"", "strategy Recreate"]);
    let mut recreated = merged(web("new"), &json!({"spec": {"strategy": {"type": "Recreate"}}}));
    recreated["spec"]["strategy"]["rollingUpdate"] = Value::Null;
    site.recovers_with(&app, &[&claim, &recreated]);
}
