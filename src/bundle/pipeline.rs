//! Checks a document of manifests and returns the findings. Both `check` and the checks of Helm releases use this
//! module.
//!
//! Both read their documents twice: first into a [`super::Bundle`], for what the manifests define,
//! and then through a [`Pipeline`]. So order does not matter, and no document has to stay in memory.

use json_patch::jsonptr::Pointer;

use super::Placement;
use crate::engine::{Finding, Form, Lookup, Origin, Policy, Subject};
use crate::json::{Json, Member};
use crate::manifest::{self, Document, Position, Spot, Unreadable};
use crate::object::Gvk;
use crate::rules::drop_misleading;
use crate::schema::{Crd, builtin};
use crate::text::is_placeholder;

const PATCHED: &str = "A kustomization patches the manifest, so the checks for missing fields and invalid strings were skipped: give --render";
const IS_A_PATCH: &str = "The manifest is a patch, so the check for missing fields was skipped: give --render";
const IS_UNUSED: &str =
    "No nearby kustomization lists the file. The file may be a patch, so the check for missing fields was skipped";

/// Checks the documents of one file or one Helm release.
pub struct Pipeline<'a> {
    pub policy: &'a Policy,
    pub lookup: &'a dyn Lookup,
    pub origin: Origin<'a>,
    pub placement: Placement<'a>,
}

/// The result of checking one object in a document.
pub enum Outcome {
    /// The object is some other kind of YAML, such as a chart's values.
    NoManifest,
    /// The object is a manifest, with a mistake that would hide its findings.
    Malformed(Unreadable),
    InExemptNamespace,
    Checked {
        /// In the order of the document.
        findings: Vec<(Spot, Finding)>,
        /// The object's `apiVersion Kind` and its position, if there is no schema to check for unknown fields.
        without_schema: Option<(String, Position)>,
        /// Why checks were skipped.
        skipped: Vec<&'static str>,
    },
}

impl Pipeline<'_> {
    pub fn check(&self, document: &Document) -> Result<Vec<Outcome>, Unreadable> {
        let mut outcomes = Vec::new();
        for tree in &document.parse()? {
            if manifest::is_list(tree) && tree.member("items").is_some_and(|items| items.duplicate) {
                let reason = "items is given more than once, and only this last list would count";
                outcomes.push(Outcome::Malformed(document.mistake(tree, Pointer::from_static("/items"), reason)));
            }
            outcomes.extend(manifest::objects(tree).into_iter().map(|object| self.check_object(document, object)));
        }
        Ok(outcomes)
    }

    pub fn check_object(&self, document: &Document, object: &Json<'_>) -> Outcome {
        let common = self.placement.build.and_then(|build| Json::parse(build.common_metadata.as_deref()?).ok());
        let completed =
            common.map(|common| with_merged(object, &Json::object(vec![Member::new("metadata".into(), common)])));
        let object = completed.as_ref().unwrap_or(object);
        let mut subject = Subject::new(object, self.origin);
        if matches!(self.origin, Origin::File) {
            let is_patch = object.contains(&manifest::has_directive);
            subject.form = if is_patch { Form::Patch } else { self.placement.kustomized.form_of(object) };
            (subject.gets_selector, subject.build) =
                (self.placement.kustomized.changes.adds_selector, self.placement.build);
            subject.gets_namespace = self.placement.kustomized.transformations.iter().any(|it| it.namespace.is_some());
            match subject.form {
                Form::Base => subject.note_skipped(PATCHED),
                Form::Patch if self.placement.kustomized.is_unused => subject.note_skipped(IS_UNUSED),
                Form::Patch => subject.note_skipped(IS_A_PATCH),
                Form::Whole => {}
            }
            subject.is_kustomized = !self.placement.kustomized.transformations.is_empty();
        }
        if let Some(outcome) = why_not_to_check(document, &subject) {
            return outcome;
        }
        let Gvk { group, kind, .. } = subject.gvk;
        let crd = self.lookup.crd(group, kind);
        let namespace = self.placement.namespace_of(object);
        if namespace != subject.namespace && !is_cluster_scoped(subject.gvk, crd.as_deref()) {
            subject.namespace = namespace;
        }
        if self.policy.exempts_namespace(subject.namespace) {
            return Outcome::InExemptNamespace;
        }

        subject.overwritten = document.overwritten_objects(object);
        let mut found = self.policy.check(&subject, self.lookup);
        drop_misleading(&mut found, &subject);
        let mut findings: Vec<_> = found.into_iter().map(|it| (document.spot(object, &it.pointer), it)).collect();
        findings.sort_by_key(|(spot, _)| spot.position);
        let has_schema =
            crd.is_some() && !self.lookup.lacks_schema(subject.gvk) || builtin::find(subject.gvk).is_some();
        let cannot_exist = findings.iter().any(|(_, finding)| matches!(&*finding.path, "apiVersion" | "kind"));
        let place = || document.spot(object, Pointer::from_static("/kind")).position;
        let without_schema =
            (!has_schema && !cannot_exist).then(|| (format!("{} {kind}", subject.gvk.api_version()), place()));
        Outcome::Checked { findings, without_schema, skipped: subject.take_skipped() }
    }
}

/// Merges `added` into a copy of `map`. The members of `map` keep their positions in the text.
fn with_merged<'a>(map: &Json<'a>, added: &Json<'a>) -> Json<'a> {
    if !map.is_object() || !added.is_object() {
        return added.clone();
    }
    let merged = added.members().iter().map(|member| match map.member(&member.key) {
        Some(own) => own.with_value(with_merged(&own.value, &member.value)),
        None => member.clone(),
    });
    Json::object(map.members().iter().cloned().chain(merged).collect())
}

/// Whether the kind is known to have no namespace.
fn is_cluster_scoped(gvk: Gvk<'_>, crd: Option<&Crd>) -> bool {
    match builtin::find_kind(gvk.group, gvk.kind) {
        Some(builtin) => !builtin.namespaced,
        None => crd.is_some_and(|crd| !crd.namespaced),
    }
}

/// The outcome for an object that is not a manifest, or is too malformed to check. `None` if the object can be checked.
fn why_not_to_check(document: &Document, subject: &Subject<'_>) -> Option<Outcome> {
    let Subject { object, gvk, name, namespace, .. } = subject;
    let (pointer, reason) = match (gvk.version, gvk.kind) {
        // Skip kustomize's own settings, and a manifest whose type is encrypted or is still a variable.
        _ if gvk.group == "kustomize.config.k8s.io" || gvk.version == "builtin" => return Some(Outcome::NoManifest),
        _ if [gvk.group, gvk.version, gvk.kind].into_iter().any(is_placeholder) => return Some(Outcome::NoManifest),
        ("", _) | (_, "") if subject.form == Form::Patch => return Some(Outcome::NoManifest),
        ("", "" | "Kustomization" | "Component") => return Some(Outcome::NoManifest),
        ("", _) | (_, "") if name.is_empty() => return Some(Outcome::NoManifest),
        ("", _) => ("", "this manifest has no apiVersion"),
        (_, "") => ("", "this manifest has no kind"),
        _ if gvk.is("", "List") => ("/items", "the items of a List must be a list: is a dash missing?"),
        // A template action in the middle of a scalar is valid YAML, so the parser has not reported it.
        _ if name.contains("{{") => ("/metadata/name", manifest::UNRENDERED),
        _ if namespace.contains("{{") => ("/metadata/namespace", manifest::UNRENDERED),
        _ => return None,
    };
    Some(Outcome::Malformed(document.mistake(object, Pointer::from_static(pointer), reason)))
}
