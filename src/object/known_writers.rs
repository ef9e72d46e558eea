//! The deployers and operators that we know, which `known_writers.yaml` lists with their sources.

use std::sync::LazyLock;

use serde::Deserialize;

use super::{Gvk, Writer, Writers};
use crate::globs::Globs;
use crate::json::{Json, Path};
use crate::manifest::Document;

static KNOWN: LazyLock<Known> = LazyLock::new(|| parse(include_str!("known_writers.yaml")).unwrap_or_default());

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Known {
    deployers: Vec<Deployer>,
    backup_tools: Vec<BackupTool>,
    selecting_operators: Vec<Operator>,
    harmless_managed_by: Vec<Operator>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Deployer {
    #[serde(flatten)]
    writers: Writers,
    /// It is a deployer only of the objects that have this label.
    only_with_label: Option<String>,
}

#[derive(Deserialize)]
struct BackupTool {
    #[serde(flatten)]
    writers: Writers,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Operator {
    owner_groups: Globs,
    managed_by: Globs,
}

fn parse(yaml: &str) -> Option<Known> {
    serde_json::from_value(Document::new(yaml).parse().ok()?.first()?.to_value()?).ok()
}

impl Writer<'_> {
    /// Whether the writer is a tool that applies manifests written by people. That is a known tool, such as Argo CD,
    /// Helm or kubectl, or a tool that the configuration names.
    pub fn is_deployer(&self, object: &Json<'_>, configured: &Writers) -> bool {
        configured.include(self) || is_deployer(self, object)
    }
}

/// Whether the field is only an empty object that no deployer has set. A program written in Go sends an empty object
/// for each struct that it does not use.
pub fn is_left_by_typed_client(object: &Json<'_>, path: &Path<'_>, deployers: &Writers) -> bool {
    object.at(path).is_some_and(|value| !value.contains(&|it| !it.is_null() && !it.is_object()))
        && Writer::of_field(object, path).is_some_and(|writer| !writer.is_deployer(object, deployers))
}

/// Whether the writer is one of the listed deployers, for this object.
pub fn is_deployer(writer: &Writer<'_>, object: &Json<'_>) -> bool {
    let fits = |deployer: &Deployer| {
        deployer.writers.include(writer)
            && deployer.only_with_label.as_ref().is_none_or(|label| object.labels().get(label).is_some())
    };
    KNOWN.deployers.iter().any(fits) || is_backup_tool(writer)
}

/// Whether every write by this writer counts as a restore from a backup.
pub fn is_backup_tool(writer: &Writer<'_>) -> bool {
    KNOWN.backup_tools.iter().any(|tool| tool.writers.include(writer))
}

/// Globs for the field managers that always count as deployers, whatever labels the object has.
pub fn deployers_managers() -> impl Iterator<Item = &'static String> {
    KNOWN.deployers.iter().filter(|it| it.only_with_label.is_none()).flat_map(|it| it.writers.managers.patterns())
}

/// Whether the object's operator may find it by `app.kubernetes.io/instance`. This holds for operators that are known
/// to do so, and for any operator in the `managed-by` label that we have not checked.
pub fn may_be_selected_by_label(object: &Json<'_>) -> bool {
    let managed_by = object.labels()["app.kubernetes.io/managed-by"].text();
    let is_unchecked =
        !managed_by.is_empty() && !KNOWN.harmless_managed_by.iter().any(|it| it.managed_by.matches(managed_by));
    let is_selecting = |owner| KNOWN.selecting_operators.iter().any(|it| it.owner_groups.matches(Gvk::of(owner).group));
    is_unchecked || object["metadata"]["ownerReferences"].items().iter().any(is_selecting)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::manifest::yaml;

    #[test]
    fn every_entry_is_read_has_a_source_and_only_known_keys() {
        let file = yaml(include_str!("known_writers.yaml"));
        let manual =
            ["docs/reserved-label.md", "docs/rules.md"].map(|page| std::fs::read_to_string(page).unwrap()).concat();
        for (list, read, keys) in [
            ("deployers", KNOWN.deployers.len(), ["users", "managers", "onlyWithLabel"]),
            ("backupTools", KNOWN.backup_tools.len(), ["users", "managers", ""]),
            ("selectingOperators", KNOWN.selecting_operators.len(), ["ownerGroups", "", ""]),
            ("harmlessManagedBy", KNOWN.harmless_managed_by.len(), ["managedBy", "", ""]),
        ] {
            assert_eq!(file[list].items().len(), read);
            for entry in file[list].items() {
                assert!(!entry["name"].text().is_empty() && !entry["source"].text().is_empty(), "{entry}");
                let is_known = |key: &str| keys.contains(&key) || ["name", "source"].contains(&key);
                assert!(entry.members().iter().all(|member| is_known(&member.key)), "{entry}");
                assert!(list == "deployers" || manual.contains(entry["name"].text()), "{entry}");
            }
        }
    }
}
