//! Checks the objects that a cluster already has. A scan writes only with `--publish`, `--totals` or `--protect`.

mod protect;
mod publish;
mod released;
mod scanned;
mod upgrade;
mod work_list;
mod world;

use std::collections::BTreeSet;

use anyhow::{Context, ensure};
use indicatif::ProgressBar;

use crate::bundle::Bundle;
use crate::cluster::api::{Api, Collection, Error, SECRETS, View};
use crate::cluster::reads;
use crate::config::Config;
use crate::engine::{Finding, Incident, Installed, Subject};
use crate::json::Json;
use crate::object::Gvk;
use crate::release;
use crate::report::Report;
use crate::report::openreports::STANDARDS;
use crate::schema::{Crd, Version, builtin};
use protect::Exposed;
use released::Released;
pub use scanned::Scanned;

const PAGE_SIZE: u32 = 100;
/// The target size of a page. A parsed page takes several times as much memory.
const PAGE_BYTES: usize = 2 << 20;

/// One scan, with what it is to look at.
pub struct Scanner<'a> {
    pub api: &'a Api,
    pub config: &'a Config,
    /// The namespaces to scan. If empty, all namespaces and the cluster-scoped objects are scanned.
    pub namespaces: &'a [String],
    /// A label selector, or empty.
    pub selector: &'a str,
    pub progress: &'a ProgressBar,
    pub report: Report<Scanned>,
    pub notes: Notes,
}

/// What a scan has learnt besides its findings.
#[derive(Default)]
pub struct Notes {
    /// The kinds that could not be listed completely, as group, kind and namespace. An empty namespace means all
    /// namespaces.
    unlisted: BTreeSet<[String; 3]>,
    /// So much could not be read that the absence of a finding proves nothing.
    is_incomplete: bool,
    exposed: Vec<Exposed>,
}

type Check<'a> = &'a mut dyn FnMut(&Subject<'_>) -> Vec<Finding>;

/// A kind to list.
#[derive(Clone, Copy)]
struct Listed<'a> {
    gvk: Gvk<'a>,
    plural: &'a str,
    namespaced: bool,
}

impl Scanner<'_> {
    /// Checks every stored object. Fails if the cluster cannot be reached, if it rejects our credentials, or if a given
    /// namespace does not exist.
    pub async fn scan(&mut self, with_helm_releases: bool) -> anyhow::Result<()> {
        let world = self.load_world().await?;
        for name in self.namespaces {
            ensure!(!world.has_all_namespaces || world.namespaces.contains(name), "there is no namespace {name}");
        }
        let released = if with_helm_releases { self.scan_releases(&world).await? } else { Released::default() };
        let config = self.config;
        let kinds = kinds_to_list(config, &world);
        let mut has_listed_any = false;
        for (done, kind) in kinds.iter().enumerate() {
            self.starts(&Collection::new(kind.gvk.group, "", kind.plural).to_string(), done, kinds.len());
            let mut exposed = Vec::new();
            let mut check = |subject: &Subject<'_>| {
                let mut findings = config.policy.check(subject, &world);
                exposed.extend(Exposed::of(subject, kind.plural, &findings, &config.policy, &world));
                if config.intercepts(kind.gvk.group) {
                    findings.extend(config.policy.check_incident(&Incident::Interception, subject, &world));
                }
                findings
            };
            let listed = self.check_each(*kind, &released, &mut check).await?;
            has_listed_any |= listed > 0 && !kind.gvk.is_crd();
            self.notes.exposed.append(&mut exposed);
        }
        if !has_listed_any {
            self.mark_incomplete("no kind of object could be listed");
        }
        Ok(())
    }

    fn starts(&self, resource: &str, done: usize, total: usize) {
        self.progress.set_length(total as u64);
        self.progress.set_position(done as u64);
        self.progress.set_message(resource.to_owned());
    }

    fn record(&mut self, subject: &Subject<'_>, findings: Vec<Finding>) {
        let is_exempt = self.config.policy.exempts_namespace(subject.namespace);
        self.report.summary.exempt += usize::from(is_exempt);
        self.report.summary.objects += usize::from(!is_exempt);
        self.report.add_all(findings.into_iter().map(|finding| Scanned::new(finding, subject)).collect());
    }

    fn mark_incomplete(&mut self, reason: &str) {
        self.notes.is_incomplete = true;
        self.report.add_cluster_error(reason);
    }

    /// Returns whether the list succeeded. The scan goes on after a failure, unless the API server is unreachable or
    /// answers 401. Any failure other than a 403 or a 404 is reported as an error, so the run cannot pass.
    async fn tolerate<T>(
        &mut self,
        outcome: Result<T, Error>,
        collection: impl std::fmt::Display,
    ) -> Result<bool, Error> {
        let Err(error) = outcome else { return Ok(true) };
        let reason = match error.code() {
            Some(401) => return Err(error),
            None if self.api.version().await.is_err() => return Err(error),
            // A built-in kind that is newer than the cluster, or a CRD that has just been deleted.
            Some(404) => return Ok(false),
            Some(403) => "listing it is forbidden".to_owned(),
            _ => {
                self.report.add_cluster_error(format!("{collection} could not be listed: {}", error.without_values()));
                error.without_values()
            }
        };
        self.report.summary.unreadable.insert(collection.to_string(), reason);
        Ok(false)
    }

    /// The namespaces to list a kind in. An empty name means all namespaces.
    fn scopes(&self, namespaced: bool) -> BTreeSet<String> {
        match self.namespaces {
            [] => BTreeSet::from([String::new()]),
            namespaces if namespaced => namespaces.iter().cloned().collect(),
            _ => BTreeSet::new(),
        }
    }

    /// Checks each object of a kind, and gives the number of scopes that could be listed.
    async fn check_each(&mut self, kind: Listed<'_>, released: &Released, check: Check<'_>) -> anyhow::Result<usize> {
        let Listed { gvk, plural, namespaced } = kind;
        // For built-in kinds other than role bindings, the rules usually need only labels and annotations.
        let is_whole = !builtin::is_group(gvk.group) || gvk.kind.ends_with("RoleBinding");
        let view = if is_whole { View::Whole } else { View::Metadata };
        let (api, selector, mut listed) = (self.api, self.selector, 0);
        for namespace in self.scopes(namespaced) {
            let collection = Collection::new(gvk.group, gvk.version, plural).within(&namespace);
            let mut incomplete = Vec::new();
            let mut visit = |object: &Json<'_>, view| {
                let manifest = released.manifest_of(gvk, object);
                let mut subject = Subject::stored(object, gvk, &self.config.policy.deployers);
                subject.released = manifest.as_ref();
                // A CRD is not read whole: its schemas are large, and no rule needs them from this object.
                if view == View::Metadata && !gvk.is_crd() && self.config.policy.needs_whole_object(&subject) {
                    return Some([subject.namespace, subject.name].map(String::from));
                }
                self.record(&subject, check(&subject));
                None
            };
            let list = collection.in_pages_of(PAGE_SIZE, view).growing_to(PAGE_BYTES).matching("", selector);
            let mut outcome = api.list(list, |object| incomplete.extend(visit(object, view))).await;
            // Reads each object with a list by name, since a scan has no `get` permission.
            for [namespace, name] in &incomplete {
                let by_name =
                    format!("metadata.name={}", name.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\="));
                let one = collection.within(namespace).in_pages_of(1, View::Whole).matching(&by_name, "");
                if outcome.is_ok() {
                    outcome = api.list(one, |object| _ = visit(object, View::Whole)).await;
                }
            }
            if outcome.as_ref().is_err_and(|error| error.code() == Some(400)) && !self.selector.is_empty() {
                outcome.clone().context("bad --selector")?;
            }
            if self.tolerate(outcome, collection).await? {
                listed += 1;
            } else if self.report.summary.unreadable.contains_key(&collection.to_string()) {
                self.notes.unlisted.insert([gvk.group, gvk.kind, &namespace].map(String::from));
            }
        }
        Ok(listed)
    }

    async fn scan_releases(&mut self, world: &Bundle) -> Result<Released, Error> {
        let (api, selector, policy, mut released) = (self.api, self.selector, &self.config.policy, Released::default());
        self.starts("Helm releases", 0, 1);
        for namespace in self.scopes(true) {
            let check = |secret: &Json<'_>| {
                released.add(secret, &world.catalog);
                let secret = Subject::stored(secret, Gvk::SECRET, &policy.deployers);
                let mut findings = release::check_deployed(&secret, policy, world);
                // A CRD serves every namespace, and many operators are installed in an exempt namespace.
                findings.extend(release::outdated_crds(&secret, policy, world));
                self.record(&secret, findings);
            };
            let outcome = api.list(reads::deployed_releases(&namespace, selector), check).await;
            if !self.tolerate(outcome, SECRETS).await? {
                self.mark_incomplete("the Secrets that hold Helm's releases could not be listed");
            }
        }
        Ok(released)
    }
}

/// The built-in kinds that a rule names, then the other built-in kinds that people apply, then every custom kind.
fn kinds_to_list<'a>(config: &Config, world: &'a Bundle) -> Vec<Listed<'a>> {
    let catalog = &world.catalog;
    let interests = config.policy.interests(&Installed { crds: catalog, argo_cd: &world.argo_cd });
    let wanted: BTreeSet<_> = interests.iter().map(|it| (it.group.as_str(), it.resource.as_str())).collect();
    let named: Vec<_> =
        wanted.into_iter().filter_map(|(group, plural)| builtin::find_resource(group, plural)).collect();
    let others = builtin::watched().filter(|kind| !named.iter().any(|it| it.gvk == kind.gvk));
    let builtins = named.iter().copied().chain(others);
    let builtins = builtins.map(|kind| Listed { gvk: kind.gvk, plural: kind.plural, namespaced: kind.namespaced });
    // Skip the report kinds. Findings about reports would go into the next reports, and so on.
    let custom = catalog.iter().filter(|crd| STANDARDS.iter().all(|standard| standard.group != crd.group));
    builtins.chain(custom.filter_map(|crd| Listed::custom(crd))).collect()
}

impl<'a> Listed<'a> {
    /// A custom kind. If one of its versions shows every stored field, that version is used.
    fn custom(crd: &'a Crd) -> Option<Self> {
        Some(Self::through(crd, crd.complete_view().or_else(|| crd.served().next())?))
    }

    fn through(crd: &'a Crd, version: &'a Version) -> Self {
        let gvk = Gvk { group: &crd.group, version: &version.name, kind: &crd.kind };
        Self { gvk, plural: &crd.plural, namespaced: crd.namespaced }
    }
}
