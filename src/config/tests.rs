use serde_json::json;

use super::*;
use crate::rules::testing::{World, widget};

fn modes(text: &str) -> Vec<Mode> {
    Config::parse(text.as_bytes()).unwrap().policy.rules.iter().map(|rule| rule.mode).collect()
}

#[test]
fn the_mode_for_all_rules_weakens_defaults_and_yields_to_a_rules_own() {
    use Mode::{Audit, Deny, Patch, Warn};
    assert_eq!(modes("# nothing\n"), [Deny, Patch, Patch, Warn, Deny, Warn, Warn]);
    assert_eq!(modes("mode: deny\nrules:\n"), modes(""));
    assert_eq!(modes("mode: audit"), [Audit; 7]);
    assert_eq!(modes("mode: off\nrules: {unknown-field: {mode: warn}}"), [Warn]);
}

#[test]
fn mistakes_come_with_their_line_and_a_way_out() {
    for (text, expected) in [
        (
            "rules:\n  unknown-feild: {}",
            "line 2, column 3: rules.unknown-feild is not a configuration key. Did you mean rules.unknown-field?",
        ),
        ("\ngroups: [a.b]", "line 2, column 1: groups is not a configuration key. It belongs at intercept.groups"),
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
