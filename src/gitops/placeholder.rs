//! Text in a given manifest that stands for something else: an encrypted value, a tool's mask, or a `${VAR}`.
//!
//! The deployer replaces such text, so it does not count as a difference. Applying it unchanged would overwrite the
//! real value.

use super::substitution::literal_parts;
use crate::json::Json;
use crate::object::quantity::is_quantity;
use crate::text::is_encrypted;

/// Whether the text hides the real value. SOPS may have encrypted the value, or `flux build` or `argocd app manifests`
/// may have masked it. Or the text is a reference that argocd-vault-plugin resolves.
fn is_hidden(text: &str) -> bool {
    is_encrypted(text)
        || ["**SOPS**", "ENC[AES256_GCM,", "<path:"].iter().any(|mark| text.contains(mark))
        || text.len() >= 8 && text.bytes().all(|byte| byte == b'+')
}

/// Whether the text is, or has, a placeholder.
pub fn stands_in(text: &str) -> bool {
    is_hidden(text) || text.contains("${")
}

/// Whether the text consists only of variables. Flux replaces an unset variable with an empty text, which YAML reads as
/// null.
pub fn may_be_nothing(text: &str) -> bool {
    !text.is_empty() && literal_parts(text).iter().all(String::is_empty)
}

/// Whether the declared value is a placeholder that may have been replaced by the live value.
pub fn stands_for(declared: &Json<'_>, live: &Json<'_>) -> bool {
    match (declared.text(), live) {
        (_, Json::Null) => false,
        (text, _) if is_hidden(text) => true,
        (text, Json::String(stored)) => text.contains("${") && may_become(text, stored),
        (text, _) => text.contains("${") && may_become(text, &live.to_string()),
    }
}

/// Whether substituting the text's variables may give the stored text.
fn may_become(text: &str, stored: &str) -> bool {
    // Nothing has substituted the variables, as in a shell script.
    if !text.contains("$${") && text.matches("${").count() == stored.matches("${").count() {
        return text == stored;
    }
    let parts = literal_parts(text);
    let [first, middle @ .., last] = &parts[..] else { return text == stored };
    let between = stored.strip_prefix(first.as_str()).and_then(|rest| rest.strip_suffix(last.as_str()));
    let has_parts =
        between.and_then(|rest| middle.iter().try_fold(rest, |rest, part| Some(rest.split_once(part.as_str())?.1)));
    // `${MEMORY}Mi` may be stored as `1Gi`.
    has_parts.is_some() || is_quantity(&parts.join("1")) && is_quantity(stored)
}
