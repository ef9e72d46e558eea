//! An `apiVersion` or a `kind` that cannot exist, or is deprecated. Only files get this check, since the API server
//! itself answers a write of such an object.
//!
//! We may lack a kind's CRD, so an unknown kind is reported only if it is clearly a typo of a known one.

use std::collections::BTreeSet;

use crate::engine::{Context, Fix, Problem};
use crate::json::{Path, patch};
use crate::object::Gvk;
use crate::schema::builtin::KubeVersion;
use crate::schema::hint::closest;
use crate::schema::versions::{self, Fate};
use crate::schema::{Catalog, Crd, builtin, unknown_fields};

/// Finds the mistake in the `apiVersion` or `kind` of an object that has no CRD we know.
pub fn impossible(context: &Context<'_>) -> Option<Problem> {
    let gvk = context.subject.gvk;
    let in_cluster = context.lookup.builtin_schema(gvk);
    let is_carried = builtin::find(gvk).is_some();
    match in_cluster {
        Ok(Some(_)) => return None,
        Ok(None) if is_carried => {
            let hint = "Upgrade the cluster, or use a version that kubectl api-resources lists.".into();
            return Some(Problem { hint, ..unserved(gvk, &[]) });
        }
        Err(_) if is_carried => return None,
        _ => {}
    }
    match versions::fate(gvk) {
        Some(Fate::Removed { release, .. })
            if context.lookup.release().is_some_and(|own| Some(own) < KubeVersion::any(release)) =>
        {
            None
        }
        Some(Fate::Removed { release, replacement }) => Some(removed(gvk, release, replacement)),
        Some(Fate::MayBeServed) => None,
        None => {
            let known = known_kinds(context);
            elsewhere(context, &known).or_else(|| misspelt(gvk, &known))
        }
    }
}

/// The problem of a version that the cluster does not serve. `served` has the versions in which the cluster does serve
/// the kind, and may be empty.
pub fn unserved(gvk: Gvk<'_>, served: &[&str]) -> Problem {
    let hint = match served.first() {
        Some(version) => format!("Set apiVersion to {}.", Gvk { version, ..gvk }.api_version()),
        None => "Correct apiVersion or kind, or install its CRD.".into(),
    };
    at_api_version(format!("this cluster does not serve {} in {}.", gvk.kind, gvk.api_version()), hint)
}

/// The problem of a version that its CRD marks as deprecated.
pub fn deprecated(gvk: Gvk<'_>, crd: &Crd) -> Problem {
    let hint = match crd.served().find(|version| !version.deprecated) {
        Some(successor) => format!("Move to {} before an upgrade of the CRD removes it.", successor.api_version),
        None => "The CRD serves no other version. Look for a replacement in the operator's release notes.".into(),
    };
    at_api_version(format!("the CRD marks {} as deprecated.", gvk.api_version()), hint).advisory()
}

fn at_api_version(message: String, hint: impl Into<String>) -> Problem {
    Problem::new(&Path::of(&["apiVersion"]), message, hint)
}

/// The problem of a version that Kubernetes has removed. It has no patch, since many defaults changed between
/// the versions.
fn removed(gvk: Gvk<'_>, release: &str, replacement: Option<&str>) -> Problem {
    let hint = match replacement {
        Some(api_version) => format!("Use {api_version}. Kubernetes' deprecation guide lists the fields that differ."),
        None => {
            "Pod Security admission replaces it: label the namespace with pod-security.kubernetes.io/enforce.".into()
        }
    };
    at_api_version(format!("Kubernetes {release} has removed {} from {}.", gvk.kind, gvk.api_version()), hint)
}

/// Every kind that we have a schema for, in its best version first. For a CRD, that is the storage version if it is
/// served.
fn known_kinds<'a>(context: &Context<'a>) -> Vec<Gvk<'a>> {
    let crds = context.lookup.catalog().into_iter().flat_map(Catalog::iter);
    let custom =
        crds.filter_map(|crd| Some(Gvk { group: &crd.group, version: &crd.served().next()?.name, kind: &crd.kind }));
    builtin::kinds().map(|kind| kind.gvk).chain(custom).collect()
}

/// The problem of a kind that exists, but in another version or another group.
fn elsewhere(context: &Context<'_>, known: &[Gvk<'_>]) -> Option<Problem> {
    let gvk = context.subject.gvk;
    let is_meant = |other: &&Gvk<'_>| {
        // Many projects use the same kind names. So if the group could be a real custom group, report the group only if
        // it looks like a typo.
        let is_typo =
            strsim::osa_distance(gvk.group, other.group) <= 2 || gvk.group.strip_suffix(".k8s.io") == Some(other.group);
        other.kind == gvk.kind && (!builtin::is_custom_group(gvk.group) || is_typo)
    };
    let meant = known.iter().filter(is_meant).min_by_key(|other| other.group != gvk.group)?;
    let message = format!("there is no {} in {}.", gvk.kind, gvk.api_version());
    let mut problem = at_api_version(message, format!("Set apiVersion to {}.", meant.api_version()));
    if builtin::find(*meant).is_some_and(|kind| unknown_fields(kind.schema(), context.subject.object).is_empty()) {
        problem.fix = Fix::Suggested(vec![patch::replace(&Path::of(&["apiVersion"]), meant.api_version())]);
    }
    Some(problem)
}

fn misspelt(gvk: Gvk<'_>, known: &[Gvk<'_>]) -> Option<Problem> {
    let in_group: BTreeSet<_> = known.iter().filter(|other| other.group == gvk.group).map(|other| other.kind).collect();
    let meant = closest(gvk.kind, in_group.into_iter().filter(|kind| !has_other_initials(gvk.kind, kind)))?;
    let message = format!("there is no {} in {}.", gvk.kind, gvk.api_version());
    Some(Problem::new(&Path::of(&["kind"]), message, format!("Did you mean {meant}?")))
}

/// Whether two kinds differ in a capital letter, as `VLAgent` and `VMAgent` do. That is no typo.
fn has_other_initials(a: &str, b: &str) -> bool {
    let differ_in_capitals = |(a, b): (u8, u8)| a != b && a.is_ascii_uppercase() && b.is_ascii_uppercase();
    a.len() == b.len() && a.bytes().zip(b.bytes()).any(differ_in_capitals)
}
