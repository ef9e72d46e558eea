//! Reads all that is needed about each object in one cluster, and passes it to the `Explainer`.

use std::collections::HashMap;

use futures_util::stream::{self, StreamExt};

use super::dry_run::{self, DryRun};
use super::explained::{Report, out_of_sync};
use super::findings::Explainer;
use super::health::{self, Standing};
use super::manifest::comparable;
use super::reader::ClusterReader;
use super::target::{Source, Target};
use super::{refusal, whole_object};
use crate::bundle::Bundle;
use crate::cluster::api::{Error, unless_forbidden};
use crate::cluster::hub::Hub;
use crate::compare::placeholder::{filled_in, has_placeholder};
use crate::compare::{Drift, differences};
use crate::engine::{Origin, Policy, Subject};
use crate::gitops::applied::{applier, is_manifest_of, recorded_manifest};
use crate::gitops::helm::ReleaseId;
use crate::gitops::{Application, DeployedBy, FluxObject, IgnoredFields, Listing};
use crate::json::Json;
use crate::object::{Gvk, ObjectRef};

pub const CONCURRENT_OBJECTS: usize = 16;
pub const NO_DRY_RUN: &str =
    "A dry run needs the right to patch the object. No dry run was possible, so a refusal may be missed";

pub struct Session<'a> {
    pub reader: &'a ClusterReader,
    policy: &'a Policy,
    hub: &'a Hub,
    listings: HashMap<[&'a str; 4], Vec<Listing<'a>>>,
}

impl<'a> Session<'a> {
    /// `applications` are the Applications that deploy to the reader's cluster.
    pub fn new(
        reader: &'a ClusterReader,
        policy: &'a Policy,
        hub: &'a Hub,
        applications: impl Iterator<Item = Application<'a>>,
    ) -> Self {
        let mut listings = HashMap::<_, Vec<_>>::new();
        for listing in applications.flat_map(Application::listings) {
            listings.entry(listing.object().key()).or_default().push(listing);
        }
        Self { reader, policy, hub, listings }
    }

    /// Explains the targets, several at a time.
    pub async fn explain(&self, targets: impl IntoIterator<Item = Target<'_>>) -> Report {
        let inspect = async |target| (target, self.inspect_with_health(target).await);
        let (mut outcomes, mut report) =
            (stream::iter(targets).map(inspect).buffered(CONCURRENT_OBJECTS), Report::default());
        while let Some((Target { id, .. }, outcome)) = outcomes.next().await {
            match outcome {
                Ok(part) => report.append(part),
                Err(error) => report.add_unexamined(refusal::of_read(id, &error)),
            }
        }
        report.drop_needless_waits();
        report
    }

    /// Compares the target with its manifest.
    pub async fn inspect(&self, Target { id, source }: Target<'_>) -> Result<Report, Error> {
        let id = self.reader.scoped(id);
        self.compare(Target { id, source }, self.reader.object(id).await?, Report::default()).await
    }

    async fn inspect_with_health(&self, Target { id, source }: Target<'_>) -> Result<Report, Error> {
        let id = self.reader.scoped(id);
        let (live, listing) = (self.reader.object(id).await?, self.listings_of(id, source).first().copied());
        let (application, flux) = (listing.map(|it| it.application), source.flux());
        let is_doubted = match (application, flux) {
            (Some(application), _) => !application.is_healthy() || application.is_syncing(),
            (None, Some(flux)) => !flux.is_ready(),
            (None, None) => false,
        };
        let mut report = Report::default();
        // Skip the health of an object that has been removed from Git, since it only needs to be pruned.
        if let Some(text) = live.as_deref().filter(|_| !listing.is_some_and(|it| it.is_extraneous())) {
            let object = parsed(Some(text))?;
            let deployer = application.and_then(Application::identity).or_else(|| flux?.identity());
            let subject =
                Subject::identified(&object, id.gvk, id.namespace, id.name, Origin::Stored).deployed_as(deployer);
            let standing = match source {
                _ if is_doubted => Standing::Doubted,
                Source::Name => Standing::Asked,
                _ => Standing::Healthy,
            };
            if listing.is_none() && standing == Standing::Asked {
                let orphaned = whole_object::orphaned(&subject, self.hub);
                report.add_all(Vec::from_iter(orphaned.map(|problem| out_of_sync(&subject, problem))));
                report.summary.notices.extend(whole_object::untracked_namespace(&subject));
            }
            match health::explain(self.reader, &subject, standing, application).await {
                Ok(found) => report.append(found),
                Err(error) => report.add_cluster_error(format!(
                    "cannot read the parts of {} \"{}\": {}",
                    id.gvk.kind,
                    id.name,
                    error.without_values()
                )),
            }
        }
        self.compare(Target { id, source }, live, report).await
    }

    /// Compares the live object with its manifest, and adds the findings to `report`, which may have health findings
    /// already.
    async fn compare(&self, target: Target<'_>, mut live: Option<String>, mut report: Report) -> Result<Report, Error> {
        let Target { id, source } = target;
        let (ClusterReader { api, discovery, .. }, deployers) = (self.reader, &self.policy.deployers);
        let (flux, applied) = self.origin_of(id, source, &parsed(live.as_deref())?).await?;
        let manifest = source.manifest().and_then(comparable).or_else(|| applied.clone());
        let (manifest, applied, flux) =
            (parsed(manifest.as_deref())?, parsed(applied.as_deref())?, parsed(flux.as_deref())?);
        // A deployer compares through the version that it applies.
        let kind = discovery.find(Gvk::of(&manifest)).or(discovery.find(id.gvk));
        if let Some(kind) = kind.filter(|it| Some(it.gvk()) != discovery.find(id.gvk).map(|read| read.gvk())) {
            live = self.reader.object(ObjectRef { gvk: kind.gvk(), ..id }).await?;
        }
        let (live, is_manifest_given) = (parsed(live.as_deref())?, matches!(source, Source::File { .. }));
        let has_placeholder = is_manifest_given && has_placeholder(&manifest);
        let manifest = if has_placeholder { filled_in(&manifest, &live) } else { manifest };
        let (schema, crd) = self.reader.schema(kind).await?;

        let listings = self.listings_of(id, source);
        let (listing, flux) =
            (listings.first().copied(), source.flux().or((!flux.is_null()).then_some(FluxObject(&flux))));
        let deployed_by = listing.and_then(|it| it.application.identity()).or_else(|| flux?.identity());
        let mut subject =
            Subject::stored(if live.is_null() { &manifest } else { &live }, id.gvk, deployers).deployed_as(deployed_by);
        (subject.namespace, subject.name) = (id.namespace, id.name);
        let (dry_run, would_store);
        let mut drift = Drift {
            gvk: id.gvk,
            manifest: &manifest,
            object: &live,
            exists: !live.is_null(),
            schema: &schema,
            served: discovery.versions(id.gvk.group, id.gvk.kind).map(|it| it.gvk().version).collect(),
            listings,
            applier: applier(&live, deployers),
            recorded: recorded_manifest(&live, id.gvk, deployers),
            after_dry_run: None,
            refusal: source.refusal(listing),
            ignored: flux.map(|it| it.ignored_in(id, subject.object)).unwrap_or_default(),
            is_diffed_server_side: listing
                .is_some_and(|it| self.hub.settings_of(it.application).diffs_server_side(it.application)),
            is_manifest_given,
            has_placeholder,
        };
        if let Some(kind) = kind.filter(|kind| is_manifest_given && kind.gvk() == id.gvk) {
            let object = kind.within(id.namespace).named(id.name);
            dry_run = dry_run::attempt(api, &object, &drift, &subject, &applied).await?;
            match &dry_run {
                DryRun::Stored(text) => {
                    would_store = parsed(Some(text))?;
                    drift.after_dry_run = Some(differences(&schema, &manifest, &would_store));
                    if !drift.exists {
                        (drift.object, drift.applier) = (&would_store, applier(&would_store, deployers));
                    }
                }
                DryRun::Refused(words) if !source.creates_namespace_for(words, listing) => drift.refusal = Some(words),
                _ => report.summary.skip(NO_DRY_RUN),
            }
        }
        if let Some(listing) = listing.filter(|it| it.status() != "Synced" || !drift.differences().0.is_empty()) {
            let entries = self.hub.settings_of(listing.application).ignored_in(listing.application);
            drift.ignored = IgnoredFields::by_argo_cd(&parsed(Some(&entries))?, id, &manifest, drift.object);
        }
        let surroundings = self.surroundings(&drift, id.namespace).await?;
        let context = self.policy.context(&subject, crd.as_deref(), &surroundings);
        Explainer { policy: self.policy, context, drift: &drift, source }.add_to(&mut report);
        Ok(report)
    }

    /// The Flux object that the live object's labels name, and the manifest that was applied last. Both are JSON text.
    async fn origin_of(
        &self,
        id: ObjectRef<'_>,
        source: Source<'_>,
        live: &Json<'_>,
    ) -> Result<(Option<String>, Option<String>), Error> {
        if matches!(source, Source::Flux { .. }) {
            return Ok((None, None));
        }
        let flux = match DeployedBy::of(live, id.gvk, id.name) {
            Some(named) => {
                unless_forbidden(self.reader.flux_object(&named).await)?.flatten().map(|text| text.to_string())
            }
            None => None,
        };
        let recorded = recorded_manifest(live, id.gvk, &self.policy.deployers);
        let applied = match recorded {
            Some(manifest) => comparable(&manifest),
            None => self.released_manifest(id, live, &parsed(flux.as_deref())?).await?,
        };
        Ok((flux, applied))
    }

    async fn released_manifest(
        &self,
        id: ObjectRef<'_>,
        live: &Json<'_>,
        flux: &Json<'_>,
    ) -> Result<Option<String>, Error> {
        let Some(marked) = ReleaseId::of(live) else { return Ok(None) };
        let flux = FluxObject(flux);
        let namespace = if flux.is_helm_release() { flux.release().0 } else { marked.namespace };
        let Some(release) = unless_forbidden(self.reader.release(namespace, marked.name).await)?.flatten() else {
            return Ok(None);
        };
        let is_its_own = |text: &&String| {
            text.contains(id.name)
                && Json::parse(text).is_ok_and(|it| is_manifest_of(&it, id.gvk, id.namespace, id.name))
        };
        Ok(release.manifests.iter().find(is_its_own).cloned())
    }

    /// The Applications' listings of the object. The Application that the user has asked about comes first.
    /// Applications that do not have the object in Git come last.
    fn listings_of<'s>(&'s self, id: ObjectRef<'s>, source: Source<'s>) -> Vec<Listing<'s>> {
        let own = if let Source::Listing(listing) = source { Some(listing) } else { None };
        let all: &HashMap<_, Vec<Listing<'s>>> = &self.listings;
        let mut others = all.get(&id.key()).cloned().unwrap_or_default();
        others.retain(|other| own.is_none_or(|own| own.application.identity() != other.application.identity()));
        let asked = source.application().and_then(Application::identity);
        others.sort_by_key(|it| (it.application.identity() != asked, it.is_extraneous()));
        own.into_iter().chain(others).collect()
    }

    /// What the rules may ask about: Argo CD's tracking settings, and the namespace's autoscalers. The autoscalers are
    /// read only if an autoscaler may have written the object.
    async fn surroundings(&self, drift: &Drift<'_>, namespace: &str) -> Result<Bundle, Error> {
        let mut bundle = Bundle::default();
        bundle.argo_cd = self.hub.tracking.clone();
        if !drift.object["spec"]["replicas"].is_null()
            && (drift.others().next().is_some() || drift.object["spec"]["replicas"].as_count() == 0)
            && let Some(autoscalers) = unless_forbidden(self.reader.autoscalers(namespace).await)?
        {
            for text in autoscalers.iter() {
                bundle.add_autoscaler("HorizontalPodAutoscaler", &parsed(Some(text))?, namespace);
            }
        }
        Ok(bundle)
    }
}

/// Null if there is no text.
fn parsed(text: Option<&str>) -> Result<Json<'_>, Error> {
    text.map_or(Ok(Json::Null), |text| Json::parse(text).map_err(|_| Error::Garbled))
}
