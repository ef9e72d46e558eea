//! The one harm of interception that can be seen beforehand. It is no rule, since only `scan` looks for it.

use super::UNKNOWN_FIELD;
use crate::engine::{Action, Finding, Problem, Subject};
use crate::json::Path;
use crate::object::managed_fields;

/// A warning if interception would make Terraform destroy the object. A CRD is opened for every
/// namespace, so no mode or exemption hides it.
pub fn replaced_by_terraform(subject: &Subject<'_>) -> Option<Finding> {
    managed_fields::entries(subject.object).find(|entry| entry.manager() == "Terraform")?;
    let group = subject.gvk.group;
    let problem = Problem::new(
        &Path::of(&["metadata", "managedFields"]),
        format!(
            "Terraform manages it. While {group} is intercepted, terraform-provider-kubernetes before 2.33 destroys \
             and recreates it on any change."
        ),
        format!("Upgrade the provider to 2.33 or later first, or leave {group} out of intercept.groups."),
    );
    Some(Finding::new(UNKNOWN_FIELD, Action::Warn, subject, problem))
}
