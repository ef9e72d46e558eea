//! The field is at the wrong level, or has moved into a group of fields.

use super::spelling::{is_same_word, words};
use super::{Field, Hint, fits};
use crate::json::{Json, Path, Step, patch};
use crate::schema::{Node, Shape};

/// How far each [`Reach`] searches, counted as levels up plus levels down.
const NEAR_DISTANCE: usize = 3;
const FAR_DISTANCE: usize = 7;
const MAX_NAMED_PLACES: usize = 3;

/// Field names that are common, and that have a different meaning in each object.
const COMMON_NAMES: &str =
    "apiVersion enabled group id key kind mode name namespace path port spec type url value version";

pub fn is_common(key: &str) -> bool {
    COMMON_NAMES.split(' ').any(|name| name == key)
}

/// How far to look for the field's place.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reach {
    /// So close that, if only one place fits, the field must belong there.
    Near,
    /// So far that a match may be a coincidence. Such a hint is still better than "remove it".
    Far,
}

/// The hint for a field that another place in the schema would take.
pub(super) fn hint(field: &Field<'_>, reach: Reach) -> Option<Hint> {
    let candidates = likeliest(candidates(field, reach)?, field)?;
    let named: Vec<_> = candidates.iter().take(MAX_NAMED_PLACES).map(|it| it.path.to_string()).collect();
    let paths = named.join(" or at ");
    let more = if candidates.len() > MAX_NAMED_PLACES { ", among others" } else { "" };
    match &candidates[..] {
        [only] if reach == Reach::Near && !only.is_set => Some(Hint {
            text: format!("The field belongs at {paths}: move it there."),
            patch: relocation(field, &only.path),
        }),
        _ if is_common(field.key) => None,
        [only] if only.is_set => {
            Some(format!("The field may belong at {paths}. That field is set too: merge the two fields.").into())
        }
        [_, _] if reach == Reach::Near => Some(format!("The field belongs at {paths}.").into()),
        _ => Some(format!("The field may belong at {paths}{more}.").into()),
    }
}

/// Every place within reach that would take the field. The search goes outwards, and from each object down again.
fn candidates<'a>(field: &Field<'a>, reach: Reach) -> Option<Vec<Candidate<'a>>> {
    // The field's ancestors, innermost first. Each comes with its key that leads towards the field.
    let mut ancestors = Vec::new();
    for (depth, step) in field.path.iter().enumerate().rev() {
        if let Step::Key(key) = step {
            ancestors.push((field.path.get(..depth)?, *key));
        }
    }
    let mut search = Search {
        field,
        parent_name: ancestors.get(1).map(|(_, key)| *key),
        words: words(field.key),
        is_common: is_common(field.key),
        reach,
        candidates: Vec::new(),
    };
    for (up, (path, came_from)) in ancestors.into_iter().take(search.max_distance() + 1).enumerate() {
        // A field in a reference describes another object, so the field never belongs further out.
        if up > 0 && search.is_common && (came_from.ends_with("Ref") || came_from.ends_with("Refs")) {
            break;
        }
        let (schema, value) = (field.schema.at(path)?, field.manifest.at(path));
        let place = Place { path: path.into(), schema, value, up, down: 0, missing: 0, is_namesake: false };
        search.visit(&place, came_from);
    }
    Some(search.candidates)
}

/// The candidates with the lowest cost, and any others that are just as plausible despite a higher cost. `None` if
/// there are no candidates.
fn likeliest<'a>(mut candidates: Vec<Candidate<'a>>, field: &Field<'_>) -> Option<Vec<Candidate<'a>>> {
    let best = candidates.iter().map(|candidate| candidate.cost).min()?;
    let own_parent = field.path.parent();
    let mut unwritten_parents = Vec::new();
    let mut leaves_list_item = false;
    for candidate in candidates.iter().filter(|candidate| candidate.cost == best) {
        if field.manifest.at(candidate.path.parent()).is_none() {
            unwritten_parents.push(candidate.path.parent().last().copied());
        }
        leaves_list_item |=
            matches!(own_parent.last(), Some(Step::Index(_))) && !candidate.path.starts_with(own_parent);
    }
    candidates.retain(|candidate| {
        // If the manifest lacks the best candidate's parent, the next parent of the same name is just as likely, as
        // with a pod's and a container's `resources`.
        let is_next_of_its_name =
            candidate.cost == best + 1 && unwritten_parents.contains(&candidate.path.parent().last().copied());
        // A field that is moved out of a list item would apply to all items. It is just as likely that the author has
        // omitted a level within the item, such as the `from` of a NetworkPolicy's rule.
        let stays_in_list_item = leaves_list_item && candidate.path.starts_with(own_parent);
        candidate.cost == best || is_next_of_its_name || stays_in_list_item
    });
    Some(candidates)
}

/// An object of the schema in which the field might belong.
struct Place<'a> {
    path: Path<'a>,
    schema: &'a Node,
    value: Option<&'a Json<'a>>,
    /// The levels from the field outwards, and from there down to this object.
    up: usize,
    down: usize,
    /// How many parents the manifest lacks. A place that already exists in the manifest is more likely.
    missing: usize,
    /// This object has the same name as the field's current parent. For example, both a pod and a container have a
    /// `securityContext`.
    is_namesake: bool,
}

/// A field of the schema that the author may have meant.
struct Candidate<'a> {
    path: Path<'a>,
    /// The higher, the less likely.
    cost: usize,
    /// The manifest already sets this field.
    is_set: bool,
}

struct Search<'s, 'a> {
    field: &'s Field<'a>,
    parent_name: Option<&'a str>,
    words: Vec<String>,
    is_common: bool,
    reach: Reach,
    candidates: Vec<Candidate<'a>>,
}

impl<'a> Search<'_, 'a> {
    fn max_distance(&self) -> usize {
        if self.reach == Reach::Far && !self.is_common { FAR_DISTANCE } else { NEAR_DISTANCE }
    }

    fn visit(&mut self, place: &Place<'a>, came_from: &str) {
        let distance = place.up + place.down;
        let is_sideways = place.up > 0 && place.down > 0;
        let may_be_missing = !self.is_common && (!is_sideways || place.is_namesake || self.reach == Reach::Far);
        if place.missing > 0 && !may_be_missing || self.is_common && distance > 1 {
            return;
        }
        // The author started this object, but indented its fields one level wrong.
        let is_left_empty = place.down > 0 && place.value.is_some_and(|value| value.members().is_empty());
        for (name, schema) in place.schema.fields() {
            if distance > 0
                && let Some(penalty) = self.likeness(name, place)
                && fits(self.field.value, schema)
            {
                self.candidates.push(Candidate {
                    path: place.path.key(name),
                    cost: (distance + place.missing + penalty).saturating_sub(usize::from(is_left_empty)),
                    is_set: place.value.is_some_and(|value| value.get(name).is_some()),
                });
            }
            // Nobody means to write these by hand.
            let is_off_limits = name == came_from || matches!(name, "status" | "managedFields" | "ownerReferences")
                // Labels deep in a spec are not meant for the object that contains the spec.
                || name == "metadata" && place.up > 1;
            let is_namesake = place.up > 0 && self.parent_name == Some(name);
            if distance < self.max_distance() + usize::from(is_namesake)
                && !is_off_limits
                && let Some(inner) = place.enter(name, schema)
            {
                self.visit(&Place { is_namesake, ..inner }, "");
            }
        }
    }

    /// How much a field's name differs from the unknown key: 0 for the same name, 1 for a similar name, and otherwise
    /// `None`.
    fn likeness(&self, name: &str, place: &Place<'_>) -> Option<usize> {
        if name == self.field.key {
            return Some(0);
        }
        if place.up + place.down != 1 || self.is_common {
            return None;
        }
        (is_same_word(name, self.field.key) || place.down == 1 && self.is_regrouped_as(name, place)).then_some(1)
    }

    /// Whether the key has become a field of a group, as `keySize` has become `privateKey.size`.
    fn is_regrouped_as(&self, name: &str, place: &Place<'_>) -> bool {
        let (Some(Step::Key(group)), 2..) = (place.path.last(), self.words.len()) else { return false };
        if name.len() >= self.field.key.len() {
            return false;
        }
        let (group, name) = (words(group), words(name));
        self.words
            .strip_suffix(&name[..])
            .is_some_and(|first| !first.is_empty() && first.iter().all(|word| group.contains(word)))
    }
}

impl<'a> Place<'a> {
    fn enter(&self, name: &'a str, schema: &'a Node) -> Option<Self> {
        let is_list = schema.shape == Shape::List;
        let schema = if is_list { schema.item() } else { schema };
        schema.fields().next()?;
        let given = self.value.and_then(|value| value.get(name));
        let mut path = self.path.key(name);
        let (value, missing) = match (is_list, given.map_or(&[][..], Json::items)) {
            (false, _) => (given, usize::from(given.is_none())),
            (true, [only]) => {
                path.push(Step::Index(0));
                (Some(only), 0)
            }
            (true, items) => {
                path.push(Step::Each);
                (items.first(), if items.is_empty() { 2 } else { 0 })
            }
        };
        Some(Self { path, schema, value, down: self.down + 1, missing: self.missing + missing, ..*self })
    }
}

/// The patch that creates the missing parents, and then moves the field. Empty if the author must choose a list item,
/// or if the move would leave a list item empty.
fn relocation(field: &Field<'_>, target: &Path<'_>) -> Vec<json_patch::PatchOperation> {
    // An empty list item often means "everything".
    let is_all_of_item =
        matches!(field.path.parent().last(), Some(Step::Index(_))) && field.siblings.members().len() == 1;
    if is_all_of_item && !target.starts_with(field.path.parent()) {
        return Vec::new();
    }
    patch::relocation(field.manifest, field.path, target)
}
