//! A digest of every input that affects the output of Helm or kustomize.

use std::collections::HashSet;
use std::io::{Read, Seek};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use aws_lc_rs::digest::{Context, SHA256};
use base64::Engine;

use super::entries::entries_in;
use super::tools;
use crate::check::repository::kustomization::file_in;
use crate::check::repository::{each_setting, identity};
use crate::json::Json;

/// The settings of a kustomization whose inputs are named in other files, or that run other programs.
const WITH_UNKNOWN_INPUTS: [&str; 5] =
    ["transformers", "generators", "validators", "helmCharts", "helmChartInflationGenerator"];
const INCLUDING: [&str; 3] = ["resources", "bases", "components"];

/// A digest of a tool's inputs. A method returns `None` if an input is unknown or unreadable. The output is then not
/// cached.
pub(super) struct Fingerprint {
    digest: Context,
    folders: HashSet<PathBuf>,
}

impl Fingerprint {
    pub fn of_helm() -> Option<Self> {
        static VERSION: OnceLock<Option<String>> = OnceLock::new();
        let mut fingerprint = Self::of_tool(VERSION.get_or_init(|| version_of("helm")).as_ref()?);
        let mut settings: Vec<_> =
            std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"HELM_")).collect();
        settings.sort();
        for (name, value) in settings {
            fingerprint.add(name.as_encoded_bytes());
            fingerprint.add(value.as_encoded_bytes());
        }
        Some(fingerprint)
    }

    pub fn of_kustomize() -> Option<Self> {
        static VERSION: OnceLock<Option<String>> = OnceLock::new();
        Some(Self::of_tool(VERSION.get_or_init(|| version_of("kustomize")).as_ref()?))
    }

    fn of_tool(version: &str) -> Self {
        let mut fingerprint = Self { digest: Context::new(&SHA256), folders: HashSet::new() };
        fingerprint.add(env!("CARGO_PKG_VERSION"));
        fingerprint.add(version);
        fingerprint
    }

    /// Adds the length before the bytes, so that `ab`, `c` and `a`, `bc` give different digests.
    pub fn add(&mut self, bytes: impl AsRef<[u8]>) {
        self.digest.update(&bytes.as_ref().len().to_le_bytes());
        self.digest.update(bytes.as_ref());
    }

    pub fn add_path(&mut self, path: &Path) {
        self.add(path.as_os_str().as_encoded_bytes());
    }

    pub fn add_file(&mut self, file: &Path) -> Option<()> {
        // Opening a FIFO would wait for a writer.
        self.add(file.is_file().then(|| std::fs::read(file).ok())??);
        Some(())
    }

    /// Adds the relative names and the contents of the files below the folder. The folder's own path does not count.
    pub fn add_folder(&mut self, folder: &Path) -> Option<()> {
        for name in entries_in(folder).ok()?.iter().filter(|name| !folder.join(name).is_dir()) {
            self.add_path(name);
            self.add_file(&folder.join(name))?;
        }
        Some(())
    }

    /// Adds the kubeconfig, since Helm reads the namespace from there when no namespace is given.
    pub fn add_kubeconfig(&mut self) -> Option<()> {
        let files = match std::env::var_os("KUBECONFIG").filter(|it| !it.is_empty()) {
            Some(list) => std::env::split_paths(&list).collect(),
            None => Vec::from_iter(std::env::home_dir().map(|home| home.join(".kube/config"))),
        };
        files.iter().filter(|file| file.exists()).try_for_each(|file| self.add_file(file))
    }

    pub fn add_kustomization_in(&mut self, folder: &Path) -> Option<()> {
        let (file, mut outcome) = (file_in(folder)?, None);
        self.add_path(&file);
        self.add_file(&file)?;
        each_setting(&file, |tree| outcome = self.add_inputs_of(tree, folder)).ok()?;
        outcome
    }

    /// Adds every file that any string in the kustomization names, so that no setting that takes a path can be missed.
    pub fn add_inputs_of(&mut self, kustomization: &Json<'_>, folder: &Path) -> Option<()> {
        if WITH_UNKNOWN_INPUTS.iter().any(|key| !kustomization[key].is_empty()) {
            return None;
        }
        let mut names = Vec::new();
        kustomization.walk(|path, value| {
            let is_included = INCLUDING.iter().any(|key| path.is_under(key));
            // A generator's file may be written as `KEY=PATH`.
            let spellings =
                value.as_str().into_iter().flat_map(|text| [Some(text), text.split_once('=').map(|it| it.1)]);
            names.extend(spellings.flatten().map(|name| (name, is_included)));
            true
        });
        for (name, is_included) in names {
            let path = folder.join(name);
            if path.is_file() {
                self.add_path(&identity(&path));
                self.add_file(&path)?;
            } else if is_included && path.is_dir() {
                let inner = identity(&path);
                self.add_path(&inner);
                if self.folders.insert(inner.clone()) {
                    self.add_kustomization_in(&inner)?;
                }
            } else if is_included
                || name.contains("://") && !name.contains(['\n', ' ']) && is_fetched(kustomization, name)
            {
                return None;
            }
        }
        Some(())
    }

    pub fn finish(self) -> String {
        base64::engine::general_purpose::STANDARD.encode(self.digest.finish())
    }
}

/// Whether kustomize would fetch the URL as a file. A URL in a label, an annotation or a literal is only text.
fn is_fetched(kustomization: &Json<'_>, url: &str) -> bool {
    let mut is_path = false;
    kustomization.walk(|path, value| {
        let is_text = ["commonAnnotations", "metadata"].iter().any(|key| path.is_under(key))
            || matches!(path.last_key(), "literals" | "annotations");
        is_path |= !is_text && value.text().ends_with(url);
        !is_text
    });
    is_path
}

/// Asks the program for its version. The executable file does not identify the version, since a version manager may run
/// different programs through the same file.
fn version_of(program: &str) -> Option<String> {
    let (mut output, mut version) = (tools::run(program, &["version".into()]).ok()?, String::new());
    output.rewind().and_then(|()| output.read_to_string(&mut version)).ok()?;
    // A program that was built from source may not know its version.
    version.contains(|c: char| c.is_ascii_digit()).then_some(version)
}
