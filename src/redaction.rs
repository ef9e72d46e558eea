//! Removes credentials, and anything that may be a Secret's data, from another program's messages.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::text::without_credentials;

const PASSWORD: &str = "(?i:password|passwd|passphrase|pwd)";
/// Errors also use these words in their sentences, as in "failed to fetch token: timeout".
const OTHER_CREDENTIAL: &str = "(?i:token|secret|(?:secret|api|access|private)[_-]?key)";
/// The words with which such a sentence goes on. Any other word may be the credential itself.
const START_OF_ERROR: &str = "(?i:cannot|context|could|denied|dial|empty|error|expired|failed|forbidden|get|invalid|missing|no|not\
                              |open|post|read|secrets?|status|the|timeout|unable|unauthorized|unexpected|unknown)";

/// Each pattern with its replacement. A match of the group `harmless` stays as it is.
static RULES: LazyLock<Result<Vec<(Regex, &str)>, regex::Error>> = LazyLock::new(|| {
    let (key, quoted) = (format!("(?:{PASSWORD}|{OTHER_CREDENTIAL})"), r#"\\?"[^"]*"|'[^']*'"#);
    let in_flag = format!(r"({key}=|--{key} |--set(?:-\w+)?[ =][^\s=]+=)(?:{quoted}|[^\s`]*[^\s`,:])");
    let after_password = format!(r#"({PASSWORD}\\?"?: ?)(?:{quoted}|[^\s,`]+)"#);
    // A key may have any character of a value. Otherwise a second key could be taken for the first key's value.
    let part = r"[\w+/=.-]";
    let after_other = format!(
        r#"((?:{part}*{OTHER_CREDENTIAL}(?:\\?")?: ?)+)(?:(?<harmless>{START_OF_ERROR}(?:[\s:,]|$))|{quoted}|{part}+)"#
    );
    let rules = [
        // After these words kustomize quotes its input, which may be a Secret's data.
        (r"(?s)(\[patch: |literal source|env source|Literals:|stringData|unknown anchor).*", "$1 ..."),
        (r"(?s)(cannot unmarshal !!\w+) `.*`", "$1 ..."),
        // A map as Go prints it, in each of its two ways, and a Secret's map as JSON.
        (r"(?s)map\[[^\s\]]*:(?:.*\]|.*)", "map[...]"),
        (r"(?s)(map\[[^\]]*\](?:interface \{\}|[\w.*\[\]]+))\{(?:.*\}|.*)", "$1{...}"),
        (r#"(?s)("data\\?": ?)\{(?:.*\}|.*)"#, "$1{...}"),
        // Helm's schema check prints the value before the reason.
        (r"(: |^)'.*' (does not match pattern|is not valid)", "$1... $2"),
        (r"(?s)-----BEGIN [A-Z ]*PRIVATE KEY-----.*", "..."),
        (r"\b(Bearer|Basic) [\w.~+/=-]{16,}", "$1 ..."),
        (
            r"\b(?:eyJ[\w.-]{20,}|(?:gh[opsur]_|github_pat_|glpat-|xox[abp]-|hvs\.)[\w-]{10,}|A[KS]IA[A-Z0-9]{16})",
            "...",
        ),
        (&in_flag, "$1..."),
        (&after_password, "$1..."),
        (&after_other, "$1..."),
    ];
    rules.into_iter().map(|(pattern, rest)| Ok((Regex::new(pattern)?, rest))).collect()
});

pub fn without_secrets(words: &str) -> String {
    let Ok(rules) = &*RULES else { return "...".into() };
    let replaced = |text: String, (pattern, rest): &(Regex, &str)| {
        let replacement = |found: &Captures<'_>| {
            let mut replacement = String::new();
            found.expand(if found.name("harmless").is_some() { "$0" } else { rest }, &mut replacement);
            replacement
        };
        pattern.replace_all(&text, replacement).into_owned()
    };
    rules.iter().fold(without_credentials(words).into_owned(), replaced)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_stay_and_secrets_go() {
        for whole in [
            "unable to resolve 'master' to a commit SHA",
            r#"accumulating resources from 'ingres.yaml': open /tmp/a1/ingres.yaml: no such file, for "app:1.2-rc3""#,
            "failed to fetch anonymous token: unexpected status: 401 Unauthorized",
            "failed to fetch token: timeout",
            r#"cannot get secret: secrets "db" not found"#,
            "cannot unmarshal string into Go value of type map[string]interface {}",
            r#"couldn't find key password in Secret shop/db, and secret "token" not found"#,
        ] {
            assert_eq!(without_secrets(whole), whole);
        }
        for (words, expected) in [
            (
                "`helm template --set db.password=hunter --set a=b` failed",
                "`helm template --set db.password=... --set a=...` failed",
            ),
            (
                r#"body {"apiKey": "hunter", "a": 1} and token: hun73r"#,
                r#"body {"apiKey": ..., "a": 1} and token: ..."#,
            ),
            ("token: hunter is odd, apiKey: failed-hunter", "token: ... is odd, apiKey: ..."),
            ("cannot get secret: invalid token: hunter", "cannot get secret: invalid token: ..."),
            ("bad secret: apiToken: hunter", "bad secret: apiToken: ..."),
            ("bad secret: auth.token: hun73r", "bad secret: auth.token: ..."),
            (r#"password: hunter, pwd="a b" and jwtSecret=hunter"#, "password: ..., pwd=... and jwtSecret=..."),
            (
                r#"invalid map key: map[interface {}]interface {}{"hunter":1}"#,
                "invalid map key: map[interface {}]interface {}{...}",
            ),
            ("helm pull --password hunter x", "helm pull --password ... x"),
            ("got map[a:[hunter] b:c]: too odd", "got map[...]: too odd"),
            (r#"map[string]interface {}{"a":"hunter"}: too odd"#, "map[string]interface {}{...}: too odd"),
            (r#"patch "{\"data\":{\"a\":\"hunter\"}}": too odd"#, r#"patch "{\"data\":{...}": too odd"#),
            ("line 3: cannot unmarshal !!str `hunter` into int", "line 3: cannot unmarshal !!str ... into int"),
            ("Authorization: Bearer hunterhunterhunter12", "Authorization: Bearer ..."),
            ("clone https://me:hunter@git.example/a with ghp_hunterhunter", "clone https://...@git.example/a with ..."),
        ] {
            assert_eq!(without_secrets(words), expected);
        }
    }
}
