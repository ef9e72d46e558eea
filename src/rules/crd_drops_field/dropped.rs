//! The fields that a new CRD drops, and the stored objects that use them.

use std::collections::{BTreeMap, BTreeSet};

use super::narrowing::{Narrowing, Role};
use crate::engine::{Context, Problem, Severity, View};
use crate::gitops::helm::{self, ReleaseId};
use crate::json::{Json, Path};
use crate::object::{is_left_by_typed_client, managed_fields};
use crate::rules::usage::{Shortfall, Usage, Usages, visit_stored};
use crate::schema::{Crd, Unknown, Version, unknown_fields_where};

const HINT: &str =
    "Keep the field in the CRD, or remove it from the objects first. If this is a downgrade, back up the objects.";

/// The fields that one CRD update drops. Show it the stored objects, and then ask for its losses.
pub struct DroppedFields<'a> {
    new: &'a Crd,
    narrowings: Vec<Narrowing<'a>>,
    in_use: Usages<'a, Topic<'a>>,
    causes: BTreeMap<Topic<'a>, Causes>,
}

/// A field, and the version through which the objects were listed.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Topic<'a> {
    path: String,
    view: &'a str,
}

/// Each cause is a pair: the index of a narrowing, and the index of the field's pattern in that narrowing, if there is
/// such a pattern.
type Causes = BTreeSet<(usize, Option<usize>)>;

/// A dropped field that stored objects use, or may use.
pub struct Loss<'a> {
    path: String,
    /// `None` if no object that was seen uses the field.
    usage: Option<&'a Usage>,
    /// The schemas that drop the field, each with the field's pattern there.
    pub places: Vec<(&'a Narrowing<'a>, Option<&'a Path<'a>>)>,
}

impl<'a> DroppedFields<'a> {
    pub fn between(old: &'a Crd, new: &'a Crd, max_names: usize) -> Self {
        Self {
            new,
            narrowings: Narrowing::all_between(old, new),
            in_use: Usages::new(old, max_names),
            causes: BTreeMap::new(),
        }
    }

    /// Leaves out the versions that are only served, and in which no object is stored.
    pub fn in_stored_versions(mut self) -> Self {
        self.narrowings.retain(|narrowing| narrowing.role != Role::Served);
        self
    }

    /// The versions through which the objects must be listed.
    pub fn views(&self) -> Vec<&'a Version> {
        let by_name: BTreeMap<_, _> =
            self.narrowings.iter().filter_map(|it| it.view).map(|it| (&it.name, it)).collect();
        by_name.into_values().collect()
    }

    /// Why even a complete list of the objects does not show every dropped field that is in use.
    pub fn blind_spot(&self) -> Option<&'static str> {
        if self.narrowings.iter().any(|it| it.view.is_none() && it.role != Role::Served) {
            return Some("No served version shows every stored field.");
        }
        self.in_use.is_full().then_some("The objects use too many such fields to name them all.")
    }

    /// Lists the stored objects. If the update is part of an upgrade of `release`, some fields in that release's
    /// objects do not count: those that only Helm has set and that the new storage version lacks. Helm writes those
    /// objects next, and their manifests cannot have such a field.
    pub fn look_in_cluster(
        &mut self,
        old: &Crd,
        release: Option<ReleaseId<'_>>,
        context: &Context<'_>,
    ) -> Option<Shortfall> {
        if !old.is_established {
            return None;
        }
        let (mut shortfall, new) = (None, self.new);
        for view in self.views() {
            let has_left_chart = |path: &Path<'_>| {
                (!new.converts || new.storage().name == view.name) && new.storage().schema.at(path).is_none()
            };
            shortfall = shortfall.or(visit_stored(old, view, View::Whole, context.lookup, &mut |object| {
                let is_in_release = release.is_some() && ReleaseId::of(object) == release;
                self.look_in(object, &view.name, |path| {
                    !(is_in_release && has_left_chart(path) && is_helms_alone(object, path)
                        || is_left_by_typed_client(object, path, context.deployers))
                });
            }));
        }
        shortfall.or_else(|| self.blind_spot().map(Shortfall::lasting))
    }

    /// Records the object's dropped fields for which `counts` is true. The object was listed through the version
    /// `view`.
    pub fn look_in(&mut self, object: &Json<'_>, view: &str, counts: impl Fn(&Path<'_>) -> bool) {
        let (mut causes, mut at_stake) = (BTreeMap::<_, Causes>::new(), BTreeSet::new());
        for (index, narrowing) in self.narrowings.iter().enumerate() {
            let Some(view) = narrowing.view.filter(|it| it.name == view) else { continue };
            let Narrowing { before, role, .. } = narrowing;
            let matters =
                *role != Role::Served || managed_fields::entries(object).any(|it| it.version() == before.name);
            for field in self.lost_by(narrowing, object).iter().filter(|field| counts(&field.path)) {
                let topic = Topic { path: field.path.without_indexes().to_string(), view: &view.name };
                at_stake.extend(matters.then(|| topic.clone()));
                causes.entry(topic).or_default().insert((index, narrowing.pattern_of(&field.path)));
            }
        }
        for (topic, causes) in causes.into_iter().filter(|(topic, _)| at_stake.contains(topic)) {
            if self.in_use.add(topic.clone(), object) {
                self.causes.entry(topic).or_default().extend(causes);
            }
        }
    }

    /// The object's fields that this narrowing loses. A default value counts only if the new storage version has the
    /// field and would not fill in the same value.
    fn lost_by<'o>(&self, narrowing: &Narrowing<'_>, object: &'o Json<'o>) -> Vec<Unknown<'o>> {
        let is_set_in = |version: &Version, path: &Path<'_>, value: &Json<'_>| {
            version.schema.at(path).map(|field| !field.defaults_to(value))
        };
        unknown_fields_where(&narrowing.after.schema, object, |path, value| {
            !value.is_null()
                && is_set_in(narrowing.before, path, value)
                    .is_some_and(|is_set| is_set || is_set_in(self.new.storage(), path, value) == Some(true))
        })
    }

    /// The dropped fields that are in use. If `is_partial`, not all objects were seen, so the other dropped fields are
    /// included too.
    pub fn losses(&self, is_partial: bool) -> Vec<Loss<'_>> {
        let place = |&(index, pattern): &(usize, Option<usize>)| {
            let narrowing = self.narrowings.get(index)?;
            Some((narrowing, pattern.and_then(|pattern| narrowing.patterns.get(pattern))))
        };
        let loss =
            |path, usage, causes: &Causes| Loss { path, usage, places: causes.iter().filter_map(place).collect() };
        let used =
            self.causes.iter().map(|(topic, causes)| loss(topic.path.clone(), self.in_use.by_topic.get(topic), causes));
        let mut losses: Vec<_> = used.collect();
        if is_partial {
            let (known, mut unseen) =
                (self.causes.values().flatten().collect::<BTreeSet<_>>(), BTreeMap::<_, Causes>::new());
            for (index, narrowing) in self.narrowings.iter().enumerate() {
                for (number, pattern) in narrowing.patterns.iter().enumerate() {
                    let cause = (index, Some(number));
                    if !known.contains(&cause) {
                        unseen.entry(pattern.to_string()).or_default().insert(cause);
                    }
                }
            }
            let unseen = unseen.into_iter().map(|(path, causes)| loss(path, None, &causes));
            losses.extend(unseen.filter(|loss| loss.role() != Role::Served));
        }
        losses
    }
}

fn is_helms_alone(object: &Json<'_>, path: &Path<'_>) -> bool {
    let mut owners = managed_fields::owners(object, path).peekable();
    owners.peek().is_some() && owners.all(|entry| helm::is_manager(entry.manager()))
}

impl Loss<'_> {
    pub fn role(&self) -> Role {
        self.places.iter().map(|(narrowing, _)| narrowing.role).max().unwrap_or(Role::Storage)
    }

    /// Whether the field is certain to be lost.
    pub fn is_certain(&self) -> bool {
        self.usage.is_some() && self.role() == Role::Storage
    }

    /// Whether the field is in `status`. Such a field causes no refusal and no repair: nobody applies it, and the
    /// operator computes it again.
    pub fn is_in_status(&self) -> bool {
        self.path.split('.').next() == Some("status")
    }

    pub fn problem(&self, shortfall: Option<&Shortfall>) -> Problem {
        let (path, role) = (&self.path, self.role());
        let mut versions = self.places.iter().filter(|(it, _)| it.role == role).map(|(it, _)| &*it.before.name);
        let version = versions.next().unwrap_or_default();
        let use_of_it = self.usage.map_or("stored objects may use".into(), |usage| format!("is set in {usage}"));
        let mut message = format!("this update removes {path}, which {use_of_it}.");
        let mut hint = HINT.to_owned();
        match role {
            Role::Storage => {}
            Role::EarlierStorage => {
                message = format!(
                    "{message} The field is in {version}, and the objects may still be stored in that version."
                );
                hint = format!(
                    "Keep the field in the CRD. Or migrate first: write each object once, and then remove {version} from status.storedVersions."
                );
            }
            Role::Served => {
                message = format!(
                    "{message} The field is in {version}, and the objects have been written through that version."
                )
            }
        }
        if let Some(Shortfall { caveat, .. }) = shortfall {
            message = format!("{message} {caveat}");
        }
        let problem = Problem {
            path: path.clone(),
            // Of two repairs with the same pointer, only the first is made.
            pointer: Path::of(&[version, path]).pointer(),
            severity: shortfall.filter(|_| self.usage.is_none()).map_or(Severity::Irreparable, |it| it.severity),
            loses_data: self.usage.is_some(),
            ..Problem::new(&Path::default(), message, hint)
        };
        let problem = problem.harmless_if(self.is_in_status() || role == Role::Served);
        match self.usage {
            Some(usage) => usage.attach_to(problem),
            None => problem,
        }
    }
}
