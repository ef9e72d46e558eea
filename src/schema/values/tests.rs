use super::*;
use crate::manifest::yaml;

fn rules(spec: &str) -> ValueRules {
    let schema = format!("type: object\nproperties:\n  spec: {spec}");
    ValueRules::new(&yaml(&schema), crate::schema::schema(&schema), true)
}

fn paths(rules: &ValueRules, spec: &str) -> Vec<String> {
    let mut paths = Vec::new();
    rules.check(&yaml(&format!("spec: {spec}")), |violation| paths.push(violation.path.to_string()));
    paths
}

#[test]
fn an_object_is_checked_after_pruning_and_defaulting() {
    let rules = rules(
        "{type: object, maxProperties: 2, required: [a, b], properties: {a: {type: string, default: x}, b: {type: string}}}",
    );
    assert_eq!(paths(&rules, "{a: null, b: y1, unknown: 1}"), [""; 0]);
    assert_eq!(paths(&rules, "{b: null}"), ["spec.b"]);
}

#[test]
fn what_cannot_be_evaluated_is_counted_and_the_rest_is_still_checked() {
    let rules = rules(
        r"{type: object, properties: {a: {type: string, pattern: '\C'}, b: {type: integer}, namespace: {type: string}},
            x-kubernetes-validations: [{rule: 'unheardOf(self)'}, {rule: 'has(self.namespace)'}, {rule: 'self.b > 0', fieldPath: .b}]}",
    );
    assert_eq!(paths(&rules, "{a: other, b: 0, namespace: shop}"), ["spec.b"]);
    assert_eq!(rules.unevaluated(), 3);
}

#[test]
fn an_enum_compares_numbers_lists_and_maps_by_their_content() {
    for (schema, good, bad) in [
        ("{type: number, enum: [1, 2.5]}", "1.0", "2"),
        ("{type: array, items: {type: integer}, enum: [[1, 2]]}", "[1, 2]", "[2, 1]"),
        ("{type: object, additionalProperties: {type: integer}, enum: [{a: 1, b: 2}]}", "{b: 2, a: 1}", "{a: 1}"),
    ] {
        let rules = rules(schema);
        assert_eq!([paths(&rules, good), paths(&rules, bad)], [vec![], vec!["spec"]], "{schema}");
    }
}

#[test]
fn a_pattern_may_have_gos_flags() {
    let rules = rules("{type: string, pattern: '(?i)^abort$'}");
    assert_eq!([paths(&rules, "Abort").len(), paths(&rules, "other").len(), rules.unevaluated()], [0, 1, 0]);
}

#[test]
fn formats_are_as_lenient_as_the_api_servers() {
    for (format, good, bad) in [
        ("duration", "1 day", "soon"),
        ("duration", "1.5h", "30"),
        ("date-time", "2026-01-01t10:00:00z", "2026-01-01"),
        ("datetime", "2026-01-01T10:00:00.5+01:00", "2026-13-01T10:00:00Z"),
        ("ipv4", "010.0.0.1", "1.2.3"),
        ("cidr", "::/0", "10.0.0.0/33"),
        ("uuid", "123e4567e89b12d3a456426614174000", "123e4567-e89b-12d3-a456-426614174000-"),
        ("byte", "YR==", "YQ"),
        ("uri", "/path", "example.com"),
    ] {
        let rules = rules(&format!("{{type: string, format: {format}}}"));
        assert_eq!([good, bad].map(|text| paths(&rules, &format!("'{text}'")).len()), [0, 1], "{format}");
    }
}

#[test]
fn a_field_is_written_through_only_if_every_rule_for_it_can_be_checked() {
    for (field, value, is_allowed) in [
        ("{type: integer, format: int32}", "1", true),
        ("{type: integer, format: int32}", "3000000000", false),
        ("{type: object, required: [a], properties: {a: {type: string, default: x}}}", "{}", true),
        ("{type: object, properties: {a: {type: string}}}", "{a: null}", false),
        ("{type: object}", "{unknown: 1}", false),
        ("{type: string, format: uri}", "/path", false),
        ("{type: string, format: ipv4}", "[127.0.0.1]", false),
        ("{type: string, not: {format: uri}}", "/path", false),
        (r"{type: string, pattern: '\C'}", "x", false),
    ] {
        let storage = format!("properties: {{new: {field}}}");
        let rules = ValueRules::of_lacked_fields(&yaml(&storage), crate::schema::schema(&storage), &Node::default());
        assert_eq!(rules.allow(&Path::of(&["new"]), &yaml(value)), is_allowed, "{value} for {field}");
    }
}
