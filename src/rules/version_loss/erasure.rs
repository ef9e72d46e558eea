//! An update through a version that lacks stored fields.

use std::cell::LazyCell;
use std::collections::HashSet;

use super::outage;
use super::remedy;
use crate::compare::align::{Aligner, Place};
use crate::engine::accept::ACCEPT;
use crate::engine::{Context, Mode, Problem, Repair, Severity};
use crate::gitops::Delivery;
use crate::json::{Json, Path, Step, patch};
use crate::object::{is_left_by_typed_client, managed_fields};
use crate::schema::move_to_complete_version;
use crate::schema::{Crd, Obstacles, Unknown, Version, dropped_by, may_be_cut_short, only_in};

/// An update through `version`, which lacks some of the storage version's fields.
pub struct Update<'a> {
    pub context: &'a Context<'a>,
    pub crd: &'a Crd,
    pub version: &'a Version,
    pub old: &'a Json<'a>,
}

impl<'a> Update<'a> {
    /// `None` unless the write is one that can erase a field.
    pub fn of(context: &'a Context<'a>) -> Option<Self> {
        let version = context.version().filter(|version| version.erases)?;
        Some(Self { context, crd: context.crd?, version, old: context.subject.old()? })
    }

    /// The fields of the schema that this version lacks, and whose parent the object has.
    pub fn erasable(&self) -> Vec<Path<'a>> {
        let mut erasable = dropped_by(&self.crd.storage().schema, &self.version.schema);
        erasable.retain(|path| has_any(self.old, path.parent()));
        erasable
    }

    /// Finds the stored fields that the update would erase, each with its repair if it can be put back.
    pub fn check(&self) -> Vec<Problem> {
        let erasable = self.erasable();
        if erasable.is_empty() {
            return Vec::new();
        }
        match self.context.with_stored(|stored| self.against(stored)) {
            Ok(problems) => problems.unwrap_or_default(),
            // Under an open CRD, the request's old object includes the stored fields, so it can still be checked.
            Err(reason) => self.against(self.old).into_iter().chain(self.check_unread(&erasable, &reason)).collect(),
        }
    }

    /// Finds the stored fields that a write to `scale` would erase. Such a write rewrites the whole object as its
    /// version shows it, and a webhook can patch only the Scale.
    pub fn check_scale(&self) -> Vec<Problem> {
        let (storage, visible) = (&self.crd.storage().schema, &self.version.schema);
        let erased = |stored: &Json<'_>, path: &Path<'_>| {
            let problem = self.unrestorable(path, "a scale write can change nothing else");
            let is_harmless =
                stored.is_being_deleted() || is_left_by_typed_client(stored, path, self.context.deployers);
            Problem { acceptance: stored.annotations()[ACCEPT].as_str().map(String::from), ..problem }
                .harmless_if(is_harmless)
        };
        match self
            .context
            .with_stored(|it| only_in(storage, visible, it).iter().map(|field| erased(it, &field.path)).collect())
        {
            Ok(problems) => problems.unwrap_or_default(),
            Err(reason) => Vec::from_iter(self.check_unread_scale(&dropped_by(storage, visible), &reason)),
        }
    }

    /// Finds what the update erases of this stored object.
    fn against(&self, stored: &Json<'_>) -> Vec<Problem> {
        let subject = self.context.subject;
        let storage = &self.crd.storage().schema;
        let old_manifest = subject.old_applied().unwrap_or_default();
        let mut aligner = Aligner::new(&self.version.schema, storage, stored, subject.object);
        let fields = only_in(storage, &self.version.schema, stored);
        if let Some(last) = fields.last().filter(|_| may_be_cut_short(&fields)) {
            return vec![self.unrestorable(&last.path.without_indexes(), "there are too many such fields")];
        }
        // Under an open CRD, an edited list item may still have its field.
        let kept: LazyCell<HashSet<_>, _> =
            LazyCell::new(|| only_in(storage, &self.version.schema, subject.object).iter().map(in_any_item).collect());
        let obstacles = LazyCell::new(|| Obstacles::of(self.version, self.old, subject.object));
        let (mut problems, mut given_up) = (Vec::new(), None);
        for field in fields {
            let is_harmless = || is_left_by_typed_client(stored, &field.path, self.context.deployers);
            match aligner.place(&field.path) {
                Place::Removed => {}
                Place::At(path) if subject.object.at(&path).is_some() => {}
                _ if self.is_taken_out_of_manifest(&field.path, &old_manifest) => {}
                Place::At(path) if self.is_given_up_by_its_owner(&field.path, stored) => given_up = Some(path),
                Place::At(path) => {
                    let mut problem = self.restored(&path, field.value, &obstacles).harmless_if(is_harmless());
                    if let Some(repair) = &mut problem.repair {
                        repair.operations.extend(outage::mark_if_unowned(subject.object, &field.path, stored));
                    }
                    problems.push(problem);
                }
                Place::Ambiguous if self.crd.openness.has_open_nodes() && kept.contains(&in_any_item(&field)) => {}
                Place::Ambiguous => {
                    let problem = self.unrestorable(
                        &field.path,
                        "the field is in a list that has changed, and the list has no keys to match old and new items",
                    );
                    problems.push(problem.harmless_if(is_harmless()));
                }
            }
        }
        for repair in problems.iter_mut().filter_map(|problem| problem.repair.as_mut()) {
            repair.changes_hidden_field = given_up.is_some();
        }
        // A repair that stores a field fixes managedFields in any case.
        if problems.iter().all(|problem| problem.repair.is_none()) {
            problems.extend(given_up.and_then(|path| self.owner_moved_to_old_version(&path)));
        }
        problems
    }

    /// Whether a server-side apply removes the field on purpose: its manager had applied it, and
    /// now nobody owns it.
    fn is_given_up_by_its_owner(&self, path: &Path<'_>, stored: &Json<'_>) -> bool {
        let subject = self.context.subject;
        let manager = subject.write().map_or("", |write| write.field_manager);
        let mut entries_now = managed_fields::entries(subject.object).peekable();
        managed_fields::entries(self.old).any(|entry| entry.is_apply_by(manager) && entry.owns(path, stored))
            && entries_now.peek().is_some()
            && !entries_now.any(|entry| entry.owns(path, stored))
    }

    /// The problem of `managedFields` entries for the old version, after an apply through that version has removed a
    /// field. Unless the entries are moved to another version, the owner can never apply the field again.
    fn owner_moved_to_old_version(&self, removed: &Path<'_>) -> Option<Problem> {
        if self.context.mode != Mode::Patch {
            return None;
        }
        let repair = Repair {
            summary: "prunesafe changed those entries to a version that has the field.",
            is_quiet: true,
            changes_hidden_field: true,
            operations: vec![move_to_complete_version(self.context.subject.object, self.crd)?],
            ..Repair::default()
        };
        let old = &self.version.name;
        let message = format!(
            "this apply removes {removed}. metadata.managedFields has entries for {old}. Those entries would prevent a later apply from setting the field."
        );
        let problem = Problem::new(&Path::of(&["metadata", "managedFields"]), message, remedy(self.crd, self.version));
        Some(Problem { repair: Some(repair), ..problem }.advisory())
    }

    /// Whether a client-side apply removes the field on purpose.
    fn is_taken_out_of_manifest(&self, path: &Path<'_>, old_manifest: &Json<'_>) -> bool {
        let Some(applied) = &self.context.subject.applied else { return false };
        applied.delivery == Delivery::New && old_manifest.at(path).is_some() && applied.manifest.at(path).is_none()
    }

    /// Why no patch can set this field. The API server discards a patch to `status` in a normal write, and a patch to
    /// anything else in a status write.
    fn obstacle(&self, path: &Path<'_>) -> Option<&'static str> {
        match (self.context.subject.is_status_write(), path.is_under("status")) {
            (true, false) => Some("a status write can change nothing else"),
            (false, true) if self.version.has_status => Some("only a status write can change it"),
            _ => None,
        }
    }

    fn restored(&self, path: &Path<'_>, value: &Json<'_>, obstacles: &Obstacles<'_>) -> Problem {
        if let Some(reason) = self.obstacle(path) {
            return self.unrestorable(path, reason);
        }
        // Under an open CRD the old object has the field too, so restoring it changes nothing.
        if let Some(reason) = obstacles.to_adding(path).filter(|_| self.old.at(path).is_none()) {
            let hint = match self.crd.complete_view() {
                Some(safe) => format!(
                    "First migrate {path} to the field that replaces it in {}, or remove the field. Make that change through {}.",
                    self.version.name, safe.api_version
                ),
                None => remedy(self.crd, self.version),
            };
            return Problem {
                hint,
                ..self.unrestorable(path, &format!("the API server would then refuse the write: {reason}"))
            };
        }
        let Some(value) = value.to_value() else { return self.unrestorable(path, "it is nested too deeply") };
        let repair = Repair {
            summary: "The field was restored.",
            stores_field: true,
            operations: vec![patch::add(path, value)],
            ..Repair::default()
        };
        Problem { repair: Some(repair), ..self.erased(path) }
    }

    fn erased(&self, path: &Path<'_>) -> Problem {
        let message =
            format!("{path} is stored but is not in {}, so this update would erase it.", self.version.api_version);
        Problem::new(path, message, remedy(self.crd, self.version)).losing_data()
    }

    /// The problem of a field that is certain to be erased. A field in `status` is denied only in `deny` mode, because
    /// the operator computes it again.
    pub fn unrestorable(&self, path: &Path<'_>, reason: &str) -> Problem {
        let erased = self.erased(path);
        let message = format!("{} The field cannot be restored, because {reason}.", erased.message);
        let severity = if path.is_under("status") { Severity::Deniable } else { Severity::Irreparable };
        Problem { message, severity, ..erased }
    }
}

/// Identifies a field by its path and its value, whichever list item it is in.
fn in_any_item(field: &Unknown<'_>) -> (String, String) {
    (field.path.without_indexes().verbatim(), field.value.to_string())
}

/// Whether the value has anything at this path. A step into a list matches any item, and `*` matches any key of a map.
pub fn has_any(value: &Json<'_>, path: &[Step<'_>]) -> bool {
    match path.split_first() {
        None => true,
        Some((Step::Key("*"), rest)) => value.members().iter().any(|member| has_any(&member.value, rest)),
        Some((Step::Key(key), rest)) => value.get(key).is_some_and(|child| has_any(child, rest)),
        Some((Step::Index(_) | Step::Each, rest)) => value.items().iter().any(|item| has_any(item, rest)),
    }
}
