use serde_json::{Value, json};

use crate::support::*;

fn declared() -> Value {
    applied(widget("v1", "w", json!({"size": "hunter2", "region": "eu", "extra": {"path": "a", "recurse": false}})))
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn an_operator_that_undoes_the_manifest_is_named_without_a_look_up() {
    let cluster = Cluster::with_crds(&[WIDGET_CRD]);
    let mut server = Server::beside(&cluster, "");
    let widget = cluster.create_as(ARGO_CD, &declared()).untouched();
    let patch = |spec: Value| cluster.operator_patches(&widget, &json!({"spec": spec}));

    patch(json!({"tier": "late"})).untouched();
    patch(json!({"size": "hunter3"})).warned(&[
        "\"strimzi-user-operator\" changes spec.size, which \"argocd-controller\" has applied",
        r#"ignoreDifferences: [{group: "example.com", kind: Widget, name: "w", jsonPointers: ["/spec/size"]}]"#,
    ]);
    patch(json!({"tier": "later"})).untouched();
    patch(json!({"extra": {"recurse": null}})).warned(&["removes spec.extra.recurse", "operators in Go leave out"]);
    cluster.patch(&widget, "", &json!({"spec": {"region": "by hand"}})).untouched();
    cluster
        .send(ARGO_CD, "PATCH", &Cluster::path_of(&widget), json!({"spec": {"region": null}}).to_string())
        .untouched();

    assert_eq!(server.metric(&["lookups_total"]), 0);
    assert!(!Value::from(server.final_audit()).to_string().contains("hunter"));
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn patch_mode_puts_a_field_back_and_wakes_no_operator_even_with_other_writers_and_a_slow_link() {
    let cluster = Cluster::with_crds(&[WIDGET_CRD]);
    let link = cluster.link();
    let _server = Server::linked(&cluster, &link, WEBHOOK, "rules: {field-fight: {mode: patch}}");
    link.delay(std::time::Duration::from_secs(4));
    let widget = cluster.create_as(ARGO_CD, &declared()).untouched();
    // As a typed client that knows neither field does, on every change that it sees.
    let reconcile = || {
        let unknown_to_it = json!({"spec": {"region": null, "extra": {"recurse": null}}});
        cluster.send(
            OPERATOR,
            "PUT",
            &Cluster::path_of(&widget),
            merged(cluster.fetch(&widget), &unknown_to_it).to_string(),
        )
    };

    let first = reconcile().quietly_patched();
    assert_eq!((&first["spec"], &first["metadata"]["generation"]), (&widget["spec"], &json!(1)));
    assert_eq!(reconcile().quietly_patched()["metadata"]["resourceVersion"], first["metadata"]["resourceVersion"]);

    at_once(8, |writer| {
        for round in 0..5 {
            assert!([200, 409].contains(&reconcile().status));
            let label = json!({"metadata": {"labels": {format!("writer{writer}"): round.to_string()}}});
            cluster.operator_patches(&widget, &label).accepted();
        }
    });
    let last = cluster.fetch(&widget);
    assert_eq!((&last["spec"], &last["metadata"]["generation"]), (&widget["spec"], &json!(1)));

    let changed = cluster.operator_patches(&widget, &json!({"spec": {"size": "s"}})).warned(&["changes spec.size"]);
    assert_eq!(changed["spec"]["size"], "s");
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn patch_mode_never_makes_a_write_invalid_and_leaves_an_annotation_cleared() {
    let cluster = Cluster::with_crds(&[WIDGET_CRD]);
    let (string, flag) = (json!({"type": "string"}), json!({"type": "boolean", "default": true}));
    let mut gadgets = crd(
        "example.org",
        "Gadget",
        &json!({"old": string, "lit": flag, "sub": {"type": "object", "properties": {"new": string}}}),
    );
    gadgets["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["x-kubernetes-validations"] =
        json!([{"rule": "!has(self.old) || !has(self.sub.new)"}]);
    cluster.create(&gadgets).accepted();
    cluster.wait_for_crds();
    let _server = Server::beside(&cluster, "rules: {field-fight: {mode: patch}}");
    let mut gadget = object("example.org/v1", "Gadget", "g", json!({"old": "x", "lit": false, "sub": {}}));
    gadget["metadata"]["annotations"] = json!({"restart": "now"});
    cluster.create_as(ARGO_CD, &applied(gadget.clone())).untouched();
    let patch = |patch: Value| cluster.operator_patches(&gadget, &patch);

    assert_eq!(patch(json!({"spec": {"old": null}})).quietly_patched()["spec"]["old"], "x");
    patch(json!({"spec": {"old": null, "sub": {"new": "x"}}})).warned(&["removes spec.old"]);
    patch(json!({"metadata": {"annotations": {"restart": null}}})).warned(&["removes metadata.annotations.restart"]);
    patch(json!({"spec": {"lit": null}})).warned(&["changes spec.lit", "The CRD's default then replaces the value"]);
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn a_configured_deployer_counts_in_every_rule_and_command() {
    let cluster = Cluster::with_crds(&[WIDGET_CRD]);
    let config = format!("rules: {{reserved-label: {{mode: off, deployers: {{managers: [{OPERATOR}]}}}}}}");
    let server = Server::beside(&cluster, "");
    let manifest = widget("v1", "w", json!({"size": "l", "regoin": "eu"}));
    cluster.create(&applied(widget("v1", "w", json!({"size": "l"})))).accepted();
    let resize = || {
        cluster.send(
            OPERATOR,
            "PATCH",
            &format!("{}?dryRun=All", Cluster::path_of(&manifest)),
            json!({"spec": {"size": "s"}}).to_string(),
        )
    };
    resize().warned(&["changes spec.size"]);
    server.reconfigure(&config);
    resize().untouched();
    drop(server);

    // Its server-side apply outdates the annotation.
    cluster.kubectl_with(&["apply", "--validate=false"], &manifest).succeeded();
    let config = write(&cluster.dir, "config.yaml", config);
    let scan = |flags: &[&str]| {
        findings_as(&run(cluster.prunesafe().args(["scan", "-o=json"]).args(flags)).report(), &["path"])
    };
    let configured = ["--config", config.to_str().unwrap()];
    let mut round = 0;
    eventually("the apply is later by the API server's clock", || {
        round += 1;
        cluster.apply(OPERATOR, &widget("v1", "w", json!({"extra": {"round": round}}))).accepted();
        scan(&configured).is_empty()
    });
    assert_eq!(scan(&[]), ["spec.regoin"]);
    let why = |flags: &[&str]| run(cluster.prunesafe().args(["why", "widget/w"]).args(flags)).stdout;
    assert_contains(&why(&[]), &["Did you mean spec.region?"]);
    assert_contains(&why(&configured), &["give the manifest with -f"]);
}
