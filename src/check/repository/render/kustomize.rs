//! Builds a kustomization with origin annotations, which name the file that each object comes from.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use serde_json::{Value, json};

use super::edited_build::{self, EditedBuild};
use super::fingerprint::Fingerprint;
use super::helm_call::Values;
use super::remote::Remote;
use super::tools::{self, Content, Failure, Files, build_in_shadow, each_object};
use super::{HelmCall, Obstacle, Renderer, Rendering, Source, Tool, cached};
use crate::bundle::Kustomized;
use crate::check::repository::kustomization::{FILE_NAMES, file_in};
use crate::check::repository::overlays::Parts;
use crate::check::repository::{folder_identity, from_working_folder, identity};
use crate::engine::Build;
use crate::gitops::kustomize::{WITH_ORIGINS, is_generated, origin_of, without_hash};
use crate::json::Json;
use crate::manifest::files::{is_git_root, read_small, shown};
use crate::object::Gvk;
use crate::text::printable;

/// One run of `kustomize build`.
pub struct KustomizeCall {
    pub(super) folder: PathBuf,
    pub parts: Parts,
    pub(super) edits: Option<EditedBuild>,
}

impl KustomizeCall {
    pub(super) fn of_root(file: &Path) -> Self {
        let folder = folder_identity(file.parent().unwrap_or(Path::new(".")));
        Self { parts: Parts::of(std::slice::from_ref(&folder)), folder, edits: None }
    }

    pub(super) fn edited(edits: EditedBuild, folder: PathBuf) -> Self {
        let listed =
            ["resources", "components"].into_iter().filter_map(|key| edits.kustomization[key].as_array()).flatten();
        let listed = listed.filter_map(Value::as_str).map(|name| identity(&folder.join(name)));
        let own = file_in(&folder).map(|_| folder.clone());
        let parts = Parts::of(&own.into_iter().chain(listed).collect::<Vec<_>>());
        Self { folder, parts, edits: Some(edits) }
    }

    /// The file that kustomize has taken the object from, or the kustomization that has generated it.
    pub fn origin_of(&self, object: &Json<'_>) -> Option<PathBuf> {
        let base = if self.edits.is_some() { &self.folder } else { Path::new("/") };
        Some(identity(&base.join(origin_of(object)?))).filter(|file| file.is_file())
    }

    pub fn files_with_patches(&self) -> impl Iterator<Item = &PathBuf> {
        self.parts.kustomizations.iter().chain(&self.parts.patches).chain(self.edits.as_ref().map(|it| &it.file))
    }

    /// The output, from the cache if nothing has changed.
    fn output(&self) -> Result<File, Failure> {
        cached::output(self.fingerprint(), || self.run())
    }

    fn fingerprint(&self) -> Option<String> {
        let mut fingerprint = Fingerprint::of_kustomize()?;
        fingerprint.add(self.description());
        match &self.edits {
            None => fingerprint.add_kustomization_in(&self.folder)?,
            Some(edits) => fingerprint.add_inputs_of(&Json::from(&edits.kustomization), &self.folder)?,
        }
        Some(fingerprint.finish())
    }

    /// A key for the call. Within one run, calls with the same key give the same output.
    fn description(&self) -> String {
        let edits = self.edits.as_ref().map(|it| (&it.root, it.kustomization.to_string(), &it.flags));
        format!("{:?}", (&self.folder, edits))
    }

    fn run(&self) -> Result<File, Failure> {
        match &self.edits {
            None => build(&self.folder),
            Some(edits) if edits.charts.is_empty() => self.run_edited(edits, Files::new()),
            Some(edits) => self.run_edited(edits, self.copies()?),
        }
    }

    /// Builds as if `file` contained `text`. Flux's variables are not filled in.
    pub(super) fn run_with(&self, file: &Path, text: &str) -> Result<File, Failure> {
        let mut files = self.copies()?;
        files.insert(file.to_owned(), Content::Text(text.into()));
        match &self.edits {
            Some(edits) => self.run_edited(&edits.with_patches_of(file, text), files),
            None => build_in_shadow(&self.root_of(&files), &self.folder, &files, &[]),
        }
    }

    fn run_edited(&self, edits: &EditedBuild, mut files: Files) -> Result<File, Failure> {
        let own = file_in(&self.folder).unwrap_or_else(|| self.folder.join(FILE_NAMES[0]));
        files.insert(own, Content::Text(edits.kustomization.to_string().into()));
        files.extend(edits.charts.clone());
        build_in_shadow(&edits.root, &self.folder, &files, &edits.flags)
    }

    /// Copies of all kustomization files, for a shadow. kustomize resolves a link to a folder, and would then miss the
    /// changed files.
    fn copies(&self) -> anyhow::Result<Files> {
        self.parts.kustomizations.iter().map(|file| Ok((file.clone(), Content::Text(read_small(file)?)))).collect()
    }

    /// The root of the Git repository, or else the nearest folder that has all these files.
    fn root_of(&self, files: &Files) -> PathBuf {
        let mut around = self.folder.ancestors().filter(|root| files.keys().all(|file| file.starts_with(root)));
        around.clone().find(|root| is_git_root(root)).or(around.next()).unwrap_or(&self.folder).to_owned()
    }
}

impl Renderer<'_> {
    /// Runs these builds in parallel. Their outputs are stored until [`Self::output_of`] takes them.
    pub(super) fn build_ahead(&mut self, calls: &[KustomizeCall]) {
        // Skip a build with charts, since the charts must be obtained first.
        let is_new =
            |call: &&KustomizeCall| call.parts.charts.is_empty() && !self.built_ahead.contains_key(&call.description());
        let new: HashMap<_, _> = calls.iter().filter(is_new).map(|call| (call.description(), call)).collect();
        let progress = self.progress;
        self.built_ahead.par_extend(new.into_par_iter().map(|(description, call)| {
            progress.set_message(format!("building {}", printable(&from_working_folder(&call.folder))));
            (description, call.output())
        }));
    }

    pub(super) fn output_of(&mut self, call: &KustomizeCall) -> Result<File, Failure> {
        self.built_ahead.remove(&call.description()).unwrap_or_else(|| call.output())
    }

    /// The kustomizations that no other includes, except those whose canonical paths are in `others`.
    pub(super) fn roots_without(&self, others: &BTreeSet<PathBuf>) -> Vec<PathBuf> {
        self.repository.overlays.roots().iter().filter(|file| !others.contains(&identity(file))).cloned().collect()
    }

    /// Builds a kustomization that no other includes. Returns whether there is an output.
    pub(super) fn build_root(&mut self, file: &Path) -> bool {
        self.progress.set_message(format!("building {}", printable(&shown(file))));
        let outcome = self.call_of_root(file).and_then(|call| {
            let output = self.output_of(&call);
            Ok(self.keep_build(file, output, call, Build::default())?)
        });
        let is_built = outcome.is_ok();
        // Count only a failure here. A kustomization that a deployer names is counted as that deployer's source.
        if !is_built {
            self.count(Source { file: file.to_owned(), name: "The kustomization".into() }, outcome);
        }
        is_built
    }

    fn call_of_root(&mut self, file: &Path) -> Result<KustomizeCall, Obstacle> {
        let call = KustomizeCall::of_root(file);
        if call.parts.charts.is_empty() {
            return Ok(call);
        }
        let kustomization = edited_build::for_argo_cd(&Json::Null, &call.folder)?;
        let edits = EditedBuild::new(identity(file), call.root_of(&call.copies()?), kustomization);
        self.with_charts(KustomizeCall { edits: Some(edits), ..call })
    }

    /// Provides the charts that the build's `helmCharts` name. Otherwise kustomize would download them into the
    /// repository.
    pub(super) fn with_charts(&mut self, mut call: KustomizeCall) -> Result<KustomizeCall, Obstacle> {
        let Some(edits) = call.edits.as_mut().filter(|_| !call.parts.charts.is_empty()) else { return Ok(call) };
        edits.flags.push("--enable-helm".into());
        edits.flags.extend(self.options.kube_version.iter().map(|it| format!("--helm-kube-version={it}")));
        edits.flags.extend(self.options.api_versions.iter().map(|it| format!("--helm-api-versions={it}")));
        for wanted in &call.parts.charts {
            let values: Vec<_> = wanted.values.iter().cloned().map(Values::File).collect();
            self.values.count_uses(&values, None);
            let is_foreign = !wanted.place.is_dir() && !wanted.repository.is_empty();
            let remote = Remote::new(&wanted.repository, &wanted.name, &Json::String((&wanted.version).into()));
            let chart = if is_foreign { self.store.get(&remote)? } else { identity(&wanted.place) };
            self.charts.named.insert(chart.clone());
            edits.charts.extend(is_foreign.then(|| (wanted.place.clone(), Content::Link(chart.clone()))));
            self.examine_values(&HelmCall { chart, is_foreign, values, ..HelmCall::default() }, None);
        }
        Ok(call)
    }

    /// Whether the folder has been built with these edits, or is queued for such a build. If the edits change nothing,
    /// a build without edits counts too.
    pub(super) fn has_built(&self, folder: &Path, edits: &EditedBuild, changes_nothing: bool) -> bool {
        let is_same = |call: &KustomizeCall| {
            call.folder == folder
                && call.edits.as_ref().map_or(changes_nothing, |it| it.kustomization == edits.kustomization)
        };
        self.rendered.renderings.iter().any(|it| matches!(&it.tool, Tool::Kustomize(call) if is_same(call)))
            || self.charts.builds.iter().any(|(_, call)| is_same(call))
    }

    /// Keeps the output of kustomize, with what the rules need to know of it.
    pub(super) fn keep_build(
        &mut self,
        file: &Path,
        output: Result<File, Failure>,
        call: KustomizeCall,
        build: Build,
    ) -> Result<(), Failure> {
        let parts = &call.parts;
        let targets = parts.kustomizations.iter().flat_map(|file| super::patches::targets_in(file, None)).collect();
        self.note_patches(targets, output.as_ref().ok(), parts);
        let output = output?;
        self.report_replaced_lists(&call, &output);
        let build = Build { hashed: hashed(&output, parts), ..build };
        self.keep(file, output, Rendering { tool: Tool::Kustomize(call), build, kustomized: Kustomized::default() })
    }
}

/// Builds the folder with origin annotations. Only a kustomization file can enable these annotations, so we build a
/// wrapper kustomization that includes the user's folder.
fn build(folder: &Path) -> Result<File, Failure> {
    let wrapper = tempfile::tempdir()?;
    // kustomize takes no absolute path in `resources`.
    let to_root = "../".repeat(wrapper.path().canonicalize()?.components().count() - 1);
    let relative = Path::new(&to_root).join(folder.strip_prefix("/")?);
    let kustomization = json!({"resources": [relative.to_string_lossy()], "buildMetadata": [WITH_ORIGINS]});
    std::fs::write(wrapper.path().join("kustomization.yaml"), kustomization.to_string())?;
    let build = |folder: &Path| tools::run("kustomize", &["build".into(), folder.into()]);
    // On failure, build the user's folder directly, so that the error is the one that the user would see.
    build(wrapper.path()).or_else(|_| build(folder))
}

/// The kind and name of each generator whose objects appear in the output only with a hash suffix.
fn hashed(output: &File, parts: &Parts) -> Vec<(String, String)> {
    let (mut renamed, mut kept) = (BTreeSet::new(), BTreeSet::new());
    each_object(output, |object| {
        let (kind, name) = (Gvk::of(object).kind, object.name());
        for generator in parts.generated.iter().filter(|(generated, _)| generated == kind) {
            if name == generator.1 {
                kept.insert(generator);
            } else if is_generated(object) && without_hash(name).is_some_and(|name| name.contains(&generator.1)) {
                renamed.insert(generator);
            }
        }
    });
    renamed.difference(&kept).copied().cloned().collect()
}
