//! Renders the source of one deployer that was read from a cluster. Deployers in the output are not rendered.

use std::path::{Path, PathBuf};

use globset::Glob;

use super::deployers::Found;
use super::entries::entries_in;
use super::{RenderOptions, Rendered, Renderer, Tool, skipped, with_renderer};
use crate::check::repository::{Repository, from_working_folder};
use crate::engine::Policy;
use crate::gitops::DeployedBy;
use crate::json::Json;
use crate::manifest::files;
use crate::object::Gvk;
use crate::report::Report;

const NOT_AS_DEPLOYED: &str =
    "it has post-renderers or secret values. Its objects are compared with the stored Helm release instead of with Git";

/// Renders one deployer, whose paths start from `root`. The outputs include the files that Argo CD applies unchanged.
pub fn render_one(
    repository: &Repository,
    root: &Path,
    deployer: &Json<'_>,
    options: &RenderOptions,
    policy: &Policy,
) -> (Rendered, Report) {
    // The deployer is in no file. This name stands for the cluster's copy in the summary and in errors.
    let file = root.join("(the cluster)");
    let found = Found { file: file.clone(), rendering: None, made_by: None, text: deployer.to_string() };
    let (rendered, mut report) = with_renderer(repository, options, policy, |renderer| renderer.one(&found));
    for finding in report.findings.iter_mut().filter(|it| it.file.as_ref() == Some(&from_working_folder(&file))) {
        finding.file = None;
    }
    (rendered, report)
}

impl Renderer<'_> {
    fn one(&mut self, found: &Found) {
        let object = found.object();
        match Gvk::of(&object).kind {
            DeployedBy::APPLICATION => self.application(found),
            DeployedBy::HELM_RELEASE => self.helm_release(found),
            _ => {
                let variables = self.sources.variables(&object["spec"]["postBuild"], &self.sources);
                let outcome = self.build(found, &variables);
                self.count(found.source(""), outcome);
            }
        }
        self.run_queue();
        self.retry_with_all_crds();
        let lacks_values =
            self.rendered.renderings.iter().any(|it| matches!(&it.tool, Tool::Helm(call) if call.lacks_values));
        if lacks_values || !object["spec"]["postRenderers"].is_empty() {
            self.rendered.outputs.clear();
            self.count(found.source(""), Err(skipped(NOT_AS_DEPLOYED)));
        }
        for (folder, settings) in std::mem::take(&mut self.plain_folders) {
            match applied_files(&folder, &settings) {
                Ok(paths) => self.rendered.outputs.extend(files::find(&paths)),
                Err(error) => self.count(found.source(""), Err(error.into())),
            }
        }
    }
}

/// The files that Argo CD takes from a folder. In Argo CD's patterns, `*` also matches a slash.
fn applied_files(folder: &Path, settings: &str) -> anyhow::Result<Vec<PathBuf>> {
    let settings = Json::parse(settings)?;
    let pattern = |key| settings[key].as_str().filter(|it| !it.is_empty()).map(Glob::new).transpose();
    let [included, excluded] =
        [pattern("include")?, pattern("exclude")?].map(|it| it.map(|glob| glob.compile_matcher()));
    let is_applied = |path: &PathBuf| {
        files::may_hold_manifests(path)
            && (settings["recurse"].is_true() || path.iter().count() == 1)
            && included.as_ref().is_none_or(|it| it.is_match(path))
            && !excluded.as_ref().is_some_and(|it| it.is_match(path))
    };
    let applied = entries_in(folder)?.into_iter().filter(is_applied).map(|path| folder.join(path));
    Ok(applied.filter(|file| file.is_file()).map(|file| from_working_folder(&file).into()).collect())
}
