//! The configuration: one optional YAML file, checked as strictly as we check manifests.

mod check;
mod file;
#[cfg(test)]
mod tests;

use std::path::Path as FilePath;

use anyhow::Context;
use json_patch::jsonptr::{Pointer, PointerBuf};
use serde::Deserialize;
use serde_json::{Map, Value};
use serde_path_to_error::Segment;

pub use check::{CheckOptions, find};
pub use file::{FailurePolicy, Registration};

use crate::engine::{ActiveRule, Descriptor, Mode, Policy};
use crate::globs::Globs;
use crate::json::{Json, Path, drop_nulls};
use crate::manifest::{self, Unreadable};
use crate::object::Writers;
use crate::rules::RULES;
use crate::schema::hint::{Advisor, closest};
use crate::schema::{Crd, Node, builtin, compile_json_schema, unknown_fields};
use file::File;

const MAX_CLUSTER_NAME_BYTES: usize = 253;

/// The configuration, checked and with its defaults filled in.
pub struct Config {
    pub policy: Policy,
    /// Empty if no name is configured.
    pub cluster_name: String,
    /// Whether `kube-system` is exempt only because the file says nothing of it.
    has_default_exemption: bool,
    pub checks_helm_releases: bool,
    pub intercepted_groups: Vec<String>,
    pub registration: Registration,
    pub check: CheckOptions,
}

/// A mistake, before its line is known.
struct Mistake {
    at: PointerBuf,
    reason: String,
}

impl Mistake {
    fn new(at: &Path<'_>, complaint: &str) -> Self {
        Self { at: at.pointer(), reason: format!("{at} {complaint}") }
    }

    fn from_serde(within: &Path<'_>, error: &serde_path_to_error::Error<serde_json::Error>) -> Self {
        let at = error.path().iter().fold(within.clone(), |at, segment| match segment {
            Segment::Seq { index } => at.index(*index),
            Segment::Map { key } => at.key(key),
            _ => at,
        });
        Self::new(&at, &format!("is invalid: {}", error.inner()))
    }
}

impl Config {
    /// Reads the configuration file, or gives the defaults if there is none.
    pub fn load(path: Option<&FilePath>) -> anyhow::Result<Self> {
        let Some(path) = path else { return Ok(Self::parse(b"")?) };
        manifest::files::read_small(path)
            .and_then(|bytes| Ok(Self::parse(&bytes)?))
            .with_context(|| format!("bad configuration in {}", path.display()))
    }

    pub fn parse(bytes: &[u8]) -> Result<Self, Unreadable> {
        let documents = manifest::split(bytes).collect::<Result<Vec<_>, _>>()?;
        let mut trees = Vec::new();
        for document in &documents {
            trees.extend(document.parse()?.into_iter().map(|tree| (document, tree)));
        }

        if let Some((document, tree)) = trees.get(1) {
            return Err(document.mistake(tree, Pointer::root(), "a second document: merge it into the first"));
        }
        let empty = manifest::Document::new("");
        let (document, tree) = trees.pop().unwrap_or((&empty, Json::object(Vec::new())));
        deserialize(&tree).and_then(Self::build).map_err(|Mistake { at, reason }| document.mistake(&tree, &at, reason))
    }

    fn build(mut file: File) -> Result<Self, Mistake> {
        check_values(&file)?;
        // These two options are set on one rule but apply to all rules, even while that rule is off. A mistake in them is
        // reported later, when that rule's options are read.
        let [deployers, operators] = ["deployers", "operators"].map(|key| {
            let writers = file.rules.values().find_map(|options| options.get(key));
            writers.and_then(|value| Writers::deserialize(value).ok()).unwrap_or_default()
        });
        let mut rules = Vec::new();
        for descriptor in RULES {
            let options = file.rules.remove(descriptor.id).unwrap_or_default();
            rules.push(configure(descriptor, options, file.mode.unwrap_or(Mode::Deny))?);
        }

        let has_default_exemption = file.exempt_namespaces.is_none();
        let exempt_namespaces =
            Globs::try_from(file.exempt_namespaces.unwrap_or_else(|| vec!["kube-system".into()]))
                .map_err(|error| Mistake::new(&Path::of(&["exemptNamespaces"]), &format!("is invalid: {error}")))?;
        Ok(Self {
            cluster_name: file.cluster_name.unwrap_or_default(),
            has_default_exemption,
            checks_helm_releases: file.helm.enabled && rules.iter().any(|rule| rule.mode != Mode::Off),
            policy: Policy {
                rules,
                rule_ids: RULES.iter().map(|rule| rule.id).collect(),
                exempt_namespaces,
                exemptions: file.exemptions,
                deployers,
                operators,
                honours_acceptance: file.accept.enabled,
            },
            intercepted_groups: file.intercept.groups,
            registration: file.registration,
            check: file.check,
        })
    }

    pub fn intercepts(&self, group: &str) -> bool {
        self.intercepted_groups.iter().any(|intercepted| intercepted == group)
    }

    /// Whether the API server may store whatever it is sent for this kind, so that every write must be checked. The CRD may
    /// not be known yet, or may still be open from an earlier configuration.
    pub fn guards(&self, group: &str, crd: Option<&Crd>) -> bool {
        self.intercepts(group) || crd.is_some_and(|crd| crd.openness.has_open_nodes())
    }

    /// Removes the default exemption of `kube-system`. That exemption keeps the webhook from blocking the cluster, and a
    /// command that only reports does not need it. A configured exemption stays.
    pub fn without_default_exemption(mut self) -> Self {
        if self.has_default_exemption {
            self.policy.exempt_namespaces = Globs::default();
        }
        self
    }

    /// Also exempts prunesafe's own namespace, so that the webhook never blocks its own pods.
    pub fn exempting(mut self, namespace: Option<&str>) -> Self {
        let patterns = self.policy.exempt_namespaces.patterns().map(String::as_str).chain(namespace);
        self.policy.exempt_namespaces = Globs::of(&patterns.collect::<Vec<_>>());
        self
    }
}

fn deserialize(tree: &Json<'_>) -> Result<File, Mistake> {
    if !tree.is_object() {
        return Err(Mistake { at: PointerBuf::new(), reason: "expected keys such as mode and rules".into() });
    }
    if let Some(path) = manifest::duplicate_keys(tree).first() {
        return Err(Mistake::new(path, "is given twice: merge the two"));
    }
    let schema = compile_json_schema::<File>();
    if let Some(unknown) = unknown_fields(&schema, tree).first() {
        let known: Vec<_> =
            schema.at(unknown.path.parent()).into_iter().flat_map(Node::fields).map(|it| it.0).collect();
        let hint = Advisor::new(tree, &schema, None).hint(unknown).map(|hint| hint.text);
        let hint = hint.unwrap_or_else(|| format!("The keys here are: {}.", known.join(", ")));
        return Err(Mistake::new(&unknown.path, &format!("is not a configuration key. {hint}")));
    }
    let mut value = tree.to_value().unwrap_or_default();
    // A key whose entries are all commented out is null, and means nothing.
    drop_nulls(&mut value);
    serde_path_to_error::deserialize(value).map_err(|error| Mistake::from_serde(&Path::default(), &error))
}

fn check_values(file: &File) -> Result<(), Mistake> {
    let mistake = |keys: &[&str], complaint: &str| Err(Mistake::new(&Path::of(keys), complaint));
    if file.mode == Some(Mode::Patch) {
        return mistake(
            &["mode"],
            "must be deny, warn, audit or off: the mode patch can be set only for a single rule",
        );
    }
    if file.registration.timeout_seconds.is_some_and(|seconds| !(1..=30).contains(&seconds)) {
        return mistake(&["registration", "timeoutSeconds"], "must be from 1 to 30");
    }
    if file.cluster_name.as_ref().is_some_and(|name| name.len() > MAX_CLUSTER_NAME_BYTES) {
        return mistake(&["clusterName"], &format!("is longer than {MAX_CLUSTER_NAME_BYTES} bytes"));
    }
    if let Some(index) = file.intercept.groups.iter().position(|group| !builtin::is_custom_group(group)) {
        let at = Path::of(&["intercept", "groups"]).index(index);
        return Err(Mistake::new(&at, "must be the exact API group of a CRD, with no version or glob"));
    }
    let ids = || RULES.iter().map(|rule| rule.id);
    for (index, exemption) in file.exemptions.iter().enumerate() {
        let at = Path::of(&["exemptions"]).index(index);
        if exemption.selects_everything() {
            return Err(Mistake::new(&at, "would exempt everything: give it namespaces, users, kinds or paths"));
        }
        if let Some(unknown) = exemption.rules.iter().find(|name| !ids().any(|id| id == *name)) {
            let hint = closest(unknown, ids()).map_or_else(
                || format!("The rules are: {}.", ids().collect::<Vec<_>>().join(", ")),
                |id| format!("Did you mean {id}?"),
            );
            return Err(Mistake::new(&at.key("rules"), &format!("has {unknown:?}, which is not a rule. {hint}")));
        }
    }
    Ok(())
}

fn configure(descriptor: &Descriptor, mut options: Map<String, Value>, ceiling: Mode) -> Result<ActiveRule, Mistake> {
    let at = Path::of(&["rules", descriptor.id]);
    let mode = match options.remove("mode").map(Mode::deserialize) {
        None => descriptor.default_mode.min(ceiling),
        Some(Ok(Mode::Patch)) if !descriptor.repairs => {
            let complaint = "cannot be patch, because this rule has no safe repair: use deny, warn, audit or off";
            return Err(Mistake::new(&at.key("mode"), complaint));
        }
        Some(mode) => mode.map_err(|error| Mistake::new(&at.key("mode"), &format!("is invalid: {error}")))?,
    };
    let rule = (descriptor.configure)(options.into()).map_err(|error| Mistake::from_serde(&at, &error))?;
    Ok(ActiveRule { id: descriptor.id, mode, rule })
}
