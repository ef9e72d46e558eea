//! Text in a given manifest that stands for something else: an encrypted value, a tool's mask, or a `${VAR}`.
//!
//! The deployer replaces such text, so it is no difference, and applying it as it stands would overwrite the real value.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

use crate::compare::spelling::is_quantity;
use crate::json::Json;
use crate::object::Gvk;
use crate::text::is_encrypted;

/// How many items of a live list are tried for one that has a placeholder.
const MAX_CANDIDATES: usize = 1000;

/// Whether the text tells nothing of the value: SOPS has encrypted it, `flux build` or `argocd app manifests` has
/// masked it, or argocd-vault-plugin fetches it.
fn is_hidden(text: &str) -> bool {
    is_encrypted(text)
        || ["**SOPS**", "ENC[AES256_GCM,", "<path:"].iter().any(|mark| text.contains(mark))
        || text.len() >= 8 && text.bytes().all(|byte| byte == b'+')
}

/// Whether the text is, or has, a placeholder.
pub fn stands_in(text: &str) -> bool {
    is_hidden(text) || text.contains("${")
}

/// Whether the text is only variables. Flux replaces one that has no value with nothing, which makes a null.
pub(super) fn may_be_nothing(text: &str) -> bool {
    !text.is_empty() && literal_parts(text).iter().all(|part| part.is_empty())
}

/// Whether the manifest has a placeholder anywhere.
pub fn has_placeholder(manifest: &Json<'_>) -> bool {
    let is_secret = Gvk::of(manifest).is("", "Secret");
    manifest.to_value().is_some_and(|value| {
        let mut data = value["data"].as_object().into_iter().flatten().filter(|_| is_secret);
        holds_one(&value) || data.any(|(_, value)| holds_one(&decoded(value)))
    })
}

fn holds_one(value: &Value) -> bool {
    match value {
        Value::String(text) => stands_in(text),
        Value::Array(items) => items.iter().any(holds_one),
        Value::Object(members) => members.iter().any(|(key, member)| stands_in(key) || holds_one(member)),
        _ => false,
    }
}

/// Gives each placeholder the live object's value, where that may be what it stands for. Both are JSON, the manifest as
/// [`super::comparable`] gives it.
pub fn filled_in(manifest: &Json<'_>, live: &Json<'_>) -> Option<String> {
    let (mut value, live) = (manifest.to_value()?, live.to_value()?);
    if Gvk::of(manifest).is("", "Secret") {
        for (key, encoded) in value.get_mut("data").and_then(Value::as_object_mut).into_iter().flatten() {
            if let Some(stored) = live["data"].get(key).filter(|stored| fits(&decoded(encoded), &decoded(stored))) {
                encoded.clone_from(stored);
            }
        }
    }
    fill(&mut value, &live);
    Some(value.to_string())
}

/// A Secret's value as text, or as it is if it is no base64.
fn decoded(value: &Value) -> Value {
    let bytes = value.as_str().filter(|text| !stands_in(text)).and_then(|text| STANDARD.decode(text).ok());
    // Text that is not UTF-8 must not become equal to other such text.
    bytes.and_then(|bytes| String::from_utf8(bytes).ok()).map_or_else(|| value.clone(), Value::from)
}

fn fill(declared: &mut Value, live: &Value) {
    match declared {
        Value::Object(members) => {
            members.retain(|key, _| !stands_in(key) || live.get(key).is_some());
            members.iter_mut().for_each(|(key, member)| fill(member, &live[key]));
        }
        Value::Array(items) => fill_items(items, live.as_array().map_or(&[], Vec::as_slice)),
        Value::String(_) if !live.is_null() && fits(declared, live) => declared.clone_from(live),
        _ => {}
    }
}

/// Fills each item from the live one that it fits, or else from the one of its name, or else the one in its place.
fn fill_items(items: &mut Vec<Value>, live: &[Value]) {
    // SOPS turns a comment in a list into an item.
    items.retain(|item| !item.as_str().is_some_and(|text| is_encrypted(text) && text.ends_with("type:comment]")));
    let mut is_taken = vec![false; live.len()];
    let mut order: Vec<_> = items.iter_mut().enumerate().collect();
    // A variable fits any item, so the items that have none choose first.
    order.sort_by_cached_key(|(_, item)| holds_one(item));
    if !order.last().is_some_and(|(_, item)| holds_one(item)) {
        return;
    }
    for (place, item) in order {
        let free = || [place].into_iter().chain(0..MAX_CANDIDATES).filter(|&index| is_taken.get(index) == Some(&false));
        let has_its_name = |index: &usize| item.get("name").is_some_and(|name| fits(name, &live[*index]["name"]));
        let partner = free().find(|&index| fits(item, &live[index])).or_else(|| free().find(has_its_name));
        let in_its_place =
            || free().next().filter(|&index| index == place && holds_one(item) && item.get("name").is_none());
        if let Some(index) = partner.or_else(in_its_place) {
            is_taken[index] = true;
            fill(item, &live[index]);
        }
    }
}

/// Whether the live value has all that is declared, for some value of each placeholder.
fn fits(declared: &Value, live: &Value) -> bool {
    match (declared, live) {
        (Value::String(text), _) if is_hidden(text) => true,
        (Value::String(text), Value::String(stored)) if text.contains("${") => may_become(text, stored),
        (Value::String(text), _) if text.contains("${") => may_become(text, &live.to_string()),
        (Value::Object(members), _) => members.iter().all(|(key, member)| fits(member, &live[key])),
        (Value::Array(items), Value::Array(stored)) => {
            items.len() == stored.len() && items.iter().zip(stored).all(|(item, stored)| fits(item, stored))
        }
        _ => declared == live,
    }
}

/// Whether substituting the text's variables may give the stored text.
fn may_become(text: &str, stored: &str) -> bool {
    // Nothing has substituted them, as in a shell script.
    if !text.contains("$${") && text.matches("${").count() == stored.matches("${").count() {
        return text == stored;
    }
    let parts = literal_parts(text);
    let [first, middle @ .., last] = &parts[..] else { return text == stored };
    let between = stored.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
    let has_parts = between.and_then(|rest| middle.iter().try_fold(rest, |rest, part| Some(rest.split_once(part)?.1)));
    // `${MEMORY}Mi` may be stored as `1Gi`.
    has_parts.is_some() || is_quantity(&parts.join("1")) && is_quantity(stored)
}

/// The text around its variables. `$${VAR}`, which becomes `${VAR}`, counts as one too.
fn literal_parts(text: &str) -> Vec<&str> {
    let (mut parts, mut rest) = (Vec::new(), text);
    while let Some((before, after)) = rest.split_once("${") {
        // A default may have a variable of its own.
        let mut depth = 1_usize;
        let end = after.find(|c| {
            depth = depth + usize::from(c == '{') - usize::from(c == '}');
            depth == 0
        });
        let Some(end) = end else { break };
        parts.push(before.trim_end_matches('$'));
        rest = &after[end + 1..];
    }
    parts.push(rest);
    parts
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::manifest::yaml;

    #[test]
    fn a_placeholder_takes_the_live_value_only_where_it_may_stand_for_it() {
        for (declared, live, expected) in [
            ("'app:${TAG:=${OTHER}}'", "'app:1'", "'app:1'"),
            ("'app:${TAG}'", "'other:1'", "'app:${TAG}'"),
            ("'${N}'", "3", "3"),
            ("'${M}Mi'", "1Gi", "1Gi"),
            ("'echo $${HOME}'", "'echo ${HOME}'", "'echo ${HOME}'"),
            ("'echo ${NEW}'", "'echo ${OLD}'", "'echo ${NEW}'"),
            ("['${A}', b]", "[b, a]", "[a, b]"),
            ("['ENC[x,type:comment]', 'ENC[y]']", "[a]", "[a]"),
            ("{'${KEY}': a, b: '**SOPS**'}", "{k: a}", "{b: '**SOPS**'}"),
            ("[{name: b, v: '${V}', w: 2}]", "[{name: a, v: 0}, {name: b, v: 1, w: 1}]", "[{name: b, v: 1, w: 2}]"),
        ] {
            assert_eq!(filled_in(&yaml(declared), &yaml(live)).unwrap(), yaml(expected).to_string(), "{declared}");
        }
    }
}
