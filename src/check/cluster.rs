//! `--cluster`: sends the manifests that the rules did not deny to the API server, as dry runs.

use super::checker::Checker;
use crate::bundle::Outcome;
use crate::engine::{Action, Form};
use crate::inputs::documents;
use crate::json::Json;
use crate::manifest::{self, Document};
use crate::report::Report;

const BATCH: usize = 200;
const NOT_AS_APPLIED: &str =
    "A kustomization changes the manifest, so the manifest was not tried in a dry run: give --render";

/// Makes a dry run of each manifest in its namespace, and returns a report for each. The namespace may be empty.
pub type DryRuns<'a> = &'a dyn Fn(&[(&Json<'_>, &str)]) -> Vec<Report>;

impl Checker<'_> {
    pub fn try_in_cluster(&self, dry_runs: DryRuns<'_>, report: &mut Report) {
        let mut readable =
            documents(self.repository.inputs()).filter_map(|(input, it)| Some((input, it.ok()?))).peekable();
        while readable.peek().is_some() {
            let batch: Vec<(_, Document)> = readable.by_ref().take(BATCH).collect();
            let parsed: Vec<_> = batch.iter().map(|(input, it)| (*input, it, it.parse().unwrap_or_default())).collect();
            let (mut places, mut manifests) = (Vec::new(), Vec::new());
            for (input, document, trees) in &parsed {
                let pipeline = self.pipeline(input);
                let kustomized = pipeline.placement.kustomized;
                for object in trees.iter().flat_map(manifest::objects) {
                    let Outcome::Checked { findings, .. } = pipeline.check_object(document, object) else { continue };
                    if kustomized.form_of(object) != Form::Whole || kustomized.changes_names_or_selectors() {
                        report.summary.skip(NOT_AS_APPLIED);
                    } else if findings.iter().all(|(_, finding)| finding.action() != Action::Deny) {
                        places.push((*input, *document, findings));
                        manifests.push((object, pipeline.placement.namespace_of(object)));
                    }
                }
            }
            for (((input, document, known), (object, _)), mut tried) in
                places.into_iter().zip(&manifests).zip(dry_runs(&manifests))
            {
                for finding in std::mem::take(&mut tried.findings) {
                    if known.iter().all(|(_, it)| it.pointer != finding.pointer || finding.action() > it.action()) {
                        let spot = document.spot(object, &finding.pointer);
                        self.record_finding(input, document, finding, spot, report);
                    }
                }
                report.append(tried);
            }
        }
    }
}
