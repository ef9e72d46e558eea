//! Renders the manifests of one deployer for `why --repo`. Each manifest can be traced back to its source lines.

use std::path::Path;
use std::rc::Rc;

use json_patch::jsonptr::Pointer;

use super::repository::{Options, RenderOptions, Repository, Traced};
use crate::engine::Policy;
use crate::inputs::{RenderedDocument, RenderedSource, documents};
use crate::json::Json;
use crate::manifest::{Document, git};
use crate::report::Summary;

pub fn render(
    root: &Path,
    deployer: &Json<'_>,
    options: &RenderOptions,
    policy: &Policy,
) -> anyhow::Result<RenderedSource> {
    // Ignore problems in the rest of the repository. `check` reports those.
    let whole = Options { excluded: &[], root, namespace: "" };
    let mut repository = Repository::open(&[root.into()], &whole, &mut Summary::default())?;
    let mut report = repository.render_one(root, deployer, options, policy);
    let (repository, mut all) = (Rc::new(repository), Vec::new());
    for (index, input) in repository.rendered.outputs.iter().enumerate() {
        for (_, document) in documents([input]) {
            let (shared, name) = (repository.clone(), input.name.clone());
            let trace = move |document: &Document, field: &Pointer, spot| match shared
                .rendered
                .outputs
                .get(index)
                .and_then(|input| shared.trace(input, document, field, &spot))
            {
                None => (name.clone(), Some(spot)),
                Some(Traced::At(file, spot)) => (file, Some(spot)),
                Some(Traced::In(file) | Traced::InForeignTemplate(file)) => (file, None),
            };
            let namespace = repository.placement(input).default_namespace.into();
            match document {
                Ok(document) => all.push(RenderedDocument { document, namespace, trace: Box::new(trace) }),
                Err(error) => report.summary.errors.push(error),
            }
        }
    }
    let commit = git(root, &["rev-parse", "HEAD"]).map(|output| String::from_utf8_lossy(&output).trim().into());
    Ok(RenderedSource { documents: all, report, commit })
}
