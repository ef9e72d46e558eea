//! What a Flux object takes from other objects: its variables, its values and its source.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{BufWriter, Seek, Write};

use super::artifacts;
use crate::gitops::FluxObject;
use crate::gitops::substitution::{self, Form};
use crate::inputs::documents;
use crate::json::Json;
use crate::manifest::files::Input;
use crate::manifest::{self, Document, objects};
use crate::object::Gvk;
use crate::text::is_placeholder;

/// Each key with its value. The value is `None` if it is not known or must not be used.
pub(super) type Entries = BTreeMap<String, Option<String>>;

/// The repository's ConfigMaps, Secrets and sources, by kind and name. Namespaces are ignored, since they are often set
/// later.
#[derive(Default)]
pub(super) struct Sources(BTreeMap<(String, String), Entries>);

/// The variables of one Kustomization.
#[derive(Debug)]
pub(super) struct Variables {
    values: Entries,
    pub are_all_known: bool,
    /// `substituteStrategy` is `Always`. Otherwise Flux substitutes only if there is at least one variable.
    is_always_substituted: bool,
}

impl Sources {
    /// Adds the input's objects. Only the keys of a Secret are kept. If several objects share a name, a value counts
    /// only if they agree.
    pub fn learn(&mut self, input: &Input) {
        let readable = documents([input]).filter_map(|(_, document)| document.ok());
        let may_have_source = |document: &Document| {
            document.may_have_kind(&["ConfigMap", "Secret"])
                || [FluxObject::SOURCE_GROUP, artifacts::GENERATOR_GROUP].iter().any(|it| document.text.contains(it))
        };
        for document in readable.filter(may_have_source) {
            for object in document.parse().iter().flatten().flat_map(objects) {
                let (Gvk { group, kind, .. }, mut entries) = (Gvk::of(object), Entries::new());
                match (group, kind) {
                    ("", "ConfigMap" | "Secret") => {
                        let members = object["data"].members().iter().chain(object["stringData"].members());
                        let value = |value: &Json<'_>| value.as_str().filter(|_| kind != "Secret").and_then(known_text);
                        entries.extend(members.map(|member| (member.key.to_string(), value(&member.value))));
                    }
                    (FluxObject::SOURCE_GROUP, _) => object["spec"].walk(|path, value| {
                        let text = value.as_str().map_or_else(|| value.to_string(), String::from);
                        entries.insert(path.verbatim(), Some(text).filter(|it| !is_placeholder(it)));
                        true
                    }),
                    (artifacts::GENERATOR_GROUP, _) => {
                        for (name, entries) in artifacts::of_generator(object) {
                            self.add_object((artifacts::KIND.into(), name.into()), entries);
                        }
                    }
                    _ => continue,
                }
                self.add_object((kind.into(), object.name().into()), entries);
            }
        }
    }

    pub fn add(&mut self, other: &Self) {
        other.0.iter().for_each(|(name, entries)| self.add_object(name.clone(), entries.clone()));
    }

    fn add_object(&mut self, name: (String, String), added: Entries) {
        let entries = self.0.entry(name).or_default();
        for (key, value) in added {
            entries.entry(key).or_insert_with(|| value.clone()).take_if(|known| Some(&*known) != value.as_ref());
        }
    }

    pub fn get(&self, kind: &str, name: &str) -> Option<&Entries> {
        self.0.get(&(kind.into(), name.into()))
    }

    fn named_by(&self, reference: &Json<'_>) -> Option<&Entries> {
        self.get(reference["kind"].text(), reference["name"].text())
    }

    /// The variables that a `postBuild` defines. An object that `self` lacks is looked up in `others`.
    pub fn variables(&self, post_build: &Json<'_>, others: &Self) -> Variables {
        let is_always_substituted = post_build["substituteStrategy"].text() == "Always";
        let mut variables = Variables { values: Entries::new(), are_all_known: true, is_always_substituted };
        for reference in post_build["substituteFrom"].items() {
            let entries = self.named_by(reference).or_else(|| others.named_by(reference));
            variables.are_all_known &= entries.is_some();
            variables.values.extend(entries.cloned().unwrap_or_default());
        }
        let written = post_build["substitute"].members().iter();
        let known = |value: &Json<'_>| value.as_str().filter(|it| !is_placeholder(it)).map(String::from);
        variables.values.extend(written.map(|it| (it.key.to_string(), known(&it.value))));
        variables
    }
}

/// The text, unless it is a placeholder. A text of several lines is kept: a values file with one variable is still
/// mostly known.
fn known_text(text: &str) -> Option<String> {
    (!is_placeholder(text) || text.trim().contains('\n')).then(|| text.into())
}

impl Variables {
    fn are_substituted(&self) -> bool {
        self.is_always_substituted || !self.values.is_empty()
    }

    pub fn invalid_names(&self) -> impl Iterator<Item = &str> {
        self.values.keys().map(String::as_str).filter(|name| !substitution::is_valid_name(name))
    }

    /// The names of the variables. `None` if some are unknown, or if Flux does not substitute.
    pub fn names(&self) -> Option<BTreeSet<String>> {
        (self.are_all_known && self.are_substituted()).then(|| self.values.keys().cloned().collect())
    }

    /// Fills in the variables whose values are known. Any other variable stays in the text, and is later accepted as a
    /// valid value.
    pub fn substitute(&self, mut built: File) -> anyhow::Result<File> {
        if !self.are_substituted() {
            return Ok(built);
        }
        built.rewind()?;
        let mut output = BufWriter::new(tempfile::tempfile()?);
        for document in manifest::split(built) {
            let document = document?;
            let is_disabled = document.text.contains("${") && document.parse()?.iter().any(substitution::is_disabled);
            output.write_all(if is_disabled { document.text } else { self.filled_in(&document.text) }.as_bytes())?;
        }
        Ok(output.into_inner()?)
    }

    fn filled_in(&self, text: &str) -> String {
        let (mut filled, mut copied) = (String::new(), 0);
        for variable in substitution::variables(text) {
            let value = match (variable.form, self.values.get(variable.name)) {
                (Form::WithDefault(default), _) if default.contains('$') => continue,
                (Form::WithDefault(default), None) if self.are_all_known => default,
                (Form::WithDefault(default), Some(Some(value))) if value.is_empty() => default,
                (Form::Plain | Form::WithDefault(_), Some(Some(value))) => value,
                _ => continue,
            };
            filled.extend([text.get(copied..variable.span.start).unwrap_or_default(), &value.replace('\n', "")]);
            copied = variable.span.end;
        }
        filled + text.get(copied..).unwrap_or_default()
    }
}
