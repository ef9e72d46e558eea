//! What an object in the cluster has lost to an old version, and what it may still lose.

use std::collections::{BTreeMap, HashSet};

use super::erasure::has_any;
use super::remedy;
use super::unread::listed_fields;
use crate::compare::{Difference, Drift, missing_fields};
use crate::engine::{Cause, Diagnosis, Problem, Severity, Subject};
use crate::gitops::{LAST_APPLIED, helm};
use crate::json::{Json, Path, Step};
use crate::object::{Gvk, managed_fields};
use crate::schema::{Crd, Version, only_in};

/// The fields that somebody has set, that an old version lacks, and that are gone.
pub fn erased(crd: &Crd, stored: &Subject<'_>) -> Vec<Problem> {
    if crd.version(stored.gvk.version).is_none_or(|read_through| read_through.erases) {
        return Vec::new();
    }
    let object = stored.object;
    // Each manifest is paired with an annotation that its applier also writes. The annotation's owner in
    // `managedFields` is therefore the applier.
    let manifests = [
        (stored.applied.as_ref().map(|applied| &applied.manifest), LAST_APPLIED, "the last-applied annotation"),
        (stored.released, helm::RELEASE_NAME, "its Helm release"),
    ];
    let mut problems = BTreeMap::new();
    for version in crd.versions().filter(|version| version.erases) {
        let mut report = |path: &Path<'_>, witness| {
            problems.entry(path.without_indexes().verbatim()).or_insert_with(|| problem(crd, version, path, witness));
        };
        for (manifest, annotation, witness) in manifests {
            for path in manifest.map(|manifest| gone_from(manifest, object, crd, version)).unwrap_or_default() {
                if !was_removed_on_purpose(object, &path, annotation) {
                    report(&path, witness);
                }
            }
        }
        let sets: Vec<_> = managed_fields::entries(object).map(managed_fields::Entry::field_set).collect();
        for path in listed_fields(&sets, crd, version) {
            if has_any(object, path.parent()) && !has_any(object, &path) {
                report(&path, "metadata.managedFields");
            }
        }
    }
    problems.into_values().collect()
}

/// The manifest's fields that this version lacks, and that are missing from the object or have been reset to their
/// default.
fn gone_from<'a>(manifest: &'a Json<'a>, object: &'a Json<'a>, crd: &Crd, version: &Version) -> Vec<Path<'a>> {
    let Some(applied) = crd.versions().find(|it| it.name == Gvk::of(manifest).version) else { return Vec::new() };
    let storage = &crd.storage().schema;
    let mut paths: Vec<_> = missing_fields(storage, manifest, object).into_iter().map(|field| field.path).collect();
    for field in only_in(storage, &version.schema, manifest) {
        let is_default = |value| storage.at(&field.path).is_some_and(|schema| schema.defaults_to(value));
        // Skip the fields inside lists, because a list may have been reordered.
        if !field.path.iter().any(|step| matches!(step, Step::Index(_)))
            && object.at(&field.path).is_some_and(is_default)
        {
            paths.push(field.path);
        }
    }
    // A field that the applied version lacks was never stored. Neither was a manifest's status.
    paths.retain(|path| {
        version.schema.at(path).is_none() && applied.schema.at(path).is_some() && !path.is_under("status")
    });
    paths
}

/// Whether a writer has removed the field on purpose. A write that sees a field and changes it takes the field from its
/// owner in `managedFields`. An erasure leaves `managedFields` as it was, or empties all of it.
fn was_removed_on_purpose(object: &Json<'_>, path: &Path<'_>, annotation: &str) -> bool {
    let annotation = Path::annotation(annotation);
    let mut appliers = managed_fields::owners(object, &annotation).peekable();
    appliers.peek().is_some() && !appliers.any(|entry| entry.owns(path, object))
}

fn problem(crd: &Crd, version: &Version, path: &Path<'_>, witness: &str) -> Problem {
    let old = &version.api_version;
    let message = format!("{path} was set, as {witness} shows, and is gone. An update through {old} erases it.");
    let hint = format!("Set the field again. {}", remedy(crd, version));
    Problem { severity: Severity::Irreparable, ..Problem::new(path, message, hint).losing_data() }
        .advisory_if(path.is_under("status"))
}

/// Explains a lost field if the cause is a version that lacks the field.
pub fn explain(crd: &Crd, drift: &Drift<'_>, difference: &Difference<'_>) -> Option<Diagnosis> {
    let path = &difference.path;
    if crd.converts || !drift.is_lost(difference) {
        return None;
    }
    let lacking: Vec<_> = crd.served().filter(|it| it.schema.at(path).is_none()).map(|it| it.name.as_str()).collect();
    let mut hint = match crd.complete_view() {
        Some(safe) => {
            format!("Make that writer use {}, or run prunesafe's webhook, which restores the field.", safe.api_version)
        }
        None => "Set served: true on the CRD's storage version. Then make that writer use the storage version.".into(),
    };
    // A write through an old version may also empty `managedFields`.
    let has_no_record = drift.exists && drift.applier.is_none();
    let words = if !crd.stores(path) {
        let fitting = crd.served().find(|version| !version.overflows);
        hint = fitting.map_or("Remove the field.".into(), |it| format!("Rewrite the manifest for {}.", it.api_version));
        format!("is not in the storage version {} and is dropped", crd.storage().name)
    } else if let Some(eraser) = drift.others().find(|entry| lacking.contains(&entry.version())) {
        format!("was erased by {eraser}, which writes through {}", eraser.version())
    } else {
        let version = lacking.first().filter(|_| has_no_record || drift.was_sent(difference))?;
        format!("was applied, but is gone. The likely cause is a write through {version}")
    };
    Some(Problem::new(path, format!("{path} {words}."), hint).caused_by(Cause::OldVersion))
}

/// The stored fields that one update through an old version would erase.
pub fn at_risk(crd: &Crd, stored: &Json<'_>) -> Vec<Problem> {
    let mut seen = HashSet::new();
    let mut problems = Vec::new();
    for version in crd.served().filter(|version| version.erases && !crd.openness.has_open_nodes()) {
        for field in only_in(&crd.storage().schema, &version.schema, stored) {
            if seen.insert(field.path.clone()) {
                let (path, old) = (&field.path, &version.api_version);
                let message = format!("{path} is not in {old}, so any update through that version erases it.");
                problems.push(Problem::new(path, message, remedy(crd, version)).advisory());
            }
        }
    }
    problems
}
