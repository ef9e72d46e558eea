//! `why` under Flux. No controller runs: the CRDs and the dry run are those of Flux's command line, Helm is real, and the
//! status is written here in the form that the controllers give it.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::cluster::helm::chart;
use crate::support::*;

pub fn cluster_with_flux() -> Cluster {
    let cluster = Cluster::with_crds(&[WIDGET_CRD]);
    let export = ["install", "--export", "--components=source-controller,kustomize-controller,helm-controller"];
    let all = run(cluster.client("flux").args(export)).succeeded();
    let crds: Vec<_> = all.split("\n---\n").filter(|it| it.contains("\nkind: CustomResourceDefinition\n")).collect();
    run_with_input(cluster.client("kubectl").args(["create", "-f=-"]), crds.join("\n---\n")).succeeded();
    cluster.wait_for_crds();
    cluster.create_namespace("flux-system");
    cluster
}

pub fn create(cluster: &Cluster, api_version: &str, kind: &str, name: &str, spec: Value) -> Value {
    let patch = json!({"metadata": {"namespace": "flux-system"}, "spec": {"interval": "1m"}});
    cluster.create(&merged(object(api_version, kind, name, spec), &patch)).accepted()
}

pub fn condition(of_type: &str, status: &str, reason: &str, message: &str) -> Value {
    json!({"type": of_type, "status": status, "reason": reason, "message": message, "lastTransitionTime": "2026-01-01T00:00:00Z"})
}

pub fn set_status(cluster: &Cluster, object: &Value, status: &Value) {
    cluster.patch(object, "/status?fieldValidation=Strict", &json!({"status": status})).accepted();
}

fn fail(cluster: &Cluster, object: &Value, reason: &str, message: &str) {
    set_status(cluster, object, &json!({"conditions": [condition("Ready", "False", reason, message)]}));
}

fn why(cluster: &Cluster, object: &Value) -> Explained {
    Explained::by(
        cluster,
        &[object["kind"].as_str().unwrap(), object["metadata"]["name"].as_str().unwrap(), "-n=flux-system"],
    )
}

struct Kustomization<'a> {
    cluster: &'a Cluster,
    object: Value,
    folder: PathBuf,
}

impl<'a> Kustomization<'a> {
    fn new(cluster: &'a Cluster, name: &str, spec: &Value) -> Self {
        let spec = merged(json!({"prune": true, "sourceRef": {"kind": "GitRepository", "name": "fleet"}}), spec);
        let object = create(cluster, "kustomize.toolkit.fluxcd.io/v1", "Kustomization", name, spec);
        Self { cluster, object, folder: cluster.dir.path().join(name) }
    }

    fn flux(&self, verb: &str) -> Ran {
        let mut flux = self.cluster.client("flux");
        flux.args([verb, "kustomization", self.object["metadata"]["name"].as_str().unwrap(), "--path"])
            .arg(&self.folder);
        run(flux.args((verb == "diff").then_some("--progress-bar=false")))
    }

    /// Does what the controller would: a dry run, and then the apply and the inventory, or else the failure.
    fn reconcile(&self, manifest: &Value) {
        write(&self.folder, "manifest.yaml", manifest.to_string());
        let diff = self.flux("diff");
        if diff.code > Some(1) {
            return fail(
                self.cluster,
                &self.object,
                "ReconciliationFailed",
                diff.stderr.trim_start_matches(['✗', ' ']).trim(),
            );
        }
        let apply =
            ["apply", "--server-side", "--force-conflicts", "--field-manager=kustomize-controller", "-o=json", "-f=-"];
        let stored = run_with_input(self.cluster.client("kubectl").args(apply), self.flux("build").succeeded()).json();
        let (group, version) = stored["apiVersion"].as_str().map(|it| it.split_once('/').unwrap_or(("", it))).unwrap();
        let [namespace, name] = ["namespace", "name"].map(|key| stored["metadata"][key].as_str().unwrap_or_default());
        let entries =
            [json!({"id": format!("{namespace}_{name}_{group}_{}", stored["kind"].as_str().unwrap()), "v": version})];
        let ready = [condition("Ready", "True", "ReconciliationSucceeded", "Applied revision: main")];
        set_status(
            self.cluster,
            &self.object,
            &json!({"conditions": ready, "inventory": {"entries": entries}, "lastAppliedRevision": "main"}),
        );
    }

    #[track_caller]
    fn settles_with(&self, manifest: &Value) {
        self.reconcile(manifest);
        self.flux("diff").succeeded();
        assert_eq!(why(self.cluster, &self.object).causes(), [""; 0]);
    }
}

#[test]
#[ignore = "needs a control plane and Flux's command line: run scripts/test"]
fn a_kustomization_whose_object_is_refused_or_rewritten() {
    let cluster = cluster_with_flux();
    let apps = Kustomization::new(&cluster, "apps", &json!({"targetNamespace": "shop"}));
    let wiki = merged(deployment("wiki", &json!({})), &json!({"metadata": {"namespace": null}}));
    apps.settles_with(&wiki);
    let recreated = merged(wiki, &json!({"spec": {"strategy": {"type": "Recreate"}}}));
    apps.reconcile(&recreated);
    why(&cluster, &apps.object).is("leftover-field spec.strategy.rollingUpdate", &["-n shop"]).follow(&cluster);
    apps.settles_with(&recreated);

    let jobs = Kustomization::new(&cluster, "jobs", &json!({}));
    jobs.settles_with(&job("migrate", "hunter1"));
    jobs.reconcile(&job("migrate", "hunter2"));
    why(&cluster, &jobs.object).is("immutable-field spec.template", &["kustomize.toolkit.fluxcd.io/force: enabled"]);
    jobs.reconcile(&merged(job("elsewhere", "a"), &json!({"metadata": {"namespace": "absent"}})));
    why(&cluster, &jobs.object).is("missing-namespace ", &["\"absent\""]);
    jobs.reconcile(&object("example.org/v1", "Gadget", "g", json!({})));
    why(&cluster, &jobs.object).is("missing-crd apiVersion", &["Gadget", "dependsOn"]);

    let rule = |version| json!({"apiGroups": ["example.org"], "apiVersions": [version], "operations": ["CREATE"], "resources": ["a"]});
    let configuration = |rules: Value| {
        json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration", "metadata": {"name": "a.b"},
               "webhooks": [{"name": "a.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None",
                             "clientConfig": {"url": "https://127.0.0.1:1"}, "rules": rules}]})
    };
    let (platform, wildcard) =
        (Kustomization::new(&cluster, "platform", &json!({})), configuration(json!([rule("*")])));
    platform.settles_with(&wildcard);
    cluster.operator_patches(&wildcard, &configuration(json!([rule("v1"), rule("v2")]))).accepted();
    assert_eq!(platform.flux("diff").code, Some(1));
    let built = write(&cluster.dir, "built.yaml", platform.flux("build").succeeded());
    let by_file = Explained::by(&cluster, &["-f", built.to_str().unwrap()]);
    let involved = json!({"kind": "Kustomization", "namespace": "flux-system", "name": "platform", "uid": platform.object["metadata"]["uid"]});
    let event = json!({"metadata": {"namespace": "flux-system", "annotations": {"kustomize.toolkit.fluxcd.io/revision": "main"}},
        "involvedObject": involved, "reason": "Progressing", "count": 7, "message": "MutatingWebhookConfiguration/a.b configured"});
    cluster.create(&core("Event", "platform.1", &event)).accepted();
    let by_name = why(&cluster, &platform.object).is("other-manager webhooks[0].rules", &[OPERATOR]);
    assert_eq!((by_file.causes(), by_file.paste()), (by_name.causes(), by_name.paste()));
    assert!(!by_file.0.to_string().contains("ignoreDifferences"));
    by_name.follow(&cluster);
    cluster.kubectl(&["delete", "event/platform.1", "-n=flux-system"]).succeeded();
    platform.settles_with(&wildcard);
    assert_eq!(cluster.fetch(&wildcard)["webhooks"][0]["rules"].as_array().unwrap().len(), 2);
}

#[test]
#[ignore = "needs a control plane and Flux's command line: run scripts/test"]
fn a_kustomization_that_does_not_come_to_apply() {
    let cluster = cluster_with_flux();
    let after = |name, other| Kustomization::new(&cluster, name, &json!({"dependsOn": [{"name": other}]})).object;
    let [apps, middle, base] = [after("apps", "middle"), after("middle", "base"), after("base", "absent")];
    for object in [&apps, &middle, &base] {
        fail(&cluster, object, "DependencyNotReady", "dependency 'flux-system/other' is not ready");
    }
    why(&cluster, &apps).is("misconfigured ", &["flux-system/absent, which was not found"]);
    cluster.patch(&base, "", &json!({"spec": {"dependsOn": [{"name": "middle"}]}})).accepted();
    why(&cluster, &apps).is("misconfigured ", &["form a cycle"]);
    cluster.patch(&base, "", &json!({"spec": {"dependsOn": null}})).accepted();
    why(&cluster, &apps).is("waiting ", &["prunesafe why kustomization/base -n flux-system"]);

    fail(&cluster, &base, "ArtifactFailed", "Source artifact not found, retrying in 30s");
    why(&cluster, &base).is("source-not-ready ", &["there is no GitRepository flux-system/fleet"]);
    let source = json!({"apiVersion": "source.toolkit.fluxcd.io/v1", "kind": "GitRepository",
        "metadata": {"name": "fleet", "namespace": "flux-system"}, "spec": {"interval": "1m", "url": "https://git.invalid/fleet"}});
    cluster.kubectl_with(&["create"], &source).succeeded();
    let refused = json!({"status": {"conditions": [condition("Ready", "False", "GitOperationFailed", "unable to clone 'https://me:hunter2@git.invalid': authentication required")]}});
    cluster
        .kubectl(&[
            "patch",
            "gitrepository/fleet",
            "-n=flux-system",
            "--subresource=status",
            "--type=merge",
            "-p",
            &refused.to_string(),
        ])
        .succeeded();
    why(&cluster, &base).is("source-not-ready ", &["authentication required", "credentials"]);

    fail(
        &cluster,
        &base,
        "HealthCheckFailed",
        "health check failed after 5m0s: timeout waiting for: [Deployment/shop/web status: 'InProgress']",
    );
    why(&cluster, &base).is("waiting ", &["kubectl describe deployment.apps/web -n shop"]);
    cluster.patch(&base, "", &json!({"spec": {"suspend": true}})).accepted();
    why(&cluster, &base).is("suspended ", &["flux resume kustomization base -n flux-system"]);
    let all = Explained::by(&cluster, &["kustomizations", "-A"]);
    assert_eq!(all.0["answers"][0]["cause"], "suspended");
}

#[test]
#[ignore = "needs a control plane and Flux's command line: run scripts/test"]
fn a_helm_release_that_is_stored_apart_from_its_objects() {
    let cluster = cluster_with_flux();
    cluster.create_namespace("storage");
    for helm in ["helm3", "helm4"] {
        let name = &format!("by-{helm}");
        let spec = json!({"chartRef": {"kind": "OCIRepository", "name": "chart"}, "targetNamespace": "shop", "storageNamespace": "storage"});
        let owner = create(&cluster, "helm.toolkit.fluxcd.io/v2", "HelmRelease", name, spec);
        let labels = json!({"helm.toolkit.fluxcd.io/name": name, "helm.toolkit.fluxcd.io/namespace": "flux-system"});
        let labelled = |manifest| merged(manifest, &json!({"metadata": {"labels": labels, "namespace": null}}));
        let upgrade = |argument| {
            let (fought_over, migration) =
                (labelled(widget("v1", name, json!({"size": "l"}))), labelled(job(name, argument)));
            let chart = chart(&cluster, &[("templates/w.yaml", &fought_over), ("templates/j.yaml", &migration)]);
            run(cluster.client(helm).args(["upgrade", "--install", &format!("shop-{name}")]).arg(chart))
        };
        upgrade("hunter1").succeeded();
        let failure = upgrade("hunter2").stderr;
        let mut secret = cluster.fetch(&core("Secret", &format!("sh.helm.release.v1.shop-{name}.v1"), &json!({})));
        cluster.send(ADMIN, "DELETE", &Cluster::path_of(&secret), "").accepted();
        json_patch::merge(&mut secret, &json!({"metadata": {"namespace": "storage", "resourceVersion": null}}));
        cluster.create(&secret).accepted();

        let failure = format!(
            "Helm upgrade failed for release shop/shop-{name} with chart shop@1.0.0: {}",
            failure.split_once("UPGRADE FAILED: ").unwrap().1
        );
        let conditions = [
            condition("Ready", "False", "RollbackSucceeded", "Helm rollback succeeded"),
            condition("Released", "False", "UpgradeFailed", &failure),
        ];
        set_status(&cluster, &owner, &json!({"conditions": conditions}));
        let commands = format!(
            "kubectl delete job.batch/{name} -n shop && flux reconcile helmrelease {name} -n flux-system --force"
        );
        why(&cluster, &owner).is("immutable-field spec.template", &[&commands]);

        set_status(
            &cluster,
            &owner,
            &json!({"conditions": [condition("Ready", "True", "UpgradeSucceeded", "Helm upgrade succeeded")]}),
        );
        let healthy = why(&cluster, &owner);
        assert_eq!((&healthy.0["summary"]["objects"], healthy.causes()), (&json!(2), vec![]));
        cluster.operator_patches(&widget("v1", name, json!({})), &json!({"spec": {"size": "s"}})).accepted();
        let by_object = Explained::by(&cluster, &["widget", name]).is("other-manager spec.size", &["driftDetection"]);
        assert_eq!(why(&cluster, &owner).paste(), by_object.paste());
        by_object.follow(&cluster);
        assert_eq!(why(&cluster, &owner).causes(), [""; 0]);
    }
}

/// Failures of the kinds that users have reported to Flux's trackers.
#[test]
#[ignore = "needs a control plane and Flux's command line: run scripts/test"]
fn a_kustomization_that_fails_as_users_have_reported() {
    let cluster = cluster_with_flux();
    let settings = |value| core("ConfigMap", "settings", &json!({"data": {"port": value}}));

    let homeless = Kustomization::new(&cluster, "homeless", &json!({}));
    let manifest = merged(settings("hunter2"), &json!({"metadata": {"namespace": null}}));
    homeless.reconcile(&manifest);
    why(&cluster, &homeless.object).is("missing-namespace ", &["targetNamespace"]);
    homeless.settles_with(&settings("hunter2"));

    let variables = json!({"postBuild": {"substitute": {"PORT": "8080", "quote": "\""}}});
    let numeric = Kustomization::new(&cluster, "numeric", &variables);
    let web = |value| deployment("web", &json!({"env": [{"name": "PORT", "value": value}]}));
    numeric.reconcile(&web("${PORT}"));
    why(&cluster, &numeric.object).is("invalid-value spec.template.spec.containers[].env[].value", &["${quote}"]);
    numeric.settles_with(&web("${quote}${PORT}${quote}"));

    write(&numeric.folder, "manifest.yaml", web("${MY-PORT").to_string());
    fail(&cluster, &numeric.object, "BuildFailed", &numeric.flux("build").stderr);
    why(&cluster, &numeric.object).is("cannot-render ", &["letters, digits and underscores"]);

    let pod = Kustomization::new(&cluster, "pod", &json!({}));
    let refusal = r#"Pod/shop/tool dry-run failed (Forbidden): pods "tool" is forbidden: error looking up service account shop/tool: serviceaccount "tool" not found"#;
    fail(&cluster, &pod.object, "ReconciliationFailed", refusal);
    why(&cluster, &pod.object).is("missing-object ", &["serviceaccount \"tool\"", "dependsOn"]);

    let crds = Kustomization::new(&cluster, "crds", &json!({}));
    let mut crd = crate::differential::as_kubectl_reads(&cluster, WIDGET_CRD.as_ref()).remove(0);
    crds.settles_with(&crd);
    let stored_in = |versions: &[&str]| {
        let patch = json!({"status": {"storedVersions": versions}}).to_string();
        cluster
            .kubectl(&["patch", "crd/widgets.example.com", "--subresource=status", "--type=merge", "-p", &patch])
            .succeeded();
    };
    stored_in(&["v1alpha1", "v1"]);
    crd["spec"]["versions"].as_array_mut().unwrap().pop();
    crds.reconcile(&crd);
    why(&cluster, &crds.object).is("old-version status.storedVersions", &["Write each", "status.storedVersions"]);
    stored_in(&["v1"]);
    crds.settles_with(&crd);

    let twice = Kustomization::new(&cluster, "twice", &json!({}));
    write(&twice.folder, "manifest.yaml", settings("a").to_string());
    let copy = write(&twice.folder, "copy.yaml", settings("a").to_string());
    fail(&cluster, &twice.object, "BuildFailed", &twice.flux("build").stderr);
    why(&cluster, &twice.object).is("cannot-render ", &["twice"]);
    std::fs::remove_file(copy).unwrap();

    let encrypted =
        "Secret/shop/key is SOPS encrypted, configuring decryption is required for this secret to be reconciled";
    fail(&cluster, &twice.object, "ReconciliationFailed", encrypted);
    why(&cluster, &twice.object).is("cannot-render ", &["spec.decryption"]);

    let never_ready = "health check failed after 5m0.01s: timeout waiting for: [Widget/shop/w status: 'InProgress']";
    fail(&cluster, &twice.object, "HealthCheckFailed", never_ready);
    why(&cluster, &twice.object).is("waiting ", &["widget.example.com/w", "healthCheckExprs"]);
}

#[test]
#[ignore = "needs a control plane and Flux's command line: run scripts/test"]
fn a_helm_release_whose_last_revision_has_a_version_that_is_gone() {
    let cluster = cluster_with_flux();
    let spec = json!({"chartRef": {"kind": "OCIRepository", "name": "chart"}, "releaseName": "old", "storageNamespace": "shop"});
    let owner = create(&cluster, "helm.toolkit.fluxcd.io/v2", "HelmRelease", "old", spec);
    let upgrade = |version| {
        let chart = chart(&cluster, &[("templates/w.yaml", &widget(version, "w", json!({})))]);
        run(cluster.client("helm3").args(["upgrade", "--install", "old"]).arg(chart))
    };
    upgrade("v1alpha1").succeeded();
    let removal = "[{op: remove, path: /spec/versions/1}]";
    cluster.kubectl(&["patch", "crd/widgets.example.com", "--type=json", "-p", removal]).succeeded();
    eventually("the version is gone", || cluster.get("/apis/example.com/v1alpha1").status == 404);
    cluster.kubectl(&["api-resources"]).succeeded();
    let failure = format!("Helm upgrade failed for release shop/old with chart shop@1.0.0: {}", upgrade("v1").stderr);
    fail(&cluster, &owner, "UpgradeFailed", &failure);
    why(&cluster, &owner).is("old-version ", &["helm mapkubeapis old -n shop"]);
}

#[test]
#[ignore = "needs a control plane and Flux's command line: run scripts/test"]
fn flux_events_lists_a_warning_a_repair_and_a_releases_refusal() {
    let cluster = cluster_with_flux();
    let apps = Kustomization::new(&cluster, "apps", &json!({})).object;
    let chart = json!({"chart": {"spec": {"chart": "web", "sourceRef": {"kind": "HelmRepository", "name": "charts"}}}});
    create(&cluster, "helm.toolkit.fluxcd.io/v2", "HelmRelease", "web", chart);
    let _chart = crate::chart::node::Node::with_defaults::<1>(&cluster);
    let marked = |object, tool: &str, name| {
        let labels = json!({format!("{tool}.toolkit.fluxcd.io/name"): name, format!("{tool}.toolkit.fluxcd.io/namespace"): "flux-system"});
        merged(object, &json!({"metadata": {"labels": labels}}))
    };
    let events = |of: &str| run(cluster.client("flux").args(["events", "-n=flux-system", "--for", of])).succeeded();
    let apply =
        |object| cluster.apply("kustomize-controller", &marked(object, "kustomize", apps["metadata"]["name"].clone()));

    apply(role_binding("RoleBinding", "reader", "a", "absent")).warned(&["does not exist"]);
    cluster.create(&widget("v1", "w", json!({"region": "eu"}))).accepted();
    apply(widget("v1alpha1", "w", json!({"size": "l"}))).warned(&["The field was restored."]);
    eventually("both are listed", || ["Warned", "Patched"].iter().all(|it| events("Kustomization/apps").contains(it)));
    apply(role_binding("RoleBinding", "reader", "a", "shop")).accepted();
    eventually("the warning has left", || !events("Kustomization/apps").contains("Warned"));
    assert_contains(&events("Kustomization/apps"), &["Patched"]);

    let manifest = marked(widget("v1", "typo", json!({"sizee": "l"})), "helm", json!("web"));
    cluster.create(&pending_release("web", &json!({"manifest": manifest.to_string()}))).denied(&["spec.sizee"]);
    eventually("the refusal is listed", || events("HelmRelease/web").contains("spec.sizee"));
}

/// The words are those of helm-controller 1.6 and kustomize-controller 1.9.
#[test]
#[ignore = "needs a control plane and Flux's command line: run scripts/test"]
fn each_of_fluxs_failures_gets_its_own_cause() {
    let cluster = cluster_with_flux();
    let spec = json!({"chartRef": {"kind": "OCIRepository", "name": "chart"}, "targetNamespace": "shop"});
    let release = create(&cluster, "helm.toolkit.fluxcd.io/v2", "HelmRelease", "api", spec);
    let upgrade_fails = |words: &str| {
        fail(
            &cluster,
            &release,
            "UpgradeFailed",
            &format!("Helm upgrade failed for release shop/api with chart api@1.2.0: {words}"),
        );
        why(&cluster, &release)
    };
    upgrade_fails(
        "pre-upgrade hooks failed: failed early due to stalled resources: [Job/shop/migrate status: 'Failed']",
    )
    .is("hook-failed ", &["kubectl logs job.batch/migrate -n shop"]);
    let labels = json!({"helm.toolkit.fluxcd.io/name": "api", "helm.toolkit.fluxcd.io/namespace": "flux-system"});
    let web = deployment("web", &json!({"envFrom": [{"configMapRef": {"name": "absent"}}]}));
    let controllers = cluster.start_controllers("deployment,replicaset");
    cluster.create(&merged(web, &json!({"metadata": {"labels": labels}}))).accepted();
    eventually("the pod is there", || !cluster.get("/api/v1/pods").body["items"][0].is_null());
    for words in ["timeout waiting for: [Deployment/shop/web status: 'InProgress']", "context deadline exceeded"] {
        eventually("the pod is followed", || upgrade_fails(words).causes() == ["missing-object "]);
    }
    drop(controllers);
    cluster.kubectl(&["delete", "deployment/web"]).succeeded();

    let apps = Kustomization::new(&cluster, "apps", &json!({}));
    for object in ["Deployment.v1.apps/api", "Secret.v1.[noGrp]/api"] {
        let unset = "envsubst error: variable substitution failed: variable not set (strict mode): \"DOMAIN\"";
        fail(&cluster, &apps.object, "BuildFailed", &format!("post build failed for '{object}': {unset}"));
        why(&cluster, &apps.object).is("cannot-render ", &["DOMAIN", "Give that variable a value"]);
    }
    cluster.patch(&apps.object, "", &json!({"spec": {"dependsOn": [{"name": "api"}]}})).accepted();
    fail(&cluster, &apps.object, "DependencyNotReady", "dependency 'flux-system/api' not found");
    why(&cluster, &apps.object).is("misconfigured ", &["only on a Kustomization"]);

    let widgets = Kustomization::new(&cluster, "widgets", &json!({}));
    widgets.settles_with(&widget("v1alpha1", "w", json!({"size": "s"})));
    let removal = "[{op: remove, path: /spec/versions/1}]";
    cluster.kubectl(&["patch", "crd/widgets.example.com", "--type=json", "-p", removal]).succeeded();
    eventually("the version is gone", || cluster.get("/apis/example.com/v1alpha1").status == 404);
    let current = widget("v1", "w", json!({"size": "s", "region": "eu"}));
    widgets.reconcile(&current);
    why(&cluster, &widgets.object)
        .is("stale-schema metadata.managedFields", &["not at fault", "example.com/v1alpha1"])
        .follow(&cluster);
    widgets.settles_with(&current);
}

#[test]
#[ignore = "needs a control plane and Flux's command line: run scripts/test"]
fn the_repository_shows_a_field_that_flux_has_dropped_before_sending() {
    let cluster = cluster_with_flux();
    let apps = Kustomization::new(&cluster, "apps", &json!({"path": "./apps", "targetNamespace": "shop"}));
    let policy = "apiVersion: networking.k8s.io/v1\nkind: NetworkPolicy\nmetadata: {name: web}\nspec:\n  podSelector: {}\n  ingress:\n  \
                  - form: [{podSelector: {}}]\n";
    apps.reconcile(&object(
        "networking.k8s.io/v1",
        "NetworkPolicy",
        "web",
        json!({"podSelector": {}, "ingress": [{}]}),
    ));
    let root = tempfile::tempdir().unwrap();
    let file = write(&root, "apps/policy.yaml", policy);
    assert_eq!(why(&cluster, &apps.object).causes(), [""; 0]);
    let with_repository =
        || Explained::by(&cluster, &["kustomization/apps", "-n=flux-system", "--repo", root.path().to_str().unwrap()]);
    let answer = with_repository().is("unknown-field spec.ingress[0].form", &["spec.ingress[0].from"]);
    assert_eq!((&answer.0["findings"][0]["file"], &answer.0["findings"][0]["line"]), (&json!(file), &json!(7)));

    write(&root, "apps/policy.yaml", policy.replace("form", "from"));
    apps.reconcile(&crate::differential::as_kubectl_reads(&cluster, &file).remove(0));
    assert_eq!(with_repository().causes(), [""; 0]);
}

#[test]
#[ignore = "needs a control plane and Flux's command line: run scripts/test"]
fn the_webhook_guards_a_shared_namespace_and_why_repeats_its_refusal_of_a_release() {
    let cluster = cluster_with_flux();
    let _chart = crate::chart::node::Node::with_defaults::<1>(&cluster);
    let marks =
        json!({"kustomize.toolkit.fluxcd.io/name": "holder", "kustomize.toolkit.fluxcd.io/namespace": "flux-system"});
    cluster
        .kubectl(&["patch", "namespace/shop", "-p", &json!({"metadata": {"labels": marks}}).to_string()])
        .succeeded();
    let deletion = |user| cluster.send(user, "DELETE", "/api/v1/namespaces/shop?dryRun=All", "");
    Kustomization::new(&cluster, "holder", &json!({})).reconcile(&core("ConfigMap", "own", &json!({})));
    deletion("kustomize-controller").accepted();

    // The Namespace's marks do not make Argo CD's deletion the holder's own.
    deletion(ARGO_CD).denied(&["the Kustomization flux-system/holder."]);
    Kustomization::new(&cluster, "tenant", &json!({})).reconcile(&core("ConfigMap", "other", &json!({})));
    let spec = json!({"chartRef": {"kind": "OCIRepository", "name": "chart"}, "targetNamespace": "shop"});
    let release = create(&cluster, "helm.toolkit.fluxcd.io/v2", "HelmRelease", "web", spec);
    let time = "2026-01-01T00:00:00Z";
    let installed = json!({"name": "web", "namespace": "shop", "version": 1, "status": "deployed", "chartName": "a", "chartVersion": "1",
                           "digest": "a", "configDigest": "a", "firstDeployed": time, "lastDeployed": time});
    set_status(&cluster, &release, &json!({"history": [installed]}));
    let words = ["the HelmRelease flux-system/web, the Kustomization flux-system/tenant.", "prune=disabled"];
    deletion("kustomize-controller").denied(&words);
    // Helm goes on with its uninstall.
    assert_eq!(deletion(FLUX).status, 404);
    cluster.kubectl(&["annotate", "namespace/shop", "prunesafe.dev/accept=shared-namespace"]).succeeded();
    deletion("kustomize-controller").accepted();

    let folder = chart(&cluster, &[("templates/w.yaml", &widget("v1", "w", json!({"sizee": "hunter2"})))]);
    let refusal = run(cluster.client("helm3").args(["install", "web"]).arg(folder)).stderr;
    let refusal = refusal.split_once("INSTALLATION FAILED: ").unwrap().1;
    fail(
        &cluster,
        &release,
        "InstallFailed",
        &format!("Helm install failed for release shop/web with chart a@1: {refusal}"),
    );
    why(&cluster, &release)
        .is("denied ", &["prunesafe's webhook denies it", "Did you mean spec.size?", "To go ahead anyway"]);
}
