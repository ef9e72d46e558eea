//! A mutating or a validating webhook configuration, in one form for both.

use k8s_openapi::api::admissionregistration::v1::MutatingWebhook;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Deserialize;
use serde_json::json;

use crate::cluster::api::{Api, Collection, Object};
use crate::schema::intercept::FIELD_MANAGER;
use crate::webhook::admission::Phase;

const GROUP: &str = "admissionregistration.k8s.io";

/// A validating webhook is a mutating one without `reinvocationPolicy`.
pub type Webhook = MutatingWebhook;

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Configuration {
    pub metadata: ObjectMeta,
    pub webhooks: Vec<Webhook>,
}

/// The kind and its plural.
fn names(phase: Phase) -> (&'static str, &'static str) {
    match phase {
        Phase::Mutate => ("MutatingWebhookConfiguration", "mutatingwebhookconfigurations"),
        Phase::Validate => ("ValidatingWebhookConfiguration", "validatingwebhookconfigurations"),
    }
}

impl Configuration {
    pub fn object(phase: Phase, name: &str) -> Object<'_> {
        Collection::new(GROUP, "v1", names(phase).1).named(name)
    }

    /// Creates the configuration, or replaces it as a whole. A server-side apply would keep whatever somebody else has
    /// added.
    pub async fn write(self, api: &Api, phase: Phase, name: &str, replica: Option<&str>) -> anyhow::Result<Self> {
        let (object, Self { metadata, webhooks }) = (Self::object(phase, name), self);
        let body = json!({"apiVersion": format!("{GROUP}/v1"), "kind": names(phase).0, "metadata": metadata, "webhooks": webhooks});
        let stored = match metadata.resource_version {
            Some(_) => api.put(&object, &body).await,
            // Each replica uses its own field manager. With a shared manager, replicas that start together would
            // overwrite each other's keys.
            None => api.create(&object, replica.unwrap_or(FIELD_MANAGER), &body).await,
        };
        Ok(serde_json::from_value(stored?)?)
    }

    /// Empty if there is none.
    pub fn annotation(&self, key: &str) -> &str {
        self.metadata.annotations.as_ref().and_then(|annotations| annotations.get(key)).map_or("", String::as_str)
    }

    pub fn is_owned_by_chart(&self) -> bool {
        self.metadata.owner_references.is_some()
    }
}
