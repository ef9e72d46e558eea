//! The name of a chart that the repository does not have.

use nodejs_semver::{Range, Version};

use crate::json::Json;

pub(super) const OCI: &str = "oci://";

/// A chart in a Helm repository or in an OCI registry.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Remote {
    /// A URL, or `@NAME` for one of the user's own Helm repositories.
    pub repository: String,
    pub name: String,
    /// A version or a range. Empty means the newest version.
    pub version: String,
    pub digest: String,
    pub is_plain_http: bool,
}

impl Remote {
    pub fn new(repository: &str, name: &str, version: &Json<'_>) -> Self {
        let version = if let Json::Number(number) = version { number.to_string() } else { version.text().into() };
        Self { repository: repository.into(), name: name.into(), version, ..Self::default() }
    }

    /// From a URL that ends in the chart's name.
    pub fn at(url: &str, version: &str) -> Self {
        let (repository, name) = url.trim_end_matches('/').rsplit_once('/').unwrap_or_default();
        Self { repository: repository.into(), name: name.into(), version: version.into(), ..Self::default() }
    }

    /// The chart of an Argo CD source. `None` for a source in Git. In Argo CD, the URL of an OCI registry starts with
    /// `oci://` only if the source has no `chart`.
    pub fn of_argo_cd(source: &Json<'_>) -> Option<Self> {
        let (url, revision) = (source["repoURL"].text(), &source["targetRevision"]);
        match source["chart"].as_str().filter(|name| !name.is_empty()) {
            _ if url.starts_with(OCI)
                && source.get("chart").is_none_or(|it| url.ends_with(&format!("/{}", it.text()))) =>
            {
                Some(Self::at(url, revision.text()))
            }
            Some(name) if url.contains("://") => Some(Self::new(url, name, revision)),
            name => Some(Self::new(&format!("{OCI}{url}"), name?, revision)),
        }
    }

    pub fn is_pinned(&self) -> bool {
        !self.digest.is_empty() || Version::parse(&self.version).is_ok() && self.version.matches('.').count() >= 2
    }

    pub fn takes(&self, version: &Version) -> bool {
        // An OCI tag uses `_` in place of `+`. In a range, Helm reads a comma as a space.
        let range = self.version.replace('_', "+").replace(',', " ");
        Range::parse(if range.trim().is_empty() { "*" } else { &range }).is_ok_and(|range| range.satisfies(version))
    }
}
