//! Finds which values a Helm chart reads, and what the author of an unread value may have meant.

mod actions;
mod template;
#[cfg(test)]
mod tests;
mod unread;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

pub use unread::{Meant, Unread};

use crate::json::Json;

/// The limit for all stored or copied keys together, which bounds memory and time. Beyond the limit, no value is
/// reported.
const MAX_KEY_BYTES: usize = 16 << 20;
/// A longer key is not followed, and is not compared with others.
const MAX_NAME_BYTES: usize = 256;

/// The keys that lead to a value, outermost first.
pub type Keys = Vec<String>;

/// The values that a chart knows, from its defaults, its schema and its templates. If we cannot tell whether the chart
/// reads a value, the value counts as read.
///
/// A method's `scope` says which chart is being added. The scope is empty for the top chart. For a subchart, it is the
/// path of that subchart's values.
#[derive(Default, Clone)]
pub struct Usage {
    /// The known keys. The flag is set if a template uses the whole value, so that any key below it may have an effect.
    keys: BTreeMap<Keys, bool>,
    bytes: usize,
    /// The names of named templates.
    defined: BTreeSet<String>,
    included: BTreeSet<String>,
}

impl Usage {
    pub fn add_key(&mut self, keys: &[String], is_taken_whole: bool) {
        for length in (0..=keys.len()).rev() {
            let (keys, is_taken_whole) = (&keys[..length], is_taken_whole && length == keys.len());
            if let Some(known) = self.keys.get_mut(keys) {
                *known |= is_taken_whole;
                return;
            }
            if self.is_overfull() {
                return;
            }
            self.charge(keys);
            self.keys.insert(keys.to_vec(), is_taken_whole);
        }
    }

    pub fn add_defaults(&mut self, scope: &[String], defaults: &Json<'_>) {
        self.add_key(scope, false);
        for member in defaults.members() {
            if !self.is_overfull() {
                self.add_defaults(&below(scope, &member.key), &member.value);
            }
        }
    }

    /// Adds the keys that a `values.schema.json` describes.
    pub fn add_schema(&mut self, scope: &[String], schema: &Json<'_>) {
        let takes_any_key = schema["additionalProperties"].is_object() || schema["patternProperties"].is_object();
        self.add_key(scope, takes_any_key && !scope.is_empty());
        for member in schema["properties"].members() {
            if !self.is_overfull() {
                self.add_schema(&below(scope, &member.key), &member.value);
            }
        }
    }

    /// Adds the keys that an entry of `dependencies` in `Chart.yaml` uses. Returns the scope of that subchart.
    pub fn add_dependency(&mut self, scope: &[String], dependency: &Json<'_>) -> Keys {
        for condition in dependency["condition"].text().split(',').map(str::trim).filter(|it| !it.is_empty()) {
            self.add_key(&scope.iter().cloned().chain(condition.split('.').map(String::from)).collect::<Keys>(), false);
        }
        if !dependency["tags"].is_empty() {
            self.add_key(&["tags".into()], true);
        }
        let own = below(scope, dependency["alias"].as_str().unwrap_or(dependency["name"].text()));
        // Helm copies the imported values to where the parent's templates read them.
        self.add_key(&own, !dependency["import-values"].is_empty());
        own
    }

    pub fn add_template(&mut self, scope: &[String], text: &str) {
        template::read(self, scope, text);
    }

    /// Adds every string in the values as a template. A chart may pass any of them through `tpl`, where it can read
    /// other values.
    pub fn add_templates_in(&mut self, scope: &[String], values: &Json<'_>) {
        values.walk(|_, value| {
            self.add_template(scope, value.text());
            true
        });
    }

    /// Whether a template includes a named template that has not been added, such as a library chart's.
    pub fn lacks_templates(&self) -> bool {
        !self.included.is_subset(&self.defined)
    }

    fn charge(&mut self, keys: &[String]) {
        self.bytes += size_of::<Keys>() + keys.iter().map(|key| size_of::<String>() + key.len()).sum::<usize>();
    }

    fn is_overfull(&self) -> bool {
        self.bytes > MAX_KEY_BYTES
    }

    /// The names of the known keys directly below `parent`.
    fn children<'a>(&'a self, parent: &'a [String]) -> impl Iterator<Item = &'a str> {
        let after = self.keys.range::<[String], _>((Bound::Excluded(parent), Bound::Unbounded)).map(|(keys, _)| keys);
        let inside = after.take_while(move |keys| keys.starts_with(parent));
        inside.filter(move |keys| keys.len() == parent.len() + 1).filter_map(|keys| keys.last().map(String::as_str))
    }
}

pub fn below(parent: &[String], key: &str) -> Keys {
    parent.iter().cloned().chain([key.to_owned()]).collect()
}

/// Whether a chart may use this file as a template, directly or through `tpl`. The path is relative to the chart's
/// folder.
pub fn may_be_template(file: &std::path::Path) -> bool {
    let is_prose = file.extension().is_some_and(|it| it == "md" || it == "gotmpl");
    let is_for_helm =
        ["charts", "crds", "ci", "values.yaml", "values.schema.json"].iter().any(|it| file.starts_with(it));
    file.starts_with("templates") || !is_prose && !is_for_helm
}
