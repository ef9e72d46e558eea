//! The totals that a scheduled scan writes to its ConfigMap. The server turns them into gauges, because a CronJob's pod
//! is gone before Prometheus can scrape it.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Reported;
use crate::engine::Finding;
use crate::json::Json;

/// The most totals that are labelled with their real namespace. The rest are grouped under `OTHER_NAMESPACES`. Each
/// total is one Prometheus series for each replica.
const MAX_TOTALS: usize = 2000;
/// No namespace can have these names. An empty label would be replaced by the pod's own namespace.
const NO_NAMESPACE: &str = "(none)";
const OTHER_NAMESPACES: &str = "(others)";

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Total {
    pub rule: String,
    pub namespace: String,
    pub loses_data: bool,
}

/// The ConfigMap, as the server reads it.
#[derive(Default)]
pub struct Totals {
    pub findings: Vec<(Total, u32)>,
    /// When the last scan finished, and (`due`) by when the next must finish. Both are seconds since the epoch, or 0
    /// for never.
    pub finished: i64,
    pub due: i64,
}

impl Totals {
    /// The merge patch for the ConfigMap. Findings that an author has accepted need no attention, and are not counted.
    pub fn patch(findings: &[impl Reported]) -> Value {
        let mut counts = BTreeMap::<_, u32>::new();
        for Finding { rule, namespace, loses_data, .. } in
            findings.iter().map(Reported::finding).filter(|finding| !finding.decision.is_accepted())
        {
            let namespace = if namespace.is_empty() { NO_NAMESPACE } else { namespace }.into();
            *counts.entry(Total { rule: (*rule).into(), namespace, loses_data: *loses_data }).or_default() += 1;
        }
        let mut counts = Vec::from_iter(counts);
        counts.sort_by_key(|(total, count)| Reverse((total.loses_data, *count)));
        let mut others = BTreeMap::<_, u32>::new();
        for (total, count) in counts.split_off(counts.len().min(MAX_TOTALS)) {
            *others.entry(Total { namespace: OTHER_NAMESPACES.into(), ..total }).or_default() += count;
        }
        counts.extend(others);
        json!({"data": {"findings": json!(counts).to_string(), "finished": format!("{:.0}", Timestamp::now())}})
    }

    pub fn read(config_map: &Json<'_>) -> Self {
        let data = &config_map["data"];
        let seconds = |time: &Json<'_>| time.text().parse().ok().map(Timestamp::as_second);
        let (finished, created) = (seconds(&data["finished"]), seconds(&config_map["metadata"]["creationTimestamp"]));
        let patience = data["overdueAfter"].text().parse::<jiff::SignedDuration>().ok();
        Self {
            findings: serde_json::from_str(data["findings"].text()).unwrap_or_default(),
            finished: finished.unwrap_or_default(),
            due: finished.or(created).zip(patience).map_or(0, |(last, time)| last.saturating_add(time.as_secs())),
        }
    }
}
