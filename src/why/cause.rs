//! The causes that `why` tells apart.

pub const RULE: &str = "out-of-sync";

pub const SUSPENDED: &str = "suspended";
pub const MISCONFIGURED: &str = "misconfigured";
pub const SOURCE_NOT_READY: &str = "source-not-ready";
pub const CANNOT_RENDER: &str = "cannot-render";
pub const MISSING_CRD: &str = "missing-crd";
pub const MISSING_NAMESPACE: &str = "missing-namespace";
pub const MISSING_OBJECT: &str = "missing-object";
pub const TOO_LARGE: &str = "too-large";
pub const IMMUTABLE_FIELD: &str = "immutable-field";
pub const LEFTOVER_FIELD: &str = "leftover-field";
pub const INVALID_VALUE: &str = "invalid-value";
pub const DENIED: &str = "denied";
pub const WEBHOOK_DOWN: &str = "webhook-down";
pub const QUOTA: &str = "quota";
pub const FORBIDDEN: &str = "forbidden";
pub const CONFLICT: &str = "conflict";
pub const FAILED: &str = "failed";
pub const HOOK_FAILED: &str = "hook-failed";
pub const STUCK_DELETING: &str = "stuck-deleting";
pub const WAITING: &str = "waiting";
pub const UNKNOWN_FIELD: &str = "unknown-field";
pub const OLD_VERSION: &str = "old-version";
pub const CLEARED_FIELD: &str = "cleared-field";
pub const UNSTABLE_RENDER: &str = "unstable-render";
pub const DEFAULT_IN_LIST: &str = "default-in-list";
pub const CHANGED_ON_ADMISSION: &str = "changed-on-admission";
pub const SHARED_OBJECT: &str = "shared-object";
pub const DELETED: &str = "deleted";
pub const NOT_IN_GIT: &str = "not-in-git";
pub const NOT_APPLIED: &str = "not-applied";
pub const UNEXPLAINED: &str = "unexplained";

/// Each with the sentence that leads its answer, in the order in which they are told: first what stops a sync, then what
/// comes back after each.
pub const ALL: &[(&str, &str)] = &[
    (SUSPENDED, "The deployer has been told to wait."),
    (MISCONFIGURED, "The deployer's own settings rule this out."),
    (SOURCE_NOT_READY, "The deployer cannot fetch its source."),
    (CANNOT_RENDER, "The deployer cannot make manifests of its source."),
    (MISSING_CRD, "The cluster does not have the kind."),
    (MISSING_NAMESPACE, "The namespace does not exist."),
    (MISSING_OBJECT, "The manifest names an object that does not exist."),
    (TOO_LARGE, "The object is too large to be applied in this way."),
    (IMMUTABLE_FIELD, "The manifest changes a field that cannot be changed."),
    (LEFTOVER_FIELD, "A field that is left in the stored object rules the new manifest out."),
    (INVALID_VALUE, "The API server finds the manifest invalid."),
    (DENIED, "An admission policy denies the write."),
    (WEBHOOK_DOWN, "A webhook does not answer."),
    (QUOTA, "A quota or a limit of the namespace forbids it."),
    (FORBIDDEN, "The deployer lacks a right."),
    (CONFLICT, "The write conflicts with what is stored."),
    (FAILED, "The sync has failed."),
    (HOOK_FAILED, "A hook has failed."),
    (STUCK_DELETING, "A deletion does not end."),
    (UNKNOWN_FIELD, "The schema lacks a field of the manifest."),
    (OLD_VERSION, "An old API version loses a field, or is no longer served."),
    (WAITING, "The sync waits for something."),
    (CLEARED_FIELD, "A field is cleared on the way in."),
    (SHARED_OBJECT, "The object is deployed twice."),
    ("other-manager", "Another writer changes what the manifest declares."),
    (UNSTABLE_RENDER, "The same source gives other manifests each time."),
    (DEFAULT_IN_LIST, "The API server fills in defaults inside a list, which Argo CD does not foresee."),
    (CHANGED_ON_ADMISSION, "A value is changed on the way in."),
    ("empty-value", "An empty value is not stored as it is written."),
    ("normalised-value", "A value is stored in another spelling."),
    ("copied-label", "An operator has copied the Application's tracking label."),
    (DELETED, "The object has been deleted since it was applied."),
    (NOT_IN_GIT, "The object has left Git, and is still there."),
    (NOT_APPLIED, "The manifest has not been applied."),
    (UNEXPLAINED, "There is a difference, and no evidence of its cause."),
];

/// Whether nothing more is applied while this cause lasts.
pub fn stops_a_sync(cause: &str) -> bool {
    ALL.iter().map(|(known, _)| *known).take_while(|known| *known != CLEARED_FIELD).any(|known| known == cause)
}

/// Whether the API server has refused the write.
pub fn is_refusal(cause: &str) -> bool {
    stops_a_sync(cause) && cause != STUCK_DELETING
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_manual_has_each_cause_in_this_order() {
        let manual = std::fs::read_to_string("docs/why.md").unwrap();
        let causes = manual.split_once("## Causes").unwrap().1.split("\n## ").next().unwrap();
        let rows = causes.lines().filter_map(|row| Some(row.strip_prefix("| `")?.split_once('`')?.0));
        let documented: Vec<_> = rows.filter(|cause| *cause != "cause").collect();
        assert_eq!(documented, super::ALL.iter().map(|(cause, _)| *cause).collect::<Vec<_>>());
    }
}
