//! Traces a place in rendered output back to the file and the line that it comes from.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};

use json_patch::jsonptr::{Pointer, PointerBuf};

use super::KustomizeCall;
use crate::check::repository::{documents_in, text_of};
use crate::gitops::kustomize::{is_from_chart, is_generated};
use crate::json::patch::ancestors;
use crate::json::{Json, Step};
use crate::manifest::{self, Document, Position, Spot, files};
use crate::object::Gvk;

/// How much of a rendered field a file has, from least to most.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Likeness {
    /// The file has only this many steps of the field's path.
    Parent(usize),
    Field,
    Value,
}

/// How likely a manifest is to be the source of a field. Earlier fields of this struct weigh more.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    likeness: Likeness,
    is_origin: bool,
    /// The rendered object's name contains the manifest's name.
    has_name: bool,
    name_length: usize,
}

impl Rank {
    /// Whether the manifest can be the source. A patch with a target may have any name, so an equal value is enough for
    /// a patch.
    fn is_plausible(&self) -> bool {
        match self.likeness {
            _ if self.is_origin => self.has_name,
            Likeness::Value => true,
            Likeness::Field => self.has_name,
            Likeness::Parent(_) => false,
        }
    }
}

/// Where a field of kustomize's output is written: in its object's own file, or in a patch.
pub fn in_kustomized(object: &Json<'_>, pointer: &Pointer, call: &KustomizeCall) -> Option<(PathBuf, Spot)> {
    if is_from_chart(object) {
        let files: Vec<_> = call.parts.data.iter().chain(call.files_with_patches()).cloned().collect();
        return in_values(object, pointer, true, &files);
    }
    let origin = call.origin_of(object)?;
    let mut places = Vec::new();
    for file in [&origin].into_iter().chain(&call.parts.patches) {
        for document in documents_in(file) {
            for written in document.parse().iter().flatten().flat_map(manifest::objects) {
                let (likeness, place) = follow(object, written, pointer);
                let (has_name, name_length) = (object.name().contains(written.name()), written.name().len());
                let rank = Rank { likeness, is_origin: *file == origin, has_name, name_length };
                if Gvk::of(written).kind == Gvk::of(object).kind && rank.is_plausible() {
                    places.push((rank, file, document.spot(written, &place)));
                }
            }
        }
    }
    let best = places.into_iter().max_by(|a, b| a.0.cmp(&b.0));
    let is_written = best.as_ref().is_some_and(|(rank, ..)| rank.likeness >= Likeness::Field);
    if !is_written && let Some(key) = pointer.last().filter(|_| object.pointed_at(pointer).is_some()) {
        let mut files = call.files_with_patches().chain(is_generated(object).then_some(&origin));
        if let Some(inline) = files.find_map(|file| Some((file.clone(), first_mention(file, &key.decoded())?))) {
            return Some(inline);
        }
    }
    best.map(|(_, file, spot)| (file.clone(), spot))
}

/// `pointer` is a path in the rendered object. Follows the same path in the written object, as far as possible. A merge
/// reorders lists, so items are matched by name.
fn follow(mut rendered: &Json<'_>, mut written: &Json<'_>, pointer: &Pointer) -> (Likeness, PointerBuf) {
    let mut place = PointerBuf::new();
    for (depth, token) in pointer.tokens().enumerate() {
        let key = token.decoded();
        let next = match key.parse().ok().and_then(|index: usize| Some((index, rendered.items().get(index)?))) {
            Some((index, item)) => {
                let is_named_alike = |other: &Json<'_>| item.get("name").is_some() && other["name"] == item["name"];
                let same = written.items().iter().position(|other| other == item || is_named_alike(other));
                let index = same.unwrap_or(index);
                written.items().get(index).map(|other| (index.to_string(), item, other))
            }
            None => rendered.get(&key).zip(written.get(&key)).map(|(own, other)| (key.to_string(), own, other)),
        };
        let Some((step, own, other)) = next else { return (Likeness::Parent(depth), place) };
        place.push_back(step);
        (rendered, written) = (own, other);
    }
    (if rendered == written { Likeness::Value } else { Likeness::Field }, place)
}

/// The first line of a kustomization or a JSON patch that sets this key.
fn first_mention(file: &Path, key: &str) -> Option<Spot> {
    let text = String::from_utf8(files::read_small(file).ok()?).ok()?;
    let forms = [
        format!(" {key}:"),
        format!("{{{key}:"),
        format!("/{key}\""),
        format!("/{key},"),
        format!("/{key}\n"),
        format!(" {key}="),
    ];
    let mention = |(line, number): (&str, usize)| {
        let start = forms.iter().find_map(|form| line.find(form))? + 1;
        Some(Spot {
            position: Position { line: number, column: line.get(..start)?.chars().count() + 1 },
            key: key.into(),
            indent: None,
        })
    };
    text.split_inclusive('\n').zip(1..).find_map(mention)
}

/// Where a field of an object is written in the file that contains the object.
pub(super) fn in_file(object: &Json<'_>, pointer: &Pointer, file: &Path) -> Option<(PathBuf, Spot)> {
    documents_in(file).find_map(|document| {
        let trees = document.parse().ok()?;
        let written = trees.iter().flat_map(manifest::objects).find(|it| *it == object)?;
        Some((file.to_owned(), document.spot(written, pointer)))
    })
}

/// Finds a field of Helm's output in these files. `is_in_template` says that a template line may have made the field.
/// In that case, the key of the field's parent must match too. If the object lacks the field, this finds the parent
/// instead.
pub fn in_values(
    object: &Json<'_>,
    pointer: &Pointer,
    is_in_template: bool,
    files: &[PathBuf],
) -> Option<(PathBuf, Spot)> {
    let (pointer, value) =
        [pointer].into_iter().chain(ancestors(pointer)).find_map(|it| Some((it, object.pointed_at(it)?)))?;
    let wanted: Vec<_> = pointer.tokens().map(|token| token.decoded().into_owned()).collect();
    let mut places = Vec::new();
    for file in files {
        for document in documents_in(file) {
            places.extend(
                places_like(file, &document, &wanted, value).into_iter().map(|(shared, spot)| (shared, file, spot)),
            );
        }
    }
    let (shared, file, spot) = places.into_iter().min_by_key(|(shared, ..)| Reverse(*shared))?;
    (shared > 1 || !is_in_template).then(|| (file.clone(), spot))
}

/// The places that have this value, each with how many of its last steps match `wanted`. Also searches an embedded
/// `values` text.
fn places_like(file: &Path, document: &Document, wanted: &[String], value: &Json<'_>) -> Vec<(usize, Spot)> {
    let mut places = Vec::new();
    for tree in document.parse().iter().flatten() {
        tree.walk(|path, written| {
            let is_same = |(step, wanted): &(&Step<'_>, &String)| match step {
                Step::Key(key) => key == wanted,
                _ => wanted.parse::<usize>().is_ok(),
            };
            let shared = path.iter().rev().zip(wanted.iter().rev()).take_while(is_same).count();
            if shared > 0 && written == value {
                places.push((shared, document.spot(tree, &path.pointer())));
            } else if let Some(text) =
                written.as_str().filter(|it| path.last_key().starts_with("values") && it.contains('\n'))
            {
                for (shared, inner) in places_like(file, &Document::new(text), wanted, value) {
                    let outer = document.spot(tree, &path.pointer());
                    places.push((shared, in_text(file, &outer, text, &inner).unwrap_or(outer)));
                }
            }
            true
        });
    }
    places
}

/// Converts a spot in embedded text to a spot in the file. `outer` is the key that holds the text. `None` if the file
/// has a different line at the computed position.
pub(super) fn in_text(file: &Path, outer: &Spot, text: &str, inner: &Spot) -> Option<Spot> {
    let (whole, line) = (text_of(file), outer.position.line + inner.position.line);
    let own = text.lines().nth(inner.position.line.checked_sub(1)?)?;
    let margin = whole.lines().nth(line - 1)?.strip_suffix(own).filter(|margin| margin.trim().is_empty())?;
    let position = Position { line, column: margin.len() + inner.position.column };
    Some(Spot {
        position,
        key: inner.key.clone(),
        indent: inner.indent.as_ref().map(|indent| [margin, indent].concat()),
    })
}
