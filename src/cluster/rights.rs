//! Which custom resources we may read.
//!
//! A read that gets no answer does not tell. Yet a write is to be postponed only if a later try
//! could repair it, so the rights are learnt ahead of time.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use arc_swap::ArcSwap;
use k8s_openapi::api::authorization::v1::{ResourceRule, SelfSubjectRulesReview, SelfSubjectRulesReviewSpec};

use super::api::{Api, Collection, Error};
use super::retry::Failures;
use crate::rules::Unavailable;
use crate::schema::builtin;
use crate::state::State;

const INTERVAL: Duration = Duration::from_secs(30);
const RULES_REVIEWS: Collection<'_> = Collection::new("authorization.k8s.io", "v1", "selfsubjectrulesreviews");

#[derive(Default)]
pub struct Rights {
    /// We keep a [role](super::read_role) that reads every custom resource.
    has_read_role: bool,
    listed: ArcSwap<Vec<ResourceRule>>,
    /// The resources whose last answered read was allowed. Not every authorizer can list its rules.
    proven: Mutex<HashSet<String>>,
}

impl Rights {
    /// Asks once now, and from then on in the background.
    pub async fn learn(api: &Api, state: &Arc<State>, has_read_role: bool) -> Arc<Self> {
        let rights = Arc::new(Self { has_read_role, ..Self::default() });
        let mut failures = Failures::new("rights", state);
        failures.note(rights.refresh(api).await);
        let (api, refreshed) = (api.clone(), rights.clone());
        state.tasks.spawn("rights", async move {
            loop {
                tokio::time::sleep(failures.pause_or(INTERVAL)).await;
                failures.note(refreshed.refresh(&api).await);
            }
        });
        rights
    }

    /// Why a read was forbidden. A right that we grant ourselves is only on its way.
    pub fn why_forbidden(&self, collection: Collection<'_>) -> Unavailable {
        if self.grants_itself(collection) {
            Unavailable::Passing(format!("prunesafe's right to read {collection} has not taken effect yet"))
        } else {
            Unavailable::Lasting(format!("prunesafe may not read {collection} (see rbac.readGroups in its chart)"))
        }
    }

    fn grants_itself(&self, collection: Collection<'_>) -> bool {
        self.has_read_role && builtin::is_custom_group(collection.group)
    }

    pub fn may_get(&self, collection: Collection<'_>) -> bool {
        let covers = |patterns: &[String], name: &str| patterns.iter().any(|it| it == "*" || it == name);
        let allows = |rule: &ResourceRule| {
            covers(&rule.verbs, "get")
                && covers(rule.api_groups.as_deref().unwrap_or_default(), collection.group)
                && covers(rule.resources.as_deref().unwrap_or_default(), collection.plural)
                && rule.resource_names.as_deref().unwrap_or_default().is_empty()
        };
        self.grants_itself(collection)
            || self.listed.load().iter().any(allows)
            || self.proven.lock().unwrap_or_else(PoisonError::into_inner).contains(&collection.to_string())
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
        // Rights in the whole cluster show in every namespace.
        let spec = SelfSubjectRulesReviewSpec { namespace: Some("default".into()) };
        let review = api.post(RULES_REVIEWS, &SelfSubjectRulesReview { spec, ..Default::default() }).await?;
        self.listed.store(Arc::new(review.status.map(|status| status.resource_rules).unwrap_or_default()));
        Ok(())
    }
}
