//! `--publish` and `--totals`: leaves a scan's findings in the cluster.

use std::collections::BTreeMap;

use anyhow::{Context, anyhow, bail};
use serde_json::Value;

use super::Scanner;
use crate::cluster::api::{CONFIG_MAPS, Collection, Error, View, unless_forbidden};
use crate::cluster::discovery::Discovery;
use crate::json::Json;
use crate::report::Totals;
use crate::report::openreports::{self, OWN_LABEL, STANDARDS, Standard};
use crate::text::counted;

const REPORTS_IN_PAGE: u32 = 10;

/// Reports by their namespace and name.
type Reports = BTreeMap<[String; 2], Value>;

impl Scanner<'_> {
    /// Updates our reports with the scan's findings. Only the reports that have changed are written.
    pub async fn publish(&mut self) {
        if let Err(error) = self.try_to_publish().await {
            self.report.add_cluster_error(format!("the reports were not published: {error:#}"));
        }
    }

    async fn try_to_publish(&mut self) -> anyhow::Result<()> {
        if self.notes.is_incomplete {
            bail!("too much could not be read, so the old reports stay unchanged");
        }
        let discovery = Discovery::load(self.api).await?;
        let mut installed = STANDARDS
            .iter()
            .filter(|it| discovery.versions(it.group, it.kind).any(|served| served.gvk().version == it.version));
        let standard = installed
            .next()
            .context("the cluster has no CRDs for reports: install the CRDs of openreports.io or wgpolicyk8s.io")?;
        let live = self
            .own_reports(standard)
            .await
            .map_err(|error| anyhow!("{} cannot be listed: {}", standard.plural, error.without_values()))?;

        let earlier = live.values().filter_map(|report| report["results"].as_array()).flatten();
        let unseen = earlier.filter(|result| self.is_unlisted(&result["resources"][0])).cloned();
        let wanted = standard.reports(self.report.findings.iter().map(openreports::result).chain(unseen));
        let mut changes = self.replace(standard, live, wanted).await;
        // Delete our reports in the older API. Otherwise a cluster that has moved to the newer API would show each
        // finding twice.
        for older in installed {
            let listed = unless_forbidden(self.own_reports(older).await);
            if let Some(live) =
                listed.map_err(|error| anyhow!("{} cannot be listed: {}", older.plural, error.without_values()))?
            {
                changes += self.replace(older, live, Vec::new()).await;
            }
        }
        self.report.summary.notices.insert(format!(
            "Published to {}: {} changed.",
            standard.group,
            counted(changes, "report")
        ));
        Ok(())
    }

    fn is_unlisted(&self, resource: &Value) -> bool {
        let [api_version, kind, namespace] =
            ["apiVersion", "kind", "namespace"].map(|key| resource[key].as_str().unwrap_or_default());
        let group = api_version.split_once('/').unwrap_or_default().0;
        ["", namespace].iter().any(|scope| self.notes.unlisted.contains(&[group, kind, scope].map(String::from)))
    }

    /// Lists our own reports in the scanned namespaces.
    async fn own_reports(&self, standard: &Standard) -> Result<Reports, Error> {
        let (mut reports, selector) = (Reports::new(), format!("{}={}", OWN_LABEL.0, OWN_LABEL.1));
        for is_namespaced in [true, false] {
            let plural = plural_of(standard, is_namespaced);
            for namespace in self.scopes(is_namespaced) {
                let collection = Collection::new(standard.group, standard.version, &plural).within(&namespace);
                let add = |report: &Json<'_>| reports.extend(report.to_value().map(|report| (key_of(&report), report)));
                self.api
                    .list(collection.in_pages_of(REPORTS_IN_PAGE, View::Whole).matching("", &selector), add)
                    .await?;
            }
        }
        Ok(reports)
    }

    /// Replaces the `live` reports with the `wanted` ones. Returns how many were written or deleted.
    async fn replace(&mut self, standard: &Standard, mut live: Reports, wanted: Vec<Value>) -> usize {
        let mut steps = Vec::new();
        for report in wanted {
            let key = key_of(&report);
            let old = live.remove(&key);
            // A release may put objects in a namespace that was not scanned. That namespace's report belongs to another
            // scan.
            let is_scanned = self.namespaces.is_empty() || self.namespaces.contains(&key[0]);
            if is_scanned && old.as_ref().is_none_or(|old| old["results"] != report["results"]) {
                steps.push((key, old, Some(report)));
            }
        }
        steps.extend(live.into_iter().map(|(key, old)| (key, Some(old), None)));

        let mut changes = 0;
        for ([namespace, name], old, new) in steps {
            let plural = plural_of(standard, !namespace.is_empty());
            let collection = Collection::new(standard.group, standard.version, &plural).within(&namespace);
            let outcome = match (old, new) {
                (None, Some(new)) => self.api.post(collection, &new).await.map(drop),
                (Some(mut old), Some(mut new)) => {
                    new["metadata"] = old["metadata"].take();
                    self.api.put(&collection.named(&name), &new).await.map(drop)
                }
                (_, None) => self.api.delete(&collection.named(&name)).await,
            };
            match outcome {
                Ok(()) => changes += 1,
                // The report's namespace has been deleted, or is being deleted.
                Err(Error::Status { code, message }) if code == 404 || message.contains("is being terminated") => {}
                Err(error) => {
                    let place = if namespace.is_empty() { String::new() } else { format!(" in {namespace}") };
                    self.report.add_cluster_error(format!(
                        "the report {name}{place} could not be written: {}",
                        error.without_values()
                    ));
                }
            }
        }
        changes
    }

    /// Writes the finding counts to this ConfigMap, if the scan had no errors. The lower counts of a partial scan would
    /// look like progress.
    pub async fn leave_totals(&mut self, namespace: &str, name: &str) {
        if !self.report.summary.errors.is_empty() {
            return;
        }
        let patch = Totals::patch(&self.report.findings);
        if let Err(error) = self.api.patch(&CONFIG_MAPS.within(namespace).named(name), &patch).await {
            self.report.add_cluster_error(format!(
                "the ConfigMap {namespace}/{name} could not be written: {}",
                error.without_values()
            ));
        }
    }
}

fn plural_of(standard: &Standard, is_namespaced: bool) -> String {
    format!("{}{}", if is_namespaced { "" } else { "cluster" }, standard.plural)
}

fn key_of(report: &Value) -> [String; 2] {
    ["namespace", "name"].map(|key| report["metadata"][key].as_str().unwrap_or_default().to_owned())
}
