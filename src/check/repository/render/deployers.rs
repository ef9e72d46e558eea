//! The objects by which Flux and Argo CD deploy, and where they are written.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use json_patch::jsonptr::Pointer;

use super::variables::Entries;
use super::{Place, Renderer, Rendering, Source, Tool, trace};
use crate::check::repository::from_working_folder;
use crate::gitops::deployers::{self, Kind};
use crate::inputs::documents;
use crate::json::Json;
use crate::manifest::files::Input;
use crate::object::Gvk;

#[derive(Clone)]
pub(super) struct Found {
    /// The file in which the deployer is written.
    pub file: PathBuf,
    /// The index of the output that has the deployer, if Helm or kustomize made it.
    pub rendering: Option<usize>,
    /// The ApplicationSet that generated the deployer, if any.
    pub made_by: Option<Rc<Found>>,
    pub text: String,
}

pub(super) fn find(input: &Input, rendering: Option<&Rendering>, kinds: &[Kind]) -> Vec<Found> {
    let mut found = Vec::new();
    for document in documents([input]).filter_map(|(_, document)| document.ok()) {
        deployers::each_in(&document, kinds, |object| {
            let origin = match rendering.map(|it| &it.tool) {
                Some(Tool::Kustomize(call)) => call.origin_of(object),
                _ => None,
            };
            let file = origin.map_or_else(|| input.name.clone(), |file| from_working_folder(&file));
            found.push(Found {
                file: file.into(),
                rendering: input.rendering,
                made_by: None,
                text: object.to_string(),
            });
        });
    }
    found
}

impl Found {
    pub fn object(&self) -> Json<'_> {
        Json::parse(&self.text).unwrap_or_default()
    }

    /// The deployer's name in the summary. `part` distinguishes between the sources of one deployer, and may be empty.
    pub fn source(&self, part: &str) -> Source {
        let object = self.object();
        Source { file: self.file.clone(), name: format!("{} \"{}\"{part}", Gvk::of(&object).kind, object.name()) }
    }
}

impl Renderer<'_> {
    fn tool_of(&self, found: &Found) -> Option<&Tool> {
        Some(&self.rendered.renderings.get(found.rendering?)?.tool)
    }

    /// Where a field of the deployer is written.
    pub(super) fn place_of(&self, found: &Found, field: &Pointer) -> Place {
        if let Some(set) = &found.made_by {
            return self.place_of(set, &Pointer::from_static("/spec/template").concat(field));
        }
        let object = found.object();
        let place = match self.tool_of(found) {
            None => trace::in_file(&object, field, &found.file),
            Some(Tool::Kustomize(call)) => trace::in_kustomized(&object, field, call),
            Some(Tool::Helm(call)) => trace::in_values(&object, field, false, &call.origins()),
        };
        place.map_or_else(|| (found.file.clone(), None), |(file, spot)| (file, Some(spot)))
    }

    /// Whether the deployer's fields are written literally in a file, and do not come from a template.
    pub(super) fn is_literal(&self, found: &Found) -> bool {
        found.made_by.is_none() && !matches!(self.tool_of(found), Some(Tool::Helm(_)))
    }

    /// The files in which the deployer's inline values may be written.
    pub(super) fn origins_of(&self, found: &Found) -> Vec<PathBuf> {
        match self.tool_of(found) {
            None => vec![found.file.clone()],
            Some(Tool::Kustomize(call)) => call.files_with_patches().chain([&found.file]).cloned().collect(),
            Some(Tool::Helm(call)) => call.origins(),
        }
    }

    /// What is known of the ConfigMap, Secret or source that a deployer names. An object in the deployer's own build
    /// wins.
    pub(super) fn referent(&self, found: &Found, kind: &str, name: &str) -> Option<&Entries> {
        let own = found.rendering.and_then(|index| self.sources_by_output.get(index));
        own.into_iter().chain([&self.sources]).find_map(|sources| sources.get(kind, name))
    }

    /// The file with exactly this text that a kustomize generator has read.
    pub(super) fn data_file_with(&self, found: &Found, text: &str) -> Option<&Path> {
        let Some(Tool::Kustomize(call)) = self.tool_of(found) else { return None };
        let has_it = |file: &&PathBuf| crate::manifest::files::read_small(file).is_ok_and(|it| it == text.as_bytes());
        call.parts.data.iter().filter(|file| file.is_file()).find(has_it).map(PathBuf::as_path)
    }
}
