//! `--repo`: compares a deployer's objects with the manifests that the deployer would render from a repository.

use std::collections::HashSet;

use super::explained::{Explained, Report};
use super::session::Session;
use super::target::{Rendering, Source, Target};
use crate::gitops::deployers::is_hook;
use crate::gitops::placeholder::stands_in;
use crate::inputs::{Render, RenderedSource};
use crate::json::Json;
use crate::manifest::objects;
use crate::object::{Gvk, ObjectRef};
use crate::report::InputError;

/// The objects whose manifests have been rendered.
#[derive(Default)]
pub struct RenderedObjects(HashSet<[String; 4]>);

impl RenderedObjects {
    pub fn contains(&self, id: ObjectRef<'_>) -> bool {
        self.0.contains(&id.key().map(String::from))
    }
}

/// Renders the deployer's manifests and explains each object. `refusals` are the refusals that Flux has recorded.
pub async fn explain(
    session: &Session<'_>,
    deployer: &Json<'_>,
    render: Option<Render<'_>>,
    refusals: &[(ObjectRef<'_>, &str)],
) -> (Report, RenderedObjects) {
    let (mut report, mut rendered) = (Report::default(), RenderedObjects::default());
    let RenderedSource { documents, report: of_rendering, commit } = match render.map(|render| render(deployer)) {
        None => return (report, rendered),
        Some(Ok(source)) => source,
        Some(Err(error)) => {
            report.add_cluster_error(format!("cannot render the source of {}: {error:#}", deployer.name()));
            return (report, rendered);
        }
    };
    report.add_all(of_rendering.findings.into_iter().map(|finding| Explained::new(finding, None)).collect());
    report.summary.errors = of_rendering.summary.errors;
    report.summary.sources = of_rendering.summary.sources;
    if commit.is_some_and(|commit| !documents.is_empty() && !deployer["status"].to_string().contains(&commit)) {
        let name = deployer.name();
        report.summary.notices.insert(format!("The status of {name} does not name the commit that is checked out. The differences below may come from comparing two different commits."));
    }

    let mut parsed = Vec::new();
    for document in &documents {
        match document.document.parse() {
            Ok(trees) => parsed.push((document, trees)),
            Err(error) => report.summary.errors.push(InputError::unreadable(deployer.name(), error)),
        }
    }
    let all =
        || parsed.iter().flat_map(|(document, trees)| trees.iter().flat_map(objects).map(move |it| (*document, it)));
    let namespaces =
        &all().filter(|(_, it)| Gvk::of(it).is("", "Namespace")).map(|(_, it)| it.name()).collect::<Vec<_>>();
    let mut targets = Vec::new();
    for (document, manifest) in all().filter(|(_, manifest)| !is_hook(manifest)) {
        let choices = [manifest.namespace(), &document.namespace, deployer["spec"]["destination"]["namespace"].text()];
        let namespace = choices.into_iter().find(|it| !it.is_empty()).unwrap_or(deployer.namespace());
        let id = session.reader.scoped(ObjectRef { gvk: Gvk::of(manifest), namespace, name: manifest.name() });
        // Such an object is still compared, in the same way as without --repo.
        if id.key().into_iter().any(stands_in) || id.name.is_empty() || id.gvk.kind.is_empty() {
            continue;
        }
        let refusal = refusals.iter().find(|(refused, _)| refused.key() == id.key()).map(|(_, words)| *words);
        let rendering = Some(Rendering { deployer, document, refusal });
        rendered.0.insert(id.key().map(String::from));
        targets.push(Target {
            id,
            source: Source::File { name: "", document: &document.document, manifest, namespaces, rendering },
        });
    }
    report.append(session.explain(targets).await);
    (report, rendered)
}
