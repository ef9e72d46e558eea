//! The objects that a patch, a replacement or another setting of kustomize or Flux is meant for.

use std::collections::{BTreeMap, BTreeSet};

use regex::Regex;

use crate::json::Json;
use crate::object::{Gvk, ObjectRef};

/// Selects objects. All fields but `labels` and `annotations` are regular expressions. An empty field matches
/// everything.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Selector {
    kind: String,
    name: String,
    namespace: String,
    group: String,
    version: String,
    labels: String,
    annotations: String,
}

impl Selector {
    /// From a patch's `target`, a replacement's `select` or `source`, a var's `objref`, or a field spec.
    pub fn from_target(target: &Json<'_>) -> Self {
        let (gvk, text) = (Gvk::of(target), |key| target[key].text());
        let [group, version] =
            if gvk.version.is_empty() { [text("group"), text("version")] } else { [gvk.group, gvk.version] };
        let [kind, name, group, version, labels, annotations] =
            [gvk.kind, text("name"), group, version, text("labelSelector"), text("annotationSelector")]
                .map(String::from);
        Self { kind, name, namespace: text("namespace").into(), group, version, labels, annotations }
    }

    pub fn from_object(object: &Json<'_>) -> Self {
        Self { name: object.name().into(), ..Self::from_target(object) }
    }

    pub fn takes_type(&self, gvk: Gvk<'_>) -> bool {
        matches(&self.kind, gvk.kind) && matches(&self.group, gvk.group) && matches(&self.version, gvk.version)
    }

    pub fn takes_name(&self, name: &str) -> bool {
        matches(&self.name, name)
    }

    /// Whether the selector matches an object that no kustomization will move or rename. The labels are assumed to
    /// match.
    pub fn takes(&self, object: ObjectRef<'_>) -> bool {
        self.takes_type(object.gvk) && self.takes_name(object.name) && matches(&self.namespace, object.namespace)
    }

    /// Whether the selector may match this name after other kustomizations have added a prefix or a suffix.
    pub fn may_take_name(&self, name: &str) -> bool {
        self.name.contains(name) || self.name.contains(|c| !is_literal(c)) || self.takes_name(name)
    }

    /// Whether the selector may have matched the object before a prefix, a suffix or a hash gave the object this name.
    pub fn may_have_taken(&self, name: &str) -> bool {
        name.contains(&self.name) || self.name.contains(|c| !is_literal(c))
    }

    /// Whether the selector may match the object's labels and annotations, after the `added` keys have been set.
    pub fn may_take_marks(&self, object: &Json<'_>, added: &BTreeSet<String>) -> bool {
        let may_hold = |term: &str, marks: &Json<'_>| {
            let (key, value) =
                term.split_once("==").or(term.split_once('=')).map_or((term, None), |it| (it.0, Some(it.1)));
            let mark = marks[key.trim()].as_str();
            key.contains('!')
                || added.contains(key.trim())
                || mark.is_some_and(|it| value.is_none_or(|value| it == value.trim()))
        };
        // A set-based selector, as in `tier in (a, b)`, is assumed to match.
        [(&self.labels, object.labels()), (&self.annotations, object.annotations())].into_iter().all(
            |(selector, marks)| {
                selector.is_empty() || selector.contains('(') || selector.split(',').all(|term| may_hold(term, marks))
            },
        )
    }
}

/// Many selectors, which can be searched by the name of an object.
#[derive(Debug, Default)]
pub struct Selectors {
    by_name: BTreeMap<String, Vec<Selector>>,
    /// The selectors whose names are patterns, or are empty.
    others: Vec<Selector>,
}

impl Selectors {
    /// The selectors that may match an object of this name. If the object may be renamed, the result includes the
    /// selectors for longer names that contain this name.
    pub fn candidates<'a>(&'a self, name: &'a str, may_be_renamed: bool) -> impl Iterator<Item = &'a Selector> {
        let longer =
            may_be_renamed.then(|| self.by_name.iter().filter(move |(own, _)| own.contains(name)).map(|it| it.1));
        self.by_name.get(name).into_iter().chain(longer.into_iter().flatten()).flatten().chain(&self.others)
    }
}

impl FromIterator<Selector> for Selectors {
    fn from_iter<T: IntoIterator<Item = Selector>>(selectors: T) -> Self {
        let mut all = Self::default();
        for selector in selectors {
            if !selector.name.is_empty() && selector.name.chars().all(is_literal) {
                all.by_name.entry(selector.name.clone()).or_default().push(selector);
            } else {
                all.others.push(selector);
            }
        }
        all
    }
}

fn is_literal(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '-' | '.' | ':')
}

/// Whether the pattern matches the whole text. A pattern that we cannot parse may be valid in Go, so it counts as a
/// match.
fn matches(pattern: &str, text: &str) -> bool {
    pattern.is_empty()
        || pattern == text
        || !pattern.chars().all(is_literal)
            && Regex::new(&format!("^(?:{pattern})$")).ok().is_none_or(|it| it.is_match(text))
}
