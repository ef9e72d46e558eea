//! Compares a manifest with its object in a cluster: the differences that count, and the evidence of their causes.
//!
//! The main evidence is `managedFields`. If the applier's entry lists a missing field, the field was sent and then
//! lost, and no writer removed it. If another manager's entry lists a field, that manager has set it.

use super::differences::is_compared;
use super::spelling::is_same_quantity;
use super::{Change, Difference, differences};
use crate::gitops::placeholder::may_be_nothing;
use crate::gitops::{IgnoredFields, Listing, argo_cd};
use crate::json::{Json, Path, Step};
use crate::manifest::is_directive;
use crate::object::Gvk;
use crate::object::managed_fields::{self, Entry};
use crate::schema::{Node, Shape, Unknown, builtin, unknown_fields_where};

/// All that is known of one object and its manifest.
#[expect(clippy::struct_excessive_bools, reason = "they are independent facts")]
pub struct Drift<'a> {
    pub gvk: Gvk<'a>,
    /// Null if the manifest is not known.
    pub manifest: &'a Json<'a>,
    /// The live object, read through the manifest's version if the cluster serves that version. If `exists` is false,
    /// this is what a dry run would store.
    pub object: &'a Json<'a>,
    pub exists: bool,
    pub schema: &'a Node,
    /// The versions of its kind that the cluster serves, the preferred one first.
    pub served: Vec<&'a str>,
    /// The Applications that list the object. The Application that the user has asked about comes first.
    pub listings: Vec<Listing<'a>>,
    pub applier: Option<Entry<'a>>,
    /// The manifest in the object's last-applied annotation. It may be older than `manifest`.
    pub recorded: Option<Json<'a>>,
    /// The differences that applying the manifest now would leave. `None` if there was no dry run.
    pub after_dry_run: Option<Vec<Difference<'a>>>,
    /// Why the API server has refused a dry run, or the deployer's own apply. The message may quote a value.
    pub refusal: Option<&'a str>,
    /// The fields that the object's deployer has been told to ignore.
    pub ignored: IgnoredFields,
    /// Argo CD compares the object with the result of a dry run, which has the defaults filled in.
    pub is_diffed_server_side: bool,
    /// The user has given the manifest, so it may be newer than the object.
    pub is_manifest_given: bool,
    /// The given manifest has a placeholder that a tool replaces, such as `${VAR}`.
    pub has_placeholder: bool,
}

/// The differences that nothing has explained yet.
pub struct Unexplained<'a>(pub Vec<Difference<'a>>);

impl<'a> Unexplained<'a> {
    /// Removes each difference for which `explain` returns an explanation. Returns the explanations.
    pub fn explain<T>(&mut self, mut explain: impl FnMut(&Difference<'a>) -> Option<T>) -> Vec<T> {
        let mut explanations = Vec::new();
        self.0.retain(|difference| explain(difference).map(|it| explanations.push(it)).is_none());
        explanations
    }
}

impl<'a> Drift<'a> {
    pub fn differences(&self) -> Unexplained<'a> {
        let at = |change, path: Path<'a>, declared| Difference {
            change,
            place: path.clone(),
            path,
            declared,
            found: &Json::Null,
        };
        let mut all = Vec::new();
        if self.exists
            && self.listings.first().is_some_and(Listing::is_extraneous)
            && !argo_cd::may_be_extraneous(self.object)
        {
            all.push(at(Change::Extraneous, Path::default(), &Json::Null));
        }
        if self.is_unserved() {
            all.push(at(Change::Unknown, Path::of(&["apiVersion"]), &Json::Null));
            return Unexplained(all);
        }
        // An intercepted CRD stores unknown fields, and a key such as `$patch` is meant for the client.
        let unknown = unknown_fields_where(self.schema, self.manifest, |path, value| {
            !value.is_null() && !is_directive(path.last_key()) && (!self.exists || self.object.at(path).is_none())
        });
        all.extend(unknown.into_iter().map(|Unknown { path, value }| at(Change::Unknown, path, value)));
        if !self.object.is_null() {
            let compared = differences(self.schema, self.manifest, self.object).into_iter();
            all.extend(compared.filter(|difference| self.counts(difference) && !self.is_ignored(difference)));
        }
        Unexplained(all)
    }

    /// Whether a deployer would report the difference.
    fn counts(&self, difference: &Difference<'_>) -> bool {
        let Difference { change, path, declared, found, .. } = difference;
        let (field, is_in_dry_run) = (self.schema.at(path), self.is_in_dry_run(difference));
        let is_somebodys = || self.other_owner(difference).is_some();
        match change {
            Change::Missing if self.has_placeholder && may_be_nothing(declared.text()) => false,
            // A built-in kind drops most empty values, and Argo CD expects that.
            Change::Missing => !declared.is_empty() || !self.is_typed() || is_in_dry_run == Some(false),
            Change::Changed if self.is_typed() => {
                let is_respelt = field.is_some_and(|it| it.shape == Shape::Any) && is_same_quantity(declared, found);
                !is_respelt && (self.is_out_of_sync() || !self.asks_for_default(difference))
            }
            Change::Reordered | Change::AddedItem => {
                let is_merged =
                    field.is_some_and(|it| !it.list_keys.is_empty()) && (self.is_typed() || self.is_server_side());
                // The API server adds items too, such as a Pod's tolerations.
                !is_merged && (is_somebodys() || is_in_dry_run == Some(false) || self.is_out_of_sync())
            }
            Change::AddedField => {
                let is_anybodys = !builtin::is_group(self.gvk.group) && is_in_dry_run.is_some();
                self.compares_without_defaults() && (self.is_default(difference) || is_somebodys() || is_anybodys)
            }
            Change::Changed | Change::Unknown | Change::Extraneous => true,
        }
    }

    fn is_ignored(&self, difference: &Difference<'_>) -> bool {
        let is_reported_as_shared_object = self.listings.len() > 1 && argo_cd::is_tracking_mark(&difference.path);
        is_reported_as_shared_object || self.ignored.cover(&difference.path, &difference.place, self.object)
    }

    /// Whether the object's Application has synced it from the current revision, so that another sync would change
    /// nothing.
    pub fn is_just_synced(&self) -> bool {
        self.listings.first().is_some_and(Listing::is_just_synced)
    }

    /// Whether the object's Application renders its manifests with Helm, kustomize or a plugin.
    pub fn is_rendered(&self) -> bool {
        self.listings.first().is_some_and(|listing| listing.application.is_rendered())
    }

    pub fn is_unserved(&self) -> bool {
        !self.manifest.is_null() && !self.served.contains(&Gvk::of(self.manifest).version)
    }

    pub fn is_out_of_sync(&self) -> bool {
        self.listings.first().is_some_and(|listing| listing.status() == "OutOfSync")
    }

    /// Whether Argo CD calls the object Synced. Argo CD's settings can ignore more than we see, so for a synced object
    /// only a lost or unapplied field is worth reporting.
    pub fn is_synced(&self) -> bool {
        self.listings.first().is_some_and(|listing| listing.status() == "Synced")
    }

    /// Whether Argo CD decodes the object into Kubernetes' own types, which drops empty values and normalises
    /// quantities.
    pub fn is_typed(&self) -> bool {
        builtin::is_group(self.gvk.group) && !(self.gvk.is_crd() && self.is_out_of_sync())
    }

    pub fn is_server_side(&self) -> bool {
        self.listings.first().is_some_and(|listing| listing.application.applies_server_side())
            || self.exists && self.applier.is_some_and(Entry::is_apply)
    }

    /// Whether Argo CD predicts the result of a server-side apply by itself. Such a prediction lacks the defaults that
    /// the API server fills in.
    pub fn compares_without_defaults(&self) -> bool {
        let is_argo_cds = !self.listings.is_empty() || self.applier.is_some_and(|it| argo_cd::is_manager(it.manager()));
        is_argo_cds && !self.is_diffed_server_side && self.is_server_side()
    }

    /// The entries of all managers but the applier.
    pub fn others(&self) -> impl Iterator<Item = Entry<'a>> {
        let applier = self.applier.map(Entry::manager);
        managed_fields::entries(self.object).filter(move |entry| Some(entry.manager()) != applier)
    }

    pub fn other_owner(&self, difference: &Difference<'_>) -> Option<Entry<'a>> {
        let whole = self.schema.atomic_value_around(&difference.place);
        let place = whole.as_ref().unwrap_or(&difference.place);
        self.others().filter(|entry| entry.owns(place, self.object)).max_by_key(|entry| entry.time())
    }

    /// The fields that other managers have written since the manifest was last applied. If the manifest is not known,
    /// these fields are the likely differences.
    pub fn written_since_apply(&self) -> Vec<Difference<'a>> {
        let (mut written, Some(applier)) = (Vec::new(), self.applier) else { return Vec::new() };
        // A write to `scale` records no time in its entry.
        let is_later = |entry: Entry<'_>| entry.time().is_empty() || entry.time() >= applier.time();
        self.object.walk(|path, found| {
            if !is_compared(path) {
                return false;
            }
            let is_whole = !found.is_object() && self.schema.at(path).is_none_or(|it| it.list_keys.is_empty());
            let difference = Difference {
                change: Change::Changed,
                path: path.clone(),
                place: path.clone(),
                declared: &Json::Null,
                found,
            };
            // Controllers keep notes of their own in annotations.
            let is_suspect = is_whole
                && !path.starts_with(&Path::of(&["metadata", "annotations"]))
                && self.other_owner(&difference).is_some_and(is_later)
                && !self.was_sent(&difference)
                && !self.is_ignored(&difference);
            written.extend(is_suspect.then_some(difference));
            !is_whole
        });
        written
    }

    /// The manager that most likely removed a field. A write that only removes fields leaves no entry, so this is a
    /// guess.
    pub fn last_other_writer(&self) -> Option<Entry<'a>> {
        self.others()
            .filter(|entry| entry.subresource().is_empty() && !entry.has_only_status())
            .max_by_key(|entry| entry.time())
    }

    /// Whether a dry run ends with the same difference. `None` if there was no dry run.
    pub fn is_in_dry_run(&self, difference: &Difference<'_>) -> Option<bool> {
        Some(self.after_dry_run.as_ref()?.iter().any(|it| it.change == difference.change && it.path == difference.path))
    }

    pub fn was_sent(&self, difference: &Difference<'_>) -> bool {
        let Difference { change, path, place, .. } = difference;
        let Some(applier) = self.applier else { return false };
        let is_keyed = self.schema.at(path.parent()).is_some_and(|list| !list.list_keys.is_empty());
        if *change == Change::Missing && is_keyed {
            // Only the manifest has the keys of a missing item. If the applier's entry lists no item at all, other
            // managers have taken over every item.
            let lists_no_item = applier.owns(place, self.object);
            return !lists_no_item && applier.owns(path, self.manifest);
        }
        applier.owns(place, self.object)
    }

    /// Whether the missing field is new in the manifest, and applying the manifest would store the field.
    pub fn is_new(&self, missing: &Difference<'_>) -> bool {
        self.is_in_dry_run(missing) == Some(false)
            && self.recorded.as_ref().is_some_and(|it| it.at(&missing.path).is_none())
    }

    /// Whether the missing field may be new in the manifest. Without a last-applied annotation, a new field looks the
    /// same as a field that was removed without a trace.
    pub fn may_be_new(&self, missing: &Difference<'_>) -> bool {
        let applied_at = self.applier.map_or("", Entry::time);
        self.recorded.is_none()
            && self.is_in_dry_run(missing) == Some(false)
            && !self.was_sent(missing)
            && self.last_other_writer().is_none_or(|other| other.time() < applied_at)
    }

    /// Whether the difference is a missing field that was lost. A field that is new in the manifest does not count.
    /// Neither does an empty value that a typed client has left out.
    pub fn is_lost(&self, difference: &Difference<'_>) -> bool {
        difference.change == Change::Missing
            && !self.is_new(difference)
            && (self.is_typed() || !difference.declared.is_empty())
    }

    /// Whether an empty value in the manifest asks for the default. The value may also be meant literally, as in
    /// `replicas: 0`. A dry run shows which is true. Without a dry run, a number counts as literal if another manager
    /// has changed it.
    pub fn asks_for_default(&self, changed: &Difference<'_>) -> bool {
        let is_likely = || changed.declared.as_str().is_some() || self.other_owner(changed).is_none();
        self.is_typed() && changed.declared.is_empty() && self.is_in_dry_run(changed).unwrap_or_else(is_likely)
    }

    /// Whether the difference is a default that the API server has added, and that Argo CD does not predict.
    pub fn is_default(&self, difference: &Difference<'_>) -> bool {
        let Difference { change, path, found, .. } = difference;
        // Each version of Argo CD knows different defaults of built-in kinds, so we rely on its sync status.
        let is_shown =
            || self.is_out_of_sync() && self.is_just_synced() && self.is_in_dry_run(difference) == Some(true);
        *change == Change::AddedField
            && (self.has_unforeseen_default(path, found) || builtin::is_group(self.gvk.group) && is_shown())
    }

    /// Whether the value is the API server's default at this path, and no version of Argo CD predicts that default.
    pub fn has_unforeseen_default(&self, path: &Path<'_>, value: &Json<'_>) -> bool {
        if !builtin::is_group(self.gvk.group) {
            return self.schema.at(path).is_some_and(|field| field.defaults_to(value));
        }
        // A claim template is stored as a whole claim.
        let is_in_claim_template = matches!(path.parent(), [_, Step::Key("volumeClaimTemplates"), Step::Index(_)]);
        is_in_claim_template && matches!(path.last_key(), "apiVersion" | "kind")
    }
}
