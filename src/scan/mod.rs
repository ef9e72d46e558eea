//! Judges the objects that a cluster already has. It only reads.

mod released;
mod upgrade;
mod world;

use std::collections::BTreeSet;

use anyhow::{Context, ensure};
use kube::api::ListParams;

use crate::bundle::Bundle;
use crate::cluster::api::{Api, Collection, Error, View};
use crate::cluster::releases::{self, SECRETS};
use crate::config::Config;
use crate::engine::{Finding, Installed, Subject};
use crate::json::Json;
use crate::object::Gvk;
use crate::release;
use crate::rules::replaced_by_terraform;
use crate::schema::{Crd, builtin};
use released::Released;

const PAGE_SIZE: u32 = 100;

/// Whatever is told how the scan goes.
pub trait Observer {
    fn starts(&mut self, resource: &str, done: usize, total: usize);
    fn judged(&mut self, subject: &Subject<'_>, findings: Vec<Finding>);
    fn could_not_read(&mut self, resource: &str, reason: String);
    /// What was not read leaves too little for the scan to pass.
    fn falls_short(&mut self, reason: &str);
}

/// One scan, with what it is to look at.
pub struct Scanner<'a, O> {
    pub api: &'a Api,
    pub config: &'a Config,
    /// Empty for all namespaces, with the objects that are in none.
    pub namespaces: &'a [String],
    /// A label selector, or empty.
    pub selector: &'a str,
    pub observer: &'a mut O,
}

/// A kind to list.
#[derive(Clone, Copy)]
struct Listed<'a> {
    gvk: Gvk<'a>,
    plural: &'a str,
    namespaced: bool,
}

impl<O: Observer> Scanner<'_, O> {
    /// Judges every stored object. Fails if the cluster cannot be reached, does not know us, or has no such namespace.
    pub async fn scan(&mut self, with_helm_releases: bool) -> anyhow::Result<()> {
        let world = world::load(self.api, self.namespaces, self.observer).await?;
        for name in self.namespaces {
            ensure!(!world.has_all_namespaces || world.namespaces.contains(name), "there is no namespace {name}");
        }
        let released = if with_helm_releases { self.scan_releases(&world).await? } else { Released::default() };
        let config = self.config;
        let kinds = kinds_to_list(config, &world);
        let mut has_listed_any = false;
        for (done, kind) in kinds.iter().enumerate() {
            self.observer.starts(&Collection::new(kind.gvk.group, "", kind.plural).to_string(), done, kinds.len());
            // Of built-in kinds other than bindings the rules need only labels and annotations.
            let is_whole = !builtin::is_group(kind.gvk.group) || kind.gvk.kind.ends_with("RoleBinding");
            let judge = |subject: &Subject<'_>| {
                let mut findings = config.policy.judge(subject, &world);
                if config.intercepts(kind.gvk.group) {
                    findings.extend(replaced_by_terraform(subject));
                }
                findings
            };
            let view = if is_whole { View::Whole } else { View::Metadata };
            let listed = self.judge_each(*kind, view, &released, judge).await?;
            has_listed_any |= listed > 0 && !kind.gvk.is_crd();
        }
        if !has_listed_any {
            self.observer.falls_short("no kind of object could be listed");
        }

        Ok(())
    }

    /// The namespaces to list a kind in, where the empty one means all.
    fn scopes(&self, namespaced: bool) -> BTreeSet<String> {
        match self.namespaces {
            [] => BTreeSet::from([String::new()]),
            namespaces if namespaced => namespaces.iter().cloned().collect(),
            _ => BTreeSet::new(),
        }
    }

    /// Judges each object of a kind, and gives the number of scopes that could be listed.
    async fn judge_each(
        &mut self,
        Listed { gvk, plural, namespaced }: Listed<'_>,
        view: View,
        released: &Released,
        mut judge: impl FnMut(&Subject<'_>) -> Vec<Finding>,
    ) -> anyhow::Result<usize> {
        let mut listed = 0;
        for namespace in self.scopes(namespaced) {
            let collection = Collection::new(gvk.group, gvk.version, plural).within(&namespace);
            let visit = |object: &Json<'_>| {
                let manifest = released.manifest_of(gvk, object);
                let mut subject = Subject::stored(object, gvk, &self.config.policy.deployers);
                subject.released = manifest.as_ref();
                self.observer.judged(&subject, judge(&subject));
            };
            let outcome = self.api.list(collection, view, page().labels(self.selector), visit).await;
            if outcome.as_ref().is_err_and(|error| error.code() == Some(400)) && !self.selector.is_empty() {
                outcome.clone().context("bad --selector")?;
            }
            listed += usize::from(tolerate(outcome, collection, self.observer)?);
        }
        Ok(listed)
    }

    async fn scan_releases(&mut self, world: &Bundle) -> Result<Released, Error> {
        let mut released = Released::default();
        self.observer.starts("Helm releases", 0, 1);
        for namespace in self.scopes(true) {
            let judge = |secret: &Json<'_>| {
                released.add(secret, &world.catalog);
                let secret = Subject::stored(
                    secret,
                    Gvk { group: "", version: "v1", kind: "Secret" },
                    &self.config.policy.deployers,
                );
                self.observer.judged(&secret, release::judge_deployed(&secret, &self.config.policy, world));
            };
            let outcome = releases::each_deployed(self.api, &namespace, self.selector, judge).await;
            if !tolerate(outcome, SECRETS, self.observer)? {
                self.observer.falls_short("the Secrets that hold Helm's releases could not be listed");
            }
        }
        Ok(released)
    }
}

/// The built-in kinds that a rule names, then the others that people apply, then every custom kind.
fn kinds_to_list<'a>(config: &Config, world: &'a Bundle) -> Vec<Listed<'a>> {
    let catalog = &world.catalog;
    let interests = config.policy.interests(&Installed { crds: catalog, argo_cd: &world.argo_cd });
    let wanted: BTreeSet<_> = interests.iter().map(|it| (it.group.as_str(), it.resource.as_str())).collect();
    let named: Vec<_> =
        wanted.into_iter().filter_map(|(group, plural)| builtin::find_resource(group, plural)).collect();
    let others = builtin::watched().filter(|kind| !named.iter().any(|it| it.gvk == kind.gvk));
    let builtins = named.iter().copied().chain(others);
    let builtins = builtins.map(|kind| Listed { gvk: kind.gvk, plural: kind.plural, namespaced: kind.namespaced });
    builtins.chain(catalog.iter().filter_map(|crd| Listed::custom(crd))).collect()
}

impl<'a> Listed<'a> {
    /// A custom kind, in a version that shows every stored field if there is one.
    fn custom(crd: &'a Crd) -> Option<Self> {
        let version = crd.complete_view().or_else(|| crd.served().next())?;
        let gvk = Gvk { group: &crd.group, version: &version.name, kind: &crd.kind };
        Some(Self { gvk, plural: &crd.plural, namespaced: crd.namespaced })
    }
}

fn page() -> ListParams {
    ListParams::default().limit(PAGE_SIZE)
}

/// Gives whether the list succeeded. A missing right or a broken conversion webhook is only reported, so that
/// it spoils one resource and not the scan.
fn tolerate<T>(
    outcome: Result<T, Error>,
    collection: Collection<'_>,
    observer: &mut impl Observer,
) -> Result<bool, Error> {
    let Err(error) = outcome else { return Ok(true) };
    let reason = match error.code() {
        None | Some(401) => return Err(error),
        // A built-in kind that is newer than the cluster.
        Some(404) if builtin::is_group(collection.group) => return Ok(false),
        Some(403) => "listing it is forbidden".to_owned(),
        Some(code) => format!("the API server answered {code}"),
    };
    observer.could_not_read(&collection.to_string(), reason);
    Ok(false)
}
