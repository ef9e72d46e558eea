use std::collections::BTreeSet;

use serde_json::json;

use super::*;
use crate::rules::testing::{World, widget};

fn modes(text: &str) -> Vec<Mode> {
    let Config { policy, .. } = Config::parse(text.as_bytes()).unwrap();
    policy.rules.iter().map(|rule| rule.mode).filter(|mode| *mode != Mode::Off).collect()
}

#[test]
fn the_mode_for_all_rules_weakens_defaults_and_yields_to_a_rules_own() {
    use Mode::{Audit, Deny, Patch, Warn};
    assert_eq!(
        modes("# nothing\n"),
        [
            Deny, Patch, Patch, Patch, Deny, Warn, Warn, Deny, Warn, Warn, Deny, Warn, Deny, Deny, Warn, Warn, Deny,
            Deny, Deny
        ]
    );
    assert_eq!(modes("mode: deny\nrules:\n"), modes(""));
    assert_eq!(modes("mode: audit"), [Audit; RULES.len()]);
    assert_eq!(modes("mode: off\nrules: {unknown-field: {mode: warn}}"), [Warn]);
}

#[test]
fn mistakes_come_with_their_line_and_a_way_out() {
    for (text, expected) in [
        (
            "rules:\n  unknown-feild: {}",
            "line 2, column 3: rules.unknown-feild is not a configuration key. Did you mean rules.unknown-field?",
        ),
        (
            "\ngroups: [a.b]",
            "line 2, column 1: groups is not a configuration key. The field belongs at intercept.groups",
        ),
        (
            "exemptions:\n- namespace: [a]",
            "line 2, column 3: exemptions[0].namespace is not a configuration key. Did you mean exemptions[0].namespaces?",
        ),
        ("helm: {colour: 1}", "The keys here are: enabled."),
        (
            "rules:\n  unknown-field:\n    mode: block",
            "line 3, column 5: rules.unknown-field.mode is invalid: \"block\" is not a mode: use deny",
        ),
        ("rules: {rbac-subject: {mode: patch}}", "no safe repair"),
        ("rules:\n  reserved-label:\n    labels: a", "line 3, column 5: rules.reserved-label.labels is invalid"),
        (
            "rules: {reserved-label: {kinds: [Secrets]}}",
            "kinds[0] is invalid: \"Secrets\" matches no kind. Did you mean Secret?",
        ),
        ("rules: {reserved-label: {kinds: [Secret, Deployment]}}", "Did you mean apps/Deployment?"),
        ("rules: {reserved-label: {kinds: [v1/ConfigMap]}}", "Did you mean ConfigMap?"),
        ("rules: {reserved-label: {kinds: [apps/v1/StatefullSet]}}", "Did you mean apps/StatefulSet?"),
        ("rules: {reserved-label: {kinds: [example.com/widgets]}}", "with no version, plural or glob"),
        ("rules: {reserved-label: {kinds: [Widget]}}", "as example.com/Widget"),
        ("exemptions: [{rules: [unknown-field]}]", "would exempt everything"),
        ("exemptions: [{rules: [unknownfield], users: [a]}]", "Did you mean unknown-field?"),
        ("exemptions: [{users: ['{a']}]", "exemptions[0].users is invalid"),
        ("intercept: {groups: ['*.example.com']}", "exact API group"),
        ("registration: {timeoutSeconds: 31}", "from 1 to 30"),
        ("mode: warn\nmode: deny", "line 2, column 1: mode is given twice"),
        ("mode: warn\n---\nmode: deny", "line 3, column 1: a second document"),
        ("- a", "expected keys such as mode"),
    ] {
        let error = Config::parse(text.as_bytes()).err().unwrap().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn an_exemption_needs_all_of_its_lists_to_match() {
    let object = widget("v1", json!({"parts": [{"x": 1}], "typo": 1}));
    for (exemption, remaining) in [
        ("{namespaces: [sh*]}", 0),
        ("{users: [adm?n]}", 0),
        ("{kinds: ['*.com/Widget']}", 0),
        ("{kinds: [Widget]}", 2),
        ("{kinds: ['*Widget']}", 2),
        ("{paths: ['spec.parts[].x']}", 1),
        ("{paths: [spec.parts]}", 1),
        ("{paths: [spec.ty]}", 2),
        ("{namespaces: [shop], users: [other]}", 2),
        ("{namespaces: [shop], rules: [version-loss]}", 2),
    ] {
        assert_eq!(World::new(&format!("exemptions: [{exemption}]")).create(&object).len(), remaining, "{exemption}");
    }
}

fn json_schema() -> Value {
    let settings = schemars::generate::SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    settings.into_generator().into_root_schema_for::<File>().to_value()
}

#[test]
fn the_published_json_schemas_are_the_codes() {
    let mut embedded = json_schema();
    embedded.as_object_mut().unwrap().remove("$schema");
    for (path, pointer, schema) in [
        ("docs/config.schema.json", "", json_schema()),
        ("charts/prunesafe/values.schema.json", "/properties/config", embedded),
    ] {
        let mut published: Value = serde_json::from_str(&std::fs::read_to_string(path).unwrap()).unwrap();
        if std::env::var_os("UPDATE_DOCS").is_some() {
            *published.pointer_mut(pointer).unwrap() = schema.clone();
            std::fs::write(path, format!("{published:#}\n")).unwrap();
        }
        let is_current = published.pointer(pointer) == Some(&schema);
        assert!(is_current, "{path} is out of date: run scripts/update-docs");
    }
}

#[test]
fn the_manual_has_every_key_and_rule_and_no_other() {
    let first_cells = |page: &str, heading: &str| {
        let text = std::fs::read_to_string(page).unwrap();
        let rows = text.split(heading).nth(1).unwrap().split("\n## ").next().unwrap().lines();
        rows.filter_map(|row| Some(row.strip_prefix("| ")?.split('`').nth(1)?.to_owned())).collect::<BTreeSet<_>>()
    };
    let mut keys = BTreeSet::new();
    for (key, node) in compile_json_schema::<File>().fields() {
        keys.extend(node.fields().next().is_none().then(|| key.to_owned()));
        for (inner, node) in node.fields() {
            let option =
                |(name, _)| if name == "mode" { "rules.<id>.mode".into() } else { format!("rules.{inner}.{name}") };
            keys.extend(if key == "rules" {
                node.fields().map(option).collect()
            } else {
                vec![format!("{key}.{inner}")]
            });
        }
    }
    assert_eq!(first_cells("docs/configuration.md", "## Keys"), keys);

    assert_eq!(first_cells("docs/rules.md", "# Rules"), RULES.iter().map(|rule| rule.id.to_owned()).collect());
    let page = std::fs::read_to_string("docs/rules.md").unwrap();
    for Descriptor { id, summary, default_mode, .. } in RULES {
        let row = format!("(#{id}) | {summary} | `{}` |", format!("{default_mode:?}").to_lowercase());
        assert!(page.contains(&row) && page.contains(&format!("\n## {id}\n")), "{row}");
    }
}
