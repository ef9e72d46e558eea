//! Finds out why the live object lacks a field of its manifest.

use super::attribution::{Comparison, manager_and_time, not_applied, unexplained};
use super::{Cause, Explanation};
use crate::compare::Difference;
use crate::json::{Path, Step};
use crate::object::Gvk;
use crate::object::managed_fields::Entry;
use crate::rules::field_fight;
use crate::schema::Crd;

enum Loss<'a> {
    /// It is new in the manifest.
    NotApplied,
    /// With no annotation, a field that is new in the manifest looks like one that somebody has removed.
    NotAppliedOrRemoved,
    /// An empty value has vanished.
    Empty,
    NotInStorageVersion(&'a Crd),
    /// By this manager's write through a version that lacks it.
    ErasedBy(&'a Crd, Entry<'a>),
    /// By a write through this version, whose writer has left no trace.
    ErasedThrough(&'a Crd, &'a str),
    /// A client-side apply has taken the list item for another.
    Merged,
    Cleared,
    /// By the manager that now owns the list around it.
    RemovedBy(Entry<'a>),
    /// Most likely by the last other writer.
    Removed,
    Unexplained,
}

impl<'a> Comparison<'a> {
    /// Explains a missing field. `None` if it is no loss.
    pub(super) fn missing(&self, difference: &Difference<'_>) -> Option<Explanation> {
        let path = &difference.path;
        let last_writer =
            self.likeliest_remover().map(|entry| format!(" The last other writer is {}.", manager_and_time(entry)));
        let last_writer = last_writer.unwrap_or_default();
        let use_storage_version = |crd: &Crd| {
            format!(
                "Have that writer use {}, or run prunesafe's webhook, which restores the field.",
                crd.api_version(crd.storage())
            )
        };
        let (cause, words, hint) = match self.loss(difference)? {
            Loss::NotApplied => return Some(not_applied(path)),
            Loss::Unexplained => return Some(unexplained(path, "is in the manifest, but not in the object")),
            Loss::NotAppliedOrRemoved => (
                Cause::NotApplied,
                format!("is not stored. Either it has not been applied yet, or somebody has removed it.{last_writer}"),
                "Apply it, or sync. If it goes again, an operator removes it: upgrade that, or take the field out of Git.".into(),
            ),
            Loss::Empty => (
                Cause::EmptyValue,
                format!("is in the manifest, but has vanished.{last_writer}"),
                field_fight::remedy_for_empty(self.subject, path),
            ),
            Loss::NotInStorageVersion(crd) => (
                Cause::OldVersion,
                format!("is not in the storage version {} and is dropped.", crd.storage().name),
                format!("Write the object for {}.", crd.api_version(crd.storage())),
            ),
            Loss::ErasedBy(crd, entry) => (
                Cause::OldVersion,
                format!("was erased by {}, which writes through {}.", manager_and_time(entry), Gvk::of(entry.0).version),
                use_storage_version(crd),
            ),
            Loss::ErasedThrough(crd, version) => (
                Cause::OldVersion,
                format!("was applied, and is gone as it would be after any write through {version}."),
                use_storage_version(crd),
            ),
            Loss::Merged => (
                Cause::ClearedField,
                "is in the manifest, but a client-side apply has merged it with another item.".into(),
                "Apply it server-side: in Argo CD, ServerSideApply=true.".into(),
            ),
            Loss::Cleared => (
                Cause::ClearedField,
                "is in the manifest, but is cleared on the way in.".into(),
                "Its feature gate is off, another field rules it out, or a mutating webhook removes it. Change that, or take \
                 it out of Git."
                    .into(),
            ),
            Loss::RemovedBy(entry) => {
                (Cause::OtherManager, format!("was removed by {}.", manager_and_time(entry)), field_fight::remedy(self.subject, path))
            }
            Loss::Removed => (
                Cause::OtherManager,
                format!("is in the manifest, but has been removed.{last_writer}"),
                field_fight::remedy(self.subject, path),
            ),
        };
        Some(Explanation::new(cause, path, format!("{path} {words}"), hint))
    }

    fn loss(&self, difference: &Difference<'_>) -> Option<Loss<'a>> {
        let is_cleared_in_dry_run = self.is_in_dry_run(difference);
        let was_sent = self.applier.is_some_and(|entry| entry.owns(&difference.place, self.object));
        if is_cleared_in_dry_run == Some(false)
            && !was_sent
            && let Some(loss) = self.as_new_field(&difference.path)
        {
            return Some(loss);
        }
        if difference.declared.is_empty() && !self.resource.is_typed() {
            return Some(Loss::Empty);
        }
        // A built-in kind drops most empty values, and Argo CD expects that.
        if difference.declared.is_empty() && is_cleared_in_dry_run != Some(false) {
            return None;
        }
        Some(if let Some(loss) = self.between_versions(&difference.path, was_sent) {
            loss
        } else if self.is_swallowed_by_merge(difference) {
            Loss::Merged
        } else if is_cleared_in_dry_run.unwrap_or(was_sent) {
            Loss::Cleared
        } else if is_cleared_in_dry_run.is_some() && self.is_new_in_manifest(&difference.path) {
            Loss::NotApplied
        } else if let Some(owner) = self.other_owner(difference) {
            Loss::RemovedBy(owner)
        } else if self.likeliest_remover().is_some() {
            Loss::Removed
        } else if is_cleared_in_dry_run.is_some() && self.recorded.is_none() {
            Loss::NotApplied
        } else {
            Loss::Unexplained
        })
    }

    fn is_new_in_manifest(&self, path: &Path<'_>) -> bool {
        self.recorded.as_ref().is_some_and(|manifest| manifest.at(path).is_none())
    }

    /// The loss, if the field may be new in the manifest. An apply would store it, and the applier does not own it.
    fn as_new_field(&self, path: &Path<'_>) -> Option<Loss<'a>> {
        if self.recorded.is_some() {
            return self.is_new_in_manifest(path).then_some(Loss::NotApplied);
        }
        let applied_at = self.applier.map_or("", Entry::time);
        if self.likeliest_remover().is_some_and(|other| other.time() >= applied_at) {
            return None;
        }
        Some(self.between_versions(path, false).unwrap_or(Loss::NotAppliedOrRemoved))
    }

    fn between_versions(&self, path: &Path<'_>, was_sent: bool) -> Option<Loss<'a>> {
        let crd = self.resource.crd.filter(|crd| !crd.converts)?;
        if crd.storage().schema.at(path).is_none() {
            return Some(Loss::NotInStorageVersion(crd));
        }
        let lacking: Vec<_> =
            crd.served().filter(|it| it.schema.at(path).is_none()).map(|it| it.name.as_str()).collect();
        if let Some(eraser) = self.others().find(|entry| lacking.contains(&Gvk::of(entry.0).version)) {
            return Some(Loss::ErasedBy(crd, eraser));
        }
        // Such a write may also empty `managedFields`.
        let has_no_record = self.applier.is_none() && self.resource.live.is_some();
        if was_sent || has_no_record { Some(Loss::ErasedThrough(crd, lacking.first()?)) } else { None }
    }

    /// The other manager that most likely removed a field. A write that only removes fields leaves no
    /// entry, so this is a guess.
    fn likeliest_remover(&self) -> Option<Entry<'a>> {
        self.others().filter(|entry| entry.subresource().is_empty()).max_by_key(|entry| entry.time())
    }

    /// Whether the list has another item with the first key of the missing one, such as its port number.
    fn is_swallowed_by_merge(&self, Difference { path, place, declared, .. }: &Difference<'_>) -> bool {
        let key = self.resource.schema.at(path.parent()).and_then(|list| list.list_keys.first());
        let (Some(Step::Index(_)), Some(key), Some(list)) = (path.last(), key, self.object.at(place.parent())) else {
            return false;
        };
        self.resource.is_typed() && list.items().iter().any(|item| item[key] == declared[key])
    }
}
