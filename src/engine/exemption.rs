//! What the configuration tells the rules to leave alone.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Origin, Subject};
use crate::globs::Globs;
use crate::object::Gvk;

/// The longest path that an exemption can name. Without a limit, trying every prefix of a huge key would take quadratic
/// time.
const MAX_PATH_BYTES: usize = 1024;

/// A finding is ignored if it matches every list that you set.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(!default)]
pub struct Exemption {
    /// Rule ids.
    #[schemars(with = "Option<Vec<String>>")]
    pub rules: Vec<String>,
    /// Namespace globs.
    #[schemars(with = "Option<Vec<String>>")]
    pub namespaces: Globs,
    /// User name globs. They match nothing in `check` and `scan`.
    #[schemars(with = "Option<Vec<String>>")]
    pub users: Globs,
    /// `group/Kind` globs. A kind without a slash is in the core group.
    #[schemars(with = "Option<Vec<String>>")]
    pub kinds: Globs,
    /// Field path globs. A path covers the fields below it.
    #[schemars(with = "Option<Vec<String>>")]
    pub paths: Globs,
}

impl Exemption {
    pub fn selects_everything(&self) -> bool {
        self.namespaces.is_empty() && self.users.is_empty() && self.kinds.is_empty() && self.paths.is_empty()
    }

    /// Whether the exemption covers the finding at this path. If `path` is `None`, whether it covers the whole subject.
    pub fn covers(&self, rule: &str, subject: &Subject<'_>, path: Option<&str>) -> bool {
        let user = match subject.origin {
            Origin::Write(write) | Origin::Release { write, .. } => Some(write.user),
            Origin::File | Origin::Stored => None,
        };
        (self.rules.is_empty() || self.rules.iter().any(|id| id == rule))
            && (self.namespaces.is_empty()
                || !subject.namespace.is_empty() && self.namespaces.matches(subject.namespace))
            && (self.users.is_empty() || user.is_some_and(|user| self.users.matches(user)))
            && (self.kinds.is_empty() || self.covers_kind(subject))
            && (self.paths.is_empty() || path.is_some_and(|path| self.covers_path(path)))
    }

    /// Whether a glob in `kinds` matches. A kind outside the core group is matched only by `*` or by a glob with a
    /// slash.
    fn covers_kind(&self, subject: &Subject<'_>) -> bool {
        let Gvk { group, kind, .. } = subject.gvk;
        if group.is_empty() && self.kinds.matches(kind) {
            return true;
        }
        self.kinds.matching(&[group, kind].join("/")).any(|glob| glob.contains('/') || glob == "*")
    }

    /// Whether a glob in `paths` matches this path or one of its ancestors.
    fn covers_path(&self, path: &str) -> bool {
        let ends = path.match_indices(['.', '[']).map(|(end, _)| end).chain([path.len()]);
        ends.take_while(|end| *end <= MAX_PATH_BYTES).any(|end| self.paths.matches(&path[..end]))
    }
}
