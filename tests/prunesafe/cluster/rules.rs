//! `rbac-subject`, `kind-collision` and `inline-secret`.

use serde_json::json;

use crate::support::*;

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn rejects_a_subject_that_cannot_work_and_warns_of_one_left_behind() {
    let cluster = Cluster::with_crds(&[WIDGET_CRD]);
    let legacy = cluster.create(&role_binding("RoleBinding", "legacy", "importer", "$(NS)")).accepted();
    let _server = Server::beside(&cluster, "");
    cluster.kubectl(&["create", "serviceaccount", "importer"]).succeeded();
    cluster.kubectl(&["create", "serviceaccount", "default"]).succeeded();
    let create = |kind, account, namespace| cluster.dry_run(&role_binding(kind, "b", account, namespace));

    create("ClusterRoleBinding", "importer", "$(NS)")
        .denied(&["subjects[0].namespace is \"$(NS)\"", "set the namespace to shop"]);
    let left_behind = create("RoleBinding", "importer", "system").warned(&["The ServiceAccount is in \"shop\""]);
    assert_eq!(left_behind["subjects"][0]["namespace"], "system");
    create("RoleBinding", "unheard-of", "system").warned(&["\"system\", which does not exist"]);
    cluster.kubectl(&["create", "serviceaccount", "prod-exporter"]).succeeded();
    cluster
        .dry_run(&role_binding("RoleBinding", "prod-export", "exporter", "shop"))
        .warned(&["subjects[0].name is \"exporter\"", "The ServiceAccount \"prod-exporter\""]);
    for (account, namespace) in
        [("importer", "shop"), ("importer", ""), ("comes-later", "shop"), ("default", "kube-public")]
    {
        create("RoleBinding", account, namespace).untouched();
    }
    cluster.patch(&legacy, "", &json!({"metadata": {"labels": {"a": "b"}}})).warned(&["$(NS)"]);
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn no_way_to_change_a_role_ref_costs_a_working_binding_and_a_plain_apply_is_refused() {
    let cluster = Cluster::with_crds(&[WIDGET_CRD]);
    let mixed = |name: &str, role: &str| {
        let mut binding = role_binding("RoleBinding", name, "importer", "$(NS)");
        binding["roleRef"]["name"] = role.into();
        binding["subjects"].as_array_mut().unwrap().push(json!({"kind": "Group", "name": "developers"}));
        binding
    };
    cluster.kubectl_with(&["apply"], &mixed("old", "view")).succeeded();
    let _server = Server::beside(&cluster, "");
    let role = || cluster.fetch(&mixed("old", ""))["roleRef"]["name"].take();

    for way in [&["apply", "--force"][..], &["apply", "--server-side", "--force-conflicts"]] {
        cluster.kubectl_with(way, &mixed("old", "edit")).failed_with(&["can never be a namespace"]);
        assert_eq!(role(), "view");
    }
    for (way, new_role) in [(["auth", "reconcile"], "edit"), (["replace", "--force"], "admin")] {
        assert_contains(&cluster.kubectl_with(&way, &mixed("old", new_role)).stderr, &["can never be a namespace"]);
        assert_eq!(role(), new_role);
    }
    cluster.kubectl(&["delete", "rolebinding", "old"]).succeeded();
    cluster.apply("deletes-first", &mixed("old", "view")).warned(&["can never be a namespace"]);
    for way in [&["apply"][..], &["apply", "--server-side"], &["create"]] {
        cluster.kubectl_with(way, &mixed("new", "view")).failed_with(&["can never be a namespace"]);
    }
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn never_takes_a_custom_kind_for_the_built_in_one_of_its_name() {
    let cluster = Cluster::with_crds(&[WIDGET_CRD]);
    for kind in ["Secret", "Namespace", "RoleBinding", "CustomResourceDefinition"] {
        let mut look_alike = crd("example.org", kind, &json!({}));
        look_alike["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["x-kubernetes-preserve-unknown-fields"] =
            true.into();
        cluster.create(&look_alike).accepted();
    }
    cluster.wait_for_crds();
    let server =
        Server::beside(&cluster, "exemptions: [{kinds: [Secret, Namespace], rules: [unknown-field, kind-collision]}]");
    let mut release = labelled_secret("release");
    (release["type"], release["metadata"]["labels"]["status"]) =
        ("helm.sh/release.v1".into(), "pending-install".into());
    let look_alikes =
        [labelled_secret("s"), release, role_binding("RoleBinding", "b", "a", "$(NS)")].map(|mut object| {
            object["apiVersion"] = "example.org/v1".into();
            // Without an owner any kind is protected, and with one only the core Secret loses its label.
            with_owner(object, "example.com/v1")
        });

    let calls = server.metric(&["requests_total"]);
    for object in &look_alikes {
        cluster.dry_run(object).untouched();
    }
    assert_eq!(server.metric(&["requests_total"]), calls, "the registration selects them");
    // With the annotation they do reach the rules.
    for object in look_alikes {
        let labels = object["metadata"]["labels"].clone();
        assert_eq!(cluster.create_as(OPERATOR, &applied(object)).untouched()["metadata"]["labels"], labels);
    }
    assert_eq!(server.metric(&["requests_total"]), calls + 3);

    cluster.create(&applied(object("example.org/v1", "Secret", "typo", json!({"a": 1})))).denied(&["spec.a"]);
    cluster.create(&object("example.org/v1", "Namespace", "shop", json!({}))).warned(&["kustomize", "metadata.name"]);
    cluster.create(&object("example.org/v1", "Namespace", "orders-bus", json!({}))).untouched();
    let core = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "core"}});
    cluster.create(&applied(core)).untouched();
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn warns_of_a_typed_password_and_lets_crossplane_live() {
    let cluster = Cluster::with_crds(&[WIDGET_CRD]);
    let (string, free) =
        (json!({"type": "string"}), json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true}));
    let for_provider = json!({"plan": string, "parameters": free, "jsonParams": string, "parameterSecretRefs": {"type": "array", "items": free}});
    let spec = json!({"managementPolicies": {"type": "array", "items": string}, "forProvider": {"type": "object", "properties": for_provider}});
    cluster.create(&crd("btp.example.org", "ServiceInstance", &spec)).accepted();
    cluster.wait_for_crds();
    let mut server = Server::beside(&cluster, "");
    let instance = |name, spec| object("btp.example.org/v1", "ServiceInstance", name, spec);

    let typed =
        json!({"parameters": {"data": {"systempassword": "hunter2"}}, "jsonParams": r#"{"apiKey": "hunter2"}"#});
    cluster.create(&instance("typed", json!({"forProvider": typed}))).warned(&[
        "spec.forProvider.parameters.data.systempassword",
        "spec.forProvider.jsonParams.apiKey",
        "spec.forProvider.parameterSecretRefs",
    ]);

    let mut imported = instance("imported", json!({"managementPolicies": ["Observe"], "forProvider": {}}));
    imported["metadata"]["annotations"] = json!({"crossplane.io/external-name": "6f1c"});
    let imported = cluster.create_as(ARGO_CD, &applied(imported)).untouched();
    let late_initialized =
        json!({"spec": {"forProvider": {"plan": "hana", "parameters": {"grantType": "clientCredentials"}}}});
    cluster.send(OPERATOR, "PATCH", &Cluster::path_of(&imported), late_initialized.to_string()).untouched();
    let owner = json!({"apiVersion": "btp.example.org/v1", "kind": "ServiceInstance", "name": "imported", "uid": imported["metadata"]["uid"]});
    let connection = json!({"apiVersion": "v1", "kind": "Secret", "type": "connection.crossplane.io/v1alpha1", "data": {"attribute.credentials": "e30="},
                            "metadata": {"name": "connection", "namespace": "shop", "ownerReferences": [owner]}});
    assert_eq!(cluster.create_as(OPERATOR, &connection).untouched()["data"], connection["data"]);

    assert_eq!(server.final_audit().len(), 1);
    assert!(!read(server.audit_file()).contains("hunter2"));
}
