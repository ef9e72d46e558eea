//! Finds the lists of custom resources that a patch has replaced. kustomize merges only the lists of built-in kinds.

use std::fs::File;
use std::path::{Path, PathBuf};

use super::tools::each_object;
use super::{KustomizeCall, Renderer, trace};
use crate::check::repository::{documents_in, each_tree_in};
use crate::engine::{Incident, Origin, Subject};
use crate::gitops::Selector;
use crate::json::{self, Json};
use crate::manifest::{self, Document, Spot};
use crate::object::Gvk;
use crate::schema::builtin;

/// A patch that is merged into a custom resource.
struct MergePatch {
    file: PathBuf,
    document: Document,
    /// The key that holds the patch's text, if the patch is written inside a kustomization.
    outer: Option<Spot>,
    target: Option<Selector>,
}

/// How one list of a patch differs from the result that a merge with the base would give.
#[derive(Default)]
struct Comparison<'a> {
    /// The paths in the base that the patch drops.
    lost: Vec<json::Path<'a>>,
    additions: Vec<String>,
    /// The patch repeats a value from the base. So its author has copied the list, and means to replace it.
    repeats_base: bool,
    is_surely_unmeant: bool,
}

impl Renderer<'_> {
    pub(super) fn report_replaced_lists(&mut self, call: &KustomizeCall, output: &File) {
        for patch in merge_patches(call) {
            let Some(tree) = patch.document.parse().ok().and_then(|mut trees| trees.pop()) else { continue };
            let selector = patch.target.clone().unwrap_or_else(|| Selector::from_object(&tree));
            // A patch without a list of named items can lose nothing, and needs no search for its base.
            if builtin::is_group(Gvk::of(&tree).group) && patch.target.is_none()
                || !tree.is_object()
                || !tree.contains(&is_named_list)
            {
                continue;
            }
            for file in &call.parts.resources {
                // Ignore an unreadable file here. It is reported when the file is checked.
                _ = each_tree_in(file, |written| {
                    let is_base = |it: &&Json<'_>| {
                        let gvk = Gvk::of(it);
                        !builtin::is_group(gvk.group) && selector.takes_type(gvk) && selector.takes_name(it.name())
                    };
                    for base in manifest::objects(written).into_iter().filter(is_base) {
                        self.compare_lists(&patch, &tree, base, output);
                    }
                });
            }
        }
    }

    fn compare_lists(&mut self, patch: &MergePatch, tree: &Json<'_>, base: &Json<'_>, output: &File) {
        tree.walk(|list, items| {
            let Some(own) = base.at(list).filter(|own| is_named_list(own) && is_named_list(items)) else {
                return items.is_object();
            };
            let mut comparison = Comparison::default();
            comparison.of_lists(list, own, items);
            // Check the output: another patch may have restored what was lost, or the kustomization may know the merge
            // keys.
            let mut candidates = Vec::new();
            each_object(output, |built| {
                let is_same = Gvk::of(built).kind == Gvk::of(base).kind && built.name().contains(base.name());
                let is_gone = built.at(list).is_some() && comparison.lost.iter().any(|it| !has(built, base, it));
                candidates.extend(is_same.then_some((built.name().len(), is_gone)));
            });
            // All objects get the same prefix. So the candidate with the shortest name was built from this base, and
            // not from another object whose name contains the base's name.
            let is_gone = candidates.into_iter().min().is_some_and(|(_, is_gone)| is_gone);
            if is_gone && !comparison.repeats_base && !items.contains(&manifest::has_directive) {
                let lost: Vec<_> =
                    comparison.lost.iter().map(|it| json::Path::from(&it[list.len() - 1..]).to_string()).collect();
                let Comparison { additions, is_surely_unmeant, .. } = &comparison;
                let incident =
                    Incident::ReplacedList { list, lost: &lost, additions, is_surely_unmeant: *is_surely_unmeant };
                let inner = patch.document.spot(tree, &list.pointer());
                let in_text = |outer: &Spot| {
                    trace::in_text(&patch.file, outer, &patch.document.text, &inner).unwrap_or(outer.clone())
                };
                let place = (patch.file.clone(), Some(patch.outer.as_ref().map_or(inner.clone(), in_text)));
                let findings = self.check(&incident, &Subject::new(base, Origin::File), &place);
                self.report.add_all(findings);
            }
            false
        });
    }
}

impl<'a> Comparison<'a> {
    fn of_lists(&mut self, list: &json::Path<'a>, base: &'a Json<'a>, patch: &'a Json<'a>) {
        for (index, item) in base.items().iter().enumerate() {
            let Some(patched) = named(patch, item) else {
                self.lost.push(list.index(index));
                continue;
            };
            let lost: Vec<_> = item.members().iter().filter(|it| patched.get(&it.key).is_none()).collect();
            self.is_surely_unmeant |= lost.len() > 1 || lost.iter().any(|it| it.key == "image");
            self.repeats_base |=
                patched.members().iter().any(|it| it.key != "name" && item.get(&it.key) == Some(&it.value));
            self.of_maps(&list.index(index), item, patched);
        }
        let added = patch.items().iter().filter(|item| named(base, item).is_none());
        self.additions.extend(added.map(|_| format!("{}/-", list.pointer())));
    }

    fn of_maps(&mut self, place: &json::Path<'a>, base: &'a Json<'a>, patch: &'a Json<'a>) {
        self.lost.extend(base.members().iter().filter(|it| patch.get(&it.key).is_none()).map(|it| place.key(&it.key)));
        for member in patch.members() {
            match base.get(&member.key) {
                Some(own) if *own == member.value => {}
                Some(own) if own.is_object() && member.value.is_object() => {
                    self.of_maps(&place.key(&member.key), own, &member.value)
                }
                Some(own) if is_named_list(own) && is_named_list(&member.value) => {
                    self.of_lists(&place.key(&member.key), own, &member.value)
                }
                _ => self.additions.push(place.key(&member.key).pointer().to_string()),
            }
        }
    }
}

fn is_named_list(value: &Json<'_>) -> bool {
    !value.items().is_empty() && value.items().iter().all(|item| item["name"].as_str().is_some())
}

fn named<'a>(list: &'a Json<'a>, like: &Json<'_>) -> Option<&'a Json<'a>> {
    list.items().iter().find(|item| item["name"].text() == like["name"].text())
}

/// Whether the built object has what the base has at this path. List items are matched by name.
fn has<'a>(built: &'a Json<'a>, base: &'a Json<'a>, path: &json::Path<'_>) -> bool {
    let step = |(built, base): (&'a Json<'a>, &'a Json<'a>), step: &json::Step<'_>| {
        let own = base.at(std::slice::from_ref(step))?;
        Some((if let json::Step::Key(key) = step { built.get(key)? } else { named(built, own)? }, own))
    };
    path.iter().try_fold((built, base), step).is_some()
}

fn merge_patches(call: &KustomizeCall) -> Vec<MergePatch> {
    let mut found = Vec::new();
    let holders = call.parts.kustomizations.iter().chain(call.edits.as_ref().map(|it| &it.file));
    for (holder, document) in holders.flat_map(|file| documents_in(file).map(move |document| (file, document))) {
        for tree in document.parse().iter().flatten() {
            tree.walk(|path, entry| {
                let list = json::Path::from(path.parent()).last_key();
                if !matches!(list, "patches" | "patchesStrategicMerge") {
                    return true;
                }
                let target = entry.get("target").map(Selector::from_target);
                if let Some(text) = entry["patch"].as_str() {
                    let outer = Some(document.spot(tree, &path.key("patch").pointer()));
                    found.push(MergePatch { file: holder.clone(), document: Document::new(text), outer, target });
                } else if let Some(name) = entry["path"].as_str().or(entry.as_str()) {
                    let file = crate::check::repository::identity(&holder.parent().unwrap_or(Path::new("")).join(name));
                    let patch =
                        |document| MergePatch { file: file.clone(), document, outer: None, target: target.clone() };
                    found.extend(documents_in(&file).map(patch));
                }
                false
            });
        }
    }
    found
}
