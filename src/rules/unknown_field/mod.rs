//! A field that the requested version's schema lacks.
//!
//! The API server prunes such a field before any webhook runs, so in a cluster the evidence is the last-applied
//! annotation. The object itself has the field only if nothing has pruned it yet: in a file, in a Helm release, or
//! under an intercepted CRD.

mod built_in;
mod describe;
mod embedded;
mod found;
mod identity;
mod kept;
mod repair;
mod stored;
mod terraform;
mod write;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::compare::{Change, Drift, Unexplained};
use crate::engine::{
    Cause, Confidence, Context, Descriptor, Diagnosis, Fix, Form, Harm, Incident, Installed, Interest, Mode, Problem,
    Rule, Severity, Subject,
};
use crate::json::{Json, Path, patch};
use crate::object::{Gvk, Write};
use crate::schema::hint::make_compatible;
use crate::schema::{Unknown, builtin, unknown_fields};
use describe::Describer;

pub const RULE: Descriptor = Descriptor::new::<UnknownField>("unknown-field", Mode::Deny)
    .catching("A field that the requested version's schema lacks")
    .needing_manifest()
    .preventing(Harm::DropsInput)
    .with_options::<UnknownField>()
    .with_repair();

/// The annotation that keeps dropped fields, as a JSON object from path to value.
const DROPPED_FIELDS: &str = "prunesafe.dev/dropped-fields";

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct UnknownField {
    /// The strongest mode for built-in kinds.
    built_in_mode: Option<Mode>,
}

impl Rule for UnknownField {
    fn on_manifest(&self, context: &Context<'_>) -> Vec<Problem> {
        // kustomize does not look at the apiVersion of a patch that has a target.
        if context.subject.form != Form::Patch
            && context.crd.is_none()
            && let Some(problem) = identity::impossible(context)
        {
            return vec![Problem { fix: Fix::Safe(problem.fix.patch().to_vec()), ..problem }];
        }
        let subject = context.subject;
        // An object that has no schema gets no finding here. `check` only counts such objects.
        let has_schema = context.crd.is_some() || builtin::is_group(subject.gvk.group);
        let mut problems = if has_schema { in_manifest(context) } else { Vec::new() };
        // Report a deprecated version only if no field has a problem, because the fix for a field may change the
        // version.
        if problems.is_empty() && context.version().is_some_and(|version| version.deprecated) {
            problems.extend(context.crd.map(|crd| identity::deprecated(subject.gvk, crd)));
        }
        completed(context, problems)
    }

    fn on_release(&self, context: &Context<'_>) -> Vec<Problem> {
        completed(context, in_manifest(context))
    }

    fn on_write(&self, context: &Context<'_>, _: &Write<'_>) -> Vec<Problem> {
        let problems = match (context.crd, context.version()) {
            (Some(crd), Some(version)) => {
                write::check(context, crd, version).into_iter().chain(kept::newly_set(context)).collect()
            }
            (None, _) if builtin::is_group(context.subject.gvk.group) => built_in::check_write(context),
            // The API server has served this version, so our schema must be wrong.
            _ => vec![without_schema(context).advisory()],
        };
        completed(context, problems)
    }

    fn on_stored(&self, context: &Context<'_>) -> Vec<Problem> {
        let problems = match (&context.subject.applied, context.crd) {
            (_, Some(crd)) => stored::check(context, crd),
            (Some(applied), None) if builtin::is_group(context.subject.gvk.group) => {
                built_in::check(context, &applied.manifest)
            }
            _ => Vec::new(),
        };
        completed(context, problems)
    }

    fn on_drift<'a>(&self, context: &Context<'_>, drift: &Drift<'a>, open: &mut Unexplained<'a>) -> Vec<Diagnosis> {
        let describer = Describer::new(drift.manifest, context.subject, drift.schema, context.crd);
        open.explain(|difference| {
            let field = Unknown { path: difference.path.clone(), value: difference.declared };
            let (problem, is_old_version) = match difference.change {
                Change::Unknown if drift.is_unserved() => {
                    (identity::unserved(Gvk::of(drift.manifest), &drift.served), !drift.served.is_empty())
                }
                Change::Unknown => (
                    describer.describe(&field, "is dropped"),
                    context.crd.is_some_and(|crd| crd.served().any(|version| version.schema.declares(&field.path))),
                ),
                _ => return None,
            };
            Some(Diagnosis {
                problem,
                cause: Some(if is_old_version { Cause::OldVersion } else { Cause::UnknownField }),
            })
        })
    }

    fn on_incident(&self, context: &Context<'_>, incident: &Incident<'_>) -> Vec<Problem> {
        match *incident {
            Incident::UncheckedRelease { message, severity, acceptance } => {
                let hint = "Pipe the output of `helm template` into `prunesafe check -` instead.";
                let problem = Problem::new(&Path::of(&["data", "release"]), message.into(), hint);
                vec![Problem { severity, acceptance: Some(acceptance.into()), ..problem }]
            }
            Incident::UnpatchedCrd => {
                let message = "this CRD needs a patch, but the call to /mutate has failed.".into();
                let problem =
                    Problem::new(&Path::default(), message, "If this keeps happening, look at prunesafe's pods.");
                vec![Problem { severity: Severity::Undecided, ..problem }]
            }
            Incident::Interception => Vec::from_iter(terraform::replaced(context.subject)),
            _ => Vec::new(),
        }
    }

    /// An operator's own webhook decodes into its types, and so removes unknown fields before `/validate` sees them.
    /// Under interception strict validation is off too, so `/mutate` is the only chance to refuse them.
    fn denies_early(&self, _: &Subject<'_>, mode: Mode, is_intercepted: bool) -> bool {
        mode == Mode::Deny && is_intercepted
    }

    fn interests(&self, installed: &Installed<'_>) -> Vec<Interest> {
        let mut interests = self.repair_interests(installed);
        interests.push(kept::interest(installed));
        if self.built_in_mode != Some(Mode::Off) {
            interests.push(Interest::in_builtin_applies());
        }
        interests
    }

    fn repair_interests(&self, _: &Installed<'_>) -> Vec<Interest> {
        vec![Interest::in_applied_custom_resources()]
    }

    fn mode_for(&self, subject: &Subject<'_>, mode: Mode) -> Mode {
        if !builtin::is_group(subject.gvk.group) {
            return mode;
        }
        match mode.min(self.built_in_mode.unwrap_or(mode)) {
            // A built-in kind has no other version to write a field through to.
            Mode::Patch => Mode::Warn,
            mode => mode,
        }
    }
}

/// Makes the problems' patches work together, so that they are safe to apply, and adds the problems of embedded
/// manifests.
fn completed(context: &Context<'_>, mut problems: Vec<Problem>) -> Vec<Problem> {
    let mut patches: Vec<_> = problems.iter().map(|problem| problem.fix.patch().to_vec()).collect();
    if patches.len() > 1 {
        make_compatible(&mut patches.iter_mut().collect::<Vec<_>>());
    }
    for (problem, patch) in problems.iter_mut().zip(patches) {
        problem.fix = Fix::Safe(patch);
    }
    problems.extend(embedded::check(context));
    problems
}

/// The problem of a custom resource whose CRD we lack, or whose CRD lacks its version.
fn without_schema(context: &Context<'_>) -> Problem {
    let Some(crd) = context.crd else {
        let message =
            format!("it was not checked, because no schema is loaded for {}.", context.subject.gvk.api_version());
        let problem = Problem::new(&Path::default(), message, "Make sure that prunesafe can read its CRD.");
        return problem.with_confidence(Confidence::CurrentSchema).advisory();
    };
    let served: Vec<_> = crd.served().map(|version| &*version.api_version).collect();
    let path = Path::of(&["apiVersion"]);
    let message = format!("the CRD {} does not serve version {}.", crd.name(), context.subject.gvk.version);
    let hint = if served.is_empty() {
        "The CRD serves no version: upgrade it.".into()
    } else {
        format!("Set apiVersion to {}.", served.join(" or "))
    };
    let fitting = crd.served().find(|version| unknown_fields(&version.schema, context.subject.object).is_empty());
    let fix = Fix::Suggested(Vec::from_iter(fitting.map(|version| patch::replace(&path, &*version.api_version))));
    Problem { fix, ..Problem::new(&path, message, hint) }.with_confidence(Confidence::CurrentSchema)
}

fn in_manifest(context: &Context<'_>) -> Vec<Problem> {
    let Subject { object, gvk, .. } = *context.subject;
    let version = match context.version() {
        Some(version) => version,
        None if context.crd.is_none() && builtin::is_group(gvk.group) => return built_in::check(context, object),
        None => return vec![without_schema(context)],
    };
    let describer = Describer::new(object, context.subject, &version.schema, context.crd);
    let describe = |field| describer.describe(field, "would be dropped").with_confidence(Confidence::CurrentSchema);
    unknown_fields(&version.schema, object).iter().map(describe).chain(kept::newly_set(context)).collect()
}

fn dropped_fields<'a>(object: &'a Json<'a>) -> Json<'a> {
    object.annotations()[DROPPED_FIELDS].as_str().and_then(|text| Json::parse(text).ok()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::rules::testing::{World, applied, widget};

    #[test]
    fn only_the_write_that_brings_a_field_is_denied() {
        let world = World::new("");
        let old = applied("v1", json!({"parts": [{"x": 1}], "typo": 1}));
        assert_eq!(world.create(&old), ["deny spec.parts[0].x", "deny spec.typo"]);
        assert_eq!(world.update(&old, &old), ["warn spec.parts[0].x", "warn spec.typo"]);
        let moved = applied("v1", json!({"parts": [{}, {"x": 1}], "typo": 2, "fresh": 1}));
        assert_eq!(world.update(&old, &moved), ["deny spec.fresh", "warn spec.parts[1].x", "warn spec.typo"]);
        let doubled = applied("v1", json!({"parts": [{"x": 1}, {"x": 1}]}));
        assert_eq!(world.update(&old, &doubled), ["warn spec.parts[0].x", "deny spec.parts[1].x"]);
    }

    #[test]
    fn an_annotation_that_is_not_this_objects_manifest_proves_nothing() {
        let manifest = widget("v1", json!({"typo": 1})).to_string();
        for text in [
            manifest.replace("Widget", "Gadget"),
            manifest.replace("example.com", "example.org"),
            manifest.replace("/v1", "/v1alpha1"),
            manifest.replace(r#""w""#, r#""parent""#),
            manifest.replace("shop", "elsewhere"),
            manifest.replace('}', ""),
            "[]".into(),
        ] {
            let mut object = widget("v1", json!({}));
            object["metadata"]["annotations"] = json!({crate::gitops::LAST_APPLIED: text});
            assert_eq!(World::new("").create(&object), [""; 0], "{text}");
        }
    }

    #[test]
    fn restores_and_deletions_pass_but_the_restore_label_is_no_licence_afterwards() {
        let world = World::new("");
        let mut bad = applied("v1", json!({"typo": 1}));
        bad["metadata"]["labels"] = json!({"velero.io/restore-name": "r"});
        assert_eq!(world.create(&bad), ["warn spec.typo"]);
        let mut restored = widget("v1", json!({}));
        restored["metadata"]["labels"] = bad["metadata"]["labels"].clone();
        assert_eq!(world.update(&restored, &bad), ["deny spec.typo"]);
        bad["metadata"]["deletionTimestamp"] = json!("2026-01-01T00:00:00Z");
        assert_eq!(world.update(&restored, &bad), ["warn spec.typo"]);
    }

    #[test]
    fn a_typo_stays_old_when_the_manifest_changes_its_version_but_a_good_field_does_not() {
        let [v1, v1alpha1] = ["v1", "v1alpha1"].map(|version| applied(version, json!({"typo": 1, "region": "eu"})));
        assert_eq!(World::new("").update(&v1alpha1, &v1), ["warn spec.typo"]);
        assert_eq!(World::new("").storing([]).update(&v1, &v1alpha1), ["deny spec.region", "warn spec.typo"]);
    }

    #[test]
    fn a_kept_value_can_be_replaced_by_one_as_large() {
        let [old, mut new] = ["a", "b"].map(|letter| applied("v1", json!({"typo": letter.repeat(100 << 10)})));
        new["metadata"]["annotations"][super::DROPPED_FIELDS] =
            json!({"spec.typo": "a".repeat(100 << 10)}).to_string().into();
        assert_eq!(World::new("rules: {unknown-field: {mode: patch}}").update(&old, &new), ["patch spec.typo"]);
    }

    #[test]
    fn a_restored_value_does_not_hide_that_the_new_one_is_dropped() {
        let old = widget("v1alpha1", json!({}));
        let mut restored = applied("v1alpha1", json!({"region": "new"}));
        restored["spec"]["region"] = "stored".into();
        let findings =
            World::new("").live().storing([widget("v1", json!({"region": "stored"}))]).update(&old, &restored);
        assert_eq!(findings, ["deny spec.region"]);
    }

    #[test]
    fn only_what_the_api_server_has_not_pruned_needs_a_second_opinion() {
        let (proven, unproven) = (applied("v1", json!({"typo": 1})), widget("v1", json!({"typo": 1})));
        let world = World::new("").live();
        assert_eq!(world.create(&proven), ["deny spec.typo"]);
        assert_eq!(*world.asked.borrow(), [""; 0]);
        assert_eq!(world.create(&unproven), ["warn spec.typo"]);
        assert_eq!(*world.asked.borrow(), ["crd"]);
    }

    #[test]
    fn what_another_webhook_adds_is_never_denied() {
        let world = World::new("").live();
        assert_eq!(world.create(&widget("v1alpha1", json!({"region": "kept", "injected": 1}))), ["warn spec.injected"]);
    }

    #[test]
    fn a_null_only_warns_unless_it_hides_a_value_in_its_key() {
        let manifest = widget("v1", json!({"leftover": null, "size:hunter2": null}));
        assert_eq!(World::new("").file(&manifest), ["warn spec.leftover", "deny spec.size:..."]);
    }

    #[test]
    fn patch_mode_writes_through_again_when_the_same_manifest_is_applied_again() {
        let object = applied("v1alpha1", json!({"region": "eu"}));
        let world = |manager| World::new("rules: {unknown-field: {mode: patch}}").by("admin", manager);
        assert_eq!(world("argocd-controller").update(&object, &object), ["patch spec.region"]);
        assert_eq!(world("kubectl-label").update(&object, &object), ["warn spec.region"]);
    }

    #[test]
    fn a_version_that_is_not_served_is_denied_in_a_file() {
        assert_eq!(World::new("").file(&widget("v2", json!({}))), ["deny apiVersion"]);
    }

    #[test]
    fn patch_mode_denies_what_no_annotation_can_hold() {
        let world = World::new("rules: {unknown-field: {mode: patch}}");
        assert_eq!(world.create(&applied("v1", json!({"typo": "x".repeat(100 << 10)}))), ["patch spec.typo"]);
        assert_eq!(world.create(&applied("v1", json!({"typo": "x".repeat(130 << 10)}))), ["deny spec.typo"]);
    }
}
