//! How a request to the API server fails.

use std::time::Duration;

use crate::cluster::{WebhookFailure, login};

#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    #[error("the API server answered {code}: {message}")]
    Status { code: u16, message: String },
    #[error("cannot reach the API server: {0}")]
    Unreachable(String),
    #[error("the API server did not answer in {} s", .0.as_secs())]
    TimedOut(Duration),
    #[error("the API server's answer is not the JSON that was expected")]
    Garbled,
    /// The API server has answered, but its answer does not tell what we asked.
    #[error("{0}")]
    Unusable(String),
}

impl Error {
    pub fn code(&self) -> Option<u16> {
        if let Self::Status { code, .. } = self { Some(*code) } else { None }
    }

    /// Describes the error without the API server's message, which may quote an object.
    pub fn without_values(&self) -> String {
        match self {
            Self::Status { code: 403, .. } => "that is forbidden".into(),
            Self::Status { code, message } if message.contains("conversion webhook for") => {
                let how = WebhookFailure::of(message).map(|it| format!(", as {it}")).unwrap_or_default();
                format!("the API server answered {code}: the kind's conversion webhook has failed{how}")
            }
            Self::Status { code, .. } => format!("the API server answered {code}"),
            _ => self.to_string(),
        }
    }

    /// Whether somebody else wrote the object first.
    pub fn is_conflict(&self) -> bool {
        self.code() == Some(409)
    }
}

/// Turns a 403 (forbidden) into `None`. Any other failure stays an error, since it does not show what the answer would
/// have been.
pub fn unless_forbidden<T>(outcome: Result<T, Error>) -> Result<Option<T>, Error> {
    match outcome {
        Err(error) if error.code() == Some(403) => Ok(None),
        outcome => outcome.map(Some),
    }
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self::Status { code: status.code, message: status.message },
            kube::Error::SerdeError(_) => Self::Garbled,
            error => Self::Unreachable(login::describe(&error.into())),
        }
    }
}

impl From<kube::core::request::Error> for Error {
    fn from(error: kube::core::request::Error) -> Self {
        Self::Unreachable(error.to_string())
    }
}
