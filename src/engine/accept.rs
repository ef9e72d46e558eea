//! The annotation `prunesafe.dev/accept`, with which an object's author accepts a finding.
//!
//! Its value is a list of rules, each perhaps with paths: `duplicate-key, unknown-field=spec.a,spec.b`. A label
//! cannot hold those separators, so on a Helm release it is `duplicate-key_unknown-field_spec.a`.

use crate::schema::Crd;
use std::collections::{BTreeMap, BTreeSet};

use super::Finding;

pub const ACCEPT: &str = "prunesafe.dev/accept";
/// If one rule has more paths than this, a suggestion names only the rule.
const MAX_SUGGESTED_PATHS: usize = 5;
const MAX_LABEL_BYTES: usize = 63;

/// Whether the annotation's value accepts this rule's finding at this path. `rules` has the ids of all rules.
pub fn covers(annotation: &str, rule: &str, path: &str, rules: &[&str]) -> bool {
    let mut words = annotation.split(is_separator).filter(|word| !word.is_empty()).peekable();
    while let Some(word) = words.next() {
        if word == rule {
            let paths: Vec<_> = std::iter::from_fn(|| words.next_if(|word| !rules.contains(word))).collect();
            if paths.is_empty() || paths.iter().any(|accepted| is_within(path, accepted)) {
                return true;
            }
        }
    }
    false
}

/// Converts the value of a release's label to the syntax of the annotation.
pub fn from_label(label: &str, rules: &[&str]) -> String {
    let mut annotation = String::new();
    let mut is_in_path = false;
    for word in label.split('_') {
        // A key may have underscores of its own.
        annotation.push(if is_in_path && !rules.contains(&word) { '_' } else { ',' });
        annotation.push_str(word);
        is_in_path = !rules.contains(&word);
    }
    annotation
}

/// The narrowest value of the annotation that accepts all these findings.
pub fn suggested_annotation<'a>(findings: impl Iterator<Item = &'a Finding>) -> String {
    let mut paths_by_rule = BTreeMap::<_, BTreeSet<_>>::new();
    for finding in findings {
        paths_by_rule.entry(finding.rule).or_default().insert(without_indexes(&finding.path));
    }
    let mut entries = Vec::new();
    for (rule, paths) in paths_by_rule {
        if paths.len() <= MAX_SUGGESTED_PATHS && paths.iter().all(|path| can_be_pasted(path)) {
            entries.push(format!("{rule}={}", Vec::from_iter(paths).join(",")));
        } else {
            entries.push(rule.to_owned());
        }
    }
    entries.join(",")
}

/// The value of a release's label that accepts all these findings. The value names the findings' paths if a label can
/// hold them. Otherwise it names only the rules.
pub fn suggested_label<'a>(findings: impl Iterator<Item = &'a Finding> + Clone) -> String {
    let joined = |words: BTreeSet<String>| Vec::from_iter(words).join("_");
    let fits = |path: &str| {
        can_be_pasted(path) && !path.contains('/') && path.ends_with(|it: char| it.is_ascii_alphanumeric())
    };
    let with_paths = findings.clone().map(|finding| {
        let path = without_indexes(&finding.path);
        fits(&path).then(|| format!("{}_{path}", finding.rule))
    });
    let narrow = with_paths.collect::<Option<_>>().map(joined).filter(|label| label.len() <= MAX_LABEL_BYTES);
    narrow.unwrap_or_else(|| joined(findings.map(|finding| finding.rule.to_owned()).collect()))
}

fn is_separator(character: char) -> bool {
    character.is_whitespace() || matches!(character, ',' | ';' | '=' | ':')
}

/// Whether the path can be pasted into a command: a shell leaves it unchanged, and [`covers`] reads it as one path.
fn can_be_pasted(path: &str) -> bool {
    let may_be_rule = path.contains('-') && !path.contains('.');
    !path.is_empty() && !may_be_rule && path.chars().all(|it| it.is_ascii_alphanumeric() || "./-_".contains(it))
}

/// Whether `path` equals `accepted` or lies below it. List indexes are ignored, because items move.
fn is_within(path: &str, accepted: &str) -> bool {
    let path = without_indexes(path);
    path.strip_prefix(&without_indexes(accepted)).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

pub fn without_indexes(path: &str) -> String {
    let mut parts = path.split('[');
    let mut plain = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        match part.trim_start_matches(|it: char| it.is_ascii_digit()).strip_prefix(']') {
            Some(rest) => plain.push_str(rest),
            None => plain.extend(["[", part]),
        }
    }
    plain
}

/// What any of these revisions of a CRD accepts.
pub fn acceptance_in(crds: &[&Crd]) -> String {
    crds.iter().map(|crd| crd.annotations[ACCEPT].text()).collect::<Vec<_>>().join(",")
}

#[cfg(test)]
mod tests {
    use super::*;

    const RULES: [&str; 3] = ["unknown-field", "version-loss", "duplicate-key"];

    #[test]
    fn an_annotation_covers_its_rules_and_only_the_paths_that_it_names() {
        for (annotation, expected) in [
            ("unknown-field", true),
            ("version-loss, unknown-field\n", true),
            ("unknown-field=spec.parts[7].x", true),
            ("unknown-field: spec.other, spec.parts[].x", true),
            ("unknown-field=spec.other,unknown-field=spec.parts", true),
            ("unknown-field=spec.par", false),
            ("unknown-field=spec.parts.x.y", false),
            ("unknown-field=spec.other,version-loss=spec.parts", false),
            ("version-loss", false),
            ("unknown-feild", false),
            ("true", false),
            ("*", false),
            ("", false),
        ] {
            assert_eq!(covers(annotation, "unknown-field", "spec.parts[0].x", &RULES), expected, "{annotation}");
        }
    }

    #[test]
    fn a_label_has_underscores_between_its_rules_and_within_its_paths() {
        let annotation = from_label("duplicate-key_unknown-field_spec.secret_name", &RULES);
        assert!(covers(&annotation, "duplicate-key", "data.a", &RULES));
        assert!(covers(&annotation, "unknown-field", "spec.secret_name", &RULES));
        assert!(!covers(&annotation, "unknown-field", "spec.secret", &RULES));
    }
}
