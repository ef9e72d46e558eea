//! The string formats of CRDs. Where the API server is more lenient than JSON Schema, so are we.

use super::instance::Tree;
use super::names::{Check, ip_address, is_cidr};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jsonschema::ValidationOptions;

/// Base64 as Go decodes it for a built-in kind's bytes. The text may have line breaks, and may be empty.
pub(super) const GO_BYTES: &str = "base64";

/// Formats that the API server knows and we do not check.
const UNCHECKED: &str = "bsonobjectid creditcard hexcolor isbn isbn10 isbn13 k8slongname k8sshortname mac password rgbcolor ssn uuid3 uuid4 uuid5";

const FORMATS: [(&str, Check); 12] = [
    (GO_BYTES, |text| is_base64(&text.replace(['\r', '\n'], ""))),
    ("byte", |text| !text.is_empty() && is_base64(text)),
    ("cidr", is_cidr),
    ("date", is_date),
    ("date-time", is_date_time),
    ("duration", is_duration),
    ("email", |text| text.split_once('@').is_some_and(|(user, host)| !user.is_empty() && !host.is_empty())),
    ("hostname", is_hostname),
    ("ipv4", |text| text.contains('.') && ip_address(text).is_some()),
    ("ipv6", |text| text.contains(':') && ip_address(text).is_some()),
    ("uri", is_uri),
    ("uuid", is_uuid),
];

/// Our name for a CRD's format, if the API server knows the format. The API server ignores dashes in a format's name.
pub(super) fn name(format: &str) -> Option<&'static str> {
    let mut names = FORMATS.into_iter().map(|(name, _)| name).filter(|name| *name != GO_BYTES);
    let format = format.replace('-', "");
    let unchecked = UNCHECKED.split(' ').any(|name| name == format).then_some("unchecked");
    names.find(|name| name.replace('-', "") == format).or(unchecked)
}

pub(super) fn register<R>(options: ValidationOptions<'_, R, Tree>) -> ValidationOptions<'_, R, Tree> {
    FORMATS
        .into_iter()
        .chain(super::names::FORMATS)
        .fold(options, |options, (name, check)| options.with_format(name, check))
}

fn is_base64(text: &str) -> bool {
    // Go ignores extra bits in the last character.
    matches!(STANDARD.decode(text), Ok(_) | Err(base64::DecodeError::InvalidLastSymbol { .. }))
}

fn is_date(text: &str) -> bool {
    text.len() == "2006-01-02".len() && text.parse::<jiff::civil::Date>().is_ok()
}

fn is_date_time(text: &str) -> bool {
    text.split_once(['T', 't']).is_some_and(|(date, time)| is_date(date) && time.len() >= "15:04:05Z".len())
        && text.parse::<jiff::Timestamp>().is_ok()
}

/// Whether it is zero, or any text in which a unit follows a number.
fn is_duration(text: &str) -> bool {
    const UNITS: [&str; 12] = ["ns", "us", "µs", "μs", "ms", "s", "m", "h", "hr", "d", "w", "wk"];
    const WORDS: [&str; 8] = ["nano", "micro", "milli", "sec", "min", "hour", "day", "week"];
    let is_unit = |rest: &str| {
        let word = rest.trim_start_matches(['.', ' ']).split(|c: char| !c.is_alphabetic()).next().unwrap_or_default();
        UNITS.contains(&word) || WORDS.iter().any(|start| word.starts_with(start))
    };
    text.trim_start_matches(['+', '-']) == "0"
        || text.to_lowercase().split(|c: char| c.is_ascii_digit()).skip(1).any(is_unit)
}

fn is_hostname(text: &str) -> bool {
    let is_label =
        |label: &str| (1..=63).contains(&label.len()) && !label.contains([' ', '_', '/', ':', '*', '!', '@']);
    text.len() <= 255 && text.split('.').all(is_label)
}

/// An absolute URI or an absolute path, as in an HTTP request.
fn is_uri(text: &str) -> bool {
    let Some((scheme, _)) = text.split_once(':') else { return text == "*" || text.starts_with('/') };
    text.starts_with('/')
        || scheme.starts_with(|c: char| c.is_ascii_alphabetic())
            && scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
}

/// Whether it has the five groups of hexadecimal digits. The dashes between them may be left out.
fn is_uuid(text: &str) -> bool {
    let mut rest = text;
    for length in [8, 4, 4, 4, 12] {
        let Some((group, after)) = rest.split_at_checked(length) else { return false };
        if !group.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return false;
        }
        rest = if length == 12 { after } else { after.strip_prefix('-').unwrap_or(after) };
    }
    rest.is_empty()
}
