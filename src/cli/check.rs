//! `prunesafe check`. It reads its input twice, first for what the manifests define and then to
//! judge them, so that their order does not matter and none has to stay in memory.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, ensure};
use clap::Args;
use json_patch::jsonptr::Pointer;
use rayon::prelude::*;

use super::{Connection, Reporting, crd_files};
use crate::cluster::schemas;
use crate::config::Config;
use crate::json::Json;
use crate::manifest::files::{self, Input};
use crate::manifest::{self, Document, Position, Unreadable};
use crate::report::{InputError, Report};
use crate::rules::{Bundle, Finding, Origin, Policy, Subject};
use crate::schema::{Gvk, builtin};

/// Documents are judged in parallel, this much text at a time.
const BATCH_BYTES: usize = 1 << 20;

#[derive(Args)]
pub struct Check {
    /// Files and folders of manifests, or - for standard input
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// A file or folder with CRDs; may be repeated. CRDs among the manifests count too
    #[arg(long, value_name = "PATH")]
    crds: Vec<PathBuf>,
    /// Read CRDs from a cluster as well
    #[arg(long)]
    cluster: bool,
    #[command(flatten)]
    connection: Connection,
    /// Treat a kind that has no schema as an error
    #[arg(long)]
    require_schemas: bool,
    #[command(flatten)]
    reporting: Reporting,
}

impl Check {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        ensure!(self.cluster || self.connection.kubeconfig.is_none(), "--kubeconfig is used only with --cluster");
        let is_stdin = |path: &PathBuf| path.as_os_str() == "-";
        ensure!(
            !self.paths.iter().any(is_stdin) || !self.crds.iter().any(is_stdin),
            "standard input can be read only once: give - without --crds, as CRDs among the manifests count"
        );
        let config = Config::load(self.reporting.config.as_deref())?;
        let mut bundle = Bundle::default();
        if self.cluster {
            bundle.catalog =
                self.connection.run(async |api| schemas::load(api).await.context("cannot read the cluster's CRDs"))?;
        }
        crd_files::load(&self.crds, &mut bundle.catalog)?;
        let inputs = files::find(&self.paths);
        ensure!(!inputs.is_empty(), "found no .yaml, .yml or .json file that is not hidden or ignored");

        let mut report = Report::default();
        report.summary.files = inputs.len();
        report.summary.errors = learn(&inputs, &mut bundle);

        let checker = Checker { policy: &config.policy, bundle: &bundle, require_schemas: self.require_schemas };
        let mut documents = documents(&inputs).peekable();
        while documents.peek().is_some() {
            let (mut batch, mut bytes) = (Vec::new(), 0);
            while let Some((input, document)) = documents.next_if(|_| bytes < BATCH_BYTES) {
                bytes += size_of::<Report>() + document.as_ref().map_or(0, |document| document.text.len());
                batch.push((input, document));
            }
            let parts: Vec<_> = batch.into_par_iter().map(|(input, document)| checker.check(input, document)).collect();
            for part in parts {
                report.append(part);
            }
        }
        self.reporting.conclude(&report)
    }
}

/// The first pass. What cannot be parsed is left for the second to report.
fn learn(inputs: &[Input], bundle: &mut Bundle) -> Vec<InputError> {
    let mut errors = Vec::new();
    let readable = documents(inputs).filter_map(|(input, document)| Some((input, document.ok()?)));
    for (input, document) in readable.filter(|(_, document)| Bundle::might_learn_from(&document.text)) {
        for object in document.parse().iter().flatten().flat_map(manifest::objects) {
            if let Err(reason) = bundle.learn(object, "")
                && !crd_files::is_patch(object)
            {
                let position = document.spot(object, Pointer::root()).position;
                errors.push(error(input, Some(position), format!("this CRD cannot be used, because {reason}")));
            }
        }
    }
    errors
}

fn documents(inputs: &[Input]) -> impl Iterator<Item = (&Input, Result<Document, InputError>)> {
    inputs.iter().flat_map(|input| {
        let file = input.open().map_err(|reason| error(input, None, format!("cannot read this: {reason}")));
        let (file, failure) = file.map_or_else(|failure| (None, Some(Err(failure))), |file| (Some(file), None));
        let documents =
            file.into_iter().flat_map(manifest::split).map(|document| document.map_err(|it| unreadable(input, it)));
        documents.chain(failure).map(move |document| (input, document))
    })
}

fn error(input: &Input, position: Option<Position>, message: String) -> InputError {
    InputError {
        file: input.name.clone(),
        line: position.map(|it| it.line),
        column: position.map(|it| it.column),
        message,
    }
}

fn unreadable(input: &Input, Unreadable { position, reason }: Unreadable) -> InputError {
    error(input, Some(position), reason)
}

struct Checker<'a> {
    policy: &'a Policy,
    bundle: &'a Bundle,
    require_schemas: bool,
}

impl Checker<'_> {
    fn check(&self, input: &Input, document: Result<Document, InputError>) -> Report {
        let mut report = Report::default();
        let outcome = document.and_then(|document| {
            let trees = match document.parse() {
                // A folder's tsconfig.json, with comments in it, is none of our business.
                Err(_) if input.discovered && input.name.ends_with("json") && !document.text.contains("apiVersion") => {
                    vec![Json::Null]
                }
                parsed => parsed.map_err(|it| unreadable(input, it))?,
            };
            for list in trees
                .iter()
                .filter(|tree| manifest::is_list(tree) && tree.member("items").is_some_and(|items| items.duplicate))
            {
                let position = document.spot(list, Pointer::from_static("/items")).position;
                report.summary.errors.push(error(
                    input,
                    Some(position),
                    "items is given more than once, and only this last list would count".into(),
                ));
            }
            for object in trees.iter().flat_map(manifest::objects) {
                self.check_object(input, &document, object, &mut report);
            }
            Ok(())
        });
        report.summary.errors.extend(outcome.err());
        report
    }

    fn check_object(&self, input: &Input, document: &Document, object: &Json<'_>, report: &mut Report) {
        let subject = Subject::new(object, Origin::File);
        let Gvk { group, version, kind } = subject.gvk;
        let summary = &mut report.summary;
        let mut fail = |pointer, message| {
            summary.errors.push(error(
                input,
                Some(document.spot(object, Pointer::from_static(pointer)).position),
                message,
            ))
        };
        if version.is_empty() || kind.is_empty() || group == "kustomize.config.k8s.io" {
            match (version.is_empty(), kind.is_empty()) {
                (true, false) if !subject.name.is_empty() && kind != "Kustomization" => {
                    fail("", "this manifest has no apiVersion".into())
                }
                (false, true) if !subject.name.is_empty() => fail("", "this manifest has no kind".into()),
                _ => summary.skipped += 1,
            }
            return;
        }
        if subject.gvk.is("", "List") {
            return fail("/items", "the items of a List must be a list: is a dash missing?".into());
        }
        // In the middle of a scalar, a template action is valid YAML.
        if let Some((pointer, _)) = [("/metadata/name", subject.name), ("/metadata/namespace", subject.namespace)]
            .into_iter()
            .find(|(_, text)| text.contains("{{"))
        {
            return fail(pointer, manifest::UNRENDERED.into());
        }
        if self.policy.exempts_namespace(subject.namespace) {
            summary.exempt += 1;
            return;
        }
        if self.bundle.catalog.get(group, kind).is_none() && builtin::find(subject.gvk).is_none() {
            let name = format!("{} {kind}", subject.gvk.api_version());
            if self.require_schemas {
                fail("/kind", format!("there is no schema for {name}: give its CRD with --crds or --cluster"));
            }
            *summary.without_schema.entry(name).or_default() += 1;
        }
        summary.objects += 1;

        let findings = self.policy.judge(&subject, self.bundle).into_iter();
        let mut located: Vec<_> = findings.map(|finding| (document.spot(object, &finding.pointer), finding)).collect();
        located.sort_by_key(|(spot, _)| spot.position);
        for (spot, finding) in located {
            let Position { line, column } = spot.position;
            report.add(
                Finding { file: Some(input.name.clone()), line: Some(line), column: Some(column), ..finding },
                Some(spot),
            );
        }
    }
}
