//! Renders the sources of an Argo CD Application as its repo-server does.

use std::path::{Path, PathBuf};

use super::charts::Job;
use super::deployers::Found;
use super::edited_build::{self, EditedBuild};
use super::entries::entries_in;
use super::helm_call::{Form, Values};
use super::references::{Address, Local};
use super::remote::Remote;
use super::{HelmCall, KustomizeCall, Obstacle, Renderer, Source, skipped};
use crate::check::repository::kustomization::file_in;
use crate::check::repository::{chart, identity};
use crate::gitops::deployers::sources_of_application;
use crate::json::{self, Json};

const WILDCARDS: [char; 3] = ['*', '?', '['];
const VALUES_ELSEWHERE: &str = "one of its values files is not in this repository";

impl Renderer<'_> {
    pub(super) fn application(&mut self, found: &Found) {
        let object = found.object();
        let mut sources = sources_of_application(&object);
        // A source with only a `ref` is not rendered. It only provides values files for the other sources.
        sources.retain(|(_, it)| it.get("ref").is_none() || it.get("path").or(it.get("chart")).is_some());
        for (field, source) in &sources {
            let name = found.source(&if sources.len() > 1 { format!(" ({field})") } else { String::new() });
            match self.source_of_application(found, field, source, &name) {
                Ok(Some(call)) => self.start(Job::plain(name, Some(found.clone()), call)),
                outcome => self.count(name, outcome.map(drop)),
            }
        }
    }

    /// Returns the Helm call if the source is a chart. Any other source is handled here, and gives `None`.
    fn source_of_application(
        &mut self,
        found: &Found,
        field: &json::Path<'_>,
        source: &Json<'_>,
        name: &Source,
    ) -> Result<Option<HelmCall>, Obstacle> {
        if source.get("plugin").is_some() {
            return Err(skipped(
                "an Argo CD plugin generates its manifests: pipe the manifests into `prunesafe check -`",
            ));
        }
        if let Some(remote) = Remote::of_argo_cd(source) {
            let folder = match self.store.get(&remote) {
                Ok(folder) => folder,
                Err(obstacle) => return Err(self.without_chart(found, field, source, obstacle)),
            };
            let call = self.call_of(found, field, source, &Local { root: folder.clone(), folder })?;
            return Ok(Some(HelmCall { is_foreign: true, ..call }));
        }
        let address = Address::of_argo_cd(source);
        let Some(local) = found.locate(source["path"].text(), address) else {
            let obstacle = self.missing_folder(found, &field.key("path"), address);
            return Err(self.without_chart(found, field, source, obstacle));
        };
        if source.get("directory").is_none()
            && source.get("kustomize").is_none()
            && local.folder.join(chart::FILE).is_file()
        {
            self.charts.named.insert(local.folder.clone());
            return self.call_of(found, field, source, &local).map(Some);
        }
        if source.get("directory").is_none() && file_in(&local.folder).is_some() {
            self.build_for_application(found, &source["kustomize"], local, name)?;
        } else {
            // Argo CD applies the files of any other folder unchanged, so they are checked unchanged.
            self.plain_folders.push((local.folder, source["directory"].to_string()));
        }
        Ok(None)
    }

    fn build_for_application(
        &mut self,
        found: &Found,
        settings: &Json<'_>,
        local: Local,
        name: &Source,
    ) -> Result<(), Obstacle> {
        let kustomization = edited_build::for_argo_cd(settings, &local.folder)?;
        let edits = EditedBuild::new(identity(&found.file), local.root, kustomization);
        if self.has_built(&local.folder, &edits, settings.is_empty()) {
            return Ok(());
        }
        let call = self.with_charts(KustomizeCall::edited(edits, local.folder))?;
        self.charts.builds.push((name.clone(), call));
        Ok(())
    }

    /// The root of the source that a name such as `$values/a.yaml` starts from, and the rest of the name.
    fn in_other_source<'a>(
        found: &Found,
        object: &'a Json<'a>,
        name: &'a str,
    ) -> Option<(Option<PathBuf>, Address<'a>, &'a str)> {
        let (reference, rest) = name.strip_prefix('$')?.split_once('/')?;
        let (_, source) = sources_of_application(object).into_iter().find(|(_, it)| it["ref"].text() == reference)?;
        let (address, rest) = (Address::of_argo_cd(source), rest.trim_start_matches('/'));
        let roots = found.roots(address);
        Some((roots.iter().find(|root| root.join(rest).exists()).or(roots.first()).cloned(), address, rest))
    }

    /// Handles a source whose chart is not available, and passes `obstacle` on. The values files that it takes from
    /// other sources still matter: they may be missing, and the chart may read a value in them that no other chart
    /// reads.
    fn without_chart(
        &mut self,
        found: &Found,
        field: &json::Path<'_>,
        source: &Json<'_>,
        obstacle: Obstacle,
    ) -> Obstacle {
        let (object, helm) = (found.object(), &source["helm"]);
        let mut files: Vec<_> = self.options.values.iter().map(|file| identity(file)).collect();
        for (index, name) in helm["valueFiles"].items().iter().enumerate() {
            if let Some((Some(root), address, rest)) = Self::in_other_source(found, &object, name.text()) {
                let at = field.key("helm").key("valueFiles").index(index);
                files.extend(self.files_named(found, &at, helm, (&root, address, false), rest).into_iter().flatten());
            }
        }
        self.values.count_uses(&files.into_iter().map(Values::File).collect::<Vec<_>>(), Some(found));
        obstacle
    }

    /// The files below `base` that one item of `valueFiles` names. Reports the item if no such file exists.
    fn files_named(
        &mut self,
        found: &Found,
        at: &json::Path<'_>,
        helm: &Json<'_>,
        (base, address, is_own): (&Path, Address<'_>, bool),
        name: &str,
    ) -> Result<Vec<PathBuf>, Obstacle> {
        let files =
            if is_pattern(name) { matching(base, name)? } else { Vec::from_iter(base.join(name).canonicalize()) };
        if files.is_empty() && (!helm["ignoreMissingValueFiles"].is_true() || name.contains('$')) {
            return Err(self.missing(found, at, "a file", base, address, is_own));
        }
        Ok(files)
    }

    fn call_of(
        &mut self,
        found: &Found,
        field: &json::Path<'_>,
        source: &Json<'_>,
        local: &Local,
    ) -> Result<HelmCall, Obstacle> {
        let (application, helm, at) = (found.object(), &source["helm"], field.key("helm"));
        let namespace = helm["namespace"].as_str().unwrap_or(application["spec"]["destination"]["namespace"].text());
        let mut call = HelmCall { chart: local.folder.clone(), namespace: namespace.into(), ..HelmCall::default() };
        call.arguments.push(format!("--name-template={}", helm["releaseName"].as_str().unwrap_or(application.name())));
        call.values.extend(self.value_files(found, &at, source, local)?.into_iter().map(Values::File));
        let inline = [("valuesObject", Form::Map), ("values", Form::Text)].into_iter().find_map(|(key, form)| {
            let text = helm.get(key).filter(|it| !it.is_null())?;
            let text = text.as_str().map_or_else(|| text.to_string(), String::from);
            Some(Values::Text { text, field: at.key(key).pointer(), form })
        });
        call.values.extend(inline);
        for (index, parameter) in helm["parameters"].items().iter().enumerate() {
            let flag = if parameter["forceString"].is_true() { "--set-string" } else { "--set" };
            let value = parameter["value"].text();
            // Argo CD fills in `$ARGOCD_` variables, so use a placeholder.
            let value = if value.contains("$ARGOCD_") { "${VALUE}" } else { value };
            let value =
                if value.starts_with('{') { value.into() } else { value.replace(r"\,", ",").replace(',', r"\,") };
            let field = at.key("parameters").index(index).key("name").pointer();
            call.values.push(Values::One { flag, name: parameter["name"].text().into(), value, field });
        }
        for parameter in helm["fileParameters"].items() {
            let name = parameter["path"].text();
            let (base, rest) = match Self::in_other_source(found, &application, name) {
                Some((root, _, rest)) => (root.ok_or_else(|| skipped(VALUES_ELSEWHERE))?, rest),
                None => in_own_source(local, name),
            };
            call.arguments.push(format!("--set-file={}={}", parameter["name"].text(), base.join(rest).display()));
        }
        call.arguments.extend(helm["apiVersions"].items().iter().map(|it| format!("--api-versions={}", it.text())));
        call.arguments.extend(helm["kubeVersion"].as_str().map(|version| format!("--kube-version={version}")));
        for (key, flag) in [("skipSchemaValidation", "--skip-schema-validation"), ("skipTests", "--skip-tests")] {
            call.arguments.extend(helm[key].is_true().then(|| flag.to_owned()));
        }
        Ok(call)
    }

    /// The files of `valueFiles`, in order. A file that is listed by name keeps its place, even if an earlier pattern
    /// matches it.
    fn value_files(
        &mut self,
        found: &Found,
        helm: &json::Path<'_>,
        source: &Json<'_>,
        local: &Local,
    ) -> Result<Vec<PathBuf>, Obstacle> {
        let (application, mut lists) = (found.object(), Vec::new());
        for (index, name) in source["helm"]["valueFiles"].items().iter().map(Json::text).enumerate() {
            let other = Self::in_other_source(found, &application, name);
            let is_own = other.is_none();
            let (base, address, rest) = other.unwrap_or_else(|| {
                let (base, rest) = in_own_source(local, name);
                // For a packaged chart, `targetRevision` is a version, not a branch that may have other files.
                let is_packed = Remote::of_argo_cd(source).is_some();
                (Some(base), if is_packed { Address::default() } else { Address::of_argo_cd(source) }, rest)
            });
            let base = base.filter(|_| !name.contains("://")).ok_or_else(|| skipped(VALUES_ELSEWHERE))?;
            let at = helm.key("valueFiles").index(index);
            lists.push((
                is_pattern(rest),
                self.files_named(found, &at, &source["helm"], (&base, address, is_own), rest)?,
            ));
        }
        let named: Vec<_> = lists.iter().filter(|(is_pattern, _)| !is_pattern).flat_map(|it| it.1.clone()).collect();
        let mut all = Vec::new();
        for (is_pattern, file) in
            lists.into_iter().flat_map(|(is_pattern, files)| files.into_iter().map(move |it| (is_pattern, it)))
        {
            if !(all.contains(&file) || is_pattern && named.contains(&file)) {
                all.push(file);
            }
        }
        Ok(all)
    }
}

fn in_own_source<'a>(Local { root, folder }: &Local, name: &'a str) -> (PathBuf, &'a str) {
    name.strip_prefix('/').map_or_else(|| (folder.clone(), name), |rest| (root.clone(), rest))
}

fn is_pattern(name: &str) -> bool {
    name.contains(WILDCARDS)
}

/// The files that match the pattern, in the order of their names.
fn matching(base: &Path, pattern: &str) -> anyhow::Result<Vec<PathBuf>> {
    let plain = pattern.find(WILDCARDS).and_then(|end| pattern[..end].rfind('/')).map_or(0, |slash| slash + 1);
    let (folder, pattern) = (base.join(&pattern[..plain]), &pattern[plain..]);
    if !folder.is_dir() {
        return Ok(Vec::new());
    }
    let glob = globset::GlobBuilder::new(pattern).literal_separator(true).build()?.compile_matcher();
    let files = entries_in(&folder)?.into_iter().filter(|it| glob.is_match(it)).map(|it| folder.join(it));
    Ok(files.filter(|file| file.is_file()).map(|file| identity(&file)).collect())
}
