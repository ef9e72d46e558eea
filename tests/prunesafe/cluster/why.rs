//! `why` without Argo CD, and the flags that every command shares with kubectl.

use serde_json::{Value, json};

use super::helm::deploy;
use crate::support::*;

fn causes(ran: &Ran) -> Vec<String> {
    findings_as(&ran.report(), &["cause", "path"])
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn takes_kubectls_names_and_needs_only_the_right_to_get_the_object() {
    let cluster = Cluster::with_crds(&[WIDGET_CRD]);
    let why = |arguments: &[&str]| run(cluster.prunesafe().arg("why").args(arguments));
    let web = deployment("web", &json!({"image": "hunter1", "resource": {"limits": {"cpu": "1"}}}));
    cluster.kubectl_with(&["apply", "--validate=false"], &web).succeeded();
    cluster.kubectl(&["set", "image", "deployment/web", "app=hunter2"]).succeeded();

    let container = "spec.template.spec.containers[0]";
    for name in ["deployment/web", "deploy/web", "Deployment/web", "deployments.apps/web", "deployments.v1.apps/web"] {
        let ran = why(&[name, "-o=json"]);
        assert_eq!(
            causes(&ran),
            [format!("unknown-field {container}.resource"), format!("other-manager {container}.image")]
        );
        assert!(ran.code == Some(1) && ran.stdout.contains("kubectl-set") && !ran.stdout.contains("hunter"), "{ran:?}");
    }
    why(&["deploymnet/web"]).failed_with(&["no resource type deploymnet: did you mean deployment?"]);
    why(&["deploy/web", "-n=default"]).failed_with(&["there is no Deployment web in the namespace default"]);
    why(&["web"]).failed_with(&["TYPE/NAME"]);

    cluster.create(&applied(widget("v1", "w", json!({"regoin": "eu"})))).accepted();
    why(&["widget/w", "--as", NOBODY]).failed_with(&["forbidden"]);
    cluster.grant(NOBODY, &["widgets"]);
    eventually("the published schema stands in for the CRD", || {
        why(&["widget/w", "--as", NOBODY]).stdout.contains("Did you mean spec.region?")
    });

    cluster.apply("kustomize-controller", &widget("v1", "server-side", json!({}))).accepted();
    let unrecorded = why(&["widget/server-side"]);
    assert!(unrecorded.code == Some(2) && unrecorded.stdout.contains("give the manifest with -f"), "{unrecorded:?}");

    let released = widget("v1", "released", json!({"size": "l"}));
    deploy(&cluster, "shop", &[("templates/w.yaml", &released)]).succeeded();
    assert_contains(&why(&["widget/released"]).succeeded(), &["no findings"]);
    cluster.operator_patches(&released, &json!({"spec": {"size": "s"}})).accepted();
    assert_contains(
        &why(&["widget/released"]).succeeded(),
        &["spec.size was changed by", "deployed by Release shop/shop"],
    );
    assert_eq!(why(&["widget/released", "--fail-on=warn"]).code, Some(1));
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn a_rule_that_knows_nothing_of_why_is_run_by_it() {
    let cluster = Cluster::with_crds(&[BINDING_CRD]);
    let leaky = merged(binding("v1", "leaky"), &json!({"spec": {"parameters": {"password": "hunter2"}}}));
    cluster.create(&applied(leaky)).accepted();
    let report = run(cluster.prunesafe().args(["why", "servicebinding/leaky", "-o=json"])).report();
    assert_eq!(findings_as(&report, &["rule", "docs"]), ["inline-secret docs/rules.md#inline-secret"]);
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn reads_any_name_that_the_api_server_takes() {
    let cluster = Cluster::with_crds(&[WIDGET_CRD]);
    for name in ["system:shop_reader", "a b?c#d+e"] {
        let role =
            json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": name}});
        cluster.kubectl_with(&["apply"], &role).succeeded();
        let by_name = run(cluster.prunesafe().args(["why", "clusterrole", name]));
        let by_file = run_with_input(cluster.prunesafe().args(["why", "-f=-"]), role.to_string());
        assert_eq!(by_name.succeeded(), "Checked 1 object: no findings.\n");
        assert_eq!(by_file.succeeded(), "Checked 1 object in 1 file: no findings.\n");
    }
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn compares_given_manifests_with_a_dry_run_and_changes_nothing() {
    let cluster = Cluster::with_crds(&[WIDGET_CRD]);
    let manifest = |name| widget("v1", name, json!({"size": "l", "region": "eu"}));
    register_other_webhook(&cluster, &manifest("cleared"), &json!([{"op": "remove", "path": "/spec/size"}]));
    register_other_webhook(&cluster, &manifest("mutated"), &json!([{"op": "add", "path": "/spec/size", "value": "s"}]));
    let secret = |data: Value| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s", "namespace": "shop"}, "data": data});
    let stored = ["cleared", "mutated", "taken", "edited"].map(manifest);
    let stored = [&stored[..], &[secret(json!({"a": "aHVudGVyMg=="}))]].concat();
    for object in &stored {
        cluster.apply("kustomize-controller", object).accepted();
    }
    cluster.operator_patches(&stored[2], &json!({"spec": {"size": "s"}})).accepted();
    let all = || cluster.kubectl(&["get", "widgets,secrets", "-o=yaml", "--show-managed-fields"]).succeeded();
    let before = all();

    let why = |manifest: Value| {
        let ran =
            run_with_input(cluster.prunesafe().args(["why", "-f=-", "-o=json"]), format!("null\n---\n{manifest:#}"));
        assert!(!ran.stdout.contains("hunter2") && !ran.stdout.contains("aHVudGVy"));
        causes(&ran)
    };
    assert_eq!(why(manifest("cleared")), ["cleared-field spec.size"]);
    assert_eq!(why(manifest("mutated")), ["changed-on-admission spec.size"]);
    assert_eq!(why(manifest("taken")), ["other-manager spec.size"]);
    assert_eq!(why(manifest("edited")), [""; 0]);
    assert_eq!(why(widget("v1", "edited", json!({"size": "xl"}))), ["not-applied spec.size"]);
    assert_eq!(why(widget("v1", "new", json!({"sizee": "l"}))), ["unknown-field spec.sizee", "not-applied "]);
    assert_eq!(why(widget("v2", "edited", json!({}))), ["old-version apiVersion"]);
    assert_eq!(why(secret(json!({"a": "++++++++"}))), [""; 0]);
    assert_eq!(why(secret(json!({"a": "b3RoZXI="}))), ["not-applied data.a"]);
    assert_eq!(all(), before);
    run(cluster.prunesafe().args(["why", "-f=-"])).failed_with(&["the input has no manifest"]);
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn a_change_in_git_is_blamed_on_nobody_and_a_healthy_object_has_no_finding() {
    let cluster = Cluster::with_crds(&[WIDGET_CRD]);
    let why = |manifest: &Value| {
        causes(&run_with_input(cluster.prunesafe().args(["why", "-f=-", "-o=json"]), manifest.to_string()))
    };

    let web = merged(deployment("web", &json!({"workingDir": "/a"})), &json!({"spec": {"replicas": 2}}));
    cluster.kubectl_with(&["apply"], &web).succeeded();
    let zeros =
        merged(deployment("web", &json!({"securityContext": {"runAsUser": 0}})), &json!({"spec": {"replicas": 0}}));
    let container = "not-applied spec.template.spec.containers[0]";
    assert_eq!(
        why(&zeros),
        [format!("{container}.workingDir"), "not-applied spec.replicas".into(), format!("{container}.securityContext")]
    );

    let stored = cluster.apply(ARGO_CD, &widget("v1", "w", json!({"size": "l"}))).accepted();
    cluster.patch(&stored, "/status?fieldManager=operator", &json!({"status": {"phase": "Ready"}})).accepted();
    let wider = widget("v1", "w", json!({"size": "l", "extra": {"recurse": false}, "steps": [{"run": "a"}]}));
    assert_eq!(why(&wider), ["not-applied spec.extra", "not-applied spec.steps"]);

    let pod = object(
        "v1",
        "Pod",
        "p",
        json!({"containers": [{"name": "a", "image": "a"}], "tolerations": [{"key": "a", "operator": "Exists"}]}),
    );
    cluster.kubectl_with(&["apply"], &pod).succeeded();
    let hook = merged(pod.clone(), &json!({"metadata": {"name": "test", "annotations": {"helm.sh/hook": "test"}}}));
    assert_eq!(why(&json!([pod, hook])), [""; 0]);
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn masks_encrypted_values_and_variables_are_no_differences_and_are_never_to_be_applied() {
    let cluster = Cluster::with_crds(&[WIDGET_CRD]);
    let why =
        |manifest: &Value| run_with_input(cluster.prunesafe().args(["why", "-f=-", "-o=json"]), manifest.to_string());
    let web = |replicas: Value, image: &str, memory: &str, env: Value| {
        let container = json!({"image": image, "env": env, "resources": {"limits": {"memory": memory}}});
        merged(deployment("web", &container), &json!({"spec": {"replicas": replicas}}))
    };
    let (encrypted, sops) =
        ("ENC[AES256_GCM,data:eA==,type:str]", json!({"mac": "ENC[AES256_GCM,data:eQ==,type:str]"}));
    for object in [
        core("Secret", "s", &json!({"stringData": {"a": "hunter2"}})),
        core("ConfigMap", "s", &json!({"data": {"a": "b"}})),
        widget("v1", "w", json!({"size": "l", "region": "eu"})),
        web(2.into(), "app:1", "1024Mi", json!([{"name": "EU_URL", "value": "eu"}, {"name": "EMPTY"}])),
    ] {
        cluster.apply("kustomize-controller", &object).accepted();
    }
    let env = json!([{"name": "${ZONE}_URL", "value": "${zone}"}, {"name": "EMPTY", "value": "${UNSET}"}]);
    for manifest in [
        // As `flux build` prints them: the mask in base64, and that of a registry's credentials.
        core("Secret", "s", &json!({"data": {"a": "KipTT1BTKio="}})),
        core("Secret", "s", &json!({"stringData": {"a": "**SOPS**"}})),
        core("Secret", "s", &json!({"stringData": {"a": r#"{"mask":"**SOPS**"}"#}})),
        core("Secret", "s", &json!({"data": {"a": encrypted}, "sops": sops})),
        core("Secret", "s", &json!({"stringData": {"a": encrypted}, "sops": sops})),
        core("Secret", "s", &json!({"stringData": {"a": "${PASSWORD}"}})),
        core("Secret", "s", &json!({"data": {"a": "${ENCODED}"}})),
        core("ConfigMap", "s", &json!({"data": {"a": encrypted}, "sops": sops})),
        widget("v1", "w", json!({"size": "${SIZE:=l}", "region": "eu"})),
        web("${REPLICAS}".into(), "app:${TAG}", "${MEMORY}Mi", env.clone()),
    ] {
        let ran = why(&manifest);
        assert_eq!((ran.code, causes(&ran)), (Some(0), vec![]), "{manifest}");
    }

    let image = "not-applied spec.template.spec.containers[0].image";
    for (manifest, cause) in [
        (core("Secret", "s", &json!({"stringData": {"a": "**SOPS**", "b": "**SOPS**"}})), "not-applied data.b"),
        (core("Secret", "s", &json!({"data": {"a": "++++++++", "b": "Yg=="}})), "not-applied data.b"),
        (
            core("Secret", "s", &json!({"metadata": {"name": "new"}, "data": {"a": encrypted}, "sops": sops})),
            "not-applied ",
        ),
        (widget("v1", "w", json!({"size": "xl", "region": "${REGION}"})), "not-applied spec.size"),
        (web("${REPLICAS}".into(), "other:${TAG}", "1Gi", env), image),
    ] {
        let ran = why(&manifest);
        assert_eq!(causes(&ran), [cause]);
        assert!(
            ran.stdout.contains("Do not apply this manifest yourself") && !ran.stdout.contains("Apply the manifest"),
            "{ran:?}"
        );
    }
    assert_eq!(causes(&why(&widget("v1", "w", json!({"sizee": "${SIZE}"})))), ["unknown-field spec.sizee"]);
    let unnamed = why(&widget("v1", "${NAME}", json!({})));
    assert!(unnamed.code == Some(2) && unnamed.stdout.contains("so its object cannot be found"), "{unnamed:?}");
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn what_cannot_be_examined_is_counted_and_fails_the_run() {
    let cluster = Cluster::with_crds(&["tests/fixtures/argocd.yaml"]);
    let application =
        |name, destination| object("argoproj.io/v1alpha1", "Application", name, json!({"destination": destination}));
    cluster.create(&application("far", json!({"name": "production"}))).accepted();
    cluster.create(&application("url", json!({"server": "https://me:hunter2@far.invalid"}))).accepted();
    cluster.create(&application("new", json!({"name": "in-cluster"}))).accepted();
    let resources = [json!({"version": "v1", "kind": "Secret", "namespace": "shop", "name": "s", "status": "Synced"})];
    let status = json!({"status": {"sync": {"status": "Synced"}, "resources": resources}});
    cluster.create(&merged(application("private", json!({})), &status)).accepted();
    cluster.grant(NOBODY, &["applications"]);
    for (name, words) in [
        ("far", "no context for production: give --destination-context"),
        ("url", "no context for https://...@far.invalid:"),
        ("new", "has not compared"),
        ("private", "Could not examine 1 object."),
    ] {
        let ran = run(cluster.prunesafe().args(["why", "application", name, "--as", NOBODY]));
        assert!(ran.code == Some(2) && ran.stdout.contains(words), "{ran:?}");
    }
    cluster.grant(NOBODY, &["customresourcedefinitions"]);
    let manifest = write(&cluster.dir, "m.json", application("new", json!({})).to_string());
    for question in [&["why", "application/private"][..], &["why", "-f", manifest.to_str().unwrap()], &["scan"]] {
        let ran = run(cluster.prunesafe().args(question).args(["--as", NOBODY]));
        assert_contains(&ran.stdout, &["Could not read the ConfigMap shop/argocd-cm: reading it is forbidden"]);
    }
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn a_dry_run_is_refused_only_if_the_real_deployer_would_be() {
    let cluster = Cluster::with_crds(&[WIDGET_CRD]);
    let with_env = |name, mut item: Value| {
        item["name"] = "TOKEN".into();
        deployment(name, &json!({"env": [item]}))
    };
    let plain = |name| with_env(name, json!({"value": "hunter2"}));
    let referring = |name| with_env(name, json!({"valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}}));
    let why = |manifest: &Value| {
        Explained::by(&cluster, &["-f", write(&cluster.dir, "m.json", manifest.to_string()).to_str().unwrap()])
    };
    let apply = |deployer, manifest: &Value| match deployer {
        "kubectl" => _ = cluster.kubectl_with(&["apply"], manifest).succeeded(),
        "flux" => _ = cluster.apply("kustomize-controller", manifest).accepted(),
        _ => _ = deploy(&cluster, "shop", &[("templates/d.yaml", manifest)]).succeeded(),
    };
    for name in ["kubectl", "flux", "helm"] {
        apply(name, &plain(name));
        for manifest in [referring(name), plain(name)] {
            let causes = why(&manifest).causes();
            assert!(
                !causes.is_empty() && causes.iter().all(|it| it.starts_with("not-applied spec")),
                "{name}: {causes:?}"
            );
            apply(name, &manifest);
        }
    }

    // Here the value is another manager's, so the real deployer is refused too.
    cluster.apply("kustomize-controller", &deployment("shared", &json!({}))).accepted();
    cluster.kubectl(&["set", "env", "deployment/shared", "TOKEN=hunter2"]).succeeded();
    why(&referring("shared")).is("leftover-field spec.template.spec.containers[0].env[0].value", &["kubectl edit"]);
    assert_eq!(cluster.apply("kustomize-controller", &referring("shared")).status, 422);
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn every_command_takes_a_context_a_user_and_a_list_of_kubeconfigs() {
    let cluster = Cluster::with_crds(&[WIDGET_CRD]);
    cluster.create(&applied(widget("v1", "w", json!({})))).accepted();
    let elsewhere = write(&cluster.dir, "elsewhere", "{apiVersion: v1, kind: Config, current-context: gone}");
    let list = std::env::join_paths([cluster.dir.path().join("absent"), elsewhere, cluster.kubeconfig()]).unwrap();
    for command in [&["scan"][..], &["why", "widget/w"], &["check", "--cluster", WIDGET_CRD], &["restore-crds"]] {
        let with = |flags: &[&str]| run(prunesafe().env("KUBECONFIG", &list).args(command).args(flags));
        with(&["--context=test"]).succeeded();
        with(&["--context=tset"]).failed_with(&["there is no context tset among [test]"]);
        let nobody = with(&["--context=test", "--as=stranger"]);
        assert!(nobody.code == Some(2) && format!("{nobody:?}").contains("forbidden"), "{nobody:?}");
        with(&["--context=test", "--as=stranger", "--as-group=system:masters"]).succeeded();
    }
    let mut serve = prunesafe();
    serve.args(["serve", "--register-url=https://127.0.0.1:1", "--listen=127.0.0.1:0", "--admin-listen=127.0.0.1:0"]);
    run(serve.env("KUBECONFIG", &list).arg("--context=tset")).failed_with(&["there is no context tset"]);
}
