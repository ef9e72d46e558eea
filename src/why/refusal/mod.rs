//! Explains the error message of a refused write. The message comes from a dry run or from a deployer's status.

mod field_errors;
mod immutable;
mod invalid;
mod leftover;
mod outside;
mod stale_schema;
#[cfg(test)]
mod tests;

use super::words::{find, repeated};
use crate::cluster::api::Error;
use crate::compare::Drift;
use crate::engine::{Cause, Diagnosis, Origin, Problem, Remedy, Subject};
use crate::json::{Json, Path};
use crate::object::ObjectRef;

/// A refused write.
pub struct Refusal<'a> {
    subject: &'a Subject<'a>,
    /// `None` if the object has not been read.
    drift: Option<&'a Drift<'a>>,
    words: &'a str,
}

/// Explains a refusal's message. Returns at least one problem.
pub fn explain(subject: &Subject<'_>, drift: Option<&Drift<'_>>, words: &str) -> Vec<Diagnosis> {
    // kubectl may print its whole patch before the reason.
    let reason =
        find(r#"(?s)^error when applying patch:.*?\nfor: "[^"]*": (.*)"#, words).map_or(words, |[reason]| reason);
    let refusal = Refusal { subject, drift, words: reason };
    if let Some(problem) = outside::explain(&refusal) {
        return vec![problem];
    }
    let mut problems = invalid::explain(&refusal);
    if problems.is_empty() {
        let remedy = Remedy::new("Fix the cause of that error.");
        problems.push(refusal.problem(
            Cause::Failed,
            format!("it could not be applied{}", refusal.saying(reason)),
            remedy,
        ));
    }
    problems
}

/// The problem if the message contains prunesafe's own refusal, or says that a webhook is down. It may contain other
/// text too.
pub fn of_webhook(subject: &Subject<'_>, words: &str) -> Option<Diagnosis> {
    let refusal = Refusal { subject, drift: None, words };
    outside::own_denial(&refusal).or_else(|| outside::webhook_down(&refusal))
}

/// Why an object cannot be read, such as that its conversion webhook is down.
pub fn of_read(id: ObjectRef<'_>, error: &Error) -> String {
    format!("cannot read {} \"{}\": {}", id.gvk.kind, id.name, reason_of_failure(id, error))
}

/// Whether the message is about the write itself, and not only about a failure of the API server.
pub fn is_known(subject: &Subject<'_>, words: &str) -> bool {
    stale_schema::may_be_meant(words)
        || explain(subject, None, words).iter().any(|diagnosis| diagnosis.cause != Some(Cause::Failed))
}

fn reason_of_failure(id: ObjectRef<'_>, error: &Error) -> String {
    let Error::Status { code: 500.., message } = error else { return error.without_values() };
    let subject = Subject::identified(&Json::Null, id.gvk, id.namespace, id.name, Origin::Stored);
    let refusal = Refusal { subject: &subject, drift: None, words: message };
    match outside::explain(&refusal) {
        Some(problem) => format!("{} {}", problem.message, problem.hint),
        None => format!("{}{}", error.without_values(), refusal.saying(message)),
    }
}

impl Refusal<'_> {
    fn problem(&self, cause: Cause, message: String, remedy: Remedy) -> Diagnosis {
        self.problem_at(&Path::default(), cause, message, remedy)
    }

    fn problem_at(&self, path: &Path<'_>, cause: Cause, message: String, mut remedy: Remedy) -> Diagnosis {
        if remedy.has_command() && cause != Cause::StuckDeleting {
            remedy = remedy.then_applying_again(self.subject);
        }
        Problem::with_remedy(path, message, remedy).caused_by(cause)
    }

    /// The end of a sentence that quotes `text`. If the object is a Secret, nothing is quoted.
    fn saying(&self, text: &str) -> String {
        if text.is_empty() || self.is_of_secret() { ".".into() } else { format!(": {}", repeated(text)) }
    }

    fn is_of_secret(&self) -> bool {
        self.subject.gvk.is("", "Secret")
    }
}
