//! The writes that a rule wants to see, from which the webhook configurations are derived.

use std::collections::{BTreeMap, BTreeSet};

use crate::gitops::LAST_APPLIED;
use crate::gitops::argo_cd::ArgoCd;
use crate::schema::{Catalog, Crd, Version, builtin};

/// The size limit for one list of names in a condition. A condition may have several lists, and the API server allows
/// it 100,000 characters.
pub const MAX_LISTED_BYTES: usize = 15_000;
/// CEL for the name of a request's CRD and version, as [`version_key`] spells it.
pub const VERSION_KEY: &str =
    "(request.resource.resource + '.' + request.resource.group + '/' + request.resource.version)";

/// The parts of a cluster that decide which writes matter.
pub struct Installed<'a> {
    pub crds: &'a Catalog,
    pub argo_cd: &'a ArgoCd,
}

/// A set of writes, in the terms of a webhook's rule and match condition.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Interest {
    /// The group and the resource may each be `*`.
    pub group: String,
    pub resource: String,
    /// The wildcard matches only custom API groups.
    pub is_custom_only: bool,
    /// Empty for writes to the object itself.
    pub subresource: &'static str,
    pub operations: Operations,
    /// A CEL expression that narrows the set. It must never fail to evaluate.
    pub condition: Option<String>,
    /// An object can meet the condition only if it has at least one of these labels. May be empty. With a label
    /// selector, the API server can skip the condition for other objects.
    pub labels: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Operations {
    /// Creates and updates.
    Both,
    Create,
    Update,
    Delete,
}

impl Operations {
    pub fn names(self) -> &'static [&'static str] {
        match self {
            Self::Both => &["CREATE", "UPDATE"],
            Self::Create => &["CREATE"],
            Self::Update => &["UPDATE"],
            Self::Delete => &["DELETE"],
        }
    }
}

impl Interest {
    pub fn new(group: &str, resource: &str) -> Self {
        Self {
            group: group.into(),
            resource: resource.into(),
            is_custom_only: false,
            subresource: "",
            operations: Operations::Both,
            condition: None,
            labels: Vec::new(),
        }
    }

    pub fn in_kind(crd: &Crd) -> Self {
        Self::new(&crd.group, &crd.plural)
    }

    /// Writes to custom resources of any group, not only the installed groups. A resource may be created right after
    /// its new CRD, before a changed registration could take effect.
    pub fn in_custom_resources() -> Self {
        Self { is_custom_only: true, ..Self::new("*", "*") }
    }

    /// Custom resources that have a last-applied annotation.
    pub fn in_applied_custom_resources() -> Self {
        let key = cel(LAST_APPLIED);
        Self::in_custom_resources()
            .when(format!("has(object.metadata.annotations) && {key} in object.metadata.annotations"))
    }

    /// Writes to built-in objects that bring a new or changed last-applied annotation. An annotation that a controller
    /// copied from a parent is skipped, because it does not name the child's kind.
    pub fn in_builtin_applies() -> Self {
        let unwatched = cel(builtin::unwatched().collect::<Vec<_>>());
        let (groups, key) = (cel(&*builtin::GROUPS), cel(LAST_APPLIED));
        let [new, old] = ["object", "oldObject"].map(|object| format!("{object}.metadata.annotations"));
        Self::new("*", "*").when(format!(
            "has({new}) && {key} in {new} \
             && (oldObject == null || !has({old}) || !({key} in {old}) || {old}[{key}] != {new}[{key}]) \
             && request.resource.group in {groups} && !(request.resource.resource in {unwatched}) \
             && {new}[{key}].contains('\"' + request.kind.kind + '\"')"
        ))
    }

    pub fn on(self, operations: Operations) -> Self {
        Self { operations, ..self }
    }

    pub fn through(self, subresource: &'static str) -> Self {
        Self { subresource, ..self }
    }

    pub fn when(self, condition: impl Into<String>) -> Self {
        Self { condition: Some(condition.into()), ..self }
    }

    pub fn needing_one_of(self, labels: &[&str]) -> Self {
        Self { labels: labels.iter().map(ToString::to_string).collect(), ..self }
    }
}

pub fn version_key(crd: &Crd, version: &Version) -> String {
    format!("{}/{}", crd.name(), version.name)
}

/// CEL that is true for a write through any of these versions. Its length is limited, however many CRDs there are. If
/// the exact list would exceed the limit, the CEL also matches some other writes.
pub fn is_through_any<'a>(versions: impl Iterator<Item = (&'a Crd, &'a Version)>) -> String {
    let mut listed: Vec<_> = versions.collect();
    if listed.is_empty() {
        return "false".into();
    }
    let by_keys = |versions: &[(&Crd, &Version)], limit| {
        is_among(VERSION_KEY, versions.iter().map(|(crd, version)| version_key(crd, version)), limit)
    };
    if let Some(exact) = by_keys(&listed, MAX_LISTED_BYTES) {
        return exact;
    }
    // A list this long comes from one large provider, whose CRDs share a few version names. Those are matched by group
    // and version name. The rarer versions are still matched exactly.
    let mut uses = BTreeMap::<&str, usize>::new();
    for (_, version) in &listed {
        *uses.entry(&version.name).or_default() += 1;
    }
    listed.sort_by_key(|(_, version)| (uses.get(&*version.name).copied(), &version.name));
    let mut bytes = 0;
    let fitting = listed.iter().take_while(|(crd, version)| {
        bytes += cel(version_key(crd, version)).len() + 1;
        bytes < MAX_LISTED_BYTES / 2
    });
    let (rare, common) = listed.split_at(fitting.count());
    let names = is_among("request.resource.version", common.iter().map(|it| &it.1.name), MAX_LISTED_BYTES / 10);
    let groups = is_among("request.resource.group", common.iter().map(|it| &it.0.group), MAX_LISTED_BYTES / 2);
    let [rare, names, groups] = [by_keys(rare, MAX_LISTED_BYTES), names, groups].map(|it| it.unwrap_or("true".into()));
    format!("({names} && {groups} || {rare})")
}

/// CEL that holds if the value is one of these. `None` if their list has more bytes than the limit.
fn is_among<T: Ord + serde::Serialize>(value: &str, members: impl Iterator<Item = T>, limit: usize) -> Option<String> {
    let list = cel(members.collect::<BTreeSet<_>>());
    (list.len() <= limit).then(|| format!("({value} in {list})"))
}

/// A CEL string or list of strings. JSON's syntax for them is valid CEL.
pub fn cel(literal: impl serde::Serialize) -> String {
    serde_json::to_string(&literal).unwrap_or_default()
}
