//! Finds the cause of each difference between a manifest and the live object.
//!
//! The main witness is `managedFields`. A field that the applier's entry lists has been sent, and
//! was lost afterwards without anybody's write. One that another entry lists is that manager's doing.

use super::manifest::{applier, recorded_manifest};
use super::spelling::{has_same_meaning, is_same_quantity};
use super::tracking::is_tracking_mark;
use super::{Cause, DryRun, Explanation, Resource};
use crate::json::{Json, Path, Step};
use crate::rules::managed_fields::{self, Entry};
use crate::rules::{Subject, field_fight};
use crate::schema::{Change, Difference, Gvk, Shape, builtin, differences};

pub(super) const DEFAULT_HINT: &str = "Write the default into Git, or annotate the Application with \
                                       argocd.argoproj.io/compare-options=ServerSideDiff=true.";

pub(super) fn explain<'a>(resource: &Resource<'a>, subject: &Subject<'_>, manifest: &'a Json<'a>) -> Vec<Explanation> {
    let (would_store, mut explanations) = match resource.dry_run {
        DryRun::WouldStore(object) => (Some(object), Vec::new()),
        DryRun::Refused(status) => (None, vec![refused(status)]),
        DryRun::NotTried => (None, Vec::new()),
    };
    let Some(object) = resource.live.or(would_store) else { return explanations };
    let in_dry_run = would_store.map(|object| differences(resource.schema, manifest, object));
    let inquiry = Inquiry {
        resource,
        subject,
        object,
        applier: applier(object),
        recorded: resource.live.and_then(recorded_manifest),
        in_dry_run,
    };
    explanations.extend(inquiry.left_behind(manifest));
    for difference in differences(resource.schema, manifest, object) {
        let explanation = match difference.change {
            _ if inquiry.is_ignored(&difference) => None,
            Change::Missing => inquiry.missing(&difference),
            Change::Changed => inquiry.changed(&difference),
            Change::Reordered | Change::AddedItem => inquiry.rearranged(&difference),
            Change::AddedField => inquiry.added_field(&difference),
        };
        // Argo CD's settings can ignore more than we see. A lost field is worth telling all the same.
        if let Some(explanation) = explanation
            && (matches!(explanation.cause, Cause::ClearedField | Cause::OldVersion | Cause::NotApplied)
                || !resource.is_synced())
        {
            explanations.push(explanation);
        }
    }
    explanations
}

fn refused(status: u16) -> Explanation {
    let message = format!("the API server refuses to apply it, with status {status}.");
    let hint = "For its reason, run: kubectl apply --server-side --force-conflicts --dry-run=server";
    Explanation::new(Cause::NotApplied, &Path::default(), message, hint)
}

/// An entry's manager and time, as `"manager" at TIME`.
pub(super) fn signature(entry: Entry<'_>) -> String {
    let at = if entry.time().is_empty() { "" } else { " at " };
    format!("\"{}\"{at}{}", entry.manager(), entry.time())
}

impl Resource<'_> {
    /// Whether Argo CD decodes it into Kubernetes' own types, which drops empty values and respells quantities.
    fn is_typed(&self) -> bool {
        builtin::is_group(self.gvk.group) && !(self.gvk.is_crd() && self.is_out_of_sync())
    }

    fn is_applied_server_side(&self) -> bool {
        self.listings.first().is_some_and(|listing| listing.application.applies_server_side())
            || self.live.and_then(applier).is_some_and(Entry::is_apply)
    }

    /// Whether Argo CD predicts a server-side apply by itself, and so without the CRD's defaults.
    pub(super) fn compares_without_defaults(&self) -> bool {
        let is_argo_cds = match self.listings.first() {
            Some(listing) => !listing.application.diffs_server_side(),
            None => self.live.and_then(applier).is_some_and(|entry| entry.manager().starts_with("argocd")),
        };
        is_argo_cds && self.is_applied_server_side() && !builtin::is_group(self.gvk.group)
    }
}

struct Inquiry<'a> {
    resource: &'a Resource<'a>,
    subject: &'a Subject<'a>,
    /// The live object, or the result of the dry run if there is none.
    object: &'a Json<'a>,
    applier: Option<Entry<'a>>,
    /// The manifest in the object's annotation, which may be older than the one that we compare.
    recorded: Option<Json<'a>>,
    in_dry_run: Option<Vec<Difference<'a>>>,
}

impl<'a> Inquiry<'a> {
    fn is_ignored(&self, difference: &Difference<'_>) -> bool {
        let Some(listing) = self.resource.listings.first() else { return false };
        let is_told_as_shared = self.resource.listings.len() > 1 && is_tracking_mark(&difference.path);
        is_told_as_shared
            || listing.ignores(&difference.path.pointer(), self.other_owner(difference).map(Entry::manager))
    }

    /// Whether a dry run ends with the same difference. `None` if there was no dry run.
    fn is_in_dry_run(&self, difference: &Difference<'_>) -> Option<bool> {
        Some(self.in_dry_run.as_ref()?.iter().any(|it| it.change == difference.change && it.path == difference.path))
    }

    fn others(&self) -> impl Iterator<Item = Entry<'a>> {
        let applier = self.applier.map(Entry::manager);
        managed_fields::entries(self.object).filter(move |entry| Some(entry.manager()) != applier)
    }

    fn other_owner(&self, difference: &Difference<'_>) -> Option<Entry<'a>> {
        self.others().filter(|entry| entry.owns(&difference.place, self.object)).max_by_key(|entry| entry.time())
    }

    /// The other manager that most likely removed a field. A write that only removes fields leaves no
    /// entry, so this is a guess.
    fn likeliest_remover(&self) -> Option<Entry<'a>> {
        self.others().filter(|entry| entry.subresource().is_empty()).max_by_key(|entry| entry.time())
    }

    fn missing(&self, difference: &Difference<'_>) -> Option<Explanation> {
        let path = &difference.path;
        let is_cleared_in_dry_run = self.is_in_dry_run(difference);
        let was_applied = self.recorded.as_ref().map(|manifest| manifest.at(path).is_some());
        let is_listed = self.applier.is_some_and(|entry| entry.owns(&difference.place, self.object));
        if is_cleared_in_dry_run == Some(false) && was_applied == Some(false) {
            return Some(not_applied(path));
        }
        let remover = self.likeliest_remover();
        let last_writer =
            remover.map(|entry| format!(" The last other writer is {}.", signature(entry))).unwrap_or_default();
        // With no annotation, a field that is new in the manifest looks like one that somebody has removed.
        let has_written_since =
            remover.is_some_and(|entry| self.applier.is_none_or(|applier| entry.time() >= applier.time()));
        if is_cleared_in_dry_run == Some(false) && was_applied.is_none() && !is_listed && !has_written_since {
            return Some(
                self.lost_between_versions(path, false).unwrap_or_else(|| never_applied_or_removed(path, &last_writer)),
            );
        }
        if difference.declared.is_empty() && !self.resource.is_typed() {
            let message = format!("{path} is in the manifest, but has vanished.{last_writer}");
            return Some(Explanation::new(
                Cause::EmptyValue,
                path,
                message,
                field_fight::remedy_for_empty(self.subject, path),
            ));
        }
        if difference.declared.is_empty() && is_cleared_in_dry_run != Some(false) {
            return None;
        }

        Some(if let Some(explanation) = self.lost_between_versions(path, is_listed) {
            explanation
        } else if self.is_swallowed_by_merge(difference) {
            let message =
                format!("{path} is in the manifest, but a client-side apply has merged it with another item.");
            Explanation::new(
                Cause::ClearedField,
                path,
                message,
                "Apply it server-side: in Argo CD, ServerSideApply=true.",
            )
        } else if is_cleared_in_dry_run.unwrap_or(is_listed) {
            let hint = "Its feature gate is off, another field rules it out, or a mutating webhook removes it. Change \
                        that, or take it out of Git.";
            Explanation::new(
                Cause::ClearedField,
                path,
                format!("{path} is in the manifest, but is cleared on the way in."),
                hint,
            )
        } else if self.other_owner(difference).is_some() {
            return self.blame(difference, "was removed");
        } else if remover.is_some() {
            let message = format!("{path} is in the manifest, but has been removed.{last_writer}");
            Explanation::new(Cause::OtherManager, path, message, field_fight::remedy(self.subject, path))
        } else if was_applied.is_none() && is_cleared_in_dry_run.is_some() {
            not_applied(path)
        } else {
            unexplained(path, "is in the manifest, but not in the object")
        })
    }

    /// The fields that were applied last time and are still stored, but have left the manifest since.
    fn left_behind(&self, manifest: &Json<'_>) -> Vec<Explanation> {
        // A Secret's manifest has been brought into another form, and Argo CD adds its own marks to `metadata`.
        let Some(recorded) = self.recorded.as_ref() else { return Vec::new() };
        let mut gone = differences(self.resource.schema, recorded, manifest);
        gone.retain(|it| it.change == Change::Missing && !it.path.is_under("metadata") && !it.declared.is_empty());
        gone.retain(|it| self.object.at(&it.path).is_some() && !self.resource.gvk.is("", "Secret"));
        let explain = |it: &Difference<'_>| {
            let message = format!("{} has left the manifest since it was applied, and is still stored.", it.path);
            Explanation::new(Cause::NotApplied, &it.path, message, "Apply it, or sync.")
        };
        gone.iter().map(explain).collect()
    }

    /// Whether the list has another item with the first key of the missing one, such as its port number.
    fn is_swallowed_by_merge(&self, Difference { path, place, declared, .. }: &Difference<'_>) -> bool {
        let key = self.resource.schema.at(path.parent()).and_then(|list| list.list_keys.first());
        let (Some(Step::Index(_)), Some(key), Some(list)) = (path.last(), key, self.object.at(place.parent())) else {
            return false;
        };
        self.resource.is_typed() && list.items().iter().any(|item| item[key] == declared[key])
    }

    fn lost_between_versions(&self, path: &Path<'_>, was_sent: bool) -> Option<Explanation> {
        let crd = self.resource.crd.filter(|crd| !crd.converts)?;
        let storage = crd.api_version(crd.storage());
        if crd.storage().schema.at(path).is_none() {
            let message = format!("{path} is not in the storage version {} and is dropped.", crd.storage().name);
            return Some(Explanation::new(
                Cause::OldVersion,
                path,
                message,
                format!("Write the object for {storage}."),
            ));
        }
        let lacking: Vec<_> =
            crd.served().filter(|it| it.schema.at(path).is_none()).map(|it| it.name.as_str()).collect();
        let eraser = self.others().find(|entry| lacking.contains(&Gvk::of(entry.0).version));
        let message = match (eraser, lacking.first()) {
            (Some(entry), _) => {
                format!("{path} was erased by {}, which writes through {}.", signature(entry), Gvk::of(entry.0).version)
            }
            // Such a write may also empty `managedFields`.
            (None, Some(version)) if was_sent || self.applier.is_none() && self.resource.live.is_some() => {
                format!("{path} was applied, and is gone as it would be after any write through {version}.")
            }
            _ => return None,
        };
        let hint = format!("Have that writer use {storage}, or run prunesafe's webhook, which restores the field.");
        Some(Explanation::new(Cause::OldVersion, path, message, hint))
    }

    fn changed(&self, difference: &Difference<'_>) -> Option<Explanation> {
        let Difference { path, declared, found, .. } = difference;
        let owner = self.other_owner(difference);
        if self.resource.is_typed() {
            let is_quantity = self.resource.schema.at(path).is_some_and(|field| field.shape == Shape::Any);
            // An empty value may ask for the default or mean itself, as in `replicas: 0`. A dry run tells
            // which. Without one, a number that somebody has changed meant itself.
            let asks_for_default = declared.is_empty()
                && self.is_in_dry_run(difference).unwrap_or(declared.as_str().is_some() || owner.is_none());
            if is_quantity && is_same_quantity(declared, found) || asks_for_default && !self.resource.is_out_of_sync() {
                return None;
            }
            // Argo CD foresees a plain default, but not a value that is allotted, such as a clusterIP.
            if asks_for_default && owner.is_none() {
                let message = format!("{path} is empty in the manifest, and the API server fills it in.");
                return Some(Explanation::new(Cause::EmptyValue, path, message, "Take it out of Git."));
            }
        }
        // Kubernetes respells only quantities, so in its own kinds another writer has really changed the value.
        let may_be_respelt =
            if owner.is_some() { !self.resource.is_typed() } else { self.is_in_dry_run(difference) != Some(false) };
        if may_be_respelt && has_same_meaning(declared, found) {
            let by = owner.map(|entry| format!(", by {}", signature(entry))).unwrap_or_default();
            let message = format!("{path} is stored in another spelling than the manifest's{by}.");
            let hint = format!(
                "Spell it in Git as kubectl get shows it. Or {}",
                field_fight::how_to_ignore(self.subject, path)
            );
            return Some(Explanation::new(Cause::NormalisedValue, path, message, hint));
        }
        Some(
            self.blame(difference, "was changed")
                .unwrap_or_else(|| unexplained(path, "has another value than in the manifest")),
        )
    }

    fn rearranged(&self, difference: &Difference<'_>) -> Option<Explanation> {
        let resource = self.resource;
        let has_keys = resource.schema.at(&difference.path).is_some_and(|list| !list.list_keys.is_empty());
        if has_keys && (resource.is_typed() || resource.is_applied_server_side()) {
            return None;
        }
        let deed = if difference.change == Change::AddedItem { "was added to" } else { "was reordered" };
        // The API server adds items too, such as a Pod's tolerations.
        if self.other_owner(difference).is_none()
            && self.is_in_dry_run(difference) != Some(false)
            && !resource.is_out_of_sync()
        {
            return None;
        }
        Some(self.blame(difference, deed).unwrap_or_else(|| unexplained(&difference.path, deed)))
    }

    fn added_field(&self, difference: &Difference<'_>) -> Option<Explanation> {
        let Difference { path, found, .. } = difference;
        if !self.resource.compares_without_defaults() {
            return None;
        }
        if !self.resource.schema.at(path).is_some_and(|field| field.defaults_to(found)) {
            return self.blame(difference, "was added");
        }
        let message = format!(
            "{path} is not in the manifest and gets the CRD's default, inside a list that is applied as a whole. So Argo CD \
             sees a difference after every server-side apply."
        );
        Some(Explanation::new(Cause::DefaultInList, path, message, DEFAULT_HINT))
    }

    /// Puts a difference down to the way in, to another manager, or to a manifest that has changed.
    fn blame(&self, difference: &Difference<'_>, deed: &str) -> Option<Explanation> {
        let path = &difference.path;
        let is_in_dry_run = self.is_in_dry_run(difference);
        match self.other_owner(difference) {
            Some(owner) => {
                let message = format!("{path} {deed} by {}.", signature(owner));
                Some(Explanation::new(Cause::OtherManager, path, message, field_fight::remedy(self.subject, path)))
            }
            None if is_in_dry_run? => {
                let message = format!("{path} {deed} on the way in, by a mutating webhook or by the API server.");
                let hint =
                    format!("Write it in Git as it is stored. Or {}", field_fight::how_to_ignore(self.subject, path));
                Some(Explanation::new(Cause::ChangedOnAdmission, path, message, hint))
            }
            None => Some(not_applied(path)),
        }
    }
}

fn not_applied(path: &Path<'_>) -> Explanation {
    let message = format!("{path} differs, and a dry run shows that applying this manifest would mend that.");
    Explanation::new(Cause::NotApplied, path, message, "Apply it, or sync.")
}

fn never_applied_or_removed(path: &Path<'_>, last_writer: &str) -> Explanation {
    let message =
        format!("{path} is not stored. Either it has not been applied yet, or somebody has removed it.{last_writer}");
    Explanation::new(
        Cause::NotApplied,
        path,
        message,
        "Apply it, or sync. If it goes again, an operator removes it: upgrade that, or take the field out of Git.",
    )
}

fn unexplained(path: &Path<'_>, state: &str) -> Explanation {
    let message = format!("{path} {state}. That is not explained: no other writer is on record.");
    let hint = "A write that only removes a field leaves no record, and neither does a mutating webhook. prunesafe why -f \
                tries a dry run, and prunesafe's webhook names the writer the next time.";
    Explanation::new(Cause::Unexplained, path, message, hint)
}
