//! The Prometheus metrics. All label values except a scan's namespaces are constants, so the number of series is bounded.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::{Metric, Registry};

use crate::rules::RULES;

pub type Counters<const N: usize> = Family<Labels<N>, Counter>;
type Durations = Family<Labels<1>, Histogram, fn() -> Histogram>;

const DURATION_BUCKETS: [f64; 11] = [0.0001, 0.00025, 0.001, 0.0025, 0.01, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0];

/// The names and the values of a series' labels.
type Labels<const N: usize> = [(&'static str, &'static str); N];

pub struct Metrics {
    pub requests: Counters<2>,
    pub duration: Durations,
    pub lookups: Counters<2>,
    pub lookup_duration: Durations,
    pub refused: Counters<1>,
    pub findings: Counters<2>,
    pub repeated_findings: Counters<1>,
    pub losses: Counters<1>,
    pub scan_findings: Family<[(&'static str, String); 3], Gauge>,
    pub scan_finished: Gauge,
    pub scan_due: Gauge,
    pub schemas_loaded: Gauge,
    pub schemas_stale: Gauge,
    pub certificate_expiry: Gauge,
    pub switched_off: Gauge,
    pub reload_failures: Counters<1>,
    pub cluster_errors: Counters<1>,
    pub audit_written: Counter,
    pub audit_lost: Counter,
    registry: Registry,
}

impl Default for Metrics {
    fn default() -> Self {
        fn register<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
            let metric = M::default();
            registry.register(name, help, metric.clone());
            metric
        }
        fn register_durations(registry: &mut Registry, name: &str, help: &str) -> Durations {
            let durations = Durations::new_with_constructor(|| Histogram::new(DURATION_BUCKETS));
            registry.register(name, help, durations.clone());
            durations
        }
        let mut registry = Registry::with_prefix("prunesafe");
        let r = &mut registry;
        let metrics = Self {
            requests: register(r, "requests", "Admission requests answered"),
            duration: register_durations(r, "request_duration_seconds", "Time from a request's headers to its answer"),
            lookups: register(r, "lookups", "Reads from the API server, made to answer admission requests"),
            lookup_duration: register_durations(
                r,
                "lookup_duration_seconds",
                "Time that a request waited for a read from the API server",
            ),
            refused: register(r, "refused", "Requests and connections turned away without a check"),
            findings: register(r, "findings", "Findings reported"),
            repeated_findings: register(
                r,
                "repeated_findings",
                "Findings that the same writer has recently caused on the same object",
            ),
            losses: register(r, "losses", "Values that admitted writes have lost"),
            scan_findings: register(r, "scan_findings", "Findings of the last scheduled scan"),
            scan_finished: register(
                r,
                "scan_finished_timestamp_seconds",
                "When the last complete scheduled scan ended",
            ),
            scan_due: register(r, "scan_due_timestamp_seconds", "When the next scheduled scan is overdue"),
            schemas_loaded: register(r, "schemas_loaded", "CRDs in memory"),
            schemas_stale: register(r, "schemas_stale", "1 while the watch on CRDs is broken"),
            certificate_expiry: register(r, "certificate_expiry_timestamp_seconds", "When the certificate expires"),
            switched_off: register(r, "switched_off", "1 while the emergency switch is on"),
            reload_failures: register(r, "reload_failures", "Changed files that could not be used"),
            cluster_errors: register(r, "cluster_errors", "Failed attempts of work that needs the API server"),
            audit_written: register(r, "audit_records_written", "Audit records written"),
            audit_lost: register(r, "audit_records_lost", "Audit records that could not be written"),
            registry,
        };
        // Create these series at 0. A series that starts at 1 shows no increase, so its alert would miss the first
        // failure.
        for rule in RULES {
            drop(metrics.losses.get_or_create(&[("rule", rule.id)]));
        }
        for file in ["config", "certificate"] {
            drop(metrics.reload_failures.get_or_create(&[("file", file)]));
        }
        for topic in ["crd", "openapi", "object", "list", "namespace", "service-account", "lease"] {
            drop(metrics.lookup_duration.get_or_create(&[("topic", topic)]));
            for outcome in ["failed", "timed-out"] {
                drop(metrics.lookups.get_or_create(&[("topic", topic), ("outcome", outcome)]));
            }
        }
        metrics
    }
}

impl Metrics {
    /// All metrics, in the Prometheus text format.
    pub fn render(&self) -> Result<String, std::fmt::Error> {
        let mut text = String::new();
        prometheus_client::encoding::prometheus_text::encode(&mut text, &self.registry)?;
        Ok(text)
    }
}
