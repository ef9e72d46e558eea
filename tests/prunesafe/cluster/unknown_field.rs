use serde_json::{Value, json};

use crate::support::*;

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn rejects_the_old_version_with_the_fix_and_audits_it_without_values() {
    let cluster = Cluster::with_crds(&[BINDING_CRD]);
    let mut server = Server::beside(&cluster, "");

    cluster.kubectl(&["apply", "--validate=false", "-f", "tests/cases/binding-old-version.yaml"]).failed_with(&[
        "ServiceBinding \"vault-binding\": spec.serviceInstanceNamespace is not in services.cloud.sap.com/v1alpha1 and would be dropped.\n\
         The field exists in v1: set apiVersion to services.cloud.sap.com/v1.",
    ]);
    cluster.kubectl(&["apply", "--validate=false", "-f", "tests/cases/binding-current-version.yaml"]).succeeded();
    let stored = cluster.fetch(&binding("v1", "vault-binding"));
    let manifest: Value =
        serde_json::from_str(stored["metadata"]["annotations"][LAST_APPLIED].as_str().unwrap()).unwrap();
    assert_eq!((&stored["spec"], &stored["spec"]["serviceInstanceNamespace"]), (&manifest["spec"], &json!("platform")));

    let two = cluster.create_as(
        ARGO_CD,
        &applied(object("services.cloud.sap.com/v1", "ServiceBinding", "two", json!({"b": 1, "a": 1}))),
    );
    two.denied(&["spec.a is not in", "may be older than this manifest"]);
    assert_eq!(
        two.body["details"]["causes"].as_array().unwrap().iter().map(|cause| &cause["field"]).collect::<Vec<_>>(),
        ["spec.a", "spec.b"]
    );

    let records = server.final_audit();
    assert_eq!(records.len(), 2);
    assert_eq!(records[0]["decision"], "deny");
    assert_eq!(records[0]["fieldManager"], "kubectl-client-side-apply");
    assert_eq!(
        records[0]["findings"][0]["patch"],
        json!([{"op": "replace", "path": "/apiVersion", "value": "services.cloud.sap.com/v1"}])
    );
    let clusters_own_log = read(cluster.dir.path().join("audit.log"));
    assert_contains(
        &clusters_own_log,
        &[r#""validate.prunesafe.dev/decision":"deny""#, "spec.serviceInstanceNamespace"],
    );
    for output in [read(server.audit_file()), server.process.log(), clusters_own_log] {
        assert!(!output.contains("platform") && !output.contains("240h"), "{output}");
    }
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn accepts_everything_that_an_older_object_needs_to_live_and_die() {
    let cluster = Cluster::with_crds(&[BINDING_CRD]);
    let mut manifest = binding("v1alpha1", "legacy");
    manifest["metadata"]["finalizers"] = json!(["example.com/cleanup"]);
    cluster.kubectl_with(&["apply", "--validate=false"], &manifest).succeeded();
    let _server = Server::beside(&cluster, "registration: {failurePolicy: Fail}");

    cluster
        .patch(&manifest, "", &json!({"metadata": {"labels": {"a": "b"}}}))
        .warned(&["spec.serviceInstanceNamespace", "is dropped"]);
    cluster.patch(&manifest, "/status", &json!({"status": {"ready": true}})).untouched();
    manifest["spec"]["secretName"] = "changed".into();
    cluster.kubectl_with(&["apply", "--validate=false"], &manifest).succeeded();
    manifest["spec"]["secretKey"] = "a new mistake".into();
    cluster.kubectl_with(&["apply", "--validate=false"], &manifest).failed_with(&["spec.secretKey is not in"]);

    cluster.kubectl_with(&["delete", "--wait=false"], &manifest).succeeded();
    cluster.patch(&manifest, "", &json!({"metadata": {"finalizers": null}})).accepted();
    assert_eq!(cluster.get(&Cluster::path_of(&manifest)).status, 404);
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn accepts_annotations_that_prove_nothing_and_writes_that_are_exempt() {
    let cluster = Cluster::with_crds(&[WIDGET_CRD]);
    let _server = Server::beside(&cluster, "exemptions: [{users: ['*:argocd:*'], paths: [spec.typo]}]");
    let bad = |name| applied(widget("v1", name, json!({"typo": 1})));

    let mut child = bad("parent");
    child["metadata"]["name"] = "child".into();
    cluster.create(&child).untouched();
    let mut garbled = bad("garbled");
    garbled["metadata"]["annotations"][LAST_APPLIED] = "{not json".into();
    cluster.create(&garbled).untouched();
    let mut restored = bad("restored");
    restored["metadata"]["labels"] = json!({"velero.io/restore-name": "monday"});
    cluster.create(&restored).warned(&["spec.typo"]);
    let mut system = widget("v1", "system", json!({"typo": 1}));
    system["metadata"]["namespace"] = "kube-system".into();
    cluster.create(&applied(system)).untouched();
    cluster.create_as(ARGO_CD, &bad("exempt")).untouched();
    cluster.create(&bad("not-exempt")).denied(&["spec.typo"]);
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn checks_by_a_crd_from_the_moment_that_it_is_served() {
    let cluster = Cluster::with_crds(&[WIDGET_CRD]);
    let _server = Server::beside(&cluster, "");
    for round in 0..5 {
        let group = format!("round{round}.example.com");
        let gadget = |spec| object(&format!("{group}/v1"), "Gadget", "g", spec);
        let (narrow, wide) =
            (crd(&group, "Gadget", &json!({})), crd(&group, "Gadget", &json!({"colour": {"type": "string"}})));
        let coloured = gadget(json!({"colour": "red"}));
        // Without the annotation the webhook is not called, so this shows what the API server does.
        let is_served_with =
            |spec: Value| eventually("the CRD is served", || cluster.dry_run(&coloured).body["spec"] == spec);

        cluster.create(&narrow).accepted();
        is_served_with(json!({}));
        cluster.dry_run(&applied(coloured.clone())).denied(&["spec.colour"]);
        cluster.patch(&narrow, "", &json!({"spec": wide["spec"]})).accepted();
        is_served_with(json!({"colour": "red"}));
        cluster.dry_run(&applied(coloured.clone())).untouched();
        cluster.patch(&narrow, "", &json!({"spec": narrow["spec"]})).accepted();
        is_served_with(json!({}));
        cluster.dry_run(&applied(coloured.clone())).denied(&["spec.colour"]);
    }
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn can_register_without_a_wildcard_and_ignores_a_crd_that_lost_its_kind() {
    let cluster = Cluster::with_crds(&[BINDING_CRD]);
    let server = Server::beside(&cluster, "registration: {wildcardRules: false}");
    cluster.kubectl(&["create", "-f", WIDGET_CRD]).succeeded();
    let mut rival = crd("example.com", "Widget", &json!({"typo": {"type": "integer"}}));
    (rival["metadata"]["name"], rival["spec"]["names"]["plural"]) = ("rivals.example.com".into(), "rivals".into());
    eventually("the new group is registered", || {
        cluster.dry_run(&applied(widget("v1", "w", json!({"typo": 1})))).status == 400
    });
    cluster.create(&rival).accepted();
    cluster.create(&crd("example.com", "Later", &json!({}))).accepted();
    eventually("the watch is past the rival", || server.metric(&["schemas_loaded"]) == 3);

    cluster.create(&applied(widget("v1", "w", json!({"typo": 1})))).denied(&["spec.typo"]);
    for phase in ["validating", "mutating"] {
        let webhooks = cluster.registration(phase).accepted()["webhooks"].take();
        for rule in webhooks.as_array().unwrap().iter().flat_map(|it| it["rules"].as_array().unwrap()) {
            let named = format!("{} {}", rule["apiGroups"], rule["resources"]);
            assert!(
                ["*", "\"persistentvolumes\"", "certificatesigningrequests"].iter().all(|it| !named.contains(it)),
                "{rule}"
            );
        }
    }
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn patch_mode_writes_a_field_through_or_keeps_it_or_denies() {
    let cluster = Cluster::with_crds(&[WIDGET_CRD]);
    let mut server = Server::beside(&cluster, "rules: {unknown-field: {mode: patch}}");
    let apply = |spec| cluster.kubectl_with(&["apply", "--validate=false"], &widget("v1alpha1", "w", spec));
    let stored = || cluster.fetch(&widget("v1", "w", Value::Null));

    let first = apply(json!({"region": "eu", "typo": {"a": [1]}}));
    assert_contains(
        &first.stderr,
        &["spec.region", "saved in the storage version", "spec.typo", "prunesafe.dev/dropped-fields"],
    );
    assert_eq!(stored()["spec"]["region"], "eu");
    assert_eq!(stored()["metadata"]["annotations"]["prunesafe.dev/dropped-fields"], r#"{"spec.typo":{"a":[1]}}"#);

    apply(json!({"region": "us", "typo": {"a": [1]}})).succeeded();
    assert_eq!(stored()["spec"]["region"], "us");
    // The annotation still says "us", and must not win over what was set since.
    cluster.patch(&stored(), "", &json!({"spec": {"region": "asia"}})).accepted();
    cluster.patch(&widget("v1alpha1", "w", Value::Null), "", &json!({"metadata": {"labels": {"a": "b"}}})).accepted();
    assert_eq!(stored()["spec"]["region"], "asia");

    apply(json!({"huge": "x".repeat(150 << 10)})).failed_with(&["spec.huge", "too large to keep in an annotation"]);
    let decisions: Vec<_> = server.final_audit().iter().map(|record| record["decision"].clone()).collect();
    assert_eq!(decisions[..3], ["patch", "patch", "patch"]);
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn checks_an_object_that_is_nine_thousand_levels_deep() {
    let cluster = Cluster::with_crds(&[WIDGET_CRD]);
    let _server = Server::beside(&cluster, "registration: {failurePolicy: Fail}");
    let deep = format!("{}1{}", "[".repeat(9000), "]".repeat(9000));
    let create = |spec| {
        let manifest = widget("v1", "deep", spec);
        let body = applied(manifest.clone()).to_string().replace(r#"\"DEEP\""#, &deep).replace(r#""DEEP""#, &deep);
        cluster.send(ADMIN, "POST", &Cluster::collection_of(&manifest), body)
    };
    create(json!({"extra": {"a": "DEEP"}, "typo": "DEEP"})).denied(&["spec.typo"]);
    create(json!({"extra": {"a": "DEEP"}})).untouched();
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn patch_mode_writes_through_only_what_the_storage_version_accepts() {
    let string = json!({"type": "string"});
    let keyed = json!({"type": "object", "required": ["name"], "properties": {"name": string}});
    // Each with a value that v1 accepts, and one that it refuses.
    let fields = [
        (json!({"type": "integer"}), json!(2), json!(1.5)),
        (json!({"type": "string", "enum": ["gold"]}), json!("gold"), json!("tin")),
        (json!({"type": "integer", "minimum": 1, "exclusiveMinimum": true}), json!(2), json!(1)),
        (json!({"type": "string", "pattern": "^[a-z]+$", "maxLength": 3}), json!("abc"), json!("ABC")),
        (json!({"type": "string", "format": "date-time"}), json!("2026-01-01T00:00:00Z"), json!("soon")),
        (json!({"x-kubernetes-int-or-string": true}), json!("50%"), json!(true)),
        (keyed.clone(), json!({"name": "a"}), json!({})),
        (json!({"type": "array", "items": string, "x-kubernetes-list-type": "set"}), json!(["a"]), json!(["a", "a"])),
        (
            json!({"type": "array", "items": keyed, "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"]}),
            json!([{"name": "a"}]),
            json!([{"name": "a"}, {"name": "a"}]),
        ),
    ];
    let mut properties: Value =
        fields.iter().enumerate().map(|(n, field)| (format!("f{n}"), field.0.clone())).collect();
    properties["ruled"] = json!({"type": "integer", "x-kubernetes-validations": [{"rule": "self > 5"}]});
    let mut gadgets = crd("example.com", "Gadget", &properties);
    let mut old_version = crd("", "", &json!({}))["spec"]["versions"][0].take();
    (old_version["name"], old_version["storage"]) = ("v1alpha1".into(), false.into());
    gadgets["spec"]["versions"].as_array_mut().unwrap().push(old_version);
    let cluster = Cluster::with_crds(&[WIDGET_CRD]);
    cluster.create(&gadgets).accepted();
    cluster.wait_for_crds();
    let _server = Server::beside(&cluster, "rules: {unknown-field: {mode: patch}}");

    let check = |name: &str, key: &str, value: &Value, is_valid: bool| {
        let gadget = |version| object(&format!("example.com/{version}"), "Gadget", name, json!({key: value}));
        assert_eq!(cluster.dry_run(&gadget("v1")).status, if is_valid { 201 } else { 422 }, "{key}: {value}");
        cluster.create(&applied(gadget("v1alpha1"))).warned(&[if is_valid {
            "saved in the storage version"
        } else {
            "is kept in"
        }]);
        assert_eq!(cluster.fetch(&gadget("v1"))["spec"].get(key), is_valid.then_some(value), "{key}");
    };
    for (n, (_, good, bad)) in fields.iter().enumerate() {
        check(&format!("good{n}"), &format!("f{n}"), good, true);
        check(&format!("bad{n}"), &format!("f{n}"), bad, false);
    }
    check("ruled", "ruled", &json!(1), false);
}
