//! A deployer's tracking label on an object that an operator generated. The deployer finds no
//! such object in Git and deletes it, the operator writes it again, and so on for ever.

mod author;
mod kinds;
mod protection;
mod selection;
#[cfg(test)]
mod tests;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::compare::{Change, Drift, Unexplained};
use crate::engine::{
    Cause, Context, Descriptor, Diagnosis, Finding, Fix, Installed, Interest, Mode, Origin, Problem, Repair, Rule,
    Subject,
};
use crate::gitops::argo_cd::{self, ArgoCd, INSTANCE_LABEL, TRACKING_LABELS};
use crate::json::{Json, Path, Step, patch};
use crate::object::{Writer, Writers, known_writers};
use crate::schema::builtin;
use author::{is_unchanged, operator_behind};
use kinds::Kind;
use protection::{is_protected, protection};

pub const RULE: Descriptor = Descriptor::new::<ReservedLabel>("reserved-label", Mode::Patch)
    .catching("A deployer's tracking label on an object that an operator generated")
    .with_options::<ReservedLabel>()
    .with_repair();

/// A JSON object from label to value. It has no timestamp, so that writing the label again
/// changes nothing and wakes no operator.
const REMOVED_LABELS: &str = "prunesafe.dev/removed-labels";
const APPLYSET_LABEL: &str = "applyset.kubernetes.io/part-of";

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct ReservedLabel {
    /// The labels by which deployers track their objects. A label that only `argocd-cm` names gets the repair `protect`.
    labels: Vec<String>,
    /// The kinds to which the option `repair` applies. The default is Secret. An object of another kind gets `protect`,
    /// if the object has no owner.
    kinds: Option<Vec<Kind>>,
    /// Writers to treat as operators, even if prunesafe would otherwise take them for deployers or people.
    operators: Writers,
    /// More writers to treat as deployers. Their objects keep their labels. Every rule and every command uses this list.
    deployers: Writers,
    /// `remove` removes the label. `protect` keeps the label, and tells Argo CD not to prune.
    repair: Option<LabelRepair>,
    /// Operators that find their objects by the label. Their objects always get the repair `protect`.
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
enum LabelRepair {
    Remove,
    Protect,
}

impl Rule for ReservedLabel {
    fn is_settled_by_protection(&self, finding: &Finding, object: &Json<'_>, argo_cd: &ArgoCd) -> bool {
        let label = finding.pointer.last().filter(|_| !finding.decision.is_accepted());
        label.is_some_and(|label| may_prune(&label.decoded(), object, argo_cd))
    }

    /// Reports nothing, because Helm writes every object of a release. Files are still checked, because an exported
    /// manifest names its writers in `managedFields`.
    fn on_release(&self, _: &Context<'_>) -> Vec<Problem> {
        Vec::new()
    }

    fn on_drift<'a>(&self, context: &Context<'_>, drift: &Drift<'a>, open: &mut Unexplained<'a>) -> Vec<Diagnosis> {
        let is_unclaimed = drift.listings.is_empty() && drift.manifest.is_null() && !drift.object.has_owner();
        if is_unclaimed && !argo_cd::may_be_extraneous(drift.object) {
            return Vec::from_iter(copied_label(context, None));
        }
        let application = drift.listings.first().map(|listing| listing.application.name());
        open.explain(|difference| {
            (difference.change == Change::Extraneous).then(|| copied_label(context, application))?
        })
    }

    fn on_any(&self, context: &Context<'_>) -> Vec<Problem> {
        if context.subject.object.labels().is_empty() {
            return Vec::new();
        }
        let argo_cd = context.lookup.argo_cd();
        self.all_labels(&argo_cd).filter_map(|label| self.check_label(context, label, &argo_cd)).collect()
    }

    fn interests(&self, installed: &Installed<'_>) -> Vec<Interest> {
        let all_labels: Vec<_> = self.all_labels(installed.argo_cd).collect();
        let mut interests = Vec::from(selection::prunable(&all_labels, self.operators.is_empty()));
        let labels: Vec<_> = self.labels.iter().map(String::as_str).collect();
        let never_protects_owned = self.repair != Some(LabelRepair::Protect) && self.protect_for.is_empty();
        let has_label = selection::repairable(&labels, self.operators.is_empty(), never_protects_owned);
        for (group, kind) in self.repaired_kinds() {
            if let Some(builtin) = builtin::find_kind(group, kind) {
                interests.push(Interest::new(group, builtin.plural).when(&has_label).needing_one_of(&labels));
            } else if let Some(crd) = installed.crds.get(group, kind) {
                interests.push(Interest::in_kind(crd).when(&has_label).needing_one_of(&labels));
            }
        }
        interests
    }
}

impl ReservedLabel {
    fn all_labels<'a>(&'a self, argo_cd: &'a ArgoCd) -> impl Iterator<Item = &'a str> {
        let learnt = argo_cd.custom_labels().into_iter().filter(|label| !self.is_configured(label));
        self.labels.iter().map(String::as_str).chain(learnt)
    }

    fn is_configured(&self, label: &str) -> bool {
        self.labels.iter().any(|configured| configured == label)
    }

    /// The group and the name of each kind that gets `repair`.
    fn repaired_kinds(&self) -> impl Iterator<Item = (&str, &str)> {
        let configured = self.kinds.iter().flatten().map(|it| (&*it.group, &*it.kind));
        configured.chain(self.kinds.is_none().then_some(("", "Secret")))
    }

    fn check_label(&self, context: &Context<'_>, label: &str, argo_cd: &ArgoCd) -> Option<Problem> {
        let subject = context.subject;
        let value = subject.object.labels()[label].as_str()?;
        let gets_repair =
            self.is_configured(label) && self.repaired_kinds().any(|(group, kind)| subject.gvk.is(group, kind));
        // Argo CD does not prune an object that has an owner.
        if !gets_repair
            && (subject.object.has_owner() && label != APPLYSET_LABEL || selection::is_left_out(subject.gvk))
        {
            return None;
        }
        let is_stored = matches!(subject.origin, Origin::Stored);
        if is_stored && label != APPLYSET_LABEL && is_protected(subject.object) {
            return None;
        }
        let author = operator_behind(context, label)?;
        let path = Path::label(label);
        let remedy = if gets_repair { self.remedy(context, label, &author) } else { keeping(subject, label) };
        let mut problem = match remedy {
            Some(LabelRepair::Remove) => removal(&path, label, value),
            Some(LabelRepair::Protect) => protection(&path, subject.object)?,
            // Unlike Argo CD, kubectl prunes an object that has an owner too.
            None if label == APPLYSET_LABEL && !is_unchanged(subject, label) => {
                Problem::new(&path, String::new(), "Stop the operator from setting the label.").advisory()
            }
            None => return None,
        };
        let danger = danger(subject, label, value, argo_cd);
        problem.message = format!("{} was set by the operator \"{}\". {danger}", problem.path, author.name());
        if is_stored && may_prune(label, subject.object, argo_cd) {
            problem.hint =
                format!("`prunesafe scan --protect` keeps Argo CD from pruning the object. {}", problem.hint);
        }
        Some(problem.advisory_if(is_unchanged(subject, label)))
    }

    /// Chooses among the configured repairs. `None` if the object is best left as it is.
    fn remedy(&self, context: &Context<'_>, label: &str, author: &Writer<'_>) -> Option<LabelRepair> {
        let subject = context.subject;
        if label != APPLYSET_LABEL && (self.repair == Some(LabelRepair::Protect) || self.protect_for.include(author)) {
            return Some(LabelRepair::Protect);
        }
        if label == INSTANCE_LABEL
            && known_writers::may_be_selected_by_label(subject.object)
            && !self.operators.include(author)
        {
            return keeping(subject, label);
        }
        // If an object with an owner already has the label, removing the label gains nothing. A running operator may
        // also depend on the label.
        let has_label_already = matches!(subject.origin, Origin::Stored)
            || subject.old().is_some_and(|old| old.labels().get(label).is_some());
        if subject.object.has_owner() && has_label_already { None } else { Some(LabelRepair::Remove) }
    }
}

fn may_prune(label: &str, object: &Json<'_>, argo_cd: &ArgoCd) -> bool {
    label != APPLYSET_LABEL && !object.has_owner() && argo_cd.tracks_by(label) != Some(false)
}

/// Explains why Argo CD, or this Application, treats an operator's object as its own.
fn copied_label(context: &Context<'_>, application: Option<&str>) -> Option<Diagnosis> {
    let argo_cd = context.lookup.argo_cd();
    // Users choose their own tracking label. If we may not read that setting, we can recognise the label only by its
    // value.
    let labels = context.subject.object.labels().members().iter().filter(|label| {
        match (argo_cd.tracks_by(&label.key), application) {
            (Some(false), _) => false,
            (_, Some(_)) => label.value.text().rsplit('_').next() == application,
            (is_tracked, None) => is_tracked.is_some() || TRACKING_LABELS.contains(&&*label.key),
        }
    });
    let label = labels.max_by_key(|label| TRACKING_LABELS.contains(&&*label.key))?;
    let (path, author) = (Path::label(&label.key), operator_behind(context, &label.key)?.name());
    let claimant = application.map_or("Argo CD".into(), |name| format!("the Application \"{name}\""));
    let message = format!(
        "{path} was set by \"{author}\". So {claimant} treats the object as its own, and assumes that the object has been removed from Git."
    );
    let hint = "Stop that writer from copying the label, or configure Argo CD to track by annotation. Or annotate the object with \
                argocd.argoproj.io/compare-options=IgnoreExtraneous and argocd.argoproj.io/sync-options=Prune=false,Delete=false.";
    Some(Problem::new(&path, message, hint).caused_by(Cause::CopiedLabel))
}

/// The repair for an object that must keep its label. There is none for the ApplySet label, because kubectl ignores
/// Argo CD's annotations.
fn keeping(subject: &Subject<'_>, label: &str) -> Option<LabelRepair> {
    (label != APPLYSET_LABEL && !subject.object.has_owner()).then_some(LabelRepair::Protect)
}

/// Says what the label may do to the object, as far as that is known.
fn danger(subject: &Subject<'_>, label: &str, value: &str, argo_cd: &ArgoCd) -> String {
    if label == APPLYSET_LABEL {
        return format!("kubectl treats the object as part of the ApplySet \"{value}\", and may prune it.");
    }
    let object = if subject.object.has_owner() { "the object once it has no owner" } else { "the object" };
    let pruning = format_args!("an Application named \"{value}\" would prune {object}");
    match argo_cd.tracks_by(label) {
        Some(true) => format!("Argo CD tracks by that label, so {pruning}."),
        Some(false) => "This cluster's Argo CD does not track by that label, so the label does no harm today.".into(),
        None => format!("If Argo CD tracks by that label, {pruning}."),
    }
}

/// Whether the path names a label that this rule has removed, or the `labels` map that held such a label.
pub(super) fn was_removed_by_us(subject: &Subject<'_>, path: &Path<'_>) -> bool {
    let removed_labels = subject.object.annotations()[REMOVED_LABELS].text();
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
        summary: "The label was moved to the annotation prunesafe.dev/removed-labels.",
        is_quiet: true,
        operations: patch.clone(),
        record: Some((REMOVED_LABELS, label.to_owned(), value.into())),
        advice_if_recreated: Some(
            "That user is probably an operator, and might need the removed label to find the object. If so, add the user to rules.reserved-label.protectFor. Then put the label back on this object.",
        ),
        ..Repair::default()
    };
    let hint = "Stop the operator from setting the label, or configure Argo CD to track by annotation.";
    Problem { fix: Fix::Suggested(patch), repair: Some(repair), ..Problem::new(path, String::new(), hint) }
}
