//! The options of `check`, which a repository keeps at its root so that everybody runs it alike.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::engine::Action;
use crate::manifest::files::is_git_root;
use crate::schema::builtin::KubeVersion;

const FILE_NAMES: [&str; 2] = [".prunesafe.yaml", ".prunesafe.yml"];

/// Each is as the flag of its name. A path starts from this file's folder.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[expect(clippy::struct_excessive_bools, reason = "they are flags")]
pub struct CheckOptions {
    /// What to check when no path is given. The default is this file's folder. With --config, it is the working folder.
    pub paths: Vec<PathBuf>,
    pub exclude: Vec<String>,
    pub namespace: Option<String>,
    pub crds: Vec<PathBuf>,
    pub schema_locations: Vec<String>,
    pub fetch: bool,
    pub require_schemas: bool,
    #[serde(deserialize_with = "release")]
    #[schemars(extend("type" = ["string", "number"]), with = "String")]
    pub kube_version: Option<KubeVersion>,
    pub render: bool,
    pub charts: Vec<PathBuf>,
    pub require_rendering: bool,
    pub values: Vec<PathBuf>,
    pub api_versions: Vec<String>,
    pub baseline: Option<PathBuf>,
    pub fail_on: Option<Threshold>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Threshold {
    Deny,
    Warn,
}

impl From<Threshold> for Action {
    fn from(threshold: Threshold) -> Self {
        match threshold {
            Threshold::Deny => Self::Deny,
            Threshold::Warn => Self::Warn,
        }
    }
}

/// Parses a Kubernetes version from a string or a number. Without quotes, YAML reads `1.30` as the number 1.3.
fn release<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<KubeVersion>, D::Error> {
    let value = Value::deserialize(deserializer)?;
    let text =
        value.as_f64().map_or_else(|| value.as_str().unwrap_or_default().into(), |number| format!("{number:.2}"));
    text.parse().map(Some).map_err(D::Error::custom)
}

/// The nearest configuration file in the working folder or above it, up to the root of its Git repository. Outside Git, a
/// folder above may be anybody's, so only the working folder counts.
pub fn find() -> Option<PathBuf> {
    let working = std::env::current_dir().ok()?;
    let levels = working.ancestors().position(is_git_root).unwrap_or_default();
    let folders = (0..=levels).map(|level| Path::new(".").join("../".repeat(level)));
    folders.flat_map(|folder| FILE_NAMES.map(|name| folder.join(name))).find(|file| file.is_file())
}
