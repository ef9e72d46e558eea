//! A mutating or a validating webhook configuration, in one form for both.

use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhook, MutatingWebhookConfiguration, ValidatingWebhook, ValidatingWebhookConfiguration,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use crate::cluster::api::{Api, Body, Collection, Error, Object};
use crate::schema::intercept::FIELD_MANAGER;
use crate::webhook::admission::Phase;

/// A validating webhook is a mutating one without `reinvocationPolicy`.
pub type Webhook = MutatingWebhook;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Configuration {
    pub metadata: ObjectMeta,
    pub webhooks: Vec<Webhook>,
}

impl Configuration {
    pub fn object(phase: Phase, name: &str) -> Object<'_> {
        match phase {
            Phase::Mutate => Collection::of_type::<MutatingWebhookConfiguration>().named(name),
            Phase::Validate => Collection::of_type::<ValidatingWebhookConfiguration>().named(name),
        }
    }

    pub async fn read(api: &Api, phase: Phase, name: &str) -> Result<Option<Self>, Error> {
        let object = Self::object(phase, name);
        Ok(match phase {
            Phase::Mutate => api.get::<MutatingWebhookConfiguration>(&object).await?.map(Self::from),
            Phase::Validate => api.get::<ValidatingWebhookConfiguration>(&object).await?.map(Self::from),
        })
    }

    /// Creates it, or replaces it whole: an apply would leave in place what an editor has added.
    pub async fn write(self, api: &Api, phase: Phase, name: &str) -> Result<Self, Error> {
        async fn write_as<K: Body + Into<Configuration>>(
            api: &Api,
            object: &Object<'_>,
            exists: bool,
            value: K,
        ) -> Result<Configuration, Error> {
            let stored =
                if exists { api.put(object, &value).await } else { api.create(object, FIELD_MANAGER, &value).await };
            stored.map(Into::into)
        }
        let Self { metadata, webhooks } = self;
        let (object, exists) = (Self::object(phase, name), metadata.resource_version.is_some());
        match phase {
            Phase::Mutate => {
                write_as(api, &object, exists, MutatingWebhookConfiguration { metadata, webhooks: Some(webhooks) })
                    .await
            }
            Phase::Validate => {
                let webhooks = Some(webhooks.into_iter().map(as_validating).collect());
                write_as(api, &object, exists, ValidatingWebhookConfiguration { metadata, webhooks }).await
            }
        }
    }

    /// Empty if there is none.
    pub fn annotation(&self, key: &str) -> &str {
        self.metadata.annotations.as_ref().and_then(|annotations| annotations.get(key)).map_or("", String::as_str)
    }

    pub fn is_owned_by_chart(&self) -> bool {
        self.metadata.owner_references.is_some()
    }
}

impl From<MutatingWebhookConfiguration> for Configuration {
    fn from(typed: MutatingWebhookConfiguration) -> Self {
        Self { metadata: typed.metadata, webhooks: typed.webhooks.unwrap_or_default() }
    }
}

impl From<ValidatingWebhookConfiguration> for Configuration {
    fn from(typed: ValidatingWebhookConfiguration) -> Self {
        Self { metadata: typed.metadata, webhooks: typed.webhooks.into_iter().flatten().map(as_mutating).collect() }
    }
}

macro_rules! convert_webhook {
    ($from:ident as $type:ident { $($own_field:tt)* }) => {
        $type {
            admission_review_versions: $from.admission_review_versions,
            client_config: $from.client_config,
            failure_policy: $from.failure_policy,
            match_conditions: $from.match_conditions,
            match_policy: $from.match_policy,
            name: $from.name,
            namespace_selector: $from.namespace_selector,
            object_selector: $from.object_selector,
            rules: $from.rules,
            side_effects: $from.side_effects,
            timeout_seconds: $from.timeout_seconds,
            $($own_field)*
        }
    };
}

fn as_validating(webhook: MutatingWebhook) -> ValidatingWebhook {
    convert_webhook!(webhook as ValidatingWebhook {})
}

fn as_mutating(webhook: ValidatingWebhook) -> MutatingWebhook {
    convert_webhook!(webhook as MutatingWebhook { reinvocation_policy: None })
}
