//! `--schema-location`, in the forms that kubeconform takes.

use std::path::Path;

use anyhow::{bail, ensure};

use super::Place;
use crate::object::Gvk;
use crate::schema::builtin::KubeVersion;

const CATALOG_LAYOUT: &str = "{{.Group}}/{{.ResourceKind}}_{{.ResourceAPIVersion}}.json";
const KUBECONFORM_LAYOUT: &str =
    "{{.NormalizedKubernetesVersion}}-standalone{{.StrictSuffix}}/{{.ResourceKind}}{{.KindSuffix}}.json";
const FIELDS: [&str; 6] =
    [".Group", ".ResourceKind", ".ResourceAPIVersion", ".KindSuffix", ".NormalizedKubernetesVersion", ".StrictSuffix"];

/// A path or a URL that has placeholders of the form `{{.Field}}`.
pub struct Location(String);

pub(super) fn is_url(text: &str) -> bool {
    text.starts_with("https://") || text.starts_with("http://")
}

impl Location {
    /// The templates that one location stands for. A relative path starts from `base`.
    pub fn parse(text: &str, base: &Path) -> anyhow::Result<Vec<Self>> {
        // For kubeconform, `default` means the built-in kinds, whose schemas we already have.
        if text == "default" {
            return Ok(Vec::new());
        }
        for action in text.split("{{").skip(1) {
            if !action.split_once("}}").is_some_and(|(field, _)| FIELDS.contains(&field.trim())) {
                bail!("a schema location may only have {{{{{}}}}}", FIELDS.join("}}, {{"));
            }
        }
        let text = if is_url(text) { text.into() } else { base.join(text).to_string_lossy().into_owned() };
        // A mistyped folder would leave every kind unchecked.
        let folder = text.split_once("{{").map_or(&*text, |(fixed, _)| fixed.rsplit_once('/').map_or("", |it| it.0));
        ensure!(
            is_url(&text) || folder.is_empty() || Path::new(folder).exists(),
            "the schema location {folder} does not exist"
        );
        if text.to_lowercase().ends_with("json") {
            return Ok(vec![Self(text)]);
        }
        Ok([CATALOG_LAYOUT, KUBECONFORM_LAYOUT]
            .map(|layout| Self(format!("{}/{layout}", text.trim_end_matches('/'))))
            .into())
    }

    pub fn is_url(&self) -> bool {
        is_url(&self.0)
    }

    pub(super) fn place_of(&self, Gvk { group, version, kind }: Gvk<'_>, release: Option<KubeVersion>) -> Place {
        let values = [
            group.to_owned(),
            kind.to_lowercase(),
            version.to_owned(),
            format!("-{}-{version}", group.split('.').next().unwrap_or_default()),
            release.map_or("master".into(), |release| format!("v{release}.0")),
            "-strict".to_owned(),
        ];
        let mut parts = self.0.split("{{");
        let mut filled = parts.next().unwrap_or_default().to_owned();
        for (field, rest) in parts.filter_map(|part| part.split_once("}}")) {
            filled.extend(
                FIELDS.iter().zip(&values).filter(|(name, _)| **name == field.trim()).map(|(_, value)| &**value),
            );
            filled += rest;
        }
        if self.is_url() { Place::Url(filled) } else { Place::File(filled.into()) }
    }
}
