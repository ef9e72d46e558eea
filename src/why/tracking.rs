//! Causes that lie in which Application an object belongs to.

use super::{Cause, Explanation, Listing, Resource};
use crate::engine::Subject;
use crate::json::{Json, Path};
use crate::object::argo_cd::{self, COMPARE_OPTIONS, TRACKING_ANNOTATION, TRACKING_LABELS};
use crate::object::{DeployedBy, Writer, Writers};

/// Explains an object that two Applications claim, or that one tracks although it is not in Git.
pub(super) fn explain(resource: &Resource<'_>, subject: &Subject<'_>) -> Vec<Explanation> {
    let Some(live) = resource.live else { return Vec::new() };
    let is_tolerated = argo_cd::options(live, COMPARE_OPTIONS).any(|option| option == "IgnoreExtraneous");
    let explanation = match resource.listings.first() {
        Some(listing) if !listing.is_extraneous() => shared(resource, subject, listing),
        _ if is_tolerated => None,
        Some(listing) => {
            Some(copied_label(live, Some(listing), resource.deployers).unwrap_or_else(|| not_in_git(listing)))
        }
        None if resource.manifest.is_none() && !subject.object.has_owner() => {
            copied_label(live, None, resource.deployers)
        }
        None => None,
    };
    explanation.into_iter().collect()
}

/// Whether the path is that of a label or annotation by which Argo CD tracks.
pub(super) fn is_tracking_mark(path: &Path<'_>) -> bool {
    TRACKING_LABELS.iter().any(|label| *path == Path::label(label)) || *path == Path::annotation(TRACKING_ANNOTATION)
}

fn shared(resource: &Resource<'_>, subject: &Subject<'_>, first: &Listing<'_>) -> Option<Explanation> {
    let others = resource.listings.iter().skip(1).filter(|listing| !listing.is_extraneous());
    let mut others: Vec<_> = others.map(|listing| listing.application.name().to_owned()).collect();
    // The user may have no right to list the other Application.
    if others.is_empty() && resource.listings.len() == 1 {
        let tracked_by = subject.deployed_by().filter(|it| it.kind == DeployedBy::APPLICATION);
        others.extend(tracked_by.map(|it| it.name.clone()).filter(|name| name != first.application.name()));
    }
    if others.is_empty() {
        return None;
    }
    let metadata = &subject.object["metadata"];
    let path = match TRACKING_LABELS.iter().find(|label| metadata["labels"].get(label).is_some()) {
        Some(label) if metadata["annotations"].get(TRACKING_ANNOTATION).is_none() => Path::label(label),
        _ => Path::annotation(TRACKING_ANNOTATION),
    };
    let message = format!(
        "the Applications \"{}\" and \"{}\" both claim it, and each sync takes {path} from the other.",
        first.application.name(),
        others.join("\" and \"")
    );
    Some(Explanation::new(Cause::SharedObject, &path, message, "Keep it in the Git source of only one of them."))
}

/// A tracking label that somebody other than a deployer has written.
fn copied_label(live: &Json<'_>, listing: Option<&Listing<'_>>, deployers: &Writers) -> Option<Explanation> {
    // Users choose their own tracking label, which is then known only by its value.
    let mut labels: Vec<_> = live.labels().members().iter().collect();
    labels.retain(|label| match listing {
        Some(listing) => label.value.text().rsplit('_').next() == Some(listing.application.name()),
        None => TRACKING_LABELS.contains(&&*label.key),
    });
    let label = labels.into_iter().max_by_key(|label| TRACKING_LABELS.contains(&&*label.key))?;
    let path = Path::label(&label.key);
    let author = Writer::of_field(live, &path).filter(|author| !author.is_deployer(live, deployers))?;
    let claimant =
        listing.map_or("Argo CD".into(), |listing| format!("the Application \"{}\"", listing.application.name()));
    let message = format!(
        "{path} was set by \"{}\", so {claimant} takes the object for one of its own that has left Git.",
        author.name()
    );
    let hint = "Stop that writer from copying the label, or have Argo CD track by annotation. Or annotate the object with \
                argocd.argoproj.io/compare-options=IgnoreExtraneous and argocd.argoproj.io/sync-options=Prune=false,Delete=false.";
    Some(Explanation::new(Cause::CopiedLabel, &path, message, hint))
}

fn not_in_git(listing: &Listing<'_>) -> Explanation {
    let message =
        format!("the Application \"{}\" has deployed it, but it is no longer in Git.", listing.application.name());
    let hint = "Put it back into Git. Or, if it is meant to go, sync with pruning, which deletes it.";
    Explanation::new(Cause::NotInGit, &Path::default(), message, hint)
}
