//! Tries a manifest in the way in which its real deployer would apply it. Nothing is changed.

use kube::api::Patch;
use serde_json::{Value, json};

use super::refusal;
use super::words::has;
use crate::cluster::api::{Api, Error, Object};
use crate::compare::{Drift, client_side_patch};
use crate::engine::Subject;
use crate::gitops::{Deployer, LAST_APPLIED, argo_cd, flux};
use crate::json::{Json, drop_nulls};
use crate::schema::{builtin, pruned};

/// How the API server says that a value does not fit its Go type.
const UNDECODABLE: &str = "failed to convert|illegal base64 data";

pub enum DryRun {
    /// What the API server would store, as JSON text.
    Stored(String),
    /// The API server's error message, which may quote a value.
    Refused(String),
    /// The user may only read, or the kind is not served.
    Impossible,
}

/// Applies the manifest in a dry run. `previous` is the manifest that was applied last, if that is known.
pub async fn attempt(
    api: &Api,
    object: &Object<'_>,
    drift: &Drift<'_>,
    subject: &Subject<'_>,
    previous: &Json<'_>,
) -> Result<DryRun, Error> {
    let Some((manager, patch)) = request(drift, subject.deployer(), previous) else { return Ok(DryRun::Impossible) };
    match api.dry_run(object, manager, &patch).await {
        Ok(stored) => Ok(DryRun::Stored(stored)),
        // A webhook that is down and a manifest that does not fit its schema come as status 500 too.
        Err(Error::Status { code: 500, message })
            if !refusal::is_known(subject, &message) && !has(UNDECODABLE, &message) =>
        {
            Err(Error::Status { code: 500, message })
        }
        Err(error @ Error::Status { code: 401 | 408 | 429 | 501.., .. }) => Err(error),
        // The refusal does not count if the manifest has a placeholder, which is not a valid value. Nor does it count
        // if the user lacks a right, since the deployer may have that right.
        Err(Error::Status { code: 400 | 403 | 404 | 413 | 422 | 500, message })
            if !drift.has_placeholder
                && !has(r#"User ".*" cannot|attempting to grant RBAC|does not support dry run"#, &message) =>
        {
            Ok(DryRun::Refused(message))
        }
        Err(Error::Status { .. }) => Ok(DryRun::Impossible),
        Err(error) => Err(error),
    }
}

/// The field manager and the patch for the dry run. Only the manager that has set a field can remove it by leaving it
/// out, so a dry run under another manager would give other results.
fn request<'a>(drift: &Drift<'a>, deployer: Deployer, previous: &Json<'_>) -> Option<(&'a str, Patch<Value>)> {
    // The API server would refuse an unknown field, a null or a stale resourceVersion. Those are reported elsewhere.
    let mut body = pruned(drift.schema, drift.manifest).ok()?.to_value()?;
    let set_by_server = json!({"resourceVersion": null, "uid": null, "managedFields": null, "namespace": null});
    json_patch::merge(&mut body, &json!({"metadata": set_by_server}));
    drop_nulls(&mut body);
    let is_server_side = drift.is_server_side() || deployer == Deployer::Kustomization;
    match drift.applier {
        Some(applier) if drift.exists && !is_server_side => {
            let text = body.to_string();
            let sides = [previous, &Json::parse(&text).ok()?, drift.object];
            let mut patch = client_side_patch(drift.schema, builtin::is_group(drift.gvk.group), sides);
            patch.get_mut("metadata")?.as_object_mut()?.retain(|key, _| matches!(&**key, "labels" | "annotations"));
            if drift.recorded.is_some() {
                let annotations =
                    patch.get_mut("metadata")?.as_object_mut()?.entry("annotations").or_insert(Value::Null);
                json_patch::merge(annotations, &json!({LAST_APPLIED: text}));
            }
            Some((applier.manager(), Patch::Merge(patch)))
        }
        Some(applier) if applier.is_apply() => Some((applier.manager(), Patch::Apply(body))),
        _ if deployer == Deployer::ArgoCd => Some((argo_cd::MANAGER, Patch::Apply(body))),
        _ if deployer == Deployer::Kustomization => Some((flux::KUSTOMIZE_MANAGER, Patch::Apply(body))),
        _ => Some(("prunesafe-why", Patch::Apply(body))),
    }
}
