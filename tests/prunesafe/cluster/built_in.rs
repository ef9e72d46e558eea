//! Kubernetes' own kinds, cleared fields and embedded objects, through the API server.

use serde_json::{Value, json};

use super::helm::{chart, deploy};
use crate::support::*;

const TYPO: [&str; 2] = ["spec.ingress[0].form is not in networking.k8s.io/v1", "Did you mean spec.ingress[0].from?"];

/// Applies a case as Argo CD does: client-side, and without strict validation.
fn apply(cluster: &Cluster, case: &str) -> Ran {
    cluster.kubectl(&["apply", "--validate=false", "-n=default", "-f", &format!("tests/every-kind/{case}.yaml")])
}

fn mistyped(name: &str) -> Value {
    deployment(name, &json!({"securityContext": {"readOnlyRootFileSystem": true}}))
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn a_new_mistake_is_denied_an_old_one_warns_and_scan_finds_it() {
    let cluster = Cluster::with_crds(&[EVERY_KIND_CRDS]);
    let mut old = mistyped("old");
    cluster.create(&applied(old.clone())).accepted();
    let server = Server::beside(&cluster, "");

    apply(&cluster, "networkpolicy-typo").failed_with(&TYPO);
    apply(&cluster, "limits-at-pod-level").failed_with(&["containers[0].resources.limits"]);
    assert_eq!(apply(&cluster, "builtin-zero-values").stderr, "");
    assert_contains(&apply(&cluster, "duplicate-env").stderr, &["prunesafe", "containers[0].env[2]"]);
    assert_contains(&apply(&cluster, "composition-embedded").stderr, &["base.spec.forProvider.egress"]);
    old["spec"]["replicas"] = 2.into();
    cluster.put(&applied(old)).warned(&["readOnlyRootFileSystem is not in apps/v1 and is dropped"]);

    let scan = run(prunesafe().args(["scan", "--kubeconfig"]).arg(cluster.kubeconfig()));
    assert_contains(&scan.stdout, &["Deployment \"old\"", "was dropped", "securityContext.readOnlyRootFilesystem?"]);

    server.reconfigure("rules: {unknown-field: {builtInMode: warn}}");
    eventually("it only warns", || cluster.dry_run(&applied(mistyped("new"))).warnings.contains("readOnlyRoot"));
    apply(&cluster, "flux-validation-removed").failed_with(&["spec.validation", "v1beta2"]);
    server.reconfigure("rules: {unknown-field: {builtInMode: 'off'}}");
    eventually("it is silent", || cluster.dry_run(&applied(mistyped("new"))).warnings.is_empty());
    cluster.create(&applied(mistyped("new"))).untouched();
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn an_update_may_have_a_patch_directive_but_not_the_fields_of_its_former_version() {
    let cluster = Cluster::with_crds(&[WIDGET_CRD]);
    let _server = Server::beside(&cluster, "");
    let mut web = deployment("web", &json!({}));
    cluster.kubectl_with(&["apply"], &web).succeeded();
    web["spec"]["strategy"] = json!({"$retainKeys": ["type"], "type": "Recreate"});
    let directed = cluster.kubectl_with(&["apply", "--validate=false"], &web);
    assert_eq!((directed.code, directed.stderr.as_str()), (Some(0), ""));

    let spec = json!({"scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"},
                      "maxReplicas": 3, "targetCPUUtilizationPercentage": 50});
    let [v1, v2] =
        ["autoscaling/v1", "autoscaling/v2"].map(|it| object(it, "HorizontalPodAutoscaler", "web", spec.clone()));
    cluster.create(&applied(v1)).untouched();
    cluster
        .kubectl_with(&["apply", "--validate=false"], &v2)
        .failed_with(&["targetCPUUtilizationPercentage is not in"]);
}

/// The field is in the schemas that prunesafe carries, and in Kubernetes since 1.34.
#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn a_field_is_denied_exactly_if_this_cluster_would_refuse_it_under_strict_validation() {
    let cluster = Cluster::with_crds(&[WIDGET_CRD]);
    let mut recent = deployment("recent", &json!({}));
    recent["spec"]["template"]["spec"]["hostnameOverride"] = "shop".into();
    let strictly = format!("{}?dryRun=All&fieldValidation=Strict", Cluster::collection_of(&recent));
    let is_known = cluster.send(ADMIN, "POST", &strictly, recent.to_string()).status == 201;
    let _server = Server::beside(&cluster, "");

    let answer = cluster.create(&applied(recent));
    if is_known {
        answer.accepted();
    } else {
        answer.denied(&["spec.template.spec.hostnameOverride is not in apps/v1"]);
    }
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn a_cleared_field_warns_whoever_cleared_it() {
    let cluster = Cluster::with_flags(&[WIDGET_CRD], &["--feature-gates=MaxUnavailableStatefulSet=false"]);
    let _server = Server::beside(&cluster, "");
    let gated = apply(&cluster, "statefulset-gated-field");
    assert_contains(
        &gated.stderr,
        &["rollingUpdate.maxUnavailable is in the manifest, but would not be stored", "feature gate"],
    );
    gated.succeeded();

    let mut service =
        object("v1", "Service", "edge", json!({"ports": [{"name": "tls", "port": 443, "protocol": "TCP"}]}));
    service["metadata"]["namespace"] = "default".into();
    assert_eq!(cluster.kubectl_with(&["apply", "-n=default"], &service).stderr, "");
    let merged = apply(&cluster, "same-port-tcp-udp");
    assert_contains(
        &merged.stderr,
        &["spec.ports[1] is in the manifest, but would not be stored", "server-side apply"],
    );
    assert_eq!(cluster.fetch(&service)["spec"]["ports"].as_array().unwrap().len(), 1);

    let typo = crd("example.org", "Gadget", &json!({"colour": {"type": "string", "descripton": "Of the lid."}}));
    cluster.create(&applied(typo)).warned(&["colour.descripton is in the manifest", "no such keyword"]);

    let containers = "/spec/template/spec/containers";
    let inject = json!([{"op": "add", "path": format!("{containers}/0"), "value": {"name": "proxy", "image": "p"}}]);
    let strip = json!([{"op": "remove", "path": format!("{containers}/0/args")}]);
    let manifest = |name| deployment(name, &json!({"args": ["--fast"]}));
    register_other_webhook(&cluster, &manifest("injected"), &inject);
    register_other_webhook(&cluster, &manifest("stripped"), &strip);
    let injected = cluster.create(&applied(manifest("injected"))).quietly_patched();
    assert_eq!(injected.pointer(containers).unwrap()[0]["name"], "proxy");
    cluster.create(&applied(manifest("stripped"))).warned(&["containers[0].args is in the", "another webhook"]);
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn a_helm_install_is_refused_and_so_is_an_upgrade() {
    let cluster = Cluster::with_crds(&[WIDGET_CRD]);
    let _server = Server::beside(&cluster, "");
    let lax = |action: &str, template: &str| {
        let folder = chart(&cluster, &[]);
        write(&folder, "templates/t.yaml", template);
        run(cluster.client("helm3").args([action, "shop", "--disable-openapi-validation"]).arg(folder))
    };
    let typo = read("tests/every-kind/networkpolicy-typo.yaml");
    let twice = "{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {zone: a, zone: b}}";
    let twice = format!("# Not JSON.\n{twice}");

    lax("install", &typo).failed_with(&TYPO);
    lax("install", &twice).failed_with(&["data.zone is given more than once"]);
    deploy(&cluster, "shop", &[("templates/d.yaml", &deployment("d", &json!({})))]).succeeded();
    lax("upgrade", &typo).failed_with(&TYPO);
    lax("upgrade", &twice).failed_with(&["data.zone is given more than once"]);
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn a_rollout_makes_no_call_after_the_apply() {
    let cluster = Cluster::with_crds(&[WIDGET_CRD]);
    let _controllers = cluster.start_controllers("deployment,replicaset,serviceaccount");
    let server = Server::beside(&cluster, "registration: {failurePolicy: Fail}");
    // A gate is called once more for each of these.
    let calls = || server.metric(&["requests_total"]) - server.metric(&["requests_total", "gate"]);
    let before = calls();

    for (applies, image) in [(1, "shop:1"), (2, "shop:2")] {
        let mut web = deployment("web", &json!({"image": image}));
        // No kubelet runs here to make a Pod ready, so the old ones must be free to go.
        web["spec"]["strategy"] = json!({"rollingUpdate": {"maxUnavailable": "100%"}});
        web["spec"]["replicas"] = 3.into();
        cluster.kubectl_with(&["apply"], &web).succeeded();
        eventually("the rollout has made its Pods", || {
            let status = cluster.fetch(&web)["status"].take();
            let images = cluster.kubectl(&["get", "pods", "-o=jsonpath={.items[*].spec.containers[0].image}"]).stdout;
            images == [image; 3].join(" ") && status["updatedReplicas"] == 3 && status["replicas"] == 3
        });
        assert_eq!(calls(), before + applies);
    }
}
