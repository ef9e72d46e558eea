//! Why the API server could not call a webhook. The reason is recognised in the error message, which is never quoted.

#[derive(Debug, Clone, Copy, thiserror::Error)]
pub enum WebhookFailure {
    #[error("its certificate is not trusted")]
    Untrusted,
    #[error("its Service does not exist")]
    NoService,
    #[error("nothing listens there")]
    NotListening,
    #[error("it does not answer in time")]
    Silent,
}

impl WebhookFailure {
    /// `None` if the message comes from the webhook itself.
    pub fn of(words: &str) -> Option<Self> {
        let has_any = |parts: &[&str]| parts.iter().any(|part| words.contains(part));
        if has_any(&["x509", "tls:"]) {
            Some(Self::Untrusted)
        } else if words.split_once("service \"").is_some_and(|(_, rest)| rest.contains("\" not found")) {
            Some(Self::NoService)
        } else if has_any(&["no endpoints", "connection refused"]) {
            Some(Self::NotListening)
        } else {
            has_any(&["timeout", "Timeout", "deadline exceeded"]).then_some(Self::Silent)
        }
    }
}
