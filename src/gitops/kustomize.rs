//! What kustomize leaves on the objects that it builds.

use crate::json::Json;
use crate::manifest;

/// The entry of `buildMetadata` that makes kustomize add an origin annotation to each object.
pub const WITH_ORIGINS: &str = "originAnnotations";
pub const ORIGIN: &str = "config.kubernetes.io/origin";

/// The path of the file that contains the object, or of the kustomization that generated it. `None` if the object comes
/// from a remote repository.
pub fn origin_of(object: &Json<'_>) -> Option<String> {
    let origin = manifest::parse_embedded(object.annotations()[ORIGIN].text()).pop()?;
    origin["path"].as_str().or(origin["configuredIn"].as_str()).filter(|_| origin["repo"].is_null()).map(String::from)
}

pub fn is_generated(object: &Json<'_>) -> bool {
    object.annotations()[ORIGIN].text().contains("configuredBy")
}

pub fn is_from_chart(object: &Json<'_>) -> bool {
    object.annotations()[ORIGIN].text().contains("HelmChartInflationGenerator")
}

/// The name without the hash suffix that a kustomize generator adds. `None` if the name has no such suffix.
pub fn without_hash(name: &str) -> Option<&str> {
    let (name, hash) = name.rsplit_once('-')?;
    (hash.len() == 10 && hash.chars().all(|c| "2456789bcdfghkmt".contains(c))).then_some(name)
}
