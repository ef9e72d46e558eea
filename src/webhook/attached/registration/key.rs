//! The [key](crate::webhook::keys) that the replicas share. It is stored in an annotation of the webhook
//! configurations. Whoever can read that annotation can see the key in the paths anyway. A new key is announced in the
//! annotation first, and goes into the paths only once every replica has had time to read it.

use std::time::Instant;

use super::SETTLING;
use super::configuration::{Configuration, Webhook};
use crate::webhook::admission::Access;
use crate::webhook::keys::{self, Key, Routes};

pub const KEY_ANNOTATION: &str = "prunesafe.dev/key";

pub struct SharedKey {
    /// The key in use. It is kept even if both webhook configurations are deleted.
    pub current: Key,
    /// The keys that were last seen in a registered path, the newest first. They are kept while the emergency switch
    /// empties the configurations.
    registered: Vec<Key>,
    /// When this replica first saw `current` in the annotation.
    announced_since: Option<Instant>,
}

impl SharedKey {
    pub fn generate() -> anyhow::Result<Self> {
        Ok(Self { current: Key::generate()?, registered: Vec::new(), announced_since: None })
    }

    /// Adopts the key from the annotation. Serves the paths with that key, and all paths that are registered.
    pub fn follow(&mut self, live: &[Option<Configuration>], routes: &Routes, now: Instant) {
        match live.iter().flatten().find_map(|configuration| Key::parse(configuration.annotation(KEY_ANNOTATION))) {
            None => self.announced_since = None,
            Some(key) if key == self.current => _ = self.announced_since.get_or_insert(now),
            Some(key) => (self.current, self.announced_since) = (key, Some(now)),
        }
        let mut in_paths = whole_segments(live).map(|segment| keys::parts(segment).filter_map(Key::parse).collect());
        if let Some(registered) = in_paths.find(|found: &Vec<Key>| !found.is_empty()) {
            self.registered = registered;
        }
        routes.serve(registered_segments(live).map(String::from).chain(self.segments()), now);
    }

    /// The last segment of the path to register for this access.
    pub fn path_segment(&self, access: Access) -> String {
        let earlier = self.registered.iter().filter(|key| **key != self.current);
        keys::joined(std::iter::once(&self.current).chain(earlier), access)
    }

    /// Whether the key can go into the paths without any replica refusing the API server's calls.
    pub fn may_be_registered(&self, live: &[Option<Configuration>], now: Instant) -> bool {
        let ours = self.segments();
        registered_segments(live).all(|segment| ours.iter().any(|it| it == segment))
            || self.announced_since.is_some_and(|since| now.saturating_duration_since(since) >= SETTLING)
    }

    fn segments(&self) -> [String; 2] {
        [Access::Full, Access::Gate].map(|access| self.current.segment(access))
    }
}

/// The newest key, or its digest, in each registered path.
fn registered_segments(live: &[Option<Configuration>]) -> impl Iterator<Item = &str> {
    whole_segments(live).filter_map(|segment| keys::parts(segment).next())
}

/// What follows the route in each registered path.
fn whole_segments(live: &[Option<Configuration>]) -> impl Iterator<Item = &str> {
    live.iter().flatten().flat_map(|configuration| &configuration.webhooks).filter_map(segment_of)
}

fn segment_of(webhook: &Webhook) -> Option<&str> {
    let address = &webhook.client_config;
    let path = address.url.as_ref().or_else(|| address.service.as_ref()?.path.as_ref())?;
    path.rsplit('/').next().filter(|last| !last.is_empty())
}
