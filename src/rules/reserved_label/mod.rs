//! A deployer's tracking label on an object that an operator generated. The deployer finds no
//! such object in Git and deletes it, the operator writes it again, and so on for ever.

mod author;
mod kinds;
#[cfg(test)]
mod tests;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Case, Descriptor, Evidence, INSTANCE_LABEL, Interest, Mode, Origin, Problem, Repair, Rule, Subject, Writer, cel,
    known_writers,
};
use crate::json::{Json, Path, Step, patch};
use crate::schema::{Catalog, builtin};
use author::{Writers, author_of, is_unchanged};
use kinds::Kind;

pub const RULE: Descriptor = Descriptor::new::<ReservedLabel>(
    "reserved-label",
    Mode::Patch,
    "A deployer's tracking label on an object that an operator generated",
)
.with_repair();

/// A JSON object from label to value. It has no timestamp, so that writing the label again
/// changes nothing and wakes no operator.
const REMOVED_LABELS: &str = "prunesafe.dev/removed-labels";
const APPLYSET_LABEL: &str = "applyset.kubernetes.io/part-of";
/// `Prune=false` holds in a sync, and only `Delete=false` when the Application is deleted.
const ARGO_PROTECTION: [(&str, &[&str]); 2] = [
    ("argocd.argoproj.io/sync-options", &["Prune=false", "Delete=false"]),
    ("argocd.argoproj.io/compare-options", &["IgnoreExtraneous"]),
];
/// People select these by the label, so by default it is never taken off.
const PROTECTED_BY_DEFAULT: [&str; 2] = ["ConfigMap", "PersistentVolumeClaim"];

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct ReservedLabel {
    /// The labels by which deployers track what they own.
    labels: Vec<String>,
    /// `Kind` for the core group, else `group/Kind`. Unless this or `repair` is given, Secrets lose the
    /// label, and ownerless ConfigMaps and PersistentVolumeClaims are protected.
    kinds: Option<Vec<Kind>>,
    /// Writers that are operators, even if they look like deployers or people, or are known to need the label.
    operators: Writers,
    /// Writers whose labels stay, besides the well-known deployers.
    deployers: Writers,
    /// `remove` takes the label off. `protect` keeps it and tells Argo CD not to prune.
    repair: Option<Remedy>,
    /// Operators that get `protect` whatever `repair` says, as they find their children by the label.
    protect_for: Writers,
}

impl Default for ReservedLabel {
    fn default() -> Self {
        Self {
            labels: [INSTANCE_LABEL, "argocd.argoproj.io/instance", APPLYSET_LABEL].map(String::from).into(),
            kinds: None,
            operators: Writers::default(),
            deployers: Writers::default(),
            repair: None,
            protect_for: Writers::default(),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Remedy {
    Remove,
    Protect,
}

/// What is done about operators' labels on one kind.
#[derive(Clone, Copy, PartialEq)]
enum Treatment {
    /// As `repair` and `protectFor` say.
    AsConfigured,
    /// The label stays, and an object that Argo CD would prune is protected.
    ProtectIfOwnerless,
}

impl Rule for ReservedLabel {
    fn judge(&self, case: &Case<'_>) -> Vec<Problem> {
        let subject = case.subject;
        let Some((.., treatment)) = self.kinds().into_iter().find(|(group, kind, _)| subject.gvk.is(group, kind))
        else {
            return Vec::new();
        };
        if matches!(subject.origin, Origin::Release { .. }) {
            return Vec::new();
        }
        self.labels.iter().filter_map(|label| self.judge_label(case, label, treatment)).collect()
    }

    fn interests(&self, catalog: &Catalog) -> Vec<Interest> {
        let has_label = format!(
            "has(object.metadata.labels) && {}.exists(label, label in object.metadata.labels)",
            cel(&self.labels)
        );
        let mut interests = Vec::new();
        for (group, kind, treatment) in self.kinds() {
            let interest = if let Some(builtin) = builtin::find_kind(group, kind) {
                Interest::new(group, builtin.plural)
            } else if let Some(crd) = catalog.get(group, kind) {
                Interest::in_kind(crd)
            } else {
                continue;
            };
            interests.push(interest.when(match treatment {
                Treatment::AsConfigured => has_label.clone(),
                Treatment::ProtectIfOwnerless => format!("{has_label} && !has(object.metadata.ownerReferences)"),
            }));
        }
        interests
    }
}

impl ReservedLabel {
    /// The group and the name of each kind that the rule looks at, with its treatment.
    fn kinds(&self) -> Vec<(&str, &str, Treatment)> {
        if let Some(kinds) = &self.kinds {
            return kinds.iter().map(|it| (&*it.group, &*it.kind, Treatment::AsConfigured)).collect();
        }
        let mut kinds = vec![("", "Secret", Treatment::AsConfigured)];
        if self.repair.is_none() {
            kinds.extend(PROTECTED_BY_DEFAULT.map(|kind| ("", kind, Treatment::ProtectIfOwnerless)));
        }
        kinds
    }

    fn judge_label(&self, case: &Case<'_>, label: &str, treatment: Treatment) -> Option<Problem> {
        let subject = case.subject;
        let value = subject.object["metadata"]["labels"][label].as_str()?;
        let author = author_of(subject, label)?;
        if !self.is_operator(&author, subject) {
            return None;
        }
        let path = Path::of(&["metadata", "labels", label]);
        let mut problem = match self.remedy(case, label, &author, treatment) {
            Some(Remedy::Remove) => removal(&path, label, value),
            Some(Remedy::Protect) => protection(&path, subject.object)?,
            // Unlike Argo CD, kubectl prunes an object that has an owner too.
            None if label == APPLYSET_LABEL && !is_unchanged(subject, label) => {
                Problem::new(&path, String::new(), "Stop the operator from setting it.").advisory()
            }
            None => return None,
        };
        let pruner = if label == APPLYSET_LABEL { "ApplySet" } else { "application" };
        problem.message = format!(
            "{} was set by the operator \"{}\", so the {pruner} \"{value}\" would prune the object.",
            problem.path,
            author.name()
        );
        Some(problem.advisory_if(is_unchanged(subject, label)))
    }

    fn is_operator(&self, author: &Writer<'_>, subject: &Subject<'_>) -> bool {
        if self.operators.include(author) {
            return true;
        }
        if self.deployers.include(author) || author.is_known_deployer(subject.object) {
            return false;
        }
        subject.has_owner() || !author.is_person()
    }

    /// Chooses the repair. `None` if the object is best left as it is.
    fn remedy(&self, case: &Case<'_>, label: &str, author: &Writer<'_>, treatment: Treatment) -> Option<Remedy> {
        let subject = case.subject;
        // Argo CD's annotations mean nothing to kubectl.
        let can_protect = label != APPLYSET_LABEL;
        let is_needed_by_operator = label == INSTANCE_LABEL
            && known_writers::is_selected_by_label(subject.object)
            && !self.operators.include(author);
        let wants_protection = self.repair == Some(Remedy::Protect) || self.protect_for.include(author);
        if treatment == Treatment::AsConfigured && wants_protection && can_protect {
            return Some(Remedy::Protect);
        }
        // Argo CD does not prune an object that has an owner.
        if treatment == Treatment::ProtectIfOwnerless || is_needed_by_operator {
            return (can_protect && !subject.has_owner()).then_some(Remedy::Protect);
        }
        // Taking the label off an owned object that has it gains nothing, and a running operator may depend on it.
        let has_label_already = matches!(case.evidence, Evidence::Stored { .. })
            || subject.old().is_some_and(|old| old["metadata"]["labels"].get(label).is_some());
        if subject.has_owner() && has_label_already { None } else { Some(Remedy::Remove) }
    }
}

/// Whether the path is that of a label which this rule has taken off, or of the map that held it.
pub(super) fn was_removed_by_us(subject: &Subject<'_>, path: &Path<'_>) -> bool {
    let removed_labels = subject.object["metadata"]["annotations"][REMOVED_LABELS].text();
    match path[..] {
        [Step::Key("metadata"), Step::Key("labels")] => !removed_labels.is_empty(),
        [Step::Key("metadata"), Step::Key("labels"), Step::Key(label)] => {
            Json::parse(removed_labels).is_ok_and(|removed| removed.get(label).is_some())
        }
        _ => false,
    }
}

fn removal(path: &Path<'_>, label: &str, value: &str) -> Problem {
    let patch = vec![patch::remove(path)];
    let repair = Repair {
        summary: "It was moved to the annotation prunesafe.dev/removed-labels.",
        is_quiet: true,
        operations: patch.clone(),
        record: Some((REMOVED_LABELS, label.to_owned(), value.into())),
        advice_if_recreated: Some(
            "If it finds its children by the label that prunesafe takes off, it will never find this one: add it to \
             rules.reserved-label.protectFor, which keeps the label, and put the label back on this object.",
        ),
        ..Repair::default()
    };
    let hint = "Stop the operator from setting it, or have Argo CD track by annotation.";
    Problem { patch, repair: Some(repair), ..Problem::new(path, String::new(), hint) }
}

fn is_protected(object: &Json<'_>) -> bool {
    protection(&Path::of(&[]), object).is_none()
}

/// The problem whose repair adds Argo CD's protecting annotations. `None` if the object is protected already.
fn protection(path: &Path<'_>, object: &Json<'_>) -> Option<Problem> {
    let mut operations = Vec::new();
    for (annotation, wanted) in ARGO_PROTECTION {
        let text = object["metadata"]["annotations"][annotation].text();
        let present: Vec<_> = text.split(',').map(str::trim).filter(|option| !option.is_empty()).collect();
        let missing: Vec<_> = wanted.iter().copied().filter(|option| !present.contains(option)).collect();
        if !missing.is_empty() {
            let options = [present, missing].concat().join(",");
            operations.push(patch::add(&Path::of(&["metadata", "annotations", annotation]), options));
        }
    }
    if operations.is_empty() {
        return None;
    }
    let repair =
        Repair { summary: "Argo CD was told not to prune it.", is_quiet: true, operations, ..Repair::default() };
    let hint = "Have the operator set the annotations argocd.argoproj.io/sync-options: Prune=false,Delete=false and \
                argocd.argoproj.io/compare-options: IgnoreExtraneous.";
    Some(Problem { repair: Some(repair), ..Problem::new(path, String::new(), hint) })
}
