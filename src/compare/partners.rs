//! Matches the items of a manifest's list with the items of the object's list. The object's items may have been
//! reordered or edited, and more items may have been added.

use std::collections::{HashMap, VecDeque};

use crate::gitops::placeholder::stands_for;
use crate::json::Json;
use crate::schema::Node;

/// Matching the items of lists without keys is quadratic, so it stops after this many comparisons.
const MAX_COMPARISONS: usize = 1_000_000;

/// Pairs list items. Use one `Matcher` for a whole object, so that all its lists share the limit on comparisons.
#[derive(Default)]
pub struct Matcher {
    comparisons: usize,
}

impl Matcher {
    /// For each written item, the index of the matching arrived item. `None` if we cannot tell.
    pub fn partners(&mut self, list: &Node, written: &[Json<'_>], arrived: &[Json<'_>]) -> Option<Vec<Option<usize>>> {
        // Fast path: nearly every list keeps its order, and then no search is needed.
        if written.len() <= arrived.len() && written.iter().zip(arrived).all(|(a, b)| list.has_kept_keys(a, b)) {
            return Some((0..written.len()).map(Some).collect());
        }
        if let Some(identities) = written.iter().map(|item| list.identity_of(item)).collect::<Option<Vec<_>>>() {
            let mut by_identity = HashMap::<_, Vec<_>>::new();
            for (index, item) in arrived.iter().enumerate().rev() {
                by_identity.entry(list.identity_of(item)).or_default().push(index);
            }
            return Some(identities.into_iter().map(|identity| by_identity.get_mut(&Some(identity))?.pop()).collect());
        }

        let mut unclaimed: VecDeque<_> = (0..arrived.len()).collect();
        let mut partners = Vec::new();
        for item in written {
            let position =
                unclaimed.iter().position(|&it| arrived.get(it).is_some_and(|it| self.agrees(item, it, |a, b| a == b)));
            partners.push(match position {
                Some(position) => unclaimed.remove(position),
                // A set stores a repeated value only once, so several written items may match the same item.
                None if !item.is_object() => arrived.iter().position(|it| self.agrees(item, it, |a, b| a == b)),
                None => None,
            });
            if self.comparisons > MAX_COMPARISONS {
                return None;
            }
        }
        // The remaining items may have placeholders, or have been edited. Match an edited item by name, or else by
        // position.
        for by_name in [false, true] {
            for (item, partner) in written.iter().zip(&mut partners).filter(|(_, partner)| partner.is_none()) {
                let mut is_like = |other: &Json<'_>| {
                    let (item, other) = if by_name { (&item["name"], &other["name"]) } else { (item, other) };
                    !item.is_null()
                        && self.comparisons <= MAX_COMPARISONS
                        && self.agrees(item, other, |a, b| a == b || stands_for(a, b))
                };
                let position = unclaimed.iter().position(|&it| arrived.get(it).is_some_and(&mut is_like));
                *partner = position.and_then(|position| unclaimed.remove(position));
            }
        }
        let mut unclaimed = unclaimed.into_iter();
        Some(partners.into_iter().map(|partner| partner.or_else(|| unclaimed.next())).collect())
    }

    /// Whether the arrived value contains everything that the written value sets.
    fn agrees(&mut self, written: &Json<'_>, arrived: &Json<'_>, is_same: fn(&Json<'_>, &Json<'_>) -> bool) -> bool {
        self.comparisons += 1;
        match written {
            _ if written.is_empty() && arrived.is_null() => true,
            Json::Object(members) => {
                members.iter().all(|member| self.agrees(&member.value, &arrived[&member.key], is_same))
            }
            Json::Array(items) => {
                items.len() <= arrived.items().len()
                    && items.iter().zip(arrived.items()).all(|(a, b)| self.agrees(a, b, is_same))
            }
            _ => is_same(written, arrived),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::manifest::yaml;
    use crate::schema::schema;

    #[test]
    fn an_item_is_known_by_its_keys_or_else_by_its_content_its_name_or_its_place() {
        let [keyed, keyless] = ["{x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [k]}", "{}"].map(schema);
        let defaulted = schema(
            "{x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [k], items: {properties: {k: {default: a}}}}",
        );
        for (list, written, arrived, expected) in [
            (&keyed, "[{k: a}, {k: b}]", "[{k: a}, {k: b, v: 1}, {k: c}]", [Some(0), Some(1)]),
            (&keyed, "[{k: a}, {k: b}]", "[{k: a}]", [Some(0), None]),
            (&defaulted, "[{}, {k: b}]", "[{k: a}, {k: b}]", [Some(0), Some(1)]),
            (&defaulted, "[{}, {k: b}]", "[{k: c}, {k: b}]", [None, Some(1)]),
            (&keyed, "[{k: a, v: 1}, {k: b}]", "[{k: c}, {k: a, v: 2}]", [Some(1), None]),
            (&keyless, "[{v: 1}, {v: 2}]", "[{v: 2, added: x}, {v: 1}]", [Some(1), Some(0)]),
            (&keyless, "[{name: a, v: 1}, {name: b, v: 1}]", "[{name: b, v: 2}, {name: a, v: 2}]", [Some(1), Some(0)]),
            (&keyless, "[{v: 1}, {v: 2}]", "[{v: 3}]", [Some(0), None]),
            (&keyless, "[a, a]", "[a]", [Some(0), Some(0)]),
        ] {
            let partners = Matcher::default().partners(list, yaml(written).items(), yaml(arrived).items());
            assert_eq!(partners.unwrap(), expected, "{written} to {arrived}");
        }
    }
}
