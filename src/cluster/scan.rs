//! Judges the objects that a cluster already has. It only reads.

use std::collections::BTreeSet;
use std::collections::btree_map::Entry;

use kube::api::ListParams;

use super::api::{Api, CRDS, Collection, Error, NAMESPACES, SERVICE_ACCOUNTS, View};
use crate::config::Config;
use crate::json::{Json, Path};
use crate::rules::{Action, Bundle, Finding, Origin, Problem, Subject, UNKNOWN_FIELD, Unavailable, managed_fields};
use crate::schema::{Gvk, builtin};

const PAGE_SIZE: u32 = 100;

/// Is told how the scan goes.
pub trait Observer {
    fn starts(&mut self, resource: &str, done: usize, total: usize);
    fn judged(&mut self, subject: &Subject<'_>, findings: Vec<Finding>);
    fn could_not_read(&mut self, resource: &str, reason: String);
}

/// Fails if the cluster cannot be reached, does not know us, or has no such namespace.
pub async fn scan(
    api: &Api,
    namespace: Option<&str>,
    config: &Config,
    observer: &mut impl Observer,
) -> anyhow::Result<()> {
    let (policy, mut world) = (&config.policy, Bundle::default());
    let crds = super::schemas::load(api).await.map(|catalog| world.catalog = catalog);
    tolerate(crds, CRDS, observer)?;
    let namespaces = api
        .list(NAMESPACES, View::Metadata, page(), |it| {
            _ = world.namespaces.insert(it["metadata"]["name"].text().to_owned())
        })
        .await;
    world.has_all_namespaces = namespaces.is_ok();
    tolerate(namespaces, NAMESPACES, observer)?;
    if let Some(name) = namespace.filter(|name| world.has_all_namespaces && !world.namespaces.contains(*name)) {
        anyhow::bail!("there is no namespace {name}");
    }
    let add_account =
        |it: &Json<'_>| world.add_service_account(it["metadata"]["name"].text(), it["metadata"]["namespace"].text());
    tolerate(api.list(SERVICE_ACCOUNTS, View::Metadata, page(), add_account).await, SERVICE_ACCOUNTS, observer)?;

    let interests = policy.interests(&world.catalog);
    let wanted: BTreeSet<_> =
        interests.iter().map(|interest| (interest.group.as_str(), interest.resource.as_str())).collect();
    let named: Vec<_> =
        wanted.into_iter().filter_map(|(group, plural)| builtin::find_resource(group, plural)).collect();
    let others = builtin::watched().filter(|kind| !named.iter().any(|it| it.gvk == kind.gvk));
    let builtins = named.iter().copied().chain(others);
    for Gvk { group, version, .. } in builtin::kinds().map(|kind| kind.gvk) {
        if let Entry::Vacant(slot) = world.builtins.entry(Gvk { group, version, kind: "" }.api_version()) {
            let kinds = super::schemas::builtin(api, group, version).await;
            slot.insert(kinds.map_err(|_| Unavailable::Lasting("its OpenAPI document could not be read".into())));
        }
    }
    let custom = world.catalog.iter().filter_map(|crd| {
        let version = crd.complete_view().or_else(|| crd.served().next())?;
        Some((Gvk { group: &crd.group, version: &version.name, kind: &crd.kind }, crd.plural.as_str(), crd.namespaced))
    });
    let targets = builtins.map(|kind| (kind.gvk, kind.plural, kind.namespaced)).chain(custom);
    let targets: Vec<_> = targets.filter(|(_, _, namespaced)| *namespaced || namespace.is_none()).collect();

    for (done, &(gvk, plural, _)) in targets.iter().enumerate() {
        let collection = Collection::new(gvk.group, gvk.version, plural).within(namespace.unwrap_or_default());
        observer.starts(&collection.to_string(), done, targets.len());
        // Of built-in kinds other than bindings the rules need only labels and annotations.
        let is_whole = !builtin::is_group(gvk.group) || gvk.kind.ends_with("RoleBinding");
        let view = if is_whole { View::Whole } else { View::Metadata };
        let judge = |object: &Json<'_>| {
            let metadata = &object["metadata"];
            let subject =
                Subject::identified(object, gvk, metadata["namespace"].text(), metadata["name"].text(), Origin::Stored);
            let mut findings = policy.judge(&subject, &world);
            if config.intercepts(gvk.group) {
                findings.extend(replaced_by_terraform(&subject));
            }
            observer.judged(&subject, findings);
        };
        tolerate(api.list(collection, view, page(), judge).await, collection, observer)?;
    }
    Ok(())
}

/// A warning if interception would make Terraform destroy the object. A CRD is opened for every
/// namespace, so no mode or exemption hides it.
fn replaced_by_terraform(subject: &Subject<'_>) -> Option<Finding> {
    managed_fields::entries(subject.object).find(|entry| entry.manager() == "Terraform")?;
    let group = subject.gvk.group;
    let problem = Problem::new(
        &Path::of(&["metadata", "managedFields"]),
        format!(
            "Terraform manages it. While {group} is intercepted, terraform-provider-kubernetes before 2.33 destroys \
             and recreates it on any change."
        ),
        format!("Upgrade the provider to 2.33 or later first, or leave {group} out of intercept.groups."),
    );
    Some(Finding::new(UNKNOWN_FIELD, Action::Warn, subject, problem))
}

fn page() -> ListParams {
    ListParams::default().limit(PAGE_SIZE)
}

/// A missing right or a broken conversion webhook spoils one resource, not the scan.
fn tolerate<T>(
    outcome: Result<T, Error>,
    collection: Collection<'_>,
    observer: &mut impl Observer,
) -> Result<(), Error> {
    let Err(error) = outcome else { return Ok(()) };
    let reason = match error.code() {
        None | Some(401) => return Err(error),
        // A built-in kind that is newer than the cluster.
        Some(404) if builtin::is_group(collection.group) => return Ok(()),
        Some(403) => "listing it is forbidden".to_owned(),
        Some(code) => format!("the API server answered {code}"),
    };
    observer.could_not_read(&collection.to_string(), reason);
    Ok(())
}
