//! The kinds that a cluster serves, and the names by which kubectl knows them.

use std::collections::BTreeSet;

use super::api::{Api, Collection, Error};
use crate::object::Gvk;
use crate::schema::hint::closest;

/// Every kind that a cluster serves, in the API server's order of preference.
pub struct Discovery {
    served: Vec<Served>,
    /// The groups that an aggregated API server should serve, but that server does not answer.
    stale: Vec<String>,
}

/// One kind in one version.
pub struct Served {
    group: String,
    version: String,
    kind: String,
    pub plural: String,
    short_names: Vec<String>,
    pub namespaced: bool,
    /// It has the subresource `status`.
    pub has_status: bool,
}

impl Discovery {
    pub async fn load(api: &Api) -> Result<Self, Error> {
        let (mut served, mut stale) = (Vec::new(), Vec::new());
        for group in api.discover().await? {
            let name = group.metadata.and_then(|metadata| metadata.name).unwrap_or_default();
            for version in group.versions {
                stale.extend((version.freshness.as_deref() == Some("Stale")).then(|| name.clone()));
                served.extend(version.resources.into_iter().map(|resource| Served {
                    group: name.clone(),
                    version: version.version.clone().unwrap_or_default(),
                    kind: resource.response_kind.and_then(|it| it.kind).unwrap_or_default(),
                    plural: resource.resource.unwrap_or_default(),
                    has_status: resource.subresources.iter().any(|it| it.subresource.as_deref() == Some("status")),
                    short_names: resource.short_names,
                    namespaced: resource.scope.as_deref() == Some("Namespaced"),
                }));
            }
        }
        Ok(Self { served, stale })
    }

    /// Fails if the group's discovery data is stale. A kind that is not listed may then still exist.
    pub fn ensure_current(&self, Gvk { group, .. }: Gvk<'_>) -> Result<(), Error> {
        if self.stale.iter().any(|stale| stale == group) {
            return Err(Error::Unusable(format!("the server behind the APIService for {group} does not answer")));
        }
        Ok(())
    }

    /// The versions of a kind, the preferred one first.
    pub fn versions(&self, group: &str, kind: &str) -> impl Iterator<Item = &Served> {
        self.served.iter().filter(move |served| served.gvk().is(group, kind))
    }

    /// Each API version, and each kind in it, as Helm's `--api-versions` takes them.
    pub fn api_versions(&self) -> BTreeSet<String> {
        let both =
            |served: &Served| [served.gvk().api_version(), format!("{}/{}", served.gvk().api_version(), served.kind)];
        self.served.iter().flat_map(both).collect()
    }

    /// Each kind that has namespaces, in its preferred version.
    pub fn namespaced_kinds(&self) -> impl Iterator<Item = Gvk<'_>> {
        let mut seen = BTreeSet::new();
        let first = self.served.iter().filter(move |it| it.namespaced && seen.insert((&it.group, &it.kind)));
        first.map(Served::gvk)
    }

    /// The kind in this version if the cluster serves that version, and otherwise in the preferred version.
    pub fn find(&self, gvk: Gvk<'_>) -> Option<&Served> {
        self.served.iter().find(|served| served.gvk() == gvk).or_else(|| self.versions(gvk.group, gvk.kind).next())
    }

    /// The kinds that kubectl would match to `typed`, best first. `typed` may be `deploy`, `Deployment`,
    /// `deployments.apps` or `deployments.v1.apps`.
    pub fn resolve(&self, typed: &str) -> Vec<&Served> {
        let typed = typed.to_lowercase();
        let (name, qualifier) = typed.split_once('.').unwrap_or((&typed, ""));
        let is_meant = |served: &&Served| {
            let is_named = served.plural == name
                || served.kind.eq_ignore_ascii_case(name)
                || served.short_names.iter().any(|short| short == name);
            is_named
                && (served.group.starts_with(qualifier)
                    || qualifier.split_once('.') == Some((&served.version, &served.group)))
        };
        self.served.iter().filter(is_meant).collect()
    }

    /// The kind that the user probably meant, if `typed` is a typo.
    pub fn suggestion(&self, typed: &str) -> Option<String> {
        let kinds: BTreeSet<_> = self.served.iter().map(|served| served.kind.as_str()).collect();
        closest(typed, kinds.into_iter()).map(str::to_lowercase)
    }
}

impl Served {
    pub fn gvk(&self) -> Gvk<'_> {
        Gvk { group: &self.group, version: &self.version, kind: &self.kind }
    }

    /// The kind's objects in a namespace. The namespace is ignored for a cluster-scoped kind.
    pub fn within<'a>(&'a self, namespace: &'a str) -> Collection<'a> {
        Collection::new(&self.group, &self.version, &self.plural).within(if self.namespaced { namespace } else { "" })
    }
}
