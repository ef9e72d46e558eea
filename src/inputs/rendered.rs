//! The manifests that one deployer renders from a repository. `check` renders them, and `why` compares them with a
//! cluster.

use json_patch::jsonptr::Pointer;

use crate::json::Json;
use crate::manifest::{Document, Spot};
use crate::report::Report;

/// Renders the source of an Application, a Kustomization or a HelmRelease. The argument is that object, as read from
/// the cluster.
pub type Render<'a> = &'a dyn Fn(&Json<'_>) -> anyhow::Result<RenderedSource>;

/// Returns the source file of a field in the document, and the position of the field's key in that file, if known.
type Trace = Box<dyn Fn(&Document, &Pointer, Spot) -> (String, Option<Spot>)>;

pub struct RenderedSource {
    pub documents: Vec<RenderedDocument>,
    /// The findings that only rendering can show, and the sources that were not rendered.
    pub report: Report,
    /// The commit that is checked out, if Git can tell.
    pub commit: Option<String>,
}

pub struct RenderedDocument {
    pub document: Document,
    /// The namespace for a manifest that names none. Empty if the deployer's namespace applies.
    pub namespace: String,
    pub trace: Trace,
}
