//! Has objects read and explained, several at a time.

use std::collections::HashMap;

use futures_util::stream::{self, StreamExt};

use super::inspection::{Inspected, Inspector, Target};
use super::{Application, DryRun, Listing, Resource, has_placeholder};
use crate::cluster::Error;
use crate::cluster::discovery::Discovery;
use crate::engine::{Finding, Policy};
use crate::json::Json;
use crate::report::{InputError, Report};

const CONCURRENT_OBJECTS: usize = 16;

/// An object's group, kind, namespace and name.
type Identity<'a> = [&'a str; 4];

/// What the objects of one run of `why` share.
pub struct Session<'a> {
    inspector: &'a Inspector<'a>,
    discovery: &'a Discovery,
    policy: &'a Policy,
    listings: HashMap<Identity<'a>, Vec<Listing<'a>>>,
}

impl<'a> Session<'a> {
    pub fn new(
        inspector: &'a Inspector<'a>,
        discovery: &'a Discovery,
        policy: &'a Policy,
        applications: impl Iterator<Item = Application<'a>>,
    ) -> Self {
        let mut listings = HashMap::<_, Vec<_>>::new();
        for listing in applications.flat_map(Application::listings) {
            let identity = [listing.gvk().group, listing.gvk().kind, listing.namespace(), listing.name()];
            listings.entry(identity).or_default().push(listing);
        }
        Self { inspector, discovery, policy, listings }
    }

    /// The findings of each target. The report gets the counts, and what could not be read. If an
    /// Application is given, the targets are its listings.
    pub async fn explain(
        &self,
        targets: &[Target<'_>],
        application: Option<Application<'_>>,
        report: &mut Report,
    ) -> Vec<Vec<Finding>> {
        let mut own_listings = application.into_iter().flat_map(Application::listings);
        let inspect = async |target| (target, self.inspector.inspect(target).await);
        let mut inspections = stream::iter(targets).map(inspect).buffered(CONCURRENT_OBJECTS);
        let mut all = Vec::new();
        while let Some((target, inspected)) = inspections.next().await {
            let (own_listing, summary) = (own_listings.next(), &mut report.summary);
            let object = format!("{} \"{}\"", target.gvk.kind, target.name);
            if target.manifest.is_some() && inspected.as_ref().is_ok_and(|it| matches!(it.dry_run, DryRun::NotTried)) {
                summary
                    .notices
                    .insert(format!("No dry run was possible for {}, so causes may be missed.", target.gvk.kind));
            }
            match inspected.and_then(|inspected| self.findings(target, &inspected, own_listing)) {
                Ok(Some(findings)) => {
                    summary.objects += 1;
                    all.push(findings);
                    continue;
                }
                Ok(None) => summary.errors.push(InputError::in_cluster(format!(
                    "nothing records the manifest of {object}, as after a server-side apply: give it with -f"
                ))),
                Err(error) if own_listing.is_some_and(|listing| listing.status() == "Synced") => {
                    summary.unreadable.insert(target.gvk.kind.to_owned(), reason(&error));
                }
                Err(error) => {
                    summary.errors.push(InputError::in_cluster(format!("cannot read {object}: {}", reason(&error))))
                }
            }
            all.push(Vec::new());
        }
        all
    }

    fn findings(
        &self,
        target: &Target<'_>,
        inspected: &Inspected,
        own_listing: Option<Listing<'_>>,
    ) -> Result<Option<Vec<Finding>>, Error> {
        let live = parse(inspected.live.as_ref())?;
        let manifest = parse(inspected.manifest.as_ref())?;
        let would_store = parse(inspected.dry_run.object())?;
        let Target { gvk, name, .. } = *target;
        let served: Vec<_> = self.discovery.versions(gvk.group, gvk.kind).map(|served| served.gvk().version).collect();
        let namespace =
            if self.discovery.find(gvk).is_some_and(|kind| !kind.namespaced) { "" } else { target.namespace };

        let own_application = own_listing.map(|listing| listing.application.identity());
        let others = self.listings.get(&[gvk.group, gvk.kind, namespace, name]).into_iter().flatten().copied();
        let mut others: Vec<_> =
            others.filter(|listing| Some(listing.application.identity()) != own_application).collect();
        others.sort_by_key(Listing::is_extraneous);
        let resource = Resource {
            gvk,
            namespace,
            name,
            live: live.as_ref(),
            manifest: manifest.as_ref(),
            has_placeholder: target.manifest.is_some_and(has_placeholder),
            dry_run: match (&would_store, &inspected.dry_run) {
                (Some(object), _) => DryRun::WouldStore(object),
                (None, DryRun::Refused(status)) => DryRun::Refused(*status),
                (None, _) => DryRun::NotTried,
            },
            schema: &inspected.schema,
            crd: inspected.crd.as_deref(),
            served: &served,
            deployers: &self.policy.deployers,
            listings: own_listing.into_iter().chain(others).collect(),
        };
        Ok(resource.explain(self.policy))
    }
}

fn parse(text: Option<&String>) -> Result<Option<Json<'_>>, Error> {
    text.map(|text| Json::parse(text).map_err(|_| Error::Garbled)).transpose()
}

/// Describes an error by its status alone, since the API server's own words may quote an object.
fn reason(error: &Error) -> String {
    match error.code() {
        Some(403) => "that is forbidden".into(),
        Some(code) => format!("the API server answered {code}"),
        None => error.to_string(),
    }
}
