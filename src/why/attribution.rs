//! Finds the cause of each difference between a manifest and the live object.
//!
//! The main witness is `managedFields`. A field that the applier's entry lists has been sent, and
//! was lost afterwards without anybody's write. One that another entry lists is that manager's doing.

use super::placeholder::may_be_nothing;
use super::tracking::is_tracking_mark;
use super::{Cause, DryRun, Explanation, Resource};
use crate::compare::spelling::{has_same_meaning, is_same_quantity};
use crate::compare::{Change, Difference, differences};
use crate::engine::Subject;
use crate::json::{Json, Path};
use crate::object::managed_fields::{self, Entry};
use crate::object::{applied, argo_cd};
use crate::rules::field_fight;
use crate::schema::{Shape, builtin};

pub(super) const DEFAULT_HINT: &str = "Write the default into Git, or annotate the Application with \
                                       argocd.argoproj.io/compare-options=ServerSideDiff=true.";

/// Explains each difference between the manifest and the object.
pub(super) fn explain<'a>(resource: &Resource<'a>, subject: &Subject<'_>, manifest: &'a Json<'a>) -> Vec<Explanation> {
    let (would_store, mut explanations) = match resource.dry_run {
        DryRun::WouldStore(object) => (Some(object), Vec::new()),
        DryRun::Refused(status) => (None, vec![refused(status)]),
        DryRun::NotTried => (None, Vec::new()),
    };
    let Some(object) = resource.live.or(would_store) else { return explanations };
    let in_dry_run = would_store.map(|object| differences(resource.schema, manifest, object));
    let comparison = Comparison {
        resource,
        subject,
        object,
        applier: applied::applier(object, resource.deployers),
        recorded: resource.live.and_then(|live| applied::recorded_manifest(live, resource.gvk, resource.deployers)),
        in_dry_run,
    };
    explanations.extend(comparison.left_behind(manifest));
    for difference in differences(resource.schema, manifest, object) {
        let explanation = match difference.change {
            _ if comparison.is_ignored(&difference) => None,
            Change::Missing if resource.has_placeholder && may_be_nothing(difference.declared.text()) => None,
            Change::Missing => comparison.missing(&difference),
            Change::Changed => comparison.changed(&difference),
            Change::Reordered | Change::AddedItem => comparison.rearranged(&difference),
            Change::AddedField => comparison.added_field(&difference),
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
pub(super) fn manager_and_time(entry: Entry<'_>) -> String {
    let at = if entry.time().is_empty() { "" } else { " at " };
    format!("\"{}\"{at}{}", entry.manager(), entry.time())
}

impl Resource<'_> {
    /// Whether Argo CD decodes it into Kubernetes' own types, which drops empty values and respells quantities.
    pub(super) fn is_typed(&self) -> bool {
        builtin::is_group(self.gvk.group) && !(self.gvk.is_crd() && self.is_out_of_sync())
    }

    fn is_applied_server_side(&self) -> bool {
        self.listings.first().is_some_and(|listing| listing.application.applies_server_side())
            || self.applier().is_some_and(Entry::is_apply)
    }

    /// Whether Argo CD predicts a server-side apply by itself, and so without the CRD's defaults.
    pub(super) fn compares_without_defaults(&self) -> bool {
        let argo_cd_diffs_client_side = match self.listings.first() {
            Some(listing) => !listing.application.diffs_server_side(),
            None => self.applier().is_some_and(|entry| argo_cd::is_manager(entry.manager())),
        };
        argo_cd_diffs_client_side && self.is_applied_server_side() && !builtin::is_group(self.gvk.group)
    }
}

/// The evidence about the differences of one object.
pub(super) struct Comparison<'a> {
    pub resource: &'a Resource<'a>,
    pub subject: &'a Subject<'a>,
    /// The live object, or the result of the dry run if there is none.
    pub object: &'a Json<'a>,
    pub applier: Option<Entry<'a>>,
    /// The manifest in the object's annotation, which may be older than the one that we compare.
    pub recorded: Option<Json<'a>>,
    in_dry_run: Option<Vec<Difference<'a>>>,
}

impl<'a> Comparison<'a> {
    fn is_ignored(&self, difference: &Difference<'_>) -> bool {
        let Some(listing) = self.resource.listings.first() else { return false };
        let is_reported_as_shared_object = self.resource.listings.len() > 1 && is_tracking_mark(&difference.path);
        is_reported_as_shared_object
            || listing.ignores(&difference.path.pointer(), self.other_owner(difference).map(Entry::manager))
    }

    /// Whether a dry run ends with the same difference. `None` if there was no dry run.
    pub(super) fn is_in_dry_run(&self, difference: &Difference<'_>) -> Option<bool> {
        Some(self.in_dry_run.as_ref()?.iter().any(|it| it.change == difference.change && it.path == difference.path))
    }

    pub(super) fn others(&self) -> impl Iterator<Item = Entry<'a>> {
        let applier = self.applier.map(Entry::manager);
        managed_fields::entries(self.object).filter(move |entry| Some(entry.manager()) != applier)
    }

    pub(super) fn other_owner(&self, difference: &Difference<'_>) -> Option<Entry<'a>> {
        self.others().filter(|entry| entry.owns(&difference.place, self.object)).max_by_key(|entry| entry.time())
    }

    /// The fields that were applied last time and are still stored, but have left the manifest since.
    fn left_behind(&self, manifest: &Json<'_>) -> Vec<Explanation> {
        let Some(recorded) = self.recorded.as_ref() else { return Vec::new() };
        // Its `stringData` has become `data`.
        if self.resource.gvk.is("", "Secret") {
            return Vec::new();
        }
        let mut explanations = Vec::new();
        for Difference { change, path, declared, .. } in differences(self.resource.schema, recorded, manifest) {
            // Argo CD adds its marks to `metadata`.
            let has_left = change == Change::Missing && !path.is_under("metadata") && !declared.is_empty();
            if has_left && self.object.at(&path).is_some() {
                let message = format!("{path} has left the manifest since it was applied, and is still stored.");
                explanations.push(Explanation::new(Cause::NotApplied, &path, message, "Apply it, or sync."));
            }
        }
        explanations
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
            if is_quantity && is_same_quantity(declared, found) {
                return None;
            }
            if asks_for_default && !self.resource.is_out_of_sync() {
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
            let by = owner.map(|entry| format!(", by {}", manager_and_time(entry))).unwrap_or_default();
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
        let what_happened = if difference.change == Change::AddedItem { "was added to" } else { "was reordered" };
        // The API server adds items too, such as a Pod's tolerations.
        if self.other_owner(difference).is_none()
            && self.is_in_dry_run(difference) != Some(false)
            && !resource.is_out_of_sync()
        {
            return None;
        }
        Some(self.blame(difference, what_happened).unwrap_or_else(|| unexplained(&difference.path, what_happened)))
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
    fn blame(&self, difference: &Difference<'_>, what_happened: &str) -> Option<Explanation> {
        let path = &difference.path;
        let is_in_dry_run = self.is_in_dry_run(difference);
        match self.other_owner(difference) {
            Some(owner) => {
                let message = format!("{path} {what_happened} by {}.", manager_and_time(owner));
                Some(Explanation::new(Cause::OtherManager, path, message, field_fight::remedy(self.subject, path)))
            }
            None if is_in_dry_run? => {
                let message =
                    format!("{path} {what_happened} on the way in, by a mutating webhook or by the API server.");
                let hint =
                    format!("Write it in Git as it is stored. Or {}", field_fight::how_to_ignore(self.subject, path));
                Some(Explanation::new(Cause::ChangedOnAdmission, path, message, hint))
            }
            None => Some(not_applied(path)),
        }
    }
}

pub(super) fn not_applied(path: &Path<'_>) -> Explanation {
    let message = format!("{path} differs, and a dry run shows that applying this manifest would mend that.");
    Explanation::new(Cause::NotApplied, path, message, "Apply it, or sync.")
}

pub(super) fn unexplained(path: &Path<'_>, state: &str) -> Explanation {
    let message = format!("{path} {state}. That is not explained: no other writer is on record.");
    let hint = "A write that only removes a field leaves no record, and neither does a mutating webhook. prunesafe why -f \
                tries a dry run, and prunesafe's webhook names the writer the next time.";
    Explanation::new(Cause::Unexplained, path, message, hint)
}
