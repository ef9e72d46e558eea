//! The releases of Kubernetes that we have schemas for, and how those differ from the newest.

use std::fmt;
use std::str::FromStr;
use std::sync::LazyLock;

use serde_json::{Value, json};

/// A minor release, such as 1.34.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct KubeVersion(u8);

impl KubeVersion {
    pub const OLDEST: Self = Self(30);
    pub const NEWEST: Self = Self(37);
    pub(super) const COUNT: usize = (Self::NEWEST.0 - Self::OLDEST.0 + 1) as usize;

    /// Reads `1.34`, `v1.34.2` or `1.34.2-eks-1`, whether or not we have schemas for it.
    pub fn any(text: &str) -> Option<Self> {
        let rest = text.trim().trim_start_matches('v').strip_prefix("1.")?;
        rest.split(['.', '-', '+']).next()?.parse().ok().map(Self)
    }

    pub(super) fn index(self) -> usize {
        usize::from(self.clamp(Self::OLDEST, Self::NEWEST).0 - Self::OLDEST.0)
    }

    /// Whether this release has the kind with this type name.
    pub(super) fn has_kind(self, name: &str) -> bool {
        !self.later_changes(name).any(|change| change.fields.is_empty())
    }

    /// Changes the newest definition of a type back to what it was in this release.
    pub(super) fn roll_back(self, name: &str, definition: &mut Value) {
        let Some(properties) = definition.get_mut("properties").and_then(Value::as_object_mut) else { return };
        for change in self.later_changes(name) {
            for field in change.fields.split_whitespace() {
                if change.is_addition {
                    properties.remove(field);
                } else {
                    // The schema of a removed field is gone too, so allow any value.
                    properties.insert(field.into(), json!({}));
                }
            }
        }
    }

    /// The changes to this type in later releases, the newest first.
    fn later_changes(self, name: &str) -> impl Iterator<Item = &'static Change> {
        static CHANGES: LazyLock<Vec<Change>> =
            LazyLock::new(|| include_str!("changes.tsv").lines().rev().filter_map(Change::from_row).collect());
        CHANGES.iter().filter(move |change| change.release > self && change.type_name == name)
    }
}

/// A row of `changes.tsv`.
struct Change {
    release: KubeVersion,
    /// Whether the release has added the fields, rather than removed them.
    is_addition: bool,
    type_name: &'static str,
    /// Separated by spaces. Empty if the whole kind is new.
    fields: &'static str,
}

impl Change {
    fn from_row(row: &'static str) -> Option<Self> {
        let mut columns = row.split('\t');
        Some(Self {
            release: KubeVersion::any(columns.next()?)?,
            is_addition: columns.next()? == "+",
            type_name: columns.next()?,
            fields: columns.next().unwrap_or_default(),
        })
    }
}

impl FromStr for KubeVersion {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let known = Self::any(text).filter(|release| (Self::OLDEST..=Self::NEWEST).contains(release));
        known.ok_or_else(|| format!("give a Kubernetes version from {} to {}", Self::OLDEST, Self::NEWEST))
    }
}

impl fmt::Display for KubeVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "1.{}", self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_is_read_as_clusters_print_it() {
        for text in ["1.32", "v1.32.4", "1.32.4-eks-1", "1.32+"] {
            assert_eq!(text.parse(), Ok(KubeVersion(32)));
        }
        for text in ["1.3", "1.99", "2.32", "32", ""] {
            assert_eq!(text.parse::<KubeVersion>(), Err("give a Kubernetes version from 1.30 to 1.37".into()));
        }
    }

    #[test]
    fn a_field_that_has_come_and_gone_is_only_in_the_releases_between() {
        let has_it = |minor| {
            let mut pod = json!({"properties": {}});
            KubeVersion(minor).roll_back("core.v1.PodSpec", &mut pod);
            pod["properties"].get("workloadRef").is_some()
        };
        assert_eq!([34, 35, 36].map(has_it), [false, true, false]);
    }
}
