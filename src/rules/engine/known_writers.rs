//! The deployers and operators that we know, which `known_writers.yaml` lists with their sources.

use std::sync::LazyLock;

use serde::Deserialize;

use super::{Globs, Writer};
use crate::json::Json;
use crate::manifest::Document;
use crate::schema::Gvk;

static KNOWN: LazyLock<Known> = LazyLock::new(|| parse(include_str!("known_writers.yaml")).unwrap_or_default());

/// All deployers as one, which rules out an operator in two matches instead of dozens.
static ANY_DEPLOYER: LazyLock<Deployer> = LazyLock::new(|| {
    let union = |globs: fn(&Deployer) -> &Globs| {
        let patterns = KNOWN.deployers.iter().flat_map(|deployer| globs(deployer).patterns());
        Globs::of(&patterns.map(String::as_str).collect::<Vec<_>>())
    };
    Deployer { users: union(|it| &it.users), managers: union(|it| &it.managers), only_with_label: None }
});

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Known {
    deployers: Vec<Deployer>,
    selecting_operators: Vec<SelectingOperator>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Deployer {
    users: Globs,
    managers: Globs,
    /// It is a deployer only of the objects that have this label.
    only_with_label: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SelectingOperator {
    owner_groups: Globs,
    managed_by: Globs,
}

fn parse(yaml: &str) -> Option<Known> {
    serde_json::from_value(Document::new(yaml).parse().ok()?.first()?.to_value()?).ok()
}

/// Whether the writer is one of the listed deployers, for this object.
pub fn is_deployer(writer: &Writer<'_>, object: &Json<'_>) -> bool {
    let fits = |deployer: &Deployer| {
        writer.matches(&deployer.users, &deployer.managers)
            && deployer.only_with_label.as_ref().is_none_or(|label| object["metadata"]["labels"].get(label).is_some())
    };
    fits(&ANY_DEPLOYER) && KNOWN.deployers.iter().any(fits)
}

/// Whether the object is the child of an operator that finds it by `app.kubernetes.io/instance`.
pub fn is_selected_by_label(object: &Json<'_>) -> bool {
    let managed_by = object["metadata"]["labels"]["app.kubernetes.io/managed-by"].text();
    let owners = object["metadata"]["ownerReferences"].items();
    KNOWN.selecting_operators.iter().any(|operator| {
        operator.managed_by.matches(managed_by)
            || owners.iter().any(|owner| operator.owner_groups.matches(Gvk::of(owner).group))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::manifest::yaml;

    #[test]
    fn every_entry_is_read_has_a_source_and_only_known_keys() {
        let file = yaml(include_str!("known_writers.yaml"));
        let manual = std::fs::read_to_string("docs/operators.md").unwrap();
        for (list, read, keys) in [
            ("deployers", KNOWN.deployers.len(), ["users", "managers", "onlyWithLabel"]),
            ("selectingOperators", KNOWN.selecting_operators.len(), ["ownerGroups", "managedBy", ""]),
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
