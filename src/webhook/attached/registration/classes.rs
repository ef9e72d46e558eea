//! Sorts writes into classes by the labels of their objects, so that each class can have an entry with its own rules.
//!
//! To evaluate an entry's condition, the API server must convert the whole object for CEL. Rules and selectors are
//! checked earlier, and cost almost nothing. A selector cannot say "or", so each label needs a class of its own.

use std::collections::BTreeSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};

use super::selection::all_of;
use crate::engine::cel;
use crate::object::labels::{POD_TEMPLATE_HASH, REVISION_HASH};
use crate::schema::values::is_label_key;

/// Objects that Kubernetes' own controllers make and keep updating.
struct Generated {
    /// The suffix for the name of these objects' webhook entry.
    suffix: &'static str,
    mark: Mark<'static>,
    resources: &'static [&'static str],
}

const GENERATED: [Generated; 3] = [
    Generated { suffix: "-template-hash", mark: Mark { label: POD_TEMPLATE_HASH, values: &[] }, resources: &["pods"] },
    Generated { suffix: "-revision-hash", mark: Mark { label: REVISION_HASH, values: &[] }, resources: &["pods"] },
    Generated {
        suffix: "-managed-slice",
        mark: Mark {
            label: "endpointslice.kubernetes.io/managed-by",
            values: &["endpointslice-controller.k8s.io", "endpointslicemirroring-controller.k8s.io"],
        },
        resources: &["endpointslices"],
    },
];

/// The objects that have one label, and none of the labels of the classes that rank higher.
pub struct Class {
    pub suffix: String,
    pub members: Members,
    pub selector: Option<LabelSelector>,
    /// A selector matches the old object as well as the new object, so a write that changes labels can match two
    /// classes. This CEL assigns such a write to one class.
    pub condition: String,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Members {
    /// The label shows that an object of these resources was made by a controller of Kubernetes. An operator may have
    /// copied the label to an object of another resource.
    Generated(&'static [&'static str]),
    /// A rule wants the objects with this label.
    Labelled,
    Rest,
}

#[derive(Clone, Copy)]
struct Mark<'a> {
    label: &'a str,
    /// Empty if any value will do.
    values: &'a [&'a str],
}

/// The only class if writes are not sorted.
pub fn everything() -> Class {
    Class::new(String::new(), Members::Rest, None, &[])
}

/// Returns the classes for generated objects, a class for each of these labels, and a class for all other objects.
///
/// The lowest rank comes first. A repair only removes labels, so it can move its object only to a class whose entry has
/// already been called.
pub fn by_labels(labels: &BTreeSet<&str>) -> Vec<Class> {
    let generated = GENERATED.map(|it| (it.suffix.into(), Members::Generated(it.resources), it.mark));
    // No object has an invalid label, and the API server would refuse a selector for one.
    let labelled = labels.iter().filter(|label| is_label_key(label)).zip(1..);
    let labelled =
        labelled.map(|(label, number)| (format!("-label-{number}"), Members::Labelled, Mark { label, values: &[] }));
    let (mut classes, mut higher) = (Vec::new(), Vec::new());
    for (suffix, members, mark) in generated.into_iter().chain(labelled) {
        classes.push(Class::new(suffix, members, Some(mark), &higher));
        higher.push(mark);
    }
    classes.push(Class::new(String::new(), Members::Rest, None, &higher));
    classes.reverse();
    classes
}

/// Selects the objects that have this label.
pub fn having(label: &str) -> LabelSelector {
    LabelSelector { match_expressions: Some(vec![Mark { label, values: &[] }.requirement(true)]), match_labels: None }
}

impl Class {
    fn new(suffix: String, members: Members, own: Option<Mark<'_>>, higher: &[Mark<'_>]) -> Self {
        let marks = || own.map(|mark| (mark, true)).into_iter().chain(higher.iter().map(|mark| (*mark, false)));
        let requirements: Vec<_> = marks().map(|(mark, is_present)| mark.requirement(is_present)).collect();
        let selector = (!requirements.is_empty())
            .then_some(LabelSelector { match_expressions: Some(requirements), match_labels: None });
        let terms = marks().map(|(mark, is_present)| format!("({}) == {is_present}", mark.is_on_new_object()));
        // Only an update has two objects.
        let condition = format!("request.operation != 'UPDATE' || {}", all_of(terms.collect()));
        Self { suffix, members, selector, condition }
    }
}

impl Mark<'_> {
    fn requirement(self, is_present: bool) -> LabelSelectorRequirement {
        let operator = match (self.values, is_present) {
            ([], true) => "Exists",
            ([], false) => "DoesNotExist",
            (_, true) => "In",
            (_, false) => "NotIn",
        };
        let values = (!self.values.is_empty()).then(|| self.values.iter().map(ToString::to_string).collect());
        LabelSelectorRequirement { key: self.label.into(), operator: operator.into(), values }
    }

    fn is_on_new_object(self) -> String {
        let value = format!("object.?metadata.?labels[?{}]", cel(self.label));
        match self.values {
            [] => format!("{value}.hasValue()"),
            values => format!("{value}.orValue('') in {}", cel(values)),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Map, json};

    use super::*;
    use crate::json::Json;
    use crate::object::labels::selects;

    #[test]
    fn any_set_of_labels_is_in_exactly_one_class() {
        let classes = by_labels(&["a", "b", "not a label"].into());
        assert_eq!(classes.len(), GENERATED.len() + 3);
        let selectors = json!(classes.iter().map(|class| &class.selector).collect::<Vec<_>>()).to_string();
        let selectors = Json::parse(&selectors).unwrap();
        let labels: Vec<_> = GENERATED.iter().map(|it| it.mark.label).chain(["a", "b"]).collect();
        for (chosen, value) in
            (0..1 << labels.len()).flat_map(|chosen| [(chosen, "x"), (chosen, GENERATED[2].mark.values[0])])
        {
            let present = labels.iter().enumerate().filter(|(index, _)| chosen >> index & 1 == 1);
            let own =
                json!(present.map(|(_, label)| ((*label).into(), value.into())).collect::<Map<_, _>>()).to_string();
            let matching = selectors.items().iter().filter(|it| selects(it, &Json::parse(&own).unwrap()));
            assert_eq!(matching.count(), 1, "{own}");
        }
    }
}
