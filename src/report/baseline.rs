//! `--baseline`: the findings of an earlier run. These findings do not fail later runs.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;

use anyhow::{Context, anyhow, ensure};
use serde::{Deserialize, Serialize};

use crate::engine::accept::without_indexes;
use crate::engine::{Action, Affected};
use crate::manifest::decoded;

/// About a million findings.
const MAX_BYTES: u64 = 1 << 30;

/// The findings of an earlier run, with how serious each was. Two findings may have the same key.
pub struct Baseline {
    known: HashMap<Key, Vec<Gravity>>,
    tells_files_apart: bool,
}

#[derive(Clone, Copy)]
struct Gravity {
    loses_data: bool,
    action: Action,
}

impl Gravity {
    fn covers(self, later: Self) -> bool {
        self.loses_data >= later.loses_data && self.action >= later.action
    }
}

#[derive(Deserialize)]
struct Earlier {
    findings: Vec<Found>,
}

/// The fields that identify a finding. The message is left out, as it has counts in it and changes between releases.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Found {
    #[serde(default)]
    context: String,
    #[serde(default)]
    file: String,
    rule: String,
    action: Action,
    #[serde(default)]
    loses_data: bool,
    api_version: String,
    kind: String,
    namespace: String,
    name: String,
    path: String,
    #[serde(default)]
    objects: Vec<Affected>,
}

/// Identifies a problem. It has no API version and no list indexes, since a new version or a reordered list is not a
/// new problem.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Key {
    context: String,
    file: String,
    rule: String,
    group: String,
    kind: String,
    namespace: String,
    name: String,
    path: String,
    /// The namespace and the name of an object that is affected by the change of a CRD.
    affected: Option<(String, String)>,
}

impl Found {
    fn gravity(&self) -> Gravity {
        Gravity { loses_data: self.loses_data, action: self.action }
    }

    /// One key for the finding itself, and one for each object that the finding names.
    fn keys(self, tells_files_apart: bool) -> impl Iterator<Item = Key> {
        let Self { context, file, rule, api_version, kind, namespace, name, path, objects, .. } = self;
        let group = api_version.split_once('/').map_or("", |(group, _)| group).to_owned();
        let file = if tells_files_apart { file } else { String::new() };
        let own =
            Key { context, file, rule, group, kind, namespace, name, path: without_indexes(&path), affected: None };
        let objects = objects.into_iter().map(|it| Some((it.namespace, it.name)));
        objects.chain([None]).map(move |affected| Key { affected, ..own.clone() })
    }
}

impl Baseline {
    /// Reads a baseline. `tells_files_apart` is for `check`, where the same mistake in another file is a new finding.
    /// In a cluster, the name is enough to identify an object.
    pub fn read(path: &Path, tells_files_apart: bool) -> anyhow::Result<Self> {
        Self::parse(path, tells_files_apart).with_context(|| format!("bad baseline {}", path.display()))
    }

    fn parse(path: &Path, tells_files_apart: bool) -> anyhow::Result<Self> {
        let file = File::open(path)?;
        ensure!(file.metadata()?.len() <= MAX_BYTES, "it is larger than {} GiB", MAX_BYTES >> 30);
        let earlier: Earlier =
            serde_json::from_reader(BufReader::new(decoded(file.take(MAX_BYTES)))).map_err(|error| {
                // Do not pass on serde's message, which may quote from a file that is not a report.
                let (line, column) = (error.line(), error.column());
                anyhow!(
                    "at line {line}, column {column} it is not a report from `check --output json` or `scan --output json`"
                )
            })?;
        let mut known = HashMap::<_, Vec<_>>::new();
        for found in earlier.findings {
            let gravity = found.gravity();
            for key in found.keys(tells_files_apart) {
                known.entry(key).or_default().push(gravity);
            }
        }
        Ok(Self { known, tells_files_apart })
    }

    /// Whether the baseline has the finding, and the finding has not become more serious in any way.
    pub fn has(&self, finding: &impl Serialize) -> serde_json::Result<bool> {
        let found: Found = serde_json::from_value(serde_json::to_value(finding)?)?;
        let gravity = found.gravity();
        let is_covered = |key: Key| self.known.get(&key).is_some_and(|all| all.iter().any(|it| it.covers(gravity)));
        Ok(found.keys(self.tells_files_apart).all(is_covered))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_warning_that_has_lost_data_does_not_cover_a_denial() {
        let warning = Gravity { loses_data: true, action: Action::Warn };
        assert!(warning.covers(Gravity { loses_data: false, action: Action::Warn }));
        assert!(!warning.covers(Gravity { loses_data: false, action: Action::Deny }));
    }
}
