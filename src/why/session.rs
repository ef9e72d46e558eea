//! Reads what is to be known of each object, and has the rules explain it. Its only writes are dry runs.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::TryFutureExt;
use futures_util::stream::{self, StreamExt};

use super::manifest::{comparable, dry_run_body};
use super::out_of_sync;
use crate::bundle::Bundle;
use crate::cluster::api::{Api, Error, View};
use crate::cluster::discovery::{Discovery, Served};
use crate::cluster::shared_reads::SharedReads;
use crate::cluster::{reads, schemas};
use crate::compare::placeholder::{filled_in, has_placeholder};
use crate::compare::{Drift, differences};
use crate::engine::{Action, Context, Finding, Policy, Subject};
use crate::json::Json;
use crate::manifest::Document;
use crate::object::applied::{applier, is_manifest_of, recorded_manifest};
use crate::object::helm::ReleaseId;
use crate::object::{Application, Gvk, Listing};
use crate::release;
use crate::report::Report;
use crate::schema::{Crd, Node, builtin};

const CONCURRENT_OBJECTS: usize = 16;
/// Longer than the command runs.
const SCHEMA_RETENTION: Duration = Duration::from_hours(1);

/// An object to look at.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub gvk: Gvk<'a>,
    /// Passed over for a kind that has no namespace.
    pub namespace: &'a str,
    pub name: &'a str,
    pub source: Source<'a>,
}

/// How the user has named an object.
#[derive(Clone, Copy)]
pub enum Source<'a> {
    Name,
    Listing(Listing<'a>),
    /// This manifest is tried in a dry run. For the others, the recorded one is looked for.
    File {
        name: &'a str,
        document: &'a Document,
        manifest: &'a Json<'a>,
    },
}

/// What the API server would store, or the status with which it refuses the manifest.
type DryRun = (Option<String>, Option<u16>);

/// What the objects of one run share.
pub struct Session<'a> {
    api: &'a Api,
    discovery: &'a Discovery,
    policy: &'a Policy,
    /// By group, kind, namespace and name.
    listings: HashMap<[&'a str; 4], Vec<Listing<'a>>>,
    schemas: SharedReads,
}

impl<'a> Session<'a> {
    pub fn new(api: &'a Api, discovery: &'a Discovery, policy: &'a Policy, applications: &'a [Json<'a>]) -> Self {
        let mut listings = HashMap::<_, Vec<_>>::new();
        let local = applications.iter().map(Application).filter(|it| it.other_cluster(api.url()).is_none());
        for listing in local.flat_map(Application::listings) {
            let identity = [listing.gvk().group, listing.gvk().kind, listing.namespace(), listing.name()];
            listings.entry(identity).or_default().push(listing);
        }
        Self { api, discovery, policy, listings, schemas: SharedReads::default() }
    }

    /// Explains the targets, several at a time.
    pub async fn explain(&self, targets: impl IntoIterator<Item = Target<'_>>, report: &mut Report) {
        let inspect = async |target| (target, self.inspect(target).await);
        let mut outcomes = stream::iter(targets).map(inspect).buffered(CONCURRENT_OBJECTS);
        while let Some((Target { gvk, name, source, .. }, outcome)) = outcomes.next().await {
            match (outcome, source) {
                (Ok(part), _) => report.append(part),
                (Err(error), Source::Listing(listing)) if listing.status() == "Synced" => {
                    report.summary.unreadable.insert(gvk.kind.to_owned(), error.without_values());
                }
                (Err(error), _) => {
                    report.falls_short(format!("cannot read {} \"{name}\": {}", gvk.kind, error.without_values()));
                }
            }
        }
    }

    async fn inspect(&self, target: Target<'_>) -> Result<Report, Error> {
        let (mut report, mut kind) = (Report::default(), self.discovery.find(target.gvk));
        let given = if let Source::File { manifest, .. } = target.source { Some(manifest) } else { None };
        let mut live = self.read(kind, target).await?;
        let manifest = match given {
            Some(manifest) => comparable(manifest),
            None => self.applied_manifest(&parsed(live.as_deref())?).await,
        };
        let manifest = parsed(manifest.as_deref())?;
        // A deployer compares through the version that it applies.
        if let Some(applied) =
            self.discovery.find(Gvk::of(&manifest)).filter(|it| Some(it.gvk()) != kind.map(Served::gvk))
        {
            kind = Some(applied);
            live = self.read(kind, target).await?;
        }
        let (live, has_placeholder) = (parsed(live.as_deref())?, given.is_some_and(has_placeholder));
        let manifest = if has_placeholder { filled_in(&manifest, &live) } else { manifest };
        let (schema, crd) = self.schema(kind).await;
        let (mut would_store, mut refusal) = (None, None);
        if given.is_some() {
            (would_store, refusal) = self.dry_run(target, &manifest, &schema).await?;
            if would_store.is_none() && refusal.is_none() {
                let notice = format!("No dry run was possible for {}, so causes may be missed.", target.gvk.kind);
                report.summary.notices.insert(notice);
            }
        }

        let (would_store, deployers) = (parsed(would_store.as_deref())?, &self.policy.deployers);
        let object = if live.is_null() { &would_store } else { &live };
        let mut subject = Subject::stored(if live.is_null() { &manifest } else { &live }, target.gvk, deployers);
        subject.namespace = if kind.is_some_and(|kind| !kind.namespaced) { "" } else { target.namespace };
        subject.name = target.name;
        let drift = Drift {
            gvk: target.gvk,
            manifest: &manifest,
            object,
            exists: !live.is_null(),
            schema: &schema,
            served: self.discovery.versions(target.gvk.group, target.gvk.kind).map(|it| it.gvk().version).collect(),
            listings: self.listings_of(&subject, target.source),
            applier: applier(object, deployers),
            recorded: recorded_manifest(&live, target.gvk, deployers),
            after_dry_run: (!would_store.is_null()).then(|| differences(&schema, &manifest, &would_store)),
            refusal,
            has_placeholder,
        };
        let findings = self.findings(self.policy.context(&subject, crd.as_deref(), &Bundle::default()), &drift);
        if manifest.is_null() && drift.listings.is_empty() && findings.iter().all(|finding| finding.cause.is_none()) {
            let object = format!("{} \"{}\"", target.gvk.kind, target.name);
            report.falls_short(format!(
                "nothing records the manifest of {object}, as after a server-side apply: give it with -f"
            ));
        } else {
            report.summary.objects += 1;
        }
        for mut finding in findings {
            finding.deployed_by =
                drift.listings.first().and_then(|it| it.application.identity()).or(finding.deployed_by);
            if let Source::File { name, document, manifest } = target.source {
                let spot = document.spot(manifest, &finding.pointer);
                finding = finding.placed(name, spot);
            }
            report.add(finding);
        }
        Ok(report)
    }

    fn findings(&self, context: Context<'_>, drift: &Drift<'_>) -> Vec<Finding> {
        let subject = context.subject;
        let mut open = drift.differences();
        let has_differences = !open.0.is_empty();
        let mut findings = self.policy.explain(context, drift, &mut open);
        let mut problems = out_of_sync::problems(subject, drift, &open.0);
        if !has_differences && problems.is_empty() {
            problems = out_of_sync::suspects(drift);
        }
        findings.extend(problems.into_iter().map(|it| Finding::new(out_of_sync::RULE, Action::Warn, subject, it)));
        findings
    }

    /// The one that the user has asked about comes first, and those that do not have the object in Git last.
    fn listings_of<'s>(&'s self, object: &Subject<'s>, source: Source<'s>) -> Vec<Listing<'s>> {
        let own = if let Source::Listing(listing) = source { Some(listing) } else { None };
        let all: &HashMap<_, Vec<Listing<'s>>> = &self.listings;
        let mut others =
            all.get(&[object.gvk.group, object.gvk.kind, object.namespace, object.name]).cloned().unwrap_or_default();
        others.retain(|other| own.is_none_or(|own| own.application.identity() != other.application.identity()));
        others.sort_by_key(Listing::is_extraneous);
        own.into_iter().chain(others).collect()
    }

    async fn read(&self, kind: Option<&Served>, target: Target<'_>) -> Result<Option<String>, Error> {
        let Some(kind) = kind else { return Ok(None) };
        self.api.read(&kind.within(target.namespace).named(target.name), View::Whole).await
    }

    async fn dry_run(&self, target: Target<'_>, manifest: &Json<'_>, schema: &Node) -> Result<DryRun, Error> {
        let kind = self.discovery.find(target.gvk).filter(|kind| kind.gvk() == target.gvk);
        let (Some(kind), Some(body)) = (kind, dry_run_body(manifest, schema)) else { return Ok((None, None)) };
        match self.api.dry_run(&kind.within(target.namespace).named(target.name), &body).await {
            Ok(object) => Ok((Some(object), None)),
            Err(Error::Status { code: code @ (400 | 422), .. }) if !has_placeholder(manifest) => Ok((None, Some(code))),
            // The user may only read, the namespace is still to be made, or a placeholder is no valid value.
            Err(Error::Status { .. }) => Ok((None, None)),
            Err(error) => Err(error),
        }
    }

    /// The object's manifest, from the last-applied annotation or else from its Helm release.
    async fn applied_manifest(&self, live: &Json<'_>) -> Option<String> {
        if let Some(manifest) = recorded_manifest(live, Gvk::of(live), &self.policy.deployers) {
            return comparable(&manifest);
        }
        let (ReleaseId { namespace, name }, mut found) = (ReleaseId::of(live)?, None);
        let find = |secret: &Json<'_>| {
            release::each_manifest(secret, |manifest, _| {
                if found.is_none() && is_manifest_of(manifest, Gvk::of(live), live.namespace(), live.name()) {
                    found = comparable(manifest);
                }
            });
        };
        self.api.list(reads::deployed_releases(namespace, &format!("name={name}")), find).await.ok()?;
        found
    }

    /// The CRD's schema, or else the one that the cluster publishes, which every user may read.
    async fn schema(&self, kind: Option<&Served>) -> (Arc<Node>, Option<Arc<Crd>>) {
        let Some(kind) = kind else { return (Node::free_form().into(), None) };
        let gvk = kind.gvk();
        if builtin::is_custom_group(gvk.group) {
            let (api, name) = (self.api.clone(), format!("{}.{}", kind.plural, gvk.group));
            let key = name.clone();
            // A CRD that we may not read is not asked for again.
            let read = async move { Ok(schemas::current(&api, &name, None).await.unwrap_or_default()) };
            if let Ok(Some(crd)) = self.schemas.unchanging(&key, SCHEMA_RETENTION, read, |_| Some(())).await
                && let Some(version) = crd.version(gvk.version)
            {
                return (version.schema.clone(), Some(crd));
            }
        }
        let read = schemas::builtin(self.api, gvk.group, gvk.version).map_ok(Arc::new);
        let published = self.schemas.unchanging(&gvk.api_version(), SCHEMA_RETENTION, read, |_| Some(()));
        (published.await.unwrap_or_default().get(gvk.kind).cloned().unwrap_or_else(|| Node::free_form().into()), None)
    }
}

/// Null if there is no text.
fn parsed(text: Option<&str>) -> Result<Json<'_>, Error> {
    text.map_or(Ok(Json::Null), |text| Json::parse(text).map_err(|_| Error::Garbled))
}
