//! The configured rules, run over one subject.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer};

use super::{Action, Case, Exemption, Finding, Globs, Gravity, Interest, Lookup, Origin, Problem, Rule, Subject};
use crate::json::{Json, Member};
use crate::schema::{Catalog, Crd, Node, builtin};

/// From weakest to strongest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mode {
    Off,
    Audit,
    Warn,
    Patch,
    Deny,
}

impl Mode {
    pub const NAMES: [(&str, Self); 5] = [
        ("off", Self::Off),
        ("audit", Self::Audit),
        ("warn", Self::Warn),
        ("patch", Self::Patch),
        ("deny", Self::Deny),
    ];
}

impl<'de> Deserialize<'de> for Mode {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = serde_json::Value::deserialize(deserializer)?;
        // YAML 1.1, and so Helm, reads an unquoted `off` as false.
        let name = if value == false { "off" } else { value.as_str().unwrap_or_default() };
        let mode = Self::NAMES.into_iter().find(|(known, _)| *known == name).map(|(_, mode)| mode);
        mode.ok_or_else(|| {
            serde::de::Error::custom(format!("{value} is not a mode: use deny, patch, warn, audit or off"))
        })
    }
}

impl JsonSchema for Mode {
    fn schema_name() -> Cow<'static, str> {
        "Mode".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "enum": ["deny", "warn", "audit", "off", false] })
    }
}

pub struct ActiveRule {
    pub id: &'static str,
    pub mode: Mode,
    pub rule: Box<dyn Rule>,
}

pub struct Policy {
    /// Those that are not off.
    pub rules: Vec<ActiveRule>,
    pub exempt_namespaces: Globs,
    pub exemptions: Vec<Exemption>,
}

impl Policy {
    pub fn judge(&self, subject: &Subject<'_>, lookup: &dyn Lookup) -> Vec<Finding> {
        self.judge_with(subject, lookup, |_| true)
    }

    /// Only the findings that come with a repair to apply.
    pub fn repairs(&self, subject: &Subject<'_>, lookup: &dyn Lookup) -> Vec<Finding> {
        let mut findings = self.judge_with(subject, lookup, |active| active.mode == Mode::Patch);
        findings.retain(|finding| finding.action == Action::Patch);
        findings
    }

    pub fn exempts_namespace(&self, namespace: &str) -> bool {
        !namespace.is_empty() && self.exempt_namespaces.matches(namespace)
    }

    pub fn interests(&self, catalog: &Catalog, in_mode: fn(Mode) -> bool) -> Vec<Interest> {
        self.rules
            .iter()
            .filter(|active| in_mode(active.mode))
            .flat_map(|active| active.rule.interests(catalog))
            .collect()
    }

    /// Judges by the cached CRD, and again by the cluster's if the cache might have mattered.
    pub fn judge_with(
        &self,
        subject: &Subject<'_>,
        lookup: &dyn Lookup,
        takes_part: fn(&ActiveRule) -> bool,
    ) -> Vec<Finding> {
        if self.exempts_namespace(subject.namespace) {
            return Vec::new();
        }
        let run = |crd: Option<&Crd>, crd_may_be_stale| {
            let mut findings = Vec::new();
            for active in self.rules.iter().filter(|active| takes_part(active)) {
                self.run(active, &Case { subject, crd, crd_may_be_stale, lookup, mode: active.mode }, &mut findings);
            }
            findings
        };
        if builtin::is_group(subject.gvk.group) {
            return run(None, false);
        }
        let cached = lookup.crd(subject.gvk.group, subject.gvk.kind);
        let findings = run(cached.as_deref(), false);
        if !lookup.is_live() || findings.is_empty() && !may_lag(subject, cached.as_deref()) {
            return findings;
        }
        match lookup.current_crd(subject.gvk) {
            Ok(current) if current.as_deref().map(std::ptr::from_ref) == cached.as_deref().map(std::ptr::from_ref) => {
                findings
            }
            Ok(current) => run(current.as_deref(), false),
            Err(_) => run(cached.as_deref(), true),
        }
    }

    fn run(&self, active: &ActiveRule, case: &Case<'_>, findings: &mut Vec<Finding>) {
        let is_exempt = |path: Option<&str>| self.exemptions.iter().any(|it| it.covers(active.id, case.subject, path));
        if is_exempt(None) {
            return;
        }
        for problem in active.rule.judge(case).into_iter().filter(|problem| !is_exempt(Some(&problem.path))) {
            findings.push(Finding::new(active.id, action(&problem, case), case.subject, problem));
        }
    }
}

fn action(problem: &Problem, case: &Case<'_>) -> Action {
    // A release has no pruned object to bear out what a stale schema says of it.
    let is_unproven = case.crd_may_be_stale && matches!(case.subject.origin, Origin::Release(_));
    let gravity = if is_unproven || case.subject.must_be_admitted() { Gravity::Advisory } else { problem.gravity };
    match (case.mode, gravity) {
        (Mode::Off | Mode::Audit, _) => Action::Audit,
        (Mode::Patch, _) if problem.repair.is_some() => Action::Patch,
        (Mode::Patch, Gravity::Irreparable) | (Mode::Deny, Gravity::Deniable | Gravity::Irreparable) => Action::Deny,
        _ => Action::Warn,
    }
}

/// Whether the subject shows signs of a CRD that the cache has not seen yet.
fn may_lag(subject: &Subject<'_>, cached: Option<&Crd>) -> bool {
    let (Some(version), Origin::Write(_)) = (cached.and_then(|crd| crd.version(subject.gvk.version)), subject.origin)
    else {
        return true;
    };
    // The API server pruned something that the cached schema keeps.
    let is_pruned = |member: &Member<'_>| {
        !matches!(&*member.key, "metadata" | "status")
            && version
                .schema
                .child(&member.key)
                .is_some_and(|schema| lost_known(schema, &member.value, subject.object.get(&member.key)))
    };
    subject.applied.as_ref().is_some_and(|applied| applied.members().iter().any(is_pruned))
}

fn lost_known(schema: &Node, written: &Json<'_>, arrived: Option<&Json<'_>>) -> bool {
    let Some(arrived) = arrived else { return !written.is_null() };
    written
        .members()
        .iter()
        .any(|m| schema.child(&m.key).is_some_and(|child| lost_known(child, &m.value, arrived.get(&m.key))))
        || written
            .items()
            .iter()
            .zip(arrived.items())
            .any(|(written, arrived)| lost_known(schema.item(), written, Some(arrived)))
}
