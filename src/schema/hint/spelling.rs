//! The field is in the right place under a wrong name.

use json_patch::PatchOperation;

use super::{Field, Hint, Node, Shape, fits};
use crate::json::{Path, patch};

/// The hint for a field whose own parent would take it under another name.
pub(super) fn hint(field: &Field<'_>) -> Option<Hint> {
    boolean_key(field)
        .or_else(|| misspelling(field))
        .or_else(|| shortened_key(field))
        .or_else(|| missing_word(field))
        .or_else(|| flattened(field))
}

fn misspelling(field: &Field<'_>) -> Option<Hint> {
    let name = closest(field.key, field.parent.fields().map(|(name, _)| name))?;
    let schema = field.parent.field(name)?;
    let target = Path::from(field.path.parent()).key(name);
    let is_same_word = is_same_word(field.key, name);
    if field.siblings.get(name).is_some() {
        return is_same_word.then(|| format!("Did you mean {target}? That field is set too: merge the two.").into());
    }
    if fits(field.value, schema) {
        let patch = vec![patch::relocate(field.path, &target)];
        return Some(Hint { text: format!("Did you mean {target}?"), patch });
    }
    let takes = match schema.shape {
        Shape::List => "a list",
        Shape::Object => "an object with other fields",
        Shape::Number => "a number",
        Shape::Bool => "true or false",
        Shape::String | Shape::Any => "a string",
    };
    is_same_word.then(|| format!("Did you mean {target}? That field takes {takes}.").into())
}

/// The hint for a field that is only the last word of a missing list key, such as `port` for `containerPort`.
fn shortened_key(field: &Field<'_>) -> Option<Hint> {
    let item = Path::from(field.path.parent());
    let is_meant =
        |name: &&str| field.siblings.get(name).is_none() && words(name).last().is_some_and(|last| last == field.key);
    let name = field.schema.at(item.parent())?.list_keys.iter().map(|name| &**name).find(is_meant)?;
    let target = item.key(name);
    fits(field.value, field.parent.field(name)?)
        .then(|| Hint { text: format!("Did you mean {target}?"), patch: vec![patch::relocate(field.path, &target)] })
}

/// The hint for an object whose name lacks a word in the middle, such as `secretRef` for `secretKeyRef`.
fn missing_word(field: &Field<'_>) -> Option<Hint> {
    let own = words(field.key);
    let [first, last] = &own[..] else { return None };
    let is_meant = |(name, schema): &(&str, &Node)| {
        matches!(&words(name)[..], [start, _, end] if start == first && end == last)
            && field.siblings.get(name).is_none()
            && field.value.members().iter().all(|member| schema.field(&member.key).is_some())
    };
    let meant: Vec<_> = field.parent.fields().filter(|_| !field.value.members().is_empty()).filter(is_meant).collect();
    let [(name, _)] = meant[..] else { return None };
    let target = Path::from(field.path.parent()).key(name);
    Some(Hint { text: format!("Did you mean {target}?"), patch: vec![patch::relocate(field.path, &target)] })
}

/// The hint for a key that its author has disabled, as in `_privileged`. It applies if the `other` hint would enable
/// the key.
pub(super) fn switched_off(field: &Field<'_>, other: &Hint) -> Option<Hint> {
    let name = other.patch.iter().find(|step| matches!(step, PatchOperation::Move(_)))?.path().last()?;
    let (key, name) = (field.key.trim(), name.decoded());
    let has_mark = |text: &str| !text.starts_with(char::is_alphanumeric) || !text.ends_with(char::is_alphanumeric);
    let (letters, right) = (folded(key), folded(&name));
    let is_crossed_out = letters.len() > right.len()
        && letters.trim_matches(['x', 'z']) == right.trim_matches(['x', 'z'])
        || letters.strip_suffix("no") == Some(&right);
    (has_mark(key) && !has_mark(&name) || is_crossed_out || key.to_lowercase().starts_with("x-")).then(|| {
        format!("The key looks like {name}, switched off on purpose. If so, remove the key or turn it into a comment.")
            .into()
    })
}

/// The hint for an object that should be a single field, such as `secret: {name: ...}` for `secretName`.
fn flattened(field: &Field<'_>) -> Option<Hint> {
    let [only] = field.value.members() else { return None };
    let joined = folded(field.key) + &folded(&only.key);
    let (name, schema) = field.parent.fields().find(|(name, _)| folded(name) == joined)?;
    let (source, target) = (field.path.key(&only.key), Path::from(field.path.parent()).key(name));
    (field.siblings.get(name).is_none() && fits(&only.value, schema)).then(|| Hint {
        text: format!("Write {source} as {target}."),
        patch: vec![patch::relocate(&source, &target), patch::remove(field.path)],
    })
}

/// The hint for a key that YAML has read as a boolean. kubectl reads the keys `on` and `y` as the boolean true,
/// and sends that as `"true"`.
fn boolean_key(field: &Field<'_>) -> Option<Hint> {
    let spellings = match field.key {
        "true" => ["on", "y", "yes"],
        "false" => ["off", "n", "no"],
        _ => return None,
    };
    let example = spellings.into_iter().find(|name| field.parent.field(name).is_some())?;
    Some(format!("YAML reads an unquoted {example} as {}: write the key as \"{example}\".", field.key).into())
}

/// The one name that `key` is a typo of, if there is exactly one.
pub fn closest<'a>(key: &str, names: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let folded_key = folded(key);
    // Folding allocates, and most names are ruled out by their length alone.
    let names = names.filter(|name| letters(name).count().abs_diff(folded_key.len()) <= 2);
    let mut ranked: Vec<_> =
        names.filter_map(|name| Some((typos(&folded_key, &folded(name), (key, name))?, name))).collect();
    ranked.sort_unstable();
    match ranked[..] {
        [(best, _), (second, _), ..] if best == second => None,
        [(_, name), ..] => Some(name),
        [] => None,
    }
}

/// How many typos lead from `name` to `key`, or `None` if a typo is unlikely. Both are folded. `written` has their
/// original spellings.
fn typos(key: &str, name: &str, written: (&str, &str)) -> Option<usize> {
    let digits = |text: &str| text.bytes().filter(u8::is_ascii_digit).collect::<Vec<_>>();
    if key == name {
        return Some(0);
    }
    // ipv4 is no typo of ipv6.
    if digits(key) != digits(name) {
        return None;
    }
    if singular(key) == singular(name) {
        return Some(1);
    }
    let distance = strsim::osa_distance(key, name);
    // Two real names can be very similar. Short names may differ in one letter (host, post), and long names in two
    // (min..., max...).
    let is_believable = match distance {
        1 => name.len() >= 5 || name.len() == 4 && strsim::hamming(key, name) != Ok(1),
        2 => name.len() >= 10 && key.get(..3) == name.get(..3) && !swaps_a_short_word(written.0, written.1),
        _ => false,
    };
    is_believable.then_some(distance)
}

/// Whether the names differ in a whole short word, as `retentionTime` and `retentionSize` do. That is no typo.
fn swaps_a_short_word(key: &str, name: &str) -> bool {
    let (key, name) = (words(key), words(name));
    key.len() == name.len() && key.iter().zip(&name).any(|(a, b)| b.len() <= 4 && strsim::osa_distance(a, b) > 1)
}

/// Whether the names are equal, ignoring letter case, separators and a plural ending.
pub fn is_same_word(a: &str, b: &str) -> bool {
    // This runs for every nearby field, so the cheap tests come first.
    let initial = |name: &str| name.bytes().find(u8::is_ascii_alphanumeric).map(|byte| byte.to_ascii_lowercase());
    a.len().abs_diff(b.len()) <= 8 && initial(a) == initial(b) && singular(&folded(a)) == singular(&folded(b))
}

fn folded(name: &str) -> String {
    let mut folded = String::with_capacity(name.len());
    folded.extend(letters(name));
    folded
}

fn letters(name: &str) -> impl Iterator<Item = char> {
    name.chars().filter(|c| !matches!(c, '_' | '-' | ' ')).map(|c| c.to_ascii_lowercase())
}

/// The word without its ending. Use the result only for comparisons: `policies` and `policy` both give `polic`.
fn singular(word: &str) -> &str {
    ["ies", "y", "s"].into_iter().find_map(|ending| word.strip_suffix(ending)).unwrap_or(word)
}

/// The lower-case words of a name in camelCase, snake_case or kebab-case.
pub fn words(name: &str) -> Vec<String> {
    let mut words = vec![String::new()];
    let mut after_lower_case = false;
    for c in name.chars() {
        if !c.is_alphanumeric() || c.is_uppercase() && after_lower_case {
            words.push(String::new());
        }
        if c.is_alphanumeric()
            && let Some(word) = words.last_mut()
        {
            word.extend(c.to_lowercase());
        }
        after_lower_case = c.is_lowercase() || c.is_numeric();
    }
    words.retain(|word| !word.is_empty());
    words
}
