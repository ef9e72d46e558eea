//! The one walk over a value and its schema.

use super::Node;
use crate::json::{Json, Path, Step};

/// Visits every field and list item below the value, in path order, with its schema or `None` if it is pruned. The
/// visitor says whether to go on below it.
pub fn walk<'a>(
    schema: &Node,
    value: &'a Json<'a>,
    mut visit: impl FnMut(&Path<'a>, Option<&Node>, &'a Json<'a>) -> bool,
) {
    descend(schema, value, &mut Path::default(), &mut visit);
}

fn descend<'a>(
    schema: &Node,
    value: &'a Json<'a>,
    path: &mut Path<'a>,
    visit: &mut impl FnMut(&Path<'a>, Option<&Node>, &'a Json<'a>) -> bool,
) {
    let mut enter = |step, node: Option<&Node>, child| {
        path.push(step);
        if visit(path, node, child)
            && let Some(node) = node
        {
            descend(node, child, path, visit);
        }
        path.pop();
    };
    for member in value.members() {
        enter(Step::Key(&member.key), schema.child(&member.key), &member.value);
    }
    for (index, item) in value.items().iter().enumerate() {
        enter(Step::Index(index), Some(schema.item()), item);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::manifest::yaml;
    use crate::schema::schema;

    #[test]
    fn it_goes_below_neither_a_pruned_field_nor_one_that_the_visitor_declines() {
        let schema = schema("properties: {list: {items: {properties: {a: {}}}}, declined: {properties: {b: {}}}}");
        let (value, mut seen) = (yaml("{list: [{a: 1, x: {y: 2}}], declined: {b: 3}}"), Vec::new());
        walk(&schema, &value, |path, node, _| {
            seen.push(format!("{path} {}", node.is_some()));
            !path.is_under("declined")
        });
        assert_eq!(seen, ["declined true", "list true", "list[0] true", "list[0].a true", "list[0].x false"]);
    }
}
