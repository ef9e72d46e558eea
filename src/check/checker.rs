//! Takes every document of a repository through the pipeline, and records what comes out.

use std::collections::HashSet;

use rayon::prelude::*;

use super::repository::{Repository, Traced};
use crate::bundle::{Bundle, Outcome, Pipeline};
use crate::engine::{Finding, Origin, Policy};
use crate::gitops::deployers::{self, APPLICATION, APPLICATION_SET, HELM_RELEASE, KUSTOMIZATION};
use crate::inputs::{crd_files, documents};
use crate::manifest::files::Input;
use crate::manifest::{Budget, Document, Spot};
use crate::report::{InputError, Report, Summary};

/// The amount of text in one batch. A batch's documents are checked in parallel, while the next batch is read.
const BATCH_BYTES: usize = 1 << 20;

const FOR_MORE_SCHEMAS: &str = "To check the kinds that have no schema, give their CRDs with --crds or --cluster. Or use the public catalog: --schema-location https://raw.githubusercontent.com/datreeio/CRDs-catalog/main";

/// The first pass, which learns what the manifests define. The second pass reports unreadable input. Returns whether
/// the inputs have an Argo CD or Flux object that deploys something.
pub fn learn(repository: &Repository, bundle: &mut Bundle, errors: &mut Vec<InputError>) -> bool {
    let mut has_deployers = false;
    for input in repository.inputs() {
        for document in documents([input]).filter_map(|(_, document)| document.ok()) {
            if !has_deployers {
                deployers::each_in(&document, &[APPLICATION, APPLICATION_SET, HELM_RELEASE, KUSTOMIZATION], |_| {
                    has_deployers = true
                });
            }
            let unusable = bundle.learn_from(&document, repository.placement(input), &Budget::default());
            errors.extend(unusable.into_iter().map(|it| InputError::unreadable(&input.name, it)));
        }
    }
    has_deployers
}

/// The second pass, which checks the manifests.
pub struct Checker<'a> {
    pub repository: &'a Repository,
    pub policy: &'a Policy,
    pub bundle: &'a Bundle,
    pub require_schemas: bool,
}

impl<'a> Checker<'a> {
    pub fn pipeline(&self, input: &Input) -> Pipeline<'a> {
        let placement = self.repository.placement(input);
        Pipeline { policy: self.policy, lookup: self.bundle, origin: Origin::File, placement }
    }

    pub fn check_all(&self) -> Report {
        let mut report = Report::default();
        let mut documents = documents(self.repository.inputs());
        let mut batch = next_batch(&mut documents);
        while !batch.is_empty() {
            let check = || {
                let check = |mut part, (input, document)| {
                    self.check(input, document, &mut part);
                    part
                };
                batch.into_par_iter().fold(Report::default, check).collect::<Vec<_>>()
            };
            let (next, parts) = rayon::join(|| next_batch(&mut documents), check);
            for part in parts {
                report.append(part);
            }
            batch = next;
        }
        let rendered = &self.repository.rendered;
        if !rendered.outputs.is_empty() {
            // Report each mistake of a base once, even if several overlays include the base.
            let mut seen = HashSet::new();
            report.retain(|it| seen.insert((it.file.clone(), it.position(), it.name.clone(), it.message.clone())));
        }
        self.tell_of_schemas(&mut report.summary);
        report
    }

    fn check(&self, input: &Input, document: Result<Document, InputError>, report: &mut Report) {
        let document = match document {
            Ok(document) => document,
            Err(error) => return report.summary.errors.push(error),
        };
        // A file that is not a manifest need not parse: a chart's values, say, or a tsconfig.json with comments.
        let may_be_something_else = input.discovered || input.name.ends_with("json");
        let outcomes = match self.pipeline(input).check(&document) {
            Ok(outcomes) => outcomes,
            Err(_) if may_be_something_else && !document.text.contains("apiVersion") => vec![Outcome::NoManifest],
            Err(error) => vec![Outcome::Malformed(error)],
        };
        for outcome in outcomes {
            self.record(input, &document, outcome, report);
        }
    }

    fn record(&self, input: &Input, document: &Document, outcome: Outcome, report: &mut Report) {
        let summary = &mut report.summary;
        match outcome {
            Outcome::NoManifest => summary.skipped += 1,
            Outcome::Malformed(mistake) => summary.errors.push(InputError::unreadable(&input.name, mistake)),
            Outcome::InExemptNamespace => summary.exempt += 1,
            Outcome::Checked { findings, without_schema, skipped } => {
                summary.objects += 1;
                for reason in skipped {
                    summary.skip(reason);
                }
                if let Some((kind, position)) = without_schema {
                    if self.require_schemas {
                        let message =
                            format!("there is no schema for {kind}: give --crds, --cluster or --schema-location");
                        summary.errors.push(InputError::new(&input.name, Some(position), message));
                    }
                    *summary.without_schema.entry(kind).or_default() += 1;
                }
                for (spot, finding) in findings {
                    self.record_finding(input, document, finding, spot, report);
                }
            }
        }
    }

    pub(super) fn record_finding(
        &self,
        input: &Input,
        document: &Document,
        finding: Finding,
        spot: Spot,
        report: &mut Report,
    ) {
        let unplaced = |file: String, remark: &str, finding: Finding| Finding {
            file: Some(file),
            hint: format!("{} {remark}", finding.hint),
            ..finding
        };
        match self.repository.trace(input, document, &finding.pointer, &spot) {
            None => report.add(finding.placed(&input.name, spot)),
            Some(Traced::At(file, _) | Traced::In(file)) if self.repository.excluded.matches(file.as_ref()) => {}
            Some(Traced::At(file, spot)) => report.add(finding.placed(&file, spot)),
            Some(Traced::In(file)) => {
                report.add(unplaced(file, "The line that this field comes from is not known.", finding))
            }
            Some(Traced::InForeignTemplate(template)) => {
                let remark = format!("The field comes from {template}, which is not in this repository.");
                report.add(unplaced(input.name.clone(), &remark, finding));
            }
        }
    }

    fn tell_of_schemas(&self, summary: &mut Summary) {
        for name in &self.bundle.conflicting_crds {
            summary.notices.insert(format!("The inputs have different CRDs named {name}. The last CRD was used."));
        }
        if !summary.without_schema.is_empty() {
            summary.notices.insert(FOR_MORE_SCHEMAS.into());
        }
        summary.errors.extend(crd_files::refusals(self.bundle));
        let versions = self.bundle.catalog.iter().flat_map(|crd| crd.versions());
        summary.unevaluated = versions.filter_map(|version| Some(version.values.as_ref()?.unevaluated())).sum();
    }
}

type Read<'a> = (&'a Input, Result<Document, InputError>);

fn next_batch<'a>(documents: &mut impl Iterator<Item = Read<'a>>) -> Vec<Read<'a>> {
    let (mut batch, mut bytes) = (Vec::new(), 0);
    while bytes < BATCH_BYTES
        && let Some((input, document)) = documents.next()
    {
        bytes += size_of::<Read<'_>>() + document.as_ref().map_or(0, |document| document.text.len());
        batch.push((input, document));
    }
    batch
}
