//! Distinguishes a credential from a name, a reference, a setting or a placeholder.

use crate::json::Json;
use crate::schema::hint::words;

/// The endings of keys that hold a credential. Keys are compared in lower case and without separators.
const CREDENTIAL_KEYS: &str = "password passwd passphrase pwd clientsecret appsecret apisecret sharedsecret consumersecret \
    secretaccesskey apikey accountkey";
/// Keys that may hold a credential, but just as often hold the name of a Secret, of a Secret's key, or of a setting.
const AMBIGUOUS_KEYS: &str = "secret secretkey token privatekey accesskey credential credentials";
/// A key that starts with one of these verbs is a setting, such as `generatePassword`.
const SETTING_VERBS: &str = "allow disable enable existing force generate has is max min require reset rotate use";
const NO_CREDENTIAL: &str = "auto changeit changeme disabled enabled false generated none null optional placeholder redacted replaceme \
    required tbd todo true unset";
/// Variables, template actions, and references to a vault, a file or an endpoint.
const REFERENCE_STARTS: &str = "${ $( {{ (( #{ ENC[ arn: vault: ref+ op:// http:// https:// file: @Microsoft.KeyVault";

/// Whether the value at this key looks like a credential.
pub fn is_credential(key: &str, value: &Json<'_>) -> bool {
    let text = value.text().trim();
    if text.contains("PRIVATE KEY-----") && text.len() > 100
        || url_password(text).is_some_and(|password| !is_placeholder(password))
    {
        return true;
    }
    let words = words(key);
    if words.first().is_some_and(|word| SETTING_VERBS.split(' ').any(|verb| verb == word)) {
        return false;
    }
    let key = words.concat();
    let ends_in = |endings: &str| endings.split(' ').any(|ending| key.ends_with(ending));
    match value {
        Json::Number(number) => ends_in(CREDENTIAL_KEYS) && number.as_u64().is_some_and(|pin| pin >= 1000),
        Json::String(_) if is_placeholder(text) => false,
        Json::String(_) => ends_in(CREDENTIAL_KEYS) || ends_in(AMBIGUOUS_KEYS) && looks_generated(text),
        _ => false,
    }
}

fn url_password(text: &str) -> Option<&str> {
    let authority = text.split_once("://")?.1.split(['/', '?', ' ']).next()?;
    Some(authority.rsplit_once('@')?.0.split_once(':')?.1)
}

fn is_placeholder(text: &str) -> bool {
    let letters = words(text).concat();
    let is_wrapped = |(open, close): (&str, &str)| text.starts_with(open) && text.ends_with(close);
    let is_variable = |name: &str| name.bytes().all(|byte| matches!(byte, b'A'..=b'Z' | b'_'));
    REFERENCE_STARTS.split(' ').any(|start| text.starts_with(start))
        || [("<", ">"), ("%", "%"), ("__", "__"), ("[", "]")].into_iter().any(is_wrapped)
        || text.strip_prefix('$').is_some_and(is_variable)
        || is_variable(text) && text.contains('_')
        || text.chars().all(|c| matches!(c, '*' | 'x' | 'X' | '.' | '-'))
        || NO_CREDENTIAL.split(' ').any(|word| word == letters)
        || words(text).first().is_some_and(|word| word == "your")
}

/// Whether the text looks like a generated credential. Names are words, perhaps with a number. Credentials have
/// long runs that mix letters and digits.
fn looks_generated(text: &str) -> bool {
    let has_mixed_run = text.split(['-', '_', '.', '/', ':']).any(mixes_letters_and_digits);
    let has_symbols = text.len() >= 8 && text.contains(['!', '#', '$', '%', '&', '^']);
    !text.contains(' ') && (has_mixed_run || has_symbols)
}

fn mixes_letters_and_digits(run: &str) -> bool {
    let neighbours = run.bytes().zip(run.bytes().skip(1));
    let switches = neighbours.filter(|(left, right)| left.is_ascii_digit() != right.is_ascii_digit()).count();
    run.len() >= 12 && switches >= 3
}
