//! Compares two schemas.

use super::{Node, Shape};
use crate::json::{Path, Step};

/// The fields that `before` keeps and `after` prunes. `*` stands for the keys of a map or of a
/// free-form object.
pub fn dropped_by<'a>(before: &'a Node, after: &'a Node) -> Vec<Path<'a>> {
    let mut dropped = Vec::new();
    compare(before, after, &mut Path::default(), &mut dropped);
    dropped
}

fn compare<'a>(before: &'a Node, after: &'a Node, path: &mut Path<'a>, dropped: &mut Vec<Path<'a>>) {
    if std::ptr::eq(before, after) || after.is_free_form() {
        return;
    }
    let declared = before.fields().map(|(name, node)| (name, node, after.child(name)));
    let newly_declared = after.fields().filter(|(name, _)| before.field(name).is_none());
    let newly_declared = newly_declared.filter_map(|(name, node)| Some((name, before.undeclared_child()?, Some(node))));
    let undeclared = match (before.undeclared_child(), after.shape) {
        (Some(node), Shape::Object | Shape::Any) => Some(("*", node, after.undeclared_child())),
        _ => None,
    };
    for (name, before, after) in declared.chain(newly_declared).chain(undeclared) {
        path.push(Step::Key(name));
        match after {
            Some(after) => compare(before, after, path, dropped),
            None => dropped.push(path.clone()),
        }
        path.pop();
    }
    if before.items.is_some() || after.items.is_some() {
        path.push(Step::Each);
        compare(before.item(), after.item(), path, dropped);
        path.pop();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::schema::schema;

    fn dropped(before: &str, after: &str) -> Vec<String> {
        let [before, after] = [before, after].map(|spec| schema(&format!("properties: {{spec: {spec}}}")));
        dropped_by(&before, &after).iter().map(Path::to_string).collect()
    }

    #[test]
    fn finds_removed_fields_in_lists_and_maps() {
        assert_eq!(dropped("{items: {properties: {a: {}, b: {}}}}", "{items: {properties: {a: {}}}}"), ["spec[].b"]);
        let in_map = dropped("{additionalProperties: {properties: {a: {}}}}", "{additionalProperties: {}}");
        assert_eq!(in_map, ["spec.*.a"]);
    }

    #[test]
    fn closing_a_free_form_object_drops_its_keys() {
        let free = "{x-kubernetes-preserve-unknown-fields: true}";
        let closed = "{properties: {a: {type: string}}}";
        assert_eq!(dropped(free, closed), ["spec.*"]);
        assert_eq!(dropped(closed, free), [""; 0]);
    }
}
