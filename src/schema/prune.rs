//! What the API server would prune.

use super::Node;
use crate::json::{Json, Path, Step};

/// Limits on the walk's result. Without them, 3 MiB of input could name 300,000 fields, each with a path of a megabyte.
const MAX_FIELDS: usize = 10_000;
const MAX_PATH_BYTES: usize = 1 << 20;

/// A field that a schema or an object lacks.
#[derive(Debug)]
pub struct Unknown<'a> {
    pub path: Path<'a>,
    pub value: &'a Json<'a>,
}

/// Visits every field and list item below the value. The visitor gets the field's schema, or `None` if the field is
/// pruned. It returns whether to descend into the field.
pub fn walk<'s, 'a>(
    schema: &'s Node,
    value: &'a Json<'a>,
    mut visit: impl FnMut(&Path<'a>, Option<&'s Node>, &'a Json<'a>) -> bool,
) {
    value.walk_with(&schema, &mut Path::default(), &mut |path, parent, child| {
        let node = parent.at(&[*path.last()?]);
        if visit(path, node, child) { node } else { None }
    });
}

/// The object's fields that the schema would prune, in path order.
pub fn unknown_fields<'a>(schema: &Node, object: &'a Json<'a>) -> Vec<Unknown<'a>> {
    unknown_fields_where(schema, object, |_, _| true)
}

/// The unknown fields for which `wanted` is true. Only those fields count towards the walk's limits.
pub fn unknown_fields_where<'a>(
    schema: &Node,
    object: &'a Json<'a>,
    mut wanted: impl FnMut(&Path<'a>, &'a Json<'a>) -> bool,
) -> Vec<Unknown<'a>> {
    let (mut found, mut path_bytes) = (Vec::new(), 0);
    walk(schema, object, |path, node, value| {
        if node.is_none() && found.len() < MAX_FIELDS && path_bytes < MAX_PATH_BYTES && wanted(path, value) {
            path_bytes += bytes_of(path);
            found.push(Unknown { path: path.clone(), value });
        }
        node.is_some_and(|node| !node.is_free_form())
    });
    found
}

/// The object's fields that `has` keeps and `lacks` prunes. A default does not count, because the API server has filled
/// it in, and would fill it in again.
pub fn only_in<'a>(has: &Node, lacks: &Node, object: &'a Json<'a>) -> Vec<Unknown<'a>> {
    unknown_fields_where(lacks, object, |path, value| {
        !value.is_null() && has.at(path).is_some_and(|field| !field.defaults_to(value))
    })
}

/// Whether the walk that found these fields has met one of its limits.
pub fn may_be_cut_short(found: &[Unknown<'_>]) -> bool {
    found.len() >= MAX_FIELDS || found.iter().map(|field| bytes_of(&field.path)).sum::<usize>() >= MAX_PATH_BYTES
}

fn bytes_of(path: &Path<'_>) -> usize {
    path.iter().map(|step| if let Step::Key(key) = step { key.len() } else { 1 }).sum()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::manifest::yaml;
    use crate::schema::schema;

    #[track_caller]
    fn assert_prunes(spec_schema: &str, spec: &str, expected: &[&str]) {
        let object = format!("spec: {spec}");
        let object = yaml(&object);
        let found = unknown_fields(&schema(&format!("properties: {{spec: {spec_schema}}}")), &object);
        assert_eq!(found.iter().map(|field| field.path.to_string()).collect::<Vec<_>>(), expected);
    }

    #[test]
    fn the_walk_goes_below_neither_a_pruned_field_nor_one_that_the_visitor_declines() {
        let schema = schema("properties: {list: {items: {properties: {a: {}}}}, declined: {properties: {b: {}}}}");
        let (value, mut seen) = (yaml("{list: [{a: 1, x: {y: 2}}], declined: {b: 3}}"), Vec::new());
        walk(&schema, &value, |path, node, _| {
            seen.push(format!("{path} {}", node.is_some()));
            !path.is_under("declined")
        });
        assert_eq!(seen, ["declined true", "list true", "list[0] true", "list[0].a true", "list[0].x false"]);
    }

    #[test]
    fn names_the_outermost_unknown_key_only() {
        assert_prunes("{properties: {a: {}}}", "{a: 1, b: {c: 2}}", &["spec.b"]);
    }

    #[test]
    fn walks_lists_and_maps() {
        assert_prunes("{items: {properties: {a: {}}}}", "[{a: 1}, {b: 1}]", &["spec[1].b"]);
        assert_prunes("{additionalProperties: {properties: {a: {}}}}", "{k: {a: 1, b: 1}}", &["spec.k.b"]);
    }

    #[test]
    fn additional_properties_true_keeps_one_level() {
        assert_prunes("{additionalProperties: true}", "{a: 1, b: {c: 1}}", &["spec.b.c"]);
    }

    #[test]
    fn declared_properties_are_pruned_again_under_preservation() {
        let schema = "{x-kubernetes-preserve-unknown-fields: true, properties: {a: {type: object}}}";
        assert_prunes(schema, "{a: {b: 1}, c: {d: 1}}", &["spec.a.b"]);
    }

    #[test]
    fn preservation_carries_through_lists() {
        let schema = "{x-kubernetes-preserve-unknown-fields: true, items: {items: {properties: {a: {}}}}}";
        assert_prunes(schema, "[[{a: {b: 1}, c: 1}]]", &["spec[0][0].a.b"]);
    }

    #[test]
    fn embedded_metadata_is_object_meta() {
        let schema = "{x-kubernetes-embedded-resource: true, x-kubernetes-preserve-unknown-fields: true}";
        let spec = "{kind: A, a: 1, metadata: {labels: {a: b}, lables: {}, ownerReferences: [{nme: a}]}}";
        assert_prunes(schema, spec, &["spec.metadata.lables", "spec.metadata.ownerReferences[0].nme"]);
    }

    #[test]
    fn map_keys_are_bracketed_only_on_the_way_to_embedded_metadata() {
        let schema = schema("properties: {map: {additionalProperties: {x-kubernetes-embedded-resource: true}}}");
        let object = yaml("map: {k: {metadata: {typo: 1}, typo: 1}}");
        let paths: Vec<_> = unknown_fields(&schema, &object).iter().map(|field| schema.spell(&field.path)).collect();
        assert_eq!(paths, ["map[k].metadata.typo", "map.k.typo"]);
    }

    #[test]
    fn a_null_is_unknown_only_under_an_unknown_key() {
        assert_prunes("{properties: {a: {type: string}}}", "{a: null, b: null}", &["spec.b"]);
    }

    #[test]
    fn a_huge_key_is_not_repeated_without_bound() {
        let fields: Vec<_> = (0..1000).map(|n| format!(r#""f{n}":1"#)).collect();
        let text = format!(r#"{{"spec":{{"{}":{{{}}}}}}}"#, "k".repeat(MAX_PATH_BYTES / 2), fields.join(","));
        let schema = schema("properties: {spec: {additionalProperties: {type: object}}}");
        assert_eq!(unknown_fields(&schema, &Json::parse(&text).unwrap()).len(), 2);
    }
}
