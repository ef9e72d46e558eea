//! An object to examine, and how it was selected: by name, through a deployer, or from a file.

use json_patch::jsonptr::Pointer;

use super::words::{find, is_of_replacement};
use crate::gitops::{Application, FluxObject, Listing};
use crate::inputs::RenderedDocument;
use crate::json::Json;
use crate::manifest::{Document, Spot};
use crate::object::{Gvk, ObjectRef};

#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub id: ObjectRef<'a>,
    pub source: Source<'a>,
}

#[derive(Clone, Copy)]
pub enum Source<'a> {
    Name,
    Listing(Listing<'a>),
    Flux {
        owner: FluxObject<'a>,
        /// The manifest from a HelmRelease's release. A Kustomization stores no manifests.
        manifest: Option<&'a Json<'a>>,
        refusal: Option<&'a str>,
        /// How often Flux has had to correct the object.
        corrections: u64,
    },
    /// This manifest is tried in a dry run.
    File {
        name: &'a str,
        document: &'a Document,
        manifest: &'a Json<'a>,
        /// The Namespaces among the other manifests.
        namespaces: &'a [&'a str],
        rendering: Option<Rendering<'a>>,
    },
}

/// How `--repo` has made a manifest.
#[derive(Clone, Copy)]
pub struct Rendering<'a> {
    pub deployer: &'a Json<'a>,
    pub document: &'a RenderedDocument,
    /// The error message, if Flux's last write of the object was refused.
    pub refusal: Option<&'a str>,
}

impl<'a> Source<'a> {
    pub fn manifest(self) -> Option<&'a Json<'a>> {
        match self {
            Self::File { manifest, .. } => Some(manifest),
            Self::Flux { manifest, .. } => manifest,
            Self::Name | Self::Listing(_) => None,
        }
    }

    pub fn flux(self) -> Option<FluxObject<'a>> {
        match self {
            Self::Flux { owner, .. } => Some(owner),
            _ => self.rendered_for().filter(|it| Gvk::of(it).group != Application::GROUP).map(FluxObject),
        }
    }

    /// The Application that the user has asked about.
    pub fn application(self) -> Option<Application<'a>> {
        match self {
            Self::Listing(listing) => Some(listing.application),
            _ => self.rendered_for().filter(|it| Gvk::of(it).group == Application::GROUP).map(Application),
        }
    }

    fn rendered_for(self) -> Option<&'a Json<'a>> {
        if let Self::File { rendering, .. } = self { rendering.map(|it| it.deployer) } else { None }
    }

    /// The file in which a field of the manifest is written, and the position of the field's key, if it is known.
    pub fn place_of(self, field: &Pointer) -> Option<(String, Option<Spot>)> {
        let Self::File { name, document, manifest, rendering, .. } = self else { return None };
        let spot = document.spot(manifest, field);
        Some(match rendering {
            Some(Rendering { document, .. }) => (document.trace)(&document.document, field, spot),
            None => (name.into(), Some(spot)),
        })
    }

    /// The error message of the deployer's last refused write, unless that refusal is out of date.
    pub fn refusal(self, listing: Option<Listing<'a>>) -> Option<&'a str> {
        match self {
            Self::Flux { refusal, .. } => return refusal,
            Self::File { rendering: Some(Rendering { refusal: Some(words), .. }), .. } => return Some(words),
            _ => {}
        }
        // A replacement is sent in every sync, even if nothing differs.
        let comes_back = |listing: &Listing<'_>| {
            listing.application.is_operation_current()
                && listing.result().is_some_and(|it| is_of_replacement(it.message()))
        };
        let listing = listing.filter(|it| it.status() != "Synced" || comes_back(it))?;
        // A given manifest gets its own dry run, which is more reliable than the result of a sync of an earlier
        // revision.
        let is_past = self.manifest().is_some() && !listing.application.is_operation_current();
        listing.result().filter(|result| result.was_refused() && !is_past).map(|result| result.message())
    }

    /// Whether a dry run was refused only because a namespace is missing that a real apply would create first.
    pub fn creates_namespace_for(self, refusal: &str, listing: Option<Listing<'_>>) -> bool {
        let (Self::File { namespaces, .. }, Some([name])) = (self, find(r#"^namespaces "(.*)" not found"#, refusal))
        else {
            return false;
        };
        namespaces.contains(&name) || listing.is_some_and(|it| it.application.has_sync_option("CreateNamespace=true"))
    }
}
