//! Refusals that are caused by leftovers from the object's earlier state. No apply removes those leftovers.

use serde_json::{Value, json};

use super::Refusal;
use super::field_errors::FieldError;
use crate::engine::{Cause, Diagnosis, Remedy};
use crate::json::{Json, Path, Step};
use crate::why::whole_object::held_by_finalizers;
use crate::why::words::{find, has};

pub fn explain(refusal: &Refusal<'_>, error: &FieldError<'_>) -> Option<Diagnosis> {
    [being_deleted, stored_version, rival_item, ruled_out_field].into_iter().find_map(|read| read(refusal, error))
}

/// An earlier object of the same name is still being deleted, as happens to a hook with a finalizer.
fn being_deleted(refusal: &Refusal<'_>, error: &FieldError<'_>) -> Option<Diagnosis> {
    let message = "it has been deleted, and cannot be applied again while a finalizer holds it.";
    error.detail.contains("if the object is being deleted").then(|| held_by_finalizers(refusal.subject, message.into()))
}

/// A version that the new CRD lacks, and that objects may still be stored in.
fn stored_version(refusal: &Refusal<'_>, error: &FieldError<'_>) -> Option<Diagnosis> {
    let path = Path::of(&["status", "storedVersions"]);
    let message = "the manifest drops a version in which objects may still be stored.";
    let remedy = "Migrate first. Install a CRD that has both versions and stores the new version. Write each object once. Then remove the old version from status.storedVersions. Do not replace the CRD: that deletes all of its objects.";
    (refusal.subject.gvk.is_crd() && error.path.starts_with(&path))
        .then(|| refusal.problem_at(&path, Cause::OldVersion, message.into(), Remedy::new(remedy)))
}

/// Another writer's list item, which clashes with the item that the manifest adds beside it.
fn rival_item(refusal: &Refusal<'_>, FieldError { path, kind, .. }: &FieldError<'_>) -> Option<Diagnosis> {
    let drift = refusal.drift.filter(|drift| drift.exists && *kind == "Duplicate value")?;
    let [list @ .., Step::Index(_), Step::Key(key)] = &path[..] else { return None };
    let list = Path::from(list);
    let is_duplicated = |item: &Json<'_>| refusal.words.contains(&format!("Duplicate value: {}", item[key]));
    let declared = drift.manifest.at(&list).map(Json::items).unwrap_or_default();
    if declared.iter().filter(|item| is_duplicated(item)).count() > 1 {
        return None;
    }
    let item = list.index(drift.object.at(&list)?.items().iter().position(is_duplicated)?);
    let writer = drift.others().find(|entry| entry.owns(&item, drift.object))?;
    let message = format!(
        "{writer} has written {item}. An apply does not remove that item. The apply adds the manifest's item, which has the same {key}."
    );
    let remedy = Remedy::new("Change that item back by hand, or remove it.").with_kubectl("edit", refusal.subject, &[]);
    Some(refusal.problem_at(&list, Cause::LeftoverField, message, remedy))
}

/// A stored field that conflicts with another field. An apply does not remove it, because the deployer has never set it.
fn ruled_out_field(refusal: &Refusal<'_>, FieldError { path, detail, .. }: &FieldError<'_>) -> Option<Diagnosis> {
    let drift = refusal.drift.filter(|drift| drift.exists)?;
    if !has(
        "may not be (specified|used|set)|may not specify more than 1|only allowed for|may not have more than one",
        detail,
    ) {
        return None;
    }
    let parent = Path::from(path.parent());
    let rival = find(r"when `(\w+)` is not empty", detail).map(|[key]| parent.key(key));
    // If a probe has two handlers, or a volume has two sources, the error names the later of the two fields. That may
    // be the manifest's new field, and not the leftover.
    let mut siblings = drift.object.at(&parent)?.members().iter().filter(|it| it.value.is_object());
    let other_choice = siblings.next().filter(|_| detail.contains("more than")).map(|it| parent.key(&it.key));
    let path =
        [Some(path.clone()), rival, other_choice].into_iter().flatten().find(|it| drift.object.at(it).is_some())?;
    let is_the_manifests = match drift.manifest {
        manifest if drift.is_manifest_given => manifest.at(&path).is_some(),
        _ => {
            drift.others().all(|it| !it.owns(&path, drift.object))
                && drift.applier.is_some_and(|it| it.is_apply() && it.owns(&path, drift.object))
        }
    };
    if is_the_manifests {
        return None;
    }
    let message = format!(
        "{path} is still in the stored object, and an apply does not remove it. The field conflicts with the manifest."
    );
    let remedy = match new_type(detail).filter(|_| parent.iter().all(|step| matches!(step, Step::Key(_)))) {
        // Without the new type in the same write, the API server would fill the field in again.
        Some(new_type) => {
            let change = json!({"type": new_type, path.last_key(): null});
            let patch = parent.iter().rev().fold(change, |inner, step| nested(*step, inner)).to_string();
            Remedy::new("Run the patch below once. It removes the field from the stored object, and sets the type that the manifest asks for. The next apply then passes.")
                .with_kubectl("patch", refusal.subject, &["--type=merge", "-p", &patch])
        }
        None => Remedy::new("Edit the stored object by hand: remove the field, and add the manifest's new field.")
            .with_kubectl("edit", refusal.subject, &[]),
    };
    Some(refusal.problem_at(&path, Cause::LeftoverField, message, remedy))
}

/// The `type` that the manifest asks for, if the error tells.
fn new_type(detail: &str) -> Option<&str> {
    let by_name = find(r"strategy `type` is '(\w+)'", detail).map(|[name]| name);
    by_name.or_else(|| detail.contains("only allowed for updateStrategy").then_some("OnDelete"))
}

fn nested(step: Step<'_>, inner: Value) -> Value {
    if let Step::Key(key) = step { json!({key: inner}) } else { inner }
}
