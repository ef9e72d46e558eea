//! One call of the webhook: its route, its caller, and how long it may take.

use std::time::Instant;

use tokio_util::sync::CancellationToken;

use crate::config::Config;

/// Which of the two webhooks the API server has called.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Phase {
    /// Reports what it repairs. It denies only what `/validate` would be too late for.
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
    /// It is the API server, or this server acts for anybody.
    Full,
    /// It may be anybody who has once been shown a gate's URL.
    Gate,
}

pub struct Call {
    pub phase: Phase,
    pub access: Access,
    pub arrived: Instant,
    /// Says that nobody waits for the answer any more. Only a call that may take long has one.
    pub abandoned: Option<CancellationToken>,
}

impl Call {
    pub fn arriving(phase: Phase, access: Access) -> Self {
        Self { phase, access, arrived: Instant::now(), abandoned: None }
    }

    /// When the answer must be on its way.
    pub fn deadline(&self, config: &Config) -> Instant {
        self.arrived + config.registration.patience() + config.registration.patience_for_advice()
    }

    pub fn is_abandoned(&self) -> bool {
        self.abandoned.as_ref().is_some_and(CancellationToken::is_cancelled)
    }

    /// Whether further work would be in vain.
    pub fn is_over(&self, config: &Config) -> bool {
        self.is_abandoned() || Instant::now() >= self.deadline(config)
    }
}
