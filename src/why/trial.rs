//! The dry runs of `check --cluster`, which reports only what would be refused or lost.

use futures_util::stream::{self, StreamExt};

use super::explained::{Explained, OUT_OF_SYNC};
use super::reader::ClusterReader;
use super::refusal;
use super::session::{CONCURRENT_OBJECTS, NO_DRY_RUN, Session};
use super::target::{Source, Target};
use crate::bundle::Bundle;
use crate::cluster::Api;
use crate::cluster::api::unless_forbidden;
use crate::cluster::hub::Hub;
use crate::engine::{Cause, Incident, Origin, Policy, Subject};
use crate::gitops::deployers::is_replaced;
use crate::gitops::placeholder::stands_in;
use crate::json::Json;
use crate::manifest::Document;
use crate::object::{Gvk, ObjectRef};
use crate::report::Report;

const NEEDS_THE_OTHERS: &str =
    "The cluster lacks a namespace, a CRD or an object that the manifest needs, so the manifest's dry run was ignored";

pub struct Trial<'a> {
    reader: ClusterReader,
    policy: &'a Policy,
    /// What the manifests define, and so what the cluster may still lack.
    bundle: &'a Bundle,
}

impl<'a> Trial<'a> {
    pub async fn new(api: Api, policy: &'a Policy, bundle: &'a Bundle) -> anyhow::Result<Self> {
        Ok(Self { reader: ClusterReader::new(api).await?, policy, bundle })
    }

    /// Returns a report for each manifest. Each item of `manifests` is a manifest and its namespace, which may be
    /// empty.
    pub async fn each(&self, manifests: &[(&Json<'_>, &str)]) -> Vec<Report> {
        stream::iter(manifests)
            .map(|(manifest, namespace)| self.one(manifest, namespace))
            .buffered(CONCURRENT_OBJECTS)
            .collect()
            .await
    }

    async fn one(&self, manifest: &Json<'_>, namespace: &str) -> Report {
        let (gvk, name, mut report) = (Gvk::of(manifest), manifest.name(), Report::default());
        let namespace = if namespace.is_empty() { self.reader.api.default_namespace() } else { namespace };
        let is_served = self.reader.discovery.find(gvk).is_some_and(|kind| kind.gvk() == gvk);
        if let Err(error) = self.reader.discovery.ensure_current(gvk) {
            report.add_unexamined(error.to_string());
            return report;
        }
        if !is_served || name.is_empty() || stands_in(name) || stands_in(namespace) {
            report.summary.skip(if is_served { NO_DRY_RUN } else { NEEDS_THE_OTHERS });
            return report;
        }
        let (hub, document) = (Hub::default(), Document::default());
        let source = Source::File { name: "", document: &document, manifest, namespaces: &[], rendering: None };
        let session = Session::new(&self.reader, self.policy, &hub, std::iter::empty());
        let id = ObjectRef { gvk, namespace, name };
        let found = match unless_forbidden(session.inspect(Target { id, source }).await) {
            Ok(Some(found)) => found,
            Ok(None) => {
                report.summary.skip(NO_DRY_RUN);
                return report;
            }
            Err(error) => {
                report.add_unexamined(refusal::of_read(id, &error));
                return report;
            }
        };
        report.summary.skipped_checks = found.summary.skipped_checks;
        let has_new_crd = self.bundle.has_own_crd(gvk);
        for Explained { finding, cause, stops_sync, .. } in found.findings {
            match cause {
                Some(Cause::MissingNamespace) if self.bundle.may_create_namespace(namespace) => {
                    report.summary.skip(NEEDS_THE_OTHERS)
                }
                Some(Cause::MissingObject | Cause::MissingCrd) => report.summary.skip(NEEDS_THE_OTHERS),
                Some(Cause::InvalidValue | Cause::Failed | Cause::ClearedField) if has_new_crd => {
                    report.summary.skip(NEEDS_THE_OTHERS)
                }
                Some(Cause::ImmutableField) if is_replaced(manifest) => {}
                Some(Cause::StuckDeleting) => {}
                Some(Cause::ClearedField) => report.add(finding),
                _ if finding.rule == OUT_OF_SYNC && stops_sync => {
                    let subject = Subject::identified(manifest, gvk, &finding.namespace, name, Origin::File);
                    report.add_all(self.policy.check_incident(
                        &Incident::RefusedDryRun(&finding),
                        &subject,
                        self.bundle,
                    ));
                }
                _ => {}
            }
        }
        report
    }
}
