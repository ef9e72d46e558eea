//! Fields that a CRD update drops while stored objects use them, under the chart's defaults.

use serde_json::{Value, json};

use super::crds::{gadget, gadgets};
use super::node::Node;
use crate::cluster::helm::deploy;
use crate::support::*;

const GADGETS: &str = "gadgets.example.org";

/// Gadgets in several versions, each with these fields. The last one is the storage version.
pub fn versioned(versions: &[(&str, &[&str])]) -> Value {
    let version = |(index, (name, fields)): (usize, &(&str, &[&str]))| {
        let settings = json!({"name": name, "storage": index + 1 == versions.len(), "subresources": {"status": {}}});
        let status = json!({"type": "object", "properties": {"phase": {"type": "string"}}});
        let status = json!({"schema": {"openAPIV3Schema": {"properties": {"status": status}}}});
        merged(merged(gadgets(fields)["spec"]["versions"][0].take(), &settings), &status)
    };
    merged(gadgets(&[]), &json!({"spec": {"versions": versions.iter().enumerate().map(version).collect::<Vec<_>>()}}))
}

/// Creates the CRD, and one object once the pods may read it.
fn install(cluster: &Cluster, node: &Node<'_>, crd: &Value, object: &Value) -> Value {
    cluster.create(crd).accepted();
    cluster.wait_for_crds();
    eventually("it may list the objects", || node.may(&format!("list {GADGETS}")));
    cluster.create(object).accepted()
}

/// Updates the CRD, and waits until the API server serves the objects by the result.
pub fn update(cluster: &Cluster, crd: &Value) -> Answer {
    let (mut crd, probe) = (crd.clone(), format!("probe{}", free_port()));
    let versions = crd["spec"]["versions"].as_array_mut().unwrap();
    let version = versions.iter_mut().find(|it| it["storage"] == true).unwrap();
    version["additionalPrinterColumns"] = json!([{"name": probe, "type": "string", "jsonPath": ".spec.size"}]);
    let resource = format!("gadgets.{}.example.org", version["name"].as_str().unwrap());
    let answer = with_retries(|| cluster.patch(&crd, "", &crd));
    if answer.status == 200 {
        let is_served = || cluster.kubectl(&["get", &resource]).stdout.contains(&probe.to_uppercase());
        eventually("the new CRD is served", is_served);
    }
    answer
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn a_kept_field_is_reported_takes_no_new_use_and_goes_after_its_last_use() {
    let cluster = Cluster::with_crds(&[BINDING_CRD]);
    let (node, [pod]) = Node::with_defaults(&cluster);
    let spec = json!({"size": "s", "colour": "red"});
    let stored = install(&cluster, &node, &gadgets(&["size", "colour", "unused"]), &gadget("g", spec.clone()));
    let told = ["removes spec.colour, which is set in 1 stored object (shop/g)", "The field was kept in the CRD"];
    let kept = update(&cluster, &gadgets(&["size"])).warned(&told);
    assert!(!kept["spec"].to_string().contains("unused"), "{kept}");
    assert_eq!(cluster.patch(&stored, "", &json!({"metadata": {"labels": {"a": "b"}}})).accepted()["spec"], spec);

    eventually("the Event is there", || {
        let events = cluster.get("/api/v1/namespaces/default/events").accepted().to_string();
        events.contains("Patched") && events.contains(told[0])
    });
    eventually("the patch is on the record", || {
        pod.audit_records().iter().any(|it| it["decision"] == "patch" && it["findings"][0]["objects"][0]["name"] == "g")
    });
    let scan = || run(cluster.prunesafe().args(["scan", "-o=json"])).report();
    assert_eq!(findings_as(&scan(), &["rule", "name", "path"]), [format!("crd-drops-field {GADGETS} spec.colour")]);

    let newcomer = gadget("new", json!({"colour": "blue"}));
    eventually("the kind is registered", || cluster.dry_run(&newcomer).status == 400);
    cluster.apply("flux", &newcomer).denied(&["spec.colour is no longer in example.org/v1", "accept=unknown-field"]);

    let touch = |value| cluster.patch(&kept, "", &json!({"metadata": {"labels": {"touched": value}}}));
    assert_eq!(touch("once").untouched()["spec"], kept["spec"]);
    cluster.patch(&stored, "", &json!({"spec": {"colour": null}})).untouched();
    let released = touch("twice").warned(&["spec.colour was kept", "The field was removed from the CRD."]);
    assert!(!released.to_string().contains("prunesafe.dev"), "{released}");
    assert_eq!(scan()["findings"], json!([]));
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn a_changed_type_is_refused_and_so_is_every_loss_in_deny_mode() {
    let cluster = Cluster::with_crds(&[BINDING_CRD]);
    let (node, [pod]) = Node::with_defaults(&cluster);
    let with_paint = |schema: Value| crd("example.org", "Gadget", &json!({"paint": schema}));
    let old = with_paint(json!({"type": "object", "properties": {"colour": {"type": "string"}}}));
    let stored = install(&cluster, &node, &old, &gadget("g", json!({"paint": {"colour": "red"}})));
    let way_out =
        "kubectl annotate --overwrite crd gadgets.example.org prunesafe.dev/accept=crd-drops-field=spec.paint.colour";
    update(&cluster, &with_paint(json!({"type": "string"})))
        .denied(&["The field cannot be kept, because the type", way_out]);

    node.upgrade("helm4", &json!({"config": {"rules": {"crd-drops-field": {"mode": "deny"}}}}));
    node.refresh_volumes(&pod);
    let try_to_drop = || cluster.patch(&old, "?dryRun=All", &gadgets(&[]));
    eventually("it refuses", || try_to_drop().status == 400);
    try_to_drop().denied(&["removes spec.paint, which is set in 1 stored object (shop/g)"]);
    assert_eq!(cluster.fetch(&stored), stored);
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn objects_that_are_stored_in_an_earlier_version_keep_their_fields() {
    let cluster = Cluster::with_crds(&[BINDING_CRD]);
    let (node, _pods) = Node::with_defaults::<1>(&cluster);
    let (both, spec): (&[&str], _) = (&["size", "colour"], json!({"size": "s", "colour": "red"}));
    install(
        &cluster,
        &node,
        &versioned(&[("v1beta1", both)]),
        &object("example.org/v1beta1", "Gadget", "g", spec.clone()),
    );
    update(&cluster, &versioned(&[("v1beta1", both), ("v1", both)])).untouched();

    let narrowed = versioned(&[("v1beta1", &["size"]), ("v1", both)]);
    let mut retired = narrowed.clone();
    retired["spec"]["versions"][0] = json!({"name": "v1beta1", "served": false, "storage": false, "schema": {"openAPIV3Schema": {"type": "object"}}});
    for (new, path) in [(narrowed, "spec.colour"), (retired, "spec")] {
        let scan = run_with_input(cluster.prunesafe().args(["scan", "--crds=-", "-o=json"]), new.to_string()).report();
        assert!(findings_as(&scan, &["action", "path"]).contains(&format!("deny {path}")), "{scan}");
        update(&cluster, &new).warned(&[&format!("removes {path},"), "v1beta1, and the objects may still be stored"]);
        assert_eq!(cluster.fetch(&gadget("g", Value::Null))["spec"], spec);
    }

    let only_new = versioned(&[("v1", both)]);
    let too_early = update(&cluster, &only_new);
    assert_eq!(too_early.status, 422, "the API server refuses to remove a stored version");
    for command in ["kubectl annotate gadgets", "kubectl patch crd gadgets"] {
        cluster.shell(&documented(command)).succeeded();
    }
    update(&cluster, &only_new).accepted();
    assert_eq!(cluster.fetch(&gadget("g", Value::Null))["spec"], spec);
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn the_end_of_a_conversion_webhook_erases_nothing() {
    let cluster = Cluster::with_crds(&[BINDING_CRD]);
    let (node, _pods) = Node::with_defaults::<1>(&cluster);
    let old = object("example.org/v1beta1", "Gadget", "g", json!({"legacy": "x"}));
    install(&cluster, &node, &versioned(&[("v1beta1", &["legacy"])]), &old);
    // Nothing listens there, as when a rollback has replaced the operator first.
    let webhook = json!({"conversionReviewVersions": ["v1"], "clientConfig": {"url": "https://127.0.0.1:1"}});
    let renamed = versioned(&[("v1beta1", &["legacy"]), ("v1", &["modern"])]);
    let converting =
        merged(renamed.clone(), &json!({"spec": {"conversion": {"strategy": "Webhook", "webhook": webhook}}}));
    cluster.patch(&converting, "", &converting).accepted();

    let mut ended = renamed;
    ended["spec"]["conversion"] = json!({"strategy": "None", "webhook": null});
    update(&cluster, &ended).warned(&["removes spec.legacy", "The field was kept"]);
    let written = cluster.patch(&gadget("g", Value::Null), "", &json!({"metadata": {"labels": {"a": "b"}}})).accepted();
    assert_eq!(written["spec"], old["spec"]);
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn objects_that_are_too_many_to_count_keep_their_field_within_the_memory_limit() {
    let cluster = Cluster::with_crds(&[BINDING_CRD]);
    let (node, [pod]) = Node::with_defaults(&cluster);
    let wide = gadgets(&["size", "colour"]);
    deploy(&cluster, "shop", &[("templates/crd.yaml", &wide)]).succeeded();
    cluster.wait_for_crds();
    for number in 0..120 {
        cluster.create(&gadget(&format!("g{number:03}"), json!({"size": "x".repeat(1_000_000)}))).accepted();
    }
    let last = cluster.create(&gadget("last", json!({"colour": "red"}))).accepted();
    for answer in at_once(4, |_| with_retries(|| cluster.patch(&wide, "?dryRun=All", &gadgets(&["size"])))) {
        answer.warned(&["removes spec.colour", "The field was kept"]);
    }
    let peak = pod.process.memory_mib("VmHWM");
    println!("peak: {peak:.0} MiB");
    assert!(peak < memory_limit_mib() / 3.0, "{peak} MiB");

    // Over this link no list gets to its end in time, on however fast a machine.
    node.link.delay(std::time::Duration::from_millis(200));
    let upgraded = deploy(&cluster, "shop", &[("templates/crd.yaml", &gadgets(&["size"]))]);
    assert_contains(&upgraded.stderr, &["removes spec.colour, which stored objects may use", "The field was kept"]);
    upgraded.succeeded();
    assert_eq!(cluster.fetch(&last), last);
}
