//! Decides what to do about one webhook configuration. Nothing here does I/O.

use super::configuration::{Configuration, Webhook};
use super::key::KEY_ANNOTATION;

/// The emergency switch. While either configuration has this annotation, both stay empty.
pub const SWITCHED_OFF: &str = "prunesafe.dev/disabled";
/// Without this annotation, AKS would rewrite the namespace selector, and we would keep changing the selector back.
const AKS_HANDS_OFF: &str = "admissions.enforcer/disabled";

/// What a configuration should be.
pub struct Wanted<'a> {
    pub name: &'a str,
    pub webhooks: &'a [Webhook],
    pub key: &'a str,
    pub is_owned_by_chart: bool,
}

/// Our last write. The API server adds defaults, so what it stored cannot be compared with what we want.
pub struct LastWrite {
    pub sent: Vec<Webhook>,
    pub stored: Vec<Webhook>,
}

#[derive(Debug, PartialEq)]
pub enum Step {
    Keep,
    /// Write this, with the chart's ClusterRole as its owner if we have one.
    Write(Box<Configuration>),
    /// A server that runs outside the cluster must not take over the configuration of an installed chart.
    LeaveToChart,
}

pub fn is_switched_off(live: &[Option<Configuration>]) -> bool {
    live.iter().flatten().any(|configuration| configuration.annotation(SWITCHED_OFF) == "true")
}

/// Compares what is wanted with what the cluster has, and says what to do.
pub fn step(wanted: &Wanted<'_>, live: Option<&Configuration>, last_write: Option<&LastWrite>) -> Step {
    let annotations = [(AKS_HANDS_OFF, "true"), (KEY_ANNOTATION, wanted.key)];
    if let Some(live) = live {
        if live.is_owned_by_chart() && !wanted.is_owned_by_chart {
            return Step::LeaveToChart;
        }
        let has_webhooks = last_write.is_some_and(|last| last.sent == wanted.webhooks && last.stored == live.webhooks);
        let has_annotations = annotations.iter().all(|(name, value)| live.annotation(name) == *value);
        if has_webhooks && has_annotations && live.is_owned_by_chart() == wanted.is_owned_by_chart {
            return Step::Keep;
        }
    }
    let mut metadata = live.map(|live| live.metadata.clone()).unwrap_or_default();
    metadata.name = Some(wanted.name.to_owned());
    metadata.labels.get_or_insert_default().insert("app.kubernetes.io/managed-by".into(), "prunesafe".into());
    metadata.annotations.get_or_insert_default().extend(annotations.map(|(name, value)| (name.into(), value.into())));
    Step::Write(Box::new(Configuration { metadata, webhooks: wanted.webhooks.to_vec() }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn writes_only_when_the_wish_or_the_live_configuration_has_changed() {
        let webhooks = |name: &str| vec![Webhook { name: name.into(), ..Webhook::default() }];
        let (sent, other) = (webhooks("sent"), webhooks("other"));
        let wanted = |webhooks| Wanted { name: "prunesafe", webhooks, key: "k", is_owned_by_chart: false };
        let Step::Write(created) = step(&wanted(&sent), None, None) else { panic!("nothing is created") };
        let live = Configuration { webhooks: webhooks("with defaults"), ..*created };
        let last = LastWrite { sent: sent.clone(), stored: live.webhooks.clone() };
        let writes =
            |wish, live: &Configuration| matches!(step(&wanted(wish), Some(live), Some(&last)), Step::Write(_));

        assert!(!writes(&sent, &live));
        assert!(writes(&other, &live));
        assert!(writes(&sent, &Configuration { webhooks: other.clone(), ..live.clone() }));
        assert!(writes(&sent, &Configuration { webhooks: live.webhooks.clone(), ..Configuration::default() }));

        let mut charts = live;
        charts.metadata.owner_references = Some(Vec::new());
        assert_eq!(step(&wanted(&sent), Some(&charts), None), Step::LeaveToChart);
    }
}
