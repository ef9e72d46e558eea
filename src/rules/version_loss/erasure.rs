//! An update through a version that lacks stored fields.

use std::collections::BTreeSet;

use super::align::{Aligner, Place};
use super::remedy;
use crate::json::{Json, Path, Step, patch};
use crate::rules::{Case, Problem, Repair, Unavailable};
use crate::schema::{Crd, Node, Version, dropped_by, only_in};

pub fn judge<'a>(case: &'a Case<'a>, crd: &'a Crd, version: &'a Version, old: &'a Json<'a>) -> Vec<Problem> {
    let update = Update { case, crd, version, old };
    if crd.interception.opened && !crd.interception.prunes {
        return update.against(old);
    }
    let view = crd.complete_view().ok_or_else(|| Unavailable("no served version shows every stored field".into()));
    match view.and_then(|view| case.lookup.stored(crd, view, case.subject.namespace, case.subject.name)) {
        Ok(text) => {
            let stored = text.as_deref().and_then(|text| Json::parse(text).ok()).unwrap_or_default();
            // Otherwise this write is bound to conflict, and comes back with the newer object.
            let is_current = stored["metadata"]["resourceVersion"] == old["metadata"]["resourceVersion"];
            if is_current { update.against(&stored) } else { Vec::new() }
        }
        Err(reason) => update.unread(&reason),
    }
}

struct Update<'a> {
    case: &'a Case<'a>,
    crd: &'a Crd,
    version: &'a Version,
    old: &'a Json<'a>,
}

impl Update<'_> {
    fn against(&self, stored: &Json<'_>) -> Vec<Problem> {
        let subject = self.case.subject;
        let old_applied = subject.old_applied().filter(|_| subject.is_applying()).unwrap_or_default();
        let is_taken_out = |path: &Path<'_>| {
            old_applied.at(path).is_some() && subject.applied.as_ref().is_some_and(|new| new.at(path).is_none())
        };
        let mut aligner = Aligner::new(&self.version.schema, &self.crd.storage().schema, stored, subject.object);
        let mut problems = Vec::new();
        for field in only_in(&self.crd.storage().schema, &self.version.schema, stored) {
            let path = match aligner.place(&field.path) {
                Place::At(path) if subject.object.at(&path).is_none() && !is_taken_out(&field.path) => path,
                Place::At(_) | Place::Removed => continue,
                Place::Ambiguous => {
                    problems.push(self.unrestorable(&field.path, "its list changed and has no keys to match items by"));
                    continue;
                }
            };
            problems.push(match (self.obstacle(&path), field.value.to_value()) {
                (Some(reason), _) => self.unrestorable(&path, reason),
                (None, None) => self.unrestorable(&path, "it is nested too deeply"),
                (None, Some(value)) => {
                    let repair = Repair {
                        summary: "It was restored.",
                        operations: vec![patch::add(&path, value)],
                        ..Repair::default()
                    };
                    Problem { repair: Some(repair), ..self.erased(&path) }
                }
            });
        }
        problems
    }

    /// The API server discards a patch to the half of the object that the request does not write.
    fn obstacle(&self, path: &Path<'_>) -> Option<&'static str> {
        match (self.case.subject.is_status_write(), path.is_under("status")) {
            (true, false) => Some("a status write can change nothing else"),
            (false, true) if self.version.has_status => Some("only a status write can change it"),
            _ => None,
        }
    }

    /// Without the stored object, `managedFields` still names most of what it has.
    fn unread(&self, reason: &Unavailable) -> Vec<Problem> {
        let entries = self.old["metadata"]["managedFields"].items();
        let owned: Vec<_> = entries.iter().map(|entry| entry["fieldsV1"].expanded()).collect();
        let mut listed = BTreeSet::new();
        for fields in &owned {
            collect_unknown(fields, &self.version.schema, &mut Path::default(), &mut listed);
        }
        let storage = &self.crd.storage().schema;
        listed.retain(|path| {
            storage.at(path).is_some()
                && has_any(self.case.subject.object, path.parent())
                && !has_any(self.case.subject.object, path)
        });
        let mut problems: Vec<_> = listed.iter().map(|path| self.unrestorable(path, &reason.0)).collect();

        // It says nothing of what is inside a list without keys.
        let is_hidden = |path: &Path<'_>| {
            let is_atomic = |depth| {
                path.get(depth) == Some(&Step::Each)
                    && path.get(..depth).and_then(|list| storage.at(list)).is_some_and(|list| list.list_keys.is_empty())
            };
            (entries.is_empty() || (0..path.len()).any(is_atomic)) && has_any(self.old, path.parent())
        };
        if problems.is_empty()
            && self.case.lookup.is_live()
            && let Some(path) = dropped_by(storage, &self.version.schema).into_iter().find(is_hidden)
        {
            let message = format!(
                "this update erases fields such as {path} if they are stored. That is not known, because {reason}."
            );
            problems.push(Problem::new(&path, message, remedy(self.crd, self.version)).advisory());
        }
        problems
    }

    fn erased(&self, path: &Path<'_>) -> Problem {
        let message = format!(
            "{path} is stored but is not in {}, so this update would erase it.",
            self.crd.api_version(self.version)
        );
        Problem::new(path, message, remedy(self.crd, self.version))
    }

    fn unrestorable(&self, path: &Path<'_>, reason: &str) -> Problem {
        let mut problem = self.erased(path);
        problem.message = format!("{} It cannot be restored, because {reason}.", problem.message);
        problem
    }
}

/// Walks a `fieldsV1` set, in which `f:name` is a field and `k:{...}` a list item.
fn collect_unknown<'a>(set: &'a Json<'a>, schema: &Node, path: &mut Path<'a>, found: &mut BTreeSet<Path<'a>>) {
    for member in set.members() {
        let (step, child) = match member.key.split_once(':') {
            Some(("f", name)) => (Step::Key(name), schema.child(name)),
            Some(("k", _)) => (Step::Each, Some(schema.item())),
            _ => continue,
        };
        path.push(step);
        match child {
            Some(child) => collect_unknown(&member.value, child, path, found),
            None => _ = found.insert(path.clone()),
        }
        path.pop();
    }
}

/// Whether anything stands at a path that may go through any item of a list.
fn has_any(value: &Json<'_>, path: &[Step<'_>]) -> bool {
    match path.split_first() {
        None => true,
        Some((Step::Key(key), rest)) => value.get(key).is_some_and(|child| has_any(child, rest)),
        Some((_, rest)) => value.items().iter().any(|item| has_any(item, rest)),
    }
}
