//! Handles a CRD update that drops fields which are in use. `patch` mode keeps those fields until no object uses them.

use std::collections::BTreeMap;

use json_patch::PatchOperation;

use super::dropped::{DroppedFields, Loss};
use super::narrowing::Role;
use crate::engine::{Context, Mode, Problem, Repair};
use crate::gitops::helm::ReleaseId;
use crate::json::{Json, Path, patch};
use crate::rules::usage::{NAMES_IN_RECORD, Shortfall};
use crate::schema::{Crd, Detail, dropped_by, kept};

const HINT_FOR_KEPT: &str =
    "Remove the field from the objects when they no longer need it. The next update of the CRD then drops the field.";

/// A CRD, as it was written and compiled.
#[derive(Clone, Copy)]
pub struct Revision<'a> {
    pub tree: &'a Json<'a>,
    pub crd: &'a Crd,
}

/// The problems of a Helm release that is about to replace the `old` CRD by the `new` CRD. Nothing is applied yet, so a
/// certain loss is refused even in `patch` mode. If the loss is not certain, `patch` mode keeps the field later, when
/// Helm writes the CRD.
pub fn problems_of_release(old: &Crd, new: &Crd, release: ReleaseId<'_>, context: &Context<'_>) -> Vec<Problem> {
    let mut dropped = DroppedFields::between(old, new, NAMES_IN_RECORD).in_stored_versions();
    let shortfall = dropped.look_in_cluster(old, Some(release), context);
    // A field that is kept already was dropped by an earlier revision, and must not block every later upgrade.
    let is_kept_already = |loss: &Loss<'_>| {
        loss.places
            .iter()
            .all(|(narrowing, pattern)| pattern.is_some_and(|it| kept::is_kept(&narrowing.before.schema, it)))
    };
    let is_left_to_write = |loss: &Loss<'_>| {
        context.mode == Mode::Patch
            && !loss.is_in_status()
            && has_places(loss)
            && (!loss.is_certain() || is_kept_already(loss))
    };
    let losses = dropped.losses(shortfall.is_some());
    losses.iter().filter(|loss| !is_left_to_write(loss)).map(|loss| loss.problem(shortfall.as_ref())).collect()
}

/// The problems of a write that replaces one CRD by the other, with their repairs in `patch` mode.
pub fn problems_of_write(
    old: Revision<'_>,
    new: Revision<'_>,
    release: Option<ReleaseId<'_>>,
    context: &Context<'_>,
) -> Vec<Problem> {
    if context.mode != Mode::Patch {
        let mut dropped = DroppedFields::between(old.crd, new.crd, NAMES_IN_RECORD).in_stored_versions();
        let shortfall = dropped.look_in_cluster(old.crd, release, context);
        return dropped.losses(shortfall.is_some()).iter().map(|loss| loss.problem(shortfall.as_ref())).collect();
    }
    // The update may still contain fields that we kept earlier. Leave them out, so that the stored objects show which
    // of them are still needed.
    let carried = carried_fields(old.crd, new);
    let authors = without(new.tree, &carried);
    let mut dropped = DroppedFields::between(old.crd, authors.as_ref().unwrap_or(new.crd), NAMES_IN_RECORD);
    let shortfall = dropped.look_in_cluster(old.crd, release, context);
    let mut losses = dropped.losses(shortfall.is_some());

    let is_uniform = !kept::uniform_versions(new.tree).is_empty();
    let is_needed = |field: &Carried<'_>| {
        let mut places = losses.iter().flat_map(|loss| &loss.places);
        places.any(|(it, pattern)| field.is(if is_uniform { field.version } else { &it.after.name }, *pattern))
    };
    let unused = carried.iter().filter(|field| authors.is_some() && shortfall.is_none() && !is_needed(field));
    let mut problems: Vec<_> = unused.map(Carried::problem_of_no_use).collect();
    for loss in &mut losses {
        loss.places
            .retain(|(narrowing, pattern)| !carried.iter().any(|field| field.is(&narrowing.after.name, *pattern)));
    }
    losses.retain(|loss| !loss.places.is_empty());
    problems.extend(losses.iter().filter_map(|loss| with_repair(loss, shortfall.as_ref(), old.tree, new.tree)));
    problems
}

fn has_places(loss: &Loss<'_>) -> bool {
    let mut stored = loss.places.iter().filter(|(narrowing, _)| narrowing.role != Role::Served);
    stored.all(|(narrowing, pattern)| pattern.is_some_and(|it| kept::has_place(&narrowing.after.schema, it)))
}

/// The problem of a loss, with its repair if it has one. `None` if the field cannot be kept and does not need to be.
fn with_repair(loss: &Loss<'_>, shortfall: Option<&Shortfall>, old: &Json<'_>, new: &Json<'_>) -> Option<Problem> {
    let mut problem = loss.problem(shortfall);
    if loss.is_in_status() || shortfall.is_some_and(|it| it.has_no_cluster) {
        return (loss.role() != Role::Served).then_some(problem);
    }
    let mut operations = Vec::new();
    let uniform_versions = kept::uniform_versions(new);
    // If two schemas describe one field, the later wins. So the schema that the objects are stored by must come last.
    let mut places = loss.places.clone();
    places.sort_by_key(|(narrowing, _)| narrowing.role);
    for (narrowing, pattern) in places {
        let targets = if uniform_versions.is_empty() { &[&*narrowing.after.name][..] } else { &uniform_versions };
        let keep = |pattern| {
            let in_each =
                targets.iter().map(|target| kept::keep((old, &narrowing.before.name), (new, target), pattern));
            in_each.collect::<Option<Vec<_>>>().map(|patches| patches.concat())
        };
        match pattern.filter(|it| kept::has_place(&narrowing.after.schema, it)).and_then(keep) {
            Some(keeping) => operations.extend(keeping),
            None if narrowing.role == Role::Served => {}
            None => {
                problem.message.push_str(" The field cannot be kept, because the type of its parent has changed.");
                return Some(problem);
            }
        }
    }
    if operations.is_empty() {
        return None;
    }
    let summary = "The field was kept in the CRD, so no data is lost.";
    let is_vital = loss.role() != Role::Served;
    let repair = Repair { summary, keeps_schema: true, is_vital, operations, ..Repair::default() };
    let hint = match loss.places.iter().find(|(narrowing, _)| narrowing.role == Role::EarlierStorage) {
        Some((narrowing, _)) if loss.role() == Role::EarlierStorage => hint_for_earlier_storage(&narrowing.before.name),
        _ => HINT_FOR_KEPT.into(),
    };
    Some(Problem { repair: Some(repair), hint, ..problem })
}

/// The hint for a field that is kept in an earlier storage version. The current storage version may still have the
/// field, so the hint does not ask to remove the field from the objects.
fn hint_for_earlier_storage(version: &str) -> String {
    format!(
        "Write each object once, and remove {version} from status.storedVersions. The next update of the CRD then drops the field."
    )
}

/// A kept field that both the old and the new CRD have.
struct Carried<'a> {
    version: &'a str,
    pattern: Path<'a>,
    removal: Vec<PatchOperation>,
}

impl Carried<'_> {
    fn is(&self, version: &str, pattern: Option<&Path<'_>>) -> bool {
        self.version == version && pattern == Some(&self.pattern)
    }

    fn problem_of_no_use(&self) -> Problem {
        let Self { version, pattern, removal } = self;
        let message =
            format!("{pattern} was kept in {version} for the stored objects. No object uses the field any more.");
        let repair =
            Repair { summary: "The field was removed from the CRD.", operations: removal.clone(), ..Repair::default() };
        let pointer = Path::of(&[version]).join(pattern).pointer();
        Problem { repair: Some(repair), pointer, ..Problem::new(pattern, message, "Nothing needs to be done.") }
            .advisory()
    }
}

fn carried_fields<'a>(old: &Crd, new: Revision<'a>) -> Vec<Carried<'a>> {
    let mut carried = Vec::new();
    for version in new.crd.versions().filter(|_| new.crd.has_kept_fields) {
        let Some(before) = old.any_version(&version.name) else { continue };
        let kept_before = kept::patterns(&before.schema);
        // If a kept field has lost some of its nested fields in the new CRD, treat that as an ordinary narrowing.
        let is_whole = |pattern: &Path<'_>| match (before.schema.at(pattern), version.schema.at(pattern)) {
            (Some(before), Some(after)) => dropped_by(before, after).is_empty(),
            _ => true,
        };
        for pattern in kept::patterns(&version.schema).into_iter().filter(|it| kept_before.contains(it) && is_whole(it))
        {
            let removal = kept::release(new.tree, &version.name, &pattern);
            carried.extend(removal.map(|removal| Carried { version: &version.name, pattern, removal }));
        }
    }
    carried
}

/// The CRD without these fields. `None` if there are none.
fn without(crd: &Json<'_>, fields: &[Carried<'_>]) -> Option<Crd> {
    if fields.is_empty() {
        return None;
    }
    let removals: Vec<_> = fields.iter().flat_map(|field| field.removal.clone()).collect();
    Crd::compile(&Json::parse(&patch::applied(crd, &removals)?).ok()?, Detail::Fields).ok()
}

/// The fields that are kept in a stored CRD.
pub fn problems_of_kept_fields(crd: &Crd) -> Vec<Problem> {
    let mut hints = BTreeMap::new();
    for version in crd.versions().filter(|_| crd.has_kept_fields) {
        for pattern in kept::patterns(&version.schema) {
            if version.name != crd.storage().name
                && crd.stored_versions.contains(&version.name)
                && !kept::is_kept(&crd.storage().schema, &pattern)
            {
                hints.insert(pattern, hint_for_earlier_storage(&version.name));
            } else {
                hints.entry(pattern).or_insert_with(|| HINT_FOR_KEPT.into());
            }
        }
    }
    let problem = |(pattern, hint): (Path<'_>, String)| {
        let message = format!(
            "{pattern} was removed by the CRD's author. prunesafe has kept the field, because stored objects use it."
        );
        Problem::new(&pattern, message, hint).advisory()
    };
    hints.into_iter().map(problem).collect()
}
