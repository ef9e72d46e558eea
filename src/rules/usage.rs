//! Counts and names the stored objects that a problem affects.

use std::collections::BTreeMap;
use std::fmt;

use crate::engine::{Affected, AffectedObjects, Lookup, Problem, Severity, Unavailable, View, Visitor};
use crate::gitops::DeployedBy;
use crate::json::Json;
use crate::object::Gvk;
use crate::schema::{Crd, Version};
use crate::text::counted;

const MAX_IN_MESSAGE: usize = 3;
/// The limit on topics. A CRD that closes a free-form object can drop any number of distinct keys.
const MAX_TOPICS: usize = 1000;
pub const NAMES_IN_RECORD: usize = AffectedObjects::MAX_IN_RECORD;
pub const NAMES_IN_SCAN: usize = 1_000_000;

/// The stored objects that one topic affects. Displayed as `4 stored objects (shop/a, shop/b, shop/c, ...)`.
#[derive(Default)]
pub struct Usage {
    count: usize,
    named: Vec<Affected>,
}

impl Usage {
    /// Adds these objects to the problem, as the objects that it affects.
    pub fn attach_to(&self, problem: Problem) -> Problem {
        let affected = AffectedObjects { named: self.named.clone(), unnamed: self.count - self.named.len() };
        Problem { affected, ..problem }
    }
}

impl fmt::Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let show = |Affected { namespace, name, .. }: &Affected| {
            if namespace.is_empty() { name.clone() } else { format!("{namespace}/{name}") }
        };
        let examples: Vec<_> = self.named.iter().take(MAX_IN_MESSAGE).map(show).collect();
        let more = if self.count > examples.len() { ", ..." } else { "" };
        write!(f, "{} ({}{more})", counted(self.count, "stored object"), examples.join(", "))
    }
}

/// The objects of one CRD by topic, such as the path of a field.
pub struct Usages<'a, T> {
    crd: &'a Crd,
    pub by_topic: BTreeMap<T, Usage>,
    names_left: usize,
}

impl<'a, T: Ord> Usages<'a, T> {
    pub fn new(crd: &'a Crd, max_names: usize) -> Self {
        Self { crd, by_topic: BTreeMap::new(), names_left: max_names }
    }

    pub fn is_full(&self) -> bool {
        self.by_topic.len() >= MAX_TOPICS
    }

    /// Counts the object, and says whether there was room for its topic.
    pub fn add(&mut self, topic: T, object: &Json<'_>) -> bool {
        if self.is_full() && !self.by_topic.contains_key(&topic) {
            return false;
        }
        let usage = self.by_topic.entry(topic).or_default();
        usage.count += 1;
        if self.names_left > 0 || usage.named.len() < MAX_IN_MESSAGE {
            self.names_left = self.names_left.saturating_sub(1);
            let Crd { group, kind, .. } = self.crd;
            usage.named.push(Affected {
                kind: kind.clone(),
                namespace: object.namespace().into(),
                name: object.name().into(),
                deployed_by: DeployedBy::of(object, Gvk { group, version: "", kind }, object.name()),
            });
        }
        true
    }
}

/// Describes a check that has not seen all stored objects.
pub struct Shortfall {
    /// The sentence that tells the user that the check is incomplete.
    pub caveat: String,
    /// The severity for a field that the unseen objects may use.
    pub severity: Severity,
    /// No cluster was asked, so there may be no objects to protect at all.
    pub has_no_cluster: bool,
}

impl Shortfall {
    pub fn lasting(caveat: &str) -> Self {
        Self { caveat: caveat.into(), severity: Severity::Advisory, has_no_cluster: false }
    }
}

/// Visits the CRD's objects, as this version shows them.
pub fn visit_stored(
    crd: &Crd,
    version: &Version,
    view: View,
    lookup: &dyn Lookup,
    visit: Visitor<'_>,
) -> Option<Shortfall> {
    let mut seen = 0;
    let outcome = lookup.each_stored(crd, version, view, &mut |object| {
        seen += 1;
        visit(object);
    });
    let reason = outcome.err()?;
    let caveat = format!("Only {} could be checked, because {reason}.", counted(seen, "object"));
    let severity = match reason {
        // There are too many objects, so a retry would end in the same way.
        Unavailable::Passing(_) if seen > 0 => Severity::Irreparable,
        Unavailable::Passing(_) => Severity::Undecided,
        _ => Severity::Advisory,
    };
    let way_to_know = if seen > 0 && view == View::Whole { " `prunesafe scan --crds` checks them all." } else { "" };
    let has_no_cluster = matches!(reason, Unavailable::NoCluster);
    Some(Shortfall { caveat: caveat + way_to_know, severity, has_no_cluster })
}
