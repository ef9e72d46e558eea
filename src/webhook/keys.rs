//! Distinguishes the API server from any other pod that reaches our port, by a key in the registered path.
//!
//! When a call fails closed, the API server shows the writer the whole URL. So an entry that has the key always fails open,
//! and writes that must fail closed get a second entry, a *gate*. A gate's path has only a digest of the key, and its
//! caller gets only a yes or a no.
//!
//! After the key has changed, a path has the earlier keys too: `NEW.OLD`. So a replica that cannot read the
//! registration still finds its old key in the path. The other replicas have stopped serving the old key.

use std::sync::Arc;
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use aws_lc_rs::{constant_time, digest, rand};

use super::admission::Access;
use crate::text::is_dns_label;

const KEY_BYTES: usize = 16;
/// The API server allows 253 bytes in a segment of a path, and a key may have 63 bytes.
const MAX_KEYS_IN_PATH: usize = 3;
const GATE_PREFIX: &str = "gate-";
/// A path is still served this long after it has left the registration, for an API server that lags.
const RETIREMENT: Duration = Duration::from_secs(8);

/// The secret in the registered path. It has no `Debug`, so that it cannot reach a log.
#[derive(Clone, PartialEq)]
pub struct Key(String);

impl Key {
    pub fn generate() -> anyhow::Result<Self> {
        let mut bytes = [0; KEY_BYTES];
        rand::fill(&mut bytes).map_err(|_| anyhow::anyhow!("the system has no random numbers"))?;
        Ok(Self(hex(bytes)))
    }

    /// `None` if the text is too short to be a secret, or cannot stand in a webhook's path.
    pub fn parse(text: &str) -> Option<Self> {
        let is_fit = text.len() >= 2 * KEY_BYTES && is_dns_label(text) && !text.starts_with(GATE_PREFIX);
        is_fit.then(|| Self(text.into()))
    }

    /// The last segment of a path that gives this access.
    pub fn segment(&self, access: Access) -> String {
        match access {
            Access::Full => self.0.clone(),
            Access::Gate => {
                let digest = digest::digest(&digest::SHA256, self.0.as_bytes());
                format!("{GATE_PREFIX}{}", hex(digest.as_ref().first_chunk().copied().unwrap_or_default()))
            }
        }
    }
}

/// The last segment of a path with these keys, the newest first.
pub fn joined<'a>(keys: impl Iterator<Item = &'a Key>, access: Access) -> String {
    keys.take(MAX_KEYS_IN_PATH).map(|key| key.segment(access)).collect::<Vec<_>>().join(".")
}

/// The parts that [`joined`] has joined.
pub fn parts(segment: &str) -> impl Iterator<Item = &str> {
    segment.splitn(MAX_KEYS_IN_PATH, '.')
}

fn hex(bytes: [u8; KEY_BYTES]) -> String {
    format!("{:032x}", u128::from_be_bytes(bytes))
}

/// What may follow `/validate` and `/mutate` in a path. At first, nothing is served.
#[derive(Default)]
pub struct Routes(ArcSwap<Vec<Route>>);

#[derive(Clone)]
struct Route {
    /// Empty for the plain routes.
    segment: String,
    last_wanted: Instant,
}

impl Routes {
    /// Serves these segments from now on. Segments that were served earlier stay valid for a short time.
    pub fn serve(&self, segments: impl IntoIterator<Item = String>, now: Instant) {
        let mut routes = Vec::clone(&self.0.load());
        for segment in segments {
            routes.retain(|route| route.segment != segment);
            routes.push(Route { segment, last_wanted: now });
        }
        routes.retain(|route| now.saturating_duration_since(route.last_wanted) < RETIREMENT);
        self.0.store(Arc::new(routes));
    }

    /// The access that this last segment of a path gives. `None` for a caller without the key.
    pub fn access(&self, segment: &str) -> Option<Access> {
        let routes = self.0.load();
        let is_served = |part: &&str| {
            routes
                .iter()
                .any(|it| constant_time::verify_slices_are_equal(it.segment.as_bytes(), part.as_bytes()).is_ok())
        };
        let known = parts(segment).find(is_served)?;
        Some(if known.starts_with(GATE_PREFIX) { Access::Gate } else { Access::Full })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gates_path_gives_neither_the_key_nor_its_access() {
        let (key, routes) = (Key::generate().unwrap(), Routes::default());
        let [full, gate] = [Access::Full, Access::Gate].map(|access| key.segment(access));
        routes.serve([full.clone(), gate.clone()], Instant::now());
        let tried = [&full, &gate, &gate[GATE_PREFIX.len()..], &full[1..], ""];
        assert_eq!(tried.map(|it| routes.access(it)), [Some(Access::Full), Some(Access::Gate), None, None, None]);
        assert!(Key::parse(&full) == Some(key) && Key::parse(&gate).is_none() && Key::parse("short").is_none());
    }

    #[test]
    fn one_known_key_in_a_path_is_enough_and_gives_only_its_own_access() {
        let (keys, routes) = ([(); 2].map(|()| Key::generate().unwrap()), Routes::default());
        routes.serve([Access::Full, Access::Gate].map(|access| keys[1].segment(access)), Instant::now());
        for access in [Access::Full, Access::Gate] {
            assert_eq!(routes.access(&joined(keys.iter(), access)), Some(access));
        }
        let with_guess = format!("{}.{}", keys[0].segment(Access::Full), keys[1].segment(Access::Gate));
        assert_eq!(routes.access(&with_guess), Some(Access::Gate));
    }

    #[test]
    fn a_path_is_served_for_a_moment_after_it_has_left_the_registration() {
        let (routes, start) = (Routes::default(), Instant::now());
        routes.serve([String::new()], start);
        routes.serve(["new".into()], start + RETIREMENT / 2);
        assert_eq!(routes.access(""), Some(Access::Full));
        routes.serve(["new".into()], start + RETIREMENT);
        assert_eq!(["", "new"].map(|it| routes.access(it)), [None, Some(Access::Full)]);
    }
}
