//! Finds the patches that match nothing in any build.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::{Path, PathBuf};

use super::Renderer;
use super::tools::each_object;
use crate::check::repository::overlays::Parts;
use crate::check::repository::{documents_in, each_tree_in, from_working_folder, identity};
use crate::engine::{Incident, Origin, Subject};
use crate::gitops::FluxObject;
use crate::gitops::Selector;
use crate::json::{self, Json};
use crate::manifest::{self, Spot};
use crate::object::Gvk;

/// The target of one patch.
pub(super) struct Target {
    file: PathBuf,
    spot: Spot,
    /// The name of the Flux Kustomization that has the patch. `None` for a patch in a kustomization file.
    owner: Option<String>,
    list: &'static str,
    index: usize,
    selector: Selector,
}

/// The patch targets in a kustomization file. With `owner`, the targets of the Flux Kustomization of that name in the
/// file.
pub(super) fn targets_in(file: &Path, owner: Option<&str>) -> Vec<Target> {
    let mut targets = Vec::new();
    for document in documents_in(file) {
        let is_meant =
            |tree: &&Json<'_>| owner.is_none_or(|name| tree.name() == name && Gvk::of(tree).kind == "Kustomization");
        for tree in document.parse().iter().flatten().filter(is_meant) {
            for list in ["patches", "patchesJson6902"] {
                let place = json::Path::of(if owner.is_some() { &["spec"] } else { &[] }).key(list);
                for (index, patch) in tree.at(&place).map(Json::items).unwrap_or_default().iter().enumerate() {
                    // Skip a delete patch. The object that it deleted is in no output. And if the patch matches
                    // nothing, the object is absent as intended.
                    let own_file = file.with_file_name(patch["path"].text());
                    let own_text = own_file
                        .is_file()
                        .then(|| manifest::files::read_small(&own_file).ok())
                        .flatten()
                        .unwrap_or_default();
                    if [patch["patch"].text(), &String::from_utf8_lossy(&own_text)]
                        .iter()
                        .any(|it| it.contains("$patch: delete"))
                    {
                        continue;
                    }
                    // Skip a target that has a variable. The variable may be filled in before kustomize reads the
                    // target.
                    let target = patch.get("target").filter(|it| !it.contains(&|it| it.text().contains("${")));
                    targets.extend(target.map(|target| Target {
                        file: identity(file),
                        spot: document.spot(tree, &place.index(index).key("target").pointer()),
                        owner: owner.map(String::from),
                        list,
                        index,
                        selector: Selector::from_target(target),
                    }));
                }
            }
        }
    }
    targets
}

impl Renderer<'_> {
    /// Call this last, after every build has been noted.
    pub(super) fn report_unused_patches(&mut self) {
        for (target, _) in std::mem::take(&mut self.patches).into_values().filter(|(_, has_matched)| !has_matched) {
            let file = from_working_folder(&target.file);
            let (group, version, name, within) = match &target.owner {
                Some(name) => (FluxObject::KUSTOMIZE_GROUP, "v1", &**name, &["spec"][..]),
                None => ("kustomize.config.k8s.io", "v1beta1", &*file, &[][..]),
            };
            let subject =
                Subject::identified(&Json::Null, Gvk { group, version, kind: "Kustomization" }, "", name, Origin::File);
            let path = json::Path::of(within).key(target.list).index(target.index).key("target");
            let findings =
                self.check(&Incident::UnmatchedPatch { target: &path }, &subject, &(target.file, Some(target.spot)));
            self.report.add_all(findings);
        }
    }

    /// Notes which of these targets match in one build. If the build failed, every target counts as matched.
    pub(super) fn note_patches(&mut self, mut targets: Vec<Target>, output: Option<&File>, parts: &Parts) {
        if targets.is_empty() {
            return;
        }
        let mut matched = Vec::new();
        let mut take = |targets: &mut Vec<Target>, object: &Json<'_>, may_be_renamed: bool| {
            matched.extend(targets.extract_if(.., |Target { selector, .. }| {
                selector.takes_type(Gvk::of(object))
                    && (selector.takes_name(object.name()) || may_be_renamed && selector.may_have_taken(object.name()))
                    && selector.may_take_marks(object, &parts.added_marks)
            }));
        };
        // Search the files for objects that a patch has deleted or renamed, and the output for objects that are in no
        // file.
        let mut written = BTreeSet::new();
        for file in parts.resources.iter().take_while(|_| output.is_some()) {
            _ = each_tree_in(file, |tree| {
                for object in manifest::objects(tree) {
                    written.insert(object.name().to_owned());
                    take(&mut targets, object, false);
                }
            });
        }
        if let Some(output) = output {
            each_object(output, |object| take(&mut targets, object, !written.contains(object.name())));
        }
        let is_unsure = output.is_none() || parts.has_unread_resources;
        for (target, has_matched) in
            matched.into_iter().map(|it| (it, true)).chain(targets.into_iter().map(|it| (it, is_unsure)))
        {
            let key = (target.file.clone(), target.spot.position.line, target.spot.position.column);
            self.patches.entry(key).or_insert((target, false)).1 |= has_matched;
        }
    }
}
