//! Counts the stored objects that something concerns, and keeps the names of a few.

use std::collections::BTreeMap;
use std::fmt;

use crate::engine::{Lookup, Severity, Unavailable, View};
use crate::json::Json;
use crate::schema::Crd;
use crate::text::counted;

const MAX_EXAMPLES: usize = 3;
/// Closing a free-form object can drop any number of distinct keys.
const MAX_TOPICS: usize = 1000;

/// The stored objects that one thing concerns. Displayed as `4 stored objects (shop/a, shop/b, shop/c, ...)`.
#[derive(Default)]
pub struct Usage {
    objects: usize,
    examples: Vec<String>,
}

impl Usage {
    pub fn add(&mut self, object: &Json<'_>) {
        self.objects += 1;
        if self.examples.len() < MAX_EXAMPLES {
            let [namespace, name] = [object.namespace(), object.name()];
            self.examples.push(if namespace.is_empty() { name.to_owned() } else { format!("{namespace}/{name}") });
        }
    }

    pub fn is_empty(&self) -> bool {
        self.objects == 0
    }
}

impl fmt::Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let more = if self.objects > self.examples.len() { ", ..." } else { "" };
        write!(f, "{} ({}{more})", counted(self.objects, "stored object"), self.examples.join(", "))
    }
}

/// Counts the object under a topic, such as the path of a field.
pub fn count<T: Ord>(usages: &mut BTreeMap<T, Usage>, topic: T, object: &Json<'_>) {
    if usages.len() >= MAX_TOPICS && !usages.contains_key(&topic) {
        return;
    }
    usages.entry(topic).or_default().add(object);
}

/// Not all objects were seen.
pub struct Shortfall {
    /// The sentence that says so.
    pub caveat: String,
    /// Of what the others may use.
    pub severity: Severity,
}

impl Shortfall {
    pub fn lasting(caveat: &str) -> Self {
        Self { caveat: caveat.into(), severity: Severity::Advisory }
    }
}

/// Visits the CRD's objects, with all their stored fields if a version shows them.
pub fn visit_stored(crd: &Crd, view: View, lookup: &dyn Lookup, visit: &mut dyn FnMut(&Json<'_>)) -> Option<Shortfall> {
    if !crd.is_established {
        return None;
    }
    let Some(version) = crd.complete_view().or_else(|| crd.served().next()) else {
        return Some(Shortfall::lasting("They cannot be listed, because it serves no version."));
    };
    let mut seen = 0;
    let outcome = lookup.each_stored(crd, version, view, &mut |object| {
        seen += 1;
        visit(object);
    });
    let reason = outcome.err()?;
    let caveat = format!("The look was partial: it ended after {}, because {reason}.", counted(seen, "object"));
    Some(match reason {
        Unavailable::Passing(_) if seen > 0 && view == View::Whole => Shortfall {
            caveat: format!("{caveat} If there are too many, `prunesafe scan --crds` looks at them all."),
            severity: Severity::Undecided,
        },
        Unavailable::Passing(_) => Shortfall { caveat, severity: Severity::Undecided },
        _ => Shortfall::lasting(&caveat),
    })
}
