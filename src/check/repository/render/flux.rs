//! Builds a Flux Kustomization as kustomize-controller does.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::deployers::Found;
use super::edited_build::{self, EditedBuild};
use super::patches::targets_in;
use super::references::Address;
use super::variables::{Sources, Variables};
use super::{KustomizeCall, Obstacle, Renderer, artifacts, skipped};
use crate::check::repository::identity;
use crate::check::repository::kustomization::file_in;
use crate::engine::{Build, Incident, Origin, Subject};
use crate::gitops::deployers::{APPLICATION, KUSTOMIZATION, Kind, sources_of_application};
use crate::json::{self, Json};

const KINDS: [Kind; 1] = [KUSTOMIZATION];
const VARIABLES_UNKNOWN: &str = "A Flux Kustomization takes variables from an object that is not in the repository, so the check for unset variables was skipped";
/// The longest chain of Kustomizations that deploy each other. Real chains have two or three links.
const MAX_DEPTH: usize = 20;

impl Renderer<'_> {
    /// Builds every kustomization. If a Flux object is part of another build, it is read from that build's output,
    /// because the build may patch the object.
    pub(super) fn kustomizations(&mut self) {
        let written: Vec<_> = self.repository.files.iter().flat_map(|file| self.deployers_in(file, &KINDS)).collect();
        let plans: Vec<_> = written.iter().map(|found| self.plan(found).and_then(Result::ok)).collect();
        let is_deployed_by_another = |own: usize, file: &PathBuf| {
            plans
                .iter()
                .enumerate()
                .any(|(index, plan)| index != own && plan.as_ref().is_some_and(|it| it.parts.resources.contains(file)))
        };
        let mut ordered: Vec<_> = written.iter().enumerate().collect();
        ordered.sort_by_cached_key(|(index, found)| is_deployed_by_another(*index, &identity(&found.file)));
        let of_flux = plans.iter().flatten().flat_map(|plan| &plan.parts.kustomizations).map(|file| identity(file));
        let of_deployers = of_flux.chain(self.edited_by_applications()).collect();
        let mut built = BTreeSet::new();
        let roots = self.roots_without(&of_deployers);
        self.build_ahead(&roots.iter().map(|root| KustomizeCall::of_root(root)).collect::<Vec<_>>());
        for root in roots {
            self.own_sources = Sources::default();
            if self.build_root(&root) {
                self.build_children(None, &mut built, 0);
            }
        }
        let is_outermost = |(index, found): &&(usize, &Found)| {
            !self.is_consumed(&found.file) && !is_deployed_by_another(*index, &identity(&found.file))
        };
        let outermost: Vec<_> =
            ordered.iter().filter(is_outermost).filter_map(|(_, found)| self.plan(found)?.ok()).collect();
        self.build_ahead(&outermost);
        for (_, found) in ordered {
            if !self.is_consumed(&found.file) {
                self.own_sources = Sources::default();
                self.build_with_children(found, &mut built, 0);
            }
        }
    }

    /// The kustomizations that are complete only with an Application's `kustomize` settings.
    fn edited_by_applications(&self) -> Vec<PathBuf> {
        let mut files = Vec::new();
        for found in self.repository.files.iter().flat_map(|file| self.deployers_in(file, &[APPLICATION])) {
            let object = found.object();
            for (_, source) in sources_of_application(&object).into_iter().filter(|(_, it)| !it["kustomize"].is_empty())
            {
                let local = found.locate(source["path"].text(), Address::of_argo_cd(source));
                files.extend(local.and_then(|local| file_in(&local.folder)));
            }
        }
        files
    }

    /// Builds the Kustomizations in the last output, except `parent`: Flux's own Kustomization deploys itself.
    fn build_children(&mut self, parent: Option<&Found>, built: &mut BTreeSet<String>, depth: usize) {
        let children = self.deployers_in_last_output(&KINDS);
        let is_parent = |child: &Found| {
            parent.is_some_and(|it| it.file == child.file && it.object().name() == child.object().name())
        };
        let children: Vec<_> = children.iter().filter(|child| !is_parent(child)).collect();
        if depth < MAX_DEPTH {
            self.build_ahead(&children.iter().filter_map(|child| self.plan(child)?.ok()).collect::<Vec<_>>());
        }
        for child in children {
            self.build_with_children(child, built, depth + 1);
        }
    }

    fn build_with_children(&mut self, found: &Found, built: &mut BTreeSet<String>, depth: usize) {
        let object = found.object();
        // Two clusters may give the same Kustomization different variables.
        let variables = self.own_sources.variables(&object["spec"]["postBuild"], &self.sources);
        if !built.insert(format!("{} {} {variables:?}", object.name(), object["spec"])) {
            return;
        }
        self.flux_objects.push(found.clone());
        let outcome = if depth > MAX_DEPTH {
            Err(skipped("too many levels of Kustomizations lead to it"))
        } else {
            self.build(found, &variables)
        };
        let is_built = outcome.is_ok();
        self.count(found.source(""), outcome);
        if is_built {
            self.build_children(Some(found), built, depth);
        }
    }

    pub(super) fn build(&mut self, found: &Found, variables: &Variables) -> Result<(), Obstacle> {
        let object = found.object();
        let (spec, reference) = (&object["spec"], &object["spec"]["sourceRef"]);
        let Some(call) = self.plan(found).transpose()? else {
            let source = self.referent(found, reference["kind"].text(), reference["name"].text()).cloned();
            let (field, address) = (
                json::Path::of(&["spec", "path"]),
                Address::of_flux(reference["kind"].text(), reference["name"].text(), source.as_ref()),
            );
            return Err(if reference["kind"].text() == "GitRepository" {
                self.missing_folder(found, &field, address)
            } else {
                skipped(
                    "check cannot follow its source. check follows only a GitRepository, or an artifact that is made from whole folders of this repository",
                )
            });
        };
        if !variables.are_all_known {
            self.report.summary.skip(VARIABLES_UNKNOWN);
        }
        for name in variables.invalid_names() {
            let place = self.place_of(found, &json::Path::of(&["spec", "postBuild", "substitute", name]).pointer());
            let findings =
                self.check(&Incident::BadVariableName { name }, &Subject::new(&object, Origin::File), &place);
            self.report.add_all(findings);
        }
        self.progress.set_message(format!("building {}", crate::text::printable(object.name())));
        let output = self.output_of(&call).and_then(|output| Ok(variables.substitute(output)?));
        self.note_patches(targets_in(&found.file, Some(object.name())), output.as_ref().ok(), &call.parts);
        let common_metadata = spec.get("commonMetadata").map(Json::to_string);
        Ok(self.keep_build(
            &found.file,
            output,
            call,
            Build { variables: variables.names(), common_metadata, ..Build::default() },
        )?)
    }

    /// The kustomize call for a Flux Kustomization. `None` if its path is not in this repository.
    fn plan(&self, found: &Found) -> Option<anyhow::Result<KustomizeCall>> {
        let spec = &found.object()["spec"];
        let reference = &spec["sourceRef"];
        let source = self.referent(found, reference["kind"].text(), reference["name"].text());
        let path = spec["path"].text();
        let local = if reference["kind"].text() == artifacts::KIND {
            let [name, folder] = [artifacts::SOURCE, artifacts::FOLDER].map(|key| source?.get(key)?.as_deref());
            let address = Address::of_flux("GitRepository", name?, self.referent(found, "GitRepository", name?));
            found.locate(&[folder?, path].concat(), address)?
        } else {
            let local =
                found.locate(path, Address::of_flux(reference["kind"].text(), reference["name"].text(), source))?;
            // A path to the root matches any source, so accept it only from a GitRepository.
            Some(local).filter(|it| it.folder != it.root || reference["kind"].text() == "GitRepository")?
        };
        let kustomization = edited_build::for_flux(spec, &local.folder);
        Some(
            kustomization
                .map(|it| KustomizeCall::edited(EditedBuild::new(identity(&found.file), local.root, it), local.folder)),
        )
    }
}
