//! Which custom resources we may read.
//!
//! A read that gets no answer does not show whether we have the right to read. But a write should be postponed only if
//! a later try could repair it. So we ask for the list of our rights in advance.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use arc_swap::ArcSwapOption;
use k8s_openapi::api::authorization::v1::{ResourceRule, SelfSubjectRulesReview, SelfSubjectRulesReviewSpec};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use super::retry::Failures;
use crate::cluster::api::{Api, CLUSTER_ROLES, Collection, Error};
use crate::engine::Unavailable;
use crate::schema::builtin;
use crate::webhook::state::State;

const INTERVAL: Duration = Duration::from_secs(30);
const SHORTEST_INTERVAL: Duration = Duration::from_millis(250);
const RULES_REVIEWS: Collection<'_> = Collection::new("authorization.k8s.io", "v1", "selfsubjectrulesreviews");

#[derive(Default)]
pub struct Rights {
    /// The [role](super::read_role) that lets us read every custom resource. We maintain this role whenever we have the
    /// right to write it.
    read_role: Option<String>,
    /// `None` until the API server has answered.
    listed: ArcSwapOption<Vec<ResourceRule>>,
    /// The resources whose last answered read was allowed. Not every authorizer can list its rules.
    proven: Mutex<HashSet<String>>,
    outdated: Notify,
}

impl Rights {
    /// Asks once now, and from then on in the background.
    pub async fn learn(api: &Api, state: &Arc<State>, read_role: Option<String>) -> Arc<Self> {
        let rights = Arc::new(Self { read_role, ..Self::default() });
        let mut failures = Failures::new("rights", state);
        failures.note(rights.refresh(api).await);
        let (api, refreshed) = (api.clone(), rights.clone());
        state.tasks.spawn("rights", async move {
            loop {
                sleep(SHORTEST_INTERVAL).await;
                _ = timeout(failures.pause_or(INTERVAL), refreshed.outdated.notified()).await;
                failures.note(refreshed.refresh(&api).await);
            }
        });
        rights
    }

    /// Why a read was forbidden. If we grant ourselves the right, the failure is temporary: the right has not taken
    /// effect yet.
    pub fn why_forbidden(&self, collection: Collection<'_>) -> Unavailable {
        // The right is listed, but the read was forbidden. An upgrade that empties `rbac.readGroups` removes this
        // right, and grants the right to write the read role instead.
        let has_just_gone = self.read_role.is_some() && self.is_listed("get", collection, "");
        if has_just_gone {
            self.outdated.notify_one();
        }
        if has_just_gone || self.grants_itself(collection) {
            Unavailable::Passing(format!("prunesafe's right to read {collection} has not taken effect yet"))
        } else {
            Unavailable::Lasting(format!("prunesafe may not read {collection} (see rbac.readGroups in its chart)"))
        }
    }

    pub fn may_write_read_role(&self) -> bool {
        self.read_role.as_ref().is_some_and(|name| self.is_listed("escalate", CLUSTER_ROLES, name))
    }

    fn grants_itself(&self, collection: Collection<'_>) -> bool {
        let is_unknown = self.read_role.is_some() && self.listed.load().is_none();
        builtin::is_custom_group(collection.group) && (is_unknown || self.may_write_read_role())
    }

    pub fn may_get(&self, collection: Collection<'_>) -> bool {
        self.grants_itself(collection)
            || self.is_listed("get", collection, "")
            || self.proven.lock().unwrap_or_else(PoisonError::into_inner).contains(&collection.to_string())
    }

    /// Whether a listed rule allows `verb` on the object with this name. An empty name means all objects.
    fn is_listed(&self, verb: &str, collection: Collection<'_>, name: &str) -> bool {
        let covers = |patterns: &[String], word: &str| patterns.iter().any(|it| it == "*" || it == word);
        let allows = |rule: &ResourceRule| {
            let names = rule.resource_names.as_deref().unwrap_or_default();
            covers(&rule.verbs, verb)
                && covers(rule.api_groups.as_deref().unwrap_or_default(), collection.group)
                && covers(rule.resources.as_deref().unwrap_or_default(), collection.plural)
                && (names.is_empty() || names.iter().any(|it| it == name))
        };
        self.listed.load().as_ref().is_some_and(|rules| rules.iter().any(allows))
    }

    /// Learns from a read that the API server has answered.
    pub fn note(&self, collection: Collection<'_>, was_allowed: bool) {
        let mut proven = self.proven.lock().unwrap_or_else(PoisonError::into_inner);
        if was_allowed {
            proven.insert(collection.to_string());
        } else {
            proven.remove(&collection.to_string());
        }
    }

    async fn refresh(&self, api: &Api) -> Result<(), Error> {
        // Any namespace works here, since cluster-wide rights are listed in every namespace.
        let spec = SelfSubjectRulesReviewSpec { namespace: Some("default".into()) };
        let review = api.post(RULES_REVIEWS, &SelfSubjectRulesReview { spec, ..Default::default() }).await?;
        self.listed.store(Some(Arc::new(review.status.map(|status| status.resource_rules).unwrap_or_default())));
        Ok(())
    }
}
