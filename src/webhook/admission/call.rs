//! One call of the webhook: its route, its caller, and how long it may take.

use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;

use crate::config::Config;

/// Which of the two webhooks the API server has called.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Phase {
    /// Reports what it repairs. It denies a write only if a denial in `/validate` would come too late.
    Mutate,
    /// Reports everything else.
    Validate,
}

impl Phase {
    /// The phase's name in metrics, which is also its route.
    pub fn name(self) -> &'static str {
        match self {
            Self::Mutate => "mutate",
            Self::Validate => "validate",
        }
    }
}

/// What the path of a call proves of its caller.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// The caller is the API server, or this server needs no key from its callers.
    Full,
    /// The caller may be anybody who has seen a gate's URL.
    Gate,
}

pub struct Call {
    pub phase: Phase,
    pub access: Access,
    pub arrived: Instant,
    /// How long the caller will wait for the answer, as given in the request.
    pub timeout: Option<Duration>,
    /// Cancelled when nobody waits for the answer any more. Only a call that may take long has this token.
    pub abandoned: Option<CancellationToken>,
}

impl Call {
    pub fn arriving(phase: Phase, access: Access) -> Self {
        Self { phase, access, arrived: Instant::now(), timeout: None, abandoned: None }
    }

    /// Reads the timeout that the API server gives in the URL's query, in whole seconds. A webhook's timeout is at most
    /// 30 seconds.
    pub fn with_query(self, query: Option<&str>) -> Self {
        let seconds = query.and_then(|query| query.strip_prefix("timeout=")?.strip_suffix('s')?.parse::<u8>().ok());
        Self { timeout: seconds.map(|seconds| Duration::from_secs(seconds.min(30).into())), ..self }
    }

    fn timeout(&self, config: &Config) -> Duration {
        self.timeout.unwrap_or_else(|| Duration::from_secs(config.registration.timeouts().validate_alone.into()))
    }

    /// How long the call may wait for the look-ups that its verdict depends on.
    pub fn patience(&self, config: &Config) -> Duration {
        self.timeout(config) * 3 / 5
    }

    /// The additional time that the call may wait for look-ups that only a warning or a hint needs. The rest of the
    /// timeout is left for sending the request and the response.
    pub fn patience_for_advice(&self, config: &Config) -> Duration {
        self.timeout(config) / 5
    }

    /// The time by which the answer must be sent.
    pub fn deadline(&self, config: &Config) -> Instant {
        self.arrived + self.patience(config) + self.patience_for_advice(config)
    }

    pub fn is_abandoned(&self) -> bool {
        self.abandoned.as_ref().is_some_and(CancellationToken::is_cancelled)
    }

    /// Whether further work is useless, because the caller has left or the deadline has passed.
    pub fn is_over(&self, config: &Config) -> bool {
        self.is_abandoned() || Instant::now() >= self.deadline(config)
    }
}
