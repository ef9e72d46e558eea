//! `scan` as the list of what there is to do, and who must do it.

use std::net::TcpListener;

use serde_json::{Value, json};

use super::helm::deploy;
use crate::support::*;

fn scan(cluster: &Cluster, flags: &[&str]) -> Ran {
    run(cluster.prunesafe().arg("scan").args(flags))
}

fn of_application(object: Value, name: &str) -> Value {
    merged(object, &json!({"metadata": {"labels": {"app.kubernetes.io/instance": name}}}))
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn a_list_that_fails_or_hangs_has_its_reason_and_the_scan_goes_on() {
    let cluster = Cluster::with_crds(&[BINDING_CRD]);
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    for (group, port) in [("dead.example.org", free_port()), ("hung.example.org", silent.local_addr().unwrap().port())]
    {
        let mut gadgets = crd(group, "Gadget", &json!({}));
        cluster.create(&gadgets).accepted();
        eventually("the CRD is served", || {
            cluster.create(&object(&format!("{group}/v1"), "Gadget", "g", json!({}))).status == 201
        });
        let v1 = gadgets["spec"]["versions"][0].take();
        let versions = [merged(v1.clone(), &json!({"storage": false})), merged(v1, &json!({"name": "v2"}))];
        let webhook =
            json!({"conversionReviewVersions": ["v1"], "clientConfig": {"url": format!("https://127.0.0.1:{port}")}});
        let spec = json!({"versions": versions, "conversion": {"strategy": "Webhook", "webhook": webhook}});
        cluster.patch(&gadgets, "", &json!({"spec": spec})).accepted();
    }
    cluster.create(&applied(binding("v1alpha1", "later"))).accepted();
    eventually("conversion fails", || cluster.get("/apis/dead.example.org/v2/namespaces/shop/gadgets/g").status == 500);

    let ran = scan(&cluster, &["-o=json"]);
    let report = ran.json();
    assert_eq!((ran.code, findings_as(&report, &["name"])), (Some(2), vec!["later".to_owned()]));
    let reason = |resource: &str| report["summary"]["unreadable"][resource].as_str().unwrap();
    assert_contains(reason("gadgets.dead.example.org"), &["conversion webhook has failed, as nothing listens there"]);
    assert_contains(reason("gadgets.hung.example.org"), &["answer in"]);
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn a_list_that_times_out_does_not_end_the_scan() {
    let cluster = Cluster::with_crds(&[BINDING_CRD, WIDGET_CRD]);
    cluster.create(&applied(binding("v1alpha1", "later"))).accepted();

    let ran = run(prunesafe().args(["scan", "-o=json", "--kubeconfig"]).arg(withholding(&cluster, "/widgets")));
    assert_eq!((ran.code, findings_as(&ran.json(), &["name"])), (Some(2), vec!["later".to_owned()]));
    assert_contains(&ran.stdout, &["widgets.example.com could not be listed: the API server did not answer in 30 s"]);
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn text_is_grouped_by_owner_and_a_baseline_leaves_only_what_is_new() {
    let cluster = Cluster::with_crds(&[BINDING_CRD, WIDGET_CRD]);
    let create = |object: Value, application| {
        cluster.create_as(ARGO_CD, &applied(of_application(object, application))).accepted()
    };
    create(binding("v1", "at-risk"), "alpha");
    create(binding("v1alpha1", "lost"), "omega");
    create(widget("v1", "typo", json!({"parts": [{"name": "a", "wieght": 1}]})), "omega");
    cluster.create(&binding("v1", "by-hand")).accepted();
    let text = scan(&cluster, &[]).stdout;
    let headings: Vec<_> = text.lines().filter(|line| line.starts_with("===")).collect();
    assert_eq!(
        headings,
        [
            "=== Application omega: 2 findings ===",
            "=== Application alpha: 1 finding ===",
            "=== Other objects in namespace shop: 1 finding ==="
        ]
    );

    // As PowerShell saves it.
    let saved = format!("\u{feff}{}", scan(&cluster, &["-o=json"]).stdout.replace('\n', "\r\n"));
    let file =
        write(&cluster.dir, "baseline.json", saved.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    let baseline = format!("--baseline={}", file.display());
    let moved = applied(of_application(
        widget("v1", "typo", json!({"parts": [{"name": "b"}, {"name": "a", "wieght": 1}]})),
        "omega",
    ));
    cluster.patch(&moved, "?fieldManager=argocd-controller", &moved).accepted();
    assert_contains(
        &scan(&cluster, &[&baseline, "--fail-on=warn"]).succeeded(),
        &["Already in the baseline: 4 findings. Only new findings can fail the run."],
    );
    create(binding("v1alpha1", "fresh"), "alpha");
    let ran = scan(&cluster, &[&baseline]);
    assert!(ran.code == Some(1) && ran.stdout.contains("\"fresh\"") && !ran.stdout.contains("omega"), "{ran:?}");
    let report = scan(&cluster, &[&baseline, "-o=json"]).json();
    assert_eq!(report["findings"].as_array().unwrap().iter().filter(|it| it["known"] == true).count(), 4);

    // A finding is new if it is graver in either way.
    for (action, loses_data) in [("warn", true), ("deny", false)] {
        let mut earlier = report.clone();
        for finding in earlier["findings"].as_array_mut().unwrap() {
            (finding["action"], finding["losesData"]) = (action.into(), loses_data.into());
        }
        write(&cluster.dir, "baseline.json", earlier.to_string());
        let mut later = scan(&cluster, &[&baseline, "-o=json"]).json();
        later["findings"].as_array_mut().unwrap().retain(|it| it["known"] == true);
        assert_eq!(findings_as(&later, &["name"]), ["at-risk", "by-hand"]);
    }
    scan(&cluster, &["--baseline", BINDING_CRD]).failed_with(&["bad baseline", "at line 1", "scan --output json"]);
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn a_fleet_is_scanned_whole_although_one_cluster_is_down() {
    let clusters = [Cluster::with_crds(&[BINDING_CRD]), Cluster::with_crds(&[BINDING_CRD])];
    let named =
        |file, name: &str| write(&clusters[0].dir, name, read(file).replace("\"test\"", &format!("\"{name}\"")));
    let mut files = vec![named(clusters[0].kubeconfig_at(free_port(), "down", ADMIN), "down")];
    for (cluster, name) in clusters.iter().zip(["north", "south"]) {
        cluster.create(&applied(binding("v1alpha1", &format!("of-{name}")))).accepted();
        files.push(named(cluster.kubeconfig(), name));
    }
    let command = |arguments: &[&str]| {
        let contexts = ["--context=south", "--context=north"];
        run(prunesafe().env("KUBECONFIG", std::env::join_paths(&files).unwrap()).args(arguments).args(contexts))
    };
    assert_eq!(
        findings_as(&command(&["scan", "-o=json"]).report(), &["context", "name"]),
        ["north of-north", "south of-south"]
    );
    let ran = command(&["scan", "--context=down"]);
    assert_eq!(ran.code, Some(2));
    assert_contains(
        &ran.stdout,
        &["=== south: Other objects in namespace shop", "cannot reach the API server", "--> down"],
    );
    command(&["why", "secret/a"]).failed_with(&["only scan takes more than one --context"]);
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn an_upgrade_leads_with_its_loss_names_every_object_and_counts_what_needs_no_action() {
    let gadgets = |versions: &[(&str, bool)], fields: Value| {
        let mut gadgets = crd("example.org", "Gadget", &fields);
        let mut v1 = gadgets["spec"]["versions"][0].take();
        v1["schema"]["openAPIV3Schema"]["properties"]["status"] = json!({"type": "object", "properties": fields});
        let version = |(name, served): &(&str, bool)| {
            merged(v1.clone(), &json!({"name": name, "served": served, "storage": *name == "v1"}))
        };
        merged(gadgets, &json!({"spec": {"versions": versions.iter().map(version).collect::<Vec<_>>()}}))
    };
    let cluster = Cluster::with_crds(&[BINDING_CRD]);
    cluster.create(&gadgets(&[("v1", true), ("v1beta1", true)], json!({"region": {"type": "string"}}))).accepted();
    cluster.wait_for_crds();
    for number in 0..5 {
        let gadget = object("example.org/v1", "Gadget", &format!("g{number}"), json!({"region": "eu"}));
        cluster.create_as(ARGO_CD, &of_application(gadget.clone(), "shop")).accepted();
        let through_old = merged(gadget, &json!({"apiVersion": "example.org/v1beta1"}));
        cluster.operator_patches(&through_old, &json!({"status": {"region": "eu"}})).accepted();
    }
    let config = format!("--config={}", write(&cluster.dir, "config.yaml", "mode: audit").display());
    let try_out = |new: &Value, flags: &[&str]| {
        run_with_input(cluster.prunesafe().args(["scan", "--crds=-"]).args(flags), new.to_string())
    };

    let new = gadgets(&[("v1", true), ("v1beta1", false)], json!({}));
    let ran = try_out(&new, &[]);
    assert_eq!((ran.code, ran.stdout.matches("[crd-drops-field]").count()), (Some(1), 1), "{ran:?}");
    assert_contains(
        &ran.stdout,
        &["removes spec.region", "1  A status field is removed", "1  A version that an operator"],
    );
    assert_eq!(try_out(&new, &["--fail-on=warn"]).stdout.matches("[crd-drops-field]").count(), 3);
    let loss = &try_out(&new, &["-o=json", &config]).report()["findings"][0];
    assert_eq!((&loss["action"], loss["objects"].as_array().unwrap().len()), (&json!("deny"), 5));
    assert_eq!(
        loss["objects"][4],
        json!({"kind": "Gadget", "namespace": "shop", "name": "g4", "deployedBy": {"kind": "Application", "name": "shop"}})
    );
    try_out(&merged(new, &accepting("crd-drops-field=spec.region")), &[&config]).succeeded();

    for (versions, hint) in [
        (&[("v1", false), ("v1beta1", false)][..], "The new CRD serves no version at all"),
        (
            &[("v1", false), ("v2", true)],
            "Set apiVersion to example.org/v2 in the objects' manifests. Apply the manifests together",
        ),
        (&[("v1", false), ("v2", true), ("v1beta1", true)], "First set apiVersion to example.org/v1beta1 "),
    ] {
        assert_contains(&try_out(&gadgets(versions, json!({"region": {"type": "string"}})), &[]).stdout, &[hint]);
    }

    // The storage version has the field, and is not served.
    let mut hiding = gadgets(&[("v1", false), ("v1beta1", true)], json!({"region": {"type": "string"}}));
    hiding["spec"]["versions"][1] = gadgets(&[("v1beta1", true)], json!({}))["spec"]["versions"][0].take();
    cluster.patch(&hiding, "", &hiding).accepted();
    let ran = try_out(&gadgets(&[("v1", true), ("v1beta1", true)], json!({})), &[]);
    assert!(ran.code == Some(2) && ran.stdout.contains("No served version shows every stored field"), "{ran:?}");
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn finds_the_crd_that_helm_has_left_behind_its_chart() {
    let cluster = Cluster::with_crds(&[BINDING_CRD]);
    let gadgets = |fields: &[&str]| {
        crd("example.org", "Gadget", &fields.iter().map(|name| (*name, json!({"type": "string"}))).collect())
    };
    let release = |crd: &Value| {
        deploy(
            &cluster,
            "operator",
            &[("crds/gadgets.yaml", crd), ("templates/c.yaml", &core("ConfigMap", "c", &json!({})))],
        )
    };
    let found = || findings_as(&scan(&cluster, &["--helm", "-o=json"]).report(), &["action", "name", "message"]);
    release(&gadgets(&["size"])).succeeded();
    assert_eq!(found(), [""; 0]);
    release(&gadgets(&["size", "phase"])).succeeded();
    let lacks = "gadgets.example.org the installed CRD lacks 1 field that the chart's CRD has (spec.phase), so values in those fields are dropped.";
    assert_eq!(found(), [format!("deny {lacks}")]);
    assert_contains(&scan(&cluster, &["--helm"]).stdout, &["=== Release shop/operator"]);

    for (installed, expected) in
        [(&["size", "newer"][..], vec![format!("warn {lacks}")]), (&["size", "phase", "newer"], vec![])]
    {
        let installed = gadgets(installed);
        cluster.patch(&installed, "", &installed).accepted();
        assert_eq!(found(), expected);
    }
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn protecting_keeps_what_an_operator_writes_meanwhile_and_every_stored_field() {
    let cluster = Cluster::with_crds(&[BINDING_CRD]);
    let options = "argocd.argoproj.io/sync-options";
    let child = merged(
        of_application(binding("v1", "child"), "shop"),
        &json!({"metadata": {"annotations": {options: "Validate=false"}}}),
    );
    cluster.create_as(OPERATOR, &child).accepted();
    let (link, is_done) = (cluster.link(), std::sync::atomic::AtomicBool::new(false));
    link.delay(std::time::Duration::from_millis(20));
    let kubeconfig = cluster.kubeconfig_at(link.port, "slow", ADMIN);
    std::thread::scope(|scope| {
        // It writes more often than a read and a write through the link could ever follow each other.
        scope.spawn(|| {
            let mut round = 0;
            while !is_done.load(std::sync::atomic::Ordering::Relaxed) {
                round += 1;
                cluster.operator_patches(&child, &json!({"spec": {"secretName": format!("s{round}")}})).accepted();
            }
        });
        let ran = run(prunesafe().args(["scan", "--protect", "--yes", "--kubeconfig"]).arg(&kubeconfig));
        is_done.store(true, std::sync::atomic::Ordering::Relaxed);
        assert_contains(&ran.succeeded(), &["Protected 1 object"]);
    });
    let stored = cluster.fetch(&child);
    assert_eq!(stored["metadata"]["annotations"][options], "Validate=false,Prune=false,Delete=false");
    assert_eq!(stored["spec"][FIELD], "platform");
}
