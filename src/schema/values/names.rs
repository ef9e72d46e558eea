//! The forms of names, keys and paths in built-in kinds. These checks run on nearly every object, and regexes would be
//! slower.

use std::net::IpAddr;

use super::schedule;
use crate::object::quantity;
use crate::text::is_dns_label;

const MAX_NAME_BYTES: usize = 253;

pub(super) type Check = fn(&str) -> bool;

pub(super) const FORMATS: [(&str, Check); 23] = [
    ("absolute-dns-name", |text| is_dns_name(text.strip_suffix('.').unwrap_or(text))),
    ("annotation-key", |text| is_label_key(text) || is_label_key(&text.to_lowercase())),
    ("container-resource", is_container_resource),
    ("data-key", is_data_key),
    ("dns-label", is_dns_label),
    ("dns-name", is_dns_name),
    ("dns-name-or-empty", |text| text.is_empty() || is_dns_name(text)),
    ("dns-name-or-prefix", |text| is_dns_name(text.trim_end_matches('-'))),
    ("driver-name", |text| text.len() <= 63 && is_dns_name(&text.to_lowercase())),
    ("host", |text| is_dns_name(text.strip_prefix("*.").unwrap_or(text))),
    ("ip", |text| ip_address(text).is_some()),
    ("label-key", is_label_key),
    ("label-value", |text| text.is_empty() || is_label_name(text)),
    ("not-negative", |text| quantity::amount(text).is_none_or(|amount| amount >= 0.0)),
    ("padded-cidr", |text| is_cidr(text.trim())),
    ("path-segment", |text| !matches!(text, "." | "..") && !text.contains(['/', '%'])),
    ("port-name", is_port_name),
    ("port-name-or-empty", |text| text.is_empty() || is_port_name(text)),
    ("quantity", quantity::is_valid),
    ("relative-path", |text| !text.starts_with('/') && text.split('/').all(|part| part != "..")),
    ("schedule", schedule::is_valid),
    ("variable-field", is_variable_field),
    ("variable-name", |text| text.bytes().all(|byte| matches!(byte, b' '..=b'~') && byte != b'=')),
];

/// Whether the text is a DNS name for Kubernetes. Unlike in DNS itself, the parts between its dots may be of any
/// length.
fn is_dns_name(text: &str) -> bool {
    let is_part =
        |part: &[u8]| has_plain_ends(part) && part.iter().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
    text.len() <= MAX_NAME_BYTES && text.as_bytes().split(|byte| *byte == b'.').all(is_part)
}

fn has_plain_ends(text: &[u8]) -> bool {
    [text.first(), text.last()].into_iter().all(|end| end.is_some_and(u8::is_ascii_alphanumeric))
}

fn is_key_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_' | b'.')
}

fn is_label_name(text: &str) -> bool {
    text.len() <= 63 && has_plain_ends(text.as_bytes()) && text.bytes().all(is_key_byte)
}

pub fn is_label_key(text: &str) -> bool {
    text.split_once('/')
        .map_or_else(|| is_label_name(text), |(domain, name)| is_dns_name(domain) && is_label_name(name))
}

fn is_data_key(text: &str) -> bool {
    (1..=MAX_NAME_BYTES).contains(&text.len())
        && text.bytes().all(is_key_byte)
        && text != "."
        && !text.starts_with("..")
}

fn is_port_name(text: &str) -> bool {
    text.len() <= 15 && is_dns_label(text) && !text.contains("--") && text.bytes().any(|byte| byte.is_ascii_lowercase())
}

fn is_container_resource(text: &str) -> bool {
    matches!(text, "cpu" | "memory" | "ephemeral-storage")
        || (text.contains('/') || text.starts_with("hugepages-")) && is_label_key(text)
}

/// Whether an environment variable can be given this field of its pod.
fn is_variable_field(text: &str) -> bool {
    let keyed = ["metadata.labels['", "metadata.annotations['"].into_iter().find_map(|start| text.strip_prefix(start));
    if let Some(rest) = keyed {
        return rest.strip_suffix("']").is_some_and(|key| is_label_key(&key.to_lowercase()));
    }
    matches!(
        text.split_once('.'),
        Some(
            ("metadata", "name" | "namespace" | "uid")
                | ("spec", "nodeName" | "host" | "serviceAccountName")
                | ("status", "hostIP" | "hostIPs" | "podIP" | "podIPs")
        )
    )
}

/// Parses an IP address. Kubernetes still takes leading zeros in IPv4.
pub(super) fn ip_address(text: &str) -> Option<IpAddr> {
    let parts = text.split('.').map(|part| part.parse::<u8>().map_or_else(|_| part.to_owned(), |it| it.to_string()));
    parts.collect::<Vec<_>>().join(".").parse().ok()
}

pub(super) fn is_cidr(text: &str) -> bool {
    let Some((address, length)) = text.split_once('/') else { return false };
    ip_address(address).zip(length.parse().ok()).is_some_and(|(ip, length)| ipnet::IpNet::new(ip, length).is_ok())
}
