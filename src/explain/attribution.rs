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
    let inquiry = Inquiry { resource, subject, object, applier: applier(object), in_dry_run };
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

    /// The other manager that most likely removed a field. A write that only removes fields leaves no entry, so
    /// this is a guess.
    fn likeliest_remover(&self) -> Option<Entry<'a>> {
        let may_remove =
            |entry: &Entry<'_>| entry.subresource().is_empty() || !builtin::is_group(self.resource.gvk.group);
        self.others().filter(may_remove).max_by_key(|entry| (entry.subresource().is_empty(), entry.time()))
    }

    fn missing(&self, difference: &Difference<'_>) -> Option<Explanation> {
        let path = &difference.path;
        let remover = self.likeliest_remover().map(|entry| format!(" The last other writer is {}.", signature(entry)));
        if difference.declared.is_empty() {
            let message = format!("{path} is in the manifest, but has vanished.{}", remover.unwrap_or_default());
            let hint = field_fight::remedy_for_empty(self.subject, path);
            return (!self.resource.is_typed()).then(|| Explanation::new(Cause::EmptyValue, path, message, hint));
        }
        let was_sent = self.applier.is_some_and(|entry| entry.owns(&difference.place, self.object));
        Some(if let Some(explanation) = self.lost_between_versions(path, was_sent) {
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
        } else if self.is_in_dry_run(difference).unwrap_or(was_sent) {
            let hint = "Its feature gate is off, another field rules it out, or a mutating webhook removes it. Change \
                        that, or take it out of Git.";
            Explanation::new(
                Cause::ClearedField,
                path,
                format!("{path} is in the manifest, but is cleared on the way in."),
                hint,
            )
        } else if recorded_manifest(self.object).is_some_and(|applied| applied.at(path).is_none()) {
            not_applied(path)
        } else if self.other_owner(difference).is_some() {
            return self.blame(difference, "was removed");
        } else if let Some(remover) = remover {
            let message = format!("{path} is in the manifest, but has been removed.{remover}");
            Explanation::new(Cause::OtherManager, path, message, field_fight::remedy(self.subject, path))
        } else {
            unexplained(path, "is in the manifest, but not in the object")
        })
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
            // An empty value asks for the default, except for a number such as `replicas: 0` that somebody has changed.
            let asks_for_default = declared.is_empty() && (declared.as_str().is_some() || owner.is_none());
            if is_quantity && is_same_quantity(declared, found) || asks_for_default && !self.resource.is_out_of_sync() {
                return None;
            }
            // Argo CD foresees a plain default, but not a value that is allotted, such as a clusterIP.
            if asks_for_default && owner.is_none() {
                let message = format!("{path} is empty in the manifest, and the API server fills it in.");
                return Some(Explanation::new(Cause::EmptyValue, path, message, "Take it out of Git."));
            }
        }
        if has_same_meaning(declared, found) && (owner.is_some() || self.is_in_dry_run(difference) != Some(false)) {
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
        if self.other_owner(difference).is_none() && self.in_dry_run.is_none() {
            return resource.is_out_of_sync().then(|| unexplained(&difference.path, deed));
        }
        self.blame(difference, deed)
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

fn unexplained(path: &Path<'_>, state: &str) -> Explanation {
    let message = format!("{path} {state}. That is not explained: no other writer is on record.");
    let hint = "A write that only removes a field leaves no record, and neither does a mutating webhook. prunesafe why -f \
                tries a dry run, and prunesafe's webhook names the writer the next time.";
    Explanation::new(Cause::Unexplained, path, message, hint)
}
