//! Gives `spec.versions` of a CRD back to its owner.
//!
//! Opening or closing a CRD makes us the field manager of that list, and the owner's next server-side apply would then
//! conflict. No single write can change the list and also keep the list's earlier manager.

use serde_json::{Value, json};

use crate::json::{Json, Path};
use crate::object::managed_fields::{self, Entry, entries};
use crate::schema::intercept::FIELD_MANAGER;

/// The entries of `managedFields`, other than ours, that own this field of `spec`.
fn owners_of<'a>(field: &str, crd: &'a Json<'a>) -> Vec<Entry<'a>> {
    managed_fields::owners(crd, &Path::of(&["spec", field])).filter(|entry| entry.manager() != FIELD_MANAGER).collect()
}

pub fn owners(crd: &Json<'_>) -> Vec<Value> {
    owners_of("versions", crd).into_iter().filter_map(|entry| entry.0.to_value()).collect()
}

/// The CRD's `managedFields` without our entry, and with `spec.versions` owned by the earlier owners. If the earlier
/// owners are not known, as after a restart, `spec.versions` goes to the manager that last applied the CRD.
pub fn handed_back(crd: &Json<'_>, earlier_owners: &[Value]) -> Value {
    // Every manifest of a CRD has both `spec.group` and `spec.versions`.
    let last_applier = owners_of("group", crd).into_iter().max_by_key(|entry| (entry.is_apply(), entry.time()));
    let heirs = match earlier_owners {
        _ if !owners(crd).is_empty() => Vec::new(),
        [] => Vec::from_iter(last_applier.and_then(|entry| entry.0.to_value())),
        owners => owners.to_vec(),
    };
    let others = entries(crd).filter(|entry| entry.manager() != FIELD_MANAGER);
    let mut entries: Vec<_> = others.filter_map(|entry| entry.0.to_value()).collect();
    for heir in heirs {
        match entries.iter_mut().find(|entry| managed_fields::is_same_manager(entry, &heir)) {
            Some(entry) => entry["fieldsV1"]["f:spec"]["f:versions"] = json!({}),
            None => entries.push(heir),
        }
    }
    // To the API server, an empty list would mean "leave managedFields unchanged".
    if entries.is_empty() { json!([{}]) } else { entries.into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(manager: &str, operation: &str, fields: &[&str]) -> Value {
        let spec: serde_json::Map<_, _> = fields.iter().map(|field| (format!("f:{field}"), json!({}))).collect();
        json!({"manager": manager, "operation": operation, "fieldsV1": {"f:spec": spec}})
    }

    fn crd(entries: &[&Value]) -> Json<'static> {
        Json::parse(json!({"metadata": {"managedFields": entries}}).to_string().leak()).unwrap()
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
