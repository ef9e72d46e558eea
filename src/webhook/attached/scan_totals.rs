//! Serves the totals of the chart's scheduled scan as gauges.

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use tokio::time::{sleep, timeout};

use super::Cluster;
use super::retry::Failures;
use crate::cluster::api::{CONFIG_MAPS, View};
use crate::json::Json;
use crate::report::{Total, Totals};
use crate::rules::RULES;
use crate::webhook::metrics::Metrics;

/// The time between reads, which only catch what the watch has missed.
const INTERVAL: Duration = Duration::from_mins(10);
const SHORTEST_INTERVAL: Duration = Duration::from_secs(1);

/// Follows the ConfigMap of this name in our namespace, for ever.
pub async fn follow(cluster: Arc<Cluster>, namespace: String, name: String) {
    let object = CONFIG_MAPS.within(&namespace).named(&name);
    let mut changes = cluster.api.changes(&object).ready_chunks(1024);
    let mut failures = Failures::new("scan-totals", &cluster.state);
    loop {
        if let Some(text) = failures.note(cluster.api.read(&object, View::Whole).await) {
            show(Totals::read(&Json::parse(&text.unwrap_or_default()).unwrap_or_default()), &cluster.state.metrics);
        }
        sleep(SHORTEST_INTERVAL).await;
        _ = timeout(failures.pause_or(INTERVAL), changes.next()).await;
    }
}

fn show(totals: Totals, metrics: &Metrics) {
    metrics.scan_finished.set(totals.finished);
    metrics.scan_due.set(totals.due);
    metrics.scan_findings.clear();
    for (Total { rule, namespace, loses_data }, count) in totals.findings {
        // Check the values, since metric labels are not escaped, and others may write the ConfigMap.
        let is_plain = namespace.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-()".contains(&byte));
        if is_plain && RULES.iter().any(|known| known.id == rule) {
            let labels = [("rule", rule), ("namespace", namespace), ("loses_data", loses_data.to_string())];
            metrics.scan_findings.get_or_create(&labels).set(count.into());
        }
    }
}
