//! One run of `helm template`.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::File;
use std::path::{Path, PathBuf};

use json_patch::jsonptr::PointerBuf;

use super::fingerprint::Fingerprint;
use super::tools::{self, Content, Failure, Files};
use super::{RenderOptions, cached};
use crate::check::repository::{chart, identity};

#[derive(Clone, Default, PartialEq)]
pub struct HelmCall {
    /// The chart's folder. This path and the paths of the values files are canonical, as [`identity`] returns them.
    pub chart: PathBuf,
    /// The chart is not the repository's own: it comes from `--charts`, or has been pulled or unpacked.
    pub is_foreign: bool,
    /// Empty if it is not known.
    pub namespace: String,
    /// A folder that looks like the chart, and has the dependencies that the chart lacks.
    pub(super) completed: Option<PathBuf>,
    /// The values, in order. A later entry wins.
    pub(super) values: Vec<Values>,
    /// The values files replace the chart's own `values.yaml`.
    pub(super) replaces_defaults: bool,
    /// Some of the values are not known, so a failure of Helm does not prove a mistake.
    pub(super) lacks_values: bool,
    pub(super) arguments: Vec<String>,
    /// Other files in which the call's values may be written, such as the deployer's file.
    pub(super) origins: BTreeSet<PathBuf>,
}

#[derive(Clone, PartialEq)]
pub(super) enum Values {
    File(PathBuf),
    /// Values as YAML text. `field` is the deployer's field that holds the text or refers to it.
    Text {
        text: String,
        field: PointerBuf,
        form: Form,
    },
    /// A single value for `--set` or a similar flag. Helm applies these flags after all other values.
    One {
        flag: &'static str,
        name: String,
        value: String,
        field: PointerBuf,
    },
}

/// How a deployer's field holds values.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    Map,
    Text,
    Reference,
}

impl HelmCall {
    /// The folder that Helm is given.
    pub(super) fn folder(&self) -> &Path {
        self.completed.as_ref().unwrap_or(&self.chart)
    }

    /// Adds the user's options. The user's values files win over the deployer's. The deployer's namespace and version
    /// win over the user's.
    pub(super) fn with(mut self, options: &RenderOptions) -> Self {
        if self.namespace.is_empty() {
            self.namespace.clone_from(&options.namespace);
        }
        self.values.extend(options.values.iter().map(|file| Values::File(identity(file))));
        let version = options.kube_version.iter().map(|version| format!("--kube-version={version}"));
        let api_versions = options.api_versions.iter().map(|it| format!("--api-versions={it}"));
        self.arguments.splice(..0, version.chain(api_versions));
        self
    }

    /// The repository's values files for this call, highest precedence first.
    pub fn values_files(&self) -> Vec<PathBuf> {
        let given = self
            .values
            .iter()
            .rev()
            .filter_map(|it| if let Values::File(file) = it { Some(file.clone()) } else { None });
        let defaults = (!self.replaces_defaults).then(|| self.chart.join(chart::DEFAULTS));
        given.chain(defaults).filter(|file| !self.is_foreign || !file.starts_with(&self.chart)).collect()
    }

    /// Every file in which a value of this call may be written.
    pub fn origins(&self) -> Vec<PathBuf> {
        self.origins.iter().cloned().chain(self.values_files()).collect()
    }

    /// The output, from the cache if nothing has changed.
    pub(super) fn output(&self) -> Result<File, Failure> {
        cached::output(self.fingerprint().map(Fingerprint::finish), || self.run(None))
    }

    pub(super) fn fingerprint(&self) -> Option<Fingerprint> {
        let mut fingerprint = Fingerprint::of_helm()?;
        fingerprint.add_folder(self.folder())?;
        fingerprint.add(format!("{:?}", (&self.namespace, self.replaces_defaults, &self.arguments)));
        if self.namespace.is_empty() {
            fingerprint.add_kubeconfig()?;
        }
        for values in &self.values {
            match values {
                Values::File(file) => fingerprint.add_file(file)?,
                Values::Text { text, .. } => fingerprint.add(text),
                Values::One { flag, name, value, .. } => fingerprint.add(format!("{flag}={name}={value}")),
            }
        }
        let takes_file = self.arguments.iter().any(|argument| argument.starts_with("--set-file"));
        (!takes_file).then_some(fingerprint)
    }

    /// Renders the chart. `changed` gives a chart file or a values file, and a text to use in place of that file's
    /// content.
    pub fn run(&self, changed: Option<(&Path, &str)>) -> Result<File, Failure> {
        let inside = changed.and_then(|(file, text)| Some((file.strip_prefix(&self.chart).ok()?, text)));
        let emptied = self.replaces_defaults.then_some((Path::new(chart::DEFAULTS), "{}"));
        let replace = |(file, text): (&Path, &str)| (self.folder().join(file), Content::Text(text.into()));
        let files: Files = inside.into_iter().chain(emptied).map(replace).collect();
        let shadow = (!files.is_empty()).then(|| tools::shadow(self.folder(), &files)).transpose()?;
        let mut arguments: Vec<OsString> =
            vec!["template".into(), shadow.as_ref().map_or(self.folder(), |shadow| shadow.path()).into()];
        arguments.extend((!self.namespace.is_empty()).then(|| format!("--namespace={}", self.namespace).into()));
        let written = tempfile::tempdir()?;
        for (index, values) in self.values.iter().enumerate() {
            let own = written.path().join(format!("values-{index}.yaml"));
            let file = match (values, changed) {
                (Values::File(file), Some((changed, text))) if file == changed => {
                    std::fs::write(&own, text).map(|()| own)?
                }
                (Values::File(file), _) => file.clone(),
                (Values::Text { text, .. }, _) => std::fs::write(&own, text).map(|()| own)?,
                (Values::One { flag, name, value, .. }, _) => {
                    arguments.push(format!("{flag}={name}={value}").into());
                    continue;
                }
            };
            arguments.extend(["--values".into(), file.into()]);
        }
        arguments.extend(self.arguments.iter().map(OsString::from));
        tools::run("helm", &arguments)
    }
}
