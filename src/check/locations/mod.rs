//! Loads the schemas of custom kinds from JSON Schema files, such as the files of the public CRD catalog and the files
//! that editors use.

mod convert;
mod fetch;
mod template;

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use rayon::prelude::*;
use serde_json::Value;

pub use template::Location;

use super::repository::Repository;
use crate::bundle::Bundle;
use crate::inputs::documents;
use crate::manifest::files::Input;
use crate::manifest::objects;
use crate::object::Gvk;
use crate::report::{InputError, Summary};
use crate::schema::builtin;
use crate::text::without_credentials;
use fetch::Fetcher;

/// The largest schema in the public catalog is 4 MiB.
const MAX_SCHEMA_BYTES: u64 = 16 << 20;
/// The public catalog has about 4,000 kinds in total.
const MAX_KINDS: usize = 5000;

/// Where to look for the schema of a kind that has no CRD.
pub struct Locations<'a> {
    pub templates: &'a [Location],
    /// Whether URLs may be fetched. This also allows reading the schema that a file names in a comment.
    pub fetches: bool,
}

/// The group, kind and version of each schema to look for. The value is the location that a file's comment names, if
/// any.
type Wanted = BTreeMap<[String; 3], Option<Place>>;

#[derive(Clone)]
enum Place {
    File(PathBuf),
    Url(String),
}

impl Locations<'_> {
    /// Looks for the schema of each kind in the repository that has no schema yet, and adds the schemas that it finds.
    pub fn load(&self, repository: &Repository, bundle: &mut Bundle, summary: &mut Summary) {
        if self.templates.is_empty() && !self.fetches {
            return;
        }
        let (wanted, fetcher, release) = (self.wanted(repository, bundle), Fetcher::default(), bundle.release);
        let find = |([group, kind, version], named): (&[String; 3], &Option<Place>)| {
            let places = self.templates.iter().map(|it| it.place_of(Gvk { group, version, kind }, release));
            places.chain(named.clone()).find_map(|place| place.read(&fetcher).transpose()).transpose()
        };
        let found: Vec<_> = wanted.par_iter().map(find).collect();
        let mut kinds = BTreeMap::<_, Vec<_>>::new();
        for ([group, kind, version], schema) in wanted.keys().zip(found) {
            let named = format!("{group}/{version} {kind}");
            let schema = schema.unwrap_or_else(|error| {
                let message = format!("cannot get its schema: {}", without_credentials(&format!("{error:#}")));
                summary.errors.push(InputError::new(&named, None, message));
                None
            });
            // Ignore a schema that only refers to other schemas. It would accept every object.
            let schema = schema.filter(|schema| schema.get("properties").is_some());
            bundle.versions_without_schema.extend(schema.is_none().then_some(named));
            kinds.entry((group, kind)).or_default().push((&**version, schema));
        }
        for ((group, kind), versions) in kinds.into_iter().filter(|(_, all)| all.iter().any(|(_, it)| it.is_some())) {
            if let Err(error) = convert::add_crd(group, kind, versions, bundle) {
                summary.errors.push(InputError::new(kind, None, format!("cannot use its schema: {error:#}")));
            }
        }
        summary.notices.extend(fetcher.notice());
    }

    fn wanted(&self, repository: &Repository, bundle: &Bundle) -> Wanted {
        let mut wanted = Wanted::new();
        // The output of Helm or kustomize has no `$schema` comments, so also read the files that the output replaces.
        let inputs = repository.files.iter().chain(&repository.rendered.outputs);
        let mut above = String::new();
        for (input, document) in documents(inputs) {
            let Ok(document) = document else { continue };
            // A comment above the first `---` is a document of its own.
            let text =
                if document.first_line == 1 { String::new() } else { std::mem::take(&mut above) } + &document.text;
            above = if document.first_line == 1 && !text.contains("kind") { text.clone() } else { String::new() };
            for object in document.parse().iter().flatten().flat_map(objects) {
                let Gvk { group, version, kind } = Gvk::of(object);
                // The kind and the version become parts of a path, so allow only letters and digits.
                let is_plain = |word: &str| !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_alphanumeric());
                let is_custom = builtin::is_custom_group(group) && group != "kustomize.config.k8s.io";
                if is_custom
                    && is_plain(kind)
                    && kind.starts_with(char::is_uppercase)
                    && is_plain(version)
                    && bundle.catalog.get(group, kind).is_none()
                    && wanted.len() < MAX_KINDS
                {
                    let named = wanted.entry([group, kind, version].map(String::from)).or_default();
                    if named.is_none() && self.fetches {
                        *named = named_in(&text, input, kind);
                    }
                }
            }
        }
        wanted
    }
}

/// The schema that a `# yaml-language-server: $schema=` line names. People copy such lines between files, so the line
/// counts only if the schema's file name contains the kind.
fn named_in(text: &str, input: &Input, kind: &str) -> Option<Place> {
    let setting = |line: &str| {
        let setting = line.trim_start().strip_prefix('#')?.trim_start().strip_prefix("yaml-language-server:")?;
        Some(setting.split_once("$schema=")?.1.split_whitespace().next()?.to_owned())
    };
    let name = text.lines().find_map(setting)?;
    let file = name.rsplit('/').next()?.to_lowercase();
    if !file.split(['_', '-', '.']).any(|word| word == kind.to_lowercase()) {
        return None;
    }
    Some(if template::is_url(&name) { Place::Url(name) } else { Place::File(input.path()?.parent()?.join(name)) })
}

impl Place {
    /// `None` if there is nothing there.
    fn read(&self, fetcher: &Fetcher) -> anyhow::Result<Option<Value>> {
        let (bytes, name) = match self {
            Self::Url(url) => (fetcher.get(url), url.clone()),
            Self::File(file) => (read_file(file), file.display().to_string()),
        };
        let parse =
            |bytes: Vec<u8>| serde_json::from_reader(crate::manifest::decoded(&bytes[..])).context("it is not JSON");
        bytes.and_then(|bytes| bytes.map(parse).transpose()).context(name)
    }
}

fn read_file(file: &Path) -> anyhow::Result<Option<Vec<u8>>> {
    file.is_file().then(|| read_within_limit(std::fs::File::open(file)?)).transpose()
}

fn read_within_limit(input: impl Read) -> anyhow::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    input.take(MAX_SCHEMA_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_SCHEMA_BYTES, "it is larger than {} MiB", MAX_SCHEMA_BYTES >> 20);
    Ok(bytes)
}
