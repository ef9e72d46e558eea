//! Text in a given manifest that stands for something else: an encrypted value, a tool's mask, or a `${VAR}`.
//!
//! The deployer replaces such text, so it is no difference, and applying it as it stands would overwrite the real value.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::partners::Matcher;
use super::spelling::is_quantity;
use crate::json::Json;
use crate::object::Gvk;
use crate::schema::Node;
use crate::text::is_encrypted;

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
pub fn may_be_nothing(text: &str) -> bool {
    !text.is_empty() && literal_parts(text).iter().all(|part| part.is_empty())
}

/// Whether the manifest has a placeholder anywhere.
pub fn has_placeholder(manifest: &Json<'_>) -> bool {
    let is_secret = Gvk::of(manifest).is("", "Secret");
    manifest.contains(&|value| {
        stands_in(value.text())
            || value.members().iter().any(|member| stands_in(&member.key))
            || is_secret && stands_in(decoded(value).text())
    })
}

/// Gives each placeholder the live object's value, where that may be what it stands for.
pub fn filled_in<'a>(manifest: &Json<'a>, live: &Json<'a>) -> Json<'a> {
    filled(manifest, live, Gvk::of(manifest).is("", "Secret"), &mut Matcher::default())
}

fn filled<'a>(declared: &Json<'a>, live: &Json<'a>, is_secret: bool, matcher: &mut Matcher) -> Json<'a> {
    match declared {
        Json::Object(members) => {
            let members = members.iter().filter(|member| !stands_in(&member.key) || live.get(&member.key).is_some());
            Json::Object(
                members.map(|it| it.with_value(filled(&it.value, &live[&it.key], is_secret, matcher))).collect(),
            )
        }
        Json::Array(items) => {
            // SOPS turns a comment in a list into an item.
            let is_comment = |item: &Json<'_>| is_encrypted(item.text()) && item.text().ends_with("type:comment]");
            let mut items: Vec<_> = items.iter().filter(|item| !is_comment(item)).cloned().collect();
            let partners = matcher.partners(&Node::free_form(), &items, live.items()).unwrap_or_default();
            for (item, partner) in items.iter_mut().zip(partners) {
                let partner = partner.and_then(|index| live.items().get(index)).unwrap_or(&Json::Null);
                *item = filled(item, partner, is_secret, matcher);
            }
            Json::Array(items.into())
        }
        _ if stands_for(declared, live) || is_secret && stands_for(&decoded(declared), &decoded(live)) => live.clone(),
        _ => declared.clone(),
    }
}

/// A Secret's value as text, or as it is if it is no base64 of text.
fn decoded<'a>(value: &Json<'a>) -> Json<'a> {
    let bytes = value.as_str().filter(|text| !stands_in(text)).and_then(|text| STANDARD.decode(text).ok());
    bytes
        .and_then(|bytes| String::from_utf8(bytes).ok())
        .map_or_else(|| value.clone(), |text| Json::String(text.into()))
}

/// Whether the declared value is a placeholder that may have become the live one.
pub(super) fn stands_for(declared: &Json<'_>, live: &Json<'_>) -> bool {
    match (declared.text(), live) {
        (_, Json::Null) => false,
        (text, _) if is_hidden(text) => true,
        (text, Json::String(stored)) => text.contains("${") && may_become(text, stored),
        (text, _) => text.contains("${") && may_become(text, &live.to_string()),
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
            assert_eq!(filled_in(&yaml(declared), &yaml(live)), yaml(expected), "{declared}");
        }
    }
}
