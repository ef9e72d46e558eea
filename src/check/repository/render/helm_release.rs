//! Renders a HelmRelease as Flux's source-controller and helm-controller do.

use std::path::PathBuf;

use super::charts::Job;
use super::deployers::Found;
use super::helm_call::{Form, Values};
use super::references::Address;
use super::remote::Remote;
use super::values_from::{self, Reference};
use super::variables::Entries;
use super::{HelmCall, Obstacle, Renderer, skipped};
use crate::bundle::Kustomized;
use crate::check::repository::kustomization::Kustomization;
use crate::check::repository::{chart, identity};
use crate::engine::Build;
use crate::gitops::FluxObject;
use crate::json::{self, Json};
use crate::text::is_placeholder;

const SOURCE_UNKNOWN: &str = "its source is not among the files that are checked: run check on the whole repository";
const SOURCE_UNCLEAR: &str =
    "its chart or its source contains an unknown variable, or several different sources have the same name";
const VALUES_UNKNOWN: &str =
    "it takes a whole values file from a Secret, or from a ConfigMap that is not in the repository";

impl Renderer<'_> {
    pub(super) fn helm_release(&mut self, found: &Found) {
        self.flux_objects.push(found.clone());
        let (object, source) = (found.object(), found.source(""));
        let spec = &object["spec"];
        let values = self.values_of(found, spec);
        let call = self.chart_of(found, spec).and_then(|call| Ok((call, values.clone()?)));
        let (mut call, values) = match call {
            Ok(found) => found,
            Err(obstacle) => {
                self.values.count_uses(
                    &HelmCall { values: values.unwrap_or_default(), ..HelmCall::default() }.with(self.options).values,
                    Some(found),
                );
                return self.count(source, Err(obstacle));
            }
        };
        call.values.extend(values);
        call.namespace = FluxObject(&object).target_namespace().into();
        call.arguments.push(format!("--name-template={}", FluxObject(&object).release().1));
        // If either install or upgrade skips the schema, the release may be running with values that break the schema.
        let is_schema_off =
            ["install", "upgrade"].iter().any(|action| spec[*action]["disableSchemaValidation"].is_true());
        call.lacks_values =
            spec["valuesFrom"].items().iter().any(|reference| self.entry_of(found, reference).flatten().is_none());
        if is_schema_off || call.lacks_values {
            call.arguments.push("--skip-schema-validation".into());
        }
        let mut kustomized = Kustomized::default();
        for renderer in spec["postRenderers"].items() {
            kustomized.changes.add(&Kustomization::of(&renderer["kustomize"], &found.file, &call.chart).changes);
        }
        let build = Build { common_metadata: spec.get("commonMetadata").map(Json::to_string), ..Build::default() };
        self.start(Job { source, deployer: Some(found.clone()), call, build, kustomized });
    }

    /// A call that has only the chart and the `valuesFiles`.
    fn chart_of(&mut self, found: &Found, spec: &Json<'_>) -> Result<HelmCall, Obstacle> {
        let (wanted, at) = (&spec["chart"]["spec"], json::Path::of(&["spec", "chart", "spec"]));
        let reference = spec.get("chartRef").unwrap_or(&wanted["sourceRef"]);
        let source = self.referent(found, reference["kind"].text(), reference["name"].text()).cloned();
        let address = Address::of_flux(reference["kind"].text(), reference["name"].text(), source.as_ref());
        let is_in_git = matches!(reference["kind"].text(), "GitRepository" | "Bucket");
        let in_root = |root: PathBuf| {
            Some((root.clone(), root.join(wanted["chart"].text().trim_start_matches('/')))).filter(|it| it.1.is_file())
        };
        let packed = found.roots(address).into_iter().find_map(in_root);
        let (root, chart, is_foreign) = if is_in_git && let Some((root, archive)) = packed {
            (root, self.store.unpacked(&archive)?, true)
        } else if is_in_git {
            let local =
                found.locate(wanted["chart"].text(), address).filter(|it| it.folder.join(chart::FILE).is_file());
            let local = local.ok_or_else(|| self.missing_folder(found, &at.key("chart"), address))?;
            self.charts.named.insert(local.folder.clone());
            (local.root, local.folder, false)
        } else {
            let source = source.as_ref().ok_or_else(|| skipped(SOURCE_UNKNOWN))?;
            let remote = self.remote_of(found, reference["kind"].text(), source, wanted)?;
            let chart = self.store.get(&remote)?;
            (chart.clone(), chart, true)
        };
        let mut files = Vec::<PathBuf>::new();
        for (index, name) in wanted["valuesFiles"].items().iter().enumerate() {
            let file = root.join(name.text().trim_start_matches('/'));
            if file.is_file() {
                files.push(identity(&file));
            } else if !wanted["ignoreMissingValuesFiles"].is_true() {
                let address = if is_in_git { address } else { Address::default() };
                return Err(self.missing(found, &at.key("valuesFiles").index(index), "a file", &root, address, true));
            }
        }
        let (replaces_defaults, values) = (!files.is_empty(), files.into_iter().map(Values::File).collect());
        Ok(HelmCall { chart, is_foreign, values, replaces_defaults, ..HelmCall::default() })
    }

    fn remote_of(&self, found: &Found, kind: &str, source: &Entries, wanted: &Json<'_>) -> Result<Remote, Obstacle> {
        let setting = |entries: &Entries, key: &str| {
            entries.get(key).map_or(Some(String::new()), Clone::clone).ok_or_else(|| skipped(SOURCE_UNCLEAR))
        };
        let (name, version, repository) = match kind {
            "OCIRepository" => {
                let version = Some(setting(source, "ref.semver")?).filter(|it| !it.is_empty());
                let remote =
                    Remote::at(&setting(source, "url")?, &version.map_or_else(|| setting(source, "ref.tag"), Ok)?);
                let (digest, is_plain_http) = (setting(source, "ref.digest")?, setting(source, "insecure")? == "true");
                return Ok(Remote { digest, is_plain_http, ..remote });
            }
            "HelmChart"
                if setting(source, "sourceRef.kind")? == "HelmRepository" && !source.contains_key("valuesFiles[0]") =>
            {
                let repository = self.referent(found, "HelmRepository", &setting(source, "sourceRef.name")?);
                (
                    setting(source, "chart")?,
                    setting(source, "version")?,
                    repository.ok_or_else(|| skipped(SOURCE_UNKNOWN))?,
                )
            }
            "HelmRepository" => (wanted["chart"].text().into(), wanted["version"].text().into(), source),
            _ => {
                return Err(skipped(
                    "prunesafe cannot follow this kind of source: pipe the manifests into `prunesafe check -`",
                ));
            }
        };
        if is_placeholder(&name) || is_placeholder(&version) {
            return Err(skipped(SOURCE_UNCLEAR));
        }
        let is_plain_http = setting(repository, "insecure")? == "true";
        Ok(Remote { repository: setting(repository, "url")?, name, version, is_plain_http, ..Remote::default() })
    }

    /// The text that an item of `valuesFrom` names. The inner option is `None` if the key exists, but its text is not
    /// known.
    #[expect(clippy::option_option, reason = "a Secret's key exists and has no known text")]
    fn entry_of(&self, found: &Found, reference: &Json<'_>) -> Option<Option<&str>> {
        let entries = self.referent(found, reference["kind"].text(), reference["name"].text())?;
        entries.get(reference["valuesKey"].as_str().unwrap_or("values.yaml")).map(Option::as_deref)
    }

    fn values_of(&self, found: &Found, spec: &Json<'_>) -> Result<Vec<Values>, Obstacle> {
        let mut references = Vec::new();
        for (index, reference) in spec["valuesFrom"].items().iter().enumerate() {
            let (entry, target) = (self.entry_of(found, reference), reference["targetPath"].as_str());
            match (entry.flatten(), target) {
                _ if entry.is_none() && reference["optional"].is_true() => {}
                (None, None) => return Err(skipped(VALUES_UNKNOWN)),
                (text, _) => {
                    references.push(Reference { index, text, target, is_literal: reference["literal"].is_true() })
                }
            }
        }
        let mut all = Vec::new();
        for reference in values_from::with_effect(&references, &spec["values"]) {
            let field = json::Path::of(&["spec", "valuesFrom"]).index(reference.index);
            all.extend(match (reference.text, reference.target) {
                (_, Some(path)) => {
                    let (flag, value) = reference.as_flag();
                    Some(Values::One { flag, name: path.into(), value, field: field.key("targetPath").pointer() })
                }
                (text, None) => text.map(|text| match self.data_file_with(found, text) {
                    Some(file) => Values::File(file.into()),
                    None => Values::Text { text: text.into(), field: field.pointer(), form: Form::Reference },
                }),
            });
        }
        let field = json::Path::of(&["spec", "values"]).pointer();
        all.extend(spec.get("values").map(|values| Values::Text { text: values.to_string(), field, form: Form::Map }));
        Ok(all)
    }
}
