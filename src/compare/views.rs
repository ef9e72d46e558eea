//! Compares what two versions of a CRD show of an object.

use crate::json::Json;
use crate::schema::Node;

/// An object as one version shows it.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub schema: &'a Node,
    pub value: &'a Json<'a>,
}

/// Whether the two views can show the same object: they must agree in every field that both versions have.
pub fn show_same_object(first: View<'_>, second: View<'_>) -> bool {
    keys(first, second).all(|key| key == "apiVersion" || agree_at(key, first, second))
}

fn agree(first: View<'_>, second: View<'_>) -> bool {
    match (first.value, second.value) {
        // Deeply nested values are left unparsed. That starts at a different depth in an admission review than in an
        // object that we read, so these values cannot be compared.
        (Json::Raw(_), _) | (_, Json::Raw(_)) => true,
        // The versions may differ in their defaults, and in the nulls and empty values that they keep.
        (Json::Null, _) if second.schema.defaults_to(second.value) => true,
        (_, Json::Null) if first.schema.defaults_to(first.value) => true,
        (Json::Object(_), Json::Object(_) | Json::Null) | (Json::Null, Json::Object(_)) => {
            keys(first, second).all(|key| agree_at(key, first, second))
        }
        (Json::Array(left), Json::Array(right)) => {
            let left = left.iter().map(|value| View { schema: first.schema.item(), value });
            let right = right.iter().map(|value| View { schema: second.schema.item(), value });
            left.len() == right.len() && left.zip(right).all(|(left, right)| agree(left, right))
        }
        (left, right) => left == right || left.is_empty() && right.is_empty(),
    }
}

fn agree_at(key: &str, first: View<'_>, second: View<'_>) -> bool {
    let (Some(left), Some(right)) = (first.schema.child(key), second.schema.child(key)) else { return true };
    agree(View { schema: left, value: &first.value[key] }, View { schema: right, value: &second.value[key] })
}

/// The keys of both views, without duplicates.
fn keys<'a>(first: View<'a>, second: View<'a>) -> impl Iterator<Item = &'a str> {
    let only_in_second = second.value.members().iter().filter(move |member| first.value.get(&member.key).is_none());
    first.value.members().iter().chain(only_in_second).map(|member| &*member.key)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::manifest::yaml;
    use crate::schema::schema;

    #[test]
    fn only_a_field_of_both_versions_tells_two_objects_apart() {
        let old = schema("properties: {list: {items: {properties: {a: {}}}}, mode: {default: x}, legacy: {}}");
        let new = schema("properties: {list: {items: {properties: {a: {}, b: {}}}}, mode: {}}");
        let stored = yaml("{apiVersion: g/v1, metadata: {uid: u}, list: [{a: 1, b: 2}]}");
        for (shown, expected) in [
            ("{apiVersion: g/v0, metadata: {uid: u}, list: [{a: 1}]}", true),
            ("{metadata: {uid: u, labels: {}}, list: [{a: 1}], mode: x, legacy: 1}", true),
            ("{metadata: {uid: u}, list: [{a: 1}], mode: other}", false),
            ("{metadata: {uid: u}, list: [{a: 2}]}", false),
            ("{metadata: {uid: u}, list: [{}]}", false),
            ("{metadata: {uid: u}, list: []}", false),
            ("{list: [{a: 1}]}", false),
        ] {
            let views = (View { schema: &old, value: &yaml(shown) }, View { schema: &new, value: &stored });
            assert_eq!(show_same_object(views.0, views.1), expected, "{shown}");
        }
    }
}
