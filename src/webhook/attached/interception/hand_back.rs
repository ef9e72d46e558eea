//! Gives `spec.versions` of a CRD back to its owner.
//!
//! Opening or closing a CRD makes us the field manager of that list, and the owner's next
//! server-side apply would then conflict. No single write can change the list and leave its manager.

use serde_json::{Value, json};

use crate::schema::intercept::FIELD_MANAGER;

const VERSIONS: &str = "/fieldsV1/f:spec/f:versions";
const GROUP: &str = "/fieldsV1/f:spec/f:group";

/// The entries of `managedFields`, other than ours, that own `spec.versions`.
pub fn owners(crd: &Value) -> Vec<Value> {
    entries(crd).iter().filter(|entry| !is_ours(entry) && entry.pointer(VERSIONS).is_some()).cloned().collect()
}

/// The CRD's `managedFields` without our entry, and with `spec.versions` owned by the earlier
/// owners. If those are not known, as after a restart, it goes to whoever last applied the CRD.
pub fn handed_back(crd: &Value, earlier_owners: &[Value]) -> Value {
    let mut entries: Vec<_> = entries(crd).iter().filter(|entry| !is_ours(entry)).cloned().collect();
    let is_owned = entries.iter().any(|entry| entry.pointer(VERSIONS).is_some());
    let heirs = match earlier_owners {
        _ if is_owned => Vec::new(),
        [] => likely_owner(&entries).into_iter().cloned().collect(),
        owners => owners.to_vec(),
    };
    for heir in heirs {
        let is_same =
            |entry: &&mut Value| ["manager", "operation", "subresource"].iter().all(|it| entry[it] == heir[it]);
        match entries.iter_mut().find(is_same) {
            Some(entry) => entry["fieldsV1"]["f:spec"]["f:versions"] = json!({}),
            None => entries.push(heir),
        }
    }
    // An empty list would mean "leave them as they are".
    if entries.is_empty() { json!([{}]) } else { entries.into() }
}

/// The manager that most likely applied the CRD. Every manifest of a CRD has both `spec.group` and
/// `spec.versions`.
fn likely_owner(entries: &[Value]) -> Option<&Value> {
    let authors = entries.iter().filter(|entry| entry.pointer(GROUP).is_some());
    authors.max_by_key(|entry| (entry["operation"] == "Apply", entry["time"].as_str()))
}

fn entries(crd: &Value) -> &[Value] {
    crd["metadata"]["managedFields"].as_array().map_or(&[], Vec::as_slice)
}

fn is_ours(entry: &Value) -> bool {
    entry["manager"] == FIELD_MANAGER
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(manager: &str, operation: &str, fields: &[&str]) -> Value {
        let spec: serde_json::Map<_, _> = fields.iter().map(|field| (format!("f:{field}"), json!({}))).collect();
        json!({"manager": manager, "operation": operation, "fieldsV1": {"f:spec": spec}})
    }

    fn crd(entries: &[&Value]) -> Value {
        json!({"metadata": {"managedFields": entries}})
    }

    #[test]
    fn the_earlier_owners_get_it_back_or_else_the_last_applier() {
        let ours = entry(FIELD_MANAGER, "Update", &["versions"]);
        let (creator, applier) = (entry("helm", "Update", &["group"]), entry("flux", "Apply", &["group"]));
        let (opened, editor) = (crd(&[&applier, &creator, &ours]), entry("kubectl-edit", "Update", &["versions"]));

        assert_eq!(handed_back(&opened, &owners(&crd(&[&creator, &editor]))), json!([applier, creator, editor]));
        assert_eq!(handed_back(&opened, &[]), json!([entry("flux", "Apply", &["group", "versions"]), creator]));
        assert_eq!(handed_back(&crd(&[&ours]), &[]), json!([{}]));
    }
}
