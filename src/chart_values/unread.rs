//! Finds the keys of a user's values that a chart does not know.

use std::collections::HashMap;

use super::{Keys, MAX_NAME_BYTES, Usage, below};
use crate::json::{Json, Path, Step};
use crate::schema::hint::{closest, is_common};

/// The most unread keys that are collected. Each costs a search through all known keys.
const MAX_UNREAD: usize = 100;
/// How many levels a value may be too deep or too shallow.
const MAX_LEVELS: usize = 2;

/// The outermost key of a value that the chart does not know.
#[derive(Debug, Clone, PartialEq)]
pub struct Unread {
    pub keys: Keys,
    pub meant: Meant,
    /// A template uses a parent map as a whole, so only rendering can tell whether this value has an effect.
    pub is_in_doubt: bool,
    /// A scalar in this value also appears elsewhere in the values, as if it had been copied through a YAML anchor.
    pub is_repeated: bool,
    pub is_empty: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Meant {
    /// The value belongs at this key, which the user has not set.
    Key(Keys),
    /// The value belongs at this key, but the user has set that key too.
    TakenKey(Keys),
    /// The value's contents belong one level up, as when values are put under the chart's own name.
    Contents,
    /// The value may belong at one of these keys. The list may be empty.
    Guesses(Vec<Keys>),
}

impl Unread {
    pub fn path(&self) -> Path<'_> {
        self.keys.iter().map(|key| Step::Key(key)).collect()
    }

    /// Whether the key is misspelt or misplaced, as opposed to merely unknown.
    pub fn is_typo(&self) -> bool {
        !matches!(self.meant, Meant::Guesses(_))
    }
}

impl Usage {
    pub fn unread(&self, values: &Json<'_>) -> Vec<Unread> {
        let mut found = Vec::new();
        if !self.is_overfull() {
            self.collect(&[], values, false, &mut found);
        }
        let all = if found.is_empty() { HashMap::new() } else { leaves(values) };
        let unread = |(keys, value, is_in_doubt): (Keys, &Json<'_>, bool)| Unread {
            meant: self.meant(&keys, value, values),
            is_repeated: leaves(value).iter().any(|(leaf, count)| all.get(leaf).is_some_and(|total| total > count)),
            is_empty: value.is_empty() && !matches!(value, Json::Bool(_) | Json::Number(_)),
            keys,
            is_in_doubt,
        };
        found.into_iter().map(unread).collect()
    }

    fn collect<'a>(
        &self,
        at: &[String],
        map: &'a Json<'a>,
        in_doubt: bool,
        found: &mut Vec<(Keys, &'a Json<'a>, bool)>,
    ) {
        // A map is free-form if the chart names none of its keys.
        if !map.is_object() || !at.is_empty() && self.children(at).next().is_none() {
            return;
        }
        let in_doubt = in_doubt || self.keys.get(at).is_some_and(|is_taken_whole| *is_taken_whole);
        for member in map.members() {
            // Skip these keys. Helm gives `global` to every subchart. A null only removes a default. The prefixes below
            // mark a key that is not meant for the chart.
            if member.key.len() > MAX_NAME_BYTES
                || member.key == "global"
                || member.value.is_null()
                || ["x-", "_", "."].iter().any(|it| member.key.starts_with(it))
            {
                continue;
            }
            let keys = below(at, &member.key);
            if self.keys.contains_key(&keys) {
                self.collect(&keys, &member.value, in_doubt, found);
            } else if found.len() < MAX_UNREAD {
                found.push((keys, &member.value, in_doubt));
            }
        }
    }

    fn meant(&self, keys: &[String], value: &Json<'_>, values: &Json<'_>) -> Meant {
        let Some((key, parent)) = keys.split_last() else { return Meant::Guesses(Vec::new()) };
        let clear = |target: Keys| {
            let is_taken = target.iter().try_fold(values, |map, key| map.get(key)).is_some();
            if is_taken { Meant::TakenKey(target) } else { Meant::Key(target) }
        };
        if let Some(target) = closest(key, self.children(parent)).map(|name| below(parent, name)) {
            return if self.fits(value, &target) { clear(target) } else { Meant::Guesses(vec![target]) };
        }
        let mut places = self.other_levels(key, parent, value);
        let is_known_beside = |inner: &str| self.keys.contains_key(&below(parent, inner));
        let inner = || value.members().iter().map(|member| &*member.key);
        if places.len() == 1 && !is_common(key) {
            clear(places.swap_remove(0))
        } else if places.is_empty() && inner().all(is_known_beside) && inner().any(|key| !is_common(key)) {
            Meant::Contents
        } else {
            Meant::Guesses(places)
        }
    }

    /// The nearest known keys named `key` whose parent path is `parent` with a few levels added or removed.
    fn other_levels(&self, key: &str, parent: &[String], value: &Json<'_>) -> Vec<Keys> {
        let is_part_of = |part: &[String], whole: &[String]| {
            let mut rest = whole.iter();
            part.iter().all(|key| rest.any(|it| it == key))
        };
        let distance = |place: &Keys| (place.len() - 1).abs_diff(parent.len());
        let is_candidate = |place: &&Keys| {
            place.split_last().is_some_and(|(name, around)| {
                name == key
                    && distance(place) <= MAX_LEVELS
                    && (is_part_of(around, parent) || is_part_of(parent, around))
            }) && self.fits(value, place)
        };
        let mut places: Vec<_> = self.keys.keys().filter(is_candidate).cloned().collect();
        let nearest = places.iter().map(distance).min();
        places.retain(|place| Some(distance(place)) == nearest);
        places
    }

    /// Whether the value has the shape that the chart expects at `place`.
    fn fits(&self, value: &Json<'_>, place: &[String]) -> bool {
        self.children(place).next().is_none()
            || value.is_object() && self.keys.get(place).is_some_and(|is_taken_whole| *is_taken_whole)
            || self.children(place).any(|key| value.get(key).is_some())
    }
}

/// How often each scalar occurs in the value.
fn leaves(value: &Json<'_>) -> HashMap<String, usize> {
    let (mut counts, mut pending) = (HashMap::new(), vec![value]);
    while let Some(value) = pending.pop() {
        if value.children().next().is_none() {
            *counts.entry(value.to_string()).or_default() += 1;
        }
        pending.extend(value.children());
    }
    counts
}
