use super::*;
use crate::manifest::yaml;
use crate::schema::unknown_fields;

const CRD: &str = "
spec:
  group: example.com
  names: {kind: Widget, plural: widgets}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          properties:
            spec:
              properties:
                secretName: &string {type: string}
                region: *string
                host: *string
                ipv4Address: *string
                maxUnavailable: *string
                'on': *string
                dnsNames: &strings {type: array, items: *string}
                privateKey: {type: object, properties: {size: {type: integer}}}
                issuerRef: {type: object, properties: {name: *string}}
                syncPolicy: {type: object, properties: {syncOptions: *strings, retry: {type: object, properties: {limit: *string}}}}
                endpoints: {type: array, items: {type: object, properties: {interval: *string, port: *string}}}
                client: &tls {type: object, properties: {caBundle: *string}}
                server: *tls
                template: {type: object, properties: {metadata: {type: object}}}
                options: {type: object}
                retentionSize: *string
                selector: {type: object, properties: {matchLabels: {type: object}, matchExpressions: *strings}}
    - name: v1alpha1
      served: true
      schema:
        openAPIV3Schema:
          properties:
            spec: {properties: {zone: *string}}
";

/// The hint for the manifest's first unknown field, after checking that its patch removes it.
fn hint_in(version: &str, manifest: &str) -> Option<(String, bool)> {
    let crd = Crd::compile(&yaml(CRD), crate::schema::Detail::Fields).unwrap();
    let text = format!("apiVersion: example.com/{version}\n{manifest}");
    let (manifest, schema) = (yaml(&text), &crd.version(version).unwrap().schema);
    let hint = Advisor::new(&manifest, schema, Some(&crd)).hint(&unknown_fields(schema, &manifest)[0])?;
    if !hint.patch.is_empty() {
        let mut fixed = manifest.to_value().unwrap();
        json_patch::patch(&mut fixed, &hint.patch).unwrap();
        let fixed = fixed.to_string();
        let fixed = Json::parse(&fixed).unwrap();
        let schema = &crd.version(crate::object::Gvk::of(&fixed).version).unwrap().schema;
        assert!(unknown_fields(schema, &fixed).is_empty(), "{fixed}");
    }
    Some((hint.text, !hint.patch.is_empty()))
}

#[test]
fn a_key_that_is_switched_off_gets_no_patch() {
    for field in ["_region", "region_", "__regoin", "-region", ".region", "'#region'", "x-region", "regionX", "xregion"]
        .map(|key| format!("{key}: a"))
        .into_iter()
        .chain(
            ["_secret: {name: a}", "_syncOptions: [a], syncPolicy: {}", "_keySize: 1", "secretNameNo: a"]
                .map(String::from),
        )
    {
        let (text, has_patch) = hint_in("v1", &format!("spec: {{{field}}}")).unwrap();
        assert!(text.contains("switched off on purpose") && !has_patch, "{field}: {text}");
    }
}

#[test]
fn mechanical_fixes_come_with_a_patch() {
    for (manifest, expected) in [
        ("spec: {secretname: a}", "Did you mean spec.secretName?"),
        ("spec: {secret_name: a}", "Did you mean spec.secretName?"),
        ("spec: {secertName: a}", "Did you mean spec.secretName?"),
        ("metadata: {lables: {a: b}}", "Did you mean metadata.labels?"),
        ("spec: {secret: {name: a}}", "Write spec.secret.name as spec.secretName."),
        ("spec: {keySize: 1}", "The field belongs at spec.privateKey.size: move it there."),
        (
            "spec: {syncOptions: [a], syncPolicy: null}",
            "The field belongs at spec.syncPolicy.syncOptions: move it there.",
        ),
        (
            "spec: {syncPolicy: {retry: {syncOptions: [a]}}}",
            "The field belongs at spec.syncPolicy.syncOptions: move it there.",
        ),
        ("spec: {endpoints: [{port: a, region: a}]}", "The field belongs at spec.region: move it there."),
        ("spec: {interval: a, endpoints: [{}]}", "The field belongs at spec.endpoints[0].interval: move it there."),
        ("spec: {caBundle: a, server: {}}", "The field belongs at spec.server.caBundle: move it there."),
        ("labels: {a: b}\nmetadata: {}", "The field belongs at metadata.labels: move it there."),
        ("metadata: {spec: {region: a}}", "The field belongs at spec: move it there."),
        (
            "spec: {template: {metadata: {creationTimestamp: null}}}",
            "The field is null, and was probably left behind by a generator: remove it.",
        ),
    ] {
        assert_eq!(hint_in("v1", manifest), Some((expected.to_owned(), true)), "{manifest}");
    }
}

#[test]
fn fixes_that_need_a_decision_come_without() {
    for (manifest, expected) in [
        ("spec: {dnsName: a}", "Did you mean spec.dnsNames? That field takes a list."),
        ("spec: {Region: a, region: b}", "That field is set too"),
        ("spec: {interval: a, endpoints: [{}, {}]}", "The field belongs at spec.endpoints[].interval"),
        ("spec: {caBundle: a}", "The field belongs at spec.client.caBundle or at spec.server.caBundle."),
        ("spec: {template: {metadata: {labels: {a: b}}}}", "generateEmbeddedObjectMeta"),
        ("spec: {options: {a: b}}", "x-kubernetes-preserve-unknown-fields"),
        ("spec: {selector: {app: shop}}", "it belongs under spec.selector.matchLabels"),
        ("metadata: {release: shop}", "it belongs under metadata.labels"),
        ("spec: {region: a, syncPolicy: {region: b}}", "The field may belong at spec.region. That field is set too"),
        ("spec: {zone: a}", "Only the older v1alpha1 has the field"),
        ("spec: {issuerRef: {limit: a}}", "The field may belong at spec.syncPolicy.retry.limit."),
        ("spec: {on: push}", "write the key as \"on\""),
    ] {
        let (text, has_patch) = hint_in("v1", manifest).unwrap();
        assert!(text.contains(expected) && !has_patch, "{manifest}: {text}");
    }
}

#[test]
fn a_coincidence_gets_no_hint() {
    for manifest in [
        "spec: {post: a}",
        "spec: {ipv6Address: a}",
        "spec: {minUnavailable: a}",
        "spec: {syncOptions: 3}",
        "spec: {name: a}",
        "spec: {retentionTime: a}",
        "spec: {syncPolicy: {labels: {a: b}}}\nmetadata: {}",
        "spec: {issuerRef: {namespace: a}}\nmetadata: {}",
    ] {
        assert_eq!(hint_in("v1", manifest), None, "{manifest}");
    }
}

#[test]
fn another_version_is_a_mechanical_fix_only_if_the_rest_survives() {
    let switch = "The field exists in v1: set apiVersion to example.com/v1.";
    assert_eq!(hint_in("v1alpha1", "spec: {region: a}"), Some((switch.to_owned(), true)));
    let (text, has_patch) = hint_in("v1alpha1", "spec: {region: a, zone: b}").unwrap();
    assert!(text.contains("but that version lacks spec.zone") && !has_patch, "{text}");
}
