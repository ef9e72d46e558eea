//! `why -f`: the objects that the given manifests name.

use std::path::PathBuf;

use anyhow::ensure;
use json_patch::jsonptr::Pointer;

use super::explained::Report;
use super::session::Session;
use super::target::{Source, Target};
use crate::gitops::deployers::is_hook;
use crate::gitops::placeholder::stands_in;
use crate::inputs::documents;
use crate::json::Json;
use crate::manifest::{files, objects};
use crate::object::{Gvk, ObjectRef};
use crate::report::InputError;

pub async fn explain(session: &Session<'_>, paths: &[PathBuf], default_namespace: &str) -> anyhow::Result<Report> {
    let (inputs, mut report) = (files::find(paths), Report::default());
    let summary = &mut report.summary;
    summary.files = inputs.len();
    let (mut readable, mut parsed, mut targets) = (Vec::new(), Vec::new(), Vec::new());
    for (input, document) in documents(&inputs) {
        match document {
            Ok(document) => readable.push((&input.name, document)),
            Err(error) => summary.errors.push(error),
        }
    }
    for (file, document) in &readable {
        match document.parse() {
            Ok(trees) => parsed.push((file, document, trees)),
            Err(error) => summary.errors.push(InputError::unreadable(file, error)),
        }
    }
    let all = parsed.iter().flat_map(|(_, _, trees)| trees).flat_map(objects);
    let namespaces = &all.filter(|it| Gvk::of(it).is("", "Namespace")).map(Json::name).collect::<Vec<_>>();
    for (file, document, trees) in &parsed {
        for manifest in trees.iter().flat_map(objects) {
            let (gvk, name) = (Gvk::of(manifest), manifest.name());
            let namespace = if manifest.namespace().is_empty() { default_namespace } else { manifest.namespace() };
            if is_hook(manifest) || [gvk.version, gvk.kind, name].contains(&"") {
                summary.skipped += 1;
            } else if [gvk.group, gvk.version, gvk.kind, namespace, name].into_iter().any(stands_in) {
                let message = "this manifest's kind, name or namespace is encrypted or is a variable, so its object cannot be found: decrypt the manifest or replace its variables first";
                summary.errors.push(InputError::unreadable(file, document.mistake(manifest, Pointer::root(), message)));
                summary.unexamined += 1;
            } else {
                let source = Source::File { name: file, document, manifest, namespaces, rendering: None };
                targets.push(Target { id: ObjectRef { gvk, namespace, name }, source });
            }
        }
    }
    ensure!(!targets.is_empty() || !summary.errors.is_empty(), "the input has no manifest");
    report.append(session.explain(targets).await);
    Ok(report)
}
