//! Rules that relate one field of a built-in kind to other fields. JSON Schema cannot express such rules.
//!
//! A place is a path with slashes. It starts at the object that has the rule, or at the root if it begins with a slash.
//! `*` stands for each item.

use std::collections::BTreeSet;

use serde::Deserialize;

use super::{Demand, RELATIONS};
use crate::json::{Json, Path, Step};
use crate::object::labels::selects;
use crate::object::quantity;
use crate::text::{is_dns_label, is_placeholder};

const MAX_NAMES_SHOWN: usize = 10;

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) enum Relation {
    /// No text occurs twice at these places.
    Unique(Vec<String>),
    /// No port number occurs twice at this place with the same protocol.
    UniquePorts(String),
    /// Each name at the places in `from` also occurs at a place in `to`.
    Refers { from: Vec<String>, to: Vec<String>, what: String },
    /// A number is no greater than its bound. For a map, each quantity is no greater than the bound with the same key.
    AtMost { values: String, bounds: String, default: Option<u32> },
    /// The object's name is the texts at these places, with a dot between.
    NamedAfter([String; 2]),
    /// The label selector matches these labels.
    Selects { selector: String, labels: String },
}

type Reporter<'a, 'r> = &'r mut dyn FnMut(Path<'a>, Demand);

/// The object that has a rule, and the callback that reports a violation.
struct Scope<'a, 'r> {
    root: &'a Json<'a>,
    object: &'a Json<'a>,
    path: &'r Path<'a>,
    report: Reporter<'a, 'r>,
}

impl Relation {
    /// The relations of one type.
    pub fn all_in(definition: &Json<'_>) -> Vec<Self> {
        definition[RELATIONS].items().iter().filter_map(Json::to_value).flat_map(Self::deserialize).collect()
    }

    /// Checks the `object` that stands at this path of the `root`.
    pub fn check<'a>(&self, root: &'a Json<'a>, object: &'a Json<'a>, path: &Path<'a>, report: Reporter<'a, '_>) {
        let mut scope = Scope { root, object, path, report };
        match self {
            Self::Unique(places) => scope.unique(places, |_| ""),
            Self::UniquePorts(place) => {
                scope.unique(std::slice::from_ref(place), |port| match port["protocol"].text() {
                    "" => "TCP",
                    protocol => protocol,
                });
            }
            Self::Refers { from, to, what } => scope.refers(from, to, what),
            Self::AtMost { values, bounds, default } => scope.at_most(values, bounds, *default),
            Self::NamedAfter(parts) => scope.named_after(parts),
            Self::Selects { selector, labels } => scope.selects(selector, labels),
        }
    }
}

impl<'a> Scope<'a, '_> {
    fn visit(&self, place: &str, visit: &mut dyn FnMut(&Path<'a>, &'a Json<'a>)) {
        match place.strip_prefix('/') {
            Some(place) => visit_at(self.root, place, &mut Path::default(), visit),
            None => visit_at(self.object, place, &mut Path::default(), visit),
        }
    }

    fn tell(&mut self, inner: &[Step<'a>], words: String) {
        (self.report)(self.path.join(inner), Demand::OfWhole(words));
    }

    /// Reports the values that are repeated at these places. `beside` reads a second part of the identity, such as the
    /// protocol, from the item that has the value.
    fn unique(&mut self, places: &[String], beside: fn(&'a Json<'a>) -> &'a str) {
        let (mut seen, mut repeated) = (BTreeSet::new(), Vec::new());
        for place in places {
            self.visit(place, &mut |path, value| {
                let number = if let Json::Number(number) = value { number.as_i64() } else { None };
                let item = self.object.at(path.parent()).unwrap_or(value);
                if !value.is_empty() && !seen.insert((value.text(), number, beside(item))) {
                    repeated.push(path.clone());
                }
            });
        }
        for path in repeated {
            self.tell(&path, format!("must differ from the {} of every other item", path.last_key()));
        }
    }

    fn refers(&mut self, from: &[String], to: &[String], what: &str) {
        let (mut names, mut dangling) = (BTreeSet::new(), Vec::new());
        for place in to {
            self.visit(place, &mut |_, name| _ = names.insert(name.text()));
        }
        for place in from {
            self.visit(place, &mut |path, name| {
                dangling.extend((!name.text().is_empty() && !names.contains(name.text())).then(|| path.clone()));
            });
        }
        if dangling.is_empty() || names.iter().any(|name| is_placeholder(name)) {
            return;
        }
        let shown: Vec<_> = names.into_iter().filter(|name| is_dns_label(name)).take(MAX_NAMES_SHOWN).collect();
        let known = if shown.is_empty() { "none".into() } else { shown.join(", ") };
        for path in dangling {
            self.tell(&path, format!("must name a {what} of the pod, which has {known}"));
        }
    }

    fn at_most(&mut self, values: &str, bounds: &str, default: Option<u32>) {
        let Some(values) = self.object.member(values) else { return };
        let exceeds = |value: &Json<'_>, bound: &Json<'_>| amount(value).zip(amount(bound)).is_some_and(|(a, b)| a > b);
        let default = default.map_or(Json::Null, |number| Json::Number(number.into()));
        let (place, bound) = (Path::of(&[&values.key]), self.object.get(bounds).unwrap_or(&default));
        if exceeds(&values.value, bound) {
            self.tell(&place, format!("must not be greater than {bounds}"));
        }
        for member in values.value.members().iter().filter(|it| exceeds(&it.value, &bound[&it.key])) {
            self.tell(&place.key(&member.key), format!("must not be greater than the matching value in {bounds}"));
        }
    }

    fn named_after(&mut self, places: &[String; 2]) {
        let meant = places.each_ref().map(|place| value_at(self.object, place).text()).join(".");
        if self.object.name() != meant && !is_placeholder(&meant) {
            let words = format!("must be {}", places.join(", a dot, and ").replace('/', "."));
            self.tell(&Path::of(&["metadata", "name"]), words);
        }
    }

    fn selects(&mut self, selector: &str, place: &str) {
        let Some(selector) = self.object.member(selector) else { return };
        let labels = value_at(self.object, place);
        let takes_them = selects(&selector.value, labels);
        if !takes_them && !labels.members().iter().any(|it| is_placeholder(&it.key) || is_placeholder(it.value.text()))
        {
            self.tell(&[Step::Key(&selector.key)], format!("must match {}", place.replace('/', ".")));
        }
    }
}

fn value_at<'a>(object: &'a Json<'a>, place: &str) -> &'a Json<'a> {
    place.split('/').fold(object, |value, key| &value[key])
}

fn visit_at<'a>(value: &'a Json<'a>, place: &str, path: &mut Path<'a>, visit: &mut dyn FnMut(&Path<'a>, &'a Json<'a>)) {
    if place.is_empty() {
        return visit(path, value);
    }
    let (step, rest) = place.split_once('/').unwrap_or((place, ""));
    let items = value.items().iter().enumerate().filter(|_| step == "*").map(|(index, it)| (Step::Index(index), it));
    for (step, child) in items.chain(value.member(step).map(|it| (Step::Key(&it.key), &it.value))) {
        path.push(step);
        visit_at(child, rest, path, visit);
        path.pop();
    }
}

/// Rounded up to thousandths, as the API server stores a quantity.
fn amount(value: &Json<'_>) -> Option<f64> {
    let exact = quantity::of(value)?;
    // Subtract a little, so that a floating-point error is not rounded up.
    Some((exact * 1000.0 * (1.0 - 1e-13)).ceil())
}

#[cfg(test)]
pub fn is_relation(value: &serde_json::Value) -> bool {
    Relation::deserialize(value).is_ok()
}
